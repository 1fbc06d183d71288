//! The command line. Each command keeps its options and its `run` in its own module.

mod annotate;
mod destination;
mod diff;
mod export;
mod info;
mod input;
mod jobs;
mod merge;
mod parsers;
mod report;
mod resume;
mod status;
mod terminal;
mod view_options;
mod warnings;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

pub use merge::{Communicator, StartMpi};

/// What only the executable can supply.
#[derive(Clone, Copy)]
pub struct Build {
    /// The preloaded libraries of the same build, for their symbols.
    pub runtime_libraries: &'static [&'static [u8]],
    pub start_mpi: Option<StartMpi>,
}

/// Read the profiles that hprun writes
#[derive(Parser)]
#[command(name = "hpprof", version, max_term_width = 100)]
pub enum Command {
    /// Show where the time went
    Report(report::Arguments),
    /// Show a function's source or instructions, with time beside each line
    Annotate(annotate::Arguments),
    /// Compare two runs, or show the speed-up and efficiency of a series
    Diff(diff::Arguments),
    /// List the processes and threads, and how well they were measured
    Info(info::Arguments),
    /// Turn a measurement into one file that needs no binaries
    Merge(merge::Arguments),
    /// Show where each process is now, and whether the job hangs
    Status(status::Arguments),
    /// Release the ranks that hprun --debug holds
    Resume(resume::Arguments),
    /// Write the profile in another tool's format
    Export(export::Arguments),
    /// List many jobs, or sum them by program, library or user
    Jobs(jobs::Arguments),
}

pub fn main(build: Build) -> ExitCode {
    let outcome = match Command::parse() {
        Command::Report(arguments) => report::run(&arguments, build),
        Command::Annotate(arguments) => annotate::run(&arguments, build),
        Command::Diff(arguments) => diff::run(&arguments, build),
        Command::Info(arguments) => info::run(&arguments, build),
        Command::Merge(arguments) => merge::run(&arguments, build),
        Command::Status(arguments) => status::run(&arguments, build),
        Command::Resume(arguments) => resume::run(&arguments),
        Command::Jobs(arguments) => jobs::run(&arguments, build),
        Command::Export(arguments) => export::run(&arguments, build),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            terminal::say(&format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let json = cause
            .downcast_ref::<serde_json::Error>()
            .and_then(serde_json::Error::io_error_kind);
        json.or(cause
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind))
            == Some(ErrorKind::BrokenPipe)
    })
}
