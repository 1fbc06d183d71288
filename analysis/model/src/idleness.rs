//! The time that OpenMP threads wait, charged to the code that they wait for.

use anyhow::Result;

use crate::{Activity, Detail, Job, Process, Role, Unit};

/// Nanoseconds of other threads' waiting that each node itself caused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Idleness {
    /// By running outside every region, with the workers idle.
    pub serial: Vec<u64>,
    /// By working in a region while others of the team had finished, or stood at a barrier.
    pub imbalance: Vec<u64>,
    /// By holding a lock or a critical section.
    pub lock: Vec<u64>,
}

impl Idleness {
    /// `None` if no selected thread had OpenMP workers, or the chosen event is not a timer. Only
    /// `serial` follows `--from` and `--to`; the others are then zero.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        let has_workers = |it: &&Process| it.threads.iter().any(|it| it.openmp_workers > 0);
        let processes: Vec<&Process> = job.processes.iter().filter(has_workers).collect();
        let is_timer = job.measure.unit == Unit::Nanoseconds && !job.is_measure_counted();
        if processes.is_empty() || !is_timer {
            return Ok(None);
        }
        let is_serial = serial_nodes(job);
        let zeros = || vec![0u64; job.tree.nodes.len()];
        let parts = job.fold(&processes, zeros, |serial, process| {
            for (thread, profile) in job.read(process, Detail::Values)? {
                for (node, ns) in profile.values(&job.measure) {
                    let workers =
                        u64::from(is_serial[node.index()]) * u64::from(thread.openmp_workers);
                    let total = &mut serial[node.index()];
                    *total = total.saturating_add(ns.saturating_mul(workers));
                }
            }
            Ok(())
        })?;
        let serial = parts.into_iter().reduce(|mut sum, part| {
            (sum.iter_mut().zip(part)).for_each(|(sum, ns)| *sum = sum.saturating_add(ns));
            sum
        });
        let column = |name| match job.counted(name) {
            Some(metric) => job.totals.columns[metric.index()].clone(),
            None => zeros(),
        };
        Ok(Some(Self {
            serial: serial.unwrap_or_else(zeros),
            imbalance: column("OPENMP.idle"),
            lock: column("OPENMP.lock"),
        }))
    }
}

/// For each node, whether it is known to lie outside every region.
fn serial_nodes(job: &Job) -> Vec<bool> {
    let activities = Activity::of_nodes(job);
    let is_outside = job.tree.descend(true, |is_outside, node| {
        let (function, caller) = (job.function_at(node), job.tree[node].parent);
        let is_body = function.region_of.is_some()
            || function.role == Role::Program && job.function_at(caller).role.is_openmp();
        // A marker may stand for any frames.
        is_outside && !is_body && function.role != Role::Marker
    });
    let nodes = is_outside.into_iter().zip(activities);
    nodes
        .map(|(is_outside, activity)| is_outside && activity != Activity::OpenMpWaiting)
        .collect()
}
