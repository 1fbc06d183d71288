//! The command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum, ValueHint};
use hprun_settings::{Fraction, RankList, Selection};

use crate::hpcrun;

const EXAMPLES: &str = "\
Examples:
  hprun --report ./app
  mpiexec -n 4 hprun -e CPUTIME -o run1 ./app
  hpprof report run1";

/// Run a program and sample its call paths
#[derive(Debug, Parser)]
#[command(
    name = "hprun",
    override_usage = "hprun [OPTIONS] [--] COMMAND [ARG]...\n       hprun [OPTIONS] -p PID[,PID]... [--duration TIME]\n       hprun --env -o ROOT [OPTIONS]\n       hprun -L | --version | --doctor",
    after_help = EXAMPLES,
    args_override_self = true,
    group = clap::ArgGroup::new("running").multiple(true).conflicts_with_all(["env", "debug", "delay_sampling", "write_interval", "storage"])
)]
pub struct Options {
    /// What to sample, as EVENT, EVENT@PERIOD or EVENT@fRATE; repeat for more [default: CPUTIME]
    ///
    /// PERIOD is microseconds for a timer and a count for a counter. RATE is samples a second.
    #[arg(short, long = "event", value_name = "EVENT")]
    pub events: Vec<String>,

    /// The PERIOD or fRATE of events that give none
    #[arg(short, long, value_name = "PERIOD")]
    pub count: Option<String>,

    /// Also record each sample's time
    #[arg(short, long)]
    pub trace: bool,

    /// The directory for the profile; ${VAR}, $VAR and $$ are expanded [default: hprun-PROGRAM-ID]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub output: Option<PathBuf>,

    /// Print a report to stderr when the program ends
    #[arg(long)]
    pub report: bool,

    /// Sample these running processes from outside, or the ranks that they have started on this node
    #[arg(short, long, value_name = "PID[,PID]", value_parser = hprun_remote::parse_pids)]
    #[arg(group = "running")]
    pub pid: Vec<Pids>,

    /// Sample this running Slurm job's ranks on this node, from outside
    #[arg(long, value_name = "JOB[.STEP]", group = "running")]
    pub slurm_job: Option<String>,

    /// With -p or --slurm-job, stop after this time, such as 30s [default: at their end, or Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "running")]
    pub duration: Option<Duration>,

    /// Measure only these ranks, such as 0,5,8-11 or 0-1023:64
    #[arg(long, value_name = "LIST", value_parser = rank_list, allow_hyphen_values = true)]
    #[arg(visible_aliases = ["traced-ranks", "traced-rank"])]
    ranks: Vec<String>,

    /// Measure only these ranks of each node, counted from 0
    #[arg(long, value_name = "LIST", value_parser = rank_list, allow_hyphen_values = true)]
    #[arg(alias = "only-local-ranks")]
    local_ranks: Vec<String>,

    /// Measure this share of the ranks, the same ones in every run: 0.1, 1/10 or 10%
    #[arg(short = 'f', long, value_name = "FRACTION", value_parser = fraction)]
    #[arg(allow_negative_numbers = true)]
    process_fraction: Option<Fraction>,

    /// Start with sampling off, until the program turns it on (also -ds)
    #[arg(long)]
    pub delay_sampling: bool,

    /// How samples reach the file
    #[arg(long, value_name = "MODE", ignore_case = true, default_value = "auto")]
    storage: Storage,

    /// How often buffered profiles are copied; implies --storage buffered [default: a tenth of the run so far, at most 60]
    #[arg(long, value_name = "SECONDS", value_parser = milliseconds)]
    pub write_interval: Option<u32>,

    /// The most that a process's call paths may take, and its trace as much again; near it, detail is lost but no time
    #[arg(long, value_name = "MB", value_parser = megabytes, default_value = "64")]
    pub size_limit: u64,

    /// Print the shell's `export` lines that have every MPI launch measured, each into a new directory under -o
    #[arg(long, requires = "output", conflicts_with_all = ["command", "report", "debug", "storage"])]
    pub env: bool,

    /// The program's path, where its first argument may be another.
    #[arg(skip)]
    pub program: Option<PathBuf>,

    /// Hold all ranks, or those listed, before main until a debugger or `hpprof resume` frees them
    #[arg(short, long, value_name = "RANKS", value_parser = rank_list)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    debug: Option<String>,

    /// Log each start-up step to a file for each process, in the profile's directory
    #[arg(short, long)]
    pub verbose: bool,

    /// Leave out the line that says what is sampled
    #[arg(short, long)]
    pub quiet: bool,

    /// List the events and whether each works here
    #[arg(short = 'L', short_alias = 'l', long)]
    pub list_events: bool,

    /// Check this machine and profile a built-in workload
    #[arg(long)]
    pub doctor: bool,

    /// Be the workload that --doctor profiles
    #[arg(long, hide = true)]
    pub doctor_workload: bool,

    /// Write the runtime library to ../lib/hprun beside this command, for all its users
    #[arg(long)]
    pub install_runtime: bool,

