//! HPCToolkit's database, version 4, as its `doc/FORMATS.md` specifies it.

mod bytes;
mod cct_db;
mod contexts;
mod meta_db;
mod metrics;
mod profile_db;
mod sources;
mod trace_db;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpprof_model::{Detail, Job};

use super::portions::for_each_process;
use super::timeline;
use crate::Style;
use contexts::Contexts;
use metrics::Metrics;
use profile_db::ProfileDb;
use trace_db::TraceDb;

pub fn default_folder(job: &Job) -> PathBuf {
    format!(
        "hpctoolkit-{}-database",
        super::program(super::command(job))
    )
    .into()
}

/// Builds the directory under another name, so that it is whole when it appears.
pub fn write(job: &Job, style: Style, folder: &Path) -> Result<()> {
    let is_free =
        !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        is_free,
        "{} exists already; remove it, or name a new or empty directory with -o",
        folder.display()
    );
    let build = || -> Result<()> {
        let folder = folder
            .canonicalize()
            .or_else(|_| std::path::absolute(folder))?;
        let draft = tempfile::Builder::new()
            .prefix(".hpprof-")
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(folder.parent().unwrap_or(&folder))?;
        fill(job, style, draft.path())?;
        Ok(fs::rename(draft.path(), folder)?)
    };
    build().with_context(|| format!("cannot write {}", folder.display()))
}

fn fill(job: &Job, style: Style, folder: &Path) -> Result<()> {
    let metrics = Metrics::of(job);
    let contexts = Contexts::of(job, style.folding);
    let files = sources::copy(job, &contexts, folder)?;
    fs::write(
        folder.join("meta.db"),
        meta_db::build(job, &metrics, &contexts, &files, style.full_names),
    )?;
    fs::create_dir(folder.join("metrics"))?;
    fs::write(folder.join("metrics/default.yaml"), metrics.taxonomy())?;

    let profile_path = folder.join("profile.db");
    let mut profiles = ProfileDb::create(&profile_path, &contexts, &metrics)?;
    let traces = timeline::is_traced(job).then(|| TraceDb::create(&folder.join("trace.db")));
    let mut traces = traces.transpose()?;
    for_each_process(job, Detail::WithTraces, |process, threads| {
        for (thread, profile) in threads {
            let stands_for_rank =
                thread.number == 0 && process.rank.is_some() && !process.is_helper;
            if profile.costs.is_empty() && !stands_for_rank {
                continue;
            }
            let index = profiles.add(process, thread, &profile.costs)?;
            if let Some(traces) = &mut traces {
                traces.add(
                    index,
                    &timeline::stretches(job, thread, &profile),
                    &contexts,
                )?;
            }
        }
        Ok(())
    })?;
    traces.map(TraceDb::finish).transpose()?;
    let written = profiles.finish()?;
    cct_db::write(
        &folder.join("cct.db"),
        &profile_path,
        &written,
        metrics.id_count(),
    )
}
