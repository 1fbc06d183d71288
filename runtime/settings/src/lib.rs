//! What the launcher, the runtime and `hpprof` share about a job: the settings that travel in the
//! environment, a process's rank, lists of ranks, and the way to the node's copier.
//!
//! The runtime calls this crate between `fork` and `exec`, so nothing here allocates or locks.

#![cfg_attr(not(test), no_std)]

pub mod always_on;
pub mod copier;
mod counted;
mod daemon;
mod event;
mod hash;
mod launch;
mod launchers;
mod libraries;
mod process_name;
mod program;
mod rank_list;
mod schedule;
mod selection;
mod settings;
mod system_call;

pub use counted::{COUNTED_EVENTS, CountedEvent};
pub use daemon::{is_launcher_command, is_launcher_daemon};
pub use event::{Counter, Event, EventKind, Events, MAX_EVENTS, PmuEvent, Rate};
pub use hash::{StableHash, hash_of_loaded};
pub use launch::Launch;
pub use launchers::{LAUNCHERS, Launcher, job_variable};
pub use libraries::{
    AUTO_LIBRARY, LIBRARIES, PRELOAD_SEPARATORS, RUNTIME_LIBRARY, is_preloaded_first,
    is_runtime_library, preload_entries,
};
pub use process_name::ProcessName;
pub use program::{Inspection, Obstacle, base_name, is_loader};
pub use rank_list::{RankList, RankListError};
pub use schedule::{MOST_SLOWDOWN, slowed_period_ns};
pub use selection::{Fraction, Selection};
pub use settings::{
    FOLDER_VARIABLE, LaunchedProfile, Settings, SettingsError, VARIABLE_PREFIX, WATCHER_NAME,
};
pub use system_call::{syscall, vfork_on};

/// A `getenv` over bytes: a variable's value by its name.
pub trait Environment<'a>: Fn(&str) -> Option<&'a [u8]> {}

impl<'a, F: Fn(&str) -> Option<&'a [u8]>> Environment<'a> for F {}

#[cfg(test)]
fn environment_of<'a>(variables: &'a [(&'a str, &'a str)]) -> impl Environment<'a> {
    move |name: &str| {
        let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
        Some(value.as_bytes())
    }
}
