//! `hpprof export`

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use hpprof_export::{
    Per, Style, callgrind, firefox, folded, hpctoolkit, perfetto, pprof, speedscope,
};
use hpprof_model::Job;
use hpprof_model::call_paths::Folding;

use crate::destination::Destination;
use crate::input::Input;
use crate::parsers::{Choices, one_of};
use crate::{Build, terminal};

const PARTS: Choices<Per> = &[
    (Per::Job, "job", ""),
    (Per::Rank, "rank", ""),
    (Per::Thread, "thread", ""),
];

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
    /// A database directory for hpcviewer and Hatchet
    Hpctoolkit,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(short, long, ignore_case = true)]
    format: Format,

    /// Write stacks as sampled, with the insides of MPI and OpenMP and what runs before main
    #[arg(long)]
    internals: bool,

    /// Keep C++ template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// What to keep apart [default: job for folded; thread for pprof and speedscope]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of(PARTS))]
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

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    arguments.check()?;
    let job = &arguments.input.open(build)?;
    if matches!(arguments.format, Format::Firefox | Format::Perfetto)
        && !hpprof_export::is_traced(job)
    {
        terminal::say(
            "this profile has no trace, so each thread is laid out by call path and not by time; for a timeline, measure again with hprun -t",
        );
    }
    let Arguments {
        output,
        internals,
        full_names,
        ..
    } = arguments;
    let folding = Folding {
        internals: *internals,
        ..Folding::default()
    };
    let style = Style {
        folding,
        full_names: *full_names,
    };
    let per = |default| arguments.per.unwrap_or(default);
    match arguments.format {
        Format::Folded => output.write(|out| folded::write(job, per(Per::Job), style, out)),
        Format::Pprof => output.write(|out| pprof::write(job, per(Per::Thread), style, out)),
        Format::Speedscope => {
            output.write(|out| speedscope::write(job, per(Per::Thread), style, out))
        }
        Format::Firefox => output.write(|out| firefox::write(job, style, out)),
        Format::Perfetto => output.write(|out| perfetto::write(job, style, out)),
        Format::Callgrind => output.write(|out| callgrind::write(job, style, out)),
        Format::Hpctoolkit => write_database(job, style, output),
    }
}

fn write_database(job: &Job, style: Style, output: &Destination) -> Result<()> {
    ensure!(
        output.path.is_none() || output.file().is_some(),
        "an HPCToolkit database is a directory, and cannot go to standard output; name it with -o"
    );
    let folder = output
        .path
        .clone()
        .unwrap_or_else(|| hpctoolkit::default_folder(job));
    hpctoolkit::write(job, style, &folder)?;
    if output.path.is_none() {
        terminal::say(&format!("wrote {}", folder.display()));
    }
    Ok(())
}
