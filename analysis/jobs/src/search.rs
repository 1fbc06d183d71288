//! Finds the measurement directories under a root, which other users may have filled with anything.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hprun_profile::FILE_EXTENSION;
use hprun_settings::copier::JOB_FILE;
use itertools::{Either, Itertools};
use rayon::prelude::*;

use crate::{JobSummary, Skipped};

/// `hprun --env` puts jobs two levels down. The rest is for those who sort them further.
const MOST_LEVELS: u32 = 5;
const MOST_ID_BYTES: u64 = 128;

pub struct FoundJob {
    pub directory: PathBuf,
    /// Its path from the root, which may be moved.
    relative: PathBuf,
    /// Tells it from an earlier job whose directory had the same name.
    pub id: String,
    pub owner: u32,
    changed_ns: u64,
}

impl FoundJob {
    pub fn name(&self) -> String {
        self.relative.to_string_lossy().into_owned()
    }

    pub fn count_profiles(&self) -> usize {
        let entries = fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten();
        let is_profile = |path: &PathBuf| path.extension().is_some_and(|it| it == FILE_EXTENSION);
        entries.map(|it| it.path()).filter(is_profile).count()
    }

    /// A launch's script may have started another program since. Deleted files change nothing.
    pub fn has_grown_since(&self, summary: &JobSummary) -> bool {
        self.changed_ns != summary.changed_ns && self.count_profiles() > summary.files
    }

    pub fn changed_ns(&self) -> u64 {
        self.changed_ns
    }
}

pub fn jobs_under(root: &Path) -> Result<(Vec<FoundJob>, Vec<Skipped>)> {
    fs::read_dir(root).with_context(|| {
        let root = root.display();
        format!("cannot read {root} (give the directory that hprun --env was given with -o)")
    })?;
    let outcomes = visit(root, PathBuf::new(), MOST_LEVELS).into_iter();
    Ok(outcomes.partition_map(|it| it.map_or_else(Either::Right, Either::Left)))
}

fn visit(root: &Path, relative: PathBuf, levels: u32) -> Vec<Result<FoundJob, Skipped>> {
    let directory = root.join(&relative);
    let job = read_id(&directory).and_then(|id| Ok((id, directory.metadata()?)));
    match job {
        Ok((id, status)) => vec![Ok(FoundJob {
            directory,
            relative,
            id,
            owner: status.uid(),
            changed_ns: (status.mtime() as u64).wrapping_mul(1_000_000_000)
                ^ status.mtime_nsec() as u64,
        })],
        Err(error) if error.kind() == ErrorKind::NotFound && levels > 0 => {
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            // This follows no symbolic link.
            let (inner, files): (Vec<_>, Vec<_>) =
                entries.partition(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            let is_profile =
                |it: &fs::DirEntry| it.path().extension() == Some(FILE_EXTENSION.as_ref());
            let damaged = (files.iter().any(is_profile)).then(|| {
                Err(Skipped::new(
                    &directory,
                    format!("its {JOB_FILE} is missing"),
                ))
            });
            let visit =
                |entry: &fs::DirEntry| visit(root, relative.join(entry.file_name()), levels - 1);
            inner
                .par_iter()
                .flat_map_iter(visit)
                .chain(damaged)
                .collect()
        }
        // Other users' directories are closed to all but root.
        Err(error)
            if [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind()) =>
        {
            Vec::new()
        }
        Err(error) => vec![Err(Skipped::new(
            &directory,
            format!("{JOB_FILE}: {error}"),
        ))],
    }
}

fn read_id(directory: &Path) -> io::Result<String> {
    let file = open_plain(&directory.join(JOB_FILE))?;
    let mut id = Vec::new();
    file.take(MOST_ID_BYTES).read_to_end(&mut id)?;
    Ok(String::from_utf8_lossy(&id).into_owned())
}

/// Neither follows a link nor waits for a pipe.
pub fn open_plain(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    File::options().read(true).custom_flags(flags).open(path)
}

pub fn warning_about(root: &Path) -> Option<String> {
    let mode = root.metadata().ok()?.mode();
    (mode & 0o002 != 0 && mode & 0o1000 == 0).then(|| {
        format!(
            "{} lacks the sticky bit, so only its owner's jobs are measured; run chmod +t on it",
            root.display()
        )
    })
}
