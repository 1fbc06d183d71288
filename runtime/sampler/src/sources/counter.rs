//! One thread's perf counters. A sample is worth the growth of the count itself, which stays right
//! when the kernel changes the period or drops records. Time for which the kernel stopped the
//! counter, to multiplex or to throttle it, is filled in at the counter's pace.

use hprun_profile::MetricFlags;
use hprun_settings::{MAX_EVENTS, Rate};

use super::perf::{Reading, Record, Ring};
use super::plan::CounterPlan;
use super::timer::{self, Timer};
use super::{Pending, Plan};
use crate::sys::{self, THIS_THREAD};
use crate::{Problem, warn};

/// More records than this at one signal, over longer than this, mean that signals were blocked.
const MOST_RECORDS: u32 = 4;
const LONGEST_DELAY_NS: u64 = 10_000_000;
/// Long enough that the thread really leaves the CPU.
const SWITCH_NS: u64 = 20_000;
/// How far the CPU time in a killed run's profile may lag, when no timer is among the events.
const CPU_CLOCK_PERIOD_NS: u64 = 20_000_000;
const SOFTWARE: u32 = 1;

/// An event has a second counter on a CPU with two kinds of core.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Counters {
    count: usize,
    precise_address: Option<u64>,
    /// With counters alone, its signals keep the thread's CPU time current. They take no sample.
    timer: Option<Timer>,
    running: [Option<Running>; 2 * MAX_EVENTS],
}

struct Running {
    ring: Ring,
    plan: &'static CounterPlan,
    last: Reading,
    pace: Pace,
    /// At `last`, the time that the event had had on a counter of the other kind of core.
    elsewhere_ns: u64,
}

/// So many events in so much time on a counter.
#[derive(Clone, Copy, Default)]
struct Pace {
    events: u64,
    running_ns: u64,
}

impl Counters {
    pub fn arm(&mut self, plan: &'static Plan, tid: u32) {
        if plan.time.is_none() {
            let clock = timer::harmless_clock(plan.is_timer_harmless);
            self.timer = Timer::start(clock, tid, CPU_CLOCK_PERIOD_NS, CPU_CLOCK_PERIOD_NS).ok();
        }
        for plan in plan.counters.iter().flatten() {
            for counter in plan.counter.on_each_kind_of_core() {
                match Ring::open(&counter, plan.rate, true, tid) {
                    Ok(ring) => self.add(ring, plan),
                    Err(refusal) => {
                        let name = plan.name;
                        let text = format_args!("{name} is not counted in a thread ({refusal})");
                        warn(Problem::NoCounter, text);
                    }
                }
            }
        }
    }

    fn add(&mut self, ring: Ring, plan: &'static CounterPlan) {
        plan.column.record.add_flags(match plan.rate {
            Rate::Period(_) => MetricFlags::PERF_EVENT,
            Rate::Frequency(_) => MetricFlags::PERF_EVENT | MetricFlags::PERIOD_CHANGED,
        });
        if let Some(place) = self.running.get_mut(self.count) {
            let last = Reading::default();
            *place = Some(Running {
                ring,
                plan,
                last,
                pace: Pace::default(),
                elsewhere_ns: 0,
            });
            self.count += 1;
        }
    }

    pub fn disarm(&mut self) {
        self.timer = None;
        let count = core::mem::take(&mut self.count);
        self.running
            .iter_mut()
            .take(count)
            .for_each(|place| *place = None);
    }

    pub fn has_records(&self) -> bool {
        let mut running = self.running.iter().flatten();
        running.any(|running| running.ring.has_records())
    }

    #[inline]
    pub fn collect(&mut self, pending: &mut Pending) {
        self.precise_address = None;
        let mut all = self
            .running
            .iter_mut()
            .take(self.count)
            .flatten()
            .peekable();
        while let Some(running) = all.next() {
            let twin = all.next_if(|next| core::ptr::eq(next.plan, running.plan));
            let elsewhere_ns = twin.as_ref().map_or(0, |twin| twin.ring.running_ns());
            let mut address = running.collect(elsewhere_ns, pending);
            if let Some(twin) = twin {
                address = twin.collect(running.ring.running_ns(), pending).or(address);
            }
            self.precise_address = address.or(self.precise_address);
        }
    }

