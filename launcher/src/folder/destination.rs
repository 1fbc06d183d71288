//! Where the user wants the profile, and the directories to try if that one is another job's.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hprun_settings::StableHash;

use super::expand::{Expanded, expand};
use super::notice::{self, Notice};
use crate::membership::{Membership, batch_label};
use crate::message::quoted;
use crate::variables::Variables;

const MOST_NAME_BYTES: usize = 64;
pub const PRIVATE_MODE: u32 = 0o700;

#[derive(Clone)]
pub enum Destination {
    Given(PathBuf),
    /// A new directory, whose name the ranks would not all choose alike: they may run different
    /// programs, and they have different pids. The first one's choice counts.
    Proposed {
        parent: PathBuf,
        name: PathBuf,
    },
}

impl Destination {
    pub fn new(
        output: Option<&Path>,
        program: &OsStr,
        place: &Membership,
        variables: &Variables,
    ) -> Result<Self, String> {
        let pid = std::process::id();
        let Some(output) = output else {
            let id = batch_label(variables).unwrap_or_else(|| pid.to_string());
            return Ok(Self::Proposed {
                parent: PathBuf::new(),
                name: format!("hprun-{}-{id}", plain_name(program.as_bytes())).into(),
            });
        };
        let refuse = |why: &str| format!("-o {}: {why}", quoted(output));
        let expanded = expand(output.as_os_str().as_bytes(), &variables.lookup(), pid);
        let Expanded { path, first_pid } = expanded.map_err(|why| refuse(&why))?;
        if path.is_empty() {
            return Err(refuse("the name is empty; give a directory's name"));
        }
        let tidy = |bytes| Path::new(OsStr::from_bytes(bytes)).components().collect();
        Ok(match first_pid.filter(|_| place.key.is_some()) {
            Some(at) => {
                let slash = path[..at].iter().rposition(|byte| *byte == b'/');
                let (parent, name) = path.split_at(slash.map_or(0, |slash| slash + 1));
                let (parent, name) = (tidy(parent), tidy(name));
                Self::Proposed { parent, name }
            }
            None => Self::Given(tidy(&path)),
        })
    }

    /// Moves a new directory, if `parent` is given.
    pub fn under(self, parent: Option<&Path>) -> Self {
        match (self, parent.map(Path::to_owned)) {
            (Self::Proposed { name, .. }, Some(parent)) => Self::Proposed { parent, name },
            (other, _) => other,
        }
    }

    /// What all ranks know of it alike.
    pub fn common_part(&self) -> &Path {
        match self {
            Self::Given(path) | Self::Proposed { parent: path, .. } => path,
        }
    }

    /// Makes the directory to try at this attempt, counted from 1. Every rank with the same key gets
    /// the same directory at the same attempt.
    pub fn candidate(&self, key: Option<u64>, attempt: u32) -> io::Result<Option<PathBuf>> {
        match (self, key) {
            (Self::Given(path), _) => beside(path, attempt).map(Some),
            (Self::Proposed { parent, name }, None) => make_new(&parent.join(name)).map(Some),
            (Self::Proposed { parent, name }, Some(key)) => {
                make_folders(parent)?;
                let notice = notice::post(&pointer(parent, key, attempt), || {
                    let path = make_new(&parent.join(name))?;
                    let name = path.strip_prefix(parent).unwrap_or(&path);
                    Ok(name.as_os_str().as_bytes().to_vec())
                })?;
                Ok(match notice {
                    Notice::Posted(name) | Notice::Found(name) => {
                        Some(parent.join(OsString::from_vec(name)))
                    }
                    Notice::Abandoned => None,
                })
            }
        }
    }

    /// The directory that an earlier process made at this attempt. It makes nothing itself.
    pub fn existing(&self, key: u64, attempt: u32) -> Option<PathBuf> {
        match self {
            Self::Given(path) => {
                let folders = [numbered(path, attempt), inside(path, attempt)];
                folders.into_iter().find(|folder| folder.is_dir())
            }
            Self::Proposed { parent, .. } => {
                let name = notice::read(&pointer(parent, key, attempt)).ok()??;
                Some(parent.join(OsString::from_vec(name)))
            }
        }
    }
}

/// The notice that says which name was chosen.
fn pointer(parent: &Path, key: u64, attempt: u32) -> PathBuf {
    let hash = StableHash::default().with(&key.to_le_bytes());
    let hash = hash.with(&attempt.to_le_bytes()).value();
    parent.join(format!(".hprun-job-{hash:016x}"))
}

/// `DIR`, then `DIR-2` and so on; or `DIR/run-2` where nothing can be made beside it.
fn beside(path: &Path, attempt: u32) -> io::Result<PathBuf> {
    let sibling = numbered(path, attempt);
    if attempt == 1 || path.file_name().is_some() {
        match make_private(&sibling) {
            Ok(()) => return Ok(sibling),
            Err(error) if attempt == 1 => return Err(error),
            Err(_) => {}
        }
    }
    let inside = inside(path, attempt);
    make_private(&inside).map(|()| inside)
}

fn inside(path: &Path, attempt: u32) -> PathBuf {
    path.join(format!("run-{attempt}"))
}

fn make_new(path: &Path) -> io::Result<PathBuf> {
    make_folders(path.parent().unwrap_or(path))?;
    let mut number = 1;
    loop {
        let path = numbered(path, number);
        match fs::DirBuilder::new().mode(PRIVATE_MODE).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| path),
        }
    }
}

/// Its parents, and a directory that exists, keep their usual modes.
fn make_private(path: &Path) -> io::Result<()> {
    make_folders(path.parent().unwrap_or(path))?;
    let made = fs::DirBuilder::new().mode(PRIVATE_MODE).create(path);
    made.or_else(|_| make_folders(path))
}

fn make_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
        _ => error,
    })
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    if number > 1 {
        name.push(format!("-{number}"));
    }
    name.into()
}

/// A program's or host's name, as part of a file's name that needs no quoting.
pub fn plain_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(&name[..name.len().min(MOST_NAME_BYTES)]);
    name.replace(|c: char| !c.is_alphanumeric() && !"+-.".contains(c), "_")
}
