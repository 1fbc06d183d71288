//! What follows an `@`, and the argument of `-c`.

use hprun_settings::Rate;

/// Past this the kernel's delivery of the samples alone takes much of a thread's time.
const HIGHEST_FREQUENCY: u64 = 20_000;
const SHORTEST_PERIOD_NS: u64 = 1_000_000_000 / HIGHEST_FREQUENCY;
const LONGEST_PERIOD_NS: u64 = 3600 * 1_000_000_000;

/// A rate before the event has given a bare number its unit.
#[derive(Clone, Copy, Debug)]
pub enum WrittenRate {
    Count(u64),
    Nanoseconds(u64),
    Frequency(u64),
}

/// What an event's period counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Microseconds.
    Timer,
    /// Nanoseconds, for perf's cpu-clock and task-clock.
    Clock,
    Occurrences,
}

impl WrittenRate {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let with_unit = |unit, size| number(text.strip_suffix(unit)?, size);
        let units = [
            ("ns", 1.0),
            ("us", 1e3),
            ("µs", 1e3),
            ("ms", 1e6),
            ("s", 1e9),
        ];
        let frequency = text.strip_prefix('f').or(text.strip_suffix("hz"));
        let rate = match frequency {
            Some(frequency) => number(frequency, 1.0).map(Self::Frequency),
            None => (units
                .into_iter()
                .find_map(|(unit, size)| with_unit(unit, size)))
            .map(Self::Nanoseconds)
            .or(number(&text, 1.0).map(Self::Count)),
        };
        rate.ok_or_else(|| {
            "the rate must be a whole number above zero: a period such as 5000 (microseconds for \
             a timer, a count for a counter), or samples a second such as f200"
                .to_owned()
        })
    }

    pub fn is_in_time(&self) -> bool {
        !matches!(self, Self::Count(_))
    }

    pub fn on(self, scale: Scale) -> Result<Rate, String> {
        let unit_ns = if scale == Scale::Timer { 1000 } else { 1 };
        let period_ns = match (self, scale) {
            (Self::Frequency(frequency @ ..=HIGHEST_FREQUENCY), _) => {
                return Ok(Rate::Frequency(frequency));
            }
            (Self::Frequency(_), _) => {
                return Err(format!(
                    "that rate would slow the program badly; the highest is f{HIGHEST_FREQUENCY}"
                ));
            }
            (Self::Count(count), Scale::Occurrences) => return Ok(Rate::Period(count)),
            (Self::Nanoseconds(_), Scale::Occurrences) => {
                return Err(
                    "a counter's period is a count, not a time; for samples a second write f200"
                        .to_owned(),
                );
            }
            (Self::Count(count), _) => count.saturating_mul(unit_ns),
            (Self::Nanoseconds(period_ns), _) => period_ns,
        };
        if (SHORTEST_PERIOD_NS..=LONGEST_PERIOD_NS).contains(&period_ns) {
            return Ok(Rate::Period(period_ns / unit_ns));
        }
        let unit = if unit_ns == 1 { "nano" } else { "micro" };
        Err(format!(
            "the period is in {unit}seconds, from {} to {}; for samples a second write f200",
            SHORTEST_PERIOD_NS / unit_ns,
            LONGEST_PERIOD_NS / unit_ns
        ))
    }
}

pub fn timer_period_ns(rate: Rate) -> u64 {
    match rate {
        Rate::Period(period_us) => period_us * 1000,
        Rate::Frequency(frequency) => 1_000_000_000 / frequency,
    }
}

/// `4000000`, `4_000_000`, `4e6` or `4m`, times `scale`, if that is whole and fits the kernel's
/// 63 bits.
fn number(text: &str, scale: f64) -> Option<u64> {
    let text = text.trim().replace('_', "");
    let (digits, multiple) = [("k", 1e3), ("m", 1e6), ("g", 1e9)]
        .into_iter()
        .find_map(|(suffix, multiple)| Some((text.strip_suffix(suffix)?, multiple)))
        .unwrap_or((&text, 1.0));
    let value = digits.parse::<f64>().ok()? * multiple * scale;
    let is_whole = (value - value.round()).abs() < 1e-6;
    (is_whole && (1.0..i64::MAX as f64).contains(&value)).then_some(value.round() as u64)
}
