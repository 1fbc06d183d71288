//! How many cores a run set to work.

use anyhow::Result;
use hpprof_model::{Activity, Detail, Job};
use itertools::Itertools;

use crate::diagnosis::most_at_once;

/// A thread with less than this part of the busiest one's work is a library's helper.
const LEAST_PART: u64 = 50;

/// The most threads that computed at one time, with at least one for each rank. OpenMP's count
/// however little work they were given.
pub fn count(job: &Job) -> Result<usize> {
    let activities = Activity::of_nodes(job);
    let has_ranks = job.processes.iter().any(|process| process.rank.is_some());
    let groups = job.processes.chunk_by(|a, b| a.rank == b.rank);
    let groups = groups.filter(|group| group[0].rank.is_some() == has_ranks);
    let counts = job.fold(
        &groups.collect_vec(),
        || 0,
        |count, &group| {
            let mut threads = Vec::new();
            for process in group {
                for (thread, profile) in job.read(process, Detail::Values)? {
                    let (mut work, mut is_openmp) = (0, false);
                    for cost in &profile.costs {
                        match activities[cost.node.index()].of_cost(job, cost.node, cost.metric) {
                            Activity::OpenMpWaiting => is_openmp = true,
                            Activity::Computing | Activity::Io
                                if job.measure.metrics.contains(&cost.metric) =>
                            {
                                work += cost.value;
                            }
                            _ => {}
                        }
                    }
                    threads.push((work, is_openmp, thread.life(process)));
                }
            }
            let most = threads.iter().map(|thread| thread.0).max().unwrap_or(0);
            threads.retain(|&(work, is_openmp, ..)| is_openmp || work > most / LEAST_PART);
            *count += most_at_once(threads.into_iter().map(|(.., life)| life)).max(1);
            Ok(())
        },
    )?;
    Ok(counts.into_iter().sum::<usize>().max(1))
}
