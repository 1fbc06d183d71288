//! Anonymous mappings that can be written, each counted exactly. One that has no access is only a
//! reservation of addresses, and counts as parts of it are made writable.

use core::ffi::c_int;
use core::ops::Range;

use hprun_wrappers::{Arguments, Function};

use crate::live_memory;

const FAILED: usize = usize::MAX;

export! { map: |_| () => mmap mmap64; }
export! { unmap: |_| () => munmap; }
export! { remap: |_| () => mremap; }
export! { protect: |_| () => mprotect; }

/// Empty if the kernel would refuse it.
fn pages(start: usize, bytes: usize) -> Range<usize> {
    // SAFETY: getauxval takes no pointer, and this entry always exists.
    let page_bytes = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let end = start.checked_add(bytes);
    let end = end.and_then(|end| end.checked_next_multiple_of(page_bytes));
    start
        ..end
            .filter(|_| start.is_multiple_of(page_bytes))
            .unwrap_or(start)
}

/// # Safety
/// For all of these: the arguments are the program's own, to the function `next`.
unsafe fn map(next: Function, [at, bytes, access, flags, e, f]: Arguments, (): ()) -> usize {
    // SAFETY: the caller's promise.
    let start = unsafe { next(at, bytes, access, flags, e, f) };
    let has = |word: usize, flag| word as c_int & flag != 0;
    if start != FAILED {
        if has(flags, libc::MAP_FIXED) {
            live_memory::take_mappings(pages(start, bytes));
        }
        if has(flags, libc::MAP_ANONYMOUS) && has(access, libc::PROT_WRITE) {
            live_memory::add_mapping(pages(start, bytes));
        } else if has(flags, libc::MAP_ANONYMOUS) {
            live_memory::add_reservation(pages(start, bytes));
        }
    }
    start
}

unsafe fn protect(next: Function, [start, bytes, access, d, e, f]: Arguments, (): ()) -> usize {
    // SAFETY: the caller's promise.
    let result = unsafe { next(start, bytes, access, d, e, f) };
    if result as c_int == 0 && access as c_int & libc::PROT_WRITE != 0 {
        let mut rest = pages(start, bytes);
        while let Some(part) = live_memory::reservation_in(rest.clone()) {
            rest.end = part.start;
            live_memory::add_mapping(part);
        }
    }
    result
}

unsafe fn unmap(next: Function, [start, bytes, c, d, e, f]: Arguments, (): ()) -> usize {
    live_memory::take_mappings(pages(start, bytes));
    // SAFETY: the caller's promise.
    unsafe { next(start, bytes, c, d, e, f) }
}

unsafe fn remap(next: Function, [old, old_bytes, bytes, d, e, f]: Arguments, (): ()) -> usize {
    let restore = live_memory::take_mappings(pages(old, old_bytes));
    // SAFETY: the caller's promise.
    let start = unsafe { next(old, old_bytes, bytes, d, e, f) };
    match (restore, start) {
        (None, _) => {}
        (Some(restore), FAILED) => restore(),
        (Some(_), _) => live_memory::add_mapping(pages(start, bytes)),
    }
    start
}
