//! Keeps a process's traces under the size limit, with ever fewer records once half of it is used.

use hprun_profile::{MAX_METRICS, TraceRecord};

use crate::{FILE, Problem, warn};

/// The records are halved so many times over the second half of the limit.
const HALVINGS: u64 = 24;

#[derive(Default)]
pub(super) struct Thinning([Column; MAX_METRICS]);

#[derive(Default)]
struct Column {
    records: u64,
    total: u64,
    /// What no record stands for yet.
    carried: Option<u64>,
}

impl Thinning {
    /// The record to write in place of this one, if any.
    #[inline]
    pub fn pass(&mut self, record: TraceRecord) -> Option<TraceRecord> {
        let half = FILE.size_limit() / 2;
        let halvings = FILE.trace_bytes().saturating_sub(half) * HALVINGS / half;
        let value = self.0.get_mut(record.metric)?.pass(record, halvings);
        if halvings != 0 {
            tell();
        }
        value.map(|value| TraceRecord { value, ..record })
    }
}

impl Column {
    /// A value is passed on when the sum reaches a multiple of a step, so its chance is in
    /// proportion to its size, and the trace's sums stay true.
    #[inline]
    fn pass(&mut self, record: TraceRecord, halvings: u64) -> Option<u64> {
        let TraceRecord { value, time_ns, .. } = record;
        self.records += 1;
        self.total = self.total.saturating_add(value);
        if halvings == 0 {
            return Some(value);
        }
        let mean = self.total / self.records.max(1);
        let step = mean.saturating_mul(1 << halvings.min(40)).max(1);
        // A random start makes up, on average, for what is still carried when the thread ends.
        let start = || (time_ns.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8) % step;
        let sum = self.carried.unwrap_or_else(start).saturating_add(value);
        self.carried = Some(sum % step);
        Some(sum - sum % step).filter(|passed| *passed != 0)
    }
}

#[cold]
fn tell() {
    let text = "a trace is near its size limit, so it is thinned ever more from here on; its sums \
                stay true (raise --size-limit)";
    warn(Problem::ThinningTrace, format_args!("{text}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(time_ns: u64, value: u64) -> TraceRecord {
        let (node, metric) = (1, 0);
        TraceRecord {
            time_ns,
            node,
            metric,
            value,
        }
    }

    #[test]
    fn threads_shorter_than_a_step_keep_their_sum() {
        let pass = |thread: u64| Column::default().pass(record(thread * 7919, 1000), 4);
        let sum: u64 = (0..20_000).filter_map(pass).sum();
        assert!(sum.abs_diff(20_000_000) < 2_000_000, "{sum}");
    }

    #[test]
    fn thinning_keeps_the_sums_of_small_and_large_values() {
        let (mut column, mut truth, mut sums, mut count) = (Column::default(), [0; 2], [0; 2], 0);
        let mut random = 1u64;
        for _ in 0..200_000 {
            random = (random.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
            let is_large = usize::from(random >> 60 == 0);
            let value = [1000, 40_000][is_large] + (random >> 40) % 500;
            truth[is_large] += value;
            let passed = column.pass(record(0, value), 4);
            sums[is_large] += passed.unwrap_or(0);
            count += usize::from(passed.is_some());
        }
        assert!(count < 200_000 / 15, "{count}");
        for (sum, truth) in sums.into_iter().zip(truth) {
            assert!(sum.abs_diff(truth) < truth / 25, "{sum} for {truth}");
        }
    }
}
