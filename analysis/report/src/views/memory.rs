//! Who holds the memory: by function, by line and by rank.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::{Detail, Job, MetricId, NodeId, Process, Rate, State, Unit};
use itertools::Itertools;

use super::callers::{Caller, Callers, with_caller};
use super::options::ViewOptions;
use crate::output::numbers::{amount, counted, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};

const EVENT: &str = "MEMORY";
/// Each one's metric, key and heading.
const PARTS: [(&str, &str, &str); 3] = [
    ("MEMORY.peak", "peak", "At peak"),
    ("MEMORY.unfreed", "unfreed", "Not freed"),
    ("MEMORY.allocated", "allocated", "Allocated"),
];
const PEAK: usize = 0;
const UNFREED: usize = 1;
const ALLOCATED: usize = 2;
const TEXT_SIDE_ROWS: usize = 8;

/// Bytes of each of `PARTS`, and how many of those are estimated.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    bytes: [u64; 3],
    sampled: [u64; 3],
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        for part in 0..PARTS.len() {
            self.bytes[part] += other.bytes[part];
            self.sampled[part] += other.sampled[part];
        }
    }
}

struct Memory<'a> {
    job: &'a Job,
    options: &'a ViewOptions,
    callers: Callers,
    metrics: [[Option<MetricId>; 2]; 3],
    period: u64,
}

/// A process, and the line that holds the most of it: at its end if it was killed, else at its peak.
struct Holder<'a> {
    process: &'a Process,
    usage: Usage,
    largest: Option<(Caller, u64)>,
}

fn bytes(number: u64) -> String {
    amount(number as f64, Unit::Bytes)
}

fn bytes_cell(number: u64) -> Cell {
    Cell::Amount(number as f64, Unit::Bytes)
}

/// The rows are ranks with `each`, lines with `--call-lines`, and otherwise functions.
pub fn answer(job: &Job, options: &ViewOptions, each: bool, answer: &mut Answer) -> Result<()> {
    job.require_counted(EVENT)?;
    let memory = Memory::of(job, options);
    let (mut lines, mut holders) = (memory.lines(), memory.holders()?);
    let mut functions = by_function(&lines);
    let mut whole = Usage::default();
    holders.iter().for_each(|holder| whole += holder.usage);
    memory.introduce(whole, &holders, answer);

    let is_finer = lines.len() > functions.len();
    let side_rows = if options.is_text {
        TEXT_SIDE_ROWS
    } else {
        usize::MAX
    };
    if !each {
        let (rows, noun) = match options.call_lines {
            true => (&mut lines, "line"),
            false => (&mut functions, "function"),
        };
        let share = |(_, it): &(Caller, Usage)| {
            let shares =
                (0..PARTS.len()).map(|n| percent(it.bytes[n] as f64, whole.bytes[n] as f64));
            shares.fold(0.0, f64::max)
        };
        let left_out = options.cut(rows, 100.0, share);
        answer.section(format!("Memory by the {noun} that allocated it"));
        answer.rows(memory.caller_table(rows));
        options.mention_cut(answer, left_out, noun);
    }
    if !each && !options.call_lines && (is_finer || !options.is_text) {
        lines.truncate(side_rows);
        answer.section("Memory by line; --call-lines lists more");
        answer.side_table("lines", memory.caller_table(&lines));
    }
    let noun = if job.worlds.is_empty() {
        "process"
    } else {
        "rank"
    };
    if each {
        let left_out = options.cut(&mut holders, whole.bytes[PEAK] as f64, |it| {
            it.usage.bytes[PEAK] as f64
        });
        answer.section(format!("Memory by {noun}"));
        answer.rows(memory.holder_table(&holders));
        options.mention_cut(answer, left_out, noun);
    } else {
        let more = if holders.len() > side_rows {
            "; --each lists more"
        } else {
            ""
        };
        holders.truncate(side_rows);
        answer.section(format!("Memory by {noun}{more}"));
        answer.side_table("ranks", memory.holder_table(&holders));
    }
    let hints = [
        format!(
            "± bounds the standard error; allocations of {} or more are exact. Unexplained is code, \
             static arrays, stacks, shared memory and the allocator's own; below zero, it is memory that was never touched.",
            bytes(memory.period / 2)
        ),
        "Call paths: --event MEMORY.peak (or .unfreed, .allocated) --view top-down|bottom-up"
            .to_owned(),
    ];
    hints
        .into_iter()
        .for_each(|hint| answer.say(Tone::Hint, hint));
    Ok(())
}

