//! Where to look for files that have moved since the run.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    pub folders: Vec<PathBuf>,
    /// Sources that were compiled under the first path are read from the second.
    pub source_maps: Vec<(PathBuf, PathBuf)>,
    /// Copies of the preloaded libraries, whose symbols name the calls that threads wait in. The
    /// ones that ran may have been unpacked in a compute node's own `/tmp`.
    pub runtime_libraries: &'static [&'static [u8]],
}

impl SearchPaths {
    /// `path` itself, then each tail of it under each search directory, longest first.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let parts: Vec<_> = path.iter().filter(|part| *part != "/").collect();
        let mut candidates = vec![path.to_owned()];
        for folder in &self.folders {
            let tails = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
            candidates.extend(tails.map(|tail| folder.join(tail)));
        }
        candidates
    }

    pub fn source_file(&self, compiled_as: &Path) -> Option<PathBuf> {
        let mapped = self
            .source_maps
            .iter()
            .filter_map(|(old, new)| Some(new.join(compiled_as.strip_prefix(old).ok()?)));
        mapped
            .chain(self.candidates(compiled_as))
            .find(|path| path.is_file())
    }
}
