//! Turns the events that the user names into ones that the runtime can arm on this machine.
//!
//! A timer needs no look at the machine, so the usual request costs no system call. A counter is
//! opened once here, so that one which cannot work is refused before the program starts.

mod catalog;
mod choice;
mod counter;
mod fit;
mod kernel;
mod libpfm;
mod list;
mod names;
mod pmu;
mod presets;
mod rate;
mod refusal;
mod request;
#[cfg(test)]
mod tests;

use std::fmt;

use hprun_settings::{CountedEvent, Event, EventKind, Events, MAX_EVENTS, MOST_SLOWDOWN, Rate};

use catalog::Known;
use counter::Machine;
use kernel::{Kernel, Linux};
use rate::{Scale, WrittenRate, timer_period_ns};
use refusal::Refusal;
use request::Request;

const CPUTIME: &str = "CPUTIME";
const REALTIME: &str = "REALTIME";
const DEFAULT_RATE: Rate = Rate::Frequency(200);

/// Why a request is refused, and what to do about it.
#[derive(Debug, PartialEq, Eq)]
pub struct EventError(String);

impl fmt::Display for EventError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for EventError {}

/// What will be sampled. It displays as a phrase for the line that a job prints.
#[derive(Debug, Default)]
pub struct Resolved {
    chosen: Vec<Chosen>,
    /// Where that differs from what was asked for.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
struct Chosen {
    name: String,
    requested: Option<String>,
    /// One, or a counter for each term of a sum.
    kinds: Vec<EventKind>,
    /// `None` leaves the rate to another mention of the event, or to `default_rate`.
    rate: Option<Rate>,
    default_rate: Rate,
}

/// Resolves the arguments of every `-e`, and that of `-c`. With no event, it is CPUTIME, which
/// also joins a counted event that has no timer beside it.
pub fn resolve(texts: &[String], default_rate: Option<&str>) -> Result<Resolved, EventError> {
    resolve_on(&Machine::new(Linux), texts, default_rate).map_err(EventError)
}

/// The table that `hprun -L` prints.
pub fn list() -> String {
    list::table(&Machine::new(Linux))
}

/// Why one of the kernel's generic events cannot be sampled here, and what would change that.
pub(crate) fn why_unavailable(name: &str) -> Option<(String, &'static str)> {
    let machine = Machine::new(Linux);
    let choice = machine.generic(&catalog::generic(name)?);
    let refusal = machine.open(&choice, DEFAULT_RATE, 0).err()?;
    Some((refusal.to_string(), refusal.fix()))
}

/// A number under `/proc/sys/kernel`.
pub(crate) fn kernel_setting(name: &str) -> Option<i64> {
    Linux.setting(name)
}

fn resolve_on(
    machine: &Machine,
    texts: &[String],
    default_rate: Option<&str>,
) -> Result<Resolved, String> {
    let default_rate = default_rate
        .map(|text| WrittenRate::parse(text).map_err(|why| format!("-c {text:?}: {why}")))
        .transpose()?;
    let mut words = Vec::new();
    for text in texts {
        words.extend(request::split(text)?);
    }

    let parse = |word| Request::parse(word).map_err(|why| refusal_of(word, &why));
    let mut requests: Vec<_> = words
        .iter()
        .map(|word| Ok::<_, String>((word.as_str(), parse(word)?)))
        .collect::<Result<_, _>>()?;
    let is_timer = |request: &Request| {
        matches!(
            catalog::find(request.name),
            Some(Known::CpuTime | Known::RealTime)
        )
    };
    let is_counted =
        |request: &Request| matches!(catalog::find(request.name), Some(Known::Counted(_)));
    let has = |test: &dyn Fn(&Request) -> bool| requests.iter().any(|(_, it)| test(it));
    let has_counter = has(&|it| !is_timer(it) && !is_counted(it));
    if !has(&is_timer) && (has(&is_counted) || !has_counter) {
        requests.push((CPUTIME, Request::parse(CPUTIME)?));
    }
    // A count that is meant for a counter would be a wild time.
    let timers_rate = default_rate.filter(|rate| rate.is_in_time() || !has_counter);

    let mut resolved = Resolved::default();
    let mut replaced = Vec::new();
    for (word, request) in &requests {
        let default_rate = if is_timer(request) {
            timers_rate
        } else if is_counted(request) {
            None
        } else {
            default_rate
        };
        let outcome = choose(
            machine,
            request,
            request.rate.or(default_rate),
            &mut resolved.warnings,
        );
        match outcome.map_err(|why| refusal_of(word, &why))? {
            Outcome::Works(chosen) => resolved.add(chosen)?,
            Outcome::Replaced(replacement) => replaced.push(replacement),
        }
    }
    if let Some(replacement) = replaced.into_iter().next() {
        resolved.fall_back(replacement)?;
    }
    resolved.share_timers_rate();
    resolved.chosen.sort_by_key(Chosen::is_counted);
    let kinds = (resolved.chosen.iter_mut()).flat_map(|chosen| &mut chosen.kinds);
    let counters = kinds.filter_map(|kind| match kind {
        EventKind::Counter(counter) => Some(counter),
        _ => None,
    });
    fit::fit_together(machine, &mut Vec::from_iter(counters))?;
    Ok(resolved)
}

fn refusal_of(word: &str, why: &str) -> String {
    format!("cannot sample {word:?}: {why}")
}

enum Outcome {
    Works(Chosen),
    Replaced(Replacement),
}

/// A request for cycles on a machine that cannot count them.
struct Replacement {
    requested: String,
    rate: Option<Rate>,
    reason: String,
}

fn choose(
    machine: &Machine,
    request: &Request,
    rate: Option<WrittenRate>,
    warnings: &mut Vec<String>,
) -> Result<Outcome, String> {
    let timer = |name: &str, kind| {
        Ok(Outcome::Works(Chosen {
            name: name.to_owned(),
            requested: None,
            kinds: vec![kind],
            rate: rate.map(|rate| rate.on(Scale::Timer)).transpose()?,
            default_rate: DEFAULT_RATE,
        }))
    };
    let (choice, preset) = match catalog::find(request.name) {
        Some(Known::CpuTime) => return timer(CPUTIME, EventKind::CpuTime),
        Some(Known::RealTime) => return timer(REALTIME, EventKind::RealTime),
        Some(Known::Counted(event)) => return count(event, rate).map(Outcome::Works),
        Some(Known::Refused(why)) => return Err(why.to_owned()),
        Some(Known::Generic(generic)) => (machine.generic(&generic), None),
        Some(Known::Preset(preset)) => (machine.preset(preset)?, Some(preset.name)),
        None => (machine.sum(request.name)?, None),
    };
    let mut rate = rate.map(|rate| rate.on(choice.scale())).transpose()?;
    let name = &choice.name;
    let requested = preset.filter(|preset| preset != name).map(str::to_owned);
    match machine.open(
        &choice,
        rate.unwrap_or(choice.default_rate()),
        request.precision,
    ) {
        Ok((counters, caveats)) => {
            warnings.extend(caveats);
            let shortest = choice.shortest_period();
            if matches!(rate, Some(Rate::Period(period)) if period < shortest) {
                rate = Some(Rate::Period(shortest));
                warnings.push(format!(
                    "the period of {name} is raised to {shortest}, as a shorter one would leave \
                     the program no time to run"
                ));
            }
            Ok(Outcome::Works(Chosen {
                name: name.clone(),
                requested,
                kinds: counters.into_iter().map(EventKind::Counter).collect(),
                rate,
                default_rate: choice.default_rate(),
            }))
        }
        Err(refusal) if name == "cycles" && !matches!(refusal, Refusal::TooFrequent(_)) => {
            Ok(Outcome::Replaced(Replacement {
                requested: requested.unwrap_or_else(|| name.clone()),
                // A period in cycles is no period in time.
                rate: rate.filter(|rate| matches!(rate, Rate::Frequency(_))),
                reason: refusal.to_string(),
            }))
        }
        Err(refusal) => Err(refusal.with_fix()),
    }
}

fn count(event: &CountedEvent, rate: Option<WrittenRate>) -> Result<Chosen, String> {
    /// Any greater would overflow the sums of samples.
    const LONGEST_PERIOD: u64 = 1 << 36;
    let name = event.name;
    let rate = match (rate, event.period) {
        (None, _) => None,
        (Some(WrittenRate::Count(bytes @ ..=LONGEST_PERIOD)), Some(_)) => Some(Rate::Period(bytes)),
        (Some(_), Some(_)) => {
            return Err(format!(
                "its period is the number of bytes between samples, up to 64g, as in {name}@64k"
            ));
        }
        (Some(_), None) => {
            return Err(format!(
                "it counts every call, and so has no rate; write {name} alone"
            ));
        }
    };
    Ok(Chosen {
        name: name.to_owned(),
        requested: None,
        kinds: vec![EventKind::Counted],
        rate,
        default_rate: Rate::Period(event.period.unwrap_or(1)),
    })
}

impl Chosen {
    fn is_timer(&self) -> bool {
        matches!(self.kinds[0], EventKind::CpuTime | EventKind::RealTime)
    }

