//! The call tree and the list of functions, from which the flame graph and the tables are drawn.

use std::cmp::Reverse;

use hpprof_model::scopes::{Scope, ScopeId, Shape};
use hpprof_model::{FunctionId, Job, Measure, NodeId, Role, SourceLine, Unit};
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::clipped;
use super::payload::Size;
use crate::output::numbers::percent;
use crate::views::options::ViewOptions;
use crate::views::rows::Row;
use crate::views::tally::Tally;
use crate::views::{flat, top_down};

/// In nodes of the tree.
pub const SIZE: Size = Size {
    bytes: 2_800_000,
    items: 400_000,
};
/// A function takes about as much room as so many nodes.
const NODES_PER_FUNCTION: usize = 16;

/// All that could be shown.
pub struct Calls<'a> {
    tally: Tally<'a>,
    /// The scopes that the options let through, largest first, so each comes after its parent.
    scopes: Vec<ScopeId>,
    /// Every function that has a value, largest first. These stay exact however the tree is cut.
    functions: Vec<Row>,
    /// For each function, whether the options want it in lists.
    listed: Vec<bool>,
}

/// What is shown. `data.js` describes the fields.
#[derive(Serialize)]
pub struct Profile {
    events: Vec<Event>,
    functions: Vec<Function>,
    labels: Vec<Label>,
    tree: Tree,
    omission: Option<String>,
    #[serde(skip)]
    function_numbers: FxHashMap<FunctionId, usize>,
    /// For each scope, the node that holds its values.
    #[serde(skip)]
    nodes: Vec<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    name: String,
    is_time: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function {
    name: String,
    signature: String,
    module: String,
    kind: &'static str,
    at: Option<Line>,
    is_inlined: bool,
    is_listed: bool,
    own: Vec<u64>,
    total: Vec<u64>,
}

#[derive(Serialize)]
struct Line {
    file: u32,
    line: u32,
    text: String,
}

#[derive(Serialize)]
struct Label {
    kind: &'static str,
    function: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Line>,
}

#[derive(Default, Serialize)]
struct Tree {
    up: Vec<u32>,
    label: Vec<usize>,
    own: Vec<Vec<u64>>,
}

/// A scope with the function that it is or lies in, or `None` for calls that were left out.
type LabelKey = Option<(Scope, Option<FunctionId>)>;

impl<'a> Calls<'a> {
    pub fn of(job: &'a Job, options: &'a ViewOptions) -> Self {
        let shape = Shape {
            loops: !options.no_loops,
            ..options.tree_shape()
        };
        let tally = Tally::new(job, options, &shape);
        let wholes = tally.at(ScopeId::ROOT).total;

        let unfiltered = ViewOptions {
            function: None,
            module: None,
            ..options.clone()
        };
        let mut functions = flat::functions(&Tally::new(job, &unfiltered, &options.shape()));
        let mut in_lists = functions
            .iter()
            .filter(|row| tally.wants(row.function))
            .collect_vec();
        options.cut(&mut in_lists, tally.whole(), |row| {
            row.amounts.by(options.sort)[0] as f64
        });
        let mut listed = vec![false; job.symbols.functions.len()];
        for row in in_lists {
            listed[row.function.index()] = true;
        }
        functions.sort_by_cached_key(|row| {
            (
                !listed[row.function.index()],
                Reverse(weight(&row.amounts.total, &wholes)),
            )
        });

        Self {
            scopes: wanted_scopes(&tally, &wholes),
            tally,
            functions,
            listed,
        }
    }

    /// The events of the page's menu, the chosen one first.
    pub fn measures(&self) -> &[Measure] {
        &self.tally.measures
    }

    /// The largest `most` nodes. What a node calls beside those is summed in one child.
    pub fn cut(&self, most: usize) -> Profile {
        let kept = &self.scopes[..most.min(self.scopes.len())];
        let (tree, nodes, labels) = self.tree(kept);

        let mut is_needed = vec![false; self.listed.len()];
        for function in labels.iter().filter_map(|key| key.as_ref()?.1) {
            is_needed[function.index()] = true;
        }
        let rows = self.functions.iter().enumerate().filter(|(place, row)| {
            let function = row.function.index();
            is_needed[function] || self.listed[function] && *place < most / NODES_PER_FUNCTION
        });
        let rows = rows.map(|(_, row)| row).collect_vec();
        let function_numbers = rows.iter().map(|row| row.function).zip(0..).collect();

        let events = self.tally.measures.iter().map(|measure| Event {
            name: clipped(&measure.name),
            is_time: measure.unit == Unit::Nanoseconds,
        });
        let omission = self.scopes.get(most).map(|&largest| {
            format!(
                "To keep the page small, call paths of {:.4}% or less are summed as [not shown].",
                percent(self.tally.total(largest) as f64, self.tally.whole()).max(0.0001)
            )
        });
        Profile {
            events: events.collect(),
            functions: rows.iter().map(|row| self.function(row)).collect(),
            labels: labels
                .iter()
                .map(|&key| self.label(key, &function_numbers))
                .collect(),
            tree,
            omission,
            function_numbers,
            nodes,
        }
    }

