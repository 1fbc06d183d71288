//! The events that were asked for, as the sources and the profile's columns that serve them.

use hprun_profile::{ImageId, MetricFlags, MetricRecord, NewMetric, Quantity, WriteError};
use hprun_settings::{Counter, Event, EventKind, Events, MAX_EVENTS, Rate, slowed_period_ns};

use super::{Account, period, seccomp, timer};
use crate::{FILE, sys};

#[repr(C)]
pub(crate) struct Plan {
    pub time: Option<TimePlan>,
    pub metric_count: usize,
    /// Whether a timer may run on system time too.
    pub is_timer_harmless: bool,
    pub counters: [Option<CounterPlan>; MAX_EVENTS],
}

#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub index: usize,
    pub record: &'static MetricRecord,
}

/// CPUTIME, REALTIME or both, which `hprun` has then given one rate.
pub(crate) struct TimePlan {
    period_ns: u64,
    slows_down: bool,
    pub tick_ns: u64,
    on_cpu: [Option<Column>; 2],
    pub off_cpu: Option<Column>,
    pub places_system_time: bool,
}

pub(crate) struct CounterPlan {
    pub name: &'static str,
    pub counter: Counter,
    pub rate: Rate,
    pub column: Column,
}

impl Plan {
    /// Adds the image's metrics to the profile.
    pub fn record(events: &Events<'static>, image: ImageId) -> Result<Self, WriteError> {
        seccomp::note_filter_at_start();
        period::seed(sys::monotonic_ns());
        let is_timer_harmless = timer::is_harmless_in_system_calls();
        let mut plan = Self {
            time: None,
            is_timer_harmless,
            metric_count: 0,
            counters: [const { None }; MAX_EVENTS],
        };
        let mut counter_count = 0;
        for event in events.iter() {
            let mut add = |quantity| add_column(&mut plan.metric_count, image, event, quantity);
            let new_time = || TimePlan::new(event, is_timer_harmless);
            match event.kind {
                EventKind::CpuTime => {
                    let time = plan.time.get_or_insert_with(new_time);
                    time.on_cpu[0] = Some(add(Quantity::CpuTime)?);
                }
                EventKind::RealTime => {
                    let time = plan.time.get_or_insert_with(new_time);
                    time.on_cpu[1] = Some(add(Quantity::OnCpuTime)?);
                    time.off_cpu = Some(add(Quantity::OffCpuTime)?);
                }
                EventKind::Counted => {}
                EventKind::Counter(counter) => {
                    let mut earlier = plan.counters.iter().flatten();
                    let column = match earlier.find(|term| term.name == event.name) {
                        Some(term) => term.column,
                        None => add(Quantity::Events)?,
                    };
                    plan.counters[counter_count % MAX_EVENTS] = Some(CounterPlan {
                        name: event.name,
                        counter,
                        rate: out_of_step(event.rate, counter_count as u64),
                        column,
                    });
                    counter_count += 1;
                }
            }
        }
        Ok(plan)
    }
}

/// Counters with one period overflow together, each inside the handler of the one before. A sample
/// is worth the count itself, so a slightly longer period changes no value.
fn out_of_step(rate: Rate, position: u64) -> Rate {
    match rate {
        Rate::Period(period) => Rate::Period(period + position * (period / 97)),
        Rate::Frequency(frequency) => Rate::Frequency(frequency - position * (frequency / 97)),
    }
}

fn add_column(
    count: &mut usize,
    image: ImageId,
    event: &Event,
    quantity: Quantity,
) -> Result<Column, WriteError> {
    let unit = if quantity == Quantity::Events {
        1
    } else {
        1000
    };
    let metric = NewMetric {
        name: event.name,
        requested: event.requested,
        quantity,
        rate: match event.rate {
            Rate::Period(period) => Rate::Period(period.saturating_mul(unit)),
            frequency => frequency,
        },
        flags: match event.kind {
            EventKind::Counter(counter) if counter.exclude_kernel => MetricFlags::USER_ONLY,
            _ if quantity == Quantity::OffCpuTime => MetricFlags::WRAPPERS,
            _ => MetricFlags::empty(),
        },
    };
    let record = FILE.add_metric(image, &metric)?;
    let index = core::mem::replace(count, *count + 1);
    Ok(Column { index, record })
}

impl TimePlan {
    fn new(event: &Event, places_system_time: bool) -> Self {
        let asked_ns = match event.rate {
            Rate::Period(period_us) => period_us.saturating_mul(1000),
            Rate::Frequency(frequency) => 1_000_000_000 / frequency.max(1),
        };
        Self {
            period_ns: asked_ns.clamp(1000, 1 << 50),
            slows_down: event.slows_down,
            tick_ns: timer::tick_ns(),
            on_cpu: [None; 2],
            off_cpu: None,
            places_system_time,
        }
    }

    /// What periods vary around, once a thread has used `cpu_ns`.
    pub fn mean_period_ns(&self, cpu_ns: u64) -> u64 {
        if !self.slows_down {
            return self.period_ns;
        }
        let period_ns = slowed_period_ns(self.period_ns, cpu_ns);
        if period_ns > self.period_ns {
            self.add_flags(MetricFlags::SLOWED);
        }
        period_ns
    }

    #[inline]
    pub fn charge(&self, account: &mut Account, cpu_ns: u64) {
        for column in self.on_cpu.iter().flatten() {
            account.add(column.index, cpu_ns);
        }
    }

    /// The columns that CPU time goes to.
    pub fn metrics(&self) -> impl Iterator<Item = usize> {
        self.on_cpu.iter().flatten().map(|column| column.index)
    }

    pub fn add_flags(&self, flags: MetricFlags) {
        for column in self.on_cpu.iter().flatten() {
            column.record.add_flags(flags);
        }
    }
}
