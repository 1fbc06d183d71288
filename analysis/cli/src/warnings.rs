//! What a command says on standard error about the profile that it opened.

use hpprof_model::{Job, OtherJob, Unread};
use hpprof_report::output::numbers::{counted, date};
use hpprof_report::views::warnings;

use crate::terminal;

const MOST_FILES_NAMED: usize = 20;

/// The kinds that are said on standard error where the output has no place for warnings.
const GRAVE: &[&str] = &[
    "missing_ranks",
    "changed_binary",
    "missing_binary",
    "unread_symbols",
    "substituted_event",
    "lost_samples",
];

/// Names on standard error each file that is at fault, and each job that was left out.
pub fn name_files(job: &Job) {
    let unread = job
        .unread
        .iter()
        .map(|Unread { file, reason }| format!("left out {file}: {reason}"));
    let damaged = job.processes.iter().filter_map(|process| {
        Some(format!(
            "kept what is whole of {}: {}",
            process.file,
            process.damage.as_ref()?
        ))
    });
    let mut faults = unread.chain(damaged);
    faults
        .by_ref()
        .take(MOST_FILES_NAMED)
        .for_each(|fault| terminal::say(&fault));
    if let more @ 1.. = faults.count() {
        terminal::say(&format!(
            "and {} likewise; hpprof info --json lists all",
            counted(more, "more file")
        ));
    }
    for OtherJob {
        number,
        command,
        started_ns,
        processes,
    } in job.other_jobs.iter().take(MOST_FILES_NAMED)
    {
        terminal::say(&format!(
            "{} also holds another job, which is left out: {} ({}, started {}); read it with --job {number}",
            job.path.display(),
            command.join(" "),
            counted(*processes, "process"),
            date(*started_ns),
        ));
    }
}

pub fn say_grave_warnings(job: &Job) {
    warnings::of(job)
        .iter()
        .filter(|warning| GRAVE.contains(&warning.kind))
        .for_each(|warning| terminal::say(&warning.text));
}
