//! The command line. Each command keeps its options and its `run` in its own module.

mod input;
mod warnings;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::output::terminal;
use crate::{export, merge, views};
pub use input::{Input, Reading, only_path};

/// Read the profiles that hprun writes
#[derive(Parser)]
#[command(name = "hpprof", version, max_term_width = 100)]
pub enum Command {
    /// Show where the time went
    Report(views::report::Arguments),
    /// Show a function's source or instructions, with time beside each line
    Annotate(views::annotate::Arguments),
    /// Compare two runs, or show where scaling was lost
    Diff(views::diff::Arguments),
    /// List the processes and threads, and how well they were measured
    Info(views::info::Arguments),
    /// Turn a measurement into one file that needs no binaries
    Merge(merge::Arguments),
    /// Show where each process is now, and whether the job hangs
    Status(crate::status::Arguments),
    /// Release the ranks that hprun --debug holds
    Resume(crate::status::resume::Arguments),
    /// Write the profile in another tool's format
    Export(export::Arguments),
}

/// `join_team` is given by a build that has MPI.
pub fn main(join_team: Option<merge::JoinTeam>) -> ExitCode {
    let outcome = match Command::parse() {
        Command::Report(arguments) => views::report::run(&arguments),
        Command::Annotate(arguments) => views::annotate::run(&arguments),
        Command::Diff(arguments) => views::diff::run(&arguments),
        Command::Info(arguments) => views::info::run(&arguments),
        Command::Merge(arguments) => merge::run(&arguments, join_team),
        Command::Status(arguments) => crate::status::run(&arguments),
        Command::Resume(arguments) => crate::status::resume::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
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
