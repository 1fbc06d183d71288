//! One thread's CPU time.
//!
//! No single source is harmless, precise and open to every user, so two work together:
//!
//! - perf's task clock, in user mode only, signals once a period. Each signal is worth a period.
//! - A POSIX timer signals as the thread leaves the kernel. One that follows a tick of system
//!   time is worth all that perf has not accounted for, which so lands on the call that spent it.
//!
//! Until perf is running, and for good where it is denied, the timer serves alone and each signal
//! is worth the growth of the CPU clock. That keeps short processes and threads cheap: opening the
//! machine's first perf event takes milliseconds, and any other takes longer than creating a thread.
//!
//! A thread's first sample comes at a random point of its first period, so that brief threads are
//! sampled as fairly as long ones. It is charged only the time that has passed, and has a *claim* to
//! the rest of the period, which is met from the time that is left when threads end.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::MetricFlags;
use hprun_settings::{Counter, Rate};

use super::crowding::is_crowded;
use super::perf::{Record, Refusal, Ring};
use super::period::Period;
use super::steal::StealCheck;
use super::timer::{self, LONGEST_TICK_NS, Timer};
use super::{Account, Pending, Source, Tick, TimePlan};
use crate::sys::{CpuClock, THIS_THREAD};
use crate::{Problem, warn};

pub(super) const TASK_CLOCK: Counter = Counter {
    perf_type: 1,
    config: 1,
    config1: 0,
    config2: 0,
    precise_ip: 0,
    exclude_kernel: true,
    second_pmu: None,
    misses_some_cores: false,
    weight: 1,
};
const PERF_RETRY_NS: u64 = 100_000_000;
/// A thread is brief until it has run for so many periods.
const BRIEF_PERIODS: u64 = 8;
/// System time waits for so many periods for a signal from the kernel.
const MOST_CARRIED_PERIODS: u64 = 8;

static IS_PERF_DENIED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(crate) struct CpuTime {
    ring: Option<Ring>,
    timer: Option<Timer>,
    period: Period,
    /// Whether perf's period ended at the latest signal.
    has_overflowed: bool,
    has_tried_perf: bool,
    /// When perf last signalled, on the wall clock.
    previous_sample_ns: u64,
    steal_check: StealCheck,
    /// After a refusal that may pass, perf is tried again once this much time is accounted.
    retry_perf_ns: u64,
    /// What the period varies around.
    mean_period_ns: u64,
    /// The exact clock when following began.
    start_ns: u64,
    /// How much of its growth has been charged, or is pending.
    accounted_ns: u64,
    /// The part of that since the next two were read.
    sampled_since_reading_ns: u64,
    user_ns: u64,
    system_ns: u64,
    /// System time that waits for a signal that surely comes from the kernel.
    carried_system_ns: u64,
    /// The part of the exact clock's lead over `accounted_ns` that is not system time.
    written_off_ns: i64,
    /// The time from one sample to the next while the thread is brief.
    first_interval_ns: u64,
    /// What the first sample stands for beyond what it was charged. `None` until there is one.
    claim_ns: Option<u64>,
    /// CPU time of earlier threads that counts towards lowering this one's rate.
    inherited_ns: u64,
}

/// The end of a thread's time, which the caller has to charge.
pub(crate) struct Tail {
    /// Since the last sample.
    pub ns: u64,
    /// The first sample's claim. `None` if the thread is not brief, so that its edges hardly matter.
    pub claim_ns: Option<u64>,
}

impl CpuTime {
    pub fn new(plan: Option<&TimePlan>, inherited_ns: u64) -> Self {
        let mut time = Self {
            period: Period::of_new_thread(),
            inherited_ns,
            ..Self::default()
        };
        plan.inspect(|plan| time.vary_period(plan));
        time
    }

    /// Leaves out the calling thread's time so far, and returns it.
    pub fn start(&mut self) -> u64 {
        self.start_ns = CpuClock::Exact.read(THIS_THREAD);
        // A new thread's are still zero, or as good as.
        if self.start_ns > LONGEST_TICK_NS / 20 {
            self.read_ticked_clocks(THIS_THREAD);
        }
        self.start_ns
    }

