//! Runs a program bare and under `hprun`, compares output and ending, and checks the profile against
//! what the program printed (see `hazard.h`).
//!
//! `HAZARD_OPTIONS` replaces the options of `hprun`. `HAZARD_DENY_PERF_EVENT` denies it perf_event.
//! `HAZARD_NO_BARE_RUN` leaves out the run to compare with, which a soak needs only once.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use crate::support::*;

const SKIPPED: i32 = 77;

/// A C or C++ program or library under `tests/programs/hazards`.
pub fn fixture(source: &str) -> Fixture {
    // Lazy binding needs more stack than some of the programs leave.
    Fixture::new(&format!("hazards/{source}")).flags(["-Wl,-z,now", "-Wno-unused-result"])
}

/// `hprun` and its options.
pub fn hprun_words() -> Vec<OsString> {
    let options = std::env::var("HAZARD_OPTIONS").unwrap_or("-e CPUTIME@f1000".into());
    let options = options.split_whitespace().map(OsString::from);
    [hprun_path().into()].into_iter().chain(options).collect()
}

pub struct Hazard {
    /// What sets the scene, in both runs, and then runs the rest of its command line.
    wrapper: Vec<OsString>,
    command: Vec<OsString>,
    ending: ExitStatus,
    as_this_user: bool,
    may_warn: bool,
}

impl Hazard {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let hazard = Self {
            wrapper: Vec::new(),
            command: vec![program.as_ref().into()],
            ending: ExitStatus::default(),
            as_this_user: false,
            may_warn: false,
        };
        match std::env::var_os("HAZARD_DENY_PERF_EVENT") {
            Some(_) => hazard.without_perf_event(),
            None => hazard,
        }
    }

    pub fn in_c(name: &str) -> Self {
        Self::new(fixture(&format!("{name}.c")).build())
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let arguments = arguments.into_iter().map(|word| word.as_ref().into());
        self.command.extend(arguments);
        self
    }

    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let wrapper = wrapper.into_iter().map(|word| word.as_ref().into());
        self.wrapper.extend(wrapper);
        self
    }

    /// `limit` is an option of prlimit(1), such as `--nofile=16`.
    pub fn limited(self, limit: &str) -> Self {
        self.under([require("prlimit")]).under([limit])
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.under(["env", &format!("{name}={}", value.as_ref().display())])
    }

    pub fn without_perf_event(self) -> Self {
        let deny = Fixture::new("deny_perf_event.c").build();
        self.under([deny]).may_warn()
    }

    pub fn exiting_with(mut self, code: i32) -> Self {
        self.ending = ExitStatus::from_raw(code << 8);
        self
    }

    pub fn killed_by(mut self, signal: i32) -> Self {
        self.ending = ExitStatus::from_raw(signal);
        self
    }

    /// A hazard otherwise runs as a user who is not root.
    pub fn run_as_this_user(mut self) -> Self {
        self.as_this_user = true;
        self
    }

    /// `hprun` may otherwise print nothing but its first line.
    pub fn may_warn(mut self) -> Self {
        self.may_warn = true;
        self
    }

    /// The program is unharmed and its time lands where it says.
    #[track_caller]
    pub fn check(self) -> Measured {
        let measured = self.check_unharmed();
        measured.assert_time_landed();
        measured
    }

    #[track_caller]
    pub fn check_unharmed(self) -> Measured {
        let run_bare = || self.command(&Scratch::new(), &[]).run();
        let bare = std::env::var_os("HAZARD_NO_BARE_RUN")
            .is_none()
            .then(run_bare);
        if let Some(bare) = &bare {
            skip_if_it_cannot_run(bare);
            assert!(ends_as(bare, self.ending), "without hprun: {bare}");
        }

        let scratch = Scratch::new();
        let outcome = self.measured_command(&scratch).run();
        if bare.is_none() {
            skip_if_it_cannot_run(&outcome);
        }
        assert!(ends_as(&outcome, self.ending), "{outcome}");
        if let Some(bare) = bare {
            assert!(outcome.stdout == bare.stdout, "{outcome}\nis not\n{bare}");
            let same_stderr = programs_stderr(&outcome) == programs_stderr(&bare);
            assert!(same_stderr, "{outcome}\nis not\n{bare}");
        }
        let measured = Measured { scratch, outcome };
        let quiet = self.may_warn || measured.warnings().is_empty();
        assert!(quiet, "a needless warning: {}", measured.outcome);
        measured
    }

    pub fn measured_command(&self, scratch: &Scratch) -> Command {
        self.command(scratch, &hprun_words())
    }

    fn command(&self, scratch: &Scratch, hprun: &[OsString]) -> Command {
        let mut words = self.wrapper.iter().chain(hprun).chain(&self.command);
        let mut command = scratch.command(words.next().unwrap());
        command.args(words);
        if !self.as_this_user {
            command.unprivileged();
        }
        command
    }
}