/// A line for the default report.
pub fn headline(job: &Job, options: &ViewOptions) -> Result<Option<String>> {
    if !job.has_counted(EVENT) {
        return Ok(None);
    }
    let memory = Memory::of(job, options);
    let holders = memory.holders()?;
    let text = holders.first().map(|holder| memory.describe(holder));
    Ok(text.map(|text| format!("{text} See --view memory.")))
}

/// Each function with its largest line.
fn by_function(lines: &[(Caller, Usage)]) -> Vec<(Caller, Usage)> {
    let mut functions = BTreeMap::new();
    for &(caller, usage) in lines {
        (functions
            .entry(caller.function)
            .or_insert((caller, Usage::default())))
        .1 += usage;
    }
    (functions.into_values().sorted_by_key(|row| Reverse(row.1))).collect()
}

impl Holder<'_> {
    fn is_killed(&self) -> bool {
        self.process.state == State::Dead
    }

    fn unexplained(&self) -> Option<f64> {
        let resident = Some(self.process.peak_rss_bytes).filter(|bytes| *bytes > 0)?;
        Some(resident as f64 - self.usage.bytes[PEAK] as f64)
    }
}

impl<'a> Memory<'a> {
    fn of(job: &'a Job, options: &'a ViewOptions) -> Self {
        let metrics =
            PARTS.map(|(name, ..)| [job.counted(name), job.counted(&format!("{name}_sampled"))]);
        Self {
            job,
            options,
            callers: Callers::of(job, options),
            period: match metrics[PEAK][0].map(|id| job.metrics[id.index()].rate) {
                Some(Rate::Period(period)) => period,
                _ => 1,
            },
            metrics,
        }
    }

    fn usage(&self, value: impl Fn(MetricId) -> u64) -> Usage {
        Usage {
            bytes: self.metrics.map(|[all, _]| all.map_or(0, &value)),
            sampled: self.metrics.map(|[_, sampled]| sampled.map_or(0, &value)),
        }
    }

    /// Samples fall no less evenly than at random, when their variance would be their number.
    fn error(&self, usage: &Usage, part: usize) -> f64 {
        (usage.sampled[part] as f64 * self.period as f64).sqrt()
    }

    fn lines(&self) -> Vec<(Caller, Usage)> {
        let wanted = self.options.wanted(self.job);
        let mut lines: BTreeMap<Caller, Usage> = BTreeMap::new();
        for (node, _) in self.job.tree.iter() {
            let usage = self.usage(|id| self.job.totals.columns[id.index()][node.index()]);
            let caller = self
                .callers
                .at(node)
                .filter(|it| wanted[it.function.index()]);
            if let Some(caller) = caller.filter(|_| usage != Usage::default()) {
                *lines.entry(caller).or_default() += usage;
            }
        }
        lines
            .into_iter()
            .sorted_by_key(|row| Reverse(row.1))
            .collect()
    }

