//! Laying a timer's samples along the time axis.
//!
//! A sample of a timer says that so much time was spent before an instant. Taken as they are, such
//! stretches overlap a little or leave slivers between them. So they are moved, and never resized:
//! their lengths add up to the report's total, and what is left between them is idle time.

use super::{Cost, Job, Quantity, TraceEntry};

/// A thread's stretches are in order, and do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub start_ns: u64,
    pub end_ns: u64,
    pub cost: Cost,
}

impl Stretch {
    /// Works from the last sample back, since time is always spent before it is charged.
    pub fn of_timer(entries: &[TraceEntry], period_ns: u64) -> Vec<Self> {
        let mut next_start_ns = u64::MAX;
        let backwards = entries.iter().rev().map(|&TraceEntry { time_ns, cost }| {
            let is_followed_by_gap = time_ns.saturating_add(period_ns) < next_start_ns;
            let end_ns = if is_followed_by_gap {
                time_ns
            } else {
                next_start_ns
            };
            next_start_ns = end_ns.saturating_sub(cost.value);
            Self {
                start_ns: next_start_ns,
                end_ns,
                cost,
            }
        });
        let mut stretches: Vec<Self> = backwards.collect();
        stretches.reverse();
        stretches
    }

    pub fn is_off_cpu(&self, job: &Job) -> bool {
        job.metrics[self.cost.metric.index()].quantity == Quantity::OffCpuTime
    }
}
