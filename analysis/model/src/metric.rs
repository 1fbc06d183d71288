//! What was measured.

use hprun_profile::MetricFlags;
pub use hprun_profile::{Combine, Quantity, Rate, Unit};

use super::MetricId;

/// One column of values. REALTIME is two of one name: on and off the CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    pub name: String,
    pub quantity: Quantity,
    /// Its place on `hprun`'s command line.
    pub position: usize,
    /// The event that the user asked for, if this one was substituted for it.
    pub requested: Option<String>,
    pub rate: Rate,
    /// Those that any process set.
    pub flags: MetricFlags,
    /// What a counted metric says of itself. A sampled one's quantity implies both.
    pub counted: Option<(Unit, Combine)>,
}

impl Metric {
    pub fn unit(&self) -> Unit {
        self.counted.map_or(self.quantity.unit(), |(unit, _)| unit)
    }

    pub fn combine(&self) -> Combine {
        self.counted.map_or(Combine::Sum, |(_, combine)| combine)
    }

    /// What `hprun -e` calls it. A counted metric is named `EVENT.part`.
    pub fn event(&self) -> &str {
        let parts = self.counted.and(self.name.split_once('.'));
        parts.map_or(&self.name, |(event, _)| event)
    }

    /// A name that no other metric of the job has.
    pub fn label(&self) -> &str {
        match self.quantity {
            Quantity::OnCpuTime => "on-CPU",
            Quantity::OffCpuTime => "off-CPU",
            Quantity::CpuTime | Quantity::Events | Quantity::Counted => &self.name,
        }
    }
}

/// What `--event` can name: an event, which is the sum of its metrics, or one half of REALTIME.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure {
    pub name: String,
    pub unit: Unit,
    pub metrics: Vec<MetricId>,
}

impl Measure {
    /// One for each event, in the order of `hprun`'s command line.
    pub fn events(metrics: &[Metric]) -> Vec<Self> {
        let mut events: Vec<Self> = Vec::new();
        let is_shown = |(_, it): &(usize, &Metric)| !it.flags.contains(MetricFlags::AUXILIARY);
        for (index, metric) in metrics.iter().enumerate().filter(is_shown) {
            match events.iter_mut().find(|event| event.name == metric.name) {
                Some(event) => event.metrics.push(MetricId::new(index)),
                None => events.push(Self {
                    name: metric.name.clone(),
                    ..Self::single(metrics, index)
                }),
            }
        }
        events
    }

    /// The events, each followed by its parts if it has several.
    pub fn all(metrics: &[Metric]) -> Vec<Self> {
        let with_parts = |event: Self| {
            let parts = event.metrics.clone().into_iter().map(MetricId::index);
            let parts = parts.filter(|&index| metrics[index].label() != metrics[index].name);
            [event]
                .into_iter()
                .chain(parts.map(|index| Self::single(metrics, index)))
        };
        Self::events(metrics)
            .into_iter()
            .flat_map(with_parts)
            .collect()
    }

    /// The event that it is a part of, if wrappers counted it.
    pub fn counted_event<'a>(&self, metrics: &'a [Metric]) -> Option<&'a str> {
        let metric = &metrics[self.metrics.first()?.index()];
        metric.counted.map(|_| metric.event())
    }

    /// Those that belong in one table with this: the sampled ones, or its counted event's parts.
    pub fn with_its_kind(&self, metrics: &[Metric]) -> Vec<Self> {
        let mut all = Self::all(metrics);
        all.retain(|other| other.counted_event(metrics) == self.counted_event(metrics));
        all
    }

    fn single(metrics: &[Metric], index: usize) -> Self {
        Self {
            name: metrics[index].label().to_owned(),
            unit: metrics[index].unit(),
            metrics: vec![MetricId::new(index)],
        }
    }

    /// Stands in where no process got as far as sampling.
    pub fn nothing() -> Self {
        Self {
            name: "time".to_owned(),
            unit: Unit::Nanoseconds,
            metrics: Vec::new(),
        }
    }
}
