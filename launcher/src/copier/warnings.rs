//! Decides who prints a warning, so that the job hears it once and nobody waits for the directory.
//!
//! Rank 0 prints at once. Any other rank's warning is kept until the node's ranks exit, and is
//! printed then if no node has yet left the warning's marker in the directory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;

use hprun_profile::{PRIVATE_FILE_MODE, WriteError};

use super::lock;

/// The text of each warning that is yet to be printed, by the name of its marker.
#[derive(Default)]
pub struct Warnings(Mutex<BTreeMap<String, Option<String>>>);

impl Warnings {
    /// Returns whether it is this node's first to be printed.
    pub fn print_now(&self, marker: &str) -> bool {
        lock(&self.0).insert(marker.to_owned(), None) != Some(None)
    }

    pub fn keep(&self, marker: &str, text: String) {
        lock(&self.0).entry(marker.to_owned()).or_insert(Some(text));
    }

    pub fn add_failure(&self, error: WriteError) {
        let text = format!("samples are lost, as the profile cannot be written: {error}");
        self.keep("warned-CannotWrite", text);
    }

    /// What an exiting rank should print, a line each.
    pub fn take(&self, folder: &Path, speaks_for_all: bool) -> String {
        let kept = lock(&self.0).clone();
        let mut lines = String::new();
        for (marker, text) in kept {
            let Some(text) = text else { continue };
            // With no directory to agree in, one rank speaks for all.
            let is_first = leave_marker(folder, &marker).unwrap_or(speaks_for_all);
            if is_first && self.print_now(&marker) {
                lines += &(text + "\n");
            }
        }
        lines
    }
}

/// Whether no node had left it, if the directory can tell.
pub fn leave_marker(folder: &Path, marker: &str) -> Option<bool> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(PRIVATE_FILE_MODE);
    match options.open(folder.join(marker)) {
        Ok(_) => Some(true),
        Err(error) => (error.kind() == ErrorKind::AlreadyExists).then_some(false),
    }
}
