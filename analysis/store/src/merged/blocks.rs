//! One thread's values and trace as small integers, which take a byte or two each.

use anyhow::{Result, ensure};
use hpprof_model::{Cost, Latest, MetricId, NodeId, ThreadProfile, TraceEntry};
use itertools::Itertools;

use super::encoding::{Integers, Sizes};

pub struct ValueRows {
    /// For each metric, what one sample usually weighs.
    pub usual: Vec<u64>,
    /// For each node in turn: how far it is from the one before, its samples, and for each metric
    /// how far its value is from so many usual weights.
    pub rows: Integers,
    pub latest: Option<Latest>,
    pub traffic: Vec<hpprof_model::mpi::Traffic>,
}

impl ValueRows {
    /// The profile is tidy.
    pub fn of(profile: &ThreadProfile, metrics: usize) -> Self {
        let width = 2 + metrics;
        let samples = profile
            .samples
            .iter()
            .map(|&(node, count)| (node, 1, count));
        let costs = profile
            .costs
            .iter()
            .map(|cost| (cost.node, 2 + cost.metric.index(), cost.value));
        let mut rows: Vec<i64> = Vec::new();
        let mut last = None;
        for (node, column, value) in samples.merge(costs) {
            if last != Some(node) {
                let start = rows.len();
                rows.resize(start + width, 0);
                rows[start] = i64::from(node.0 - last.replace(node).map_or(0, |last| last.0));
            }
            let start = rows.len() - width;
            rows[start + column] = value as i64;
        }
        let usual = (2..width).map(|column| {
            let mut weights = rows
                .chunks(width)
                .filter(|row| row[1] == 1)
                .map(|row| row[column] as u64)
                .collect_vec();
            let middle = weights.len() / 2;
            if weights.is_empty() {
                0
            } else {
                *weights.select_nth_unstable(middle).1
            }
        });
        let usual = usual.collect_vec();
        for row in rows.chunks_mut(width) {
            for (column, &usual) in (2..).zip(&usual) {
                row[column] = row[column].wrapping_sub(row[1].wrapping_mul(usual as i64));
            }
        }
        Self {
            usual,
            rows: Integers { list: rows },
            latest: profile.latest.clone(),
            traffic: profile.traffic.clone(),
        }
    }

    pub fn expand(self, sizes: &Sizes) -> Result<ThreadProfile> {
        let width = 2 + self.usual.len();
        ensure!(
            self.usual.len() == sizes.metrics && self.rows.list.len().is_multiple_of(width),
            "a thread's values do not fit the metrics"
        );
        let mut profile = ThreadProfile {
            latest: self.latest,
            traffic: self.traffic,
            ..ThreadProfile::default()
        };
        profile.samples.reserve(self.rows.list.len() / width);
        profile.costs.reserve(self.rows.list.len() / width);
        let mut index = 0usize;
        for row in self.rows.list.chunks_exact(width) {
            index = index.saturating_add(row[0] as usize);
            ensure!(index < sizes.nodes, "a value lies outside the tree");
            let (node, samples) = (NodeId::new(index), row[1] as u64);
            if samples > 0 {
                profile.samples.push((node, samples));
            }
            for (metric, (&rest, &usual)) in row[2..].iter().zip(&self.usual).enumerate() {
                let value = samples.wrapping_mul(usual).wrapping_add_signed(rest);
                if value > 0 {
                    profile.costs.push(Cost {
                        node,
                        metric: MetricId::new(metric),
                        value,
                    });
                }
            }
        }
        Ok(profile)
    }
}

pub struct TraceRows {
    pub tick_ns: u64,
    /// For each entry, how three numbers changed: its time in ticks, its node times the number of
    /// metrics plus its metric, and that metric's value. Each starts at zero.
    pub rows: Integers,
}

impl TraceRows {
    pub fn of(trace: &[TraceEntry], metrics: usize) -> Self {
        let tick_ns = if trace.iter().all(|entry| entry.time_ns % 1000 == 0) {
            1000
        } else {
            1
        };
        let change =
            |last: &mut u64, next: u64| next.wrapping_sub(std::mem::replace(last, next)) as i64;
        let (mut tick, mut place, mut values) = (0, 0, vec![0; metrics]);
        let mut list = Vec::with_capacity(3 * trace.len());
        for &TraceEntry { time_ns, cost } in trace {
            list.extend([
                change(&mut tick, time_ns / tick_ns),
                change(
                    &mut place,
                    (cost.node.index() * metrics + cost.metric.index()) as u64,
                ),
                change(&mut values[cost.metric.index()], cost.value),
            ]);
        }
        Self {
            tick_ns,
            rows: Integers { list },
        }
    }

    pub fn expand(self, sizes: &Sizes) -> Result<Vec<TraceEntry>> {
        let (mut tick, mut place, mut values) = (0u64, 0usize, vec![0u64; sizes.metrics]);
        let entries = self
            .rows
            .list
            .as_chunks()
            .0
            .iter()
            .map(|&[ticks, places, change]| {
                tick = tick.wrapping_add_signed(ticks);
                place = place.wrapping_add_signed(places as isize);
                ensure!(
                    place < sizes.nodes * sizes.metrics,
                    "a trace lies outside the tree"
                );
                let (node, metric) = (
                    NodeId::new(place / sizes.metrics),
                    MetricId::new(place % sizes.metrics),
                );
                let value = &mut values[metric.index()];
                *value = value.wrapping_add_signed(change);
                Ok(TraceEntry {
                    time_ns: tick.wrapping_mul(self.tick_ns),
                    cost: Cost {
                        node,
                        metric,
                        value: *value,
                    },
                })
            });
        entries.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_profile_comes_back_unchanged() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes = Sizes {
            nodes: 50,
            metrics: 3,
            ..Sizes::default()
        };
        for round in 0..200 {
            let mut profile = ThreadProfile::default();
            for _ in 0..round {
                let cost = Cost {
                    node: NodeId(random.u32(..50)),
                    metric: MetricId(random.u32(..3)),
                    value: 1 + (random.u64(..1 << 53) >> random.u32(..54)),
                };
                profile.costs.push(cost);
                profile
                    .samples
                    .extend(random.bool().then(|| (NodeId(random.u32(..50)), 1)));
                let time_ns = random.u64(..1 << 50) * if round % 2 == 0 { 1000 } else { 1 };
                profile.trace.push(TraceEntry { time_ns, cost });
            }
            profile.tidy();
            let mut back = ValueRows::of(&profile, 3).expand(&sizes).unwrap();
            back.trace = TraceRows::of(&profile.trace, 3).expand(&sizes).unwrap();
            assert_eq!(back, profile);
        }
    }
}
