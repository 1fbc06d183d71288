//! Where each process of a job is now, and whether it is getting anywhere.
//!
//! Each process of the [`job`] gets a [`snapshot`], from its profile and from what `hprun-remote`
//! sees of it. Each stack is reduced to a [`position`], and nodes [`exchange`] what they saw. Then
//! every process gets a [`verdict`], and those at one position form [`groups`].

mod advice;
mod conclusion;
mod copiers;
mod deadlock;
mod exchange;
mod groups;
mod job;
mod json;
mod merged;
mod mpi_waits;
mod position;
mod profiler_overhead;
pub mod resume;
mod snapshot;
mod text;
mod unmeasured;
mod verdict;
mod view;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hpprof_model::{Progress, SearchPaths, State};
use hpprof_report::output::Answer;
use hprun_profile::Phase;
use hprun_settings::RankList;

pub use exchange::LaunchRole;
use groups::Picture;
pub use hprun_remote::parse_pids;
use job::JobFilter;
pub use job::JobView;
use profiler_overhead::ProfilerOverhead;
pub use unmeasured::UnmeasuredJob;
use view::ProcessView;

const SECOND: u64 = 1_000_000_000;
/// A thread that has been in one place for less is moving.
const LEAST_STAY_NS: u64 = SECOND / 2;

pub struct Options {
    /// Of several jobs in one directory, this one, counting from 1.
    pub job: Option<usize>,
    /// A list such as `0,5,8-11`.
    pub ranks: Option<String>,
    /// An event that must have been measured.
    pub event: Option<String>,
    /// Every thread, and not only the one that speaks for each process.
    pub threads: bool,
    /// Every process, group and frame, however many.
    pub all: bool,
    /// A thread may be stopped with ptrace.
    pub stop: bool,
    pub search: SearchPaths,
    pub progress: Progress,
}

fn rank_list(text: &Option<String>) -> Option<RankList<'_>> {
    RankList::parse(text.as_deref()?).ok()
}

/// One look at a job, ready to be shown.
pub struct Status<'a> {
    options: &'a Options,
    job: &'a JobView,
    picture: Picture<'a>,
    overhead: ProfilerOverhead,
    now_ns: u64,
}

/// `warn` is told of trouble that does not stop the look.
pub fn look(path: &Path, options: &Options, role: LaunchRole, warn: fn(&str)) -> Result<JobView> {
    let filter = JobFilter {
        job: options.job,
        ranks: rank_list(&options.ranks),
        only_this_node: role == LaunchRole::Scout,
        may_stop: options.stop,
        search: &options.search,
        progress: options.progress,
    };
    if hpprof_store::is_merged_file(path) {
        let job = merged::job_view(path, &filter)?;
        return check_selection(options, &job).map(|()| job);
    }
    let mut job = JobView::of(path, &filter)?;
    if role != LaunchRole::Scout {
        check_selection(options, &job)?;
    }
    let here = job::this_node();
    exchange::read_notes(&mut job, |node| node == here);
    let is_live_here = job.processes.iter().any(|it| it.state() == State::Running);
    match role {
        // Whoever cannot write to the directory still gets an answer.
        LaunchRole::Alone => drop(is_live_here.then(|| exchange::leave_note(&job))),
        LaunchRole::Scout => {
            exchange::leave_note(&job).with_context(|| {
                format!("cannot tell the other nodes through {}", path.display())
            })?;
        }
        LaunchRole::Reporter { copies } => match exchange::leave_note(&job) {
            Ok(written) => exchange::await_notes(&job, written, copies),
            Err(error) => warn(&format!("cannot write in {}: {error}", path.display())),
        },
    }
    exchange::read_notes(&mut job, |node| node != here);
    Ok(job)
}

fn check_selection(options: &Options, job: &JobView) -> Result<()> {
    if let Some(ranks) = &options.ranks {
        ensure!(
            !job.processes.is_empty(),
            "--ranks {ranks}: none of these has a profile; leave it out to see which have"
        );
    }
    if let Some(event) = &options.event {
        let name = event.split('@').next().unwrap_or(event).trim();
        let is_it = |measured: &String| measured.eq_ignore_ascii_case(name);
        ensure!(
            job.events.is_empty() || job.events.iter().any(is_it),
            "--event {event}: this profile has only {}; status needs no --event",
            job.events.join(", ")
        );
    }
    Ok(())
}

impl<'a> Status<'a> {
    pub fn of(options: &'a Options, job: &'a JobView) -> Self {
        let now_ns = job.looked_ns;
        Self {
            options,
            job,
            picture: Picture::of(&job.processes, now_ns),
            overhead: ProfilerOverhead::of(&job.processes, now_ns),
            now_ns,
        }
    }

    /// Every process, those of the smallest groups first.
    fn processes(&self) -> impl Iterator<Item = &'a ProcessView> {
        let groups = self.picture.groups.iter().chain(&self.picture.helpers);
        let members = groups.flat_map(|group| &group.members);
        (members.map(|member| member.process)).chain(self.picture.bygones.iter().copied())
    }

    fn wants(&self, rank: u32) -> bool {
        rank_list(&self.options.ranks).is_none_or(|list| list.contains(rank))
    }

    fn conclusion(&self) -> Option<String> {
        self.picture.conclusion(self.options.ranks.is_none())
    }

    pub fn answer(&self) -> Answer {
        text::answer(self)
    }

    pub fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        json::write(self, out)
    }
}

fn phase_name(process: &ProcessView) -> &'static str {
    match (process.state(), process.about.phase()) {
        (State::Exited(_), _) | (_, Phase::Exited) => "exited",
        (State::Dead | State::Unmeasured, _) => "dead with no recorded end",
        _ if process.about.is_unmeasured => "running unmeasured",
        (_, Phase::Launched) => "before main, runtime not started",
        (_, Phase::Replaced) => "after exec, runtime not started",
        (_, Phase::RuntimeStarting) => "runtime starting",
        (_, Phase::BeforeMain) => "before main",
        (_, Phase::WaitingForDebugger) => "waiting for a debugger",
        (_, Phase::Running) => "running",
    }
}

/// `0.4 s`, `41 s`, `12 min`, `3.5 h`
fn span(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e9 {
        seconds @ ..9.95 => format!("{seconds:.1} s"),
        seconds @ ..180.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds @ ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        seconds => format!("{:.0} days", seconds / 86_400.0),
    }
}
