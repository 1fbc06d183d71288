//! Matching the functions and call paths of two runs.
//!
//! They are matched by name alone, since a rebuild moves addresses and lines, changes what is
//! inlined and may rename the executable.

use std::collections::BTreeMap;

use hpprof_model::scopes::Shape;
use hpprof_model::{FunctionId, Job};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::views::options::ViewOptions;
use crate::views::tally::Tally;
use crate::views::{flat, top_down};

/// One function or call path, with its value in each run.
#[derive(Clone, Default)]
pub struct Pair {
    pub name: String,
    pub depth: usize,
    pub values: [u64; 2],
}

impl Pair {
    pub fn named(name: &str, values: [u64; 2]) -> Self {
        Self {
            name: name.to_owned(),
            depth: 0,
            values,
        }
    }

    /// The later run's label stays, since an OpenMP region's has its line.
    fn add(&mut self, tally: &Tally, function: FunctionId, side: usize, value: u64) {
        self.name = tally.label(function);
        self.values[side] += value;
    }
}

/// A stripped `main` moves with every build, and would take all call paths with it.
fn matching_name(job: &Job, function: FunctionId) -> &str {
    let function = &job.symbols[function];
    let main = function.hint.as_deref().filter(|&hint| hint == "main");
    main.unwrap_or(&function.name)
}

pub fn functions(jobs: [&Job; 2], options: &ViewOptions) -> Vec<Pair> {
    let mut pairs: BTreeMap<&str, Pair> = BTreeMap::new();
    for (side, job) in jobs.into_iter().enumerate() {
        let tally = Tally::new(job, options, &options.shape());
        for row in flat::functions(&tally) {
            pairs
                .entry(matching_name(job, row.function))
                .or_default()
                .add(&tally, row.function, side, row.amounts.by(options.sort)[0]);
        }
    }
    pairs.into_values().collect()
}

/// Both runs' call trees as one, keyed by parent and name. A parent comes before its children.
pub struct Paths<'j>(IndexMap<(Option<usize>, &'j str), Pair>);

impl<'j> Paths<'j> {
    pub fn join(jobs: [&'j Job; 2], options: &ViewOptions) -> Self {
        let mut paths: IndexMap<_, Pair> = IndexMap::new();
        for (side, job) in jobs.into_iter().enumerate() {
            let tally = Tally::new(
                job,
                options,
                &Shape {
                    call_lines: false,
                    ..options.tree_shape()
                },
            );
            let relevant = top_down::relevant_values(&tally);
            let mut joined = vec![None; relevant.len()];
            for id in tally.tree.ids() {
                let (Some(function), Some(value)) = (tally.tree.function(id), relevant[id.index()])
                else {
                    continue;
                };
                let entry = paths.entry((
                    joined[tally.tree.parent(id).index()],
                    matching_name(job, function),
                ));
                joined[id.index()] = Some(entry.index());
                entry.or_default().add(&tally, function, side, value);
            }
        }
        Self(paths)
    }

    /// Depth first, the paths that matter and those that lead to them.
    pub fn list(
        &self,
        options: &ViewOptions,
        matters: impl Fn([u64; 2]) -> bool,
        size: impl Fn([u64; 2]) -> f64,
    ) -> Vec<Pair> {
        let mut is_listed = self
            .0
            .values()
            .map(|pair| pair.values != [0, 0] && matters(pair.values))
            .collect_vec();
        for (index, (parent, _)) in self.0.keys().enumerate().rev() {
            if let Some(parent) = *parent {
                is_listed[parent] |= is_listed[index];
            }
        }
        let listed = self
            .0
            .keys()
            .enumerate()
            .filter(|(index, _)| is_listed[*index]);
        let by_size = listed.sorted_by(|(a, _), (b, _)| {
            size(self.0[*a].values).total_cmp(&size(self.0[*b].values))
        });
        let children = by_size
            .map(|(index, (parent, _))| (*parent, index))
            .into_group_map();
        let below = |parent, depth| {
            children
                .get(&parent)
                .into_iter()
                .flatten()
                .map(move |&index| (index, depth))
        };

        let (mut pairs, mut pending) = (Vec::new(), below(None, 0).collect_vec());
        while let Some((index, depth)) = pending.pop() {
            pairs.push(Pair {
                depth,
                ..self.0[index].clone()
            });
            pending
                .extend(below(Some(index), depth + 1).filter(|_| options.reaches_depth(depth + 1)));
        }
        pairs
    }
}
