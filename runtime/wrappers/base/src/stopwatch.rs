//! Times a call by the processor's counter, which costs half as much to read as the kernel's clock.
//!
//! The counter's rate is found by comparing the two as the program runs. Until then, and where the
//! kernel distrusts the counter or the program has made it fault, the profile's clock serves.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::{self, door};

/// Nanoseconds in 2^32 ticks. Zero until it is known.
static RATE: AtomicU64 = AtomicU64::new(0);
/// The first reading of both. The time is zero before, `TAKING` during, and `NEVER` if of no use.
static FIRST_NS: AtomicU64 = AtomicU64::new(0);
static FIRST_TICKS: AtomicU64 = AtomicU64::new(0);
const TAKING: u64 = u64::MAX - 1;
const NEVER: u64 = u64::MAX;
/// These two bound the rate's error to a thousandth.
const COMPARED_NS: u64 = 2_000_000;
const LONGEST_READING_NS: u64 = 1_000;

#[derive(Clone, Copy)]
pub struct Stopwatch {
    start: u64,
    /// Zero if `start` is in nanoseconds.
    rate: u64,
}

impl Stopwatch {
    #[inline(always)]
    pub fn start() -> Self {
        match RATE.load(Relaxed) {
            rate @ 1.. if may_read_counter() => Self {
                start: ticks(),
                rate,
            },
            _ => Self {
                start: compare_clocks(),
                rate: 0,
            },
        }
    }

    #[inline(always)]
    pub fn elapsed_ns(self) -> u64 {
        if self.rate == 0 {
            return runtime::now_ns().saturating_sub(self.start);
        }
        let ticks = ticks().saturating_sub(self.start);
        ((u128::from(ticks) * u128::from(self.rate)) >> 32) as u64
    }
}

#[inline(always)]
fn may_read_counter() -> bool {
    door().is_some_and(|it| it.is_active.load(Relaxed) && !it.cycle_counter_faults.load(Relaxed))
}

/// Returns the time.
#[cold]
fn compare_clocks() -> u64 {
    let (before_ns, first_ns) = (runtime::now_ns(), FIRST_NS.load(Acquire));
    if before_ns < first_ns.saturating_add(COMPARED_NS) || !may_read_counter() {
        return before_ns;
    }
    let (ticks, now_ns) = (ticks(), runtime::now_ns());
    if now_ns.wrapping_sub(before_ns) > LONGEST_READING_NS {
        return now_ns;
    }
    if first_ns != 0 {
        let ticks = ticks.saturating_sub(FIRST_TICKS.load(Relaxed));
        let rate = (u128::from(now_ns - first_ns) << 32).checked_div(ticks.into());
        RATE.store(rate.unwrap_or(0) as u64, Relaxed);
    } else if runtime::is_measured()
        && FIRST_NS
            .compare_exchange(0, TAKING, Relaxed, Relaxed)
            .is_ok()
    {
        FIRST_TICKS.store(ticks, Relaxed);
        FIRST_NS.store(if is_steady() { now_ns } else { NEVER }, Release);
    }
    runtime::now_ns()
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: it changes nothing, and the caller has seen that it does not fault.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// The kernel takes the counter off this list when it drifts, or differs between processors.
#[cfg(target_arch = "x86_64")]
fn is_steady() -> bool {
    use rustix::fs::{Mode, OFlags, open};
    let path = c"/sys/devices/system/clocksource/clocksource0/available_clocksource";
    let mut list = [0; 96];
    let file = open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    file.and_then(|file| rustix::io::read(file, &mut list))
        .is_ok()
        && list.split(|byte| *byte == b' ').any(|name| name == b"tsc")
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read this register.
    unsafe { core::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
    ticks
}

#[cfg(target_arch = "aarch64")]
fn is_steady() -> bool {
    true
}
