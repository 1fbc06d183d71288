//! Each function, and the chains of callers through which its time was reached.

use std::collections::BTreeMap;

use hpprof_model::Job;
use hpprof_model::scopes::{Scope, ScopeId};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::options::{Sort, ViewOptions};
use super::rows::Row;
use super::tally::Tally;
use crate::output::numbers::percent;
use crate::output::{Answer, Tone};

const TEXT_DEPTH: u32 = 6;

/// One call of the function at the top of the chain, followed upwards.
#[derive(Clone, Copy)]
struct Trail {
    origin: ScopeId,
    at: ScopeId,
    /// The scope that `at` called.
    callee: Option<ScopeId>,
}

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    // Whoever names a function wants its callers, even if its time is all in its callees.
    let sort = if options.function.is_some() {
        Sort::Total
    } else {
        options.sort
    };
    let options = &ViewOptions {
        sort,
        depth: options.depth.or(options.is_text.then_some(TEXT_DEPTH)),
        ..options.clone()
    };
    let tally = Tally::new(job, options, &options.tree_shape());
    let outermost = tally
        .tree
        .outermost_by(|id| tally.tree.function(id))
        .into_iter()
        .map(|(_, id)| id)
        .collect();
    let climb = Climb {
        tally: &tally,
        outermost,
    };

    let is_wanted = |&id: &ScopeId| {
        tally
            .tree
            .function(id)
            .is_some_and(|function| tally.wants(function))
    };
    let mut pending = climb.group(
        tally.tree.ids().filter(is_wanted).map(|id| Trail {
            origin: id,
            at: id,
            callee: None,
        }),
        0,
    );
    let size = |row: &Row| row.amounts.by(sort)[0] as f64;
    let whole = if options.is_filtered() {
        pending.first().map_or(0.0, |(row, _)| size(row))
    } else {
        tally.whole()
    };
    options.cut(&mut pending, whole, |(row, _)| size(row));
    pending.reverse();
    let mut rows = Vec::new();
    while let Some((row, trails)) = pending.pop() {
        if percent(size(&row), whole) < options.tree_threshold() {
            continue;
        }
        if options.reaches_depth(row.depth + 1) {
            let callers = trails.iter().map(|trail| Trail {
                origin: trail.origin,
                at: tally.tree.parent(trail.at),
                callee: Some(trail.at),
            });
            pending.extend(climb.group(callers, row.depth + 1).into_iter().rev());
        }
        rows.push(row);
    }
    answer.section("Callers: under each function, how much of its time came through each caller");
    answer.rows(tally.table(&rows, sort));
    if let Some(depth) = options.depth {
        answer.say(
            Tone::Hint,
            format!(
                "Up to --depth {depth}, and down to --threshold {}%.",
                options.tree_threshold()
            ),
        );
    }
}

struct Climb<'a> {
    tally: &'a Tally<'a>,
    outermost: FxHashSet<ScopeId>,
}

impl Climb<'_> {
    /// One row for each function that the trails have reached, largest first.
    fn group(&self, trails: impl Iterator<Item = Trail>, depth: usize) -> Vec<(Row, Vec<Trail>)> {
        let Self { tally, outermost } = self;
        let mut groups: BTreeMap<_, (Row, Vec<Trail>)> = BTreeMap::new();
        for trail in trails {
            let Scope::Function {
                function, inlined, ..
            } = tally.tree[trail.at]
            else {
                continue;
            };
            let called_at = match trail.callee.map(|callee| tally.tree[callee]) {
                Some(Scope::Function { called_at, .. }) => called_at,
                _ => None,
            };
            let scope = Scope::Function {
                function,
                inlined,
                called_at,
            };
            let (row, members) = groups.entry((function, called_at)).or_insert_with(|| {
                (
                    Row {
                        depth,
                        scope,
                        function,
                        amounts: tally.zero(),
                    },
                    Vec::new(),
                )
            });
            if !inlined {
                row.scope = scope;
            }
            tally.add_own(&mut row.amounts, trail.origin);
            let is_outermost = outermost.contains(&trail.origin);
            if is_outermost {
                tally.add_total(&mut row.amounts, trail.origin);
            }
            if is_outermost || tally.own(trail.origin) > 0 {
                members.push(trail);
            }
        }
        let sort = tally.options.sort;
        let groups = groups
            .into_values()
            .filter(|(row, _)| row.amounts.by(sort)[0] > 0);
        groups
            .sorted_by_key(|(row, _)| row.amounts.order(sort))
            .collect()
    }
}
