//! `hpprof info`: the processes and threads, and how well they were measured.

pub mod json;
mod quality;

use hprun_profile::MetricFlags;
use itertools::Itertools;

use super::summary::{Summary, command_line};
use super::warnings::who;
use crate::output::numbers::{amount, count, counted, date, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
use hpprof_model::{
    Found, Job, Metric, ModuleKind, Process, Rate, State, Thread, Unit, rank_ranges,
};
use quality::{Breaks, Handler};

const TEXT_ROWS: usize = 24;
const TEXT_BREAKS: usize = 8;

/// `all` lists every process, thread and module.
pub fn answer(job: &Job, all: bool) -> Answer {
    let most = |rows: usize| if all { usize::MAX } else { rows };
    let mut answer = Answer::default();
    Summary::of(job).write(&mut answer);
    answer.gap();
    describe_job(job, &mut answer);

    answer.section("Processes");
    answer.side_table(
        "processes",
        processes(&job.processes[..job.processes.len().min(most(TEXT_ROWS))]),
    );
    let threads = job
        .processes
        .iter()
        .flat_map(|process| process.threads.iter().map(move |thread| (process, thread)))
        .collect_vec();
    if threads.len() > job.processes.len() {
        answer.section("Threads");
        answer.side_table(
            "threads",
            thread_table(&threads[..threads.len().min(most(TEXT_ROWS))]),
        );
    }
    if !all && threads.len().max(job.processes.len()) > TEXT_ROWS {
        answer.say(
            Tone::Hint,
            format!("Only the first {TEXT_ROWS} are shown; --all shows every one."),
        );
    }

    answer.section("Cost and quality of the measurement");
    answer.say(Tone::Plain, Handler::of(job).describe());
    let breaks = Breaks::of(job);
    answer.say(Tone::Plain, breaks.describe());
    answer.side_table("breaks", breaks.table(job, most(TEXT_BREAKS)));
    write_notes(job, most(TEXT_ROWS), &mut answer);
    if all {
        answer.section("Modules");
        answer.side_table("modules", modules(job));
    }
    answer
}

fn describe_job(job: &Job, answer: &mut Answer) {
    answer.say(
        Tone::Plain,
        format!(
            "Started {}, as experiment {}",
            date(job.started_ns),
            hex::encode(job.experiment)
        ),
    );
    for metric in job.metrics.iter().unique_by(|metric| metric.event()) {
        let traced =
            if metric.counted.is_none() && job.processes.iter().any(|process| process.traced) {
                ", traced"
            } else {
                ""
            };
        let sources = sources(metric).join(" and ");
        let from = if sources.is_empty() { "" } else { ", from " };
        let scope = if metric.flags.contains(MetricFlags::USER_ONLY) {
            ", in user mode only"
        } else {
            ""
        };
        answer.say(
            Tone::Plain,
            format!(
                "{}: {}{from}{sources}{scope}{traced}",
                metric.event(),
                rate(metric)
            ),
        );
    }
    for world in &job.worlds {
        let name = if world.number == 0 {
            "Ranks".to_owned()
        } else {
            format!("Spawned ranks (--world {})", world.number)
        };
        let size = world
            .size
            .map(|size| format!(" of {}", count(size.into())))
            .unwrap_or_default();
        let missing = if world.missing.is_empty() {
            "none".to_owned()
        } else {
            rank_ranges(world.missing.iter().copied(), usize::MAX)
        };
        answer.say(
            Tone::Plain,
            format!(
                "{name}: {}{size}; missing: {missing}",
                rank_ranges(world.present.iter().copied(), TEXT_ROWS)
            ),
        );
    }
}

fn rate(metric: &Metric) -> String {
    match (metric.rate, metric.unit()) {
        (Rate::Frequency(frequency), _) if metric.flags.contains(MetricFlags::SLOWED) => {
            format!(
                "{} a second at first, and fewer later",
                counted(frequency, "sample")
            )
        }
        (Rate::Period(1), _) if metric.counted.is_some() => "counted exactly".to_owned(),
        (Rate::Frequency(frequency), _) => format!("{} a second", counted(frequency, "sample")),
        (Rate::Period(period), Unit::Events) => {
            format!("a sample every {}", counted(period, "event"))
        }
        (Rate::Period(period), unit) => format!("a sample every {}", amount(period as f64, unit)),
    }
}

fn sources(metric: &Metric) -> Vec<&'static str> {
    let all = [
        (MetricFlags::PERF_EVENT, "perf_event"),
        (MetricFlags::POSIX_TIMER, "a POSIX timer"),
        (MetricFlags::WRAPPERS, "wrapped calls"),
    ];
    all.into_iter()
        .filter(|(flag, _)| metric.flags.contains(*flag))
        .map(|(_, name)| name)
        .collect()
}

