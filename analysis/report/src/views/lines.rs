//! Source lines, ranked.

use std::collections::BTreeMap;

use hpprof_model::scopes::{Scope, ScopeId, Shape};
use hpprof_model::{FunctionId, Job, SourceLine};
use itertools::Itertools;

use super::options::ViewOptions;
use super::rows::Row;
use super::tally::{Amounts, Tally};
use crate::output::{Answer, Tone};

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let tally = tally(job, options);
    let rows = by_line(&tally)
        .into_iter()
        .filter(|((function, _), _)| tally.wants(*function))
        .map(|((function, line), amounts)| {
            let scope = line.map_or(
                Scope::Function {
                    function,
                    inlined: false,
                    called_at: None,
                },
                Scope::Line,
            );
            Row {
                depth: 0,
                scope,
                function,
                amounts,
            }
        });
    let rows = rows.filter(|row| !options.is_text || row.amounts.by(options.sort)[0] > 0);
    let mut rows = rows
        .sorted_by_key(|row| row.amounts.order(options.sort))
        .collect_vec();
    let left_out = options.cut(&mut rows, tally.whole(), |row| {
        row.amounts.by(options.sort)[0] as f64
    });

    let line_of = |row: &Row| {
        if let Scope::Line(line) = row.scope {
            Some(line)
        } else {
            None
        }
    };
    let files = rows
        .iter()
        .filter_map(line_of)
        .map(|line| line.file)
        .unique();
    let texts: BTreeMap<_, _> = files
        .filter_map(|file| Some((file, job.source_text(file)?)))
        .collect();
    let texts: BTreeMap<_, _> = texts
        .iter()
        .map(|(file, text)| (file, text.lines().collect_vec()))
        .collect();
    let code = |row: &Row| {
        let line = line_of(row)?;
        Some(
            texts
                .get(&line.file)?
                .get((line.line as usize).checked_sub(1)?)?
                .split_whitespace()
                .join(" "),
        )
    };
    let table = tally
        .amount_columns(tally.identity_columns(&rows), options.sort)
        .text("Line", |row| {
            line_of(row).map_or_else(
                || tally.label(row.function),
                |line| job.symbols.line_label(line),
            )
        })
        .both("code", "Code", code)
        .prose()
        .text("Function", |row| {
            line_of(row).map(|_| tally.label(row.function))
        })
        .minor();
    answer.section(if options.internals {
        "Source lines"
    } else {
        "Source lines: self includes their calls into MPI, OpenMP and system libraries"
    });
    answer.rows(table.finish());
    options.mention_cut(answer, left_out, "line");
    let is_library = job.symbols.libraries();
    if let Some(module) = rows
        .iter()
        .find(|row| !is_library[row.function.index()])
        .filter(|row| line_of(row).is_none())
        .and_then(|row| job.symbols.module_name(row.function))
    {
        answer.say(Tone::Hint, format!("For lines in {module}, compile it with -g (which does not slow it) or install its debug file."));
    }
}

pub fn tally<'a>(job: &'a Job, options: &'a ViewOptions) -> Tally<'a> {
    Tally::new(
        job,
        options,
        &Shape {
            call_lines: true,
            leaf_lines: true,
            ..options.shape()
        },
    )
}

/// The line that a scope is, or was called from, with the function that has the line.
pub fn line_in_parent(tally: &Tally, id: ScopeId) -> Option<(FunctionId, SourceLine)> {
    let (Scope::Line(line)
    | Scope::Function {
        called_at: Some(line),
        ..
    }) = tally.tree[id]
    else {
        return None;
    };
    Some((tally.tree.owner(tally.tree.parent(id))?, line))
}

/// For each scope, the line whose self it counts towards. A line's self includes its calls to
/// libraries.
pub fn charged_lines(tally: &Tally) -> Vec<Option<(FunctionId, SourceLine)>> {
    let (tree, library) = (&tally.tree, tally.job.symbols.libraries());
    let is_library = |id| {
        !tally.options.internals
            && tree
                .function(id)
                .is_some_and(|function| library[function.index()])
    };
    let mut lines = vec![None; tree.ids().len()];
    for id in tree.ids() {
        let parent = tree.parent(id);
        if is_library(id) && is_library(parent) {
            lines[id.index()] = lines[parent.index()];
        } else if is_library(id) || tree.function(id).is_none() {
            lines[id.index()] = line_in_parent(tally, id);
        }
    }
    lines
}

/// What each line of each function holds. Code with no line is under `None`.
pub fn by_line(tally: &Tally) -> BTreeMap<(FunctionId, Option<SourceLine>), Amounts> {
    let tree = &tally.tree;
    let mut lines = BTreeMap::new();
    for (id, charged) in tree.ids().zip(charged_lines(tally)) {
        let key = match (charged, tree.function(id)) {
            (Some((function, line)), _) => (function, Some(line)),
            (None, Some(function)) => (function, None),
            (None, None) => continue,
        };
        let amounts = lines.entry(key).or_insert_with(|| tally.zero());
        tally.add_own(amounts, id);
        if key.1.is_none() {
            amounts.total.clone_from(&amounts.own);
        }
    }
    for ((function, line), id) in tree.outermost_by(|id| line_in_parent(tally, id)) {
        let amounts = lines
            .entry((function, Some(line)))
            .or_insert_with(|| tally.zero());
        tally.add_total(amounts, id);
    }
    lines.retain(|_, amounts| !amounts.is_zero());
    lines
}
