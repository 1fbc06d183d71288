//! `hpprof diff`: what changed between two runs, or where scaling was lost.

mod pairs;
mod scaling;

use hpprof_model::{Activity, Job};
use itertools::Itertools;

use super::options::{Sort, ViewOptions};
use super::summary::{self, Summary};
use crate::output::numbers::{amount, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
use pairs::{Pair, Paths};
pub use scaling::Scaling;
use scaling::Terms;

const SUMMARY_FUNCTIONS: usize = 10;
const SUMMARY_PATH_PERCENT: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// The functions, and the call paths that changed beyond noise.
    Both,
    Function,
    Path,
}

/// Both jobs have the same measure.
pub fn answer(jobs: [&Job; 2], by: By, scaling: Option<Scaling>, options: &ViewOptions) -> Answer {
    let comparison = Comparison {
        jobs,
        options,
        terms: Terms::new(jobs, scaling),
    };

    let mut answer = Answer::default();
    comparison.introduce(&mut answer);
    match by {
        By::Function => comparison.by_function(None, &mut answer),
        By::Path => {
            answer.section("By call path (total)");
            answer.rows(comparison.by_path(options.tree_threshold(), false));
        }
        By::Both => {
            comparison.by_function(options.is_text.then_some(SUMMARY_FUNCTIONS), &mut answer);
            let paths = comparison.by_path(options.threshold.unwrap_or(SUMMARY_PATH_PERCENT), true);
            answer.section(if paths.is_empty() {
                "No call path differs by more than sampling noise."
            } else {
                "By call path (total), where it is beyond noise"
            });
            answer.side_table("paths", paths);
        }
    }
    answer.say(
        Tone::Hint,
        "~ marks a difference that is within sampling noise.",
    );
    answer
}

struct Comparison<'a> {
    jobs: [&'a Job; 2],
    options: &'a ViewOptions,
    terms: Terms,
}

impl Comparison<'_> {
    fn introduce(&self, answer: &mut Answer) {
        for ((job, name), key) in self.jobs.iter().zip(["A", "B"]).zip(["a", "b"]) {
            let summary = Summary::of(job);
            answer.say(
                Tone::Heading,
                format!(
                    "{name}: {} ({})",
                    summary.short_command(),
                    job.path.display()
                ),
            );
            answer.say(
                Tone::Plain,
                format!("   {}; {}", summary.size(), summary.times()),
            );
            summary
                .warnings
                .iter()
                .for_each(|warning| answer.say(Tone::Warning, &warning.text));
            answer.fact(key, summary);
        }
        let verdict = self.verdict();
        answer.fact("verdict", &verdict);
        answer.fact("scaling", self.terms.scaling);
        answer.fact(
            "efficiency_percent",
            self.terms.efficiency().map(Cell::Percent),
        );
        answer.section(verdict);
        if let Some(hint) = self.terms.hint() {
            answer.say(Tone::Hint, hint);
        }
        let [before, after] = self.jobs.map(summary::activities);
        let activities = Activity::ALL.iter().map(|&activity| {
            Pair::named(
                activity.name(),
                [before[activity as usize], after[activity as usize]],
            )
        });
        let activities = activities
            .filter(|pair| pair.values != [0, 0])
            .collect_vec();
        if activities.len() > 1 {
            answer.gap();
            answer.side_table("activities", self.table(&activities, "Activity"));
        }
    }

    fn verdict(&self) -> String {
        let (terms, measure) = (&self.terms, &self.jobs[0].measure);
        let change = terms.change(terms.wholes);
        let size = amount(change.abs(), measure.unit);
        let noise = if terms.is_noise(terms.wholes) {
            ", which is within sampling noise"
        } else {
            ""
        };
        let more = if change < 0.0 { "less" } else { "more" };
        match (terms.description(), terms.efficiency()) {
            (Some(description), Some(efficiency)) => {
                let each = if terms.scaling == Scaling::Weak {
                    "on each"
                } else {
                    "in all"
                };
                format!(
                    "{description} is {efficiency:.0}% efficient: B takes {size} {more} {} {each}{noise}.",
                    measure.name
                )
            }
            _ if terms.wholes[0] == 0 => {
                format!("A has no samples, and B takes {size} of {}.", measure.name)
            }
            _ => format!(
                "B takes {size} {more} {} than A ({:+.1}%){noise}.",
                measure.name,
                percent(change, terms.wholes[0] as f64)
            ),
        }
    }

    fn by_function(&self, most: Option<usize>, answer: &mut Answer) {
        let mut pairs = pairs::functions(self.jobs, self.options);
        let size = |pair: &Pair| self.terms.change(pair.values).abs();
        pairs.retain(|pair| {
            !self.options.is_text || self.options.is_filtered() || pair.values != [0, 0]
        });
        pairs.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let options = ViewOptions {
            limit: self.options.limit.or(most),
            ..self.options.clone()
        };
        let left_out = options.cut(&mut pairs, self.terms.larger_whole(), size);
        answer.section(if options.sort == Sort::Own {
            "By function (self)"
        } else {
            "By function (total)"
        });
        answer.rows(self.table(&pairs, "Function"));
        options.mention_cut(answer, left_out, "function");
    }

    fn by_path(&self, threshold: f64, beyond_noise: bool) -> Table {
        let terms = &self.terms;
        let matters = |values| {
            percent(terms.change(values).abs(), terms.larger_whole()) >= threshold
                && !(beyond_noise && terms.is_noise(values))
        };
        self.table(
            &Paths::join(self.jobs, self.options)
                .list(self.options, matters, |values| terms.change(values).abs()),
            "Call path",
        )
    }

    fn table(&self, pairs: &[Pair], heading: &str) -> Table {
        let (terms, unit) = (&self.terms, self.jobs[0].measure.unit);
        let relative = |pair: &Pair| {
            let before = terms.scaled(pair.values)[0];
            (before > 0.0).then(|| percent(terms.change(pair.values), before))
        };
        let remark = |pair: &Pair| match pair.values {
            values if terms.is_noise(values) => "~".to_owned(),
            [0, _] => "new".to_owned(),
            [_, 0] => "gone".to_owned(),
            _ => match relative(pair).unwrap_or(0.0) {
                grown @ 900.0.. => format!("×{:.0}", 1.0 + grown / 100.0),
                relative => format!("{relative:+.0}%"),
            },
        };
        let loss = |pair: &Pair| {
            terms.efficiency().map(|_| {
                Cell::Percent(percent(
                    terms.change(pair.values),
                    terms.scaled(terms.wholes)[1],
                ))
            })
        };
        Columns::of(pairs)
            .data("name", |pair| pair.name.as_str())
            .data("depth", |pair| Cell::Id(pair.depth as u64))
            .both("a", "A", |pair| {
                Cell::Amount(terms.scaled(pair.values)[0], unit)
            })
            .both("b", "B", |pair| {
                Cell::Amount(terms.scaled(pair.values)[1], unit)
            })
            .both("change", "Change", |pair| {
                Cell::Change(terms.change(pair.values), unit)
            })
            .data("change_percent", |pair| relative(pair).map(Cell::Percent))
            .data("within_noise", |pair| {
                Cell::Flag(terms.is_noise(pair.values))
            })
            .text("", remark)
            .both("scaling_loss_percent", "Loss", loss)
            .text(heading, |pair| Cell::Nested(pair.depth, pair.name.clone()))
            .finish()
    }
}
