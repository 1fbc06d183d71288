//! A merged file shows its job as it was when it was merged.

use std::path::Path;

use anyhow::Result;
use hprun_profile::wall_clock_ns;
use itertools::Itertools;
use rayon::prelude::*;

use super::job::{JobFilter, JobView};
use super::position::Names;
use super::snapshot::{
    Latest, ProcessSummary, ProfileSnapshot, ProfileThread, Step, current_threads,
};
use super::view::ProcessView;
use hpprof_model::{Detail, Job, Process, State, Thread, ThreadProfile};

pub fn job_view(path: &Path, filter: &JobFilter) -> Result<JobView> {
    let job = hpprof_store::open(path, filter.job, filter.search, filter.progress)?;
    let looked_ns = wall_clock_ns();
    let wanted = job.processes.par_iter().filter(|it| filter.includes(it));
    let snapshots: Vec<_> = wanted
        .map(|process| snapshot(&job, process, looked_ns))
        .collect::<Result<_>>()?;
    let record = job.record;
    let names = Names::known(record.symbols);
    let events = record.metrics.iter().map(|it| it.event().to_owned());
    Ok(JobView {
        is_unmeasured: false,
        folder: path.to_owned(),
        processes: (snapshots.into_par_iter())
            .map(|snapshot| ProcessView::of(snapshot, &names))
            .collect(),
        looked_ns,
        unread: record.unread,
        other_jobs: 0,
        events: events.unique().collect(),
        lost_binaries: Vec::new(),
    })
}

fn snapshot(job: &Job, process: &Process, seen_ns: u64) -> Result<ProfileSnapshot> {
    let mut facts = process.clone();
    if facts.state == State::Running {
        facts.state = State::Unknown;
    }
    let has_exited = matches!(facts.state, State::Exited(_));
    let threads = job.read(process, Detail::Values)?;
    let sampled = threads.iter().filter(|(thread, _)| thread.samples > 0);
    let last_samples_ns = sampled.filter_map(|(_, it)| Some(it.latest.as_ref()?.time_ns));
    let current = current_threads(threads.iter(), facts.pid, has_exited, |(thread, _)| {
        (thread.tid, thread.ended_ns.is_some())
    });
    let current = current.map(|(thread, profile)| ProfileThread {
        tid: thread.tid,
        name: thread.name.clone(),
        started_ns: thread.started_ns,
        latest: latest(job, thread, profile),
        activity: None,
        stack: None,
    });
    Ok(ProfileSnapshot {
        perf_map: Default::default(),
        modules: Vec::new(),
        threads: current.collect(),
        process: ProcessSummary {
            experiment: job.experiment,
            node: facts.host.clone(),
            seen_ns,
            image_started_ns: facts.started_ns,
            last_sample_ns: last_samples_ns.max(),
            is_unmeasured: facts.state == State::Unmeasured,
            was_refused: false,
            current_until_ns: None,
            last_step: None,
            facts,
        },
    })
}

fn latest(job: &Job, thread: &Thread, profile: &ThreadProfile) -> Option<Latest> {
    let latest = profile.latest.as_ref()?;
    let path = job.tree.path_to_root(latest.node).zip(&latest.entered_ns);
    let step = |(node, &entered_ns)| Step {
        place: job.site(node).place,
        entered_ns,
        other_calls: Vec::new(),
    };
    let mut steps = path.map(step).collect_vec();
    steps.reverse();
    Some(Latest {
        time_ns: latest.time_ns,
        is_wait: thread.waiting_since_ns.is_some(),
        steps,
    })
}
