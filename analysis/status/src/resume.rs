//! Releases the ranks that `hprun --debug` holds.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hprun_profile::{Liveness, Phase, Process};
use itertools::Itertools;
use rayon::prelude::*;

use hpprof_model::rank_ranges;
use hpprof_store::directory::ProfileFiles;

/// What matters of a process that has not ended.
struct Candidate {
    rank: Option<u32>,
    pid: u32,
    is_held: bool,
}

/// Says which were released.
pub fn release(path: &Path, ranks: &Option<String>) -> Result<String> {
    anyhow::ensure!(
        !hpprof_store::is_merged_file(path),
        "{} is a merged file, which cannot reach its job; give the directory that hprun wrote",
        path.display()
    );
    let ProfileFiles { folder, names } = ProfileFiles::list(path)?;
    let chosen = super::rank_list(ranks);
    let candidates: Vec<Candidate> = (names.par_iter())
        .filter_map(|name| Process::read(&folder.join(name)).ok())
        .filter(|process| process.liveness() != Liveness::Dead && was_started_to_hold(process))
        .map(|process| Candidate {
            rank: process.rank.map(|rank| rank.rank),
            pid: process.identity.pid,
            is_held: process.phase == Phase::WaitingForDebugger,
        })
        .collect();
    let number = |candidate: &Candidate| candidate.rank.unwrap_or(0);
    let is_chosen = |it: &&Candidate| chosen.is_none_or(|list| list.contains(number(it)));
    let wanted = candidates.iter().filter(is_chosen).collect_vec();
    if candidates.is_empty() {
        bail!(
            "nothing in {} is held: the job has ended, or was not started with hprun --debug",
            path.display()
        );
    }
    ensure!(
        !wanted.is_empty(),
        "none of these ranks is running; hpprof status lists those that are held"
    );

    // The runtime looks for these names. They also free a rank that has yet to reach the hold, or
    // whose profile this host sees late.
    let signs = match chosen {
        None => vec!["resume".to_owned()],
        Some(_) => wanted
            .iter()
            .map(|it| format!("resume-{}", number(it)))
            .collect(),
    };
    for sign in signs.into_iter().map(|name| folder.join(name)) {
        match File::create_new(&sign) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => drop(made.with_context(|| {
                format!(
                    "cannot create {}; run this as the job's owner",
                    sign.display()
                )
            })?),
        }
    }
    let held = wanted.into_iter().filter(|it| it.is_held).collect_vec();
    let ranks = held
        .iter()
        .filter_map(|it| it.rank)
        .sorted()
        .dedup()
        .collect_vec();
    Ok(match (&held[..], &ranks[..]) {
        ([], _) => "no process is seen waiting; one that comes to the hold will pass it".to_owned(),
        (_, []) => format!("released pid {}", held.iter().map(|it| it.pid).join(", ")),
        (_, [only]) => format!("released rank {only}"),
        _ => format!("released ranks {}", rank_ranges(ranks, 16)),
    })
}

fn was_started_to_hold(process: &Process) -> bool {
    let mut settings = process.images.iter().flat_map(|image| &image.settings);
    process.phase == Phase::WaitingForDebugger
        || settings.any(|it| {
            it.strip_prefix("HPRUN_HOLD=")
                .is_some_and(|ranks| ranks != "none")
        })
}
