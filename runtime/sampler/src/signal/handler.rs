//! The handler's first steps. They run on the stack that the kernel chose, which may be small.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, ucontext_t};

use super::{OUR_VALUE, SIGNAL, SIGNAL_SET, delivery, disposition};
use crate::Local;
use crate::sources::Source;
use crate::sys::{self, SignalInfo, SignalSet, SignalsBlocked};

const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;
const F_GETSIG: usize = 11;

unsafe extern "C" {
    /// Not null in a Go program.
    safe static hprun_go_runtime: usize;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Timer,
    PerfEvent,
    /// We did, to make the thread look at the held signals.
    Nudge,
    Program,
}

impl Sender {
    #[inline]
    pub fn of(info: &SignalInfo, blocked: &SignalsBlocked) -> Self {
        match info.code {
            libc::SI_TIMER if info.value == OUR_VALUE => Self::Timer,
            libc::SI_QUEUE if info.value == OUR_VALUE => Self::Nudge,
            POLL_IN..=POLL_HUP if !is_from_programs_file(info, blocked) => Self::PerfEvent,
            _ => Self::Program,
        }
    }
}

/// A perf event's signal names a descriptor that was closed long ago, so the number proves nothing.
#[inline]
fn is_from_programs_file(info: &SignalInfo, blocked: &SignalsBlocked) -> bool {
    #[cold]
    fn check(descriptor: u32, blocked: &SignalsBlocked) -> bool {
        // SAFETY: the call takes no pointer, and changes nothing.
        let signal = || unsafe { sys::call(libc::SYS_fcntl, [descriptor as usize, F_GETSIG]) };
        !Local::get()
            .thread()
            .is_some_and(|thread| thread.has_records(blocked))
            && signal() == Ok(SIGNAL as usize)
    }
    disposition::may_be_handled() && check(info.value as u32, blocked)
}

pub(super) fn saved_mask(context: &mut ucontext_t) -> &mut SignalSet {
    // SAFETY: a `sigset_t` starts with the kernel's set.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

pub(super) extern "C" fn hprun_signal_handler(
    _: c_int,
    info: &mut SignalInfo,
    context: &mut ucontext_t,
) {
    let sender = Sender::of(info, &SignalsBlocked::in_handler());
    let source = match sender {
        Sender::Timer => Some(Source::Timer),
        Sender::PerfEvent => Some(Source::PerfEvent),
        Sender::Nudge | Sender::Program => None,
    };
    let local = Local::get();
    if let Some((source, thread)) = source.zip(local.thread()) {
        thread.take_sample(context, source);
        if hprun_go_runtime != 0 {
            remind_go_to_preempt(local);
        }
    }
    if source.is_none() || delivery::is_any_held() || *saved_mask(context) & SIGNAL_SET != 0 {
        delivery::deliver(sender, info, context);
    }
}

/// Go preempts a goroutine by sending this signal with a raw system call, and sends no other until
/// it has arrived. A pending sample can swallow it. Go expects spare ones, so it gets some.
#[cold]
fn remind_go_to_preempt(local: &Local) {
    static SAMPLES: AtomicU32 = AtomicU32::new(0);
    // A prime, so that threads that take turns each get theirs.
    if SAMPLES.fetch_add(1, Relaxed).is_multiple_of(13) {
        local.held.put(&delivery::from_this_process(libc::SI_TKILL));
    }
}
