//! Each function once, wherever it was called from.

use std::collections::BTreeMap;

use hpprof_model::Job;
use hpprof_model::scopes::Scope;
use itertools::Itertools;

use super::options::ViewOptions;
use super::rows::Row;
use super::tally::Tally;
use crate::output::Answer;

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let tally = Tally::new(job, options, &options.shape());
    let mut rows = functions(&tally);
    let left_out = options.cut(&mut rows, tally.whole(), |row| {
        row.amounts.by(options.sort)[0] as f64
    });
    answer.section("Functions: self is their own code, and total includes what they call");
    answer.rows(tally.table(&rows, options.sort));
    options.mention_cut(answer, left_out, "function");
}

/// The wanted functions, largest first. The tally's tree must have no loops or lines.
pub fn functions(tally: &Tally) -> Vec<Row> {
    let mut rows: BTreeMap<_, Row> = BTreeMap::new();
    for id in tally.tree.ids() {
        let Scope::Function {
            function, inlined, ..
        } = tally.tree[id]
        else {
            continue;
        };
        let scope = Scope::Function {
            function,
            inlined,
            called_at: None,
        };
        let row = rows.entry(function).or_insert_with(|| Row {
            depth: 0,
            scope,
            function,
            amounts: tally.zero(),
        });
        // A function is marked as inlined only if it never was called.
        if !inlined {
            row.scope = scope;
        }
        tally.add_own(&mut row.amounts, id);
    }
    for (function, id) in tally.tree.outermost_by(|id| tally.tree.function(id)) {
        rows.entry(function)
            .and_modify(|row| tally.add_total(&mut row.amounts, id));
    }
    let wanted = rows
        .into_values()
        .filter(|row| tally.wants(row.function) && !row.amounts.is_zero());
    wanted
        .sorted_by_key(|row| row.amounts.order(tally.options.sort))
        .collect()
}
