//! `hpprof export`: a job in the formats of other tools.

mod callgrind;
mod firefox;
mod folded;
mod hpctoolkit;
mod parts;
mod perfetto;
mod pprof;
mod speedscope;
mod stacks;
mod timeline;

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use crate::cli::Input;
use crate::model::{Job, Measure};
use crate::output::Destination;
use parts::Per;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame-graph tools
    Folded,
    /// For go tool pprof, with rank and thread labels
    Pprof,
    /// For speedscope
    Speedscope,
    /// For the Firefox Profiler
    Firefox,
    /// One timeline of the job, for Perfetto
    Perfetto,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// A database folder for hpcviewer and Hatchet
    Hpctoolkit,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(short, long, ignore_case = true)]
    format: Format,

    /// Keep C++ template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// What to keep apart [default: job for folded; thread for pprof and speedscope]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    per: Option<Per>,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    input: Input,
}

impl Arguments {
    fn check(&self) -> Result<()> {
        use Format::*;
        ensure!(
            self.per.is_none() || matches!(self.format, Folded | Pprof | Speedscope),
            "--per is for folded, pprof and speedscope; leave it out, or narrow the job with --ranks and --threads"
        );
        let is_binary = matches!(self.format, Pprof | Perfetto);
        ensure!(
            !(is_binary && self.output.file().is_none() && std::io::stdout().is_terminal()),
            "this format is not text; name a file for it with -o"
        );
        Ok(())
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    arguments.check()?;
    let job = &arguments.input.open()?;
    let Arguments {
        output, full_names, ..
    } = arguments;
    let full_names = *full_names;
    let per = |default| arguments.per.unwrap_or(default);
    match arguments.format {
        Format::Folded => output.write(|out| folded::write(job, per(Per::Job), full_names, out)),
        Format::Pprof => output.write(|out| pprof::write(job, per(Per::Thread), full_names, out)),
        Format::Speedscope => {
            output.write(|out| speedscope::write(job, per(Per::Thread), full_names, out))
        }
        Format::Firefox => output.write(|out| firefox::write(job, full_names, out)),
        Format::Perfetto => output.write(|out| perfetto::write(job, full_names, out)),
        Format::Callgrind => output.write(|out| callgrind::write(job, full_names, out)),
        Format::Hpctoolkit => hpctoolkit::write(job, full_names, output),
    }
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

/// A command's first word without its folder.
fn program(command: &[String]) -> &str {
    let name = command.first().and_then(|path| path.rsplit('/').next());
    name.unwrap_or("program")
}
