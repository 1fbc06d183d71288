//! What `hprun` asked for, copied at load, since a program may overwrite its environment.

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use hprun_profile::Rank;
use hprun_sampler::{Path, Text, say, sys};
use hprun_settings::{
    ProcessName, Settings, VARIABLE_PREFIX, is_launcher_daemon, is_runtime_library, preload_entries,
};

use crate::environment::Strings;

pub const PRELOAD: &[u8] = b"LD_PRELOAD";

pub struct Job {
    pub settings: Settings<'static>,
    /// Our variables, each ended by a NUL.
    variables: &'static [u8],
    /// LD_PRELOAD as it was.
    pub preload: &'static [u8],
    pub executable: &'static [u8],
    /// It starts ranks, as `mpiexec` does, and is never measured.
    pub is_daemon: bool,
}

struct Slot(AtomicBool, UnsafeCell<Option<Job>>);
// SAFETY: the job is written once, before the flag that readers wait for.
unsafe impl Sync for Slot {}

static JOB: Slot = Slot(AtomicBool::new(false), UnsafeCell::new(None));

impl Job {
    /// `None` in a process that `hprun` did not start.
    pub fn get() -> Option<&'static Self> {
        // SAFETY: see `Slot`.
        let read = || unsafe { (*JOB.1.get()).as_ref() };
        JOB.0.load(Acquire).then(read)?
    }

    /// # Safety
    /// It is called once.
    pub unsafe fn read(environment: Strings) -> Option<&'static Self> {
        let is_ours = |entry: &&[u8]| entry.starts_with(VARIABLE_PREFIX.as_bytes());
        let ours = environment
            .iter()
            .filter(is_ours)
            .flat_map(|entry| [entry, b"\0"]);
        let preload = environment.value(PRELOAD).unwrap_or_default();
        let mut buffer = [0; libc::PATH_MAX as usize];
        let executable = executable(&mut buffer);

        let variable_bytes = ours.clone().map(<[u8]>::len).sum();
        let copy = copy_for_good(ours.chain([preload, executable]))?;
        let (variables, rest) = copy.split_at_checked(variable_bytes)?;
        let (preload, executable) = rest.split_at_checked(preload.len())?;
        let lookup = |name: &str| {
            let mut entries = variables.split(|byte| *byte == 0);
            entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        };
        let complain = |error| {
            let text = format_args!("this process is not measured: {error}");
            say(Text::<128>::of(b"", text).as_bytes());
        };
        let job = Self {
            settings: Settings::read(&lookup).map_err(complain).ok()??,
            variables,
            preload,
            executable,
            is_daemon: Strings::arguments()
                .iter()
                .take(1)
                .chain([executable])
                .any(is_launcher_daemon),
        };
        // SAFETY: the flag is not yet set, and there is no other caller.
        unsafe { *JOB.1.get() = Some(job) };
        JOB.0.store(true, Release);
        Self::get()
    }

    /// Each is followed in memory by a NUL.
    pub fn variables(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let entries = self.variables.split(|byte| *byte == 0);
        entries.filter(|entry| !entry.is_empty())
    }

    pub fn libraries(&self) -> impl Iterator<Item = &[u8]> + Clone {
        preload_entries(self.preload).filter(|entry| is_runtime_library(entry))
    }

    pub fn rank_in(&self, environment: Strings) -> Option<Rank> {
        let lookup = |name: &str| environment.value(name.as_bytes());
        self.settings.launch.current_rank(&lookup)
    }

    /// The name of the file that `hprun` made, if it made one for this process.
    pub fn launched_file_name(&self) -> Option<&'static str> {
        let launched = self.settings.profile.filter(|it| it.pid == sys::pid());
        launched.map(|it| it.file_name)
    }

    pub fn is_started_by_user(&self) -> bool {
        self.launched_file_name().is_some()
    }

    /// A path in the directory.
    pub fn file(&self, name: fmt::Arguments) -> Path {
        Path::of(self.settings.folder, format_args!("/{name}"))
    }

    /// A path in the directory that starts with this process's name.
    pub fn own_file(&self, ending: fmt::Arguments) -> Path {
        self.file(format_args!("{}{ending}", own_name()))
    }
}

/// What the names of this process's files start with.
pub fn own_name() -> impl fmt::Display {
    fmt::from_fn(|out| {
        let system = rustix::system::uname();
        let name = ProcessName {
            host: system.nodename().to_bytes(),
            pid: sys::pid(),
        };
        write!(out, "{name}")
    })
}

fn executable(buffer: &mut [u8]) -> &[u8] {
    match rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", &mut *buffer) {
        Ok(length) => &buffer[..length],
        Err(_) => Strings::arguments().iter().next().unwrap_or_default(),
    }
}

fn copy_for_good<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Option<&'static [u8]> {
    let length = parts.clone().map(<[u8]>::len).sum();
    // SAFETY: the pages are new, that long, and never unmapped.
    let copy =
        unsafe { core::slice::from_raw_parts_mut(sys::map_zeroed(length)?.as_ptr(), length) };
    copy.iter_mut()
        .zip(parts.flatten())
        .for_each(|(place, byte)| *place = *byte);
    Some(copy)
}
