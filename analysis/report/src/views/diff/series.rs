//! Three runs or more: a table of speed-up and efficiency.

use anyhow::Result;
use hpprof_model::{Activity, Job, Unit};
use itertools::Itertools;

use super::scaling::{Run, Scaling, Terms};
use crate::output::numbers::percent;
use crate::output::{Answer, Cell, Columns, Tone};
use crate::views::summary::Summary;

/// Kinds of warning that cast no doubt on a wall time.
const OF_SAMPLES: &[&str] = &["few_samples", "off_cpu", "partial_stacks", "stripped"];

/// Each is compared with the one that has fewest threads, or with the first of those.
pub fn answer(jobs: &[Job], asked: Option<Scaling>) -> Result<Answer> {
    let mut runs: Vec<Run> = jobs.iter().map(Run::of).try_collect()?;
    runs.sort_by_key(|run| run.workers);
    let (first, last) = (&runs[0], &runs[runs.len() - 1]);
    let whole = Terms::new([first, last], asked);
    let rows = (runs.iter())
        .map(|run| (run, Terms::new([first, run], Some(whole.scaling))))
        .collect_vec();

    let mut answer = Answer::default();
    let summaries = runs.iter().map(|run| Summary::of(run.job)).collect_vec();
    let (verdict, name) = (whole.description(), |run: &Run| {
        run.job.path.display().to_string()
    });
    let verdict = match (verdict, whole.efficiency()) {
        (Some(scaling), Some(efficiency)) => format!("{scaling} is {efficiency:.0}% efficient."),
        _ => {
            let fastest = runs.iter().min_by_key(|run| run.time()).unwrap_or(first);
            format!("The fastest run is {}.", name(fastest))
        }
    };
    answer.say(Tone::Heading, &verdict);
    for (run, summary) in runs.iter().zip(&summaries) {
        let warnings = summary.warnings.iter();
        for warning in warnings.filter(|warning| !OF_SAMPLES.contains(&warning.kind)) {
            answer.say(Tone::Warning, format!("{}: {}", name(run), warning.text));
        }
    }
    answer.fact("verdict", verdict);
    answer.fact("scaling", whole.scaling);
    answer.fact("efficiency_percent", whole.efficiency().map(Cell::Percent));
    answer.fact("summaries", summaries);

    let mut columns = Columns::of(&rows)
        .data("name", |(run, _)| name(run))
        .both("ranks", "Ranks", |(run, _)| {
            (run.ranks > 0).then_some(Cell::Count(run.ranks as u64))
        })
        .both("threads", "Threads", |(run, _)| {
            Cell::Count(run.workers as u64)
        })
        .both("wall_seconds", "Wall", |(run, _)| {
            (run.wall_ns).map(|ns| Cell::Amount(ns as f64, Unit::Nanoseconds))
        })
        .both("speedup", "Speed-up", |(_, terms)| {
            terms.speedup().map(Cell::Ratio)
        })
        .both("efficiency_percent", "Efficiency", |(_, terms)| {
            terms.efficiency().map(Cell::Percent)
        });
    let share = |run: &Run, value: u64| percent(value as f64, run.capacity() as f64);
    let parts = [
        ("mpi_percent", "MPI", &[Activity::Mpi][..]),
        ("io_percent", "I/O", &[Activity::Io]),
        (
            "waiting_percent",
            "Waiting",
            &[Activity::OpenMpWaiting, Activity::OtherWaiting],
        ),
    ];
    for (key, heading, activities) in parts {
        let value = |run: &Run| {
            let values = activities.iter().map(|&it| run.activities[it as usize]);
            let off_cpu = run.off_cpu() * u64::from(activities.contains(&Activity::OtherWaiting));
            share(run, values.sum::<u64>() + off_cpu)
        };
        let is_shown = runs.iter().any(|run| value(run) >= 0.5);
        columns = columns
            .data(key, |(run, _)| Cell::Percent(value(run)))
            .text(heading, |(run, _)| {
                is_shown.then(|| Cell::Percent(value(run)))
            });
    }
    answer.gap();
    answer.rows(columns.text("Run", |(run, _)| name(run)).finish());
    if let Some(hint) = whole.other_kind() {
        answer.say(Tone::Hint, hint);
    }
    answer.say(
        Tone::Hint,
        "Give only two runs to see the functions in which they differ.",
    );
    Ok(answer)
}
