//! Reading single processes from a folder again.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::AddressTree;
use super::translate::translate;
use crate::model::{Detail, Process, Store, ThreadProfile};

pub struct FolderStore {
    pub folder: PathBuf,
    pub addresses: AddressTree,
    /// Files that may still grow, by name.
    pub snapshots: FxHashMap<String, hprun_profile::Process>,
}

impl Store for FolderStore {
    fn read(&self, process: &Process, detail: Detail) -> Result<Vec<ThreadProfile>> {
        let mut threads = match self.snapshots.get(&process.file) {
            Some(found) => translate(found, &self.addresses, detail),
            None => {
                let path = self.folder.join(&process.file);
                let found = hprun_profile::Process::read(&path).with_context(|| {
                    format!(
                        "{} could be read a moment ago, but no longer",
                        path.display()
                    )
                })?;
                translate(&found, &self.addresses, detail)
            }
        };
        threads.iter_mut().for_each(ThreadProfile::tidy);
        Ok(threads)
    }
}
