//! `hpprof resume`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::input::only_path;
use crate::parsers::number_list;

#[derive(clap::Args)]
pub struct Arguments {
    /// The measurement directory
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,

    /// Only these ranks, such as 0,5,8-11
    #[arg(long, alias = "rank", value_name = "LIST", value_parser = number_list)]
    ranks: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let outcome = hpprof_status::resume::release(only_path(&arguments.paths)?, &arguments.ranks)?;
    Ok(writeln!(std::io::stdout(), "{outcome}")?)
}
