//! The text of a source file, from a merged file or else from the disk.

use std::time::{Duration, UNIX_EPOCH};

use super::SourceFile;
use crate::SearchPaths;

/// Larger source files are not shown.
const LARGEST_SOURCE: u64 = 16 << 20;

impl SourceFile {
    pub(super) fn is_newer_than(&self, instant_ns: u64) -> bool {
        if self.text.is_some() {
            return self.is_newer;
        }
        let modified = std::fs::metadata(&self.path).and_then(|found| found.modified());
        modified.is_ok_and(|modified| modified > UNIX_EPOCH + Duration::from_nanos(instant_ns))
    }

    pub(super) fn read(&self, search: &SearchPaths) -> Option<String> {
        self.text.clone().or_else(|| {
            let path = search.source_file(self.path.as_ref())?;
            let bytes = (path.metadata().ok()?.len() <= LARGEST_SOURCE)
                .then(|| std::fs::read(path))?
                .ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        })
    }

    /// Makes it independent of the disk.
    pub fn embed(&mut self, search: &SearchPaths, job_started_ns: u64) {
        self.is_newer = self.is_newer_than(job_started_ns);
        self.text = self.read(search);
    }
}
