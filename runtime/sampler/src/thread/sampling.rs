//! What a measured thread does with each signal, and with what is left when it ends.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Location, ThreadRecord};
use hprun_unwind::Registers;
use rustix::fs::{Mode, OFlags};

use super::budget::Budget;
use super::calls::Calls;
use super::recorder::{Recorder, Visit, increase};
use super::tree::Node;
use super::waiting::Waiting;
use crate::sources::{Counters, CpuTime, Ledger, Source, Tick};
use crate::sys::{self, CpuClock, THIS_THREAD};
use crate::{Text, is_paused, pause};

/// The fields that every sample touches come first.
#[repr(C)]
pub(super) struct Sampling {
    budget: Budget,
    previous_signal_ns: u64,
    cpu_time: CpuTime,
    pub recorder: Recorder,
    ledger: Ledger,
    counters: Counters,
    /// Stands for the samples that the budget makes us skip.
    slow_sample: Option<Node>,
    pub waiting: Option<Waiting>,
}

impl Sampling {
    pub fn new(recorder: Recorder, cpu_time: CpuTime, calls: &'static Calls) -> Self {
        let now_ns = recorder.measurement.now_ns();
        let time = recorder.measurement.plan.time.as_ref();
        let off_cpu = time.and_then(|time| time.off_cpu);
        Self {
            budget: Budget::default(),
            previous_signal_ns: now_ns,
            waiting: off_cpu.map(|column| Waiting::new(column.index, calls)),
            cpu_time,
            recorder,
            ledger: Ledger::default(),
            counters: Counters::default(),
            slow_sample: None,
        }
    }

    pub fn arm(&mut self) {
        let plan = &self.recorder.measurement.plan;
        if let Some(time) = &plan.time {
            self.cpu_time.arm(time, self.recorder.tid);
        }
        self.counters.arm(plan, self.recorder.tid);
    }

    pub fn start_perf(&mut self) {
        if let Some(time) = &self.recorder.measurement.plan.time {
            self.cpu_time.start_perf(time, self.recorder.tid);
        }
    }

    pub fn start_perf_if_crowded(&mut self) {
        if let Some(time) = &self.recorder.measurement.plan.time {
            self.cpu_time.start_perf_if_crowded(time, self.recorder.tid);
        }
    }

    pub fn disarm(&mut self) {
        self.cpu_time.disarm();
        self.counters.disarm();
    }

    pub fn has_records(&self) -> bool {
        self.cpu_time.has_records() || self.counters.has_records()
    }

    #[inline]
    pub fn take_sample(&mut self, context: &libc::ucontext_t, source: Source) {
        let measurement = self.recorder.measurement;
        let start_ns = measurement.now_ns();
        let registers = Registers::from_context(context);
        // The program has pushed our data out of the caches, and most of a sample's cost is
        // waiting for it. So all that is sure to be needed is asked for at once.
        self.cpu_time.prefetch();
        pause::prefetch();
        if source == Source::PerfEvent {
            self.recorder.prefetch(registers.pc());
        }
        if let Some(record) = self.recorder.record() {
            record.in_handler_since_ns.store(start_ns, Relaxed);
        }
        self.collect(source, || Tick::of(context, &registers), start_ns);
        let is_in_call = measurement.places_waits()
            && (self.waiting.as_mut())
                .is_some_and(|waiting| waiting.before_sample(&mut self.recorder, registers.pc()));
        self.charge_markers(start_ns);
        // Reading a CPU clock invites preemption, which must not pass for a slow walk.
        let walk_start_ns = measurement.now_ns();
        let has_walked = !self.ledger.here.is_empty() && self.charge_stack(&registers, start_ns);
        if is_in_call && let Some(waiting) = &self.waiting {
            waiting.show_call(&self.recorder);
        }

        let end_ns = measurement.now_ns();
        let stack_bytes = self.recorder.bounds.bytes_above(registers.sp());
        if has_walked
            && self
                .budget
                .spend(end_ns - walk_start_ns, self.recorder.depth, stack_bytes)
        {
            self.slow_sample = self.recorder.latest_sample;
        }
        if let Some(record) = self.recorder.record() {
            self.count_signal(record, end_ns - start_ns);
        }
        // This happens once, and counts as start-up rather than as the cost of a sample.
        if (measurement.plan.time.as_ref()).is_some_and(|time| self.cpu_time.wants_perf(time)) {
            self.start_perf();
        }
    }

