//! Merging a whole folder in two passes, alone or as a team.
//!
//! The first pass finds the job's tree and keeps nothing of any process. The second writes each
//! process's values on that tree. Each member reads a run of whole groups, so the file is the same
//! for any number of members and cores.

use std::io::{BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::encoding::record;
use super::layout::{Catalog, GROUP_FILES};
use super::target::Target;
use super::write::{self, Body, Source, Written};
use super::{Arguments, Team};
use crate::load::{self, AddressTree, Gathered, Keep, ProfileFiles, Survey};
use crate::model::{Detail, OtherJob, Totals, Unread};

const PIECE_BYTES: u64 = 16 << 20;

record! {
    ProfileFiles { folder, names }
    Survey { jobs, unread }
    Gathered { experiment, tree, outline; not totals, processes, snapshots }
    AddressTree { modules, metrics, nodes }
    Body { groups, totals, unread, processes, damaged }
}

/// Gives a result on rank 0 alone.
pub fn merge(
    team: &dyn Team,
    input: &Path,
    output: &Path,
    arguments: &Arguments,
) -> Result<Option<Written>> {
    if team.rank() > 0 {
        return team.or_abort(follow(team, output)).map(|()| None);
    }
    // Twice the others wait to hear whether to go on, so that a refusal ends them quietly.
    let opened =
        ProfileFiles::list(input).and_then(|files| Ok((files, Target::create(output, input)?)));
    team.announce(&opened.is_ok());
    let (files, target) = opened?;
    let files = hand_out(team, files);

    let survey = team.or_abort(survey(team, &files))?.unwrap_or_default();
    let chosen = survey.choose(input, arguments.input.reading.job);
    team.announce(&chosen.is_ok());
    let (job, _, other_jobs) = chosen?;
    let job = job.in_lasting_order();
    team.announce(&job);

    let written = target.fill(|out| lead(team, &files, &job, other_jobs, arguments, out));
    team.or_abort(written).map(Some)
}

/// Sends the others their files, and gives rank 0's own.
fn hand_out(team: &dyn Team, mut files: ProfileFiles) -> ProfileFiles {
    let groups = files.names.len().div_ceil(GROUP_FILES);
    for rank in (1..team.size()).rev() {
        let first = (groups * rank).div_ceil(team.size()) * GROUP_FILES;
        let names = files.names.split_off(first.min(files.names.len()));
        team.send_value(
            rank,
            &ProfileFiles {
                folder: files.folder.clone(),
                names,
            },
        );
    }
    files
}

fn survey(team: &dyn Team, files: &ProfileFiles) -> Result<Option<Survey>> {
    team.reduce(
        Survey::of(&files.folder, &files.names, Keep::Tree),
        Survey::merge,
    )
}

fn lead(
    team: &dyn Team,
    files: &ProfileFiles,
    job: &Gathered,
    other_jobs: Vec<OtherJob>,
    arguments: &Arguments,
    out: &mut dyn Write,
) -> Result<Written> {
    write::header(out)?;
    let own = write_groups(files, job, out)?;
    let search = &arguments.input.reading.search;
    let (mut symbols, tree) = job.tree.symbolise(search);
    if !arguments.no_source {
        symbols
            .files
            .iter_mut()
            .for_each(|file| file.embed(search, job.outline.started_ns));
    }
    let body = team.reduce(own, Body::join)?.unwrap_or_default();
    for rank in 1..team.size() {
        let pieces = std::iter::repeat_with(|| team.receive(rank));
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
fn follow(team: &dyn Team, output: &Path) -> Result<()> {
    if !team.hear::<bool>()? {
        return Ok(());
    }
    let files: ProfileFiles = team.receive_value(0)?;
    survey(team, &files)?;
    if !team.hear::<bool>()? {
        return Ok(());
    }
    let job: Gathered = team.hear()?;

    let folder = std::path::absolute(output)?
        .parent()
        .map(PathBuf::from)
        .unwrap_or_default();
    let no_room = || format!("rank {} cannot write in {}", team.rank(), folder.display());
    let mut out = BufWriter::new(tempfile::tempfile_in(&folder).with_context(no_room)?);
    let body = write_groups(&files, &job, &mut out).with_context(no_room)?;
    let mut kept = out.into_inner().with_context(no_room)?;
    team.reduce(body, Body::join)?;
    kept.rewind()?;
    loop {
        let mut piece = Vec::new();
        (&kept).take(PIECE_BYTES).read_to_end(&mut piece)?;
        team.send(0, &piece);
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
                Err(error) => Source::Unread(Unread {
                    file,
                    reason: error.to_string(),
                }),
                Ok(found) if found.experiment != job.experiment => Source::OtherJob,
                Ok(found) => Source::Process(
                    load::process_facts(file, &found).into(),
                    job.tree.profiles(&found, Detail::WithTraces),
                ),
            },
        )
    };
    Body::write(
        &files.names,
        (job.tree.nodes.len(), job.tree.metrics.len()),
        read,
        out,
    )
}
