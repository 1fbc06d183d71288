//! `hpprof annotate`

use std::path::Path;

use anyhow::{Result, ensure};
use hpprof_model::Pattern;
use hpprof_report::output::Format;
use hpprof_report::views::annotate;

use crate::Build;
use crate::destination::{Destination, FORMATS};
use crate::input::Input;
use crate::parsers::one_of;

#[derive(clap::Args)]
pub struct Arguments {
    /// The function: its name, or a pattern that matches it
    #[arg(value_name = "FUNCTION")]
    function: Pattern,

    /// Show machine instructions, as is done where there are no source lines
    #[arg(short, long, aliases = ["asm", "disassemble"])]
    instructions: bool,

    /// Show long stretches that have no samples too
    #[arg(long)]
    all: bool,

    /// Keep C++ template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// The format to write [default: as -o's name ends, otherwise text]
    #[arg(short, long, ignore_case = true, value_parser = one_of(FORMATS))]
    format: Option<Format>,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let typed = arguments.function.to_string();
    let path = arguments.input.path()?;
    ensure!(
        path.exists() || !Path::new(&typed).is_dir(),
        "the function comes first: hpprof annotate {} {typed}",
        path.display()
    );
    let format = arguments.output.answer_format(arguments.format);
    let job = &arguments.input.open_for(format, build)?;
    let options = annotate::Options {
        instructions: arguments.instructions,
        skips: format == Format::Text && !arguments.all,
        full_names: arguments.full_names,
    };
    arguments.output.answer(
        &annotate::answer(job, &arguments.function, &options)?,
        format,
    )
}