    fn is_counted(&self) -> bool {
        self.kinds[0] == EventKind::Counted
    }

    fn event(&self, kind: EventKind) -> Event<'_> {
        Event {
            name: &self.name,
            requested: self.requested.as_deref(),
            kind,
            rate: self.rate.unwrap_or(self.default_rate),
            slows_down: self.is_timer() && self.rate.is_none(),
        }
    }
}

impl Resolved {
    /// For a sampler whose rate does not fall in a long run.
    pub(crate) fn keep_rates(&mut self) {
        for chosen in &mut self.chosen {
            chosen.rate.get_or_insert(chosen.default_rate);
        }
    }

    pub fn events(&self) -> Events<'_> {
        let mut events = Events::default();
        for chosen in &self.chosen {
            for event in chosen.kinds.iter().map(|kind| chosen.event(*kind)) {
                events.push(event).expect("add() keeps to the limit");
            }
        }
        events
    }

    fn add(&mut self, new: Chosen) -> Result<(), String> {
        if let Some(old) = self.chosen.iter_mut().find(|old| old.name == new.name) {
            if let Some((first, second)) = old.rate.zip(new.rate).filter(|(a, b)| a != b) {
                let name = new.name;
                return Err(format!(
                    "{name} is given twice, as @{first} and as @{second}; keep one"
                ));
            }
            old.rate = old.rate.or(new.rate);
            old.requested = old.requested.take().or(new.requested);
        } else if self.events().iter().count() + new.kinds.len() > MAX_EVENTS {
            return Err(format!(
                "one run samples at most {MAX_EVENTS} events, counting each term of a sum or a \
                 preset; spread them over several runs"
            ));
        } else {
            self.chosen.push(new);
        }
        Ok(())
    }

    /// CPUTIME and REALTIME take the same samples. The higher of two rates gives both what they asked.
    fn share_timers_rate(&mut self) {
        let timers = || self.chosen.iter().filter(|chosen| chosen.is_timer());
        let named = || timers().filter_map(|timer| timer.rate);
        let Some(rate) = named().min_by_key(|rate| timer_period_ns(*rate)) else {
            return;
        };
        if named().any(|other| timer_period_ns(other) != timer_period_ns(rate)) {
            self.warnings.push(format!(
                "{CPUTIME} and {REALTIME} share their samples, so both use the higher rate, @{rate}"
            ));
        }
        for timer in self.chosen.iter_mut().filter(|chosen| chosen.is_timer()) {
            timer.rate = Some(rate);
        }
    }

    fn fall_back(&mut self, replacement: Replacement) -> Result<(), String> {
        let Replacement {
            requested,
            rate,
            reason,
        } = replacement;
        let warning = format!("cannot sample {requested}: {reason}; sampling {CPUTIME} instead");
        self.warnings.push(warning);
        if self.chosen.iter().any(|chosen| chosen.name == CPUTIME) {
            return Ok(());
        }
        self.add(Chosen {
            name: CPUTIME.to_owned(),
            requested: Some(requested),
            kinds: vec![EventKind::CpuTime],
            rate,
            default_rate: DEFAULT_RATE,
        })?;
        // Reports lead with the first event.
        self.chosen.rotate_right(1);
        Ok(())
    }
}

impl fmt::Display for Resolved {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, chosen) in self.chosen.iter().enumerate() {
            let event = chosen.event(chosen.kinds[0]);
            let separator = if index == 0 { "" } else { ", " };
            write!(out, "{separator}{}", event.name)?;
            if let Some(requested) = event.requested {
                write!(out, " (for {requested})")?;
            }
            match (event.rate, event.kind) {
                (Rate::Frequency(rate), _) if event.slows_down => {
                    let lowest = rate / MOST_SLOWDOWN;
                    write!(
                        out,
                        " at {rate} samples a second (falling to {lowest} in a long run)"
                    )
                }
                (Rate::Frequency(rate), _) => write!(out, " at {rate} samples a second"),
                (Rate::Period(1), EventKind::Counted) => write!(out, " at every call"),
                (Rate::Period(bytes), EventKind::Counted) => write!(out, " every {bytes} bytes"),
                (Rate::Period(1), EventKind::Counter(_)) => write!(out, " at every event"),
                (Rate::Period(count), EventKind::Counter(_)) => {
                    write!(out, " every {count} events")
                }
                (Rate::Period(time), _) => write!(out, " every {time} microseconds"),
            }?;
        }
        Ok(())
    }
}
