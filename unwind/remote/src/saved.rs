//! Snapshots in a file, which carries them from a compute node to wherever `hpprof status` runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hprun_profile::PRIVATE_FILE_MODE;
use serde::{Deserialize, Serialize};

use crate::ProcessSnapshot;

#[derive(Default, Serialize, Deserialize)]
pub struct SavedSnapshots {
    /// The number of the latest request that they answer.
    pub request: u64,
    pub processes: Vec<ProcessSnapshot>,
}

impl SavedSnapshots {
    /// A file that is missing, damaged or from another version holds none.
    pub fn read(path: &Path) -> Self {
        let bytes = path.is_file().then(|| fs::read(path).ok()).flatten();
        let saved = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        saved.unwrap_or_default()
    }

    /// The file is closed and then renamed, so NFS shows it whole and at once.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let mut options = File::options();
        options.write(true).create(true).truncate(true);
        (options.mode(PRIVATE_FILE_MODE).open(&draft)?).write_all(&serde_json::to_vec(self)?)?;
        fs::rename(draft, path)
    }
}
