//! The options of every command that reads a profile.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::warnings;
use crate::load;
use crate::model::{Job, Selection};
use crate::output::Format;
use crate::symbols::SearchPaths;

/// One profile, and how to read it.
#[derive(Clone, Debug, clap::Args)]
pub struct Input {
    /// The measurement folder, or a merged file
    #[arg(value_name = "DIR", required = true, help_heading = None::<&str>)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Reading {
    #[command(flatten)]
    pub selection: Selection,

    /// Of several jobs in one folder, read this one, counting from 1 in order of starting
    #[arg(long, value_name = "N")]
    pub job: Option<usize>,

    #[command(flatten)]
    pub search: SearchPaths,
}

/// A pattern such as `hprun-app-*` may match several runs, which are never added together.
pub fn only_path(paths: &[PathBuf]) -> Result<&Path> {
    match paths {
        [path] => Ok(path),
        paths => {
            let newest = paths
                .iter()
                .max_by_key(|path| path.metadata().and_then(|found| found.modified()).ok());
            let newest = newest.iter().map(|path| path.display()).join("");
            bail!(
                "{} profiles were named; name one (the newest is {newest}), or compare two with hpprof diff",
                paths.len()
            )
        }
    }
}

impl Input {
    pub fn path(&self) -> Result<&Path> {
        only_path(&self.paths)
    }

    /// For output that has no place for doubts: the grave ones go to standard error.
    pub fn open(&self) -> Result<Job> {
        self.open_for(Format::Csv)
    }

    pub fn open_for(&self, format: Format) -> Result<Job> {
        self.reading.open_for(self.path()?, format)
    }
}

impl Reading {
    /// Loads the job, applies the selection, and names on standard error the files that are at fault.
    pub fn open_for(&self, path: &Path, format: Format) -> Result<Job> {
        let mut job = load::open(path, self.job, &self.search)?;
        warnings::name_files(&job);
        job.select(&self.selection)?;
        if format == Format::Csv {
            warnings::say_grave_doubts(&job);
        }
        Ok(job)
    }
}
