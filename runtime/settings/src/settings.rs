//! What the launcher tells the runtime, and the variables that carry it.

use core::fmt;

use crate::copier::Copier;
use crate::{Environment, Events, Launch, RankList, Selection};

/// Every variable of ours starts with this.
pub const VARIABLE_PREFIX: &str = "HPRUN_";

/// Under this name, `hprun` samples a process that is becoming a static or musl program. Its argument
/// is `PID:NANOSECONDS`, with the CPU time that the process has had before.
pub const WATCHER_NAME: &core::ffi::CStr = c"hprun-watcher";

pub const FOLDER_VARIABLE: &str = "HPRUN_FOLDER";
const EXPERIMENT: &str = "HPRUN_EXPERIMENT";
const PROFILE: &str = "HPRUN_PROFILE";
const EVENTS: &str = "HPRUN_EVENTS";
const OPTIONS: &str = "HPRUN_OPTIONS";
const SELECTION: &str = "HPRUN_SELECTION";
const HOLD: &str = "HPRUN_HOLD";
const LAUNCH: &str = "HPRUN_LAUNCH";
const COPIER: &str = "HPRUN_COPIER";
const WATCHER: &str = "HPRUN_WATCHER";
const SIZE_LIMIT: &str = "HPRUN_SIZE_LIMIT";

/// Every variable is always written, so that none survives from an outer `hprun`.
const NONE: &str = "none";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings<'a> {
    /// The absolute path of the measurement directory.
    pub folder: &'a [u8],
    pub experiment: [u8; 16],
    pub profile: Option<LaunchedProfile<'a>>,
    pub events: Events<'a>,
    pub trace: bool,
    pub start_paused: bool,
    pub verbose: bool,
    /// Nobody asked for this run to be measured, so warnings go to the profile alone.
    pub silent: bool,
    /// The most bytes that a process's call paths may take, and its traces as many again.
    pub size_limit: u64,
    /// Set where profiles are kept in the node's memory, and not mapped from the directory.
    pub copier: Option<Copier<'a>>,
    /// The path of `hprun`, if programs that load no runtime are to be sampled from outside.
    pub watcher: Option<&'a [u8]>,
    /// The processes to measure.
    pub selection: Selection<'a>,
    /// The ranks that wait for a debugger. A process outside MPI counts as rank 0.
    pub hold: Option<RankList<'a>>,
    pub launch: Launch,
}

/// The profile that the launcher created, for the runtime in that process to take over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchedProfile<'a> {
    pub pid: u32,
    pub file_name: &'a str,
}

/// The variable that is missing or damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SettingsError(pub &'static str);

impl fmt::Display for SettingsError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the variable {} is missing or damaged", self.0)
    }
}

impl<'a> Settings<'a> {
    /// Returns `Ok(None)` in a process that `hprun` did not start.
    pub fn read(env: &impl Environment<'a>) -> Result<Option<Self>, SettingsError> {
        let Some(folder) = env(FOLDER_VARIABLE) else {
            return Ok(None);
        };
        let settings = Self {
            folder,
            experiment: field(env, EXPERIMENT, |text| {
                u128::from_str_radix(text, 16).ok().map(u128::to_be_bytes)
            })?,
            profile: optional_field(env, PROFILE, |text| {
                let (pid, file_name) = text.split_once(':')?;
                let pid = pid.parse().ok()?;
                Some(LaunchedProfile { pid, file_name })
            })?,
            events: field(env, EVENTS, Events::parse)?,
            trace: false,
            start_paused: false,
            verbose: false,
            silent: false,
            size_limit: field(env, SIZE_LIMIT, |text| text.parse().ok())?,
            copier: match env(COPIER) {
                Some(value) if value == NONE.as_bytes() => None,
                value => Some(value.and_then(Copier::parse).ok_or(SettingsError(COPIER))?),
            },
            watcher: match env(WATCHER) {
                Some(value) if value == NONE.as_bytes() => None,
                Some(path @ [b'/', ..]) => Some(path),
                _ => return Err(SettingsError(WATCHER)),
            },
            selection: field(env, SELECTION, Selection::parse)?,
            hold: optional_field(env, HOLD, |text| RankList::parse(text).ok())?,
            launch: field(env, LAUNCH, Launch::parse)?,
        };
        field(env, OPTIONS, |text| settings.with_options(text)).map(Some)
    }

    fn with_options(mut self, text: &str) -> Option<Self> {
        for option in text.split(',') {
            match option {
                "trace" => self.trace = true,
                "paused" => self.start_paused = true,
                "verbose" => self.verbose = true,
                "silent" => self.silent = true,
                "sample" => {}
                _ => return None,
            }
        }
        Some(self)
    }

    /// Calls `set` for each variable. Its value is the bytes followed by the formatted text.
    pub fn write(&self, mut set: impl FnMut(&'static str, &[u8], fmt::Arguments)) {
        set(FOLDER_VARIABLE, self.folder, format_args!(""));
        match &self.copier {
            Some(copier) => set(COPIER, copier.program, format_args!("{}", copier.suffix())),
            None => set(COPIER, b"", format_args!("{NONE}")),
        }
        let watcher = self.watcher.unwrap_or(NONE.as_bytes());
        set(WATCHER, watcher, format_args!(""));
        let mut set = |name, text: fmt::Arguments| set(name, b"", text);
        let experiment = u128::from_be_bytes(self.experiment);
        set(EXPERIMENT, format_args!("{experiment:032x}"));
        match self.profile {
            Some(LaunchedProfile { pid, file_name }) => {
                set(PROFILE, format_args!("{pid}:{file_name}"));
            }
            None => set(PROFILE, format_args!("{NONE}")),
        }
        set(EVENTS, format_args!("{}", self.events));
        let options = fmt::from_fn(|out| self.write_options(out));
        set(OPTIONS, format_args!("{options}"));
        set(SIZE_LIMIT, format_args!("{}", self.size_limit));
        set(SELECTION, format_args!("{}", self.selection));
        match self.hold {
            Some(list) => set(HOLD, format_args!("{list}")),
            None => set(HOLD, format_args!("{NONE}")),
        }
        set(LAUNCH, format_args!("{}", self.launch));
    }

    fn write_options(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("sample")?;
        for (name, is_set) in [
            ("trace", self.trace),
            ("paused", self.start_paused),
            ("verbose", self.verbose),
            ("silent", self.silent),
        ] {
            if is_set {
                write!(out, ",{name}")?;
            }
        }
        Ok(())
    }
}

fn field<'a, T>(
    env: &impl Environment<'a>,
    name: &'static str,
    parse: impl FnOnce(&'a str) -> Option<T>,
) -> Result<T, SettingsError> {
    let text = env(name).and_then(|value| core::str::from_utf8(value).ok());
    text.and_then(parse).ok_or(SettingsError(name))
}

fn optional_field<'a, T>(
    env: &impl Environment<'a>,
    name: &'static str,
    parse: impl FnOnce(&'a str) -> Option<T>,
) -> Result<Option<T>, SettingsError> {
    field(env, name, |text| match text {
        NONE => Some(None),
        _ => parse(text).map(Some),
    })
}
