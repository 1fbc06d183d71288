//! The alternate signal stack. The kernel's frame for one signal takes several kilobytes, which a
//! nearly full stack does not have, so every measured thread has an alternate one of ours.
//!
//! The program's own is only remembered, and `signal::landing` moves its handlers there.

use core::cell::{Cell, UnsafeCell};
use core::ptr;

use libc::{stack_t, ucontext_t};
use rustix::io::Errno;

use crate::{arch, sys};

/// Large, for the handlers that stay here: Go's, and any that is installed behind libc's back.
const BYTES: usize = 256 << 10;
/// What our handler uses before it moves to the work stack, with room to spare.
const ENTRY_BYTES: usize = 1024;
/// The kernel sets such a stack aside until the handler returns, which only the kernel sees.
const SS_AUTODISARM: i32 = i32::MIN;

const DISABLED: stack_t = stack_t {
    ss_sp: ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// Used only by its own thread. All-zero bytes are a valid one.
#[repr(C, align(64))]
pub(crate) struct SignalStack {
    memory: UnsafeCell<[u8; BYTES - 64]>,
    /// The one that ours stands in for.
    of_program: Cell<stack_t>,
}

impl SignalStack {
    pub(super) fn install(&self) {
        match self.swap_in() {
            Ok(before) if self.is_ours(&before) => {}
            Ok(before) if before.ss_flags & libc::SS_DISABLE == 0 => {
                let _ = self.set_for_program(Some(&before));
            }
            _ => self.of_program.set(DISABLED),
        }
    }

    /// Leaves the kernel with the program's own.
    pub(super) fn remove(&self) {
        // SAFETY: the program offered both for signal frames.
        unsafe {
            if let Ok(before) = sys::swap_signal_stack(Some(&self.of_program.get()))
                && !self.is_ours(&before)
            {
                let _ = sys::swap_signal_stack(Some(&before));
            }
        }
    }

    /// Does what `sigaltstack` does, as the program sees it.
    pub(super) fn set_for_program(&self, new: Option<&stack_t>) -> Result<stack_t, Errno> {
        let mut of_program = self.of_program.get();
        if holds(&of_program, (&raw const of_program).addr()) {
            of_program.ss_flags |= libc::SS_ONSTACK;
            return new.map_or(Ok(of_program), |_| Err(Errno::PERM));
        }
        // SAFETY: the program offers this memory for signal frames.
        let before = unsafe { sys::swap_signal_stack(new)? };
        if let Some(new) = new {
            let ss_flags = new.ss_flags & !libc::SS_ONSTACK;
            let stays_with_kernel = ss_flags == SS_AUTODISARM
                && new.ss_size >= arch::signal_frame_bytes() + ENTRY_BYTES;
            let is_replaced = !stays_with_kernel && self.swap_in().is_ok();
            self.of_program.set(match ss_flags & libc::SS_DISABLE {
                0 if is_replaced => stack_t { ss_flags, ..*new },
                _ => DISABLED,
            });
        }
        Ok(match self.is_ours(&before) {
            true => of_program,
            false => before,
        })
    }

    /// Whether the program has set one that the kernel does not know of.
    pub fn stands_in(&self) -> bool {
        self.of_program.get().ss_size != 0
    }

    /// Copies a signal's frame to where the kernel would have put it, and returns how far that is.
    /// It stays if a handler that is running here was interrupted, or has called the next.
    ///
    /// # Safety
    /// `start` is the stack pointer with which a running handler of this thread was entered.
    pub unsafe fn move_frame(&self, start: usize, wants_alternate: bool) -> isize {
        let context_at = |start: usize| (start + arch::CONTEXT_OFFSET) as *mut ucontext_t;
        // SAFETY: this is the kernel's frame, or else those of callers with the kernel's beyond.
        let context = unsafe { &*context_at(start) };
        let (ours, interrupted) = (self.for_kernel(), arch::interrupted_stack_pointer(context));
        if !holds(&ours, start) {
            if context.uc_stack.ss_flags == SS_AUTODISARM && holds(&context.uc_stack, start) {
                // The handler's return puts the program's back.
                let _ = self.swap_in();
            }
            return 0;
        }
        if !self.is_ours(&context.uc_stack) || holds(&ours, interrupted) {
            return 0;
        }
        let of_program = self.of_program.get();
        let is_nested = holds(&of_program, interrupted);
        let is_switch = wants_alternate && self.stands_in() && !is_nested;
        let top = match is_switch {
            true => top_of(&of_program),
            false => interrupted.wrapping_sub(arch::RED_ZONE_BYTES),
        };
        // SAFETY: it names our stack, so the kernel made it.
        let end = unsafe { arch::frame_end(context) }.unwrap_or(top_of(&ours));
        let shift = (top.wrapping_sub(end) & !(arch::FRAME_ALIGNMENT - 1)) as isize;
        let moved = start.wrapping_add_signed(shift);
        if (is_switch || is_nested) && !holds(&of_program, moved) {
            return 0;
        }
        // SAFETY: the kernel would have written there. If that faults, so would it have.
        unsafe {
            ptr::copy_nonoverlapping(start as *const u8, moved as *mut u8, end - start);
            arch::correct_moved_frame(&mut *context_at(moved), shift);
        }
        shift
    }

    fn for_kernel(&self) -> stack_t {
        stack_t {
            ss_sp: self.memory.get().cast(),
            ss_flags: 0,
            ss_size: size_of_val(&self.memory),
        }
    }

    fn swap_in(&self) -> Result<stack_t, Errno> {
        // SAFETY: the memory has no other use, and `remove` is called before it changes hands.
        unsafe { sys::swap_signal_stack(Some(&self.for_kernel())) }
    }

    fn is_ours(&self, stack: &stack_t) -> bool {
        stack.ss_sp == self.memory.get().cast() && stack.ss_size == size_of_val(&self.memory)
    }
}

fn top_of(stack: &stack_t) -> usize {
    stack.ss_sp.addr().wrapping_add(stack.ss_size)
}

fn holds(stack: &stack_t, stack_pointer: usize) -> bool {
    top_of(stack).wrapping_sub(stack_pointer) < stack.ss_size
}
