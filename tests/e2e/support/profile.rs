//! Reads a measurement the way a user's script does: through `hpprof`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::{Outcome, Run, hpprof_path};

/// A measurement folder or a merged file.
#[derive(Debug)]
pub struct Profile(PathBuf);

impl Profile {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Runs `hpprof ARGUMENTS PATH`, which must succeed.
    #[track_caller]
    pub fn hpprof(&self, arguments: &[&str]) -> Outcome {
        let mut hpprof = Command::new(hpprof_path());
        hpprof.stdin(Stdio::null()).args(arguments).arg(&self.0);
        hpprof.run().success()
    }

    #[track_caller]
    pub fn info(&self) -> Info {
        serde_json::from_str(&self.hpprof(&["info", "--json"]).stdout).unwrap()
    }

    /// `hpprof report --format json`, with options between spaces.
    #[track_caller]
    pub fn json_report(&self, options: &str) -> serde_json::Value {
        let words = ["report", "--format=json"].into_iter();
        let arguments = Vec::from_iter(words.chain(options.split_whitespace()));
        serde_json::from_str(&self.hpprof(&arguments).stdout).unwrap()
    }

    #[track_caller]
    pub fn folded(&self) -> Folded {
        self.folded_with(&[])
    }

    /// Stacks as sampled, with further options such as `["--ranks", "1"]`.
    #[track_caller]
    pub fn folded_with(&self, options: &[&str]) -> Folded {
        self.call_paths(&[&["--internals"], options].concat())
    }

    /// Logical call paths, as the reports show them.
    #[track_caller]
    pub fn call_paths(&self, options: &[&str]) -> Folded {
        let arguments = [&["export", "--format", "folded"], options].concat();
        Folded::parse(&self.hpprof(&arguments).stdout)
    }
}

/// The documented part of `hpprof info --json`.
#[derive(Debug, Deserialize)]
pub struct Info {
    pub processes: Vec<Process>,
}

#[derive(Debug, Deserialize)]
pub struct Process {
    pub rank: Option<u32>,
    pub host: String,
    pub pid: i32,
    pub command: serde_json::Value,
    pub state: String,
    pub threads: Vec<Thread>,
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    pub tid: i32,
    pub samples: u64,
    pub partial: u64,
}

impl Info {
    /// The rank of each process that has one, in order and with repeats.
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks: Vec<u32> = self.processes.iter().filter_map(|p| p.rank).collect();
        ranks.sort();
        ranks
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.processes.iter().flat_map(|process| &process.threads)
    }

    pub fn samples(&self) -> u64 {
        self.threads().map(|thread| thread.samples).sum()
    }

    pub fn partial_samples(&self) -> u64 {
        self.threads().map(|thread| thread.partial).sum()
    }
}

/// Whole stacks with their values: microseconds for a timer, events for a counter.
///
/// A *path* such as `main;solve` selects the stacks that have those functions in that order, with
/// any others before, between and after them.
pub struct Folded {
    /// Frames outermost first; the largest value first.
    pub stacks: Vec<(Vec<String>, u64)>,
}

impl Folded {
    pub fn parse(text: &str) -> Self {
        let parse_line = |line: &str| {
            let (stack, value) = line.rsplit_once(' ')?;
            let frames = stack.split(';').map(String::from).collect();
            Some((frames, value.parse().ok()?))
        };
        let mut stacks: Vec<(Vec<String>, u64)> = text
            .lines()
            .map(|line| parse_line(line).unwrap_or_else(|| panic!("not a folded stack: {line}")))
            .collect();
        stacks.sort_by_key(|(_, value)| std::cmp::Reverse(*value));
        Self { stacks }
    }

    pub fn total(&self) -> u64 {
        self.value_where(|_| true)
    }

    pub fn value(&self, path: &str) -> u64 {
        self.value_where(|frames| {
            let mut frames = frames.iter();
            path.split(';').all(|name| frames.any(|f| f == name))
        })
    }

    /// The value of the stacks whose innermost frame is `function`.
    pub fn self_value(&self, function: &str) -> u64 {
        self.value_where(|frames| frames.last().is_some_and(|leaf| leaf == function))
    }

    pub fn value_where(&self, select: impl Fn(&[String]) -> bool) -> u64 {
        let selected = self.stacks.iter().filter(|(frames, _)| select(frames));
        selected.map(|(_, value)| value).sum()
    }

    pub fn seconds(&self, path: &str) -> f64 {
        self.value(path) as f64 / 1e6
    }

    /// The path's percentage of the total.
    pub fn share(&self, path: &str) -> f64 {
        100.0 * self.value(path) as f64 / self.total() as f64
    }

    #[track_caller]
    pub fn assert_share(&self, path: &str, percent: f64, tolerance_points: f64) {
        let share = self.share(path);
        assert!(
            (share - percent).abs() <= tolerance_points,
            "{path} has {share:.1}%, not {percent} ± {tolerance_points}, of\n{self}"
        );
    }
}

/// The largest stacks, short enough for the message of an assertion.
impl fmt::Display for Folded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 12;
        for (frames, value) in self.stacks.iter().take(SHOWN) {
            let mut frames = frames.clone();
            if frames.len() > 2 * SHOWN {
                frames.splice(SHOWN..frames.len() - SHOWN, ["…".to_owned()]);
            }
            writeln!(f, "{value:>10} {}", frames.join(";"))?;
        }
        write!(f, "{:>10} in {} stacks", self.total(), self.stacks.len())
    }
}
