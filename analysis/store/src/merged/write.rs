//! Writing a merged file from front to back, with a few processes in memory at a time.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc;

use anyhow::Result;
use hpprof_model::{Metric, Process, Progress, ThreadProfile, Totals, Unread};
use itertools::Itertools;

use super::blocks::{TraceRows, ValueRows};
use super::layout::{
    Catalog, Entry, FOOTER_BYTES, GROUP_FILES, Group, HEADER_BYTES, MAGIC, VERSION, Wrapping,
};

/// What one of the directory's files turned out to be.
pub enum FileOutcome {
    /// With its threads' tidy profiles, by number.
    Process(Box<Process>, Vec<ThreadProfile>),
    Unread(Unread),
    OtherJob,
}

/// What the catalog needs to know of groups that were written.
#[derive(Default)]
pub struct Body {
    pub groups: Vec<Group>,
    pub totals: Totals,
    pub unread: Vec<Unread>,
    pub processes: usize,
    pub damaged: usize,
}

pub struct Written {
    pub catalog: Catalog,
    pub processes: usize,
    pub damaged: usize,
    pub bytes: u64,
}

pub fn header(out: &mut dyn Write) -> Result<()> {
    out.write_all(&MAGIC)?;
    Ok(out.write_all(&VERSION.to_le_bytes())?)
}

impl Body {
    /// `read` runs on all cores.
    pub fn write<I: Sync>(
        items: &[I],
        (nodes, metrics): (usize, &[Metric]),
        read: impl Fn(&I) -> Result<FileOutcome> + Sync,
        progress: Progress,
        out: &mut dyn Write,
    ) -> Result<Self> {
        let progress = progress("Merging", items.len());
        let mut body = Self::default();
        body.totals.grow(nodes, metrics.len());
        let mut entries = Vec::new();
        let prepare = |item: &I| -> Result<_> {
            let mut source = read(item)?;
            let blocks = match &mut source {
                FileOutcome::Process(_, threads) => blocks(threads, metrics.len()),
                FileOutcome::Unread(_) | FileOutcome::OtherJob => Default::default(),
            };
            Ok((source, blocks))
        };
        in_order(items, prepare, |index, prepared| {
            let (source, [values, trace]) = prepared?;
            match source {
                FileOutcome::Process(process, threads) => {
                    threads
                        .iter()
                        .for_each(|thread| body.totals.add(thread, metrics));
                    body.processes += 1;
                    body.damaged += usize::from(process.damage.is_some());
                    out.write_all(&values)?;
                    out.write_all(&trace)?;
                    entries.push(Entry {
                        process: *process,
                        value_bytes: values.len() as u64,
                        trace_bytes: trace.len() as u64,
                    });
                }
                FileOutcome::Unread(unread) => body.unread.push(unread),
                FileOutcome::OtherJob => {}
            }
            if (index + 1) % GROUP_FILES == 0 || index + 1 == items.len() {
                let list = Wrapping::Gzip.wrap(&entries);
                out.write_all(&list)?;
                let block_bytes = entries
                    .drain(..)
                    .map(|entry| entry.value_bytes + entry.trace_bytes)
                    .sum();
                body.groups.push(Group {
                    block_bytes,
                    list_bytes: list.len() as u64,
                });
            }
            progress();
            Ok(())
        })?;
        Ok(body)
    }

    /// `later`'s groups follow these in the file.
    pub fn join(mut self, later: Self, metrics: &[Metric]) -> Self {
        self.groups.extend(later.groups);
        self.totals
            .absorb(&later.totals, |node| node, |metric| metric, metrics);
        self.unread.extend(later.unread);
        self.processes += later.processes;
        self.damaged += later.damaged;
        self
    }

    /// Ends the file. `catalog` has all but what is known here.
    pub fn finish(self, mut catalog: Catalog, out: &mut dyn Write) -> Result<Written> {
        (catalog.groups, catalog.totals) = (self.groups, self.totals);
        catalog.unread.extend(self.unread);
        catalog.unread.sort();
        let wrapped = Wrapping::Gzip.wrap(&catalog);
        let length = wrapped.len() as u64;
        out.write_all(&[&wrapped[..], &length.to_le_bytes(), &MAGIC].concat())?;
        let group_bytes: u64 = catalog
            .groups
            .iter()
            .map(|group| group.block_bytes + group.list_bytes)
            .sum();
        Ok(Written {
            catalog,
            processes: self.processes,
            damaged: self.damaged,
            bytes: HEADER_BYTES + group_bytes + length + FOOTER_BYTES,
        })
    }
}

/// A process's values and its trace, which is taken out of the threads.
fn blocks(threads: &mut [ThreadProfile], metrics: usize) -> [Vec<u8>; 2] {
    let values = threads
        .iter()
        .map(|thread| ValueRows::of(thread, metrics))
        .collect_vec();
    let is_traced = threads.iter().any(|thread| !thread.trace.is_empty());
    let trace = is_traced.then(|| {
        let rows = threads
            .iter_mut()
            .map(|thread| TraceRows::of(&std::mem::take(&mut thread.trace), metrics));
        Wrapping::Plain.wrap(&rows.collect_vec())
    });
    [Wrapping::Plain.wrap(&values), trace.unwrap_or_default()]
}

/// Prepares items on all cores, never far ahead of this thread, which consumes them in order.
fn in_order<I: Sync, T: Send>(
    items: &[I],
    prepare: impl Fn(&I) -> T + Sync,
    mut consume: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    const AHEAD_FOR_EACH_CORE: usize = 16;
    let prepare = &prepare;
    rayon::in_place_scope_fifo(|scope| {
        let mut started = items.iter().map(|item| {
            let (sender, receiver) = mpsc::sync_channel(1);
            // After an error nobody listens any more.
            scope.spawn_fifo(move |_| drop(sender.send(prepare(item))));
            receiver
        });
        let mut pending: VecDeque<_> = started
            .by_ref()
            .take(AHEAD_FOR_EACH_CORE * rayon::current_num_threads())
            .collect();
        let mut index = 0;
        while let Some(receiver) = pending.pop_front() {
            consume(index, receiver.recv()?)?;
            pending.extend(started.next());
            index += 1;
        }
        Ok(())
    })
}
