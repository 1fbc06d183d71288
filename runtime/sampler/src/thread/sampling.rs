//! What a measured thread does with each signal, and with what is left when it ends.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Location, ThreadRecord};
use hprun_unwind::Registers;

use super::budget::Budget;
use super::calls::Calls;
use super::handler_time::HandlerTime;
use super::placement::{Placement, read_task_file};
use super::recorder::{Recorder, Visit, increase};
use super::tree::Node;
use super::waiting::Waiting;
use super::{Start, brief, unfollowed};
use crate::openmp::{self, Member};
use crate::sources::{Account, Counters, CpuTime, Pending, Source, Tail, Tick, TimePlan};
use crate::sys::{self, THIS_THREAD};
use crate::{Local, is_paused, pause};

/// The fields that every sample touches come first.
#[repr(C)]
pub(super) struct Sampling {
    budget: Budget,
    handler_time: HandlerTime,
    previous_signal_ns: u64,
    /// The CPU time that the thread's record holds beyond what `cpu_time` accounts for.
    unfollowed_ns: u64,
    /// A sample has been taken since the thread was last settled.
    has_new_sample: bool,
    placement: Placement,
    cpu_time: CpuTime,
    pub recorder: Recorder,
    pending: Pending,
    counters: Counters,
    /// Stands for the samples that the budget makes us skip.
    slow_sample: Option<Node>,
    pub waiting: Option<Waiting>,
    /// The thread's CPU clock when following began.
    start_ns: u64,
    is_first_thread: bool,
}

/// Why a thread is settled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Thread,
    /// At an exec, which may yet fail, or at exit.
    Process,
}

impl Sampling {
    pub fn new(recorder: Recorder, start: Start, calls: &'static Calls) -> Self {
        let now_ns = recorder.measurement.now_ns();
        let time = recorder.measurement.plan.time.as_ref();
        let off_cpu = time.and_then(|time| time.off_cpu);
        let is_first_thread = start == Start::First;
        let inherited_ns = match is_first_thread {
            true => 0,
            false => unfollowed::inherited_ns(),
        };
        Self {
            budget: Budget::default(),
            handler_time: HandlerTime::new(),
            unfollowed_ns: 0,
            has_new_sample: false,
            placement: Placement::new(now_ns, is_first_thread),
            start_ns: 0,
            is_first_thread,
            previous_signal_ns: now_ns,
            waiting: off_cpu.map(|column| Waiting::new(column.index, calls)),
            cpu_time: CpuTime::new(time, inherited_ns),
            recorder,
            pending: Pending::default(),
            counters: Counters::default(),
            slow_sample: None,
        }
    }

    /// From here on, the calling thread's time is the program's.
    pub fn start(&mut self) {
        self.start_ns = self.cpu_time.start();
        if self.is_first_thread {
            let start_up_ns = unfollowed::begin_process(self.start_ns);
            self.charge_unfollowed(Location::StartAndExit, start_up_ns);
        } else {
            unfollowed::begin_thread(self.start_ns);
        }
    }

    /// Charges CPU time of the process that is no followed thread's own.
    pub fn charge_unfollowed(&mut self, marker: Location, cpu_ns: u64) {
        let measurement = self.recorder.measurement;
        if let Some(time) = measurement.plan.time.as_ref().filter(|_| !is_paused()) {
            let mut account = Account::default();
            time.charge(&mut account, cpu_ns);
            (self.recorder).charge_marker(marker, &mut account, measurement.now_ns());
        }
        self.unfollowed_ns += cpu_ns;
        if let Some(record) = self.recorder.record() {
            increase(&record.cpu_ns, cpu_ns);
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
        let handler_start = self.handler_time.begin();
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
        let has_walked = !self.pending.here.is_empty() && self.charge_stack(&registers, start_ns);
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
            let cpu_ns = self.handler_time.end(handler_start, end_ns - start_ns);
            self.count_signal(record, source, cpu_ns, end_ns - start_ns);
        }
        if measurement.traces_memory {
            crate::memory_trace::add_point_if_due(measurement, end_ns);
        }
        // This seldom does anything, and is not counted as the cost of a sample.
        if let Some(time) = &measurement.plan.time {
            self.cpu_time.adjust(time, self.recorder.tid);
        }
        self.placement.refresh(&mut self.recorder, end_ns);
    }

