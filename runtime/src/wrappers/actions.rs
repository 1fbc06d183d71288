//! The calls that set what a signal does.

use hprun_sampler::signal::disposition::{self, Action};
use hprun_sampler::signal::{SIGNAL, delivery, landing, mask};
use hprun_sampler::sys::{SignalsBlocked, set_of};
use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIG_ERR, SIG_IGN, c_int, sighandler_t};

use super::masks::{change_word, checked_set_of};
use super::{fail, set_word, sigset_of, word_of};
use crate::{loaded, process};

const SIG_HOLD: sighandler_t = 2;
/// libc adds it to the flags that it is given, on some processors.
const SA_RESTORER: u64 = 0x0400_0000;

fn action_of(given: &libc::sigaction) -> Action {
    Action {
        handler: given.sa_sigaction,
        flags: u64::from(given.sa_flags as u32),
        restorer: 0,
        mask: word_of(&given.sa_mask),
    }
}

fn sigaction_of(action: Action) -> libc::sigaction {
    libc::sigaction {
        sa_sigaction: action.handler,
        sa_mask: sigset_of(action.mask),
        sa_flags: action.flags as c_int,
        sa_restorer: None,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or valid, and `new` is copied before `old` is written.
    unsafe {
        if !disposition::is_installed() {
            return next!(sigaction(signal, new, old) -> c_int);
        }
        let new = new.as_ref().copied();
        new.inspect(|new| notice_go_runtime(&action_of(new)));
        match signal {
            SIGNAL => swap_for_shared_signal(new, old.as_mut()),
            _ => swap_for_other_signal(signal, new, old.as_mut()),
        }
    }
}

/// Only a handler that is set up as Go does it is worth a look at its library.
fn notice_go_runtime(action: &Action) {
    let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | SA_RESTART) as u64;
    if action.flags & !SA_RESTORER == flags
        && action.mask.count_zeros() <= 4
        && action.has_handler()
        && !landing::has_go_runtime()
        && loaded::is_in_go_module(action.handler)
    {
        landing::set_go_handler(action.handler);
        // SAFETY: getauxval takes no pointer.
        if loaded::is_in_go_module(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize) {
            // A Go program exits by a system call of its own.
            process::expect_unseen_end();
        }
    }
}

fn swap_for_shared_signal(
    new: Option<libc::sigaction>,
    old: Option<&mut libc::sigaction>,
) -> c_int {
    let blocked = SignalsBlocked::begin();
    let real = Action::of_kernel(SIGNAL);
    let before = if real.is_ours() {
        disposition::get()
    } else {
        real
    };
    match new {
        Some(new) if real.is_ours() && process::is_followed() => {
            let mut action = action_of(&new);
            action.flags |= real.flags & SA_RESTORER;
            action.mask &= !(set_of(libc::SIGKILL) | set_of(libc::SIGSTOP));
            disposition::set(action, &blocked);
            if !action.has_handler() {
                delivery::discard_held();
            }
        }
        // A vfork child has its own dispositions but its parent's memory, and takes no samples.
        // SAFETY: the action is live.
        Some(new) => _ = unsafe { next!(sigaction(SIGNAL, &new, 0usize) -> c_int) },
        None => {}
    }
    if let Some(old) = old {
        *old = sigaction_of(before);
    }
    0
}

fn swap_for_other_signal(
    signal: c_int,
    mut new: Option<libc::sigaction>,
    mut old: Option<&mut libc::sigaction>,
) -> c_int {
    let given = new.as_ref().map(action_of).filter(Action::has_handler);
    if let Some((new, given)) = new.as_mut().zip(given) {
        set_word(&mut new.sa_mask, mask::for_kernel(given.mask));
        if given.has_flag(libc::SA_ONSTACK) {
            new.sa_sigaction = landing::stub_for(given.handler);
        }
    }
    // SAFETY: both are null or live.
    let result = unsafe { next!(sigaction(signal, new.as_ref(), old.as_deref_mut()) -> c_int) };
    if result != 0 {
        return result;
    }
    if let Some(old) = old.filter(|old| action_of(old).has_handler()) {
        old.sa_sigaction = landing::handler_behind(old.sa_sigaction);
        let real = word_of(&old.sa_mask);
        set_word(
            &mut old.sa_mask,
            disposition::handler_mask_for_program(signal, real),
        );
    }
    given.inspect(|given| disposition::remember_handler_mask(signal, given.mask));
    0
}

// The older interfaces, which libc builds on its own `sigaction` and not on ours.

/// Returns the action before, or `None` with `errno` set.
fn swap(signal: c_int, new: Option<Action>) -> Option<Action> {
    if new.is_some_and(|new| new.handler == SIG_ERR) {
        fail(libc::EINVAL);
        return None;
    }
    let (new, mut old) = (new.map(sigaction_of), sigaction_of(Action::default()));
    let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both are null or live.
    (unsafe { sigaction(signal, new, &mut old) } == 0).then(|| action_of(&old))
}

fn swap_handler(signal: c_int, handler: sighandler_t, flags: c_int, mask: u64) -> sighandler_t {
    let flags = u64::from(flags as u32);
    let action = Action {
        handler,
        flags,
        restorer: 0,
        mask,
    };
    swap(signal, Some(action)).map_or(SIG_ERR, |before| before.handler)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if signal == SIGNAL {
        return swap_handler(signal, handler, SA_RESTART, set_of(SIGNAL));
    }
    // libc's remembers what `siginterrupt` asked for.
    // SAFETY: passed on as they came.
    let before = unsafe { next!(signal(signal, handler) -> sighandler_t) };
    if before != SIG_ERR && handler > SIG_IGN {
        disposition::remember_handler_mask(signal, set_of(signal));
    }
    landing::handler_behind(before)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: passed on as they came.
    unsafe { signal(number, handler) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ssignal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: passed on as they came.
    unsafe { signal(number, handler) }
}

#[unsafe(no_mangle)]
extern "C" fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    swap_handler(signal, handler, SA_RESETHAND | SA_NODEFER, 0)
}

/// What `signal` becomes in strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    sysv_signal(signal, handler)
}

#[unsafe(no_mangle)]
extern "C" fn sigignore(signal: c_int) -> c_int {
    -c_int::from(swap_handler(signal, SIG_IGN, 0, 0) == SIG_ERR)
}

#[unsafe(no_mangle)]
extern "C" fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
    let Some(set) = checked_set_of(signal) else {
        return SIG_ERR;
    };
    let (before, how) = match handler {
        SIG_HOLD => (
            swap(signal, None).map_or(SIG_ERR, |it| it.handler),
            libc::SIG_BLOCK,
        ),
        _ => (swap_handler(signal, handler, 0, 0), libc::SIG_UNBLOCK),
    };
    let was_blocked = before != SIG_ERR && change_word(how, set) & set != 0;
    if was_blocked { SIG_HOLD } else { before }
}

#[unsafe(no_mangle)]
extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    if signal != SIGNAL {
        // SAFETY: it takes no pointer.
        return unsafe { next!(siginterrupt(signal, interrupts) -> c_int) };
    }
    let restart = SA_RESTART as u64;
    let change = |mut action: Action| {
        action.flags = action.flags & !restart | (u64::from(interrupts == 0) * restart);
        swap(SIGNAL, Some(action))
    };
    swap(SIGNAL, None).and_then(change).map_or(-1, |_| 0)
}
