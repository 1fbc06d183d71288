//! What the wrappers of blocking calls ask of their thread.

use core::sync::atomic::Ordering::Relaxed;

use hprun_unwind::Registers;

use super::Thread;
use super::calls::Call;
use super::recorder::Recorder;
use super::waiting::Waiting;
use crate::Measurement;
use crate::sys::{self, SignalsBlocked};

impl Thread {
    /// Says that the calling thread, which this is, is about to wait in `callee`. Returns what
    /// `end_wait` takes.
    #[inline(always)]
    pub fn begin_wait(&self, callee: u64, registers: &Registers) -> Option<u64> {
        let measurement = Measurement::current().filter(|it| it.places_waits())?;
        let mut monotonic_ns = sys::monotonic_ns();
        if let Some((site, since_ns)) = self.calls.current() {
            let waited_ns = self.close_call(since_ns, monotonic_ns);
            if waited_ns != 0 {
                self.with_waiting(|waiting, it| waiting.charge_site(it, site, waited_ns));
            }
        }
        // SAFETY: the registers are those of our caller, on this thread.
        let call = unsafe { Call::new(callee, registers.sp()) };
        if let Some(site) = self.calls.site_of(call, monotonic_ns) {
            return Some(self.calls.open(
                call,
                site,
                monotonic_ns,
                measurement.wall_ns(monotonic_ns),
            ));
        }
        self.with_waiting(|waiting, recorder| {
            let site = waiting.learn_site(recorder, call, registers)?;
            monotonic_ns = sys::monotonic_ns();
            let wall_ns = measurement.wall_ns(monotonic_ns);
            Some(self.calls.open(call, site, monotonic_ns, wall_ns))
        })?
    }

    #[inline(always)]
    pub fn end_wait(&self, since_ns: u64, registers: &Registers) {
        if Measurement::current().is_none() {
            return;
        }
        let waited_ns = self.close_call(since_ns, sys::monotonic_ns());
        if waited_ns != 0 {
            let blocked = SignalsBlocked::begin();
            self.with_sampling(&blocked, |it| it.charge_wait(registers, waited_ns));
        }
    }

    #[inline(always)]
    fn close_call(&self, since_ns: u64, monotonic_ns: u64) -> u64 {
        (self.calls).close(since_ns, self.tid.load(Relaxed), monotonic_ns)
    }

    fn with_waiting<T>(&self, action: impl FnOnce(&mut Waiting, &mut Recorder) -> T) -> Option<T> {
        self.with_sampling(&SignalsBlocked::begin(), |it| {
            Some(action(it.waiting.as_mut()?, &mut it.recorder))
        })?
    }
}
