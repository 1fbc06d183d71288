//! Finds the program as a shell would, and sees whether the runtime can be loaded into it.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hprun_settings::{Inspection, Obstacle, RankList, is_launcher_daemon};
use rustix::fs::{Access, CWD};
use rustix::io::Errno;

use crate::message::{NOT_EXECUTABLE, NOT_FOUND, Refusal, cause, quoted, shown};

/// What execvp searches when PATH is not set.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";

pub struct Program {
    /// It holds a slash, so nothing searches for it again.
    pub path: PathBuf,
    pub is_text: bool,
    pub obstacle: Option<Obstacle>,
}

impl Program {
    pub fn find(name: &OsStr, search_path: Option<&[u8]>) -> Result<Self, Refusal> {
        let path = match name.as_bytes().contains(&b'/') {
            true => executable(name.into())?,
            false => search(name, search_path.unwrap_or(DEFAULT_PATH))?,
        };
        let name = CString::new(path.as_os_str().as_bytes()).expect("the file exists");
        let inspection = Inspection::of(CWD, &name);
        let program = Self {
            path,
            is_text: inspection.is_text,
            obstacle: inspection.obstacle,
        };
        match inspection
            .interpreter()
            .map(OsStr::from_bytes)
            .map(Path::new)
        {
            Some(interpreter) if matches!(interpreter.try_exists(), Ok(false)) => {
                let fix = match interpreter.as_os_str().as_bytes().ends_with(b"\r") {
                    true => "the file has Windows line ends, which dos2unix removes",
                    false => "install it, or rebuild or edit the program for this machine",
                };
                let why = format!("its interpreter {} is missing; {fix}", shown(interpreter));
                Err(cannot_run(NOT_FOUND, &program.path, &why))
            }
            _ => Ok(program),
        }
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// Whether it is `mpiexec` or the like, which starts ranks and is not one.
    pub fn is_launcher(&self) -> bool {
        is_launcher_daemon(self.name().as_bytes())
    }

    /// Explains an exec that failed.
    pub fn refusal(&self, error: &io::Error) -> Refusal {
        let (status, why) = match Errno::from_io_error(error) {
            Some(Errno::NOENT) => (NOT_FOUND, "it, or its interpreter, is missing".to_owned()),
            Some(Errno::NOEXEC) => (
                NOT_EXECUTABLE,
                "it is no program for this machine".to_owned(),
            ),
            _ => (NOT_EXECUTABLE, cause(error)),
        };
        cannot_run(status, &self.path, &why)
    }
}

fn search(name: &OsStr, search_path: &[u8]) -> Result<PathBuf, Refusal> {
    let mut denied = None;
    for folder in search_path.split(|byte| *byte == b':') {
        let folder = if folder.is_empty() { b"." } else { folder };
        let path = Path::new(OsStr::from_bytes(folder)).join(name);
        if path.is_file() {
            match executable(path) {
                Ok(path) => return Ok(path),
                Err(refusal) => denied = denied.or(Some(refusal)),
            }
        }
    }
    Err(denied.unwrap_or_else(|| {
        let fix = if Path::new(name).is_file() {
            let here = quoted(Path::new(".").join(name));
            format!("for the one in this directory, write {here}")
        } else if name
            .to_str()
            .is_some_and(|name| RankList::parse(name).is_ok())
        {
            "a list of ranks has no spaces, and follows --debug after an equals sign".to_owned()
        } else if name.as_bytes().contains(&b'=') {
            "set variables before hprun, or write hprun env NAME=VALUE PROGRAM".to_owned()
        } else {
            "check its name and PATH".to_owned()
        };
        cannot_run(
            NOT_FOUND,
            name.as_ref(),
            &format!("command not found; {fix}"),
        )
    }))
}

fn executable(path: PathBuf) -> Result<PathBuf, Refusal> {
    let (status, why) = match rustix::fs::access(&path, Access::EXEC_OK) {
        Ok(()) if path.is_file() => return Ok(path),
        _ if path.is_dir() => (NOT_EXECUTABLE, "it is a directory".to_owned()),
        Ok(()) => (NOT_EXECUTABLE, "it is not a regular file".to_owned()),
        Err(Errno::NOENT) => (NOT_FOUND, "no such file; check its path".to_owned()),
        Err(Errno::ACCESS) if path.exists() => {
            let fix = format!("try chmod +x {}", quoted(&path));
            (NOT_EXECUTABLE, format!("it is not executable; {fix}"))
        }
        Err(errno) => (NOT_EXECUTABLE, cause(&errno.into())),
    };
    Err(cannot_run(status, &path, &why))
}

fn cannot_run(status: i32, path: &Path, why: &str) -> Refusal {
    let text = format!("cannot run {}: {why}", quoted(path));
    Refusal { status, text }
}