    /// Where the event behind this signal happened, if the CPU knows that better than the signal.
    #[inline]
    pub fn precise_address(&self) -> Option<u64> {
        self.precise_address
    }

    /// Also enters the software events since the last overflow. A burst of them can leave the
    /// period so long that those are most of the count. `tid` may be `THIS_THREAD`.
    pub fn settle(&mut self, tid: u32, pending: &mut Pending) {
        self.collect(pending);
        let is_software = |running: &&mut Running| running.plan.counter.perf_type == SOFTWARE;
        let running = self.running.iter_mut().take(self.count).flatten();
        for (index, running) in running.filter(is_software).enumerate() {
            if index == 0 && tid == THIS_THREAD {
                // With no descriptor to read, the count is published only at a context switch.
                let _ = rustix::thread::nanosleep(&sys::timespec(SWITCH_NS));
            }
            let count = running.ring.count_at_switch().unwrap_or(0);
            let events = count.saturating_sub(running.last.count);
            running.last.count += events;
            let events = events.saturating_mul(running.plan.counter.weight.into());
            pending.unsampled.add(running.plan.column.index, events);
        }
    }
}

impl Running {
    /// Returns the precise address of the overflow, if there was just one.
    #[inline(never)]
    fn collect(&mut self, elsewhere_ns: u64, pending: &mut Pending) -> Option<u64> {
        let column = self.plan.column;
        let before = self.last;
        let (mut records, mut has_lost, mut was_stopped) = (0, false, false);
        self.ring.drain(|record| match record {
            Record::Sample(reading) => (records, self.last) = (records + 1, reading),
            Record::Lost(_) => has_lost = true,
            Record::Throttled => column.record.add_flags(MetricFlags::THROTTLED),
            Record::Unthrottled => was_stopped = true,
        });
        let earlier_ns = self.elsewhere_ns;
        if records != 0 {
            self.elsewhere_ns = elsewhere_ns;
        }
        let elsewhere_ns = self.elsewhere_ns.saturating_sub(earlier_ns);
        let mut events = self.last.count.saturating_sub(before.count);
        let enabled_ns = self.last.enabled_ns.saturating_sub(before.enabled_ns);
        let running_ns = self.last.running_ns.saturating_sub(before.running_ns);
        // The running time goes on while a throttled counter stands still.
        if was_stopped {
            events = events.max(self.pace.over(running_ns));
        } else if running_ns != 0 {
            self.pace = Pace { events, running_ns };
        }
        if !self.plan.counter.misses_some_cores
            && let Some(scaled) = scale(events, enabled_ns, running_ns, elsewhere_ns)
        {
            column.record.add_flags(MetricFlags::MULTIPLEXED);
            events = scaled;
        }
        let events = events.saturating_mul(self.plan.counter.weight.into());
        let was_blocked = has_lost || (records > MOST_RECORDS && running_ns > LONGEST_DELAY_NS);
        match was_blocked {
            true => pending.unsampled.add(column.index, events),
            false => pending.here.add(column.index, events),
        }
        (records == 1 && self.plan.counter.precise_ip != 0).then_some(self.last.address)
    }
}

/// The events that a counter would have seen with no multiplexing, if there was any. On a hybrid
/// CPU it also rests while the thread is on the other kind of core, where its twin counts.
fn scale(events: u64, enabled_ns: u64, here_ns: u64, elsewhere_ns: u64) -> Option<u64> {
    let running_ns = here_ns + elsewhere_ns;
    // Two counters' times are taken at slightly different moments.
    let slack_ns = u64::from(elsewhere_ns != 0) * enabled_ns / 100;
    (1..enabled_ns - slack_ns)
        .contains(&running_ns)
        .then(|| Pace { events, running_ns }.over(enabled_ns))
}

impl Pace {
    fn over(self, ns: u64) -> u64 {
        match self.running_ns {
            0 => 0,
            running_ns => (self.events as f64 * ns as f64 / running_ns as f64) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::scale;

    #[test]
    fn only_time_on_no_counter_is_filled_in() {
        assert_eq!(scale(100, 9000, 9000, 0), None);
        assert_eq!(scale(100, 9000, 3000, 0), Some(300));
        assert_eq!(scale(100, 9000, 3000, 5990), None);
        assert_eq!(scale(100, 9000, 1500, 3000), Some(200));
    }
}
