//! Merging a whole directory in two passes, alone or under MPI.
//!
//! The first pass finds the job's tree and keeps nothing of any process. The second writes each
//! process's values on that tree. Each rank reads a run of whole groups, so the file is the same
//! for any number of ranks and cores.

use std::io::{BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hpprof_model::{Detail, OtherJob, Totals, Unread};
use hpprof_store::directory::{Gathered, JobsFound, Keep, ProfileFiles, facts};
use hpprof_store::merged::write::{self, Body, FileOutcome, Written};
use hpprof_store::merged::{Catalog, GROUP_FILES};

use super::target::Target;
use super::{Arguments, Communicator};
use crate::{Build, terminal};

const PIECE_BYTES: u64 = 16 << 20;

/// Gives a result on rank 0 alone.
pub fn merge(
    ranks: &dyn Communicator,
    input: &Path,
    output: &Path,
    arguments: &Arguments,
    build: Build,
) -> Result<Option<Written>> {
    if ranks.rank() > 0 {
        return ranks.or_abort(follow(ranks, output)).map(|()| None);
    }
    // Twice the others wait to hear whether to go on, so that a refusal ends them quietly.
    let opened =
        ProfileFiles::list(input).and_then(|files| Ok((files, Target::create(output, input)?)));
    ranks.announce(&opened.is_ok());
    let (files, target) = opened?;
    let files = hand_out(ranks, files);

    let found = ranks
        .or_abort(find_jobs(ranks, &files))?
        .unwrap_or_default();
    let chosen = found.choose(input, arguments.input.reading.job);
    ranks.announce(&chosen.is_ok());
    let (job, _, other_jobs) = chosen?;
    let job = job.in_lasting_order();
    ranks.announce(&job);

    let written = target.fill(|out| lead(ranks, &files, &job, other_jobs, arguments, build, out));
    ranks.or_abort(written).map(Some)
}

/// Sends the others their files, and gives rank 0's own.
fn hand_out(ranks: &dyn Communicator, mut files: ProfileFiles) -> ProfileFiles {
    let groups = files.names.len().div_ceil(GROUP_FILES);
    for rank in (1..ranks.size()).rev() {
        let first = (groups * rank).div_ceil(ranks.size()) * GROUP_FILES;
        let names = files.names.split_off(first.min(files.names.len()));
        ranks.send_value(
            rank,
            &ProfileFiles {
                folder: files.folder.clone(),
                names,
            },
        );
    }
    files
}

fn find_jobs(ranks: &dyn Communicator, files: &ProfileFiles) -> Result<Option<JobsFound>> {
    ranks.reduce(
        JobsFound::of(&files.folder, &files.names, Keep::Tree, terminal::progress),
        JobsFound::merge,
    )
}

fn lead(
    ranks: &dyn Communicator,
    files: &ProfileFiles,
    job: &Gathered,
    other_jobs: Vec<OtherJob>,
    arguments: &Arguments,
    build: Build,
    out: &mut dyn Write,
) -> Result<Written> {
    write::header(out)?;
    let own = write_groups(files, job, out)?;
    let search = &arguments.input.reading.search.get(build);
    let (mut symbols, tree) = job.tree.symbolise(search, terminal::progress);
    if !arguments.no_source {
        symbols
            .files
            .iter_mut()
            .for_each(|file| file.embed(search, job.outline.started_ns));
    }
    let body = ranks
        .reduce(own, |first: Body, later| {
            first.join(later, &job.tree.metrics)
        })?
        .unwrap_or_default();
    for rank in 1..ranks.size() {
        let pieces = std::iter::repeat_with(|| ranks.receive(rank));
        pieces
            .take_while(|piece| !piece.is_empty())
            .try_for_each(|piece| out.write_all(&piece))?;
    }
    let catalog = Catalog {
        experiment: job.experiment,
        metrics: job.tree.metrics.clone(),
        symbols,
        tree,
        totals: Totals::default(),
        unread: Vec::new(),
        other_jobs,
        groups: Vec::new(),
        part: None,
    };
    body.finish(catalog, out)
}

/// Keeps its groups in a nameless file until rank 0 is ready for them.
fn follow(ranks: &dyn Communicator, output: &Path) -> Result<()> {
    if !ranks.hear::<bool>()? {
        return Ok(());
    }
    let files: ProfileFiles = ranks.receive_value(0)?;
    find_jobs(ranks, &files)?;
    if !ranks.hear::<bool>()? {
        return Ok(());
    }
    let job: Gathered = ranks.hear()?;

    let folder = std::path::absolute(output)?
        .parent()
        .map(PathBuf::from)
        .unwrap_or_default();
    let no_room = || format!("rank {} cannot write in {}", ranks.rank(), folder.display());
    let mut out = BufWriter::new(tempfile::tempfile_in(&folder).with_context(no_room)?);
    let body = write_groups(&files, &job, &mut out).with_context(no_room)?;
    let mut kept = out.into_inner().with_context(no_room)?;
    ranks.reduce(body, |first: Body, later| {
        first.join(later, &job.tree.metrics)
    })?;
    kept.rewind()?;
    loop {
        let mut piece = Vec::new();
        (&kept).take(PIECE_BYTES).read_to_end(&mut piece)?;
        ranks.send(0, &piece);
        if piece.is_empty() {
            return Ok(());
        }
    }
}

fn write_groups(files: &ProfileFiles, job: &Gathered, out: &mut dyn Write) -> Result<Body> {
    let read = |name: &PathBuf| {
        let file = name.to_string_lossy().into_owned();
        Ok(
            match hprun_profile::Process::read(&files.folder.join(name)) {
                Err(error) => FileOutcome::Unread(Unread {
                    file,
                    reason: error.to_string(),
                }),
                Ok(found) if found.experiment != job.experiment => FileOutcome::OtherJob,
                Ok(found) => FileOutcome::Process(
                    facts::process(file, &found).into(),
                    job.tree.profiles(&found, Detail::WithTraces),
                ),
            },
        )
    };
    Body::write(
        &files.names,
        (job.tree.nodes.len(), &job.tree.metrics),
        read,
        terminal::progress,
        out,
    )
}