    pub fn arm(&mut self, plan: &TimePlan, tid: u32) {
        // The timer fires at ticks. With a whole number of them to a period, and any of them as
        // likely to be the first, no part of a brief thread is favoured.
        let ticks = ((self.mean_period_ns + plan.tick_ns / 2) / plan.tick_ns).max(1);
        self.first_interval_ns = ticks * plan.tick_ns;
        let first_ns = self.period.draw_below(ticks) * plan.tick_ns + 1000;
        let period_ns = match ticks {
            1 => plan.tick_ns / 2,
            _ => self.first_interval_ns,
        };
        let clock = timer::harmless_clock(plan.places_system_time);
        self.timer = Timer::start(clock, tid, first_ns, period_ns).ok();
        if self.timer.is_some() {
            return plan.add_flags(MetricFlags::POSIX_TIMER);
        }
        self.start_perf(plan, tid);
        if self.ring.is_some() {
            let why = timer::why_none();
            let text =
                format_args!("no POSIX timer can be made ({why}), so system time is not placed");
            warn(Problem::NoTimer, text);
        }
    }

    pub fn disarm(&mut self) {
        (self.timer, self.ring, self.has_tried_perf) = (None, None, false);
    }

    /// Starts perf or changes the period, if it is time to. For the end of a signal.
    #[inline]
    pub fn adjust(&mut self, plan: &TimePlan, tid: u32) {
        if self.accounted_ns > self.period.until_ns {
            self.change_period(plan, tid);
        }
        if self.wants_perf() {
            self.start_perf(plan, tid);
        }
    }

    #[cold]
    fn change_period(&mut self, plan: &TimePlan, tid: u32) {
        // A period that is cut short has no sample, but in the kernel none may come for long.
        let is_overdue = self.accounted_ns > self.period.until_ns + 2 * self.mean_period_ns;
        if self.ring.is_some() && !self.has_overflowed && !is_overdue {
            return;
        }
        let old_ns = self.period.ns;
        let was_first = self.period.until_ns == 0 && old_ns < self.mean_period_ns / 2;
        self.vary_period(plan);
        if self.ring.is_some() && self.open_ring(plan, tid).is_err() {
            if was_first {
                // It is too short to keep, and its memory may be all that the new one lacks.
                (self.ring, self.has_tried_perf) = (None, false);
                self.start_perf(plan, tid);
            } else {
                self.period.ns = old_ns;
            }
        }
        if let Some(timer) = &self.timer {
            let _ = timer.set(self.period.ns, self.period.ns);
        }
    }

    fn vary_period(&mut self, plan: &TimePlan) {
        self.mean_period_ns = plan.mean_period_ns(self.inherited_ns + self.accounted_ns);
        self.period.vary(self.mean_period_ns, self.accounted_ns);
    }

    /// Whether the thread has run long enough for perf to be worth its cost.
    #[inline]
    fn wants_perf(&self) -> bool {
        let worth_ns = self.mean_period_ns.max(LONGEST_TICK_NS / 5);
        !self.has_tried_perf && self.accounted_ns >= worth_ns.max(self.retry_perf_ns)
    }

    #[cold]
    pub fn start_perf(&mut self, plan: &TimePlan, tid: u32) {
        let has_tried = core::mem::replace(&mut self.has_tried_perf, true);
        if has_tried || (IS_PERF_DENIED.load(Relaxed) && self.timer.is_some()) {
            return;
        }
        match self.open_first_ring(plan, tid) {
            Ok(()) => {}
            Err(refusal) if self.timer.is_some() => {
                IS_PERF_DENIED.store(refusal.is_lasting(), Relaxed);
                self.has_tried_perf = refusal.is_lasting();
                self.retry_perf_ns = self.accounted_ns + PERF_RETRY_NS;
                let text = format_args!(
                    "perf_event is not available ({refusal}), so the POSIX timer samples CPU time, \
                     at most once a kernel tick"
                );
                warn(Problem::NoPerfEvent, text);
            }
            Err(refusal) => {
                let why = timer::why_none();
                let text = format_args!(
                    "a thread is not measured: no POSIX timer can be made ({why}), and \
                     perf_event is not available ({refusal})"
                );
                warn(Problem::NotMeasured, text);
            }
        }
    }

    /// A thread that shares its CPU can run between the ticks for long, and so get no signal from
    /// the timer at which to start perf. A refusal is reported when `start_perf` meets it again.
    pub fn start_perf_if_crowded(&mut self, plan: &TimePlan, tid: u32) {
        if !self.has_tried_perf && !IS_PERF_DENIED.load(Relaxed) && is_crowded() {
            self.has_tried_perf = self.open_first_ring(plan, tid).is_ok();
        }
    }

