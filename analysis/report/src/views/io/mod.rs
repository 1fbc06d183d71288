//! Where the I/O goes: by file, and by the line of the program behind it.

mod series;
pub(crate) mod traffic;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use hpprof_model::{Job, Process, State, Unit, rank_ranges};
use itertools::Itertools;
use serde::Serialize;

use super::callers::{Caller, Callers, with_caller};
use super::options::ViewOptions;
use crate::output::numbers::{amount, counted, duration};
use crate::output::{Answer, Cell, Columns, Table, Tone};
use series::Group;
use traffic::{Access, Counts, Kind, Traffic};

pub(crate) const EVENT: &str = "IO";
const TEXT_FILES: usize = 12;
const TEXT_SIDE_ROWS: usize = 6;
const MOST_RANK_RANGES: usize = 4;
/// The loader and `hprun` itself read and write about so much in each process.
const OWN_BYTES: u64 = 256 << 10;

struct Row {
    path: String,
    kind: Kind,
    files: Option<usize>,
    counts: Counts,
    ranks: Vec<u32>,
    processes: usize,
}

struct CallerRow {
    caller: Option<Caller>,
    path: String,
    counts: Counts,
}

/// The kernel's count of the bytes read and written, and how many of those no wrapper saw.
#[derive(Serialize)]
struct Check {
    kernel_read_bytes: u64,
    kernel_written_bytes: u64,
    unexplained_read_bytes: u64,
    unexplained_written_bytes: u64,
}

fn bytes(number: u64) -> String {
    amount(number as f64, Unit::Bytes)
}

/// With `each`, the files of a series stay apart. With `--call-lines`, the rows are calling lines.
pub fn answer(job: &Job, options: &ViewOptions, each: bool, answer: &mut Answer) -> Result<()> {
    job.require_counted(EVENT)?;
    let (traffic, callers) = (Traffic::of(job)?, Callers::of(job, options));
    let wanted = options.wanted(job);
    let is_wanted = |access: &&Access| {
        let function = callers.at(access.call).map(|caller| caller.function);
        !options.is_filtered() || function.is_some_and(|it| wanted[it.index()])
    };
    let groups = series::group(traffic.accesses.iter().filter(is_wanted), each);
    answer.gap();
    answer.say(Tone::Plain, totals(&traffic));
    check(job, &traffic, answer);

    let all_ns = groups
        .iter()
        .flat_map(|it| &it.accesses)
        .map(|it| it.counts.ns());
    let all_ns = all_ns.sum::<u64>() as f64;
    let limited = |rows: usize| ViewOptions {
        limit: options.limit.or(options.is_text.then_some(rows)),
        ..options.clone()
    };
    let mut lines = caller_rows(&groups, &callers, options.call_lines || !options.is_text);
    if options.call_lines {
        let left_out = options.cut(&mut lines, all_ns, |row| row.counts.ns() as f64);
        answer.section("I/O by calling line and file");
        answer.rows(caller_table(job, options, &lines));
        options.mention_cut(answer, left_out, "line");
        return Ok(());
    }

    let rows = groups.iter().map(|group| Row::of(job, group));
    let rows = rows.sorted_by(|a, b| a.order().cmp(&b.order()));
    // Text shows what is no file in a table of its own.
    let (mut rows, mut others): (Vec<_>, Vec<_>) =
        rows.partition(|row| row.kind == Kind::File || !options.is_text);
    let left_out = limited(TEXT_FILES).cut(&mut rows, all_ns, |row| row.counts.ns() as f64);
    answer.section(if rows.is_empty() {
        "No file was used."
    } else {
        "I/O by file"
    });
    answer.rows(table(&rows));
    options.mention_cut(answer, left_out, "file");
    if !others.is_empty() {
        let left_out =
            limited(TEXT_SIDE_ROWS).cut(&mut others, all_ns, |row| row.counts.ns() as f64);
        answer.section("Pipes, sockets, devices and the kernel's files");
        answer.side_table("others", table(&others));
        options.mention_cut(answer, left_out, "other");
    }
    limited(TEXT_SIDE_ROWS).cut(&mut lines, all_ns, |row| row.counts.ns() as f64);
    if !lines.is_empty() || !options.is_text {
        answer.section("I/O by calling line; --call-lines lists more");
        answer.side_table("lines", caller_table(job, options, &lines));
    }
    answer.say(
        Tone::Hint,
        "Call paths: --event IO.time (or .read, .written, .calls) --view top-down|bottom-up",
    );
    Ok(())
}

