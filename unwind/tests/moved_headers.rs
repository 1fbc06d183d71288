//! BOLT and patchelf move a module's program headers out of its first page.

use hprun_unwind::Module;

const TABLE: u64 = 8192;

/// An ELF header, and far behind it two segments, of which the second starts with their table.
fn image(second_segment_address: u64) -> Vec<u64> {
    let mut words = vec![0; 2048];
    words[0] = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    (words[4], words[7]) = (TABLE, 2);
    let load = |offset, address| [1 | 4 << 32, offset, address, 0, 4096, 4096, 4096];
    let table = [load(0, 0), load(TABLE, second_segment_address)];
    words[TABLE as usize / 8..][..14].copy_from_slice(table.as_flattened());
    words
}

fn size_if_found(image: &[u64], is_readable: bool) -> Option<u64> {
    let start = image.as_ptr() as u64;
    // SAFETY: the image holds all that its headers describe, and outlives the module.
    let module = unsafe { Module::loaded_at(start, |address| is_readable || address == start) };
    module.map(|module| module.address_range().end - module.header_address())
}

#[test]
fn moved_headers_are_found_only_where_they_say_they_are() {
    assert_eq!(size_if_found(&image(TABLE), true), Some(TABLE + 4096));
    assert_eq!(size_if_found(&image(TABLE), false), None);
    assert_eq!(size_if_found(&image(TABLE + 4096), true), None);
}
