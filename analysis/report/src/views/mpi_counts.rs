//! The calls, bytes and sizes that `hprun -e MPI` has counted.

use hpprof_model::mpi::{self, SIZE_CLASSES, largest_in_class};
use hpprof_model::scopes::{ScopeId, ScopeTree};
use hpprof_model::{Job, NodeId, Unit};
use itertools::Itertools;

use crate::output::numbers::{counted, duration, percent};
use crate::output::{Answer, Cell, Columns, Tone};

const CLASSES: usize = SIZE_CLASSES.len();

#[derive(Clone, Copy, Debug, Default)]
pub struct MpiCounts {
    pub time_ns: u64,
    pub calls: u64,
    pub bytes: u64,
    /// How many messages each class of sizes had.
    pub sizes: [u64; CLASSES],
}

impl std::iter::Sum for MpiCounts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            time_ns: a.time_ns + b.time_ns,
            calls: a.calls + b.calls,
            bytes: a.bytes + b.bytes,
            sizes: std::array::from_fn(|class| a.sizes[class] + b.sizes[class]),
        })
    }
}

impl MpiCounts {
    /// Each node that has any. The function at it is the one that was called.
    pub fn of_nodes(job: &Job) -> Vec<(NodeId, Self)> {
        let column = |name| job.counted(name).map(|id| &job.totals.columns[id.index()]);
        let [time, calls, bytes] = [mpi::TIME, mpi::CALLS, mpi::BYTES].map(column);
        let sizes = SIZE_CLASSES.map(column);
        let nodes = calls
            .into_iter()
            .flat_map(|calls| calls.iter().positions(|calls| *calls > 0));
        let counts = nodes.map(|node| {
            let at = |column: Option<&Vec<u64>>| column.map_or(0, |column| column[node]);
            let counts = Self {
                time_ns: at(time),
                calls: at(calls),
                bytes: at(bytes),
                sizes: sizes.map(at),
            };
            (NodeId::new(node), counts)
        });
        counts.collect()
    }

    pub fn messages(&self) -> u64 {
        self.sizes.iter().sum()
    }

    pub fn mean_bytes(&self) -> Option<f64> {
        (self.messages() > 0).then(|| self.bytes as f64 / self.messages() as f64)
    }

    /// Bytes a second, if the function's time is that of its transfer.
    fn rate(&self, function: &str) -> Option<f64> {
        const RETURN_AT_ONCE: &[&str] = &[
            "MPI_I",
            "MPI_File_i",
            "MPI_Start",
            "MPI_Bsend",
            "MPI_Put",
            "MPI_Get",
            "MPI_Accumulate",
            "MPI_Rput",
            "MPI_Rget",
            "MPI_Raccumulate",
            "MPI_Fetch_and_op",
            "MPI_Compare_and_swap",
        ];
        let is_timed = !RETURN_AT_ONCE
            .iter()
            .any(|start| function.starts_with(start));
        (is_timed && self.bytes > 0 && self.time_ns > 0)
            .then(|| self.bytes as f64 * 1e9 / self.time_ns as f64)
    }
}

/// The counts of each scope, with those of all below it.
pub struct CountsByScope(rustc_hash::FxHashMap<ScopeId, MpiCounts>);

impl CountsByScope {
    /// Only the scopes that `is_entry` accepts get any. `None` if nothing was counted.
    pub fn new(job: &Job, tree: &ScopeTree, is_entry: impl Fn(ScopeId) -> bool) -> Option<Self> {
        job.has_counted(mpi::EVENT).then_some(())?;
        let parts = MpiCounts::of_nodes(job)
            .into_iter()
            .filter_map(|(node, counts)| {
                let entries = tree
                    .path_to_root(tree.ends.main(node))
                    .filter(|&id| is_entry(id));
                Some((entries.last()?, counts))
            });
        let sums = parts
            .into_grouping_map()
            .reduce(|a, _, b| [a, b].into_iter().sum());
        Some(Self(sums.into_iter().collect()))
    }

    pub fn sum(&self, scopes: impl IntoIterator<Item = ScopeId>) -> MpiCounts {
        scopes
            .into_iter()
            .filter_map(|id| self.0.get(&id).copied())
            .sum()
    }
}

