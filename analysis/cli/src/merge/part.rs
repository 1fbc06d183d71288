//! Merging what a selection keeps of a directory, or of another merged file.

use std::path::Path;

use anyhow::Result;
use hpprof_model::{Detail, Job, Process, Selection, ThreadProfile, Totals};
use hpprof_store::Extent;
use hpprof_store::merged::write::{self, Body, FileOutcome, Written};
use hpprof_store::merged::{Catalog, Subset};

use super::Arguments;
use super::target::Target;
use crate::Build;

pub fn merge(input: &Path, output: &Path, arguments: &Arguments, build: Build) -> Result<Written> {
    let reading = &arguments.input.reading;
    let mut job = reading.load(input, build)?;
    // Whether daemons count is for each later command to say.
    job.select(&Selection {
        daemons: true,
        ..reading.selection.get()
    })?;
    Target::create(output, input)?.fill(|out| {
        write::header(out)?;
        let sizes = (job.tree.nodes.len(), &job.metrics[..]);
        let body = Body::write(
            &job.processes,
            sizes,
            |process| source(&job, process),
            job.progress,
            out,
        )?;
        body.finish(catalog(job, arguments.no_source), out)
    })
}

fn source(job: &Job, process: &Process) -> Result<FileOutcome> {
    let mut threads = Vec::new();
    for (thread, profile) in job.read(process, Detail::WithTraces)? {
        threads.resize_with(thread.number as usize, ThreadProfile::default);
        threads.push(profile);
    }
    Ok(FileOutcome::Process(process.clone().into(), threads))
}

fn catalog(job: Job, no_source: bool) -> Catalog {
    let mut record = job.record;
    for file in &mut record.symbols.files {
        if no_source {
            file.text = None;
        } else {
            file.embed(&job.search, record.started_ns);
        }
    }
    let extent = Extent {
        worlds: record.worlds,
        started_ns: record.started_ns,
        last_seen_ns: record.last_seen_ns,
    };
    Catalog {
        experiment: record.experiment,
        metrics: record.metrics,
        symbols: record.symbols,
        tree: record.tree,
        totals: Totals::default(),
        unread: record.unread,
        other_jobs: record.other_jobs,
        groups: Vec::new(),
        part: Some(Subset {
            extent,
            narrowed_by: job.narrowed_by,
            event: job.measure.name,
            window: job.window,
        }),
    }
}
