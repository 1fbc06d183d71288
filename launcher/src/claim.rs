//! A process's exclusive place in a directory: its profile, which the runtime then takes over.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use hprun_profile::{
    FILE_EXTENSION, Identity, NewImage, NewProcess, NoteKind, ProfileFile, Rank, WriteError,
};
use hprun_settings::ProcessName;
use hprun_settings::copier::{Copier, shortest_interval_ms};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use crate::exec::c_string;
use crate::file_system;
use crate::folder::{Folder, plain_name};
use crate::membership::Membership;
use crate::options::Storage;

/// A static, since it is too large to move about and a process makes one claim.
static PROFILE: ProfileFile = ProfileFile::closed();

pub struct Claim {
    pub path: PathBuf,
    /// The name of the profile, unless the process is not measured itself.
    pub file_name: Option<String>,
    pub rank: Option<Rank>,
    /// Profiles go through the node's memory.
    pub is_buffered: bool,
}

pub fn file_name(rank: Rank) -> String {
    match rank.world {
        0 => format!("rank-{}.{FILE_EXTENSION}", rank.rank),
        world => format!("spawn-{world}-rank-{}.{FILE_EXTENSION}", rank.rank),
    }
}

impl Claim {
    /// Returns `None` if another process has this one's place, unless it `shares_rank` with others.
    pub fn take(
        folder: &Folder,
        place: &Membership,
        host: &Host,
        measured: bool,
        (storage, interval_ms): (Storage, Option<u32>),
        shares_rank: bool,
    ) -> io::Result<Option<Self>> {
        let mut is_buffered = match storage {
            Storage::Auto => !file_system::is_mappable(&folder.path),
            Storage::Mapped => false,
            Storage::Buffered => true,
        };
        let (mut rank, mut is_first) = (place.rank, true);
        loop {
            let name = match (rank, place.key) {
                (Some(rank), _) if is_first => file_name(rank),
                (None, Some(_)) => format!("{}.{FILE_EXTENSION}", host.plain_name()),
                _ => format!("{}.{FILE_EXTENSION}", host.process_name()),
            };
            let (path, created) = if measured {
                let path = folder.path.join(&name);
                let created = create_profile(
                    &path,
                    &host.process(folder, rank),
                    &mut is_buffered,
                    interval_ms,
                );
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
                        is_buffered,
                    }));
                }
                (Err(error), _) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                // Some launchers say only that a rank was spawned, and not by which call.
                (Err(_), Some(rank)) if rank.world > 0 => rank.world += 1,
                (Err(_), _) if shares_rank && is_first => is_first = false,
                (Err(_), _) => return Ok(None),
            }
        }
    }

    /// Opens the profile in the copier's memory. `settings` are for a copier that has to be started.
    pub fn join(
        &self,
        copier: &Copier,
        settings: &[CString],
        folder: &Folder,
        host: &Host,
    ) -> Result<(), WriteError> {
        let Some(name) = &self.file_name else {
            return Ok(());
        };
        let memory = copier.join(name, settings.iter().map(CString::as_bytes));
        let memory = memory.map_err(WriteError::of_copier)?;
        PROFILE.open_in_memory(memory.as_fd(), &host.process(folder, self.rank))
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
        // The process's CPU clock outlasts exec, and what it shows so far is not the program's.
        if let Some(header) = PROFILE.header() {
            let used = clock_gettime(ClockId::ProcessCPUTime);
            let used_ns = used.tv_sec as u64 * 1_000_000_000 + used.tv_nsec as u64;
            header.charged_cpu_ns.store(used_ns, Relaxed);
        }
        if let Some(why) = unmeasured {
            let _ = PROFILE.add_note(NoteKind::NotMeasured, why.as_bytes());
        }
        if unmeasured.is_some() {
            let _ = PROFILE.trim();
        }
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Who is to be measured. A child may make the claim on its behalf.
pub struct Host {
    name: Vec<u8>,
    identity: Identity,
    parent_pid: u32,
}

impl Host {
    pub fn of_this_process() -> Self {
        Self {
            name: rustix::system::uname().nodename().to_bytes().to_vec(),
            identity: Identity::of_this_process(),
            parent_pid: parent_id(),
        }
    }

    /// The name as part of a file's name.
    pub fn plain_name(&self) -> String {
        plain_name(&self.name)
    }

    pub fn process_name(&self) -> String {
        self.name_for(self.identity.pid)
    }

    pub fn name_for(&self, pid: u32) -> String {
        let host = &self.name;
        ProcessName { host, pid }.to_string()
    }

    fn process(&self, folder: &Folder, rank: Option<Rank>) -> NewProcess<'_> {
        NewProcess {
            identity: self.identity,
            parent_pid: self.parent_pid,
            host: &self.name,
            experiment: folder.experiment,
            rank,
        }
    }
}

/// Sets `is_buffered` if the file system refuses to map the file.
fn create_profile(
    path: &Path,
    process: &NewProcess,
    is_buffered: &mut bool,
    interval_ms: Option<u32>,
) -> io::Result<()> {
    let path = c_string(path);
    let mapped = (!*is_buffered).then(|| PROFILE.create(&path, process));
    let created = match mapped {
        None | Some(Err(WriteError::System(_))) => {
            let job_ranks = process.rank.and_then(|rank| rank.size).unwrap_or(1);
            *is_buffered = true;
            process.claim(
                &path,
                interval_ms.unwrap_or(shortest_interval_ms(job_ranks)),
            )
        }
        Some(result) => result,
    };
    created.map_err(|error| match error {
        WriteError::Exists => Errno::EXIST.into(),
        WriteError::DiskFull => Errno::NOSPC.into(),
        WriteError::FileSizeLimit => Errno::FBIG.into(),
        WriteError::NoMemory => Errno::NOMEM.into(),
        WriteError::System(errno) => io::Error::from_raw_os_error(errno),
        other => io::Error::other(other),
    })
}
