//! Where the product, the sources and the tools are.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::process::effective_uid;
use super::{Run, skip};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A file under `tests/programs`. Other users may not be able to read it: see `Scratch::copy`.
pub fn program_source(relative: &str) -> PathBuf {
    repository().join("tests/programs").join(relative)
}

pub fn hprun_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        // --report runs the hpprof beside hprun.
        hpprof_path();
        publish(env!("CARGO_BIN_EXE_hprun"))
    });
    &PATH
}

pub fn hpprof_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| publish(env!("CARGO_BIN_EXE_hpprof")));
    &PATH
}

/// A program on PATH, or a file by its absolute path. Skips the test if it is missing.
pub fn require(tool: impl AsRef<Path>) -> PathBuf {
    let tool = tool.as_ref();
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search_path)
        .map(|folder| folder.join(tool))
        .find(|path| path.exists())
        .unwrap_or_else(|| skip(format!("no {}; run scripts/setup", tool.display())))
}

/// A program of the Python environment that `scripts/setup` makes, such as `python`.
pub fn python_tool(name: &str) -> PathBuf {
    require(venv("python").join("bin").join(name))
}

/// One of the versions of CPython that `scripts/setup` installs with micromamba, such as `3.14t`.
pub fn conda_python(version: &str) -> PathBuf {
    require(venv(&format!("cpython-{version}")).join("bin/python"))
}

/// A package's folder, in one of the sets of npm packages that `scripts/setup` installs.
pub fn npm_package(set: &str, name: &str) -> PathBuf {
    require(venv(set).join("node_modules").join(name))
}

#[cfg(target_arch = "x86_64")]
pub fn intel_openmp() -> PathBuf {
    require(venv("intel-openmp").join("lib/libiomp5.so"))
}

pub(super) fn venv(name: &str) -> PathBuf {
    let cache = match std::env::var_os("XDG_CACHE_HOME") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => std::env::home_dir().unwrap_or_default().join(".cache"),
    };
    cache.join("hprun-tests").join(name)
}

/// A folder that outlives the run and that every user can read, which the checkout may not be.
pub(super) fn public_folder(name: &str) -> PathBuf {
    let root = std::env::temp_dir().join(format!("hprun-tests-{}", effective_uid()));
    fs::create_dir_all(&root).unwrap();
    let owner = fs::symlink_metadata(&root).unwrap().uid();
    assert_eq!(owner, effective_uid(), "{root:?} belongs to another user");
    let folder = root.join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub(super) fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Copies a file and makes it executable. A child does the writing, because a descriptor opened
/// here would leak into another test's fork and make the copy fail with ETXTBSY.
pub(super) fn install(from: &Path, to: &Path) {
    let mut install = Command::new("install");
    install.arg("-DC").args([from, to]).run().success();
}

/// `INSTALLED_IN` names a prefix whose commands are tested in place of this build's.
fn publish(binary: &str) -> PathBuf {
    let binary = Path::new(binary);
    if let Some(prefix) = std::env::var_os("INSTALLED_IN") {
        return Path::new(&prefix)
            .join("bin")
            .join(binary.file_name().unwrap());
    }
    let folder = public_folder(&format!("bin-{}", digest(binary.parent())));
    let lock = fs::File::open(&folder).unwrap();
    lock.lock().unwrap();
    let copy = folder.join(binary.file_name().unwrap());
    install(binary, &copy);
    copy
}
