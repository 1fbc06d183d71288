//! Finding the profiles that a path names.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hprun_profile::FILE_EXTENSION;
use itertools::Itertools;

pub struct ProfileFiles {
    pub folder: PathBuf,
    /// Sorted, and never empty.
    pub names: Vec<PathBuf>,
}

impl ProfileFiles {
    /// `path` is a measurement folder, or one process's file.
    pub fn list(path: &Path) -> Result<Self> {
        let cannot_read = || {
            format!(
                "cannot read {} (give the folder that hprun named when the job started)",
                path.display()
            )
        };
        if !fs::metadata(path).with_context(cannot_read)?.is_dir() {
            let folder = path.parent().unwrap_or(path).to_owned();
            return Ok(Self {
                folder,
                names: path.file_name().into_iter().map(PathBuf::from).collect(),
            });
        }
        let (names, entries): (Vec<_>, Vec<_>) = entries(path)
            .with_context(cannot_read)?
            .into_iter()
            .partition(|name| is_profile(name));
        if names.is_empty() {
            ensure!(
                !path.join("job.id").exists(),
                "{} holds no profile: hprun started, but no process was among the ranks that it was told to measure",
                path.display()
            );
            let inner = entries
                .iter()
                .map(|name| path.join(name))
                .filter(|inner| holds_profiles(inner));
            match inner
                .take(5)
                .map(|inner| inner.display().to_string())
                .join(", ")
            {
                inner if inner.is_empty() => bail!(
                    "{} holds no profile (*.{FILE_EXTENSION}); give the folder that hprun named when the job started",
                    path.display()
                ),
                inner => bail!(
                    "{} holds no profile itself; give one of the folders inside it: {inner}",
                    path.display()
                ),
            }
        }
        Ok(Self {
            folder: path.to_owned(),
            names,
        })
    }
}

fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut names: Vec<PathBuf> = fs::read_dir(folder)?
        .map_ok(|entry| entry.file_name().into())
        .try_collect()?;
    names.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(names)
}

fn is_profile(name: &Path) -> bool {
    name.extension()
        .is_some_and(|extension| extension == FILE_EXTENSION)
}

fn holds_profiles(folder: &Path) -> bool {
    entries(folder).is_ok_and(|names| names.iter().any(|name| is_profile(name)))
}
