//! The processes above this one, as `/proc` shows them.

use std::fs;

/// More wrapper scripts than anyone nests.
const MOST_ANCESTORS: usize = 32;

pub struct Ancestor {
    pub pid: u32,
    /// As the kernel abbreviates it.
    pub name: String,
    pub start_ticks: u64,
    parent: u32,
}

/// The nearest comes first.
pub fn ancestors() -> impl Iterator<Item = Ancestor> {
    let mut next = std::os::unix::process::parent_id();
    let ancestors = std::iter::from_fn(move || {
        let ancestor = Ancestor::read(next)?;
        next = ancestor.parent;
        Some(ancestor)
    });
    ancestors.take(MOST_ANCESTORS)
}

impl Ancestor {
    /// `None` if the process has ended or is hidden.
    pub fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = hprun_profile::Stat::parse(&stat)?;
        (stat.state != b'Z').then(|| Self {
            pid,
            name: String::from_utf8_lossy(stat.name).into_owned(),
            parent: stat.parent_pid,
            start_ticks: stat.start_ticks,
        })
    }

    /// The variables that it started with, each ended by a NUL.
    pub fn environment(&self) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{}/environ", self.pid)).ok()
    }

    pub fn arguments(&self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let line = String::from_utf8_lossy(&line);
        line.split('\0').map(str::to_owned).collect()
    }
}
