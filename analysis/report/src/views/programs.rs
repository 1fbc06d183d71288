//! The default report of a directory with several programs or launches: a list, then each apart.

use std::cmp::Reverse;

use anyhow::Result;
use hpprof_model::{Job, Program, Unit};
use itertools::Itertools;

use super::flat;
use super::options::ViewOptions;
use super::summary::{self, Summary};
use super::tally::Tally;
use crate::diagnosis::Diagnosis;
use crate::output::numbers::counted;
use crate::output::{Answer, Cell, Columns, Tone};

const TEXT_PROGRAMS: usize = 3;
const TEXT_FUNCTIONS: usize = 3;

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) -> Result<()> {
    list(job, answer);
    let most = match options.limit {
        None if options.is_text => TEXT_PROGRAMS,
        _ => usize::MAX,
    };
    let by_size = job.programs.iter().sorted_by_key(|it| Reverse(it.cpu_ns));
    let shown = by_size.take(most).sorted_by_key(|program| program.number);
    let parts: Vec<Answer> = shown.map(|it| part(job, it, options)).try_collect()?;
    let left_out = job.programs.len() - parts.len();
    answer.parts("reports", parts);
    if !options.is_text {
        functions(job, options, answer);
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

fn part(job: &Job, program: &Program, options: &ViewOptions) -> Result<Answer> {
    let job = &job.only_program(program)?;
    let mut answer = Answer::default();
    answer.gap();
    answer.fact("number", program.number);
    let diagnosis = Diagnosis::quick(job)?;
    let top =
        (diagnosis.findings.first()).map(|it| format!("Save up to {}. {}", it.saving(), it.text));
    let mut summary = Summary::of(job);
    summary.diagnosis = Some(diagnosis);
    summary.write(&mut answer);
    if let Some(top) = top {
        answer.say(Tone::Plain, top);
    }
    let options = ViewOptions {
        limit: options.limit.or(options.is_text.then_some(TEXT_FUNCTIONS)),
        ..options.clone()
    };
    functions(job, &options, &mut answer);
    Ok(answer)
}

fn functions(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let tally = Tally::new(job, options, &options.shape());
    let mut rows = flat::functions(&tally);
    rows.retain(|row| !options.is_text || row.amounts.by(options.sort)[0] > 0);
    options.cut(&mut rows, tally.whole(), |row| {
        row.amounts.by(options.sort)[0] as f64
    });
    answer.rows(tally.table(&rows, options.sort));
}
