//! The summaries that outlast their measurements: a line of JSON for each job.
//!
//! Each reader has a file of its own in the root, under a name that nobody can take first. So root
//! never writes in a user's directory, and never believes a summary that a user wrote.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;

use crate::JobSummary;
use crate::search::open_plain;

const PREFIX: &str = "summaries-";
const SUFFIX: &str = ".jsonl";

pub struct Archive<'r> {
    root: &'r Path,
    path: OnceCell<PathBuf>,
}

impl<'r> Archive<'r> {
    /// A later summary of a job replaces an earlier one.
    pub fn open(root: &'r Path, warnings: &mut Vec<String>) -> (Self, Vec<JobSummary>) {
        let is_ours = |entry: &fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_own_file =
                |it: fs::Metadata| it.is_file() && it.uid() == uzers::get_effective_uid();
            name.starts_with(PREFIX)
                && name.ends_with(SUFFIX)
                && entry.metadata().is_ok_and(is_own_file)
        };
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let paths = entries.filter(is_ours).map(|it| it.path()).sorted();
        let (mut summaries, last) = (Vec::new(), OnceCell::new());
        for path in paths {
            let mut bytes = Vec::new();
            if let Err(error) = open_plain(&path).and_then(|mut it| it.read_to_end(&mut bytes)) {
                warnings.push(format!("cannot read {}: {error}", path.display()));
                continue;
            }
            let lines = bytes.par_split(|byte| *byte == b'\n');
            let lines = lines.filter(|line| !line.trim_ascii().is_empty());
            let parsed: Vec<_> = lines
                .map(|line| serde_json::from_slice(line).ok())
                .collect();
            let damaged = parsed.iter().filter(|it| it.is_none()).count();
            if damaged > 0 {
                let path = path.display();
                warnings.push(format!(
                    "{damaged} of the lines in {path} are damaged, and left out"
                ));
            }
            summaries.extend(parsed.into_iter().flatten());
            last.get_or_init(|| path);
        }
        (Self { root, path: last }, summaries)
    }

    pub fn add(&self, summary: &JobSummary) -> io::Result<()> {
        let path = match self.path.get() {
            Some(path) => path,
            None => {
                let mut name = tempfile::Builder::new();
                let file = name.prefix(PREFIX).suffix(SUFFIX).tempfile_in(self.root)?;
                let (_, path) = file.keep()?;
                self.path.get_or_init(|| path)
            }
        };
        // A line that was cut short must not spoil the next.
        let line = format!("\n{}\n", serde_json::to_string(summary)?);
        let mut options = File::options();
        options.append(true).custom_flags(libc::O_NOFOLLOW);
        options.open(path)?.write_all(line.as_bytes())
    }
}