/// A line for the default report.
pub fn headline(job: &Job) -> Result<Option<String>> {
    let traffic = job
        .has_counted(EVENT)
        .then(|| Traffic::of(job))
        .transpose()?;
    Ok(traffic.map(|traffic| format!("{} See --view io.", totals(&traffic))))
}

fn totals(traffic: &Traffic) -> String {
    let sum: Counts = traffic.on_files().map(|access| access.counts).sum();
    format!(
        "Files: {} read and {} written in {}, with {}, {} and {}, for {} in all.",
        bytes(sum.read()),
        bytes(sum.written()),
        counted(sum.calls(), "call"),
        counted(sum.opens(), "open"),
        counted(sum.stats(), "stat"),
        counted(sum.syncs(), "sync"),
        duration(sum.ns()),
    )
}

impl Check {
    /// The kernel adds a child's bytes to its parent's, so only the first of each family counts.
    fn of(job: &Job, traffic: &Traffic) -> Result<Self, &'static str> {
        if job
            .narrowed_by
            .iter()
            .any(|it| !it.starts_with("--ranks") && !it.starts_with("--world"))
        {
            return Err("they are of whole processes");
        }
        let pids: HashSet<_> = job.processes.iter().map(|it| (&it.host, it.pid)).collect();
        let is_first = |it: &Process| !pids.contains(&(&it.host, it.parent_pid));
        let mut kernel = Counts::default();
        for (process, counts) in job.processes.iter().zip(&traffic.kernel) {
            match process.state {
                _ if !is_first(process) => {}
                State::Exited(_) if counts.kernel_checks() > 0 => kernel += *counts,
                State::Exited(_) => return Err("they could not be read"),
                _ => return Err("they are read when a process exits, and one has not"),
            }
        }
        let ours: Counts = traffic.accesses.iter().map(|access| access.counts).sum();
        Ok(Self {
            kernel_read_bytes: kernel.kernel_read(),
            kernel_written_bytes: kernel.kernel_written(),
            unexplained_read_bytes: kernel.kernel_read().saturating_sub(ours.read()),
            unexplained_written_bytes: kernel.kernel_written().saturating_sub(ours.written()),
        })
    }
}

fn check(job: &Job, traffic: &Traffic, answer: &mut Answer) {
    let check = Check::of(job, traffic);
    answer.fact("kernel", check.as_ref().ok());
    let check = match check {
        Ok(check) => check,
        Err(why) => {
            return answer.say(
                Tone::Hint,
                format!("Not checked against the kernel's counters: {why}."),
            );
        }
    };
    let (read, written) = (
        check.unexplained_read_bytes,
        check.unexplained_written_bytes,
    );
    let all = check.kernel_read_bytes + check.kernel_written_bytes;
    let text = format!("{} read and {} written", bytes(read), bytes(written));
    if read + written > (all / 100).max(OWN_BYTES * job.processes.len() as u64) {
        let causes = "raw system calls, POSIX AIO, unmeasured children or paused sampling";
        answer.say(
            Tone::Warning,
            format!("The kernel counted a further {text}, as from {causes}."),
        );
    } else {
        answer.say(
            Tone::Plain,
            format!("The kernel's counters agree, but for {text}."),
        );
    }
}

impl Row {
    fn of(job: &Job, group: &Group) -> Self {
        let processes = group
            .accesses
            .iter()
            .map(|it| it.process)
            .sorted()
            .dedup()
            .collect_vec();
        let ranks = processes
            .iter()
            .filter_map(|index| job.processes[*index].rank);
        Self {
            path: group.path.clone(),
            kind: Kind::of(&group.path),
            files: group.files,
            counts: group.accesses.iter().map(|access| access.counts).sum(),
            ranks: ranks.map(|rank| rank.number).sorted().dedup().collect(),
            processes: processes.len(),
        }
    }

