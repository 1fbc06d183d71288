//! `hpprof export`: a job in the formats of other tools.

mod folded;

use anyhow::Result;

use crate::cli::Input;
use crate::output::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame-graph tools
    Folded,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(short, long, ignore_case = true)]
    format: Format,

    /// Keep C++ template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// For folded stacks: begin each with its rank or thread
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    per: Option<folded::Per>,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let job = arguments.input.open()?;
    match arguments.format {
        Format::Folded => arguments
            .output
            .write(|out| folded::write(&job, arguments.per, arguments.full_names, out)),
    }
}