    #[inline]
    fn collect(&mut self, source: Source, tick: impl FnOnce() -> Tick, now_ns: u64) {
        let thread_time_ns = match &self.recorder.measurement.plan.time {
            Some(time) => {
                let before_ns = self.cpu_time.accounted_ns();
                self.cpu_time
                    .collect(time, source, tick, now_ns, &mut self.ledger);
                self.cpu_time.accounted_ns() - before_ns
            }
            None => now_ns - core::mem::replace(&mut self.previous_signal_ns, now_ns),
        };
        self.budget.earn(thread_time_ns);
        self.counters.collect(&mut self.ledger);
    }

    #[inline]
    fn charge_markers(&mut self, now_ns: u64) {
        if is_paused() {
            self.ledger = Ledger::default();
        }
        let Ledger {
            unsampled,
            unplaced_system_time,
            ..
        } = &mut self.ledger;
        let recorder = &mut self.recorder;
        recorder.charge_marker(Location::Unsampled, unsampled, now_ns);
        recorder.charge_marker(Location::UnplacedSystemTime, unplaced_system_time, now_ns);
    }

    /// Returns whether the stack was walked.
    #[inline]
    fn charge_stack(&mut self, registers: &Registers, now_ns: u64) -> bool {
        let stack_bytes = self.recorder.bounds.bytes_above(registers.sp());
        if !self.budget.allows_walk(stack_bytes) {
            self.skip(now_ns);
            return false;
        }
        let precise_address = self.counters.precise_address();
        match self
            .recorder
            .visit(registers, now_ns, Visit::Sample { precise_address })
        {
            Some(node) => self.recorder.charge(node, &mut self.ledger.here, now_ns),
            None => self.ledger.here.clear(),
        }
        true
    }

    #[cold]
    fn skip(&mut self, now_ns: u64) {
        if let Some((record, node)) = self.recorder.record().zip(self.slow_sample) {
            increase(&record.skipped, 1);
            self.recorder.charge(node, &mut self.ledger.here, now_ns);
        }
    }

    #[inline]
    fn count_signal(&self, record: &ThreadRecord, elapsed_ns: u64) {
        increase(&record.signals, 1);
        increase(&record.handler_ns, elapsed_ns);
        if elapsed_ns > record.longest_handler_ns.load(Relaxed) {
            record.longest_handler_ns.store(elapsed_ns, Relaxed);
        }
        record.cpu_ns.store(self.cpu_time.accounted_ns(), Relaxed);
        record.in_handler_since_ns.store(0, Relaxed);
        // Threads are named early and seldom renamed.
        let signals = record.signals.load(Relaxed);
        if signals.is_power_of_two() || signals.is_multiple_of(512) {
            record.set_name(sys::thread_name());
        }
    }

    /// Charges a wrapped call that has just returned after it waited.
    pub fn charge_wait(&mut self, registers: &Registers, waited_ns: u64) {
        let measurement = self.recorder.measurement;
        let node = (self.waiting.as_mut())
            .and_then(|waiting| waiting.charge_caller(&mut self.recorder, registers, waited_ns));
        if let Some((node, time)) = node.zip(measurement.plan.time.as_ref()) {
            let now_ns = measurement.now_ns();
            self.cpu_time
                .collect_between_ticks(time, self.recorder.tid, &mut self.ledger);
            self.charge_markers(now_ns);
            self.recorder.charge(node, &mut self.ledger.here, now_ns);
        }
    }

    /// Charges what has passed since the last signal, to the stack of that signal. `tid` may be
    /// `THIS_THREAD`. Returns the CPU time for which the thread was followed.
    pub fn settle(&mut self, tid: u32) -> u64 {
        let measurement = self.recorder.measurement;
        let now_ns = measurement.now_ns();
        let cpu_ns = match &measurement.plan.time {
            Some(time) => self.cpu_time.settle(time, tid, &mut self.ledger),
            None => CpuClock::Exact.read(tid),
        };
        self.counters.settle(tid, &mut self.ledger);
        if let Some(waiting) = &mut self.waiting {
            waiting.settle(&mut self.recorder, tid);
        }
        self.charge_markers(now_ns);
        if let Some(node) = self.recorder.latest_sample {
            self.recorder.charge(node, &mut self.ledger.here, now_ns);
        }
        if let Some(record) = self.recorder.record().filter(|_| cpu_ns != 0) {
            record.cpu_ns.store(cpu_ns, Relaxed);
            name_of(tid).inspect(|name| record.set_name(*name));
        }
        cpu_ns
    }
}

fn name_of(tid: u32) -> Option<[u8; 16]> {
    if tid == THIS_THREAD {
        return Some(sys::thread_name());
    }
    let path = Text::<48>::of(b"", format_args!("/proc/self/task/{tid}/comm"));
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(path.as_c_str(), flags, Mode::empty()).ok()?;
    let mut name = [0; 16];
    let length = rustix::io::read(file, &mut name).ok()?;
    *name.get_mut(length.checked_sub(1)?)? = 0;
    Some(name)
}
