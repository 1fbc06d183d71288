//! The handler's first steps. They run on the stack that the kernel chose, which may be small.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, ucontext_t};

use super::landing::{self, Exit};
use super::sender::Sender;
use super::{SIGNAL_SET, delivery, disposition, mask};
use crate::sources::Source;
use crate::sys::{self, SignalInfo, SignalsBlocked};
use crate::{Local, arch};

pub fn install(blocked: &SignalsBlocked) {
    disposition::install(entry as *const () as usize, blocked);
}

/// Leaves the signal to the program, with the calling thread's mask and what is pending for it.
pub fn uninstall(blocked: &mut SignalsBlocked) {
    delivery::hold_pending(blocked);
    disposition::uninstall(blocked);
    delivery::take_held().inspect(|info| sys::queue_signal(sys::tid(), *info));
    blocked.mask_after = mask::for_program(blocked.mask_after);
}

/// It shares a section with what it calls, so that a sample fetches no other page of code for it.
#[unsafe(naked)]
#[unsafe(link_section = ".text.hprun_handler")]
unsafe extern "C" fn entry() {
    arch::signal_entry!(hprun_signal_handler)
}

#[unsafe(link_section = ".text.hprun_handler")]
extern "C" fn hprun_signal_handler(
    _: c_int,
    info: &mut SignalInfo,
    context: &mut ucontext_t,
    _: usize,
    frame: usize,
) -> Exit {
    let sender = Sender::of(info, &SignalsBlocked::in_handler());
    let source = match sender {
        Sender::Timer => Some(Source::Timer),
        Sender::PerfEvent => Some(Source::PerfEvent),
        Sender::Nudge | Sender::Program => None,
    };
    let local = Local::get();
    if let Some((source, thread)) = source.zip(local.thread()) {
        thread.take_sample(context, source);
        if landing::has_go_runtime() {
            remind_go_to_preempt(local);
        }
    }
    if source.is_none() || delivery::is_any_held() || *mask::saved(context) & SIGNAL_SET != 0 {
        // SAFETY: `entry` passed its stack pointer.
        return unsafe { delivery::begin(sender, info, context, frame) };
    }
    Exit::RETURN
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