    fn open_first_ring(&mut self, plan: &TimePlan, tid: u32) -> Result<(), Refusal> {
        let usual = self.period;
        // Without a timer there would be nothing to fall back on if the second event were refused.
        let interval_ns = match self.accounted_ns == 0 && self.timer.is_some() {
            true => self.period.begin_at_random(self.mean_period_ns),
            false => self.mean_period_ns,
        };
        self.open_ring(plan, tid)
            .inspect_err(|_| self.period = usual)?;
        (self.first_interval_ns, self.written_off_ns) = (interval_ns, 0);
        Ok(())
    }

    fn open_ring(&mut self, plan: &TimePlan, tid: u32) -> Result<(), Refusal> {
        let period = Rate::Period(self.period.ns);
        self.ring = Some(Ring::open(&TASK_CLOCK, period, false, tid)?);
        plan.add_flags(MetricFlags::PERF_EVENT);
        Ok(())
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.ring.as_ref().inspect(|ring| ring.prefetch());
    }

    pub fn has_records(&self) -> bool {
        self.ring.as_ref().is_some_and(Ring::has_records)
    }

    /// The CPU time that the signals so far stand for.
    #[inline]
    pub fn accounted_ns(&self) -> u64 {
        self.accounted_ns
    }

    /// Enters what a signal is worth.
    #[inline]
    pub fn collect(
        &mut self,
        plan: &TimePlan,
        source: Source,
        tick: impl FnOnce() -> Tick,
        now_ns: u64,
        pending: &mut Pending,
    ) {
        match self.ring {
            Some(_) => self.collect_on_perf(plan, source, tick, now_ns, pending),
            None => self.collect_clock_growth(plan, pending),
        }
        if self.claim_ns.is_none() && self.accounted_ns != 0 {
            self.claim_ns = Some(self.first_interval_ns.saturating_sub(self.accounted_ns));
        }
    }

    #[inline]
    fn collect_on_perf(
        &mut self,
        plan: &TimePlan,
        source: Source,
        tick: impl FnOnce() -> Tick,
        now_ns: u64,
        pending: &mut Pending,
    ) {
        let claimed_ns = self.take_periods(plan, THIS_THREAD, pending);
        if claimed_ns != 0 {
            self.collect_user_time(plan, claimed_ns, now_ns, pending);
        }
        if source == Source::PerfEvent && self.timer.is_some() {
            return;
        }
        // Reading the clocks costs more than a whole sample, and a tick in user code adds nothing.
        let tick = tick();
        if tick != Tick::InUserCode || self.sampled_since_reading_ns > 2 * self.longest_gap_ns() {
            self.collect_system_time(plan, tick, pending);
        }
    }

    #[inline]
    fn collect_user_time(
        &mut self,
        plan: &TimePlan,
        claimed_ns: u64,
        now_ns: u64,
        pending: &mut Pending,
    ) {
        let gap_ns = now_ns - core::mem::replace(&mut self.previous_sample_ns, now_ns);
        let mut check = self.steal_check;
        let user_ns = match self.is_brief() {
            // Many brief threads that were each a little ahead of their clocks would add up.
            true => claimed_ns.min(self.owed_ns(THIS_THREAD).max(1) as u64),
            false => check.worth_ns(claimed_ns, self.period.ns, gap_ns, || {
                self.owed_ns(THIS_THREAD)
            }),
        };
        self.steal_check = check;
        self.enter(plan, &mut pending.here, user_ns);
        self.sampled_since_reading_ns += claimed_ns;
    }

    /// Returns the time in the ring's records, less a backlog, which goes to `unsampled`.
    #[inline]
    fn take_periods(&mut self, plan: &TimePlan, tid: u32, pending: &mut Pending) -> u64 {
        let (mut periods, mut lost) = (0, 0);
        if let Some(ring) = &mut self.ring {
            ring.drain(|record| match record {
                Record::Sample(_) => periods += 1,
                Record::Lost(count) => lost += count,
                Record::Throttled | Record::Unthrottled => plan.add_flags(MetricFlags::THROTTLED),
            });
        }
        self.has_overflowed = periods != 0;
        if periods * self.period.ns > 2 * self.period.ns + LONGEST_TICK_NS / 2 {
            lost += core::mem::take(&mut periods);
        }
        if lost != 0 {
            // Some of those periods may have been the hypervisor's.
            let lost_ns = (lost * self.period.ns).min(self.owed_ns(tid).max(0) as u64);
            self.enter(plan, &mut pending.unsampled, lost_ns);
        }
        periods * self.period.ns
    }

