//! Decodes a code object's table of lines, in its three formats.

/// How far past the function's first line the instruction at `offset` bytes lies. One that has no
/// line, as the jump that closes a loop may not, gets that of the instruction before it.
pub(crate) fn line_offset(
    minor_version: u8,
    mut table: impl Iterator<Item = u8>,
    offset: i64,
) -> i32 {
    let (mut end, mut line) = (0, 0i32);
    while let Some(first) = table.next() {
        let (bytes, step) = match minor_version {
            ..=10 => (first, table.next().unwrap_or(0) as i8 as i32),
            // Only an entry's first byte has its top bit set. The columns that follow are skipped.
            _ if first < 0x80 => continue,
            _ => (
                2 * ((first & 7) + 1),
                location_step(first >> 3 & 15, &mut table),
            ),
        };
        end += i64::from(bytes);
        // In 3.9 a step takes effect after its bytes, and later at their start.
        if minor_version == 9 && end > offset {
            break;
        }
        if (minor_version, step) != (10, -128) {
            line = line.wrapping_add(step);
        }
        if end > offset {
            break;
        }
    }
    line
}

fn location_step(kind: u8, table: &mut impl Iterator<Item = u8>) -> i32 {
    match kind {
        10..=12 => i32::from(kind) - 10,
        13 | 14 => {
            let mut value = 0u32;
            for (shift, byte) in (0..32).step_by(6).zip(table) {
                value |= u32::from(byte & 63) << shift;
                if byte & 64 == 0 {
                    break;
                }
            }
            let size = (value >> 1) as i32;
            if value & 1 == 0 { size } else { -size }
        }
        _ => 0,
    }
}
