//! Time in MPI, by function and by the line of the program that called it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::scopes::{Scope, ScopeId, Shape};
use hpprof_model::{Activity, FunctionId, Job, Role, SourceLine};
use itertools::Itertools;

use super::mpi_counts::{self, CountsByScope, MpiCounts};
use super::options::ViewOptions;
use super::tally::Tally;
use crate::output::numbers::{amount, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};

/// Text leaves out callers below this share of the time in MPI.
const TEXT_PERCENT: f64 = 0.5;
const TEXT_INTERNALS: usize = 3;
/// A call and its callers.
const USUAL_LEVELS: u32 = 2;

type Caller = (Option<FunctionId>, Option<SourceLine>);

enum Subject {
    Function,
    /// With its depth: 1 made the call, 2 called that, and so on.
    CallSite(Caller, usize),
    Internal(FunctionId),
}

struct MpiRow {
    call: FunctionId,
    subject: Subject,
    value: u64,
    /// With `hprun -e MPI`, if it is among the calls that are counted.
    counts: Option<MpiCounts>,
}

impl MpiRow {
    /// A call that no sample fell in still has a row, if it was counted.
    fn is_empty(&self) -> bool {
        self.value == 0 && self.counts.is_none()
    }

    /// Larger rows have smaller keys.
    fn order(&self) -> impl Ord + use<> {
        Reverse((self.value, self.counts.map(|counts| counts.time_ns)))
    }
}

/// What the entries into MPI come to.
struct Sums<'a> {
    tally: &'a Tally<'a>,
    counts: Option<CountsByScope>,
}

impl Sums<'_> {
    fn row(
        &self,
        call: FunctionId,
        subject: Subject,
        entries: impl Iterator<Item = ScopeId> + Clone,
    ) -> MpiRow {
        MpiRow {
            call,
            subject,
            value: entries.clone().map(|id| self.tally.total(id)).sum(),
            counts: (self.counts.as_ref().map(|counts| counts.sum(entries)))
                .filter(|it| it.calls > 0),
        }
    }
}

