//! Puts the program's handlers on the stacks where they would run without us.
//!
//! The kernel knows only our alternate stack, so that no sample ever lands on a stack of the
//! program's, which may be nearly full. A handler with SA_ONSTACK would land there too. So the kernel
//! is given a stub in its place, which moves the signal's frame to where the kernel would have put
//! it, and jumps to the handler.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use libc::c_int;

use crate::{Local, arch};

const STUBS: usize = 128;

/// The handler of each stub, or zero. A stub keeps its handler for good, so that a library which
/// reads one from the kernel may call it at any later time.
static HANDLERS: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; STUBS];
static GO_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// How `arch::signal_entry` leaves.
#[repr(C)]
pub(super) struct Exit {
    /// What it jumps to, or zero to return.
    function: usize,
    /// How far the signal's frame has been moved.
    shift: isize,
}

impl Exit {
    pub const RETURN: Self = Self {
        function: 0,
        shift: 0,
    };

    /// Goes on in `function`, on the stack that the program's `handler` is to run on.
    ///
    /// # Safety
    /// `frame` is the stack pointer with which the running `arch::signal_entry` was entered.
    pub unsafe fn to(function: usize, handler: usize, wants_alternate: bool, frame: usize) -> Self {
        let stack = Local::get().thread().map(|thread| &thread.signal_stack);
        // Go asks the kernel for the alternate stack, and so takes ours for its own. Its handler
        // must stay there, and no other may be put on the tiny stack of a goroutine.
        let go_handler = GO_HANDLER.load(Relaxed);
        let stack = stack.filter(|stack| {
            go_handler == 0 || handler != go_handler && wants_alternate && stack.stands_in()
        });
        // SAFETY: the caller's promise.
        let shift = stack.map_or(0, |stack| unsafe {
            stack.move_frame(frame, wants_alternate)
        });
        Self { function, shift }
    }
}

#[inline]
pub fn has_go_runtime() -> bool {
    GO_HANDLER.load(Relaxed) != 0
}

pub fn set_go_handler(handler: usize) {
    GO_HANDLER.store(handler, Relaxed);
}

/// What the kernel is given for a handler with SA_ONSTACK.
pub fn stub_for(handler: usize) -> usize {
    let handler = handler_behind(handler);
    let claim = |place: &AtomicUsize| place.compare_exchange(0, handler, AcqRel, Acquire);
    let is_for_it = |place| claim(place).err().is_none_or(|taken| taken == handler);
    let number = HANDLERS.iter().position(is_for_it);
    number.map_or(handler, |number| first_stub() + number * arch::STUB_BYTES)
}

/// The handler that the program gave, for one that the kernel reports.
pub fn handler_behind(address: usize) -> usize {
    let number = address.wrapping_sub(first_stub()) / arch::STUB_BYTES;
    HANDLERS.get(number).map_or(address, |it| it.load(Acquire))
}

fn first_stub() -> usize {
    stubs as *const () as usize
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    arch::numbered_stubs!(STUBS, entry)
}

#[unsafe(naked)]
unsafe extern "C" fn entry() {
    arch::signal_entry!(land)
}

extern "C" fn land(_: c_int, _: usize, _: usize, stub: usize, frame: usize) -> Exit {
    let handler = HANDLERS[stub % STUBS].load(Acquire);
    // SAFETY: `entry` passed its stack pointer.
    unsafe { Exit::to(handler, handler, true, frame) }
}
