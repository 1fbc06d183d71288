//! Where a [`Job`] comes from: a measurement [`directory`] or a [`merged`] file.

mod arrange;
pub mod directory;
pub mod merged;

use std::path::Path;

use anyhow::Result;
use hpprof_model::{Job, Progress, SearchPaths};

pub use arrange::Extent;
pub use merged::is_merged_file;

/// Loads the whole of one job. `job` chooses among several in one directory, counting from 1.
pub fn open(
    path: &Path,
    job: Option<usize>,
    search: &SearchPaths,
    progress: Progress,
) -> Result<Job> {
    if is_merged_file(path) {
        merged::open(path, job, search, progress)
    } else {
        directory::open(path, job, search, progress)
    }
}
