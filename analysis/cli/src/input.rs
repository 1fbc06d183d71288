//! The options of every command that reads a profile.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use hpprof_model::{Job, Pattern, SearchPaths, Selection};
use hpprof_report::output::Format;
use itertools::Itertools;

use super::warnings;
use crate::parsers::{duration, number_list};
use crate::{Build, terminal};

/// One profile, and how to read it.
#[derive(Clone, Debug, clap::Args)]
pub struct Input {
    /// The measurement directory, or a merged file
    #[arg(value_name = "DIR", required = true, help_heading = None::<&str>)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Reading {
    #[command(flatten)]
    pub selection: SelectionArguments,

    /// Of several jobs in one directory, read this one, counting from 1 in order of starting
    #[arg(long, value_name = "N")]
    pub job: Option<usize>,

    #[command(flatten)]
    pub search: SearchArguments,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Part of the job")]
pub struct SelectionArguments {
    /// Only these ranks and their descendants, such as 0,5,8-11
    #[arg(long, alias = "rank", value_name = "LIST", value_parser = number_list)]
    ranks: Option<String>,

    /// Of several programs or launches that a script ran, only the one of this number or name
    #[arg(long, aliases = ["launch", "step"], value_name = "N")]
    program: Option<String>,

    /// Only the ranks of this world: 0 was launched, and 1, 2, … were spawned
    #[arg(long, value_name = "N")]
    world: Option<u32>,

    /// Only these threads of each process, by number (0 is the first) or by tid
    #[arg(long, alias = "thread", value_name = "LIST", value_parser = number_list)]
    threads: Option<String>,

    /// The event to rank by; on-cpu and off-cpu are REALTIME's halves [default: the first]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Only from this time after the job's start, such as 2.5 or 300ms (needs hprun -t)
    #[arg(long, value_name = "TIME", value_parser = duration)]
    from: Option<Duration>,

    /// Only up to this time after the job's start
    #[arg(long, value_name = "TIME", value_parser = duration)]
    to: Option<Duration>,

    /// Only what runs in or below a function that matches
    #[arg(long, value_name = "PATTERN")]
    under: Option<Pattern>,

    /// Leave out what runs in or below a function that matches
    #[arg(long, value_name = "PATTERN")]
    exclude: Option<Pattern>,

    /// Count mpiexec and its daemons too, and the sleep of MPI's own threads
    #[arg(long)]
    daemons: bool,
}

impl SelectionArguments {
    pub fn get(&self) -> Selection {
        Selection {
            ranks: self.ranks.clone(),
            world: self.world,
            program: self.program.clone(),
            threads: self.threads.clone(),
            event: self.event.clone(),
            from: self.from,
            to: self.to,
            under: self.under.clone(),
            exclude: self.exclude.clone(),
            daemons: self.daemons,
        }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files that have moved")]
pub struct SearchArguments {
    /// Also look here for binaries, debug files and sources that have moved (may be repeated)
    #[arg(long = "search-path", value_name = "DIR", value_delimiter = ':', value_parser = existing_folder)]
    folders: Vec<PathBuf>,

    /// Read sources that were compiled under OLD from NEW (may be repeated)
    #[arg(long = "source-map", value_name = "OLD=NEW", value_parser = source_map)]
    source_maps: Vec<(PathBuf, PathBuf)>,
}

impl SearchArguments {
    pub fn get(&self, build: Build) -> SearchPaths {
        SearchPaths {
            folders: self.folders.clone(),
            source_maps: self.source_maps.clone(),
            runtime_libraries: build.runtime_libraries,
        }
    }
}

fn existing_folder(text: &str) -> Result<PathBuf, String> {
    let folder = PathBuf::from(text);
    if folder.is_dir() {
        Ok(folder)
    } else {
        Err("there is no such directory; name the directory that holds the file".to_owned())
    }
}

fn source_map(text: &str) -> Result<(PathBuf, PathBuf), String> {
    let (old, new) = text
        .split_once('=')
        .ok_or("write it as OLD=NEW, such as /build/app=/home/me/app")?;
    Ok((old.into(), existing_folder(new)?))
}

/// A pattern such as `hprun-app-*` may match several runs, which are never added together.
pub fn only_path(paths: &[PathBuf]) -> Result<&Path> {
    match paths {
        [path] => Ok(path),
        paths => {
            let newest = paths
                .iter()
                .max_by_key(|path| path.metadata().and_then(|found| found.modified()).ok());
            let newest = newest.iter().map(|path| path.display()).join("");
            bail!(
                "{} profiles were named; name one (the newest is {newest}), or compare two with hpprof diff",
                paths.len()
            )
        }
    }
}

impl Input {
    pub fn path(&self) -> Result<&Path> {
        only_path(&self.paths)
    }

    /// For output that has no place for warnings: the grave ones go to standard error.
    pub fn open(&self, build: Build) -> Result<Job> {
        self.open_for(Format::Csv, build)
    }

    pub fn open_for(&self, format: Format, build: Build) -> Result<Job> {
        self.reading.open_for(self.path()?, format, build)
    }
}

impl Reading {
    /// The whole job, with nothing selected yet.
    pub fn load(&self, path: &Path, build: Build) -> Result<Job> {
        hpprof_store::open(path, self.job, &self.search.get(build), terminal::progress)
    }

    /// Loads the job, applies the selection, and names on standard error the files that are at fault.
    pub fn open_for(&self, path: &Path, format: Format, build: Build) -> Result<Job> {
        let mut job = self.load(path, build)?;
        warnings::name_files(&job);
        job.select(&self.selection.get())?;
        if format == Format::Csv {
            warnings::say_grave_warnings(&job);
        }
        Ok(job)
    }
}
