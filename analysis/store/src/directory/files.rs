//! Finding the profiles that a path names.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hprun_profile::{FILE_EXTENSION, Identity, Process, is_pack, pack_members};
use hprun_settings::copier::{Address, JOB_FILE, Request};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub struct ProfileFiles {
    pub folder: PathBuf,
    /// Sorted, and never empty. A profile in a pack is `PACK/OFFSET`.
    pub names: Vec<PathBuf>,
}

impl ProfileFiles {
    /// `path` is a measurement directory, or one process's file.
    pub fn list(path: &Path) -> Result<Self> {
        let cannot_read = || {
            format!(
                "cannot read {} (give the directory that hprun named when the job started)",
                path.display()
            )
        };
        if !fs::metadata(path).with_context(cannot_read)?.is_dir() {
            let folder = path.parent().unwrap_or(path).to_owned();
            await_copier(&folder);
            let names = unpacked(&folder, path.file_name().into_iter().map(PathBuf::from));
            return Ok(Self { folder, names });
        }
        await_copier(path);
        let (names, entries): (Vec<_>, Vec<_>) = entries(path)
            .with_context(cannot_read)?
            .into_iter()
            .partition(|name| is_profile(name));
        if names.is_empty() {
            ensure!(
                !path.join(JOB_FILE).exists(),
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
                    "{} holds no profile (*.{FILE_EXTENSION}); give the directory that hprun named when the job started",
                    path.display()
                ),
                inner => bail!(
                    "{} holds no profile itself; give one of the directories inside it: {inner}",
                    path.display()
                ),
            }
        }
        Ok(Self {
            folder: path.to_owned(),
            names: without_copies(path, unpacked(path, names)),
        })
    }
}

/// Replaces each pack by its profiles. One that has none stays, to be named as damaged.
fn unpacked(folder: &Path, names: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let unpack = |name: PathBuf| {
        let offsets = is_pack(&name).then(|| pack_members(&folder.join(&name)));
        match offsets.and_then(Result::ok).filter(|it| !it.is_empty()) {
            Some(offsets) => offsets.iter().map(|at| name.join(at.to_string())).collect(),
            None => vec![name],
        }
    };
    names.into_iter().flat_map(unpack).collect()
}

/// If the job's copier runs on this node, it has newer samples than the files.
fn await_copier(folder: &Path) {
    let job_file = folder.join(JOB_FILE);
    if let Some(Ok(record)) = job_file.is_file().then(|| fs::read(job_file)) {
        let copier = Address::of(&record, Identity::of_this_process().pid_namespace);
        let _ = copier.ask(Request::Flush, [b"", b""], &mut []);
    }
}

/// Of several files of one process, keeps the one that has most of it.
fn without_copies(folder: &Path, names: Vec<PathBuf>) -> Vec<PathBuf> {
    let describe = |name: &PathBuf| {
        let it = Process::read_header(&folder.join(name)).ok()?;
        Some((
            it.experiment,
            it.identity,
            it.started_ns,
            it.rank.map(|it| it.rank),
        ))
    };
    let headers: Vec<_> = names.par_iter().map(describe).collect();
    let mut best = FxHashMap::default();
    let mut is_kept = vec![true; names.len()];
    for (index, header) in headers.iter().enumerate() {
        let Some(process) = header else { continue };
        let Some(other) = best.insert(process, index) else {
            continue;
        };
        // A mapped file's header does not change with each sample.
        let worth = |index: usize| {
            let whole = Process::read(&folder.join(&names[index])).ok();
            let news = whole.map(|it| (it.damage.is_none(), it.has_ended, it.last_seen_ns));
            (news, Reverse(names[index].as_os_str().len()))
        };
        let [lesser, greater] = match worth(index) > worth(other) {
            true => [other, index],
            false => [index, other],
        };
        is_kept[lesser] = false;
        best.insert(process, greater);
    }
    let kept = names.into_iter().zip(is_kept);
    kept.filter_map(|(name, is_kept)| is_kept.then_some(name))
        .collect()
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
