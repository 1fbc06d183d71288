//! The alternate signal stack. The kernel's frame for one signal takes several kilobytes, which a
//! nearly full stack does not have, so every measured thread has an alternate one.
//!
//! The program's own is used if it has one, since its handlers expect to run there. Ours is hidden.

use core::cell::{Cell, UnsafeCell};
use core::ptr;

use libc::stack_t;
use rustix::io::Errno;

use crate::signal::disposition;
use crate::{arch, sys};

/// Large, because a handler that asks for an alternate stack where the program has none lands here.
const BYTES: usize = 256 << 10;
/// What our handler uses before it moves to the work stack, with room to spare.
const ENTRY_BYTES: usize = 1024;
/// On a smaller stack of the program's, a sample must not pile onto one of its handlers.
const ROOMY_BYTES: usize = 64 << 10;

const DISABLED: stack_t = stack_t {
    ss_sp: ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// Used only by its own thread. All-zero bytes are a valid one.
#[repr(C, align(16))]
pub(super) struct SignalStack {
    memory: UnsafeCell<[u8; BYTES]>,
    is_installed: Cell<bool>,
    /// While ours is installed, what the program believes is.
    of_program: Cell<stack_t>,
}

impl SignalStack {
    pub fn install(&self) {
        if let Ok(before) = self.swap_in() {
            self.is_installed.set(true);
            self.of_program.set(DISABLED);
            if before.ss_flags & libc::SS_DISABLE == 0 && !self.is_ours(&before) {
                let _ = self.set_for_program(Some(&before));
            }
        }
    }

    pub fn remove(&self) {
        if self.is_installed.replace(false) {
            // SAFETY: this gives the kernel no memory.
            let _ = unsafe { sys::swap_signal_stack(Some(&DISABLED)) };
        }
    }

    /// Does what `sigaltstack` does, as the program sees it.
    pub fn set_for_program(&self, new: Option<&stack_t>) -> Result<stack_t, Errno> {
        // SAFETY: the program offers this memory for signal frames.
        let before = unsafe { sys::swap_signal_stack(new)? };
        let before = if self.is_ours(&before) {
            self.of_program.get()
        } else {
            before
        };
        if let Some(new) = new {
            let is_disabled = new.ss_flags & libc::SS_DISABLE != 0;
            let is_usable = !is_disabled && new.ss_size >= arch::signal_frame_bytes() + ENTRY_BYTES;
            self.of_program
                .set(if is_disabled { DISABLED } else { *new });
            self.is_installed.set(!is_usable && self.swap_in().is_ok());
            if is_usable && new.ss_size < ROOMY_BYTES {
                disposition::keep_out_of_alternate_stack_handlers();
            }
        }
        Ok(before)
    }

    fn swap_in(&self) -> Result<stack_t, Errno> {
        let ours = stack_t {
            ss_sp: self.memory.get().cast(),
            ss_flags: 0,
            ss_size: BYTES,
        };
        // SAFETY: the memory has no other use, and `remove` is called before it changes hands.
        unsafe { sys::swap_signal_stack(Some(&ours)) }
    }

    fn is_ours(&self, stack: &stack_t) -> bool {
        stack.ss_sp == self.memory.get().cast()
    }
}