    fn order(&self) -> impl Ord {
        (self.kind != Kind::File, Reverse(self.counts), &self.path)
    }
}

fn caller_rows(groups: &[Group], callers: &Callers, has_all_kinds: bool) -> Vec<CallerRow> {
    let mut sums: BTreeMap<_, Counts> = BTreeMap::new();
    for group in groups
        .iter()
        .filter(|it| has_all_kinds || Kind::of(&it.path) == Kind::File)
    {
        for access in &group.accesses {
            *sums
                .entry((callers.at(access.call), &group.path))
                .or_default() += access.counts;
        }
    }
    let rows = sums.into_iter().map(|((caller, path), counts)| CallerRow {
        caller,
        path: path.clone(),
        counts,
    });
    rows.sorted_by_key(|row| Reverse(row.counts)).collect()
}

/// Text leaves zeros blank, and so drops a column that has nothing else.
fn with_counts<'r, R>(rows: &'r [R], counts: impl Fn(&R) -> &Counts) -> Columns<'r, R> {
    type Column = (&'static str, &'static str, Unit, fn(&Counts) -> u64);
    let add = |columns: Columns<'r, R>, (key, heading, unit, value): Column| {
        let cell = |row| Cell::Amount(value(counts(row)) as f64, unit);
        let columns = columns.data(key, cell);
        columns.text(heading, |row| (value(counts(row)) > 0).then(|| cell(row)))
    };
    let columns: [Column; 4] = [
        ("total", "Time", Unit::Nanoseconds, Counts::ns),
        ("read_bytes", "Read", Unit::Bytes, Counts::read),
        ("written_bytes", "Written", Unit::Bytes, Counts::written),
        ("calls", "Calls", Unit::Events, Counts::calls),
    ];
    let rate =
        |it: &Counts| (it.bytes() > 0).then(|| it.bytes() as f64 * 1e9 / it.ns().max(1) as f64);
    let size = |bytes: Option<f64>| bytes.map(|bytes| Cell::Amount(bytes, Unit::Bytes));
    let columns = (columns.into_iter().fold(Columns::of(rows), add))
        .data("reads", |row| Cell::Count(counts(row).reads()))
        .data("writes", |row| {
            Cell::Count(counts(row).calls().saturating_sub(counts(row).reads()))
        })
        .data("mean_request_bytes", |row| size(counts(row).mean_request()))
        .text("Mean", |row| {
            counts(row).mean_request().map(|it| amount(it, Unit::Bytes))
        })
        .both("bytes_per_second", "Per second", |row| {
            size(rate(counts(row)))
        })
        .minor();
    let rest: [Column; 3] = [
        ("opens", "Opens", Unit::Events, Counts::opens),
        ("stats", "Stats", Unit::Events, Counts::stats),
        ("syncs", "Syncs", Unit::Events, Counts::syncs),
    ];
    rest.into_iter()
        .fold(columns, |columns, it| add(columns, it).minor())
}

fn table(rows: &[Row]) -> Table {
    let ranks =
        |row: &Row, most| (!row.ranks.is_empty()).then(|| rank_ranges(row.ranks.clone(), most));
    with_counts(rows, |row| &row.counts)
        .data("ranks", |row| ranks(row, usize::MAX))
        .text("Ranks", |row| ranks(row, MOST_RANK_RANGES))
        .data("processes", |row| Cell::Count(row.processes as u64))
        .data("files", |row| {
            row.files.map(|count| Cell::Count(count as u64))
        })
        .data("kind", |row| row.kind.name())
        .data("path", |row| row.path.as_str())
        .text("Path", |row| match row.files {
            Some(count @ 2..) => format!("{} ({})", row.path, counted(count, "file")),
            _ => row.path.clone(),
        })
        .finish()
}

fn caller_table(job: &Job, options: &ViewOptions, rows: &[CallerRow]) -> Table {
    let columns = with_counts(rows, |row| &row.counts);
    with_caller(columns, (job, options), ("caller", "Function"), |row| {
        row.caller
    })
    .data("path", |row| row.path.as_str())
    .text("File", |row| row.path.rsplit('/').next())
    .finish()
}
