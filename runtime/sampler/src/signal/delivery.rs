//! Gives the program its own instances of the sampling signal, when and where the kernel would.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, fence};

use libc::{c_int, ucontext_t};

use super::disposition::{self, Action};
use super::landing::Exit;
use super::{Held, OUR_VALUE, SIGNAL, SIGNAL_SET, Sender, mask};
use crate::sys::{self, SignalInfo, SignalSet, SignalsBlocked};
use crate::{Local, Thread};

/// A signal that was sent to the process as a whole.
static FOR_PROCESS: Held = Held::empty();
/// The tid of the thread that is expected to read the signal from a signalfd, or zero.
static SIGNALFD_READER: AtomicU32 = AtomicU32::new(0);

#[inline]
pub fn is_any_held() -> bool {
    Local::get().held.is_full() || FOR_PROCESS.is_full()
}

pub fn take_held() -> Option<SignalInfo> {
    Local::get().held.take().or_else(|| FOR_PROCESS.take())
}

/// Ignoring a signal discards it.
pub fn discard_held() {
    Local::get().held.clear();
    FOR_PROCESS.clear();
}

/// The child has no signal pending, and the thread that forked reads any signalfd.
pub fn reset_after_fork() {
    discard_held();
    let _ = SIGNALFD_READER.fetch_update(Relaxed, Relaxed, |tid| (tid != 0).then(sys::tid));
}

fn hold(info: &SignalInfo) {
    match info.code {
        libc::SI_TKILL => Local::get().held.put(info),
        _ => FOR_PROCESS.put(info),
    }
}

/// While the signal is really blocked, takes what is pending and holds the program's.
pub fn hold_pending(blocked: &SignalsBlocked) {
    while let Some(info) = sys::take_pending(SIGNAL_SET) {
        if Sender::of(&info, blocked) == Sender::Program {
            hold(&info);
        }
    }
}

pub fn from_this_process(code: c_int) -> SignalInfo {
    SignalInfo {
        signal: SIGNAL,
        code,
        sender: [sys::pid(), rustix::process::getuid().as_raw()],
        ..SignalInfo::default()
    }
}

fn nudge(tid: u32) {
    let info = SignalInfo {
        value: OUR_VALUE,
        ..from_this_process(libc::SI_QUEUE)
    };
    sys::queue_signal(tid, info);
}

/// Has the handler deliver a held signal, as soon as the real mask lets it run.
#[inline]
pub fn nudge_if_held() {
    if is_any_held() {
        nudge(sys::tid());
    }
}

pub fn expect_signalfd_read() {
    SIGNALFD_READER.store(sys::tid(), Relaxed);
    nudge_if_held();
}

/// Makes a held signal really pending, for a signalfd or for the program after an exec. Those would
/// see our samples too, so sampling stops. The caller leaves the signal really blocked.
pub fn park(blocked: &SignalsBlocked) {
    let local = Local::get();
    local
        .thread()
        .inspect(|thread| thread.set_armed(false, blocked));
    local.parked.store(true, Relaxed);
    hold_pending(blocked);
    take_held().inspect(|info| sys::queue_signal(sys::tid(), *info));
}

pub fn is_parked() -> bool {
    Local::get().parked.load(Relaxed)
}

/// Restarts sampling. If the signal is still unread, the thread is parked again at once.
#[inline]
pub fn unpark() {
    let local = Local::get();
    if local.parked.load(Relaxed) {
        let mut blocked = SignalsBlocked::begin();
        local.parked.store(false, Relaxed);
        local
            .thread()
            .inspect(|thread| thread.set_armed(true, &blocked));
        blocked.mask_after &= !SIGNAL_SET;
    }
}

/// Decides whether the program's handler runs now, and if so moves to its stack.
///
/// # Safety
/// As for `Exit::to`.
#[cold]
#[inline(never)]
pub(super) unsafe fn begin(
    sender: Sender,
    info: &mut SignalInfo,
    context: &mut ucontext_t,
    frame: usize,
) -> Exit {
    if sender == Sender::Program {
        hold(info);
    }
    if !ends_suspension(context) && mask::for_program(*mask::saved(context)) & SIGNAL_SET != 0 {
        if matches!(sender, Sender::Program | Sender::Nudge) {
            keep_pending(context);
        }
        return Exit::RETURN;
    }
    let action = disposition::get();
    if !(action.has_handler() && is_any_held()) {
        deliver(SIGNAL, info, context);
        return Exit::RETURN;
    }
    let (deliver, wants_alternate) = (deliver as *const (), action.has_flag(libc::SA_ONSTACK));
    // SAFETY: the caller's promise.
    unsafe { Exit::to(deliver as usize, action.handler, wants_alternate, frame) }
}

/// Only a call such as `sigsuspend` lets in a signal that the mask to return to really blocks.
fn ends_suspension(context: &mut ucontext_t) -> bool {
    *mask::saved(context) & SIGNAL_SET != 0
}

#[inline(never)]
extern "C" fn deliver(_: c_int, info: &mut SignalInfo, context: &mut ucontext_t) {
    let ends_suspension = ends_suspension(context);
    let mut has_delivered = false;
    while !(ends_suspension && has_delivered)
        && let Some(held) = take_held()
    {
        let action = disposition::get();
        if action.has_handler() {
            *info = held;
            call_handler(&action, info, context);
            has_delivered = true;
        }
    }
    if ends_suspension {
        Local::get()
            .woken_for_nothing
            .store(!has_delivered, Relaxed);
    }
}

/// The program has the signal blocked in this thread.
#[inline(never)]
fn keep_pending(context: &mut ucontext_t) {
    mask::set_accepts_signal(false);
    // Either we see a thread that is about to wait, or it sees what is held.
    fence(SeqCst);
    let reader = SIGNALFD_READER.load(Relaxed);
    if FOR_PROCESS.is_full()
        && let Some(tid) = Thread::one_that_accepts_signal()
    {
        nudge(tid);
    } else if reader != 0
        && (Local::get().held.is_full() || FOR_PROCESS.is_full() && reader == sys::tid())
    {
        park(&SignalsBlocked::in_handler());
        *mask::saved(context) |= SIGNAL_SET;
    } else if reader != 0 && FOR_PROCESS.is_full() {
        nudge(reader);
    }
}

#[inline(always)]
fn call_handler(action: &Action, info: &mut SignalInfo, context: &mut ucontext_t) {
    let meaning_before = mask::meaning();
    enter_handler(action, *mask::saved(context));
    // SAFETY: the program gave this address as a handler. One that takes only the signal's number
    // ignores the other two registers.
    let handler: extern "C" fn(c_int, *mut SignalInfo, *mut ucontext_t) =
        unsafe { core::mem::transmute(action.handler) };
    handler(SIGNAL, info, context);
    sys::change_mask(libc::SIG_SETMASK, SignalSet::MAX);
    mask::set_meaning(meaning_before);
}

#[inline(never)]
fn enter_handler(action: &Action, interrupted_mask: SignalSet) {
    if action.has_flag(libc::SA_RESETHAND) {
        let default = Action {
            handler: libc::SIG_DFL,
            ..*action
        };
        disposition::set(default, &SignalsBlocked::in_handler());
    }
    let itself = if action.has_flag(libc::SA_NODEFER) {
        0
    } else {
        SIGNAL_SET
    };
    let during = mask::for_program(interrupted_mask) | action.mask | itself;
    mask::set_meaning(during);
    sys::change_mask(libc::SIG_SETMASK, mask::for_kernel(during));
}
