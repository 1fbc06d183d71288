//! A thread's time off the CPU, under REALTIME: the wall clock's growth less the CPU clock's.
//!
//! No signal is ever sent to a thread that sleeps. The wrappers in `libhprun-waits.so` say where it
//! is about to wait; what passes outside them is charged at the next sample, as unplaced.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::Location;
use hprun_unwind::Registers;

use super::recorder::Recorder;
use super::tree::Node;
use crate::is_paused;
use crate::sources::Account;
use crate::sys::{CpuClock, THIS_THREAD};

/// The two clocks are not read at one instant, so a smaller difference is left to grow.
const LEAST_WAIT_NS: u64 = 20_000;

pub(super) struct Waiting {
    metric: usize,
    /// The wall clock less the CPU clock, as far as it has been charged.
    charged_ns: u64,
    /// The wrapped call that the thread is in, and the number that its wrapper holds.
    call: Option<(Node, usize)>,
    calls: usize,
}

impl Waiting {
    pub fn new(metric: usize, now_ns: u64) -> Self {
        Self {
            metric,
            charged_ns: now_ns - CpuClock::Exact.read(THIS_THREAD),
            call: None,
            calls: 0,
        }
    }

    /// Returns what `end_call` takes.
    pub fn begin_call(&mut self, recorder: &mut Recorder, registers: &Registers) -> Option<usize> {
        let now_ns = recorder.measurement.now_ns();
        self.settle(recorder, THIS_THREAD, now_ns);
        self.calls += 1;
        self.call = Some((recorder.visit(registers, now_ns, false)?, self.calls));
        recorder.record()?.waiting_since_ns.store(now_ns, Relaxed);
        Some(self.calls)
    }

    pub fn end_call(&mut self, recorder: &mut Recorder, registers: &Registers, number: usize) {
        let now_ns = recorder.measurement.now_ns();
        // A sample or a nested call ends a call early, since it may have been left by longjmp.
        if self.call.is_none_or(|(_, current)| current != number) && !is_paused() {
            self.call = recorder
                .visit(registers, now_ns, false)
                .map(|node| (node, number));
        }
        self.settle(recorder, THIS_THREAD, now_ns);
    }

    /// Charges the time waited so far, and ends the current call.
    pub fn settle(&mut self, recorder: &mut Recorder, tid: u32, now_ns: u64) {
        let call = self.call.take();
        if let Some(record) = recorder.record().filter(|_| call.is_some()) {
            record.waiting_since_ns.store(0, Relaxed);
        }
        let cpu_ns = CpuClock::Exact.read(tid);
        let waited_ns = (now_ns - cpu_ns).saturating_sub(self.charged_ns);
        if waited_ns < LEAST_WAIT_NS || cpu_ns == 0 {
            return;
        }
        self.charged_ns += waited_ns;
        if is_paused() {
            return;
        }
        let since_resumed_ns = now_ns.saturating_sub(recorder.measurement.resumed_ns());
        let mut account = Account::default();
        account.add(self.metric, waited_ns.min(since_resumed_ns));
        match call {
            Some((node, _)) => recorder.charge(node, &mut account, now_ns),
            None => recorder.charge_marker(Location::UnplacedWait, &mut account, now_ns),
        }
    }
}
