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

/// Where `hprun --env` puts jobs. Deeper levels are for those who sort them further.
const JOBS_LEVEL: u32 = 2;
const MOST_LEVELS: u32 = 5;
const STICKY: u32 = 0o1000;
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
        entries.filter(|entry| is_profile(&entry.path())).count()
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
    let outcomes = visit(root, PathBuf::new(), 0).into_iter();
    Ok(outcomes.partition_map(|it| it.map_or_else(Either::Right, Either::Left)))
}

fn visit(root: &Path, relative: PathBuf, level: u32) -> Vec<Result<FoundJob, Skipped>> {
    let directory = root.join(&relative);
    let job = read_id(&directory).and_then(|id| Ok((id, directory.metadata()?)));
    let is_absent = job
        .as_ref()
        .is_err_and(|it| it.kind() == ErrorKind::NotFound);
    let mut found = Vec::from_iter(match job {
        // Anyone may have put a job's files straight into a root that all users share.
        Ok((_, status)) if level == 0 && status.mode() & STICKY != 0 => None,
        Ok((id, status)) => Some(Ok(FoundJob {
            directory: directory.clone(),
            relative: relative.clone(),
            id,
            owner: status.uid(),
            changed_ns: (status.mtime() as u64).wrapping_mul(1_000_000_000)
                ^ status.mtime_nsec() as u64,
        })),
        // Other users' directories are closed to all but root.
        Err(error) if is_absent || error.kind() == ErrorKind::PermissionDenied => None,
        Err(error) => Some(Err(Skipped::new(
            &directory,
            format!("{JOB_FILE}: {error}"),
        ))),
    });
    // A job's own directory can be very large, and holds no other unless it is near the root.
    if level < MOST_LEVELS && (is_absent || level < JOBS_LEVEL) {
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        // This follows no symbolic link.
        let (inner, files): (Vec<_>, Vec<_>) =
            entries.partition(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        if is_absent && files.iter().any(|entry| is_profile(&entry.path())) {
            found.push(Err(Skipped::new(
                &directory,
                format!("its {JOB_FILE} is missing"),
            )));
        }
        let visit = |it: &fs::DirEntry| visit(root, relative.join(it.file_name()), level + 1);
        found.par_extend(inner.par_iter().flat_map_iter(visit));
    }
    found
}

fn is_profile(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == FILE_EXTENSION)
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
    let status = root.metadata().ok()?;
    let (is_shared, is_sticky) = (status.mode() & 0o002 != 0, status.mode() & STICKY != 0);
    let is_a_users = status.uid() != 0 && uzers::get_effective_uid() == 0;
    let fault = match (is_shared, is_sticky, is_a_users) {
        (true, false, _) => "lacks the sticky bit, so only its owner's jobs are measured",
        (true, true, true) => "belongs to a user, who can remove the others' jobs",
        (false, _, true) => "belongs to a user, and others' jobs cannot be written to it",
        _ => return None,
    };
    let root = root.display();
    Some(format!(
        "{root} {fault}; for all users, root must own it, with mode 1777"
    ))
}