    #[inline(never)]
    fn collect_system_time(&mut self, plan: &TimePlan, tick: Tick, pending: &mut Pending) {
        let (user_ns, system_ns) = self.read_ticked_clocks(THIS_THREAD);
        self.carried_system_ns += system_ns;
        // Several ticks may lie between two signals, and the last need not be the system one.
        let is_from_kernel = match tick {
            Tick::InSystemCall | Tick::InFault => true,
            Tick::InUserCode | Tick::Unknown => user_ns == 0,
        };
        let account = if self.was_deaf(user_ns) {
            let system_ns = core::mem::take(&mut self.carried_system_ns);
            self.enter(plan, &mut pending.unsampled, system_ns);
            self.written_off_ns += self.owed_ns(THIS_THREAD);
            return;
        } else if self.carried_system_ns == 0 {
            return;
        } else if !self.places_system_time(plan) {
            &mut pending.unplaced_system_time
        } else if is_from_kernel {
            &mut pending.here
        } else if self.carried_system_ns > self.longest_carry_ns() {
            &mut pending.unplaced_system_time
        } else {
            return;
        };
        // Ticks are not the amount: on a busy CPU they miss a thread, or charge it for others.
        let system_ns = self.owed_ns(THIS_THREAD).max(0) as u64;
        self.enter(plan, account, system_ns);
        self.carried_system_ns = 0;
    }

    /// Whether signals were blocked while user time grew by this much.
    fn was_deaf(&mut self, user_ns: u64) -> bool {
        user_ns > core::mem::take(&mut self.sampled_since_reading_ns) + self.longest_gap_ns()
    }

    /// Charges time, and counts it as accounted for.
    #[inline]
    fn enter(&mut self, plan: &TimePlan, account: &mut Account, cpu_ns: u64) {
        plan.charge(account, cpu_ns);
        self.accounted_ns += cpu_ns;
    }

    /// The CPU time that has passed and is still to be charged.
    fn owed_ns(&self, tid: u32) -> i64 {
        self.cpu_ns(tid) as i64 - self.accounted_ns as i64 - self.written_off_ns
    }

    /// Enters system time that the kernel's ticks have missed, if there is much. They can miss all
    /// of a thread that runs briefly between sleeps, and the call that slept then stands for it.
    pub fn collect_between_ticks(&mut self, plan: &TimePlan, tid: u32, pending: &mut Pending) {
        let owed_ns = self.owed_ns(THIS_THREAD).max(0) as u64;
        // With no timer there is nothing to miss, and a disarmed thread must not start perf.
        if owed_ns <= self.longest_gap_ns() / 2 || self.timer.is_none() {
            return;
        }
        // Only perf's samples tell such a thread's own code from the kernel's.
        if self.ring.is_none() {
            self.enter(plan, &mut pending.unsampled, owed_ns);
            self.read_ticked_clocks(THIS_THREAD);
            if self.wants_perf() {
                self.start_perf(plan, tid);
            }
            return;
        }
        let seen_ns = self.user_ns + self.system_ns + self.sampled_since_reading_ns;
        // If ticks did come, their signals are blocked, and the time will show as unsampled.
        if CpuClock::Ticked.read(THIS_THREAD).saturating_sub(seen_ns) < owed_ns / 2 {
            self.enter(plan, &mut pending.here, owed_ns);
        }
    }

    #[inline(never)]
    fn collect_clock_growth(&mut self, plan: &TimePlan, pending: &mut Pending) {
        let growth_ns = self.cpu_ns(THIS_THREAD).saturating_sub(self.accounted_ns);
        self.accounted_ns += growth_ns;
        let (user_ns, system_ns) = self.read_ticked_clocks(THIS_THREAD);
        let between_ticks_ns = growth_ns.saturating_sub(user_ns + system_ns);
        if user_ns > self.longest_gap_ns() {
            plan.charge(&mut pending.unsampled, growth_ns);
        } else if between_ticks_ns > self.longest_gap_ns() {
            // A thread that sleeps often can miss every tick for a while, in other code than this.
            plan.charge(&mut pending.unsampled, between_ticks_ns);
            plan.charge(&mut pending.here, growth_ns - between_ticks_ns);
        } else if self.places_system_time(plan) {
            plan.charge(&mut pending.here, growth_ns);
        } else {
            plan.charge(&mut pending.here, growth_ns.saturating_sub(system_ns));
            plan.charge(&mut pending.unplaced_system_time, growth_ns.min(system_ns));
        }
    }

