//! Dividing a job into the parts that an export keeps apart.

use anyhow::Result;
use hpprof_model::{Cost, Detail, Job, MetricId, NodeId, Process, Thread, ThreadProfile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Job,
    Rank,
    Thread,
}

/// The whole job, one process or one thread.
pub struct Portion<'a> {
    pub process: Option<&'a Process>,
    pub thread: Option<&'a Thread>,
    /// Only a thread's has a trace.
    pub profile: ThreadProfile,
}

/// Reads one process at a time, and passes on its threads.
pub fn for_each_process<'a>(
    job: &'a Job,
    detail: Detail,
    mut visit: impl FnMut(&'a Process, Vec<(&'a Thread, ThreadProfile)>) -> Result<()>,
) -> Result<()> {
    let progress = (job.progress)("Exporting", job.processes.len());
    for process in &job.processes {
        visit(process, job.read(process, detail)?)?;
        progress();
    }
    Ok(())
}

pub fn for_each_portion(
    job: &Job,
    per: Per,
    detail: Detail,
    mut visit: impl FnMut(Portion) -> Result<()>,
) -> Result<()> {
    match per {
        Per::Job => visit(Portion {
            process: None,
            thread: None,
            profile: whole(job),
        }),
        Per::Rank => for_each_process(job, Detail::Values, |process, threads| {
            let mut profile = ThreadProfile::default();
            profile
                .costs
                .extend(threads.into_iter().flat_map(|(_, thread)| thread.costs));
            profile.tidy();
            visit(Portion {
                process: Some(process),
                thread: None,
                profile,
            })
        }),
        Per::Thread => for_each_process(job, detail, |process, threads| {
            threads.into_iter().try_for_each(|(thread, profile)| {
                visit(Portion {
                    process: Some(process),
                    thread: Some(thread),
                    profile,
                })
            })
        }),
    }
}

fn whole(job: &Job) -> ThreadProfile {
    let costs_at = |node: usize| {
        job.totals
            .columns
            .iter()
            .enumerate()
            .map(move |(metric, column)| Cost {
                node: NodeId::new(node),
                metric: MetricId::new(metric),
                value: column[node],
            })
    };
    let costs = (0..job.tree.nodes.len()).flat_map(costs_at);
    ThreadProfile {
        costs: costs.filter(|cost| cost.value > 0).collect(),
        ..ThreadProfile::default()
    }
}

/// `rank 3: lmp on node7`
pub fn process_title(process: &Process) -> String {
    format!(
        "{}: {} on {}",
        process.label(),
        super::program(&process.command),
        process.host
    )
}

/// `thread 1 (worker)`
pub fn thread_title(thread: &Thread) -> String {
    match thread.name.as_str() {
        "" => format!("thread {}", thread.number),
        name => format!("thread {} ({name})", thread.number),
    }
}
