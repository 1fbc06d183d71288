//! Whether the program believes that it has blocked the sampling signal.
//!
//! That belief must be saved and restored with the real mask: by the return of a handler, by
//! `siglongjmp` and by `swapcontext`, none of which can be wrapped. So it is kept in the real mask,
//! in the bit of SIGSTKFLT, which nothing sends. A thread-local byte says whether that stand-in
//! means the sampling signal, SIGSTKFLT itself, or both.

use core::sync::atomic::Ordering::Relaxed;

use super::SIGNAL_SET;
use crate::Local;
use crate::sys::{SignalSet, set_of};

pub const STAND_IN: SignalSet = set_of(libc::SIGSTKFLT);
pub const BOTH: SignalSet = STAND_IN | SIGNAL_SET;

/// The two signals' part of a set, in a byte.
pub(super) fn pack(set: SignalSet) -> u8 {
    ((set & BOTH) >> STAND_IN.trailing_zeros()) as u8
}

pub(super) fn unpack(byte: u8) -> SignalSet {
    SignalSet::from(byte) << STAND_IN.trailing_zeros()
}

/// The real mask that a handler's return restores.
pub(super) fn saved(context: &mut libc::ucontext_t) -> &mut SignalSet {
    // SAFETY: a `sigset_t` starts with the kernel's set.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

/// The set that the kernel is given for the program's.
pub fn for_kernel(set: SignalSet) -> SignalSet {
    match set & BOTH {
        0 => set,
        _ => set & !SIGNAL_SET | STAND_IN,
    }
}

/// The calling thread's mask as the program sees it.
pub fn for_program(real: SignalSet) -> SignalSet {
    with_meaning(real, meaning())
}

pub fn with_meaning(real: SignalSet, meaning: SignalSet) -> SignalSet {
    match real & STAND_IN {
        0 => real,
        _ => real & !STAND_IN | meaning,
    }
}

/// What the stand-in means in the calling thread.
pub fn meaning() -> SignalSet {
    match Local::get().stand_in_meaning.load(Relaxed) {
        0 => BOTH,
        byte => unpack(byte),
    }
}

pub fn set_meaning(set: SignalSet) {
    if set & BOTH != 0 {
        Local::get().stand_in_meaning.store(pack(set), Relaxed);
    }
}

/// Takes `set` as the mask that the program now has, and returns the one for the kernel.
pub fn adopt(set: SignalSet) -> SignalSet {
    set_meaning(set);
    set_accepts_signal(set & SIGNAL_SET == 0);
    for_kernel(set)
}

pub fn set_accepts_signal(accepts: bool) {
    if let Some(thread) = Local::get().thread() {
        thread.accepts_signal.store(accepts, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_reads_back_what_it_set_while_the_signal_stays_unblocked() {
        let others = set_of(libc::SIGINT) | set_of(64);
        for set in [0, SIGNAL_SET, STAND_IN, BOTH].map(|ours| ours | others) {
            let real = adopt(set);
            assert_eq!(real & SIGNAL_SET, 0);
            assert_eq!(for_program(real), set);
        }
    }
}
