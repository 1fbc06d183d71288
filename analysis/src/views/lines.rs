//! Source lines, ranked.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::options::ViewOptions;
use super::rows::Row;
use super::tally::{Amounts, Tally};
use crate::model::{FunctionId, Job, Role, SourceLine};
use crate::output::{Answer, Tone};
use crate::scopes::{Scope, ScopeId, Shape};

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
    if let Some(module) = rows
        .iter()
        .find(|row| job.symbols[row.function].role == Role::Program)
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

/// What each line of each function holds. Its calls into MPI, OpenMP and the system's libraries
/// count as its own. Code with no line is under `None`.
pub fn by_line(tally: &Tally) -> BTreeMap<(FunctionId, Option<SourceLine>), Amounts> {
    let tree = &tally.tree;
    let line_in_parent = |id: ScopeId| match tree[id] {
        Scope::Line(line)
        | Scope::Function {
            called_at: Some(line),
            ..
        } => Some((tree.owner(tree.parent(id))?, Some(line))),
        _ => None,
    };
    let mut lines = BTreeMap::new();
    for id in tree.ids() {
        let is_library = |id| {
            !tally.options.internals
                && tree
                    .function(id)
                    .is_some_and(|function| tally.job.symbols[function].role != Role::Program)
        };
        let outermost = tree
            .path_to_root(id)
            .take_while(|&id| is_library(id))
            .last();
        let line = line_in_parent(outermost.unwrap_or(id))
            .filter(|_| outermost.is_some() || tree.function(id).is_none());
        let Some(key) = line.or(tree.function(id).map(|function| (function, None))) else {
            continue;
        };
        let amounts = lines.entry(key).or_insert_with(|| tally.zero());
        tally.add_own(amounts, id);
        if key.1.is_none() {
            amounts.total.clone_from(&amounts.own);
        }
    }
    for (key, id) in tree.outermost_by(line_in_parent) {
        tally.add_total(lines.entry(key).or_insert_with(|| tally.zero()), id);
    }
    lines.retain(|_, amounts| !amounts.is_zero());
    lines
}
