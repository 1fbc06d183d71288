//! `hpprof diff --format html`: the differential flame graph of two runs, over the tables of the text.
//!
//! It draws what `hpprof diff --format json` says, so the two cannot disagree.

use anyhow::Result;
use hpprof_model::{Job, Unit, harmless};
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use super::page::{self, Tab};
use super::payload::Payload;
use super::{calls, clipped, palettes};
use crate::views::diff::{self, By, Scaling};
use crate::views::options::ViewOptions;
use crate::views::summary::Summary;

#[derive(Deserialize)]
struct Difference {
    verdict: String,
    scaling: String,
    /// Depth first.
    rows: Vec<CallPath>,
}

#[derive(Deserialize)]
struct CallPath {
    name: String,
    depth: usize,
    a: f64,
    b: f64,
    within_noise: bool,
}

/// Of B and of A, as in the page's menu.
type Values = [f64; 2];

struct Node {
    parent: usize,
    function: Option<usize>,
    total: Values,
    is_noise: bool,
}

/// Both runs' call paths in one tree, whose root comes first.
struct JoinedTree<'a> {
    nodes: Vec<Node>,
    /// The self and the total of each.
    functions: IndexMap<&'a str, [Values; 2]>,
    event: &'a str,
    is_time: bool,
}

/// Both jobs have the same measure.
pub fn comparison(
    jobs: [&Job; 2],
    scaling: Option<Scaling>,
    options: &ViewOptions,
) -> Result<String> {
    let every_path = ViewOptions {
        threshold: Some(0.0),
        depth: None,
        ..options.clone()
    };
    let json = serde_json::to_vec(&diff::answer(jobs, By::Path, scaling, &every_path)?)?;
    let difference: Difference = serde_json::from_slice(&json)?;
    let tree = JoinedTree::of(&difference.rows, jobs[0]);
    let brief = ViewOptions {
        is_text: true,
        ..options.clone()
    };
    let tables = diff::answer(jobs, By::Both, scaling, &brief)?.markup(clipped);
    let contents = page::Contents {
        tabs: vec![Tab::Flame],
        opening: Tab::Flame,
        are_ranks: false,
        answers: html! { div.answers { (tables) } },
        parts: vec![
            Payload::fit("profile", calls::SIZE, |most| tree.cut(most))?.0,
            Payload::of("palettes", &palettes::all())?,
        ],
    };
    let runs = jobs.map(|job| (job, Summary::of(job)));
    let title = format!("{}, compared", runs[1].1.short_command());
    let body = html! { (header(&runs, &difference)) (page::views(&contents)) };
    Ok(page::document(&title, body))
}

fn header(runs: &[(&Job, Summary); 2], difference: &Difference) -> Markup {
    let named = || ["A", "B"].into_iter().zip(runs);
    html! {
        header {
            @for (name, (job, summary)) in named() {
                div.title {
                    h1 { (name) ": " (clipped(&summary.command)) " (" (clipped(&job.path.display().to_string())) ")" }
                    time { (summary.size()) "; " (summary.times()) }
                }
            }
            ul.remarks {
                li.remark { (harmless(&difference.verdict)) }
                @if difference.scaling == "weak" { li.remark { "Figures are means over the ranks or threads, as the scaling is weak." } }
                @for (name, (_, summary)) in named() {
                    @if !summary.selection.is_empty() { li.remark { (name) ": only " (clipped(&summary.selection.join(" "))) } }
                    @for warning in summary.warnings.iter().take(page::MOST_WARNINGS) {
                        li.remark.doubt { (name) ": " (harmless(&warning.text)) }
                    }
                }
            }
        }
    }
}

fn add(sum: &mut Values, values: Values, factor: f64) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

impl<'a> JoinedTree<'a> {
    fn of(paths: &'a [CallPath], job: &'a Job) -> Self {
        let is_time = job.measure.unit == Unit::Nanoseconds;
        let scale = if is_time { 1e9 } else { 1.0 };
        let mut nodes = vec![Node {
            parent: 0,
            function: None,
            total: [0.0; 2],
            is_noise: false,
        }];
        let mut functions: IndexMap<&str, [Values; 2]> = IndexMap::new();
        let mut callers = vec![0];
        for path in paths {
            callers.truncate(path.depth + 1);
            let parent = callers[path.depth];
            let total = [path.b, path.a].map(|value| (value * scale).round());
            let entry = functions.entry(&path.name);
            let function = Some(entry.index());
            let [own, outermost] = entry.or_default();
            add(own, total, 1.0);
            if callers.iter().all(|&it| nodes[it].function != function) {
                add(outermost, total, 1.0);
            }
            match nodes[parent].function {
                Some(caller) => add(&mut functions[caller][0], total, -1.0),
                None => add(&mut nodes[0].total, total, 1.0),
            }
            callers.push(nodes.len());
            nodes.push(Node {
                parent,
                function,
                total,
                is_noise: path.within_noise,
            });
        }
        Self {
            nodes,
            functions,
            event: &job.measure.name,
            is_time,
        }
    }

    /// The largest `most` nodes, as the profile that `data.js` describes.
    fn cut(&self, most: usize) -> Value {
        let size = |index: usize| self.nodes[index].total[0].max(self.nodes[index].total[1]);
        // The sort is stable, so a caller is kept before a callee of the same size.
        let by_size = (0..self.nodes.len()).sorted_by(|&a, &b| size(b).total_cmp(&size(a)));
        let mut places = vec![0; self.nodes.len()];
        let mut functions = IndexMap::new();
        let (mut up, mut label, mut is_noise) = (Vec::new(), Vec::new(), Vec::new());
        let mut own: Vec<Values> = Vec::new();
        for (place, index) in by_size.take(most).sorted().enumerate() {
            let node = &self.nodes[index];
            places[index] = place;
            up.push(place - places[node.parent]);
            is_noise.push(node.is_noise);
            own.push(node.total);
            label.push(node.function.map_or(0, |function| {
                add(&mut own[places[node.parent]], node.total, -1.0);
                1 + functions.insert_full(function, ()).0
            }));
        }
        let root = json!({ "kind": "root", "function": null, "name": "Whole job" });
        let calls = (0..functions.len()).map(|it| json!({ "kind": "call", "function": it }));
        let labels = [root].into_iter().chain(calls).collect_vec();
        let functions = functions.keys().filter_map(|&index| {
            let (name, [own, total]) = self.functions.get_index(index)?;
            Some(json!({
                "name": clipped(name), "signature": "", "module": "", "kind": "program", "at": null,
                "isInlined": false, "isListed": true, "own": own.map(|it| it.max(0.0)), "total": total,
            }))
        });
        let functions = functions.collect_vec();
        let events = ["B", "A"].map(
            |run| json!({ "name": format!("{} of {run}", clipped(self.event)), "isTime": self.is_time }),
        );
        let own = [0, 1].map(|side| own.iter().map(|it| it[side]).collect_vec());
        let omission = (most < self.nodes.len())
            .then_some("To keep the page small, the smallest call paths are not drawn.");
        json!({
            "events": events, "functions": functions, "labels": labels, "omission": omission,
            "tree": { "up": up, "label": label, "own": own }, "isNoise": is_noise,
        })
    }
}
