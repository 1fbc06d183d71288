//! Gets from the copiers on other nodes what only they can see: fresh profiles, and blocked threads.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use hpprof_model::State;
use hprun_profile::wall_clock_ns;
use hprun_remote::SavedSnapshots;
use hprun_settings::copier::{SNAPSHOTS_PREFIX, STATUS_REQUEST_FILE, status_poll_interval};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::snapshot::ProfileSnapshot;
use super::{LEAST_STAY_NS, SECOND};

/// What a copier may take to answer, once it has seen the request.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long an answer is good for, whatever the skew between the nodes' clocks.
const ANSWER_LIFE_NS: u64 = 20 * SECOND;

/// `reread` reads a process's file again.
pub fn consult(
    folder: &Path,
    processes: &mut [ProfileSnapshot],
    reread: impl Fn(&ProfileSnapshot) -> Option<ProfileSnapshot> + Sync,
) {
    let read = |node: &str| SavedSnapshots::read(&folder.join(format!("{SNAPSHOTS_PREFIX}{node}")));
    let nodes = |test: fn(&ProfileSnapshot) -> bool| {
        let chosen = processes.iter().filter(|it| test(it));
        chosen
            .map(|it| it.process.node.clone())
            .unique()
            .collect_vec()
    };
    let mut awaited = nodes(is_being_copied);
    let request = (!awaited.is_empty())
        .then(|| leave_request(folder).ok())
        .flatten();
    if let Some(request) = request {
        let sizes = processes
            .iter()
            .filter_map(|it| it.process.facts.world_size);
        let deadline = Instant::now() + status_poll_interval(sizes.max().unwrap_or(1)) + PATIENCE;
        while !awaited.is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(100));
            // Opening the directory makes an NFS client ask the server.
            drop(File::open(folder));
            awaited.retain(|node| read(node).request < request);
        }
    }

    let is_out_of_sight = |it: &ProfileSnapshot| {
        is_being_copied(it) || matches!(it.process.facts.state, State::Dead | State::Unmeasured)
    };
    let saved: FxHashMap<_, _> = (nodes(is_out_of_sight).into_par_iter())
        .map(|node| (node.clone(), read(&node)))
        .collect();
    let others = processes.par_iter_mut().filter(|it| is_out_of_sight(it));
    others.for_each(|snapshot| {
        let saved = &saved[&snapshot.process.node];
        let is_answered = request.is_some_and(|request| saved.request >= request);
        if is_answered && let Some(again) = reread(snapshot) {
            *snapshot = again;
        }
        let is_live = is_being_copied(snapshot);
        let process = &mut snapshot.process;
        if is_live && (is_answered || request.is_none()) {
            let interval_ns = u64::from(process.facts.write_interval_ms.unwrap_or(0)) * 1_000_000;
            process.seen_ns = process.facts.last_seen_ns;
            process.current_until_ns = Some(match is_answered {
                true => wall_clock_ns() + ANSWER_LIFE_NS,
                // We could not ask, and the latest copy is all that there is.
                false => process.seen_ns + interval_ns + 2 * SECOND,
            });
        }
        let look = saved.processes.iter().find(|look| {
            let has_run_since = process.last_sample_ns > Some(look.time_ns + LEAST_STAY_NS);
            look.pid == process.facts.pid
                && look.time_ns > process.image_started_ns
                && (is_answered || !has_run_since)
        });
        let is_wanted = process.current_until_ns.is_some() || process.facts.state == State::Dead;
        if let Some(look) = look.filter(|_| is_wanted) {
            snapshot.add_live(look.clone());
        }
    });
}

fn is_being_copied(snapshot: &ProfileSnapshot) -> bool {
    let facts = &snapshot.process.facts;
    facts.state == State::Unknown && facts.write_interval_ms.is_some()
}

/// Returns its number, which is above that of any earlier one.
fn leave_request(folder: &Path) -> io::Result<u64> {
    let path = folder.join(STATUS_REQUEST_FILE);
    let earlier = path
        .is_file()
        .then(|| fs::read_to_string(&path).ok())
        .flatten();
    let earlier = earlier.and_then(|text| text.trim().parse::<u64>().ok());
    let number = wall_clock_ns().max(earlier.unwrap_or(0).saturating_add(1));
    // Root may ask too, and the job's owner must be able to read it.
    let mut draft = tempfile::Builder::new();
    draft
        .prefix(STATUS_REQUEST_FILE)
        .permissions(Permissions::from_mode(0o644));
    let mut file = draft.tempfile_in(folder)?;
    write!(file, "{number}")?;
    file.into_temp_path().persist(path)?;
    Ok(number)
}
