//! The calls that change or read a thread's signal mask.

use hprun_sampler::signal::mask::{self, BOTH, STAND_IN};
use hprun_sampler::signal::{SIGNAL_SET, delivery, disposition};
use hprun_sampler::sys::{self, SignalSet, SignalsBlocked};
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, c_int, sigset_t};

use super::{set_word, sigset_of, word_of};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigprocmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the pointers are null or valid.
    unsafe {
        change(
            how,
            new,
            old,
            |new| next!(sigprocmask(how, new, old) -> c_int),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the pointers are null or valid.
    unsafe {
        change(
            how,
            new,
            old,
            |new| next!(pthread_sigmask(how, new, old) -> c_int),
        )
    }
}

/// # Safety
/// The pointers are null or valid.
#[inline(always)]
unsafe fn change(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
    call: impl FnOnce(*const sigset_t) -> c_int,
) -> c_int {
    if !disposition::is_installed() {
        return call(new);
    }
    delivery::unpark();
    let meaning_before = mask::meaning();
    // SAFETY: the caller's promise.
    let for_kernel = unsafe { new.as_ref() }.map(|new| sigset_of(translate(how, word_of(new))));
    let result = call(for_kernel.as_ref().map_or(new, core::ptr::from_ref));
    // SAFETY: the caller's promise, and `new`, which may be the same set, is no longer borrowed.
    if let Some(old) = unsafe { old.as_mut() }.filter(|_| result == 0) {
        set_word(old, mask::with_meaning(word_of(old), meaning_before));
    }
    if how != SIG_BLOCK && !new.is_null() {
        delivery::nudge_if_held();
    }
    result
}

/// Records what the stand-in is about to mean, and returns the set for the kernel.
fn translate(how: c_int, asked: SignalSet) -> SignalSet {
    // When the two signals change together, their state before does not matter.
    let before = || match asked & BOTH {
        BOTH => 0,
        _ => mask::for_program(sys::change_mask(SIG_BLOCK, 0)),
    };
    match how {
        SIG_SETMASK => mask::adopt(asked),
        SIG_BLOCK if asked & BOTH != 0 => asked & !BOTH | mask::adopt((before() | asked) & BOTH),
        SIG_UNBLOCK if asked & BOTH != 0 => {
            let stays_blocked = mask::adopt(before() & !asked & BOTH);
            (asked | STAND_IN) & !stays_blocked
        }
        _ => asked,
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigpending(set: &mut sigset_t) -> c_int {
    let blocked = SignalsBlocked::begin();
    let mut pending = sys::pending_signals() & blocked.mask_after;
    if disposition::is_installed() {
        let is_parked = delivery::is_parked();
        if pending & SIGNAL_SET != 0 && !is_parked {
            delivery::hold_pending(&blocked);
            pending &= !SIGNAL_SET;
        }
        if delivery::is_any_held() {
            pending |= SIGNAL_SET & mask::for_program(blocked.mask_after);
        }
    }
    set_word(set, pending);
    0
}

// The older interfaces, which libc builds on its own `sigprocmask` and not on ours.

/// Returns the mask before.
pub fn change_word(how: c_int, word: SignalSet) -> SignalSet {
    let mut old = sigset_of(0);
    // SAFETY: both sets are live.
    unsafe { sigprocmask(how, &sigset_of(word), &mut old) };
    word_of(&old)
}

/// The set of one signal, or `None` with `errno` set.
pub fn checked_set_of(signal: c_int) -> Option<SignalSet> {
    let mut set = sigset_of(0);
    // SAFETY: the set is live.
    (unsafe { libc::sigaddset(&mut set, signal) } == 0).then(|| word_of(&set))
}

fn change_one(how: c_int, signal: c_int) -> c_int {
    checked_set_of(signal)
        .map(|set| change_word(how, set))
        .map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(SIG_BLOCK, signal)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(SIG_UNBLOCK, signal)
}

#[unsafe(no_mangle)]
extern "C" fn sigblock(set: u32) -> u32 {
    change_word(SIG_BLOCK, set.into()) as u32
}

#[unsafe(no_mangle)]
extern "C" fn sigsetmask(set: u32) -> u32 {
    change_word(SIG_SETMASK, set.into()) as u32
}

#[unsafe(no_mangle)]
extern "C" fn siggetmask() -> u32 {
    sigblock(0)
}