    /// Accounts for all the time since the last signal.
    pub fn settle(&mut self, plan: &TimePlan, tid: u32, pending: &mut Pending) -> Tail {
        let in_ring_ns = self.take_periods(plan, tid, pending);
        if !plan.places_system_time {
            self.settle_system_time(plan, tid, pending);
        }
        let rest_ns = self.cpu_ns(tid).saturating_sub(self.accounted_ns);
        let carried_ns = core::mem::take(&mut self.carried_system_ns);
        let was_deaf = |time: &mut Self| {
            let (user_ns, _) = time.read_ticked_clocks(tid);
            time.was_deaf(user_ns)
        };
        let is_long = rest_ns > self.longest_gap_ns();
        let tail_ns = if is_long && (self.ring.is_none() || was_deaf(self)) {
            0
        } else if self.ring.is_some() && !self.is_brief() {
            rest_ns.min(in_ring_ns + carried_ns + self.period.ns)
        } else {
            rest_ns
        };
        // A little more than a period is system time that no tick has met yet.
        let account = match rest_ns - tail_ns > self.longest_gap_ns() {
            true => &mut pending.unsampled,
            false => &mut pending.unplaced_system_time,
        };
        plan.charge(account, rest_ns - tail_ns);
        self.accounted_ns += rest_ns;
        self.written_off_ns = 0;
        let claim_ns = self.claim_ns.replace(0).unwrap_or(0);
        Tail {
            ns: tail_ns,
            claim_ns: self.is_brief().then_some(claim_ns),
        }
    }

    /// A timer on user time stays silent through a long stay in the kernel, which must not pass for
    /// time with the signal blocked.
    #[cold]
    fn settle_system_time(&mut self, plan: &TimePlan, tid: u32, pending: &mut Pending) {
        let rest_ns = self.cpu_ns(tid).saturating_sub(self.accounted_ns);
        if rest_ns > self.longest_gap_ns() {
            let total_ns = CpuClock::Ticked.read(tid);
            let growth_ns = total_ns.saturating_sub(CpuClock::User.read(tid) + self.system_ns);
            self.system_ns += growth_ns;
            let account = &mut pending.unplaced_system_time;
            self.enter(plan, account, growth_ns.min(rest_ns));
        }
    }

    #[inline]
    fn is_brief(&self) -> bool {
        self.accounted_ns < BRIEF_PERIODS * self.first_interval_ns
    }

    /// More user time than this with no sample means that signals were blocked.
    #[inline]
    fn longest_gap_ns(&self) -> u64 {
        2 * (self.period.ns.max(self.mean_period_ns) + LONGEST_TICK_NS)
    }

    fn longest_carry_ns(&self) -> u64 {
        MOST_CARRIED_PERIODS * self.mean_period_ns.max(LONGEST_TICK_NS / 2)
    }

    /// The growth of the thread's CPU clock since following began.
    pub fn cpu_ns(&self, tid: u32) -> u64 {
        CpuClock::Exact.read(tid).saturating_sub(self.start_ns)
    }

    fn places_system_time(&self, plan: &TimePlan) -> bool {
        plan.places_system_time && self.timer.is_some()
    }

    /// Returns the growth of user time and of system time.
    fn read_ticked_clocks(&mut self, tid: u32) -> (u64, u64) {
        // In this order, a tick between the two cannot pass for system time.
        let total_ns = CpuClock::Ticked.read(tid);
        let user_ns = CpuClock::User.read(tid);
        let growth = |before: &mut u64, now: u64| {
            let growth = now.saturating_sub(*before);
            *before += growth;
            growth
        };
        let system_growth = growth(&mut self.system_ns, total_ns.saturating_sub(user_ns));
        (growth(&mut self.user_ns, user_ns), system_growth)
    }
}
