//! The calls with which a program sends itself the sampling signal, or waits for it.

use core::ptr;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::Local;
use hprun_sampler::signal::{OUR_VALUE, SIGNAL, SIGNAL_SET, Sender, delivery, disposition, mask};
use hprun_sampler::sys::{self, SignalInfo, SignalsBlocked};
use libc::{c_int, c_void, pthread_t, siginfo_t, sigset_t, size_t, ssize_t, timespec};

use super::control::waiting;
use super::masks::{change_word, checked_set_of};
use super::{errno, fail, sigset_of, word_of};

/// The latest signalfd that takes the signal.
static SIGNALFD: AtomicI32 = AtomicI32::new(i32::MIN);

fn includes_signal(set: Option<&sigset_t>) -> bool {
    disposition::is_installed() && set.is_some_and(|set| word_of(set) & SIGNAL_SET != 0)
}

/// Runs `wait` with the signal really blocked, so that none slips in between a look at what is
/// held and the start of the sleep.
#[inline(always)]
fn ready_for_signal(wait: impl FnOnce() -> c_int) -> c_int {
    delivery::unpark();
    let before = sys::change_mask(libc::SIG_BLOCK, SIGNAL_SET);
    mask::set_accepts_signal(true);
    let result = wait();
    mask::set_accepts_signal(mask::for_program(before) & SIGNAL_SET == 0);
    sys::change_mask(libc::SIG_UNBLOCK, SIGNAL_SET & !before);
    result
}

/// A sample that is pending in the thread would swallow the signal, so it is handed over directly.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_kill(thread: pthread_t, signal: c_int) -> c_int {
    // SAFETY: the caller vouches for the thread.
    unsafe {
        if signal == SIGNAL && disposition::is_installed() {
            let held = &Local::of(thread, libc::pthread_self()).held;
            held.put(&delivery::from_this_process(libc::SI_TKILL));
            let nudge = libc::sigval {
                sival_ptr: OUR_VALUE as *mut c_void,
            };
            if libc::pthread_sigqueue(thread, SIGNAL, nudge) == 0 {
                return 0;
            }
        }
        next!(pthread_kill(thread, signal) -> c_int)
    }
}

