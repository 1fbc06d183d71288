//! The default report of a directory with several programs or launches: a list, then each apart.

use std::cmp::Reverse;

use anyhow::Result;
use hpprof_model::{Job, Program, Unit};
use itertools::Itertools;

use super::flat;
use super::options::ViewOptions;
use super::rows::Row;
use super::summary::{self, Summary};
use super::tally::Tally;
use crate::diagnosis::Diagnosis;
use crate::output::numbers::{counted, percent};
use crate::output::{Answer, Cell, Columns, Screen, Tone};

const TEXT_PROGRAMS: usize = 3;
const TEXT_FUNCTIONS: usize = 3;
/// The last hint and the shell's prompt.
const CLOSING_LINES: usize = 3;

pub fn answer(
    job: &Job,
    options: &ViewOptions,
    screen: &Screen,
    answer: &mut Answer,
) -> Result<()> {
    list(job, answer);
    let is_brief = options.is_text && options.limit.is_none();
    let most = if is_brief { TEXT_PROGRAMS } else { usize::MAX };
    let height = screen.height.filter(|_| is_brief).unwrap_or(usize::MAX);
    let (mut parts, mut lines) = (Vec::new(), answer.lines(screen).count() + CLOSING_LINES);
    let by_size = job.programs.iter().sorted_by_key(|it| Reverse(it.cpu_ns));
    for program in by_size.take(most) {
        let part = part(job, program, options)?;
        lines += part.lines(screen).count();
        if lines > height && !parts.is_empty() {
            break;
        }
        parts.push((program.number, part));
    }
    parts.sort_by_key(|(number, _)| *number);
    let left_out = job.programs.len() - parts.len();
    answer.parts("reports", parts.into_iter().map(|it| it.1).collect());
    if !options.is_text {
        let tally = Tally::new(job, options, &options.shape());
        answer.rows(tally.table(&functions(&tally), options.sort));
    }
    let more = match left_out {
        0 => String::new(),
        count => format!("{} only listed. ", counted(count, "smaller program")),
    };
    answer.say(
        Tone::Hint,
        format!("{more}More: --program N gives one in full, with any --view"),
    );
    Ok(())
}

pub fn list(job: &Job, answer: &mut Answer) {
    let time = |ns: u64| Cell::Amount(ns as f64, Unit::Nanoseconds);
    let table = Columns::of(&job.programs)
        .both("number", "N", |it| Cell::Id(it.number as u64))
        .both("start_seconds", "Start", |it| {
            time(it.started_ns.saturating_sub(job.started_ns))
        })
        .both("wall_seconds", "Wall", |it| {
            time(it.ended_ns.saturating_sub(it.started_ns))
        })
        .both("cpu_seconds", "CPU", |it| time(it.cpu_ns))
        .both("ranks", "Ranks", |it| {
            (it.ranks > 0).then_some(Cell::Count(it.ranks as u64))
        })
        .both("processes", "Processes", |it| {
            Cell::Count(it.slots.len() as u64)
        })
        .both("command", "Command", |it| summary::typed(&it.command))
        .prose();
    answer.section("Programs and launches");
    answer.side_table("programs", table.finish());
}

/// In JSON, the summary and the functions. In text, a few lines of them.
fn part(job: &Job, program: &Program, options: &ViewOptions) -> Result<Answer> {
    let job = &job.only_program(program)?;
    let (mut summary, diagnosis) = (Summary::of(job), Diagnosis::quick(job)?);
    let tally = Tally::new(job, options, &options.shape());
    let rows = functions(&tally);

    let mut answer = Answer::default();
    if !options.is_text {
        summary.diagnosis = Some(diagnosis);
        answer.fact("number", program.number);
        answer.fact("summary", summary);
        answer.rows(tally.table(&rows, options.sort));
        return Ok(answer);
    }
    answer.section(format!("{}. {}", program.number, summary.short_command()));
    let top = rows
        .iter()
        .take(options.limit.map_or(TEXT_FUNCTIONS, |_| usize::MAX));
    let top = top.filter_map(|row| {
        let share = percent(row.amounts.by(options.sort)[0] as f64, tally.whole());
        (share >= 1.0).then(|| format!("{} {share:.0}%", tally.label(row.function)))
    });
    let samples = counted(summary.samples, "sample");
    answer.say(Tone::Plain, format!("{samples}: {}", top.format(", ")));
    let finding = diagnosis.findings.first();
    let finding = finding.map(|it| format!("Save up to {}. {}", it.saving(), it.text));
    for line in diagnosis.efficiency.describe().into_iter().chain(finding) {
        answer.say(Tone::Plain, line);
    }
    Ok(answer)
}

fn functions(tally: &Tally) -> Vec<Row> {
    let (options, mut rows) = (tally.options, flat::functions(tally));
    options.cut(&mut rows, tally.whole(), |row| {
        row.amounts.by(options.sort)[0] as f64
    });
    rows
}