fn skip_if_it_cannot_run(outcome: &Outcome) {
    if outcome.status.code() == Some(SKIPPED) {
        skip(&outcome.stderr);
    }
}

fn ends_as(outcome: &Outcome, ending: ExitStatus) -> bool {
    (outcome.status.code(), outcome.status.signal()) == (ending.code(), ending.signal())
}

fn is_ours(line: &str) -> bool {
    line.starts_with("hprun: ")
}

/// Without our lines, and without the program's process id.
fn programs_stderr(outcome: &Outcome) -> Vec<String> {
    let lines = outcome.stderr.lines().filter(|line| !is_ours(line));
    let pid = outcome.pid.to_string();
    lines.map(|line| line.replace(&pid, "PID")).collect()
}

pub struct Measured {
    pub scratch: Scratch,
    pub outcome: Outcome,
}

impl Measured {
    /// Our lines on stderr after the first, which says what is sampled.
    pub fn warnings(&self) -> Vec<&str> {
        let lines = self.outcome.stderr.lines();
        // MEMORY is right to say so of a program that does.
        let lines = lines.filter(|line| !line.contains("has its own malloc"));
        lines.filter(|line| is_ours(line)).skip(1).collect()
    }

    #[track_caller]
    pub fn assert_time_landed(&self) {
        let folded = self.scratch.profile().folded();
        let mut spent = BTreeMap::<&str, f64>::new();
        let mut sampled = Vec::new();
        for line in self.outcome.stdout.lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["spent", seconds, path] => {
                    *spent.entry(path).or_default() += seconds.parse::<f64>().unwrap();
                }
                ["sampled", path] => sampled.push(path),
                _ => {}
            }
        }
        let claims = spent.len() + sampled.len();
        assert!(claims > 0, "nothing to check in {}", self.outcome);
        let mut stacks = folded.stacks.clone();
        stacks.retain(|(frames, _)| frames[0] != "[partial]");
        let whole = Folded { stacks };
        let seconds_in = |path: &str| match path.split_once('>') {
            Some((caller, callee)) => {
                let has_call = |frames: &[String]| frames.windows(2).any(|f| f == [caller, callee]);
                whole.value_where(has_call) as f64 / 1e6
            }
            None if path.starts_with('[') => folded.seconds(path),
            None => whole.seconds(path),
        };
        for path in sampled {
            assert!(seconds_in(path) > 0.0, "no sample in {path}:\n{folded}");
        }
        for (path, expected) in spent {
            // The kernel's tick, which places system time, may be as long as 10 ms.
            let tolerance = 0.3 * expected + 0.01;
            let seconds = seconds_in(path);
            assert!(
                (seconds - expected).abs() <= tolerance,
                "{path} has {seconds:.3} s, not {expected:.3} s, of\n{folded}\nafter {}",
                self.outcome
            );
        }
    }
}
