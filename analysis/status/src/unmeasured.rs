//! Looks at a job that was started without `hprun`, by sampling it from outside for a moment.

use std::fs;
use std::io::{self, BufWriter};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use hprun_remote::{OutsideProfile, Plan, Purpose, Target, find_targets, record};
use hprun_settings::{Event, EventKind, Events, LAUNCHERS, Rate};
use itertools::Itertools;

use super::exchange::{LaunchRole, PATIENCE};
use super::job::{JobFilter, JobView};
use super::view::ProcessView;
use super::{Options, SECOND, rank_list};

/// Well beyond the least stay that counts, even for a rank that has to share its CPU.
const GLANCE: Duration = Duration::from_millis(900);

/// As the user named it.
pub struct UnmeasuredJob {
    pub pids: Vec<u32>,
    pub slurm_job: Option<String>,
}

impl UnmeasuredJob {
    pub fn look(&self, options: &Options, role: LaunchRole, warn: fn(&str)) -> Result<JobView> {
        let is_alone = role == LaunchRole::Alone;
        let targets = find_targets(&self.pids, self.slurm_job.as_deref(), !is_alone);
        let mut job = glance(&targets.map_err(|why| anyhow!(why))?, options)?;
        job.is_unmeasured = true;
        job.folder = match &self.slurm_job {
            Some(number) => format!("Slurm job {number}").into(),
            None => format!("pid {}", self.pids.iter().join(",")).into(),
        };
        match role {
            LaunchRole::Alone => {}
            LaunchRole::Scout => {
                leave_note(&job)
                    .context("cannot tell the first copy through the working directory")?;
                return Ok(job);
            }
            LaunchRole::Reporter { copies } => collect_notes(&mut job, copies, warn),
        }
        ensure!(
            !job.processes.is_empty(),
            "none of these processes was found; check the numbers, the nodes and --ranks"
        );
        Ok(job)
    }
}

fn glance(targets: &[Target], options: &Options) -> Result<JobView> {
    if targets.is_empty() {
        return Ok(JobView::default());
    }
    let unwritable = "cannot write temporary files; set TMPDIR to a directory that has room";
    let folder = tempfile::tempdir().context(unwritable)?;
    let mut events = Events::default();
    events.push(Event {
        name: "CPUTIME",
        requested: None,
        kind: EventKind::CpuTime,
        rate: Rate::Frequency(200),
        slows_down: false,
    });
    let plan = Plan {
        purpose: Purpose::Glance,
        events,
        selection: None,
        traced: false,
        size_limit: 64 << 20,
        folder: std::path::absolute(folder.path())?,
        experiment: [1; 16],
    };
    let create = |target: &Target| OutsideProfile::create(target.clone(), &plan);
    let profiles = targets.iter().map(create).collect::<io::Result<Vec<_>>>();
    let mut started = None;
    record(&profiles.context(unwritable)?, &plan, || {
        started.get_or_insert_with(Instant::now).elapsed() >= GLANCE
    });
    let filter = JobFilter {
        job: None,
        ranks: rank_list(&options.ranks),
        only_this_node: true,
        may_stop: options.stop,
        search: &options.search,
        progress: options.progress,
    };
    let mut job = JobView::of(folder.path(), &filter)?;
    for facts in job.processes.iter_mut().map(|it| &mut it.about.facts) {
        if let Some(target) = targets.iter().find(|it| it.pid == facts.pid) {
            facts.started_ns = hprun_profile::wall_clock_ns().saturating_sub(target.age_ns());
        }
    }
    Ok(job)
}

/// There is no measurement directory, so the copies of one launch meet in the working directory.
/// `None` stands for this copy.
fn note_path(copy: Option<usize>) -> PathBuf {
    let variables = std::env::vars_os().collect_vec();
    let lookup = |name: &str| {
        let found = variables.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_bytes())
    };
    let ours = |it: &hprun_settings::Launcher| {
        Some((it.key_hash(&lookup).value(), it.rank(&lookup)?.rank))
    };
    let (key, rank) = LAUNCHERS.iter().find_map(ours).unwrap_or_default();
    format!(
        ".hpprof-status-{key:016x}-{}",
        copy.unwrap_or(rank as usize)
    )
    .into()
}

fn leave_note(job: &JobView) -> io::Result<()> {
    let mut out = BufWriter::new(tempfile::NamedTempFile::new_in(".")?);
    serde_json::to_writer(&mut out, &job.processes)?;
    Ok(out
        .into_inner()?
        .into_temp_path()
        .persist(note_path(None))?)
}

fn collect_notes(job: &mut JobView, copies: usize, warn: fn(&str)) {
    if copies == usize::MAX {
        return warn(
            "the launcher does not say how many copies it started, so only this node is shown",
        );
    }
    let mut awaited = (1..copies).map(|copy| note_path(Some(copy))).collect_vec();
    let started = Instant::now();
    // One that an earlier launch left behind says nothing of the present.
    let oldest_ns = hprun_profile::wall_clock_ns() - 10 * SECOND;
    while !awaited.is_empty() && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20).max(started.elapsed() / 10));
        // Opening the directory makes an NFS client ask the server.
        drop(fs::read_dir("."));
        awaited.retain(|path| {
            let Ok(bytes) = fs::read(path) else {
                return true;
            };
            let _ = fs::remove_file(path);
            let views: Vec<ProcessView> = serde_json::from_slice(&bytes).unwrap_or_default();
            let is_old = views.iter().any(|it| it.about.seen_ns < oldest_ns);
            job.processes.extend(views.into_iter().filter(|_| !is_old));
            is_old
        });
    }
    if !awaited.is_empty() {
        warn(&format!(
            "{} of the copies did not answer; start them in a directory that all nodes share",
            awaited.len()
        ));
    }
    let views = std::mem::take(&mut job.processes).into_iter();
    let views = views.unique_by(|it| (it.about.node.clone(), it.about.facts.pid));
    job.processes = views.collect();
    job.looked_ns = hprun_profile::wall_clock_ns();
}
