//! What the program has asked to happen on the sampling signal, and the masks of its other handlers.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence};

use libc::c_int;

use super::{SIGNAL, mask};
use crate::sys::{self, SignalSet, SignalsBlocked, address};

const SIGNAL_COUNT: usize = 65;

unsafe extern "C" {
    /// libc's own, which supplies the return from a handler that debuggers know. Sanitizers, which
    /// would wrap our handler, replace only the name without underscores.
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: SignalSet,
}

/// Zero until it is installed.
static OUR_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// Odd while `OF_PROGRAM` changes.
static VERSION: AtomicU32 = AtomicU32::new(0);
static OF_PROGRAM: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
/// For each signal, which of `mask::BOTH` the program put in its handler's mask.
static HANDLER_MASKS: [AtomicU8; SIGNAL_COUNT] = [const { AtomicU8::new(0) }; SIGNAL_COUNT];

impl Action {
    pub fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN
    }

    pub fn has_flag(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    pub fn of_kernel(signal: c_int) -> Self {
        let mut action = Self::default();
        let arguments = [signal as usize, 0, address(&raw mut action), 8];
        // SAFETY: the pointer is to a live value of the kernel's type.
        let _ = unsafe { sys::call(libc::SYS_rt_sigaction, arguments) };
        action
    }

    /// # Safety
    /// A handler and its restorer are ones that the kernel reported.
    pub unsafe fn give_to_kernel(&self, signal: c_int) {
        // SAFETY: the pointer is to a live value of the kernel's type.
        let _ = unsafe {
            sys::call(
                libc::SYS_rt_sigaction,
                [signal as usize, address(self), 0, 8],
            )
        };
    }

    pub fn is_ours(&self) -> bool {
        self.has_handler() && self.handler == OUR_HANDLER.load(Relaxed)
    }
}

/// Until then, every wrapper passes its call on as it is.
#[inline]
pub fn is_installed() -> bool {
    OUR_HANDLER.load(Relaxed) != 0
}

pub(super) fn install(handler: usize, blocked: &SignalsBlocked) {
    if is_installed() {
        return;
    }
    let of_program = Action::of_kernel(SIGNAL);
    // SAFETY: zero is valid for every field, a `sigset_t` starts with the kernel's set, and the
    // handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut ours: libc::sigaction = core::mem::zeroed();
        ours.sa_sigaction = handler;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        // `sigfillset` would leave out the signal that cancels a thread.
        (&raw mut ours.sa_mask)
            .cast::<SignalSet>()
            .write(SignalSet::MAX);
        __sigaction(SIGNAL, &ours, ptr::null_mut());
    }
    OUR_HANDLER.store(handler, Relaxed);
    if of_program.handler != libc::SIG_DFL {
        set(of_program, blocked);
    }
}

/// Gives the signal back to the program.
pub(super) fn uninstall(_: &SignalsBlocked) {
    let ours = Action::of_kernel(SIGNAL);
    let restorer = ours.restorer;
    if ours.is_ours() {
        // SAFETY: the program gave the handler, and the kernel reported the restorer.
        unsafe { Action { restorer, ..get() }.give_to_kernel(SIGNAL) };
    }
    OUR_HANDLER.store(0, Relaxed);
}

/// A quick look, which may be out of date by the time that it returns.
#[inline]
pub fn may_be_handled() -> bool {
    OF_PROGRAM[0].load(Relaxed) as usize > libc::SIG_IGN
}

pub fn get() -> Action {
    loop {
        let version = VERSION.load(Acquire);
        let [handler, flags, mask] = OF_PROGRAM.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        if version.is_multiple_of(2) && VERSION.load(Relaxed) == version {
            return Action {
                handler: handler as usize,
                flags,
                restorer: 0,
                mask,
            };
        }
        rustix::thread::sched_yield();
    }
}

pub fn set(action: Action, _: &SignalsBlocked) {
    let begin = |version: u32| version.is_multiple_of(2).then_some(version + 1);
    while VERSION.fetch_update(Acquire, Relaxed, begin).is_err() {
        rustix::thread::sched_yield();
    }
    fence(Release);
    let words = [action.handler as u64, action.flags, action.mask];
    for (place, word) in OF_PROGRAM.iter().zip(words) {
        place.store(word, Relaxed);
    }
    VERSION.fetch_add(1, Release);

    // A sample never interrupts a system call, so this flag is the program's to choose.
    let mut ours = Action::of_kernel(SIGNAL);
    if ours.is_ours() {
        let restarts = !action.has_handler() || action.has_flag(libc::SA_RESTART);
        let flag = libc::SA_RESTART as u64;
        ours.flags = ours.flags & !flag | (u64::from(restarts) * flag);
        // SAFETY: the kernel reported this handler.
        unsafe { ours.give_to_kernel(SIGNAL) };
    }
}

/// A thread that was changing it has not come along.
pub fn reset_after_fork() {
    VERSION.store(0, Relaxed);
}

pub fn remember_handler_mask(signal: c_int, set: SignalSet) {
    if let Some(place) = HANDLER_MASKS.get(signal as usize) {
        place.store(mask::pack(set), Relaxed);
    }
}

/// The mask that the program gave for a handler whose real one is `real`.
pub fn handler_mask_for_program(signal: c_int, real: SignalSet) -> SignalSet {
    let given = HANDLER_MASKS.get(signal as usize);
    let given = given.map_or(0, |given| mask::unpack(given.load(Relaxed)));
    // One that is not remembered was set by libc itself, or before ours was installed.
    if given == 0 || real & mask::BOTH == 0 {
        real
    } else {
        real & !mask::BOTH | given
    }
}
