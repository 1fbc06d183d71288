//! Opening a merged file. Nothing in it is used before it has been checked.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpprof_model::{
    Detail, Job, Measure, Process, Progress, Record, SearchPaths, Store, ThreadProfile,
};
use itertools::Itertools;
use rayon::prelude::*;

use super::blocks::{TraceRows, ValueRows};
use super::encoding::{Sizes, Stored};
use super::layout::{Catalog, Entry, FOOTER_BYTES, Group, HEADER_BYTES, MAGIC, VERSION, Wrapping};
use crate::arrange::{Extent, arrange};

/// `number` is the one that `--job` gave.
pub fn open(
    path: &Path,
    number: Option<usize>,
    search: &SearchPaths,
    progress: Progress,
) -> Result<Job> {
    let mut file =
        MergedFile::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let version = file.version().with_context(|| file.damaged())?;
    ensure!(
        version <= VERSION,
        "{} has format version {version}, and this hpprof reads versions up to {VERSION}; use a newer hpprof",
        path.display()
    );
    let (catalog, mut processes) = file.contents().with_context(|| file.damaged())?;
    let own_number = (1..).find(|&number| {
        catalog
            .other_jobs
            .iter()
            .all(|other| other.number != number)
    });
    ensure!(
        number.is_none() || number == own_number,
        "{} holds one job; leave out --job, or use it on the measurement directory",
        path.display()
    );
    if catalog.part.is_none() {
        let former_slots = arrange(&mut processes);
        file.ranges = former_slots
            .into_iter()
            .map(|slot| file.ranges[slot])
            .collect();
    }
    let extent = catalog
        .part
        .as_ref()
        .map_or_else(|| Extent::of(&processes), |part| part.extent.clone());
    let record = Record {
        experiment: catalog.experiment,
        metrics: catalog.metrics,
        symbols: catalog.symbols,
        tree: catalog.tree,
        totals: catalog.totals,
        processes,
        worlds: extent.worlds,
        started_ns: extent.started_ns,
        last_seen_ns: extent.last_seen_ns,
        unread: catalog.unread,
        other_jobs: catalog.other_jobs,
    };
    let mut job = Job::new(
        path.to_owned(),
        record,
        Box::new(file),
        search.clone(),
        progress,
    );
    if let Some(part) = catalog.part {
        (job.narrowed_by, job.window) = (part.narrowed_by, part.window);
        if let Some(measure) = Measure::all(&job.metrics)
            .into_iter()
            .find(|measure| measure.name == part.event)
        {
            job.measure = measure;
        }
    }
    Ok(job)
}

/// Where a process's two blocks are.
#[derive(Clone, Copy)]
struct BlockRange {
    offset: u64,
    value_bytes: u64,
    trace_bytes: u64,
}

struct MergedFile {
    path: PathBuf,
    file: File,
    length: u64,
    sizes: Sizes,
    /// By [`Process::slot`].
    ranges: Vec<BlockRange>,
}

