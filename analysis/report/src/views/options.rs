//! The options that say how much of a view to show, and how.

use anyhow::{Result, ensure};
use hpprof_model::call_paths::Folding;
use hpprof_model::scopes::Shape;
use hpprof_model::{Job, Pattern};
use itertools::Itertools;

use crate::output::numbers::{counted, percent};
use crate::output::{Answer, Tone};

const TEXT_ROWS: usize = 25;
const TEXT_TREE_PERCENT: f64 = 1.0;

#[derive(Clone, Debug, Default)]
pub struct ViewOptions {
    pub function: Option<Pattern>,
    pub module: Option<Pattern>,
    pub depth: Option<u32>,
    /// In percent.
    pub threshold: Option<f64>,
    /// 0 is no limit.
    pub limit: Option<usize>,
    pub sort: Sort,
    pub fold_recursion: bool,
    /// Stacks as they were sampled.
    pub internals: bool,
    pub full_names: bool,
    pub no_inline: bool,
    pub no_loops: bool,
    pub call_lines: bool,
    /// Text has limits by default, which CSV and JSON have not.
    pub is_text: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Own,
    Total,
}

impl ViewOptions {
    /// Functions alone, with recursion kept so that totals are right.
    pub fn shape(&self) -> Shape {
        Shape {
            folding: Folding {
                internals: self.internals,
                hide_inlined: self.no_inline,
            },
            ..Shape::default()
        }
    }

    pub fn tree_shape(&self) -> Shape {
        Shape {
            fold_recursion: self.fold_recursion,
            call_lines: self.call_lines,
            ..self.shape()
        }
    }

    pub fn is_filtered(&self) -> bool {
        self.function.is_some() || self.module.is_some()
    }

    /// For each function, whether `--function` and `--module` let it through.
    pub fn wanted(&self, job: &Job) -> Vec<bool> {
        let symbols = &job.symbols;
        let mut wanted = self
            .function
            .as_ref()
            .map_or(vec![true; symbols.functions.len()], |pattern| {
                pattern.functions(symbols)
            });
        if let Some(pattern) = &self.module {
            let by_path = pattern.to_string().contains('/');
            let names = symbols.modules.iter().map(|module| {
                if by_path {
                    module.key.path.display().to_string()
                } else {
                    module.key.name()
                }
            });
            let modules = names.map(|name| pattern.matches(&name)).collect_vec();
            for (wanted, function) in wanted.iter_mut().zip(&symbols.functions) {
                *wanted &= function
                    .module
                    .is_some_and(|module| modules[module.index()]);
            }
        }
        wanted
    }

    /// Refuses filters that leave nothing of any of the jobs.
    pub fn check(&self, jobs: &[&Job]) -> Result<()> {
        let function = self
            .function
            .iter()
            .map(|pattern| format!("--function {pattern}"));
        let filters = function
            .chain(
                self.module
                    .iter()
                    .map(|pattern| format!("--module {pattern}")),
            )
            .join(" with ");
        let has_match = jobs.iter().any(|job| self.wanted(job).contains(&true));
        ensure!(
            has_match,
            "{filters} matches no sampled function; hpprof report --view flat --limit 0 lists them"
        );
        Ok(())
    }

    pub fn reaches_depth(&self, depth: usize) -> bool {
        self.depth.is_none_or(|levels| depth < levels as usize)
    }

    pub fn tree_threshold(&self) -> f64 {
        self.threshold
            .unwrap_or(if self.is_text { TEXT_TREE_PERCENT } else { 0.0 })
    }

    /// Cuts a sorted list to the threshold and the limit, and returns how many entries went.
    pub fn cut<T>(&self, list: &mut Vec<T>, whole: f64, size: impl Fn(&T) -> f64) -> usize {
        let before = list.len();
        list.retain(|entry| percent(size(entry), whole) >= self.threshold.unwrap_or(0.0));
        match self.limit {
            Some(0) => {}
            Some(limit) => list.truncate(limit),
            None if self.is_text && self.threshold.is_none() => list.truncate(TEXT_ROWS),
            None => {}
        }
        before - list.len()
    }

    /// Says what [`Self::cut`] left out.
    pub fn mention_cut(&self, answer: &mut Answer, count: usize, noun: &str) {
        if count > 0 {
            let options = if self.threshold.is_some() {
                "--limit 0 --threshold 0"
            } else {
                "--limit 0"
            };
            answer.say(
                Tone::Hint,
                format!("{} not shown; {options} shows all.", counted(count, noun)),
            );
        }
    }
}
