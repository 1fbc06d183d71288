//! Where a command's answer goes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct Destination {
    /// Write to this file and not to standard output
    #[arg(short = 'o', long = "output", value_name = "PATH")]
    pub path: Option<PathBuf>,
}

impl Destination {
    /// `None` for standard output.
    pub fn file(&self) -> Option<&PathBuf> {
        self.path.as_ref().filter(|path| path.as_os_str() != "-")
    }

    /// The format that was asked for, or else the one that the file's name ends in.
    pub fn format<F: clap::ValueEnum + Default>(&self, asked: Option<F>) -> F {
        let named = || F::from_str(self.file()?.extension()?.to_str()?, true).ok();
        asked.or_else(named).unwrap_or_default()
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let write_all = |sink: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, sink);
            write(&mut out)?;
            Ok(out.flush()?)
        };
        let Some(path) = self.file() else {
            return write_all(&mut io::stdout().lock());
        };
        let is_profile = path
            .extension()
            .is_some_and(|extension| extension == hprun_profile::FILE_EXTENSION);
        ensure!(
            !(is_profile && path.exists() || crate::merge::is_merged_file(path)),
            "-o {} would overwrite a profile; choose another name",
            path.display()
        );
        let file = File::create(path).map_err(anyhow::Error::from);
        file.and_then(|mut file| write_all(&mut file))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
