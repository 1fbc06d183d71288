//! `hpprof merge`: a measurement as one file that needs neither the directory nor the binaries.

mod communicator;
mod folder;
mod part;
mod target;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hpprof_model::{Found, ModuleKind};
use hpprof_report::output::numbers::counted;
use hpprof_store::is_merged_file;
use hpprof_store::merged::write::Written;
use itertools::Itertools;

use crate::Build;
use crate::input::Input;
use crate::terminal;
pub use communicator::{Communicator, StartMpi};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write [default: DIR.hpprof]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Leave the text of source files out
    #[arg(long)]
    no_source: bool,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let input = arguments.input.path()?;
    let output = arguments
        .output
        .clone()
        .unwrap_or_else(|| target::default_path(input));
    let ranks = communicator::join(build.start_mpi);
    let written =
        if arguments.input.reading.selection.get().is_everything() && !is_merged_file(input) {
            folder::merge(&*ranks, input, &output, arguments, build)?
        } else if ranks.rank() == 0 {
            Some(part::merge(input, &output, arguments, build)?)
        } else {
            None
        };
    if let Some(written) = written {
        tell(&written, &output);
    }
    Ok(())
}

/// Says what the file lacks while the user can still do something about it.
fn tell(written: &Written, output: &Path) {
    let (catalog, output) = (&written.catalog, output.display());
    let faulty = catalog.unread.len() + written.damaged;
    if faulty > 0 {
        terminal::say(&format!(
            "{} could not be read in full; hpprof info {output} names each",
            counted(faulty, "file")
        ));
    }
    if !catalog.other_jobs.is_empty() {
        terminal::say(&format!(
            "left out {} in the same directory; --job N chooses one",
            counted(catalog.other_jobs.len(), "other job")
        ));
    }
    let nameless = catalog.symbols.modules.iter().filter(|module| {
        matches!(module.found, Found::Missing | Found::Changed)
            && module.key.kind == ModuleKind::Elf
            && module.key.path.is_absolute()
    });
    let nameless = nameless.map(|module| module.key.path.display()).join(", ");
    if !nameless.is_empty() {
        terminal::say(&format!(
            "no names for {nameless}: missing, or changed since the run. Keep the directory, and merge it again with --search-path DIR"
        ));
    }
    let size = indicatif::DecimalBytes(written.bytes);
    terminal::say(&format!(
        "merged {} into {output} ({size})",
        counted(written.processes, "profile")
    ));
}
