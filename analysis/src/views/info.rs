//! `hpprof info`: the processes and threads, and how well they were measured.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use crate::cli::Input;
use crate::output::Destination;
use crate::output::terminal::harmless;

#[derive(clap::Args)]
pub struct Arguments {
    /// Write JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let job = arguments.input.open()?;
    arguments.output.write(|out| {
        if !arguments.json {
            for process in &job.processes {
                let line = format!(
                    "{} on {}: {}, {} samples: {}",
                    process.label(),
                    process.host,
                    process.state.name(),
                    process.samples(),
                    process.command.join(" ")
                );
                writeln!(out, "{}", harmless(&line))?;
            }
            return Ok(());
        }
        let processes = job.processes.iter().map(|process| {
            json!({
                "rank": process.rank.map(|rank| rank.number),
                "host": process.host,
                "pid": process.pid,
                "command": process.command.join(" "),
                "state": process.state.name(),
                "notes": process.notes.iter().map(|note| &note.text).collect_vec(),
                "threads": process.threads,
            })
        });
        Ok(writeln!(
            out,
            "{:#}",
            json!({ "processes": processes.collect_vec() })
        )?)
    })
}