    /// The largest first. A launcher kills the other ranks when one dies, so a death alone is no clue.
    fn holders(&self) -> Result<Vec<Holder<'a>>> {
        let processes = self.job.processes.iter().collect_vec();
        let holders = self.job.fold(&processes, Vec::new, |holders, process| {
            holders.push(self.holder(process)?);
            Ok(())
        })?;
        let holders = holders.into_iter().flatten();
        let holders = holders.filter(|it| !it.process.is_helper || it.usage != Usage::default());
        Ok(holders.sorted_by_key(|it| Reverse(it.usage)).collect())
    }

    fn holder(&self, process: &'a Process) -> Result<Holder<'a>> {
        let mut holder = Holder {
            process,
            usage: Usage::default(),
            largest: None,
        };
        let part = if holder.is_killed() { UNFREED } else { PEAK };
        let mut held: Vec<(NodeId, u64)> = Vec::new();
        for (_, thread) in self.job.read(process, Detail::Values)? {
            for cost in thread.costs {
                let usage = self.usage(|id| if id == cost.metric { cost.value } else { 0 });
                held.extend(Some((cost.node, usage.bytes[part])).filter(|it| it.1 > 0));
                holder.usage += usage;
            }
        }
        let held =
            (held.into_iter()).filter_map(|(node, bytes)| Some((self.callers.at(node)?, bytes)));
        let by_line = held.into_grouping_map().sum();
        holder.largest = by_line
            .into_iter()
            .max_by_key(|&(caller, bytes)| (bytes, caller));
        Ok(holder)
    }

    fn describe(&self, holder: &Holder) -> String {
        let (who, usage) = (holder.process.label(), holder.usage.bytes);
        let held = match holder.is_killed() {
            true => format!("{who} died holding {}", bytes(usage[UNFREED])),
            false => format!("{who} held {} at its peak", bytes(usage[PEAK])),
        };
        let source = holder.largest.map(|(caller, size)| {
            let caller = caller.describe(self.job, self.options);
            format!(", {} of it from {caller}", bytes(size))
        });
        let (resident, peak) = (holder.process.peak_rss_bytes, usage[PEAK]);
        let is_far_off = resident.abs_diff(peak) > (resident.min(peak) / 2).max(100_000_000);
        let caveat = (resident > 0 && is_far_off).then(|| match peak > resident {
            true => format!(
                " At most {} was resident: the rest was never touched.",
                bytes(resident)
            ),
            false => format!(
                " But {} was resident, which allocations do not explain.",
                bytes(resident)
            ),
        });
        format!(
            "Memory: {held}{}.{}",
            source.unwrap_or_default(),
            caveat.unwrap_or_default()
        )
    }

    fn introduce(&self, whole: Usage, holders: &[Holder], answer: &mut Answer) {
        let totals = PARTS.iter().enumerate().flat_map(|(part, (_, key, _))| {
            let error = self.error(&whole, part).round() as u64;
            [
                (format!("{key}_bytes"), whole.bytes[part]),
                (format!("{key}_error_bytes"), error),
            ]
        });
        let totals = totals.chain([("period_bytes".to_owned(), self.period)]);
        answer.fact("memory", totals.collect::<indexmap::IndexMap<_, _>>());
        answer.gap();
        if let Some(largest) = holders.first() {
            answer.say(Tone::Plain, self.describe(largest));
        }
        let peaks = match holders.len() {
            ..2 => "at the peak".to_owned(),
            count => format!("at the peaks of {}", counted(count, "process")),
        };
        let is_running = holders.iter().any(|it| it.process.state == State::Running);
        answer.say(
            Tone::Plain,
            format!(
                "In all, {} allocated, {} live {peaks}, and {} not freed {}.",
                bytes(whole.bytes[ALLOCATED]),
                bytes(whole.bytes[PEAK]),
                bytes(whole.bytes[UNFREED]),
                if is_running { "so far" } else { "at the end" },
            ),
        );
    }

    fn with_usage<'r, R>(&self, rows: &'r [R], usage: impl Fn(&R) -> &Usage) -> Columns<'r, R> {
        let parts = PARTS.iter().enumerate();
        parts.fold(Columns::of(rows), |columns, (part, (_, key, heading))| {
            let (size, error) = (
                |row| usage(row).bytes[part],
                |row| self.error(usage(row), part),
            );
            let margin = |row| (error(row) > 0.0).then(|| percent(error(row), size(row) as f64));
            columns
                .both(&format!("{key}_bytes"), heading, |row| {
                    bytes_cell(size(row))
                })
                .data(&format!("{key}_error_bytes"), |row| {
                    Cell::Amount(error(row), Unit::Bytes)
                })
                .text("±", |row| {
                    margin(row).map(|it| format!("{:.0}%", it.max(1.0)))
                })
        })
    }

    fn caller_table(&self, rows: &[(Caller, Usage)]) -> Table {
        let columns = self.with_usage(rows, |row| &row.1);
        with_caller(
            columns,
            (self.job, self.options),
            ("name", "Function"),
            |row| Some(row.0),
        )
        .finish()
    }

    fn holder_table(&self, rows: &[Holder]) -> Table {
        let resident = |row: &Holder| {
            row.unexplained()
                .map(|_| bytes_cell(row.process.peak_rss_bytes))
        };
        let columns = (self.with_usage(rows, |row| &row.usage))
            .both("peak_rss_bytes", "Resident", resident)
            .both("unexplained_bytes", "Unexplained", |row| {
                row.unexplained().map(|it| Cell::Amount(it, Unit::Bytes))
            })
            .data("rank", |row| {
                row.process.rank.map(|it| Cell::Id(it.number.into()))
            })
            .data("pid", |row| Cell::Id(row.process.pid.into()))
            .data("state", |row| row.process.state.name())
            .text("Process", |row| {
                row.process.label() + if row.is_killed() { " (died)" } else { "" }
            });
        let largest = |row: &Holder| Some(row.largest?.0.describe(self.job, self.options));
        columns
            .both("largest", "Mostly from", largest)
            .minor()
            .finish()
    }
}
