//! The events that were asked for, as the sources and the profile's columns that serve them.

use hprun_profile::{ImageId, MetricFlags, MetricRecord, NewMetric, Quantity, WriteError};
use hprun_settings::{Counter, Event, EventKind, Events, MAX_EVENTS, Rate};

use super::{Account, seccomp, timer};
use crate::FILE;

#[repr(C)]
pub(crate) struct Plan {
    pub time: Option<TimePlan>,
    pub metric_count: usize,
    pub counters: [Option<CounterPlan>; MAX_EVENTS],
}

#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub index: usize,
    pub record: &'static MetricRecord,
}

/// CPUTIME, REALTIME or both, which then share the first one's rate.
pub(crate) struct TimePlan {
    pub period_ns: u64,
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
        let mut plan = Self {
            time: None,
            metric_count: 0,
            counters: [const { None }; MAX_EVENTS],
        };
        let mut counter_count = 0;
        for event in events.iter() {
            let mut add = |quantity| add_column(&mut plan.metric_count, image, event, quantity);
            let new_time = || TimePlan::new(event.rate);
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
                EventKind::Counter(counter) => {
                    plan.counters[counter_count % MAX_EVENTS] = Some(CounterPlan {
                        name: event.name,
                        counter,
                        rate: event.rate,
                        column: add(Quantity::Events)?,
                    });
                    counter_count += 1;
                }
            }
        }
        Ok(plan)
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
            Rate::Period(period) => hprun_profile::Rate::Period(period.saturating_mul(unit)),
            Rate::Frequency(frequency) => hprun_profile::Rate::Frequency(frequency),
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
    fn new(rate: Rate) -> Self {
        let asked_ns = match rate {
            Rate::Period(period_us) => period_us.saturating_mul(1000),
            Rate::Frequency(frequency) => 1_000_000_000 / frequency.max(1),
        };
        Self {
            // A period that divides the kernel's tick locks onto it, and then every tick finds the
            // thread delivering our signal, which counts as system time.
            period_ns: asked_ns.saturating_add(asked_ns / 77).clamp(1000, 1 << 50),
            on_cpu: [None; 2],
            off_cpu: None,
            places_system_time: timer::is_harmless_in_system_calls(),
        }
    }

    #[inline]
    pub fn charge(&self, account: &mut Account, cpu_ns: u64) {
        for column in self.on_cpu.iter().flatten() {
            account.add(column.index, cpu_ns);
        }
    }

    pub fn add_flags(&self, flags: MetricFlags) {
        for column in self.on_cpu.iter().flatten() {
            column.record.add_flags(flags);
        }
    }
}
