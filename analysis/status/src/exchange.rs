//! Carries what `status` saw on one node to `status` on another, through notes in the directory.
//!
//! A note is an ordinary file that is closed and then renamed, so NFS shows it whole and at once.

use std::fs;
use std::io::{self, BufWriter};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use hprun_settings::LAUNCHERS;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::job::{JobView, this_node};
use super::view::ProcessView;
use hpprof_model::State;

const PREFIX: &str = ".status-";
/// How long the first copy under a launcher waits for the others.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// A note that is older than ours by less than this comes from the same launch.
const SAME_LAUNCH: Duration = Duration::from_secs(2);

/// This copy's role, when a launcher has started several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LaunchRole {
    Alone,
    /// Waits for the notes of so many copies at most, and prints.
    Reporter {
        copies: usize,
    },
    /// Looks at its own node and leaves a note.
    Scout,
}

impl LaunchRole {
    pub fn of_this_process() -> Self {
        let variables: FxHashMap<_, _> = std::env::vars_os().collect();
        let lookup = |name: &str| {
            variables
                .get(std::ffi::OsStr::new(name))
                .map(|it| it.as_bytes())
        };
        let rank = LAUNCHERS.iter().find_map(|launcher| launcher.rank(&lookup));
        // A measured rank that runs `status` itself has passed on variables that are not meant for us.
        match rank.filter(|rank| rank.size != Some(1) && lookup("HPRUN_FOLDER").is_none()) {
            None => Self::Alone,
            Some(rank) if rank.rank == 0 => Self::Reporter {
                copies: rank.size.map_or(usize::MAX, |size| size as usize),
            },
            Some(_) => Self::Scout,
        }
    }
}

fn note_path(folder: &Path, node: &str) -> PathBuf {
    folder.join(format!("{PREFIX}{node}"))
}

/// Adds what earlier looks, here or on other nodes, have seen.
pub fn read_notes(job: &mut JobView, is_wanted: impl Fn(&str) -> bool) {
    let nodes = job.processes.iter().map(|process| &process.about.node);
    let nodes = nodes.unique().filter(|node| is_wanted(node)).collect_vec();
    let mut noted: FxHashMap<_, _> = (nodes.into_par_iter())
        .flat_map_iter(|node| read_note(&note_path(&job.folder, node)))
        .map(|view| (identity(&view), view))
        .collect();
    for process in &mut job.processes {
        if let Some(earlier) = noted.remove(&identity(process)) {
            process.learn_from(earlier);
        }
    }
}

fn identity(view: &ProcessView) -> (String, u64) {
    (view.about.facts.file.clone(), view.about.facts.started_ns)
}

/// A note that is damaged, or from another version, is as good as none.
fn read_note(path: &Path) -> Vec<ProcessView> {
    let bytes = path.is_file().then(|| fs::read(path).ok()).flatten();
    let views = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    views.unwrap_or_default()
}

/// Returns the time that the file system gave the note, which needs no agreement between clocks.
pub fn leave_note(job: &JobView) -> io::Result<SystemTime> {
    let here = this_node();
    let path = note_path(&job.folder, &here);
    let ours = (job.processes.iter())
        .filter(|it| it.about.node == here && !matches!(it.state(), State::Exited(_)))
        .collect_vec();
    // A look at some ranks keeps what is known of the others.
    let seen: rustc_hash::FxHashSet<_> = job
        .processes
        .iter()
        .map(|it| &it.about.facts.file)
        .collect();
    let earlier = read_note(&path);
    let kept = earlier
        .iter()
        .filter(|it| !seen.contains(&it.about.facts.file));
    let file = tempfile::Builder::new()
        .prefix(PREFIX)
        .tempfile_in(&job.folder)?;
    let mut out = BufWriter::new(file);
    serde_json::to_writer(&mut out, &kept.chain(ours).collect_vec())?;
    out.into_inner()?.into_temp_path().persist(&path)?;
    path.metadata()?.modified()
}

/// Waits until each node that we cannot see has left a note, or all `copies` have.
pub fn await_notes(job: &JobView, ours: SystemTime, copies: usize) {
    let unseen = job
        .processes
        .iter()
        .filter(|it| it.state() == State::Unknown);
    let nodes = unseen.map(|process| &process.about.node).unique();
    let mut awaited = nodes.map(|node| note_path(&job.folder, node)).collect_vec();
    let beyond_reach = awaited.len().saturating_sub(copies - 1);
    let started = Instant::now();
    loop {
        // Opening a directory or a file makes an NFS client ask the server.
        drop(fs::read_dir(&job.folder));
        awaited.retain(|path| {
            let written = fs::File::open(path).and_then(|note| note.metadata()?.modified());
            !written.is_ok_and(|written| written + SAME_LAUNCH >= ours)
        });
        if awaited.len() <= beyond_reach || started.elapsed() > PATIENCE {
            return;
        }
        thread::sleep(Duration::from_millis(20).max(started.elapsed() / 10));
    }
}