/// Before glibc 2.34 it blocks every signal for a moment, in which a sample can become pending.
#[unsafe(no_mangle)]
extern "C" fn raise(signal: c_int) -> c_int {
    // SAFETY: the calling thread is alive, and `raise` takes no pointer.
    unsafe {
        if signal == SIGNAL && crate::process::is_followed() {
            return pthread_kill(libc::pthread_self(), signal);
        }
        next!(raise(signal) -> c_int)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigtimedwait(
    set: Option<&sigset_t>,
    info: *mut siginfo_t,
    timeout: *const timespec,
) -> c_int {
    // SAFETY: passed on as they came, or with a live `siginfo_t` of ours.
    let call = |info: *mut siginfo_t| unsafe { next!(sigtimedwait(set, info, timeout) -> c_int) };
    if !includes_signal(set) {
        return waiting(|| call(info));
    }
    // SAFETY: zero is valid for every field.
    let mut own: siginfo_t = unsafe { core::mem::zeroed() };
    let info = if info.is_null() { &raw mut own } else { info };
    let start = info.cast::<SignalInfo>();
    waiting(|| {
        ready_for_signal(|| {
            loop {
                if let Some(mut held) = delivery::take_held() {
                    // As libc does, to hide how `raise` works.
                    held.code = if held.code == libc::SI_TKILL {
                        libc::SI_USER
                    } else {
                        held.code
                    };
                    // SAFETY: `info` is valid, and starts with a `SignalInfo`.
                    unsafe { start.write(held) };
                    return SIGNAL;
                }
                let signal = call(info);
                // SAFETY: as above.
                let sender = || Sender::of(unsafe { &*start }, &SignalsBlocked::begin());
                if signal != SIGNAL || sender() == Sender::Program {
                    return signal;
                }
            }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwaitinfo(set: Option<&sigset_t>, info: *mut siginfo_t) -> c_int {
    // SAFETY: passed on as they came.
    unsafe { sigtimedwait(set, info, ptr::null()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwait(set: Option<&sigset_t>, taken: &mut c_int) -> c_int {
    if !includes_signal(set) {
        // SAFETY: passed on as they came.
        return waiting(|| unsafe { next!(sigwait(set, taken) -> c_int) });
    }
    loop {
        // SAFETY: the set came from the caller, and the other pointers may be null.
        match unsafe { sigtimedwait(set, ptr::null_mut(), ptr::null()) } {
            -1 if errno() == libc::EINTR => {}
            -1 => return errno(),
            signal => {
                *taken = signal;
                return 0;
            }
        }
    }
}

/// Runs a call that sleeps with `mask` in place of the thread's own.
#[inline(always)]
fn suspend(mask: Option<&sigset_t>, call: impl Fn() -> c_int) -> c_int {
    let lets_signal_in = mask.is_some_and(|mask| word_of(mask) & SIGNAL_SET == 0);
    if !(lets_signal_in && disposition::is_installed() && disposition::may_be_handled()) {
        return call();
    }
    let (woken_for_nothing, errno_before) = (&Local::get().woken_for_nothing, errno());
    ready_for_signal(|| {
        loop {
            woken_for_nothing.store(false, Relaxed);
            delivery::nudge_if_held();
            let result = call();
            if result != -1 || !woken_for_nothing.load(Relaxed) {
                return result;
            }
            fail(errno_before);
        }
    })
}

/// Each takes words that are passed on untouched, then the mask, and perhaps another word.
macro_rules! suspending {
    ($($name:ident($($before:ident),*; $($after:ident)?))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: usize,)* mask: Option<&sigset_t>, $($after: usize)?) -> c_int {
            // SAFETY: passed on as they came.
            suspend(mask, || unsafe { next!($name($($before,)* mask $(, $after)?) -> c_int) })
        }
    )*};
}

suspending! {
    sigsuspend(;)
    ppoll(descriptors, count, timeout;)
    __ppoll_chk(descriptors, count, timeout; capacity)
    pselect(count, reads, writes, exceptions, timeout;)
    epoll_pwait(descriptor, events, count, timeout;)
    epoll_pwait2(descriptor, events, count, timeout;)
}

/// What `sigpause` becomes.
#[unsafe(no_mangle)]
extern "C" fn __xpg_sigpause(signal: c_int) -> c_int {
    checked_set_of(signal).map_or(-1, |set| {
        let mask = sigset_of(change_word(libc::SIG_BLOCK, 0) & !set);
        // SAFETY: the mask is live.
        unsafe { sigsuspend(Some(&mask)) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signalfd(existing: c_int, set: Option<&sigset_t>, flags: c_int) -> c_int {
    // SAFETY: passed on as they came.
    let descriptor = unsafe { next!(signalfd(existing, set, flags) -> c_int) };
    if descriptor >= 0 && includes_signal(set) {
        SIGNALFD.store(descriptor, Relaxed);
        delivery::expect_signalfd_read();
    }
    descriptor
}

/// For any other descriptor, this is one comparison and a jump.
#[inline(always)]
fn reading(descriptor: c_int, call: impl FnOnce() -> ssize_t) -> ssize_t {
    if descriptor != SIGNALFD.load(Relaxed) {
        return call();
    }
    delivery::expect_signalfd_read();
    let result = call();
    delivery::unpark();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, buffer: *mut c_void, count: size_t) -> ssize_t {
    // SAFETY: passed on as they came.
    reading(descriptor, || unsafe {
        next!(read(descriptor, buffer, count) -> ssize_t)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __read_chk(
    descriptor: c_int,
    buffer: *mut c_void,
    count: size_t,
    capacity: size_t,
) -> ssize_t {
    // SAFETY: passed on as they came.
    reading(descriptor, || unsafe {
        next!(__read_chk(descriptor, buffer, count, capacity) -> ssize_t)
    })
}
