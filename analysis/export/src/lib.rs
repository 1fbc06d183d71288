//! A job in the formats of other tools.

pub mod callgrind;
pub mod firefox;
pub mod folded;
pub mod hpctoolkit;
pub mod perfetto;
mod portions;
pub mod pprof;
pub mod speedscope;
mod stacks;
mod timeline;

use hpprof_model::call_paths::Folding;
use hpprof_model::{Job, Measure};

pub use portions::Per;
pub use timeline::is_traced;

/// How every format shows stacks.
#[derive(Clone, Copy)]
pub struct Style {
    pub folding: Folding,
    /// With C++ template arguments and parameters.
    pub full_names: bool,
}

/// For formats with several columns: the chosen measure, then the others.
fn columns(job: &Job) -> Vec<Measure> {
    let others = Measure::all(&job.metrics)
        .into_iter()
        .filter(|other| *other != job.measure);
    [job.measure.clone()].into_iter().chain(others).collect()
}

/// The command of the process that has most samples, and of several such the first.
fn command(job: &Job) -> &[String] {
    let busiest = job
        .processes
        .iter()
        .rev()
        .max_by_key(|process| process.samples());
    busiest.map_or(&[], |process| &process.command)
}

/// A command's first word without its directory.
fn program(command: &[String]) -> &str {
    let name = command.first().and_then(|path| path.rsplit('/').next());
    name.unwrap_or("program")
}