    #[inline]
    fn collect(&mut self, source: Source, tick: impl FnOnce() -> Tick, now_ns: u64) {
        let thread_time_ns = match &self.recorder.measurement.plan.time {
            Some(time) => {
                let before_ns = self.cpu_time.accounted_ns();
                self.cpu_time
                    .collect(time, source, tick, now_ns, &mut self.pending);
                self.cpu_time.accounted_ns() - before_ns
            }
            None => {
                self.recorder.list_thread();
                now_ns - core::mem::replace(&mut self.previous_signal_ns, now_ns)
            }
        };
        self.budget.earn(thread_time_ns);
        self.counters.collect(&mut self.pending);
    }

    #[inline]
    fn charge_markers(&mut self, now_ns: u64) {
        if is_paused() {
            self.pending = Pending::default();
        }
        let Pending {
            unsampled,
            unplaced_system_time,
            ..
        } = &mut self.pending;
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
        // A counter that overflows in our handler signals when that returns, in the program's code.
        let precise_address = (self.counters.precise_address())
            .filter(|address| !self.is_in_handler(*address, registers.pc()));
        self.has_new_sample = true;
        match self
            .recorder
            .visit(registers, now_ns, Visit::Sample { precise_address })
        {
            Some(node) => {
                if let Some(member) = Member::current() {
                    self.blame(member, node);
                }
                self.recorder.charge(node, &mut self.pending.here, now_ns);
            }
            None => self.pending.here.clear(),
        }
        true
    }

    /// Charges a sample with the time that other OpenMP threads have waited for it.
    #[inline(never)]
    fn blame(&mut self, member: &Member, node: Node) {
        if member.is_leader() {
            self.count_workers();
        }
        let time = self.recorder.measurement.plan.time.as_ref();
        let metric = time.and_then(|time| time.metrics().next());
        let cpu_ns = metric.map_or(0, |metric| self.pending.here.get(metric));
        if let Some((waited_ns, thread)) = member.waiting_caused(cpu_ns).zip(Local::get().thread())
        {
            thread.count_at(node, &openmp::WAITING_CAUSED, waited_ns, &mut self.recorder);
        }
    }

    fn count_workers(&self) {
        if let Some(record) = self.recorder.record() {
            let workers = openmp::workers_of(self.recorder.tid);
            record.openmp_workers.fetch_max(workers, Relaxed);
        }
    }

    /// Whether an overflow at `address` was in our code or its clock's, and the thread at `pc` is not.
    #[cold]
    fn is_in_handler(&mut self, address: u64, pc: u64) -> bool {
        // SAFETY: getauxval takes no pointer.
        let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let mut ours = [Self::start as *const () as u64, vdso].into_iter();
        address != pc
            && !self.recorder.are_in_one_module(address, pc)
            && ours.any(|code| self.recorder.are_in_one_module(code, address))
    }

    #[cold]
    fn skip(&mut self, now_ns: u64) {
        if let Some((record, node)) = self.recorder.record().zip(self.slow_sample) {
            increase(&record.skipped, 1);
            self.recorder.charge(node, &mut self.pending.here, now_ns);
        }
    }

