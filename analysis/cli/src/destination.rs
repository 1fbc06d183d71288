//! Where a command's answer goes.

use std::env;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use console::Term;
use hpprof_report::output::{Answer, Format, Screen};

use crate::parsers::{Choices, choose};

pub const FORMATS: Choices<Format> = &[
    (Format::Text, "text", ""),
    (Format::Csv, "csv", ""),
    (Format::Json, "json", ""),
];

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
    pub fn format<F: Default>(&self, asked: Option<F>, parse: impl Fn(&str) -> Option<F>) -> F {
        let named = || parse(self.file()?.extension()?.to_str()?);
        asked.or_else(named).unwrap_or_default()
    }

    pub fn answer_format(&self, asked: Option<Format>) -> Format {
        self.format(asked, |name| choose(FORMATS, name))
    }

    pub fn screen(&self) -> Screen {
        let terminal =
            Some(Term::stdout()).filter(|terminal| self.file().is_none() && terminal.is_term());
        let size = terminal.as_ref().and_then(Term::size_checked);
        let columns = env::var("COLUMNS")
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|&columns| columns > 0);
        let refuses_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|name| name == "dumb");
        Screen {
            width: size
                .map(|size| size.1.into())
                .or(columns)
                .or(terminal.as_ref().map(|_| 80)),
            height: size.map(|size| size.0.into()),
            has_colour: terminal.is_some() && !refuses_colour,
        }
    }

    pub fn answer(&self, answer: &Answer, format: Format) -> Result<()> {
        self.write(|out| answer.write(format, &self.screen(), out))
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
            !(is_profile && path.exists() || hpprof_store::is_merged_file(path)),
            "-o {} would overwrite a profile; choose another name",
            path.display()
        );
        let file = File::create(path).map_err(anyhow::Error::from);
        file.and_then(|mut file| write_all(&mut file))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