impl MergedFile {
    fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        Ok(Self {
            path: path.to_owned(),
            length: file.metadata()?.len(),
            file,
            sizes: Sizes::default(),
            ranges: Vec::new(),
        })
    }

    fn damaged(&self) -> String {
        format!(
            "{} is damaged (copy it again, or merge the directory again)",
            self.path.display()
        )
    }

    fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        ensure!(
            offset.saturating_add(length) <= self.length,
            "it is cut short"
        );
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    fn part<T: Stored>(&self, wrapping: Wrapping, offset: u64, length: u64) -> Result<T> {
        let (value, needed) = wrapping.open(&self.bytes(offset, length)?)?;
        self.sizes.must_hold(&needed)?;
        Ok(value)
    }

    fn version(&self) -> Result<u32> {
        let version = u32::from_le_bytes(self.bytes(MAGIC.len() as u64, 4)?[..].try_into()?);
        ensure!(version > 0, "it has no version");
        Ok(version)
    }

    fn contents(&mut self) -> Result<(Catalog, Vec<Process>)> {
        let footer_offset = self.length.saturating_sub(FOOTER_BYTES);
        let footer = self.bytes(footer_offset, FOOTER_BYTES)?;
        let length = footer
            .strip_suffix(&MAGIC)
            .context("it is cut short, or its end is overwritten")?;
        let length = u64::from_le_bytes(length.try_into()?);
        let catalog_offset = footer_offset
            .checked_sub(length)
            .context("its catalog is too long")?;
        let (catalog, needed) = Wrapping::Gzip.open(&self.bytes(catalog_offset, length)?)?;
        self.sizes = check(&catalog, &needed)?;

        let mut end = HEADER_BYTES;
        let starts = catalog.groups.iter().map(|group| {
            let next = end
                .saturating_add(group.block_bytes)
                .saturating_add(group.list_bytes);
            std::mem::replace(&mut end, next)
        });
        let starts = starts.collect_vec();
        ensure!(
            end == catalog_offset,
            "its parts do not add up to its length"
        );
        let groups = (&catalog.groups, starts)
            .into_par_iter()
            .map(|(group, start)| self.group(group, start));
        let groups: Vec<_> = groups.collect::<Result<_>>()?;
        let mut processes = Vec::with_capacity(groups.iter().map(Vec::len).sum());
        for (process, range) in groups.into_iter().flatten() {
            processes.push(Process {
                slot: self.ranges.len(),
                ..process
            });
            self.ranges.push(range);
        }
        ensure!(!processes.is_empty(), "it has no process");
        Ok((catalog, processes))
    }

    fn group(&self, group: &Group, start: u64) -> Result<Vec<(Process, BlockRange)>> {
        let entries: Vec<Entry> =
            self.part(Wrapping::Gzip, start + group.block_bytes, group.list_bytes)?;
        let mut next = start;
        let placed = entries.into_iter().map(
            |Entry {
                 process,
                 value_bytes,
                 trace_bytes,
             }| {
                let offset = next;
                next = offset
                    .saturating_add(value_bytes)
                    .saturating_add(trace_bytes);
                (
                    process,
                    BlockRange {
                        offset,
                        value_bytes,
                        trace_bytes,
                    },
                )
            },
        );
        Ok(placed.collect())
    }

    fn threads(&self, range: BlockRange, detail: Detail) -> Result<Vec<ThreadProfile>> {
        let values: Vec<ValueRows> = self.part(Wrapping::Plain, range.offset, range.value_bytes)?;
        let mut threads: Vec<_> = values
            .into_iter()
            .map(|rows| rows.expand(&self.sizes))
            .try_collect()?;
        if detail == Detail::WithTraces && range.trace_bytes > 0 {
            let traces: Vec<TraceRows> = self.part(
                Wrapping::Plain,
                range.offset + range.value_bytes,
                range.trace_bytes,
            )?;
            for (thread, rows) in threads.iter_mut().zip(traces) {
                thread.trace = rows.expand(&self.sizes)?;
            }
        }
        Ok(threads)
    }
}

impl Store for MergedFile {
    fn read(&self, process: &Process, detail: Detail) -> Result<Vec<ThreadProfile>> {
        self.threads(self.ranges[process.slot], detail)
            .with_context(|| self.damaged())
    }
}

/// Checks what the model takes for granted, and gives the sizes of its tables.
fn check(catalog: &Catalog, needed: &Sizes) -> Result<Sizes> {
    let Catalog {
        symbols,
        tree,
        totals,
        metrics,
        ..
    } = catalog;
    let sizes = Sizes {
        modules: symbols.modules.len(),
        files: symbols.files.len(),
        functions: symbols.functions.len(),
        sites: symbols.sites.len(),
        code: symbols.code.len(),
        nodes: tree.nodes.len(),
        metrics: metrics.len(),
    };
    sizes.must_hold(needed)?;
    let is_tree = tree
        .nodes
        .first()
        .is_some_and(|root| root.parent.index() == 0)
        && tree.iter().all(|(id, node)| node.parent < id);
    ensure!(is_tree, "its call paths form no tree");
    ensure!(
        symbols.sites.iter().all(|site| !site.frames.is_empty()),
        "an address has no function"
    );
    let mut columns = totals.columns.iter().chain([&totals.samples]);
    ensure!(
        totals.columns.len() == sizes.metrics && columns.all(|column| column.len() == sizes.nodes),
        "its totals do not fit its tree"
    );
    Ok(sizes)
}