    /// Print the version, commit, target and runtime in use
    #[arg(short = 'V', long)]
    pub version: bool,

    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Storage {
    /// Mapped on a local disk that overwrites in place, and buffered elsewhere
    Auto,
    /// Through a mapping of the file itself, which stalls the program if the file system does
    Mapped,
    /// Through the node's memory, from which one process a node copies them
    Buffered,
}

/// Under this name, clap takes the list for one value.
type Pids = Vec<u32>;

pub enum Parsed {
    Options(Box<Options>),
    Help(String),
}

/// The command line's definition, from which man pages and completions are made.
pub fn command() -> clap::Command {
    Options::command()
}

impl Options {
    /// `words` begins with the name of `hprun` itself.
    pub fn read<'a>(words: impl Iterator<Item = &'a OsStr>) -> Result<Parsed, String> {
        let command = command();
        let words = hpcrun::translate(&command, words)?;
        let matches = command.try_get_matches_from(words);
        match matches.and_then(|mut matches| Self::from_arg_matches_mut(&mut matches)) {
            Ok(mut options) => {
                // A repeated list adds to the earlier ones.
                for lists in [&mut options.ranks, &mut options.local_ranks] {
                    if lists.len() > 1 {
                        *lists = vec![lists.join(",")];
                    }
                }
                Ok(Parsed::Options(Box::new(options)))
            }
            Err(help) if help.kind() == ErrorKind::DisplayHelp => {
                Ok(Parsed::Help(help.to_string()))
            }
            Err(error) if is_launchers_option(&error) => Err(
                "-n is an option of the launcher, which comes first: mpiexec -n 4 hprun PROGRAM"
                    .into(),
            ),
            Err(mut error) => {
                // Its advice to put `--` first would make the bad option the program's name.
                error.remove(ContextKind::Suggested);
                error.remove(ContextKind::Usage);
                let text = error.to_string();
                Err(text.trim_start_matches("error: ").trim_end().to_owned())
            }
        }
    }

    pub fn selection(&self) -> Selection<'_> {
        Selection {
            ranks: checked(self.ranks.first()),
            local_ranks: checked(self.local_ranks.first()),
            fraction: self.process_fraction,
            ranked_only: false,
        }
    }

    pub fn hold(&self) -> Option<RankList<'_>> {
        checked(self.debug.as_ref())
    }

    pub fn storage(&self) -> Result<Storage, String> {
        match (self.storage, self.write_interval) {
            // Any file system can hang, and a job that never asked to be measured must not.
            _ if self.env => Ok(Storage::Buffered),
            (storage, None) => Ok(storage),
            (Storage::Mapped, Some(_)) => {
                Err("--storage mapped has no --write-interval; leave out one of the two".into())
            }
            (_, Some(_)) => Ok(Storage::Buffered),
        }
    }
}

/// `-np` is read as a cluster that starts with `-n`.
fn is_launchers_option(error: &clap::Error) -> bool {
    let option = error.get(ContextKind::InvalidArg);
    option.is_some_and(|option| option.to_string() == "-n")
}

fn checked(list: Option<&String>) -> Option<RankList<'_>> {
    list.map(|text| RankList::parse(text).expect("rank_list() checked it"))
}

fn rank_list(text: &str) -> Result<String, String> {
    let list = RankList::parse(text).map_err(|error| error.to_string())?;
    Ok(list.to_string())
}

fn fraction(text: &str) -> Result<Fraction, &'static str> {
    Fraction::parse(text).ok_or("write a share from 0 to 1, such as 0.1, 1/10 or 10%")
}

fn megabytes(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase();
    let number = text
        .trim()
        .trim_end_matches(['m', 'i', 'b', ' '])
        .parse::<f64>()
        .ok();
    let number = number.filter(|number| (0.1..=8000.0).contains(number));
    Ok((number.ok_or("write a number of megabytes from 0.1 to 8000")? * 1e6) as u64)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    (parsed.filter(|it| !it.is_zero())).ok_or("write a time such as 30 (seconds), 500ms or 2m")
}

fn milliseconds(text: &str) -> Result<u32, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse::<f64>().ok();
    let seconds = seconds.filter(|seconds| (0.01..=86_400.0).contains(seconds));
    let seconds = seconds.ok_or("write a number of seconds from 0.01 to 86400")?;
    Ok((seconds * 1000.0).round() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Options, String> {
        match Options::read(line.split(' ').map(OsStr::new))? {
            Parsed::Options(options) => Ok(*options),
            Parsed::Help(text) => Err(text),
        }
    }

    #[test]
    fn the_first_word_that_is_no_option_starts_the_command() {
        for line in [
            "hprun -t app -ds -e x -- --help",
            "hprun -to dir -- app -ds -e x -- --help",
            "hprun -ds -fp 0.5 --disable-auditor -m 0 -d app -ds -e x -- --help",
            "hprun -odir --event=a -te b --debug=1 app -ds -e x -- --help",
        ] {
            let expected = ["app", "-ds", "-e", "x", "--", "--help"];
            assert_eq!(read(line).unwrap().command, expected, "{line}");
        }
    }

    #[test]
    fn hpcrun_spellings_keep_their_meanings() {
        let options = read("hprun -ds -fp 1/2 -olr 1 -tt -c f10 -e a --event b app").unwrap();
        assert!(options.delay_sampling && options.trace && options.hold().is_none());
        assert_eq!(options.selection().to_string(), "all;local=1;fraction=1/2");
        assert_eq!(options.events, ["a", "b"]);
        assert_eq!(options.count.as_deref(), Some("f10"));
        assert!(read("hprun -l").unwrap().list_events);
        assert!(read("hprun -a python app").unwrap_err().contains("-a"));
    }

    #[test]
    fn repeated_rank_lists_add_up() {
        let options = read("hprun --traced-rank 0 --traced-ranks=[5-6] --ranks 9- app").unwrap();
        assert_eq!(options.selection().to_string(), "ranks=0,5-6,9-");
    }
}
