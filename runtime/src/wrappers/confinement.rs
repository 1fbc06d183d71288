//! The calls with which a program forbids itself something that a sample needs.

use core::ptr;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::sys::{self, SignalsBlocked};
use hprun_sampler::{Measurement, Problem, confinement, warn};
use libc::{c_int, c_long, sock_fprog};

use super::fail;
use crate::{process, seccomp_filter};

const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: passed on as they came.
    unsafe {
        let call = || next!(prctl(option, a, b, c, d) -> c_int).into();
        control_process(option, [a, b, c, d], call) as c_int
    }
}

type SystemCall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;

/// An allocator that is starting up calls `syscall`, and to look for the next would call it again.
fn next_system_call() -> Option<SystemCall> {
    // SAFETY: libc's function reads all seven arguments, however many it was given.
    unsafe { core::mem::transmute(crate::next::table::syscall.if_found()) }
}

/// For any other call, this is a few comparisons and a jump.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let is_plain_fork = number == libc::SYS_clone && a == libc::SIGCHLD as usize && b == 0;
    let is_of_note = matches!(
        number,
        libc::SYS_prctl | libc::SYS_seccomp | libc::SYS_exit_group
    );
    // SAFETY: passed on as they came.
    unsafe {
        let next = next_system_call().filter(|_| !is_plain_fork && !is_of_note);
        next.unwrap_or(notable_system_call)(number, a, b, c, d, e, f)
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn notable_system_call(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: the arguments are the program's own, for this call.
    unsafe {
        let call = || match next_system_call() {
            Some(next) => next(number, a, b, c, d, e, f),
            None => sys::call(number, [a, b, c, d, e, f])
                .map_or_else(|errno| fail(errno.raw_os_error()).into(), |it| it as c_long),
        };
        match (number, a as u32) {
            (libc::SYS_prctl, option) => {
                return control_process(option as c_int, [b, c, d, e], call);
            }
            (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) if b as u32 == 0 => {
                process::enter_sandbox()
            }
            (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => look_at_filter(c),
            (libc::SYS_exit_group, status) => process::exit(status as c_int),
            _ => {}
        }
        let result = call();
        if number == libc::SYS_clone && a == libc::SIGCHLD as usize && result == 0 {
            process::follow_fork();
        }
        result
    }
}

/// # Safety
/// The arguments are those that `call` passes to `prctl`.
unsafe fn control_process(
    option: c_int,
    [mode, filter, _, selector]: [usize; 4],
    call: impl FnOnce() -> c_long,
) -> c_long {
    match (option, mode as u32) {
        (libc::PR_SET_TSC, 2) => hprun_profile::CYCLE_COUNTER_FAULTS.store(true, Relaxed),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => process::enter_sandbox(),
        // SAFETY: the caller's promise.
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => unsafe { look_at_filter(filter) },
        // SAFETY: as above.
        (PR_SET_SYSCALL_USER_DISPATCH, _) => return unsafe { dispatch(mode != 0, selector, call) },
        _ => {}
    }
    call()
}

/// # Safety
/// A filter that can be read at all is whole. Libraries pass null to see what the kernel offers.
unsafe fn look_at_filter(address: usize) {
    if !process::is_followed() || !sys::is_readable(address as u64) {
        return;
    }
    // SAFETY: the caller's promise.
    let is_deadly = unsafe {
        let sock_fprog { len, filter } = *(address as *const sock_fprog);
        len > 0
            && sys::is_readable(filter.addr() as u64)
            && !seccomp_filter::spares_us(core::slice::from_raw_parts(filter, len.into()))
    };
    if is_deadly {
        process::enter_sandbox();
    }
}

/// # Safety
/// `call` gives the kernel this selector.
unsafe fn dispatch(is_on: bool, selector: usize, call: impl FnOnce() -> c_long) -> c_long {
    static ALWAYS_BLOCKING: AtomicU8 = AtomicU8::new(1);
    let before = confinement::dispatch_selector();
    let selector = match selector as *const AtomicU8 {
        _ if !is_on => ptr::null(),
        none if none.is_null() => &ALWAYS_BLOCKING,
        selector => selector,
    };
    if is_on && before.is_null() && Measurement::of_this_process().is_some() {
        let text = "a thread is not sampled while it has syscall user dispatch on, which would \
                    kill it for a sample";
        process::with_room(&SignalsBlocked::begin(), || {
            warn(Problem::Confined, format_args!("{text}"))
        });
        confinement::disarm_for_dispatch();
    }
    let result = call();
    // SAFETY: the kernel has accepted the one or kept the other.
    unsafe { confinement::set_dispatch_selector(if result == 0 { selector } else { before }) };
    result
}