    /// Numbers the nodes depth first, which makes most distances to a parent 1.
    fn tree(&self, kept: &[ScopeId]) -> (Tree, Vec<u32>, IndexSet<LabelKey, FxBuildHasher>) {
        let scopes = &self.tally.tree;
        let mut is_kept = vec![false; scopes.ids().len()];
        kept.iter().for_each(|id| is_kept[id.index()] = true);

        let mut tree = Tree::default();
        tree.own.resize(self.tally.zero().own.len(), Vec::new());
        let mut labels = IndexSet::default();
        let mut add = |parent: u32, key: LabelKey, own: &[u64]| {
            let node = tree.up.len() as u32;
            tree.up.push(node - parent);
            tree.label.push(labels.insert_full(key).0);
            for (column, &value) in tree.own.iter_mut().zip(own) {
                column.push(value);
            }
            node
        };
        let mut nodes = vec![0; scopes.ids().len()];
        let mut pending = vec![ScopeId::ROOT];
        while let Some(id) = pending.pop() {
            let key = Some((scopes[id], scopes.owner(id)));
            let node = add(
                nodes[scopes.parent(id).index()],
                key,
                &self.tally.at(id).own,
            );
            nodes[id.index()] = node;
            let (shown, hidden): (Vec<ScopeId>, Vec<ScopeId>) = scopes
                .children(id)
                .iter()
                .partition(|child| is_kept[child.index()]);
            pending.extend(shown);
            let mut rest = self.tally.zero();
            hidden
                .iter()
                .for_each(|&child| self.tally.add_total(&mut rest, child));
            let holder = if rest.is_zero() {
                node
            } else {
                add(node, None, &rest.total)
            };
            hidden
                .iter()
                .for_each(|child| nodes[child.index()] = holder);
        }
        for id in scopes
            .ids()
            .filter(|&id| !is_kept[scopes.parent(id).index()])
        {
            nodes[id.index()] = nodes[scopes.parent(id).index()];
        }
        (tree, nodes, labels)
    }

    fn function(&self, row: &Row) -> Function {
        let symbols = &self.tally.job.symbols;
        let function = &symbols[row.function];
        Function {
            name: clipped(&self.tally.label(row.function)),
            signature: clipped(&function.signature),
            module: clipped(&symbols.module_name(row.function).unwrap_or_default()),
            kind: match function.role {
                _ if row.function == FunctionId::OPENMP_WAITING => "openmp",
                Role::Program => "program",
                Role::MpiCall | Role::MpiInternal => "mpi",
                Role::OpenMpScheduling | Role::OpenMpRuntime => "openmp",
                Role::Io => "io",
                Role::System | Role::Interpreter | Role::Profiler | Role::Marker => "system",
            },
            at: function.source.map(|line| self.line(line)),
            is_inlined: row.is_inlined(),
            is_listed: self.listed[row.function.index()],
            own: row.amounts.own.clone(),
            total: row.amounts.total.clone(),
        }
    }

    fn label(&self, key: LabelKey, numbers: &FxHashMap<FunctionId, usize>) -> Label {
        let (kind, name, at) = match key.map(|(scope, _)| scope) {
            None => ("rest", Some("[not shown]".to_owned()), None),
            Some(Scope::Root | Scope::Line(_)) => ("root", Some("Whole job".to_owned()), None),
            Some(Scope::Function {
                inlined, called_at, ..
            }) => (if inlined { "inlined" } else { "call" }, None, called_at),
            Some(Scope::Loop(found)) => {
                let name = clipped(&self.tally.job.symbols.loop_label(found));
                let start = found.lines.map(|lines| SourceLine {
                    file: lines.file,
                    line: lines.first,
                });
                ("loop", Some(name), start)
            }
        };
        Label {
            kind,
            function: key.and_then(|(_, function)| numbers.get(&function?).copied()),
            name,
            at: at.map(|line| self.line(line)),
        }
    }

    fn line(&self, line: SourceLine) -> Line {
        Line {
            file: line.file.0,
            line: line.line,
            text: clipped(&self.tally.job.symbols.line_label(line)),
        }
    }
}

impl Profile {
    /// A function's place in the page's list, if it has one.
    pub fn function(&self, id: FunctionId) -> Option<usize> {
        self.function_numbers.get(&id).copied()
    }

    /// The page's node for one of the job's.
    pub fn node(&self, calls: &Calls, node: NodeId) -> u32 {
        self.nodes[calls.tally.tree.ends.main(node).index()]
    }
}

/// The greatest share of any event, as a key to sort by. The last amount counts samples.
pub fn weight(amounts: &[u64], wholes: &[u64]) -> u64 {
    let events = amounts[..amounts.len() - 1].iter().zip(wholes);
    let shares = events.map(|(&part, &whole)| percent(part as f64, whole as f64));
    // The bits of floats that are not negative sort as the numbers do.
    shares.fold(0.0, f64::max).to_bits()
}

fn wanted_scopes(tally: &Tally, wholes: &[u64]) -> Vec<ScopeId> {
    let (tree, options) = (&tally.tree, tally.options);
    let relevant = top_down::relevant_values(tally);
    let mut levels = vec![0; tree.ids().len()];
    let mut wanted = Vec::new();
    for id in tree.ids().skip(1) {
        let depth = levels[tree.parent(id).index()];
        levels[id.index()] = depth + 1;
        let weight = weight(&tally.at(id).total, wholes);
        let is_large = weight > 0 && f64::from_bits(weight) >= options.tree_threshold();
        if is_large && options.reaches_depth(depth) && relevant[id.index()].is_some() {
            wanted.push((Reverse(weight), id));
        }
    }
    wanted.sort_unstable();
    let wanted = wanted.into_iter().map(|(_, id)| id);
    [ScopeId::ROOT].into_iter().chain(wanted).collect()
}
