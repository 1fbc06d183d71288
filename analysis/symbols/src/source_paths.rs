//! Where a source file is, when the path that the compiler recorded does not lead there.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// How far above a binary the root of its sources is sought.
const MOST_LEVELS: usize = 4;

/// One spelling for each file. `binary` is the module that names it, if that is a file.
pub fn tidy(recorded: &str, binary: Option<&Path>) -> PathBuf {
    let path = without_detours(Path::new(recorded));
    // `-ffile-prefix-map=ROOT=.` leaves paths that start at the root of the sources.
    let folders = binary.filter(|_| path.is_relative()).into_iter();
    let folders = folders.flat_map(|binary| binary.ancestors().skip(1).take(MOST_LEVELS));
    let mut found = folders.map(|folder| without_detours(&folder.join(&path)));
    found.find(|path| path.is_file()).unwrap_or(path)
}

/// `build/../src/a.c` does not open once `build` is deleted. But after a symbolic link, `..` leads
/// elsewhere than it seems to.
fn without_detours(path: &Path) -> PathBuf {
    let mut direct = PathBuf::new();
    for part in path.components() {
        match (part, direct.components().next_back()) {
            (Component::ParentDir, Some(Component::Normal(_))) => _ = direct.pop(),
            _ => direct.push(part),
        }
    }
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let has_detour = direct.components().count() != path.components().count();
    match has_detour.then(|| identity(path)).flatten() {
        Some(file) if identity(&direct) != Some(file) => path.components().collect(),
        _ => direct,
    }
}
