//! Opening a measurement directory.
//!
//! The files are read in parallel and merged into one tree of addresses, a [`Gathered`]. Only then
//! is each address symbolised, once. A view that needs single threads reads their files again.

mod addresses;
pub mod facts;
mod files;
mod gather;
pub mod generated;
mod memory;
mod mpi;
mod store;
mod translate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hpprof_model::{Job, OtherJob, Progress, SearchPaths, Unread};
use itertools::Itertools;
use rayon::prelude::*;

pub use addresses::{AddressTree, Numbers};
pub use files::ProfileFiles;
pub use gather::{Gathered, Keep};
pub use store::FolderStore;

pub(crate) fn open(
    path: &Path,
    job: Option<usize>,
    search: &SearchPaths,
    progress: Progress,
) -> Result<Job> {
    let files = ProfileFiles::list(path)?;
    let (gathered, unread, other_jobs) =
        JobsFound::of(&files.folder, &files.names, Keep::Everything, progress).choose(path, job)?;
    let (mut record, store) = gathered.resolve(files.folder, search, progress);
    (record.unread, record.other_jobs) = (unread, other_jobs);
    Ok(Job::new(
        path.to_owned(),
        record,
        Box::new(store),
        search.clone(),
        progress,
    ))
}

fn is_gone(error: std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::NotFound
}

/// Some files of a directory, merged job by job.
#[derive(Default)]
pub struct JobsFound {
    pub jobs: BTreeMap<[u8; 16], Gathered>,
    pub unread: Vec<Unread>,
}

impl JobsFound {
    pub fn of(folder: &Path, names: &[PathBuf], keep: Keep, progress: Progress) -> Self {
        let progress = progress("Reading profiles", names.len());
        let share = names.len().div_ceil(rayon::current_num_threads()).max(1);
        let parts = names.par_chunks(share).map(|names| {
            let mut found = Self::default();
            for name in names {
                found.read(folder, name, keep);
                progress();
            }
            found
        });
        parts.reduce_with(Self::merge).unwrap_or_default()
    }

    fn read(&mut self, folder: &Path, name: &Path, keep: Keep) {
        let file = name.to_string_lossy().into_owned();
        match hprun_profile::Process::read(&folder.join(name)) {
            Ok(process) => self
                .jobs
                .entry(process.experiment)
                .or_insert_with(|| Gathered::new(process.experiment))
                .add(file, process, keep),
            // A brief process of a running job has moved into a pack since the directory was listed.
            Err(_) if folder.join(name).symlink_metadata().is_err_and(is_gone) => {}
            Err(error) => self.unread.push(Unread {
                file,
                reason: error.to_string(),
            }),
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.unread.extend(other.unread);
        for (experiment, gathered) in other.jobs {
            self.jobs
                .entry(experiment)
                .or_insert_with(|| Gathered::new(experiment))
                .absorb(gathered);
        }
        self
    }

    /// Without a number, the job with most processes is taken, and of several such the latest.
    pub fn choose(
        mut self,
        path: &Path,
        number: Option<usize>,
    ) -> Result<(Gathered, Vec<Unread>, Vec<OtherJob>)> {
        self.unread.sort();
        let mut jobs = self
            .jobs
            .into_values()
            .sorted_by_key(|job| job.outline.started_ns)
            .collect_vec();
        let mut described = jobs
            .iter()
            .enumerate()
            .map(|(index, job)| OtherJob {
                number: index + 1,
                ..job.outline.clone()
            })
            .collect_vec();
        let Some(largest) = described.iter().position_max_by_key(|job| job.processes) else {
            let Unread { file, reason } = self
                .unread
                .first()
                .context("the directory holds no profile")?;
            bail!(
                "nothing in {} can be read. {file}: {reason}",
                path.display()
            );
        };
        let index = number.map_or(largest, |number| number.wrapping_sub(1));
        if index >= jobs.len() {
            bail!(
                "--job must be from 1 to {}, the number of jobs in {}",
                jobs.len(),
                path.display()
            );
        }
        described.remove(index);
        Ok((jobs.swap_remove(index), self.unread, described))
    }
}