/// The calls, and then the sizes and the peers of their messages if those were counted.
pub fn with_messages(job: &Job, options: &ViewOptions, out: &mut Answer) -> Result<()> {
    answer(job, options, out);
    if job.has_counted(hpprof_model::mpi::EVENT) {
        mpi_counts::sizes(job, out);
        super::peers::brief(job, options, out)?;
    }
    Ok(())
}

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let tally = Tally::new(
        job,
        options,
        &Shape {
            call_lines: true,
            ..options.shape()
        },
    );
    let is_mpi = |id| {
        tally
            .tree
            .function(id)
            .is_some_and(|function| job.symbols[function].role.is_mpi())
    };
    let entries = tally
        .tree
        .outermost_by(|id| is_mpi(id).then_some(()))
        .into_iter()
        .map(|(_, id)| id)
        .collect_vec();
    let sum = |scopes: &[ScopeId]| scopes.iter().map(|&id| tally.total(id)).sum::<u64>();
    let in_mpi = sum(&entries) as f64;

    let is_wanted = |&id: &ScopeId| {
        [tally.tree.function(id), caller(&tally, id).0.0]
            .into_iter()
            .flatten()
            .any(|function| tally.wants(function))
    };
    let by_call = entries
        .iter()
        .copied()
        .filter(is_wanted)
        .filter_map(|id| Some((tally.tree.function(id)?, id)))
        .into_group_map();
    let sums = Sums {
        tally: &tally,
        counts: CountsByScope::new(job, &tally.tree, is_mpi),
    };
    let by_call = by_call.into_iter().map(|(call, scopes)| {
        (
            sums.row(call, Subject::Function, scopes.iter().copied()),
            scopes,
        )
    });
    let mut calls = by_call
        .filter(|(row, _)| !row.is_empty())
        .sorted_by_key(|(row, _)| (row.order(), row.call))
        .collect_vec();
    let count = calls.len();
    options.cut(&mut calls, tally.whole(), |(row, _)| row.value as f64);

    let all = sums
        .counts
        .as_ref()
        .map(|it| it.sum(entries.iter().copied()))
        .unwrap_or_default();
    let is_shown = |row: &MpiRow| match options.threshold {
        None if options.is_text => {
            let own = row.counts.unwrap_or_default();
            let shares = [
                (own.time_ns, all.time_ns),
                (own.calls, all.calls),
                (own.bytes, all.bytes),
            ];
            percent(row.value as f64, in_mpi) >= TEXT_PERCENT
                || shares
                    .iter()
                    .any(|&(part, whole)| percent(part as f64, whole as f64) >= TEXT_PERCENT)
        }
        threshold => percent(row.value as f64, tally.whole()) >= threshold.unwrap_or(0.0),
    };
    calls.retain(|(row, _)| {
        options.is_filtered() || options.limit.is_some() || row.counts.is_some() || is_shown(row)
    });
    let left_out = count - calls.len();
    let mut rows = Vec::new();
    for (row, scopes) in calls {
        let call = row.call;
        rows.push(row);
        rows.extend(call_sites(&sums, call, &scopes, is_shown));
        if options.internals {
            let most = if options.is_text {
                TEXT_INTERNALS
            } else {
                usize::MAX
            };
            let inside = ranked(internals(&tally, scopes)).take(most);
            rows.extend(inside.map(|(function, value)| MpiRow {
                call,
                subject: Subject::Internal(function),
                value,
                counts: None,
            }));
        }
    }

    answer.fact("mpi_percent", Cell::Percent(percent(in_mpi, tally.whole())));
    if in_mpi == 0.0 {
        answer.section("No sample fell inside MPI.");
    } else {
        answer.section(format!(
            "MPI calls and their callers: {} in all, or {:.1}% of the job",
            amount(in_mpi, job.measure.unit),
            percent(in_mpi, tally.whole())
        ));
    }
    answer.rows(table(&sums, &rows, in_mpi));
    options.mention_cut(answer, left_out, "MPI function");
    if in_mpi > 0.0 {
        answer.say(
            Tone::Hint,
            "A call's time includes waiting for other ranks: see --view ranks and --view causes.",
        );
    }
    let activities = Activity::of_nodes(job);
    let values = job.values().into_iter().zip(activities);
    let io = values.map(|(value, activity)| value * u64::from(activity == Activity::Io));
    let io = tally.tree.inclusive(&tally.tree.own(&io.collect_vec()));
    if let io @ 1.. = entries.iter().map(|id| io[id.index()]).sum::<u64>() {
        let io = amount(io as f64, job.measure.unit);
        let text =
            format!("Of all this, {io} is MPI-IO or serves an I/O library, and counts as I/O.");
        answer.say(Tone::Hint, text);
    }
}

/// The tree of a call's callers, depth first, for as many levels as `--depth` asks.
fn call_sites(
    sums: &Sums,
    call: FunctionId,
    entries: &[ScopeId],
    is_shown: impl Fn(&MpiRow) -> bool,
) -> Vec<MpiRow> {
    let tally = sums.tally;
    let levels = tally.options.depth.unwrap_or(USUAL_LEVELS) as usize;
    // Each entry into MPI comes with the scope up to which its path has been followed.
    let callers_of = |paths: Vec<(ScopeId, ScopeId)>, depth: usize| {
        let steps = paths.into_iter().filter(|_| depth < levels);
        let steps = steps.map(|(entry, reached)| {
            let (site, scope) = caller(tally, reached);
            (site, (entry, scope))
        });
        let groups = steps.filter(|(site, _)| depth == 1 || site.0.is_some());
        let groups = groups.into_group_map().into_iter().map(|(site, paths)| {
            let entries = paths.iter().map(|&(entry, _)| entry);
            (
                sums.row(call, Subject::CallSite(site, depth), entries),
                site,
                depth,
                paths,
            )
        });
        let groups = groups.sorted_by_key(|(row, site, ..)| (row.order(), *site));
        let shown = (groups.enumerate())
            .filter(|(place, (row, ..))| !row.is_empty() && (*place == 0 || is_shown(row)));
        shown.map(|(_, group)| group).rev().collect_vec()
    };
    let mut pending = callers_of(entries.iter().map(|&id| (id, id)).collect(), 1);
    let mut rows = Vec::new();
    while let Some((row, _, depth, paths)) = pending.pop() {
        rows.push(row);
        pending.extend(callers_of(paths, depth + 1));
    }
    rows
}

