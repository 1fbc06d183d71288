//! Numbers for people to read.

use hpprof_model::Unit;

/// `1,234,567`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 rank`, `2 ranks`, `2 processes`
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        100.0 * part / whole
    } else {
        0.0
    }
}

/// Nanoseconds or events, in the unit that suits them.
pub fn amount(value: f64, unit: Unit) -> String {
    Scale::fitting(value, unit).format(value)
}

pub fn duration(nanoseconds: u64) -> String {
    amount(nanoseconds as f64, Unit::Nanoseconds)
}

/// One unit and precision for a whole column, so that its digits line up.
#[derive(Clone, Copy)]
pub struct Scale {
    divisor: f64,
    decimals: usize,
    suffix: &'static str,
}

impl Scale {
    pub fn fitting(largest: f64, unit: Unit) -> Self {
        let largest = largest.abs();
        let (divisor, suffix) = match unit {
            Unit::Nanoseconds if largest >= 3.6e13 => (3.6e12, " h"),
            Unit::Nanoseconds if largest >= 1e8 || largest == 0.0 => (1e9, " s"),
            Unit::Nanoseconds if largest >= 1e6 => (1e6, " ms"),
            Unit::Nanoseconds => (1e3, " µs"),
            Unit::Events if largest >= 1e13 => (1e12, " T"),
            Unit::Events if largest >= 1e10 => (1e9, " G"),
            Unit::Events if largest >= 1e7 => (1e6, " M"),
            Unit::Events => (1.0, ""),
            Unit::Bytes if largest >= 1e9 => (1e9, " GB"),
            Unit::Bytes if largest >= 1e6 => (1e6, " MB"),
            Unit::Bytes if largest >= 1e4 => (1e3, " kB"),
            Unit::Bytes => (1.0, " B"),
        };
        let decimals = match (suffix, largest / divisor) {
            ("" | " B", _) | (_, 1e4..) => 0,
            (" ms" | " µs", _) | (_, 1e3..) => 1,
            (" s", ..1.0) => 3,
            _ => 2,
        };
        Self {
            divisor,
            decimals,
            suffix,
        }
    }

    pub fn format(self, value: f64) -> String {
        let scaled = value / self.divisor;
        match self.decimals {
            0 => format!(
                "{}{}{}",
                if scaled <= -0.5 { "-" } else { "" },
                count(scaled.abs().round() as u64),
                self.suffix
            ),
            decimals => format!("{scaled:.decimals$}{}", self.suffix),
        }
    }
}

pub fn date(instant_ns: u64) -> String {
    humantime::format_rfc3339_seconds(
        std::time::UNIX_EPOCH + std::time::Duration::from_nanos(instant_ns),
    )
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_take_a_unit_that_suits_them() {
        for (value, unit, expected) in [
            (0.0, Unit::Nanoseconds, "0.000 s"),
            (1_240.0, Unit::Nanoseconds, "1.2 µs"),
            (5e6, Unit::Nanoseconds, "5.0 ms"),
            (-1.234e9, Unit::Nanoseconds, "-1.23 s"),
            (2e13, Unit::Nanoseconds, "20,000 s"),
            (7.2e14, Unit::Nanoseconds, "200.00 h"),
            (-1_234_567.0, Unit::Events, "-1,234,567"),
            (4.5e10, Unit::Events, "45.00 G"),
        ] {
            assert_eq!(amount(value, unit), expected);
        }
    }
}
