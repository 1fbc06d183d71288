//! The source around each sampled line, with the lines' values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hpprof_model::scopes::ScopeId;
use hpprof_model::{FileId, FunctionId, Job, SourceLine};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::calls::{Profile, weight};
use super::clipped;
use super::payload::Size;
use crate::views::lines;
use crate::views::options::ViewOptions;
use crate::views::tally::{Amounts, Tally};

/// In lines.
pub const SIZE: Size = Size {
    bytes: 900_000,
    items: 80_000,
};
/// Lines kept on each side of a sampled one.
const CONTEXT: u32 = 40;
const TAB_WIDTH: usize = 4;

/// The files, largest first.
pub struct Sources(Vec<File>);

#[derive(Clone, Serialize)]
pub struct File {
    id: u32,
    path: String,
    name: String,
    warning: Option<&'static str>,
    own: Vec<u64>,
    total: Vec<u64>,
    sampled: Vec<Sampled>,
    text: Vec<(u32, String)>,
}

#[derive(Clone, Serialize)]
struct Sampled {
    line: u32,
    function: Option<usize>,
    /// The functions that it calls.
    calls: Vec<usize>,
    own: Vec<u64>,
    total: Vec<u64>,
}

/// A function that has code on a line, and the line's values in all such functions.
type Charged = (FunctionId, Amounts);
type Lines = BTreeMap<SourceLine, Charged>;

impl Sources {
    pub fn of(job: &Job, options: &ViewOptions, profile: &Profile, with_text: bool) -> Self {
        let tally = lines::tally(job, options);
        let mut totals = BTreeMap::new();
        for (file, id) in tally
            .tree
            .outermost_by(|id| Some(line_of(&tally, id)?.1.file))
        {
            tally.add_total(totals.entry(file).or_insert_with(|| tally.zero()), id);
        }
        let calls = tally.tree.ids().filter_map(|id| {
            let callee = profile.function(tally.tree.function(id)?)?;
            Some((line_of(&tally, id)?.1, callee))
        });
        let mut callees: BTreeMap<SourceLine, BTreeSet<usize>> = BTreeMap::new();
        for (line, callee) in calls {
            callees.entry(line).or_default().insert(callee);
        }
        let by_file = sampled_lines(&tally)
            .into_iter()
            .into_group_map_by(|(at, _)| at.file);
        let file = |(id, lines): (FileId, Vec<(SourceLine, Charged)>)| {
            let starts = lines
                .iter()
                .filter_map(|(_, (function, _))| job.symbols[*function].source);
            let anchors = starts.chain(lines.iter().map(|(at, _)| *at));
            let anchors = anchors
                .filter(|at| at.file == id)
                .map(|at| at.line)
                .collect();
            let text = with_text.then(|| job.source_text(id)).flatten();
            let mut own = tally.zero().own;
            for (_, (_, amounts)) in &lines {
                own.iter_mut()
                    .zip(&amounts.own)
                    .for_each(|(sum, value)| *sum += value);
            }
            let sampled = lines.into_iter().map(|(at, (function, amounts))| Sampled {
                line: at.line,
                function: profile.function(function),
                calls: callees.get(&at).into_iter().flatten().copied().collect(),
                own: amounts.own,
                total: amounts.total,
            });
            File {
                id: id.0,
                path: clipped(&job.symbols[id].path),
                name: clipped(&job.symbols[id].name()),
                warning: match text {
                    None if !with_text => Some("The text was left out with --no-source."),
                    None => Some(
                        "The file was not found. Give hpprof its directory with --search-path, or --source-map OLD=NEW.",
                    ),
                    Some(_) if job.source_is_newer(id) => {
                        Some("The file was changed after the run, so its lines may have moved.")
                    }
                    Some(_) => None,
                },
                own,
                total: totals[&id].total.clone(),
                sampled: sampled.collect(),
                text: excerpt(&text.unwrap_or_default(), &anchors),
            }
        };
        let mut files: Vec<File> = by_file.into_par_iter().map(file).collect();
        let wholes = tally.at(ScopeId::ROOT).total;
        files.sort_by_cached_key(|file| (Reverse(weight(&file.total, &wholes)), file.id));
        Self(files)
    }

    /// At most so many lines. The largest files keep their values, and then their text.
    pub fn cut(&self, most: usize) -> Vec<File> {
        let mut room = most;
        let mut fits = |lines: usize| room.checked_sub(lines).map(|left| room = left).is_some();
        let mut files = self
            .0
            .iter()
            .filter(|file| fits(file.sampled.len()))
            .cloned()
            .collect_vec();
        for file in &mut files {
            if !fits(file.text.len()) {
                file.text.clear();
                file.warning =
                    Some("The text was left out to keep the page small; hpprof annotate shows it.");
            }
        }
        files
    }
}

/// The line of a wanted function that a scope's total is charged to.
fn line_of(tally: &Tally, id: ScopeId) -> Option<(FunctionId, SourceLine)> {
    lines::line_in_parent(tally, id).filter(|&(function, _)| tally.wants(function))
}

fn sampled_lines(tally: &Tally) -> Lines {
    let mut lines = Lines::new();
    // A parent comes first, so the line that a library's scope is charged to is known by then.
    for (id, charged) in tally.tree.ids().zip(lines::charged_lines(tally)) {
        if let Some((function, line)) = line_of(tally, id) {
            lines
                .entry(line)
                .or_insert_with(|| (function, tally.zero()));
        }
        if let Some((_, line)) = charged.filter(|&(function, _)| tally.wants(function)) {
            lines
                .entry(line)
                .and_modify(|(_, amounts)| tally.add_own(amounts, id));
        }
    }
    for (line, id) in tally.tree.outermost_by(|id| Some(line_of(tally, id)?.1)) {
        lines
            .entry(line)
            .and_modify(|(_, amounts)| tally.add_total(amounts, id));
    }
    lines.retain(|_, (_, amounts)| !amounts.is_zero());
    lines
}

/// The numbered lines that are near an anchor.
fn excerpt(text: &str, anchors: &BTreeSet<u32>) -> Vec<(u32, String)> {
    let is_near = |line: u32| {
        anchors
            .range(line.saturating_sub(CONTEXT)..=line + CONTEXT)
            .next()
            .is_some()
    };
    let lines = (1..).zip(text.lines()).filter(|&(line, _)| is_near(line));
    lines
        .map(|(line, code)| (line, clipped(&code.replace('\t', &" ".repeat(TAB_WIDTH)))))
        .collect()
}
