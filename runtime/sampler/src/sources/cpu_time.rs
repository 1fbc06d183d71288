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

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use hprun_profile::MetricFlags;
use hprun_settings::{Counter, Rate};

use super::crowding::is_crowded;
use super::perf::{Record, Refusal, Ring};
use super::steal::StealCheck;
use super::timer::Timer;
use super::{Account, Ledger, Source, Tick, TimePlan};
use crate::sys::{CpuClock, THIS_THREAD};
use crate::{Problem, warn};

const TASK_CLOCK: Counter = Counter {
    perf_type: 1,
    config: 1,
    config1: 0,
    config2: 0,
    precise_ip: 0,
    exclude_kernel: true,
    second_pmu: None,
};
const LONGEST_TICK_NS: u64 = 10_000_000;
/// A new thread is sampled at its first tick after this, so that short threads are seen at all.
const FIRST_SAMPLE_NS: u64 = 100_000;
const PERF_RETRY_NS: u64 = 100_000_000;

static IS_PERF_DENIED: AtomicBool = AtomicBool::new(false);
/// The CPU time of threads that ended with no sample. The next thread that is as brief but is
/// sampled stands for them, as a sample stands for the instructions around it.
static OF_UNSEEN_THREADS_NS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(crate) struct CpuTime {
    ring: Option<Ring>,
    timer: Option<Timer>,
    /// The ring's records count from the last signal on.
    is_on_perf: bool,
    has_tried_perf: bool,
    /// When perf last signalled, on the wall clock.
    previous_sample_ns: u64,
    steal_check: StealCheck,
    /// After a refusal that may pass, perf is tried again once this much time is accounted.
    retry_perf_ns: u64,
    is_new_thread: bool,
    /// The exact clock when following began.
    start_ns: u64,
    /// How much of its growth has gone to the ledger.
    accounted_ns: u64,
    /// The part of that since the next two were read.
    sampled_since_reading_ns: u64,
    user_ns: u64,
    system_ns: u64,
    /// System time that waits for a signal that surely comes from the kernel.
    carried_system_ns: u64,
    /// The part of the exact clock's lead over `accounted_ns` that is not system time.
    written_off_ns: i64,
}

impl CpuTime {
    pub fn of_new_thread() -> Self {
        Self {
            is_new_thread: true,
            ..Self::default()
        }
    }

    pub fn of_first_thread() -> Self {
        OF_UNSEEN_THREADS_NS.store(0, Relaxed);
        let mut time = Self {
            start_ns: CpuClock::Exact.read(THIS_THREAD),
            ..Self::default()
        };
        time.read_ticked_clocks(THIS_THREAD);
        time
    }

    pub fn arm(&mut self, plan: &TimePlan, tid: u32) {
        let clock = match plan.places_system_time {
            true => CpuClock::Exact,
            false => CpuClock::User,
        };
        let first_ns = match self.is_new_thread {
            true => FIRST_SAMPLE_NS,
            false => plan.period_ns,
        };
        self.timer = Timer::start(clock, tid, first_ns, plan.period_ns).ok();
        if self.timer.is_some() {
            return plan.add_flags(MetricFlags::POSIX_TIMER);
        }
        self.start_perf(plan, tid);
        if self.ring.is_some() {
            let text = "no POSIX timer can be made (raise ulimit -i), so system time is not placed";
            warn(Problem::NoTimer, format_args!("{text}"));
        }
    }

    pub fn disarm(&mut self) {
        (self.timer, self.ring) = (None, None);
        (self.is_on_perf, self.has_tried_perf) = (false, false);
    }

    /// Whether the thread has run long enough for perf to be worth its cost.
    #[inline]
    pub fn wants_perf(&self, plan: &TimePlan) -> bool {
        let worth_ns = plan.period_ns.max(LONGEST_TICK_NS / 5);
        !self.has_tried_perf && self.accounted_ns >= worth_ns.max(self.retry_perf_ns)
    }

