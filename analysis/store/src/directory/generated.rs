//! Turns code that lies in no file into modules and addresses, by the names that its profile keeps.

use std::fs;
use std::time::UNIX_EPOCH;

use hpprof_model::{ModuleKey, ModuleKind, NamedFrame};
use hprun_profile::{Identity, Image, Liveness, Process};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// A file's time is coarser than the clock, and a compiler may write just after the last sample.
const SLACK_NS: u64 = 1_000_000_000;

/// Names of code, as the text of a `perf-PID.map`.
#[derive(Default)]
pub struct PerfMap(String);

impl PerfMap {
    /// Version 1 kept no names, and a process that has not exited may have written more since.
    pub fn of(process: &Process, image: &Image) -> Self {
        let mut text = image.code_names.clone();
        let is_last = process
            .images
            .last()
            .is_some_and(|last| std::ptr::eq(last, image));
        if let Some(later) = is_last.then(|| own_file(process)).flatten() {
            text.push(b'\n');
            text.extend(later);
        }
        Self(String::from_utf8_lossy(&text).into_owned())
    }

    pub fn of_module(module: &hprun_profile::Module) -> Self {
        Self(String::from_utf8_lossy(&module.code_names).into_owned())
    }

    /// The module of each of these addresses that has a name.
    pub fn modules(&self, addresses: impl Iterator<Item = u64>) -> FxHashMap<u64, ModuleKey> {
        let addresses = addresses.sorted_unstable().dedup().collect_vec();
        let frames = hpprof_symbols::frames_in_map(&self.0, &addresses);
        let named = addresses.iter().zip(frames);
        named
            .filter_map(|(address, frame)| Some((*address, module_of(frame?))))
            .collect()
    }
}

/// The file in `/tmp`, only if it was written on this node while the process lived.
fn own_file(process: &Process) -> Option<Vec<u8>> {
    if !process.is_of_this_node() {
        return None;
    }
    let path = format!("/tmp/{}", map_name(&process.identity));
    let status = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
    let written_ns = status
        .modified()
        .ok()?
        .duration_since(UNIX_EPOCH)
        .ok()?
        .as_nanos() as u64;
    let is_own = written_ns + SLACK_NS >= process.started_ns
        && (written_ns <= process.last_seen_ns + SLACK_NS || process.liveness() == Liveness::Alive);
    is_own.then(|| fs::read(path).ok())?
}

fn map_name(identity: &Identity) -> String {
    format!("perf-{}.map", identity.pid)
}

/// Holds a process's generated code that has no name.
pub fn unnamed_module(identity: &Identity) -> ModuleKey {
    ModuleKey {
        path: map_name(identity).into(),
        build_id: Vec::new(),
        kind: ModuleKind::Generated,
        stamp: None,
        loaded_hash: None,
        function: None,
    }
}

pub fn module_of(frame: NamedFrame) -> ModuleKey {
    ModuleKey {
        path: "".into(),
        function: Some(frame),
        ..unnamed_module(&Identity::default())
    }
}
