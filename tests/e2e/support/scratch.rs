//! A test's own folder, and the commands that run in it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::paths::{install, public_folder};
use super::{Profile, Run, hpprof_path, hprun_path, is_guest};

/// A folder that any user can write. It is removed at the end unless `KEEP_SCRATCH` is set.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let keep = std::env::var_os("KEEP_SCRATCH").is_some();
        let folder = tempfile::Builder::new()
            .prefix("test-")
            .disable_cleanup(keep)
            .tempdir_in(public_folder("scratch"))
            .unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        if keep {
            eprintln!("keeping {}", folder.path().display());
        }
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Copies a file here as an executable. `name` may include new folders.
    pub fn copy(&self, from: impl AsRef<Path>, name: &str) -> PathBuf {
        let path = self.join(name);
        install(from.as_ref(), &path);
        path
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let text = tempfile::NamedTempFile::new().unwrap();
        fs::write(&text, format!("#!/bin/sh\n{body}\n")).unwrap();
        self.copy(&text, name)
    }

    /// A command that runs in this folder with an empty stdin.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).stdin(Stdio::null());
        // Cargo sets this for its own libraries.
        command.env_remove("LD_LIBRARY_PATH");
        command
    }

    pub fn hprun(&self) -> Command {
        self.product(hprun_path())
    }

    pub fn hpprof(&self) -> Command {
        self.product(hpprof_path())
    }

    /// A guest's tests run as root, to set the scene, but measure and look as an ordinary user.
    fn product(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        if is_guest() {
            command.unprivileged();
        }
        command
    }

    /// The `hprun-*` folders here, which `hprun` makes when it is not given `-o`.
    pub fn profiles(&self) -> Vec<Profile> {
        let mut folders: Vec<PathBuf> = fs::read_dir(self.path())
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"hprun-"))
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
        folders.sort();
        folders.into_iter().map(Profile::at).collect()
    }

    /// The only `hprun-*` folder here.
    #[track_caller]
    pub fn profile(&self) -> Profile {
        let mut profiles = self.profiles();
        assert_eq!(profiles.len(), 1, "expected one folder: {profiles:?}");
        profiles.remove(0)
    }
}
