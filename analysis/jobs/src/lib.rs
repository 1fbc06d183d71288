//! Many jobs at once: finds those under a root, keeps a summary of each, and adds them up.

mod archive;
mod page;
mod search;
mod summary;
mod tables;

use std::path::Path;

use anyhow::Result;
use hpprof_model::{Progress, SearchPaths};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use archive::Archive;
pub use page::page;
pub use summary::JobSummary;
pub use tables::{Grouping, answer};

pub struct Jobs {
    /// In order of starting.
    pub summaries: Vec<JobSummary>,
    pub skipped: Vec<Skipped>,
    /// What is wrong with the root, or with the file of summaries.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub directory: String,
    pub reason: String,
}

impl Skipped {
    fn new(directory: &Path, reason: impl ToString) -> Self {
        Self {
            directory: directory.to_string_lossy().into_owned(),
            reason: reason.to_string(),
        }
    }
}

impl Jobs {
    /// Reads only the jobs that have no summary yet, and keeps the summaries of those that have ended.
    pub fn under(root: &Path, search: &SearchPaths, progress: Progress) -> Result<Self> {
        let (found, mut skipped) = search::jobs_under(root)?;
        let mut warnings = Vec::from_iter(search::warning_about(root));
        let (archive, stored) = Archive::open(root, &mut warnings);
        let mut known: FxHashMap<_, _> = (stored.into_iter())
            .map(|summary| ((summary.directory.clone(), summary.id.clone()), summary))
            .collect();

        let is_news = |job: &&search::FoundJob| {
            let summary = known.get(&(job.name(), job.id.clone()));
            summary.is_none_or(|summary| job.has_grown_since(summary))
        };
        let news = found.iter().filter(is_news).collect_vec();
        let progress = progress("Summarising jobs", news.len());
        let summarise = |job: &&search::FoundJob| {
            let summary = JobSummary::of(job, search);
            progress();
            summary.map_err(|error| Skipped::new(&job.directory, format!("{error:#}")))
        };
        // Each job is read on every core, so few are in memory at once.
        let mut is_stored = Ok(());
        for some in news.chunks(rayon::current_num_threads()) {
            let outcomes = some.par_iter().map(summarise);
            let (made, damaged): (Vec<_>, Vec<_>) =
                outcomes.partition_map(|it| it.map_or_else(Either::Right, Either::Left));
            skipped.extend(damaged);
            for summary in made {
                if summary.has_ended() {
                    is_stored = is_stored.and_then(|()| archive.add(&summary));
                }
                known.insert((summary.directory.clone(), summary.id.clone()), summary);
            }
        }
        if let Err(error) = is_stored {
            warnings.push(format!(
                "summaries cannot be kept in {}: {error}; do not delete the measurements",
                root.display()
            ));
        }
        let mut summaries = known.into_values().collect_vec();
        summaries.sort_by(|a, b| (a.started_ns, &a.directory).cmp(&(b.started_ns, &b.directory)));
        skipped.sort_by(|a, b| a.directory.cmp(&b.directory));
        Ok(Self {
            summaries,
            skipped,
            warnings,
        })
    }
}
