//! Reading single processes from a directory again.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hpprof_model::{Detail, Process, Store, ThreadProfile};
use rustc_hash::FxHashMap;

use super::AddressTree;

pub struct FolderStore {
    pub folder: PathBuf,
    pub addresses: AddressTree,
    /// Files that may still grow, by name.
    pub snapshots: FxHashMap<String, hprun_profile::Process>,
}

impl Store for FolderStore {
    fn read(&self, process: &Process, detail: Detail) -> Result<Vec<ThreadProfile>> {
        if let Some(found) = self.snapshots.get(&process.file) {
            return Ok(self.addresses.profiles(found, detail));
        }
        let path = self.folder.join(&process.file);
        let found = hprun_profile::Process::read(&path).with_context(|| {
            format!(
                "{} could be read a moment ago, but no longer",
                path.display()
            )
        })?;
        Ok(self.addresses.profiles(&found, detail))
    }
}
