//! A page below a stack, so that an overflow faults and does not overwrite the program's memory.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use crate::arch::LARGEST_PAGE_BYTES;
use crate::sys::{self, address};

/// Since Linux 6.13. Unlike `mprotect`, it uses up none of the program's number of mappings.
const MADV_GUARD_INSTALL: usize = 102;

/// It must start on a page.
#[repr(C)]
pub(super) struct Guard(UnsafeCell<MaybeUninit<[u8; LARGEST_PAGE_BYTES]>>);

impl Guard {
    pub fn install(&self) {
        let start = address(self.0.get());
        // SAFETY: nothing uses these bytes.
        let change = |call, how| unsafe { sys::call(call, [start, LARGEST_PAGE_BYTES, how]) };
        let _ = change(libc::SYS_madvise, MADV_GUARD_INSTALL)
            .or_else(|_| change(libc::SYS_mprotect, libc::PROT_NONE as usize));
    }
}
