//! Short instruction sequences that are cheaper to recognise than to decode.

/// Whether the last bytes of `code` can be a call instruction.
pub(crate) fn ends_with_call(code: &[u8]) -> bool {
    let last = |length| code.get(code.len().checked_sub(length)?..);
    matches!(last(5), Some([0xe8, ..])) || (2..=7).filter_map(last).any(is_indirect_call)
}

/// Whether `code` is exactly one `call r/m64`, prefixes aside.
fn is_indirect_call(code: &[u8]) -> bool {
    let [0xff, mod_rm, operand @ ..] = code else {
        return false;
    };
    let (mode, opcode, base) = (mod_rm >> 6, (mod_rm >> 3) & 7, mod_rm & 7);
    let has_index = mode != 3 && base == 4;
    let base = match operand.first() {
        Some(index_byte) if has_index => index_byte & 7,
        _ => base,
    };
    let displacement_length = match (mode, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    opcode == 2 && operand.len() == usize::from(has_index) + displacement_length
}

/// Whether `code` starts by calling `rt_sigreturn`.
pub(crate) fn is_signal_return(code: &[u8]) -> bool {
    matches!(
        code,
        [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, ..] | [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..]
    )
}
