//! Events as the launcher resolved them, ready for the runtime to arm.

use core::fmt;

pub use hprun_profile::Rate;

pub const MAX_EVENTS: usize = 8;

/// Neither name may hold `|` or `;`, which separate fields and events in the environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// What is really measured.
    pub name: &'a str,
    /// What the user asked for, if this event stands in for it.
    pub requested: Option<&'a str>,
    pub kind: EventKind,
    /// Its period is in microseconds for a timer, occurrences for a counter, and else bytes.
    pub rate: Rate,
    /// `rate` is only the first, and falls as [`crate::slowed_period_ns`] says.
    pub slows_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    CpuTime,
    RealTime,
    Counter(Counter),
    /// One of [`crate::COUNTED_EVENTS`].
    Counted,
}

/// The fields of `perf_event_attr` that choose an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub perf_type: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub precise_ip: u8,
    pub exclude_kernel: bool,
    /// The same event on the other kind of core of a hybrid CPU.
    pub second_pmu: Option<PmuEvent>,
    /// Some kind of core does not count it, so time without the counter says nothing.
    pub misses_some_cores: bool,
    /// What each event is worth. Neighbours of one name are the terms of a sum.
    pub weight: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PmuEvent {
    pub perf_type: u32,
    pub config: u64,
}

/// Up to [`MAX_EVENTS`] events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events<'a>([Option<Event<'a>>; MAX_EVENTS]);

impl<'a> Events<'a> {
    /// Returns `None` when there is no room.
    pub fn push(&mut self, event: Event<'a>) -> Option<()> {
        *self.0.iter_mut().find(|slot| slot.is_none())? = Some(event);
        Some(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Event<'a>> {
        self.0.iter().flatten()
    }

    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let mut events = Self::default();
        for event in text.split(';') {
            events.push(Event::parse(event)?)?;
        }
        Some(events)
    }
}

impl<'a> Event<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.split('|');
        let name = fields.next()?;
        let requested = Some(fields.next()?).filter(|name| !name.is_empty());
        let rate = fields.next()?;
        let slows_down = rate.ends_with('-');
        let rate = rate.trim_end_matches('-');
        let rate = match rate.strip_prefix('f') {
            Some(frequency) => Rate::Frequency(positive(frequency)?),
            None => Rate::Period(positive(rate)?),
        };
        let kind = match fields.next()? {
            "cpu" => EventKind::CpuTime,
            "real" => EventKind::RealTime,
            "counted" => EventKind::Counted,
            counter => EventKind::Counter(Counter::parse(counter)?),
        };
        Some(Self {
            name,
            requested,
            kind,
            rate,
            slows_down,
        })
    }
}

fn positive(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number| *number > 0)
}

impl Counter {
    pub fn on_each_kind_of_core(&self) -> impl Iterator<Item = Self> {
        let second = self.second_pmu.map(|second| Self {
            perf_type: second.perf_type,
            config: second.config,
            ..*self
        });
        [*self].into_iter().chain(second)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(':');
        let mut next = || u64::from_str_radix(fields.next()?, 16).ok();
        Some(Self {
            perf_type: next()? as u32,
            config: next()?,
            config1: next()?,
            config2: next()?,
            precise_ip: next()? as u8,
            exclude_kernel: next()? != 0,
            misses_some_cores: next()? != 0,
            weight: next()? as u8,
            second_pmu: next().zip(next()).map(|(perf_type, config)| PmuEvent {
                perf_type: perf_type as u32,
                config,
            }),
        })
    }

    fn write(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:x}:{:x}", self.perf_type, self.config)?;
        write!(out, ":{:x}:{:x}", self.config1, self.config2)?;
        let exclude_kernel = u8::from(self.exclude_kernel);
        write!(out, ":{:x}:{exclude_kernel}", self.precise_ip)?;
        let misses_some_cores = u8::from(self.misses_some_cores);
        write!(out, ":{misses_some_cores}:{:x}", self.weight)?;
        match self.second_pmu {
            Some(PmuEvent { perf_type, config }) => write!(out, ":{perf_type:x}:{config:x}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Events<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, event) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { ";" };
            let requested = event.requested.unwrap_or_default();
            write!(out, "{separator}{}|{requested}|{}", event.name, event.rate)?;
            out.write_str(if event.slows_down { "-|" } else { "|" })?;
            match event.kind {
                EventKind::CpuTime => out.write_str("cpu"),
                EventKind::RealTime => out.write_str("real"),
                EventKind::Counted => out.write_str("counted"),
                EventKind::Counter(counter) => counter.write(out),
            }?;
        }
        Ok(())
    }
}
