//! A process's exclusive place in a folder: its profile, which the runtime then takes over.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use hprun_profile::{
    FILE_EXTENSION, Identity, NewImage, NewProcess, NoteKind, ProfileFile, Rank, Storage,
    WriteError,
};
use hprun_settings::ProcessName;
use rustix::io::Errno;

use crate::exec::c_string;
use crate::folder::{Folder, plain_name};
use crate::place::Place;

/// A static, since it is too large to move about and a process makes one claim.
static PROFILE: ProfileFile = ProfileFile::closed();

pub struct Claim {
    path: PathBuf,
    /// The name of the profile, unless the process is not measured itself.
    pub file_name: Option<String>,
    pub rank: Option<Rank>,
}

pub fn file_name(rank: Rank) -> String {
    match rank.world {
        0 => format!("rank-{}.{FILE_EXTENSION}", rank.rank),
        world => format!("spawn-{world}-rank-{}.{FILE_EXTENSION}", rank.rank),
    }
}

impl Claim {
    /// Returns `None` if another process has this one's place.
    pub fn take(
        folder: &Folder,
        place: &Place,
        host: &Host,
        measured: bool,
    ) -> io::Result<Option<Self>> {
        let mut rank = place.rank;
        loop {
            let name = match (rank, place.key) {
                (Some(rank), _) => file_name(rank),
                (None, Some(_)) => format!("{}.{FILE_EXTENSION}", host.plain_name()),
                (None, None) => format!("{}.{FILE_EXTENSION}", host.process_name()),
            };
            let (path, created) = if measured {
                let path = folder.path.join(&name);
                let created = create_profile(&path, folder, host, rank);
                (path, created)
            } else {
                let path = folder.markers.path(&format!("{name}.claim"));
                let created = File::create_new(&path).map(drop);
                (path, created)
            };
            match (created, &mut rank) {
                (Ok(()), _) => {
                    let file_name = measured.then_some(name);
                    return Ok(Some(Self {
                        path,
                        file_name,
                        rank,
                    }));
                }
                (Err(error), _) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                // Some launchers say only that a rank was spawned, and not by which call.
                (Err(_), Some(rank)) if rank.world > 0 => rank.world += 1,
                (Err(_), _) => return Ok(None),
            }
        }
    }

    /// Records what is about to run, so that a hang before the runtime starts can be traced.
    pub fn describe<'a, Words, Settings>(
        &self,
        image: NewImage<'a, Words, Settings>,
        unmeasured: Option<&str>,
    ) where
        Words: Iterator<Item = &'a [u8]> + Clone,
        Settings: Iterator<Item = &'a [u8]> + Clone,
    {
        if self.file_name.is_none() {
            return;
        }
        // If the disk or a limit stops these, it stops the runtime too, which says so.
        let _ = PROFILE.add_image(image);
        if let Some(why) = unmeasured {
            let _ = PROFILE.add_note(NoteKind::NotMeasured, why.as_bytes());
        }
        let _ = PROFILE.write_out();
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub struct Host(Vec<u8>);

impl Host {
    pub fn of_this_process() -> Self {
        Self(rustix::system::uname().nodename().to_bytes().to_vec())
    }

    /// The name as part of a file's name.
    pub fn plain_name(&self) -> String {
        plain_name(&self.0)
    }

    pub fn process_name(&self) -> String {
        let pid = std::process::id();
        ProcessName { host: &self.0, pid }.to_string()
    }
}

fn create_profile(path: &Path, folder: &Folder, host: &Host, rank: Option<Rank>) -> io::Result<()> {
    let process = NewProcess {
        identity: Identity::of_this_process(),
        parent_pid: parent_id(),
        host: &host.0,
        experiment: folder.experiment,
        rank,
    };
    let storage = Storage::Buffered { interval_ms: 1 };
    PROFILE
        .create(&c_string(path), &process, storage)
        .map_err(|error| match error {
            WriteError::Exists => Errno::EXIST.into(),
            WriteError::DiskFull => Errno::NOSPC.into(),
            WriteError::FileSizeLimit => Errno::FBIG.into(),
            WriteError::NoMemory => Errno::NOMEM.into(),
            WriteError::System(errno) => io::Error::from_raw_os_error(errno),
            other => io::Error::other(other),
        })
}