    #[cold]
    pub fn start_perf(&mut self, plan: &TimePlan, tid: u32) {
        let has_tried = core::mem::replace(&mut self.has_tried_perf, true);
        if has_tried || (IS_PERF_DENIED.load(Relaxed) && self.timer.is_some()) {
            return;
        }
        match self.open_ring(plan, tid) {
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
                let text = format_args!(
                    "a thread is not measured: no POSIX timer can be made (raise ulimit -i), and \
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
            self.has_tried_perf = self.open_ring(plan, tid).is_ok();
        }
    }

    fn open_ring(&mut self, plan: &TimePlan, tid: u32) -> Result<(), Refusal> {
        let period = Rate::Period(plan.period_ns);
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
        ledger: &mut Ledger,
    ) {
        if !self.is_on_perf {
            return self.collect_clock_growth(plan, ledger);
        }
        let claimed_ns = self.take_periods(plan, THIS_THREAD, ledger);
        if claimed_ns != 0 {
            self.collect_user_time(plan, claimed_ns, now_ns, ledger);
        }
        if source == Source::PerfEvent && self.timer.is_some() {
            return;
        }
        // Reading the clocks costs more than a whole sample, and a tick in user code adds nothing.
        let tick = tick();
        if tick != Tick::InUserCode || self.sampled_since_reading_ns > 2 * longest_gap_ns(plan) {
            self.collect_system_time(plan, tick, ledger);
        }
    }

    #[inline]
    fn collect_user_time(
        &mut self,
        plan: &TimePlan,
        claimed_ns: u64,
        now_ns: u64,
        ledger: &mut Ledger,
    ) {
        let gap_ns = now_ns - core::mem::replace(&mut self.previous_sample_ns, now_ns);
        let mut check = self.steal_check;
        let user_ns = check.worth_ns(claimed_ns, plan.period_ns, gap_ns, || {
            self.owed_ns(THIS_THREAD)
        });
        self.steal_check = check;
        self.enter(plan, &mut ledger.here, user_ns);
        self.sampled_since_reading_ns += claimed_ns;
    }

    /// Returns the time in the ring's records, less a backlog, which goes to `unsampled`.
    #[inline]
    fn take_periods(&mut self, plan: &TimePlan, tid: u32, ledger: &mut Ledger) -> u64 {
        let (mut periods, mut lost) = (0, 0);
        if let Some(ring) = &mut self.ring {
            ring.drain(|record| match record {
                Record::Sample(_) => periods += 1,
                Record::Lost(count) => lost += count,
                Record::Throttled | Record::Unthrottled => plan.add_flags(MetricFlags::THROTTLED),
            });
        }
        if periods * plan.period_ns > 2 * plan.period_ns + LONGEST_TICK_NS / 2 {
            lost += core::mem::take(&mut periods);
        }
        if lost != 0 {
            // Some of those periods may have been the hypervisor's.
            let lost_ns = (lost * plan.period_ns).min(self.owed_ns(tid).max(0) as u64);
            self.enter(plan, &mut ledger.unsampled, lost_ns);
        }
        periods * plan.period_ns
    }

    #[inline(never)]
    fn collect_system_time(&mut self, plan: &TimePlan, tick: Tick, ledger: &mut Ledger) {
        let (user_ns, system_ns) = self.read_ticked_clocks(THIS_THREAD);
        self.carried_system_ns += system_ns;
        // Several ticks may lie between two signals, and the last need not be the system one.
        let is_from_kernel = match tick {
            Tick::InSystemCall | Tick::InFault => true,
            Tick::InUserCode | Tick::Unknown => user_ns == 0,
        };
        let account = if self.was_deaf(plan, user_ns) {
            let system_ns = core::mem::take(&mut self.carried_system_ns);
            self.enter(plan, &mut ledger.unsampled, system_ns);
            self.written_off_ns += self.owed_ns(THIS_THREAD);
            return;
        } else if self.carried_system_ns == 0 {
            return;
        } else if !self.places_system_time(plan) {
            &mut ledger.unplaced_system_time
        } else if is_from_kernel || self.carried_system_ns > longest_gap_ns(plan) {
            &mut ledger.here
        } else {
            return;
        };
        // Ticks are not the amount: on a busy CPU they miss a thread, or charge it for others.
        let system_ns = self.owed_ns(THIS_THREAD).max(0) as u64;
        self.enter(plan, account, system_ns);
        self.carried_system_ns = 0;
    }

    /// Whether signals were blocked while user time grew by this much.
    fn was_deaf(&mut self, plan: &TimePlan, user_ns: u64) -> bool {
        user_ns > core::mem::take(&mut self.sampled_since_reading_ns) + longest_gap_ns(plan)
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
    pub fn collect_between_ticks(&mut self, plan: &TimePlan, tid: u32, ledger: &mut Ledger) {
        let owed_ns = self.owed_ns(THIS_THREAD).max(0) as u64;
        // With no timer there is nothing to miss, and a disarmed thread must not start perf.
        if owed_ns <= longest_gap_ns(plan) / 2 || self.timer.is_none() {
            return;
        }
        // Only perf's samples tell such a thread's own code from the kernel's.
        if !self.is_on_perf {
            self.enter(plan, &mut ledger.unsampled, owed_ns);
            self.read_ticked_clocks(THIS_THREAD);
            if self.wants_perf(plan) {
                self.start_perf(plan, tid);
            }
            return self.move_to_perf();
        }
        let seen_ns = self.user_ns + self.system_ns + self.sampled_since_reading_ns;
        // If ticks did come, their signals are blocked, and the time will show as unsampled.
        if CpuClock::Ticked.read(THIS_THREAD).saturating_sub(seen_ns) < owed_ns / 2 {
            self.enter(plan, &mut ledger.here, owed_ns);
        }
    }

    #[inline(never)]
    fn collect_clock_growth(&mut self, plan: &TimePlan, ledger: &mut Ledger) {
        let growth_ns = self.cpu_ns(THIS_THREAD).saturating_sub(self.accounted_ns);
        self.accounted_ns += growth_ns;
        let (user_ns, system_ns) = self.read_ticked_clocks(THIS_THREAD);
        let between_ticks_ns = growth_ns.saturating_sub(user_ns + system_ns);
        if user_ns > longest_gap_ns(plan) {
            plan.charge(&mut ledger.unsampled, growth_ns);
        } else if between_ticks_ns > longest_gap_ns(plan) {
            // A thread that sleeps often can miss every tick for a while, in other code than this.
            plan.charge(&mut ledger.unsampled, between_ticks_ns);
            plan.charge(&mut ledger.here, growth_ns - between_ticks_ns);
        } else if self.places_system_time(plan) {
            plan.charge(&mut ledger.here, growth_ns);
        } else {
            plan.charge(&mut ledger.here, growth_ns.saturating_sub(system_ns));
            plan.charge(&mut ledger.unplaced_system_time, growth_ns.min(system_ns));
        }
        self.move_to_perf();
    }

    /// Lets perf's signals count from here on, if it is running. All time so far has been charged.
    fn move_to_perf(&mut self) {
        if let Some(ring) = &mut self.ring {
            ring.drain(|_| {});
            (self.is_on_perf, self.written_off_ns) = (true, 0);
        }
    }

    /// Enters the time since the last signal, and returns the growth of the thread's CPU clock.
    pub fn settle(&mut self, plan: &TimePlan, tid: u32, ledger: &mut Ledger) -> u64 {
        let in_ring_ns = match self.is_on_perf {
            true => self.take_periods(plan, tid, ledger),
            false => 0,
        };
        let cpu_ns = self.cpu_ns(tid);
        let mut rest_ns = cpu_ns.saturating_sub(self.accounted_ns);
        let carried_ns = core::mem::take(&mut self.carried_system_ns);
        let was_deaf = |time: &mut Self| {
            let (user_ns, _) = time.read_ticked_clocks(tid);
            time.was_deaf(plan, user_ns)
        };
        if rest_ns > longest_gap_ns(plan) && (!self.is_on_perf || was_deaf(self)) {
            plan.charge(&mut ledger.unsampled, rest_ns);
        } else if self.is_new_thread && self.accounted_ns == 0 {
            OF_UNSEEN_THREADS_NS.fetch_add(rest_ns, Relaxed);
        } else {
            if self.is_on_perf {
                let owed_ns = rest_ns.saturating_sub(self.written_off_ns.max(0) as u64);
                rest_ns = rest_ns.min(in_ring_ns + carried_ns + plan.period_ns);
                // A little more is the noise of sampling. Much more is what the ticks have missed.
                let missed_ns = owed_ns.saturating_sub(rest_ns);
                if missed_ns > longest_gap_ns(plan) {
                    self.enter(plan, &mut ledger.unsampled, missed_ns);
                }
            }
            if self.is_new_thread && cpu_ns <= LONGEST_TICK_NS {
                plan.charge(&mut ledger.here, OF_UNSEEN_THREADS_NS.swap(0, Relaxed));
            }
            plan.charge(&mut ledger.here, rest_ns);
        }
        // The first thread is settled last. Less than a tick is the noise of sampling.
        if !self.is_new_thread && OF_UNSEEN_THREADS_NS.load(Relaxed) > LONGEST_TICK_NS {
            plan.charge(&mut ledger.unsampled, OF_UNSEEN_THREADS_NS.swap(0, Relaxed));
        }
        self.accounted_ns += rest_ns;
        cpu_ns
    }

    fn cpu_ns(&self, tid: u32) -> u64 {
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

/// More user time than this with no sample means that signals were blocked.
fn longest_gap_ns(plan: &TimePlan) -> u64 {
    2 * (plan.period_ns + LONGEST_TICK_NS)
}
