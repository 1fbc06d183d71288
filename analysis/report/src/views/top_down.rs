//! The call tree from `main` down, with inlined calls and loops.

use hpprof_model::scopes::{Scope, ScopeId, Shape};
use hpprof_model::{Job, Loop};

use super::options::{Sort, ViewOptions};
use super::rows::Row;
use super::tally::Tally;
use crate::output::numbers::percent;
use crate::output::{Answer, Tone};

/// Only recursion goes deeper.
const TEXT_DEPTH: u32 = 100;

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let options = &ViewOptions {
        depth: options.depth.or(options.is_text.then_some(TEXT_DEPTH)),
        ..options.clone()
    };
    let tally = Tally::new(
        job,
        options,
        &Shape {
            loops: !options.no_loops,
            ..options.tree_shape()
        },
    );
    let relevant = relevant_values(&tally);
    let threshold = options.tree_threshold();
    let (mut rows, mut has_more) = (Vec::new(), false);
    let mut pending: Vec<_> = tally
        .children(ScopeId::ROOT)
        .into_iter()
        .rev()
        .map(|id| (id, 0))
        .collect();
    while let Some((id, depth)) = pending.pop() {
        let Some(value) = relevant[id.index()] else {
            continue;
        };
        if percent(value as f64, relevant[0].unwrap_or(0) as f64) < threshold {
            has_more |= value > 0;
        } else if options.reaches_depth(depth) {
            // With no lines, a loop that only calls others would say nothing and cost a level.
            let is_mute = matches!(tally.tree[id], Scope::Loop(Loop { lines: None, .. }))
                && percent(in_loop(&tally, id) as f64, tally.whole()) < threshold;
            rows.extend(
                Row::of_scope(&tally, id, depth).filter(|row| !is_mute && !row.amounts.is_zero()),
            );
            pending.extend(
                tally
                    .children(id)
                    .into_iter()
                    .rev()
                    .map(|child| (child, depth + usize::from(!is_mute))),
            );
        }
    }
    if let Some(limit @ 1..) = options.limit {
        rows.truncate(limit);
    }
    answer
        .section("Call tree: each row is called by, or lies inside, the row it is indented under");
    answer.rows(tally.table(&rows, Sort::Total));
    if has_more {
        answer.say(
            Tone::Hint,
            format!("Rows below {threshold}% are not shown; --threshold 0 shows all."),
        );
    }
    if rows.iter().any(|row| row.depth + 1 == TEXT_DEPTH as usize)
        && options.depth == Some(TEXT_DEPTH)
    {
        answer.say(
            Tone::Hint,
            format!("Levels past {TEXT_DEPTH} are not shown; give --depth, or --fold-recursion."),
        );
    } else if options.is_text && shows_recursion(&rows) {
        answer.say(
            Tone::Hint,
            "--fold-recursion shows a recursive function once.",
        );
    }
    if tally.tree.ends.has_estimates() {
        answer.say(Tone::Hint, "Where several paths opened one OpenMP region, its workers' time is divided as the opening thread's was.");
    }
}

/// Whether a row lies below one of the same function. The rows are listed depth first.
fn shows_recursion(rows: &[Row]) -> bool {
    let mut path = Vec::new();
    rows.iter().any(|row| {
        path.truncate(row.depth);
        let repeats = matches!(row.scope, Scope::Function { .. }) && path.contains(&row.function);
        path.push(row.function);
        repeats
    })
}

/// The value of a loop's own code, with that of the loops inside it.
fn in_loop(tally: &Tally, id: ScopeId) -> u64 {
    let inner = tally
        .tree
        .children(id)
        .iter()
        .filter(|&&child| matches!(tally.tree[child], Scope::Loop(_)));
    tally.own(id) + inner.map(|&child| in_loop(tally, child)).sum::<u64>()
}

/// For each scope that leads to a wanted function or lies below one, the value in such functions.
pub fn relevant_values(tally: &Tally) -> Vec<Option<u64>> {
    let tree = &tally.tree;
    let mut is_below = vec![false; tree.ids().len()];
    for id in tree.ids().skip(1) {
        is_below[id.index()] = is_below[tree.parent(id).index()]
            || tree
                .function(id)
                .is_some_and(|function| tally.wants(function));
    }
    let mut values: Vec<_> = tree
        .ids()
        .map(|id| is_below[id.index()].then(|| tally.own(id)))
        .collect();
    for id in tree.ids().skip(1).rev() {
        if let Some(value) = values[id.index()] {
            *values[tree.parent(id).index()].get_or_insert(0) += value;
        }
    }
    values
}