/// The nearest function above that is not the system's or OpenMP's, with its line and its scope.
fn caller(tally: &Tally, entry: ScopeId) -> (Caller, ScopeId) {
    let tree = &tally.tree;
    let symbols = &tally.job.symbols;
    let called = tree
        .function(entry)
        .map(|function| &symbols[function])
        .filter(|it| it.role == Role::MpiCall);
    let call = tree.path_to_root(entry).find(|&id| {
        tree.function(tree.parent(id)).is_some_and(|function| {
            // Another tool's wrapper has the name of the call.
            matches!(symbols[function].role, Role::Program | Role::Io)
                && called.is_none_or(|it| it.name != symbols[function].name)
        })
    });
    match call.map(|id| (tree.parent(id), tree[id])) {
        Some((parent, Scope::Function { called_at, .. })) => {
            ((tree.function(parent), called_at), parent)
        }
        _ => ((None, None), ScopeId::ROOT),
    }
}

fn internals(tally: &Tally, mut pending: Vec<ScopeId>) -> impl Iterator<Item = (FunctionId, u64)> {
    std::iter::from_fn(move || {
        let id = pending.pop()?;
        pending.extend(tally.tree.children(id));
        Some((tally.tree.function(id)?, tally.own(id)))
    })
}

fn ranked<K: Ord + Copy>(values: impl Iterator<Item = (K, u64)>) -> impl Iterator<Item = (K, u64)> {
    let mut sums: BTreeMap<K, u64> = BTreeMap::new();
    for (key, value) in values.filter(|(_, value)| *value > 0) {
        *sums.entry(key).or_default() += value;
    }
    sums.into_iter().sorted_by_key(|&(_, value)| Reverse(value))
}

fn table(sums: &Sums, rows: &[MpiRow], in_mpi: f64) -> Table {
    let tally = sums.tally;
    let symbols = &tally.job.symbols;
    let site = |row: &MpiRow| {
        if let Subject::CallSite(site, _) = row.subject {
            site
        } else {
            (None, None)
        }
    };
    let kind = |row: &MpiRow| match row.subject {
        Subject::Function => "function",
        Subject::CallSite(..) => "call_site",
        Subject::Internal(_) => "internal",
    };
    let label = |row: &MpiRow| match row.subject {
        Subject::Function => Cell::Nested(0, tally.label(row.call)),
        Subject::CallSite((Some(caller), _), depth) => {
            Cell::Nested(depth, format!("from {}", tally.label(caller)))
        }
        Subject::CallSite((None, _), _) => Cell::Nested(
            1,
            "with no known caller, as before main or on MPI's own threads".to_owned(),
        ),
        Subject::Internal(function) => {
            Cell::Nested(1, format!("spent in {}", tally.label(function)))
        }
    };
    let of_mpi = |row: &MpiRow| Cell::Percent(percent(row.value as f64, in_mpi));
    let mut columns = Columns::of(rows)
        .data("function", |row| tally.label(row.call))
        .data("kind", kind)
        .data("caller", |row| {
            site(row).0.map(|caller| tally.label(caller))
        })
        .data("file", |row| {
            site(row).1.map(|line| symbols[line.file].path.as_str())
        })
        .data("line", |row| {
            site(row).1.map(|line| Cell::Id(line.line.into()))
        })
        .data("internal", |row| {
            if let Subject::Internal(function) = row.subject {
                Some(tally.label(function))
            } else {
                None
            }
        })
        .both("total", "Total", |row| {
            Cell::Amount(row.value as f64, tally.job.measure.unit)
        })
        .both("total_percent", "Of job", |row| {
            Cell::Percent(percent(row.value as f64, tally.whole()))
        })
        .data("mpi_percent", of_mpi)
        .text("Of MPI", |row| sums.counts.is_none().then(|| of_mpi(row)))
        .data("depth", |row| match row.subject {
            Subject::Function => Cell::Id(0),
            Subject::CallSite(_, depth) => Cell::Id(depth as u64),
            Subject::Internal(_) => Cell::Id(1),
        });
    if sums.counts.is_some() {
        columns = mpi_counts::add_columns(columns, |row| {
            Some((row.counts?, symbols[row.call].name.clone()))
        });
    }
    columns
        .text("Call", label)
        .text("Calling line", |row| {
            site(row).1.map(|line| symbols.line_label(line))
        })
        .finish()
}