/// `of` gives a row's counts, and its MPI function.
pub fn add_columns<'r, R>(
    columns: Columns<'r, R>,
    of: impl Fn(&R) -> Option<(MpiCounts, String)>,
) -> Columns<'r, R> {
    let counts = |row: &R| of(row).map(|(counts, _)| counts);
    let rate = |row: &R| of(row).and_then(|(counts, function)| counts.rate(&function));
    let bytes = |it: MpiCounts| Cell::Count(it.bytes);
    let columns = columns
        .both("seconds", "Timed", |row| {
            counts(row).map(|it| Cell::Amount(it.time_ns as f64, Unit::Nanoseconds))
        })
        .both("calls", "Calls", |row| {
            counts(row).map(|it| Cell::Count(it.calls))
        })
        .data("bytes", |row| counts(row).map(bytes))
        .text("Bytes", |row| {
            counts(row).filter(|it| it.messages() > 0).map(bytes)
        })
        .data("messages", |row| {
            counts(row).map(|it| Cell::Count(it.messages()))
        })
        .data("mean_bytes", |row| {
            counts(row)?.mean_bytes().map(Cell::Ratio)
        })
        .text("Mean size", |row| {
            Some(Cell::Count(counts(row)?.mean_bytes()?.round() as u64))
        })
        .data("bytes_per_second", |row| {
            rate(row).map(|rate| Cell::Amount(rate, Unit::Bytes))
        })
        .text("MB/s", |row| rate(row).map(|rate| Cell::Ratio(rate / 1e6)));
    (0..CLASSES).fold(columns, |columns, class| {
        let key = SIZE_CLASSES[class].replace("MPI.", "messages_");
        columns.data(&key, |row| {
            counts(row).map(|it| Cell::Count(it.sizes[class]))
        })
    })
}

/// `up to 1 KiB`
pub fn class_label(class: usize) -> String {
    let size = |bytes: u64| match bytes {
        ..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    };
    match largest_in_class(class) {
        Some(0) => "empty".to_owned(),
        Some(largest) => format!("up to {}", size(largest)),
        None => format!(
            "over {}",
            largest_in_class(class - 1).map_or_else(String::new, size)
        ),
    }
}

/// The histogram of sizes, and what the counts lack.
pub fn sizes(job: &Job, answer: &mut Answer) {
    let all: MpiCounts = MpiCounts::of_nodes(job)
        .into_iter()
        .map(|(_, counts)| counts)
        .sum();
    if all.calls == 0 {
        let text = "No MPI call was counted. Those of an MPI that is unknown or linked statically are not, nor those made through dlsym.";
        return answer.say(Tone::Warning, text);
    }
    let classes = (0..CLASSES)
        .filter(|&class| all.sizes[class] > 0)
        .collect_vec();
    if !classes.is_empty() {
        answer.section(format!(
            "Sizes of {}, sent and received",
            counted(all.messages(), "message")
        ));
    }
    let table = Columns::of(&classes)
        .data("largest_bytes", |&class| {
            largest_in_class(class).map(Cell::Count)
        })
        .both("messages", "Messages", |&class| {
            Cell::Count(all.sizes[class])
        })
        .text("%", |&class| {
            Cell::Percent(percent(all.sizes[class] as f64, all.messages() as f64))
        })
        .text("Size", |&class| class_label(class));
    answer.side_table("sizes", table.finish());
    let traced = job
        .counted(mpi::TRACED)
        .map(|id| &job.totals.columns[id.index()]);
    let untraced_ns = all
        .time_ns
        .saturating_sub(traced.into_iter().flatten().sum());
    if untraced_ns > 0 && job.processes.iter().all(|process| process.traced) {
        let text = format!(
            "The trace lacks {} of these calls. After a thread's first {}, it keeps only those of {} or more.",
            duration(untraced_ns),
            counted(mpi::WHOLLY_TRACED_CALLS, "call"),
            duration(mpi::LEAST_TRACED_NS)
        );
        answer.say(Tone::Hint, text);
    }
}
