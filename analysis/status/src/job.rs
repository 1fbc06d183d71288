//! Reads a directory, looks at the processes that live on this host, and names where each is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hprun_profile::{Identity, Phase, Process};
use hprun_settings::RankList;
use itertools::{Either, Itertools};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::position::Names;
use super::snapshot::ProfileSnapshot;
use super::view::ProcessView;
use hpprof_model::SearchPaths;
use hpprof_model::{Found, Progress, State, Unread};
use hpprof_store::directory::ProfileFiles;

#[derive(Default)]
pub struct JobView {
    /// Or, for a job that has none, the words by which the user named it.
    pub folder: PathBuf,
    /// It was started without `hprun`.
    pub is_unmeasured: bool,
    pub processes: Vec<ProcessView>,
    /// When the looking was over. Ages count from here, however long the naming takes.
    pub looked_ns: u64,
    pub unread: Vec<Unread>,
    /// Jobs in the directory that were left out.
    pub other_jobs: usize,
    /// The events that were sampled.
    pub events: Vec<String>,
    /// Binaries that are gone or have changed, so that their functions have no names.
    pub lost_binaries: Vec<PathBuf>,
}

pub struct JobFilter<'a> {
    pub job: Option<usize>,
    pub ranks: Option<RankList<'a>>,
    pub only_this_node: bool,
    pub may_stop: bool,
    pub search: &'a SearchPaths,
    pub progress: Progress,
}

impl JobFilter<'_> {
    pub fn includes(&self, process: &hpprof_model::Process) -> bool {
        let rank = process.rank.map_or(0, |rank| rank.number);
        self.ranks.is_none_or(|list| list.contains(rank))
    }
}

pub fn this_node() -> String {
    Identity::of_this_process().node().to_string()
}

impl JobView {
    pub fn has_ended(&self) -> bool {
        self.processes.iter().all(ProcessView::has_ended)
    }

    pub fn of(path: &Path, filter: &JobFilter) -> Result<Self> {
        let ProfileFiles { folder, mut names } = ProfileFiles::list(path)?;
        if filter.only_this_node {
            let here = Some(this_node());
            names.retain(|name| node_in_header(&folder.join(name)) == here);
        }
        let read = |name: &Path| {
            let found = Process::read(&folder.join(name)).map_err(|error| Unread {
                file: name.to_string_lossy().into_owned(),
                reason: error.to_string(),
            })?;
            let metrics = found.images.iter().flat_map(|image| &image.metrics);
            let events = metrics.map(|it| it.event().to_owned()).collect_vec();
            Ok((ProfileSnapshot::of_file(&folder, name, &found), events))
        };
        let progress = (filter.progress)("Reading profiles", names.len());
        let (found, unread): (Vec<_>, Vec<Unread>) = (names.par_iter())
            .inspect(|_| progress())
            .partition_map(|name| read(name).map_or_else(Either::Right, Either::Left));
        drop(progress);
        if let (true, Some(Unread { file, reason })) = (found.is_empty(), unread.first()) {
            anyhow::bail!(
                "nothing in {} can be read. {file}: {reason}",
                path.display()
            );
        }
        let (snapshots, events): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let (mut snapshots, other_jobs) = choose_job(snapshots, filter.job)?;
        snapshots.retain(|it| filter.includes(&it.process.facts));
        drop_former_programs(&mut snapshots);

        let is_here =
            |snapshot: &&mut ProfileSnapshot| snapshot.process.facts.state == State::Running;
        let here = snapshots.iter_mut().filter(is_here).collect_vec();
        let pids = here.iter().map(|it| it.process.facts.pid).collect_vec();
        let options = hprun_remote::Options {
            probes_running: true,
            may_stop: filter.may_stop,
        };
        let looks = hprun_remote::snapshot(&pids, options);
        (here, looks).into_par_iter().for_each(|(snapshot, live)| {
            // It has gone on meanwhile, and may have ended.
            if let Ok((again, _)) = read(Path::new(&snapshot.process.facts.file)) {
                *snapshot = again;
            }
            if let Some(live) = live.filter(|_| is_here(&snapshot)) {
                snapshot.add_live(live);
            }
        });

        if !filter.only_this_node {
            let reread =
                |it: &ProfileSnapshot| Some(read(Path::new(&it.process.facts.file)).ok()?.0);
            super::copiers::consult(&folder, &mut snapshots, reread);
        }

        let looked_ns = hprun_profile::wall_clock_ns();
        let names = Names::of(&mut snapshots, filter.search, filter.progress);
        let lost = names.symbols.modules.iter().filter(|module| {
            matches!(module.found, Found::Changed | Found::Missing)
                && !module.key.build_id.is_empty()
        });
        Ok(Self {
            lost_binaries: lost.map(|module| module.key.path.clone()).collect(),
            processes: (snapshots.into_par_iter())
                .map(|snapshot| ProcessView::of(snapshot, &names))
                .collect(),
            events: events.into_iter().flatten().unique().collect(),
            folder,
            is_unmeasured: false,
            looked_ns,
            unread,
            other_jobs,
        })
    }
}

/// A process that has become a static program has a second profile, which speaks for it.
fn drop_former_programs(snapshots: &mut Vec<ProfileSnapshot>) {
    let key = |it: &ProfileSnapshot| (it.process.node.clone(), it.process.facts.pid);
    let watched = (snapshots.iter()).filter(|it| it.process.facts.is_sampled_from_outside);
    let watched: FxHashSet<_> = watched.map(key).collect();
    snapshots.retain(|it| it.process.phase() != Phase::Replaced || !watched.contains(&key(it)));
}

/// Spares the file system, when every node of a large job looks for its own processes.
fn node_in_header(path: &Path) -> Option<String> {
    Some(Process::read_header(path).ok()?.identity.node().to_string())
}

/// The latest job unless one is asked for, and the number of others.
fn choose_job(
    snapshots: Vec<ProfileSnapshot>,
    number: Option<usize>,
) -> Result<(Vec<ProfileSnapshot>, usize)> {
    let jobs = (snapshots.into_iter()).into_group_map_by(|snapshot| snapshot.process.experiment);
    let mut jobs = jobs.into_values().collect_vec();
    jobs.sort_by_cached_key(|job| job.iter().map(|it| it.process.facts.started_ns).min());
    let count = jobs.len();
    let chosen = match number {
        None => jobs.pop().unwrap_or_default(),
        Some(number) => (jobs.into_iter().nth(number.wrapping_sub(1))).with_context(|| {
            format!("--job must be from 1 to {count}, the number of jobs in the directory")
        })?,
    };
    Ok((chosen, count.saturating_sub(1)))
}
