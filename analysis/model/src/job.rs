//! A job's record, and the way to each thread's values.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::reconcile::Corrections;
use super::stack_filter::Kept;
use super::{
    Detail, FileId, Measure, Metric, NodeId, Process, Site, Symbols, Thread, ThreadProfile, Totals,
    Tree, Window, World,
};
use crate::{Program, Progress, Quantity, SearchPaths};

/// All that is known of a job but each thread's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub experiment: [u8; 16],
    pub metrics: Vec<Metric>,
    pub symbols: Symbols,
    pub tree: Tree,
    /// Sums over the selected threads.
    pub totals: Totals,
    /// The selected processes, by rank and then by start, each with its selected threads.
    pub processes: Vec<Process>,
    /// This and what follows describe the whole job, whatever is selected.
    pub worlds: Vec<World>,
    pub started_ns: u64,
    pub last_seen_ns: u64,
    pub unread: Vec<Unread>,
    pub other_jobs: Vec<OtherJob>,
}

/// A file of the directory that gave nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unread {
    pub file: String,
    pub reason: String,
}

/// A job that shares the directory and was left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OtherJob {
    /// What `--job` takes to read it.
    pub number: usize,
    pub command: Vec<String>,
    pub started_ns: u64,
    pub processes: usize,
}

/// Where the threads' own values are kept.
pub trait Store: Send + Sync {
    /// Every thread of the process, selected or not, indexed by [`Thread::number`].
    fn read(&self, process: &Process, detail: Detail) -> Result<Vec<ThreadProfile>>;
}

#[derive(Clone)]
pub struct Job {
    /// The directory or file, as the user named it.
    pub path: PathBuf,
    pub record: Record,
    pub search: SearchPaths,
    pub progress: Progress,
    /// The event that `--event` chose, or else the first.
    pub measure: Measure,
    pub window: Option<Window>,
    /// The options that narrowed the job, as they would be typed.
    pub narrowed_by: Vec<String>,
    /// The programs and launches that are selected, if there are several.
    pub programs: Vec<Program>,
    /// For each node, what the selection keeps of it.
    pub(super) kept: Option<Vec<Kept>>,
    store: Arc<dyn Store>,
    corrections: Corrections,
}

impl std::ops::Deref for Job {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Job {
    /// The whole job, with nothing selected yet.
    pub fn new(
        path: PathBuf,
        mut record: Record,
        store: Box<dyn Store>,
        search: SearchPaths,
        progress: Progress,
    ) -> Self {
        let measure = Measure::events(&record.metrics)
            .into_iter()
            .next()
            .unwrap_or_else(Measure::nothing);
        let corrections = Corrections::take_from(&mut record);
        let mut job = Self {
            programs: super::programs::find(&record.processes),
            path,
            record,
            search,
            progress,
            measure,
            window: None,
            narrowed_by: Vec::new(),
            kept: None,
            store: store.into(),
            corrections,
        };
        job.correct_totals();
        job
    }

    fn correct_totals(&mut self) {
        let concerned = (self.processes.par_iter()).filter(|it| self.corrections.concern(it));
        // One that can no longer be read keeps its values, and a view that needs it says so.
        let change = |process| {
            let threads = self.store.read(process, Detail::Values).ok()?;
            let before = threads.into_iter().next()?;
            let mut after = before.clone();
            self.corrections.apply(&self.record, process, &mut after);
            Some((before.costs, after.costs))
        };
        let changes: Vec<_> = concerned.filter_map(change).collect();
        let columns = &mut self.record.totals.columns;
        for (before, after) in changes {
            for cost in before {
                let total = &mut columns[cost.metric.index()][cost.node.index()];
                *total = total.saturating_sub(cost.value);
            }
            for cost in after {
                columns[cost.metric.index()][cost.node.index()] += cost.value;
            }
        }
    }

    pub fn site(&self, node: NodeId) -> &Site {
        &self.symbols[self.tree[node].site]
    }

    /// The function that was really called at a node, whatever was inlined into it.
    pub fn function_at(&self, node: NodeId) -> &super::Function {
        &self.symbols[self.site(node).outermost().function]
    }

    /// The chosen measure's value at each node itself.
    pub fn values(&self) -> Vec<u64> {
        self.totals.values(&self.measure)
    }

    /// Whether the chosen measure is a timer's.
    pub fn is_timed(&self) -> bool {
        let quantity = |id: &super::MetricId| self.metrics[id.index()].quantity;
        matches!(
            self.measure.metrics.first().map(quantity),
            Some(Quantity::CpuTime | Quantity::OnCpuTime | Quantity::OffCpuTime)
        )
    }

    /// Whether no `--under` or `--exclude` has taken a part out of the threads' time.
    pub fn has_every_stack(&self) -> bool {
        let is_filter = |it: &String| it.starts_with("--under") || it.starts_with("--exclude");
        !self.narrowed_by.iter().any(is_filter)
    }

    /// The selected threads of one process, cut to the window if there is one.
    pub fn read<'p>(
        &self,
        process: &'p Process,
        detail: Detail,
    ) -> Result<Vec<(&'p Thread, ThreadProfile)>> {
        let mut stored = self.store.read(
            process,
            if self.window.is_some() {
                Detail::WithTraces
            } else {
                detail
            },
        )?;
        if let Some(first) = stored.first_mut() {
            self.corrections.apply(&self.record, process, first);
        }
        let threads = process.threads.iter().map(|thread| {
            let mut profile = stored
                .get_mut(thread.number as usize)
                .map(std::mem::take)
                .unwrap_or_default();
            if let Some(window) = self.window {
                window.cut(&mut profile, &self.metrics);
            }
            if let Some(kept) = &self.kept {
                Kept::apply(kept, &mut profile, &self.metrics);
            }
            (thread, profile)
        });
        Ok(threads.collect())
    }

    /// Folds `items` into one state for each core. Order is kept, both within
    /// a state and among them.
    pub fn fold<I: Sync, S: Send>(
        &self,
        items: &[I],
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &I) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let progress = (self.progress)("Reading threads", items.len());
        let share = items.len().div_ceil(rayon::current_num_threads()).max(1);
        let fold_share = |items: &[I]| {
            let mut state = start();
            for item in items {
                step(&mut state, item)?;
                progress();
            }
            Ok(state)
        };
        items.par_chunks(share).map(fold_share).collect()
    }

    /// Whether the source file at hand was written after the job began.
    pub fn source_is_newer(&self, file: FileId) -> bool {
        self.symbols[file].is_newer_than(self.started_ns)
    }

    pub fn source_text(&self, file: FileId) -> Option<String> {
        self.symbols[file].read(&self.search)
    }
}