    #[inline]
    fn count_signal(&self, record: &ThreadRecord, source: Source, cpu_ns: u64, elapsed_ns: u64) {
        increase(&record.signals, 1);
        increase(&record.handler_ns, cpu_ns);
        if elapsed_ns > record.longest_handler_ns.load(Relaxed) {
            record.longest_handler_ns.store(elapsed_ns, Relaxed);
        }
        let thread_ns = match self.recorder.measurement.plan.time {
            Some(_) => Some(self.cpu_time.accounted_ns()),
            None => (source == Source::Timer).then(|| self.cpu_time.cpu_ns(THIS_THREAD)),
        };
        thread_ns.inspect(|ns| record.cpu_ns.store(ns + self.unfollowed_ns, Relaxed));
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
                .collect_between_ticks(time, self.recorder.tid, &mut self.pending);
            self.charge_markers(now_ns);
            self.recorder.charge(node, &mut self.pending.here, now_ns);
        }
    }

    /// Charges what has passed since the last signal. `tid` may be `THIS_THREAD`. Returns the
    /// thread's CPU clock, as far as it is now accounted for.
    pub fn settle(&mut self, tid: u32, ending: Ending) -> u64 {
        let measurement = self.recorder.measurement;
        let now_ns = measurement.now_ns();
        let time = measurement.plan.time.as_ref();
        let tail = time.map(|time| self.cpu_time.settle(time, tid, &mut self.pending));
        let cpu_ns = match time {
            Some(_) => self.cpu_time.accounted_ns(),
            None => self.cpu_time.cpu_ns(tid),
        };
        self.counters.settle(tid, &mut self.pending);
        if let Some(waiting) = &mut self.waiting {
            waiting.settle(&mut self.recorder, tid);
        }
        self.charge_markers(now_ns);
        let Pending { here, .. } = &mut self.pending;
        match self.recorder.latest_sample {
            Some(node) => self.recorder.charge(node, here, now_ns),
            None => (self.recorder).charge_marker(Location::Unsampled, here, now_ns),
        }
        // Before the thread's record can come to stand for others as well.
        self.publish(tid, cpu_ns);
        let was_listed = self.recorder.record().is_some();
        if let Some((time, tail)) = time.zip(tail).filter(|_| !is_paused()) {
            self.charge_tail(time, tail, ending, now_ns);
        }
        if let Some(record) = self.recorder.record().filter(|_| !was_listed) {
            record.cpu_ns.fetch_add(cpu_ns, Relaxed);
        }
        self.placement.settle(&mut self.recorder, tid, now_ns);
        self.count_workers();
        self.start_ns + cpu_ns
    }

    fn publish(&self, tid: u32, cpu_ns: u64) {
        if let Some(record) = self.recorder.record().filter(|_| cpu_ns != 0) {
            record.cpu_ns.store(cpu_ns + self.unfollowed_ns, Relaxed);
            name_of(tid).inspect(|name| record.set_name(*name));
        }
    }

    /// A sample stands for the time around it once. No other time goes to a sampled stack.
    fn charge_tail(&mut self, time: &TimePlan, tail: Tail, ending: Ending, now_ns: u64) {
        let has_new_sample = core::mem::take(&mut self.has_new_sample);
        let recorder = &mut self.recorder;
        let charge = |recorder: &mut Recorder, node: Option<Node>, cpu_ns| {
            let mut account = Account::default();
            time.charge(&mut account, cpu_ns);
            node.inspect(|node| recorder.charge(*node, &mut account, now_ns));
        };
        let (first, latest) = (recorder.first_sample, recorder.latest_sample);
        if tail.claim_ns.is_none() && has_new_sample && latest.is_some() {
            return charge(recorder, latest, tail.ns);
        }
        let claim_ns = first.and(tail.claim_ns).unwrap_or(0);
        let mut paid_ns = claim_ns.min(tail.ns);
        let (mut surplus_ns, shortfall_ns) = (tail.ns - paid_ns, claim_ns - paid_ns);
        // A trace says when each thread ran, so there no time may pass from one to another.
        let is_traced = recorder.measurement.trace;
        if !is_traced
            && !self.is_first_thread
            && ending == Ending::Thread
            && let Some(shared_ns) = brief::exchange(recorder, time, surplus_ns, shortfall_ns)
        {
            (paid_ns, surplus_ns) = (paid_ns + shared_ns, 0);
        }
        charge(recorder, first, paid_ns);
        if surplus_ns != 0 {
            let node = recorder.unsampled_in_start_function();
            charge(recorder, node, surplus_ns);
        }
        // Only `hpprof` sees all the processes, and can set one's surplus against another's claim.
        let is_brief_process = self.is_first_thread && tail.claim_ns.is_some() && !is_traced;
        if let Some(record) = recorder.record().filter(|_| is_brief_process) {
            increase(&record.surplus_ns, surplus_ns);
            increase(&record.shortfall_ns, shortfall_ns);
        }
    }
}

fn name_of(tid: u32) -> Option<[u8; 16]> {
    if tid == THIS_THREAD {
        return Some(sys::thread_name());
    }
    let mut name = [0; 16];
    let length = read_task_file(tid, "comm", &mut name)?.len();
    *name.get_mut(length.checked_sub(1)?)? = 0;
    Some(name)
}
