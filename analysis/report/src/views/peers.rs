//! Messages and bytes between each pair of ranks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::mpi::{self, Traffic};
use hpprof_model::{Detail, Job, Process};
use itertools::Itertools;

use super::options::ViewOptions;
use crate::output::numbers::counted;
use crate::output::{Answer, Cell, Columns, Tone};

/// Beside other tables, text has so many pairs, and reads no larger job.
const BRIEF_PAIRS: usize = 5;
const BRIEF_PROCESSES: usize = 1024;

/// The processes of the first world. Traffic between worlds is not counted.
pub fn processes(job: &Job) -> Vec<&Process> {
    let world = |process: &Process| process.rank.map_or(0, |rank| rank.world);
    job.processes
        .iter()
        .min_set_by_key(|process| world(process))
}

/// The sums between groups of so many ranks, each named by its first.
pub fn traffic(job: &Job, group: u32) -> Result<Vec<Traffic>> {
    let add = |sums: &mut BTreeMap<(u32, u32), Traffic>, part: Traffic| {
        let (from, to) = (part.from - part.from % group, part.to - part.to % group);
        let sum = sums.entry((from, to)).or_insert(Traffic {
            from,
            to,
            messages: 0,
            bytes: 0,
        });
        sum.messages += part.messages;
        sum.bytes += part.bytes;
    };
    let parts = job.fold(&processes(job), BTreeMap::new, |sums, process| {
        let threads = job.read(process, Detail::Values)?.into_iter();
        threads
            .flat_map(|(_, thread)| thread.traffic)
            .for_each(|part| add(sums, part));
        Ok(())
    })?;
    let mut sums = BTreeMap::new();
    parts
        .into_iter()
        .flat_map(BTreeMap::into_values)
        .for_each(|part| add(&mut sums, part));
    Ok(sums.into_values().collect())
}

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) -> Result<()> {
    job.require_counted(mpi::EVENT)?;
    let mut pairs = largest_first(job)?;
    let whole = pairs.iter().map(|pair| pair.bytes as f64).sum();
    heading(job, &pairs, answer);
    let left_out = options.cut(&mut pairs, whole, |pair| pair.bytes as f64);
    answer.rows(table(&pairs));
    options.mention_cut(answer, left_out, "pair");
    Ok(())
}

/// What `--view mpi` says of them.
pub fn brief(job: &Job, options: &ViewOptions, answer: &mut Answer) -> Result<()> {
    let hint = "--view peers lists every pair of ranks, and --format html draws them as a matrix.";
    if options.is_text && job.processes.len() > BRIEF_PROCESSES {
        answer.say(Tone::Hint, hint);
        return Ok(());
    }
    let pairs = largest_first(job)?;
    let shown = pairs.len().min(if options.is_text {
        BRIEF_PAIRS
    } else {
        usize::MAX
    });
    if !pairs.is_empty() {
        heading(job, &pairs, answer);
    }
    answer.side_table("peers", table(&pairs[..shown]));
    if shown < pairs.len() {
        answer.say(Tone::Hint, hint);
    }
    Ok(())
}

fn largest_first(job: &Job) -> Result<Vec<Traffic>> {
    let mut pairs = traffic(job, 1)?;
    pairs.sort_by_key(|pair| Reverse((pair.bytes, pair.messages)));
    Ok(pairs)
}

fn heading(job: &Job, pairs: &[Traffic], answer: &mut Answer) {
    answer.section(format!(
        "Point-to-point and one-sided messages, between {} of ranks",
        counted(pairs.len(), "pair")
    ));
    let by_rank = |option: &String| option.starts_with("--ranks") || option.starts_with("--world");
    if !job.narrowed_by.iter().all(by_rank) {
        answer.say(
            Tone::Warning,
            "These are counted for whole processes, and given with each one's first thread.",
        );
    }
    if processes(job).len() < job.processes.len() {
        answer.say(
            Tone::Hint,
            "These are of one world; --world chooses another.",
        );
    }
}

fn table(pairs: &[Traffic]) -> crate::output::Table {
    Columns::of(pairs)
        .both("from", "From", |pair| Cell::Id(pair.from.into()))
        .both("to", "To", |pair| Cell::Id(pair.to.into()))
        .both("messages", "Messages", |pair| Cell::Count(pair.messages))
        .both("bytes", "Bytes", |pair| Cell::Count(pair.bytes))
        .text("Mean size", |pair| {
            Cell::Count(pair.bytes / pair.messages.max(1))
        })
        .finish()
}