fn time(nanoseconds: u64) -> Cell {
    Cell::Amount(nanoseconds as f64, Unit::Nanoseconds)
}

fn processes(processes: &[Process]) -> Table {
    let state = |process: &Process| match process.state {
        State::Exited(Some(status)) => format!("exited {status}"),
        state => state.name().to_owned(),
    };
    let rank = |process: &Process| {
        process.rank.map(|rank| {
            if process.is_helper {
                format!("{rank} (helper)")
            } else {
                rank.to_string()
            }
        })
    };
    Columns::of(processes)
        .text("Rank", rank)
        .text("Host", |process| process.host.as_str())
        .text("Pid", |process| Cell::Id(process.pid.into()))
        .text("State", state)
        .text("Wall", |process| {
            time(process.last_seen_ns.saturating_sub(process.started_ns))
        })
        .text("CPU", |process| {
            time(process.threads.iter().map(|thread| thread.cpu_ns).sum())
        })
        .text("Samples", |process| Cell::Count(process.samples()))
        .text("Command", command_line)
        .minor()
        .finish()
}

fn thread_table(threads: &[(&Process, &Thread)]) -> Table {
    Columns::of(threads)
        .text("Process", |(process, _)| process.label())
        .text("Thread", |(_, thread)| Cell::Id(thread.number.into()))
        .text("Tid", |(_, thread)| Cell::Id(thread.tid.into()))
        .text("CPU", |(_, thread)| time(thread.cpu_ns))
        .text("Samples", |(_, thread)| Cell::Count(thread.samples))
        .text("Partial", |(_, thread)| Cell::Count(thread.partial))
        .text("Handler", |(_, thread)| {
            Cell::Percent(percent(thread.handler_ns as f64, thread.cpu_ns as f64))
        })
        .text("Name", |(_, thread)| thread.name.as_str())
        .minor()
        .finish()
}

fn write_notes(job: &Job, most: usize, answer: &mut Answer) {
    let notes = job
        .processes
        .iter()
        .flat_map(|process| process.notes.iter().map(move |note| (&note.text, process)));
    for (text, mut processes) in notes
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(text, processes)| (processes[0].slot, *text))
        .take(most)
    {
        processes.dedup_by_key(|process| process.slot);
        answer.say(
            Tone::Plain,
            format!("Note from {}: {text}", who(&processes)),
        );
    }
}

fn modules(job: &Job) -> Table {
    let modules = job
        .symbols
        .modules
        .iter()
        .filter(|module| module.key.kind != ModuleKind::Runtime)
        .collect_vec();
    let found = |found| match found {
        Found::Lines => "lines",
        Found::Names => "names",
        Found::Changed => "changed",
        Found::Missing => "missing",
    };
    Columns::of(&modules)
        .both("symbols", "Symbols", |module| found(module.found))
        .both("path", "Path", |module| {
            module.key.path.display().to_string()
        })
        .both("build_id", "Build id", |module| {
            hex::encode(&module.key.build_id)
        })
        .minor()
        .finish()
}
