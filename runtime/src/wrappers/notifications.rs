//! Follows the threads that libc starts for SIGEV_THREAD, past our `pthread_create`.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use libc::{c_int, c_void};

use super::threads;

/// glibc's `struct sigevent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Notification {
    value: usize,
    signal: c_int,
    kind: c_int,
    function: usize,
    rest: [usize; 5],
}

/// The value is the program's, so each of its functions needs a stand-in of its own.
const STAND_INS: [unsafe extern "C" fn(usize); 8] = [
    notify::<0>,
    notify::<1>,
    notify::<2>,
    notify::<3>,
    notify::<4>,
    notify::<5>,
    notify::<6>,
    notify::<7>,
];
static FUNCTIONS: [AtomicUsize; STAND_INS.len()] = [const { AtomicUsize::new(0) }; STAND_INS.len()];

unsafe extern "C" fn notify<const INDEX: usize>(value: usize) {
    let function = FUNCTIONS[INDEX].load(Acquire);
    threads::follow_this_thread(function);
    // SAFETY: the program gave this function for this value.
    unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(usize)>(function)(value) }
}

fn followed(given: Option<&Notification>) -> Option<Notification> {
    let mut notification = *given?;
    let function = notification.function;
    let claim = |place: &AtomicUsize| place.compare_exchange(0, function, AcqRel, Acquire);
    let is_for_it = |place| claim(place).err().is_none_or(|taken| taken == function);
    if notification.kind == libc::SIGEV_THREAD
        && function != 0
        && let Some(index) = FUNCTIONS.iter().position(is_for_it)
    {
        notification.function = STAND_INS[index] as usize;
    }
    Some(notification)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn timer_create(
    clock: c_int,
    given: Option<&Notification>,
    timer: *mut c_void,
) -> c_int {
    let notification = followed(given);
    // SAFETY: passed on as they came, but for a function that calls the program's.
    unsafe { next!(timer_create(clock, notification.as_ref(), timer) -> c_int) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mq_notify(queue: c_int, given: Option<&Notification>) -> c_int {
    let notification = followed(given);
    // SAFETY: as in `timer_create`.
    unsafe { next!(mq_notify(queue, notification.as_ref()) -> c_int) }
}
