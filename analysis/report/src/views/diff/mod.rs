//! `hpprof diff`: what changed between two runs, or where scaling was lost.

mod pairs;
mod scaling;
pub mod series;
mod workers;

use anyhow::Result;
use hpprof_model::{Activity, Job};
use itertools::Itertools;

use super::options::{Sort, ViewOptions};
use super::summary::Summary;
use crate::output::numbers::{amount, duration, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
use pairs::{Pair, Paths};
pub use scaling::Scaling;
use scaling::{Run, Terms};

const SUMMARY_FUNCTIONS: usize = 10;
const SUMMARY_PATH_PERCENT: f64 = 2.0;
/// Less of a run than this off the CPU is its start and its end.
const OFF_CPU_PERCENT: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// The functions, and the call paths that changed beyond noise.
    Both,
    Function,
    Path,
}

/// Both jobs have the same measure.
pub fn answer(
    jobs: [&Job; 2],
    by: By,
    scaling: Option<Scaling>,
    options: &ViewOptions,
) -> Result<Answer> {
    let runs = [Run::of(jobs[0])?, Run::of(jobs[1])?];
    let comparison = Comparison {
        jobs,
        options,
        terms: Terms::new(runs.each_ref(), scaling),
        runs,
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
    Ok(answer)
}

struct Comparison<'a> {
    jobs: [&'a Job; 2],
    options: &'a ViewOptions,
    terms: Terms,
    runs: [Run<'a>; 2],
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
        let sentences = [self.wall_time(), self.scaling(), Some(self.measure())];
        let sentences = sentences.into_iter().flatten().collect_vec();
        answer.fact("verdict", sentences.join(" "));
        answer.fact("speedup", self.terms.speedup().map(Cell::Ratio));
        answer.fact("scaling", self.terms.scaling);
        answer.fact(
            "efficiency_percent",
            self.terms.efficiency().map(Cell::Percent),
        );
        answer.section(&sentences[0]);
        for sentence in &sentences[1..] {
            answer.say(Tone::Plain, sentence);
        }
        if let Some(hint) = self.terms.hint() {
            answer.say(Tone::Hint, hint);
        }
        let [before, after] = self.runs.each_ref().map(|run| run.activities);
        let activities = Activity::ALL.iter().map(|&activity| {
            Pair::named(
                activity.name(),
                [before[activity as usize], after[activity as usize]],
            )
        });
        let off_cpu = self.runs.each_ref().map(Run::off_cpu);
        let is_notable = (self.runs.iter())
            .any(|run| percent(run.off_cpu() as f64, run.capacity() as f64) >= OFF_CPU_PERCENT);
        let activities = activities
            .chain(is_notable.then(|| Pair::named("off the CPU", off_cpu)))
            .filter(|pair| pair.values != [0, 0])
            .collect_vec();
        if activities.len() > 1 {
            answer.gap();
            answer.side_table("activities", self.table(&activities, "Activity"));
        }
        if is_notable
            && self.terms.change(off_cpu).abs() > self.terms.change(self.terms.wholes).abs()
        {
            answer.say(
                Tone::Hint,
                "Most of the change is off the CPU; to see in which functions, measure both with hprun -e REALTIME.",
            );
        }
    }

    fn wall_time(&self) -> Option<String> {
        let (before, after) = (self.runs[0].wall_ns?, self.runs[1].wall_ns?);
        let judgement = match self.terms.speedup()? {
            speedup @ 1.5.. => format!("is {speedup:.2} times faster than A"),
            speedup @ 1.005.. => format!("takes {:.1}% less time than A", 100.0 - 100.0 / speedup),
            0.995.. => "takes as long as A".to_owned(),
            speedup @ 0.667.. => format!("takes {:.1}% more time than A", 100.0 / speedup - 100.0),
            speedup => format!("is {:.2} times slower than A", 1.0 / speedup),
        };
        Some(format!(
            "B {judgement}: wall time went from {} to {}.",
            duration(before),
            duration(after)
        ))
    }

    fn scaling(&self) -> Option<String> {
        let (description, efficiency) = (self.terms.description()?, self.terms.efficiency()?);
        Some(format!("{description} is {efficiency:.0}% efficient."))
    }

    /// How the sampled event changed.
    fn measure(&self) -> String {
        let (terms, measure) = (&self.terms, &self.jobs[0].measure);
        let (change, name) = (terms.change(terms.wholes), &measure.name);
        let size = amount(change.abs(), measure.unit);
        if terms.wholes[0] == 0 {
            return format!("A has no samples, and B has {size} of {name}.");
        }
        let noise = if terms.is_noise(terms.wholes) {
            ", which is within sampling noise"
        } else {
            ""
        };
        let more = if change < 0.0 { "less" } else { "more" };
        let each = match terms.scaling {
            Scaling::Weak => "on each",
            Scaling::Strong | Scaling::None => "in all",
        };
        let relative = percent(change, terms.scaled(terms.wholes)[0]);
        format!("B uses {size} {more} {name} {each} ({relative:+.1}%){noise}.")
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
                    terms.scaled(terms.capacities)[1],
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
