//! `hpprof info`

use anyhow::Result;
use hpprof_report::output::Format;
use hpprof_report::views::info;

use crate::Build;
use crate::destination::Destination;
use crate::input::Input;

#[derive(clap::Args)]
pub struct Arguments {
    /// Write JSON
    #[arg(long)]
    json: bool,

    /// List every process, thread and module
    #[arg(short, long)]
    all: bool,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let format = if arguments.json {
        Format::Json
    } else {
        Format::Text
    };
    let job = &arguments.input.open_for(format, build)?;
    if arguments.json {
        return arguments.output.write(|out| info::json::write(job, out));
    }
    arguments
        .output
        .answer(&info::answer(job, arguments.all), format)
}
