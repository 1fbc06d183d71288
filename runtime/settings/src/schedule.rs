//! How a timer's rate falls as a run goes on, when the user names none.
//!
//! The period grows in step with the CPU time used, so that each doubling of a run adds the same
//! number of samples, and a phase that is a given share of the run so far is seen equally well.

/// The rate stays as it began for this much CPU time.
const FULL_RATE_NS: u64 = 4_000_000_000;
/// The lowest rate is the first one divided by this. `hpprof status` needs a few samples a second.
pub const MOST_SLOWDOWN: u64 = 25;

/// The period of a timer that began with `first_ns`, after `cpu_ns` of CPU time.
pub fn slowed_period_ns(first_ns: u64, cpu_ns: u64) -> u64 {
    const STEPS: u64 = 1000;
    let slowdown = (cpu_ns / (FULL_RATE_NS / STEPS)).clamp(STEPS, MOST_SLOWDOWN * STEPS);
    first_ns.saturating_mul(slowdown) / STEPS
}
