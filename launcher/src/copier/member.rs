//! A measured process, as the copier knows it: its profile in memory, and the copy in the directory.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use hprun_profile::{
    FILE_EXTENSION, Header, MOST_FILE_BYTES, Mirror, Outlook, Phase, Unsynced, WriteError,
    add_to_pack, wall_clock_ns,
};
use hprun_settings::ProcessName;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Resource, getrlimit};

use super::{Node, lock};
use crate::claim::Host;
use crate::exec::c_string;

pub struct Member {
    pub pid: Pid,
    /// It has no name, so nothing is left of it when we are killed, and `/dev/shm` plays no part.
    pub memory: Arc<File>,
    /// Readable once the process has ended. Linux has these from 5.3 on.
    pub pidfd: Option<OwnedFd>,
    /// Its file holds a rank's place, and so must keep its name.
    holds_rank: bool,
    end: OnceLock<End>,
    is_done: AtomicBool,
    copy: Mutex<Copy>,
}

#[derive(Clone, Copy)]
enum End {
    Died { at_ns: u64 },
    Withdrew,
}

struct Copy {
    mirror: Mirror,
    /// Once the file exists.
    path: Option<PathBuf>,
}

impl Member {
    pub fn new(pid: Pid, claimed: Option<PathBuf>) -> io::Result<Self> {
        let memory = File::from(memfd_create(c"hprun-profile", MemfdFlags::CLOEXEC)?);
        // Only the pages that are used take memory. `ulimit -f` binds the copy as well.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        memory.set_len(MOST_FILE_BYTES.min(limit))?;
        let memory = Arc::new(memory);
        let mirror = Mirror::new(Arc::clone(&memory)).map_err(|_| Errno::NOMEM)?;
        Ok(Self {
            pid,
            memory,
            pidfd: process::pidfd_open(pid, PidfdFlags::empty()).ok(),
            holds_rank: claimed
                .as_deref()
                .is_some_and(|path| !is_named_for(path, pid)),
            end: OnceLock::new(),
            is_done: AtomicBool::new(false),
            copy: Mutex::new(Copy {
                mirror,
                path: claimed,
            }),
        })
    }

    pub fn header(&self) -> Option<Header> {
        Mirror::header_in(&self.memory)
    }

    pub fn is_live(&self) -> bool {
        self.end.get().is_none()
    }

    /// Its last copy is made, or cannot be.
    pub fn is_done(&self) -> bool {
        self.is_done.load(Acquire)
    }

    pub fn note_death(&self) {
        let at_ns = wall_clock_ns();
        let _ = self.end.set(End::Died { at_ns });
    }

    pub fn withdraw(&self) {
        let _ = self.end.set(End::Withdrew);
    }

    /// Brings the file up to date with whatever has happened. Returns a copy that is yet to be synced.
    pub fn copy(&self, node: &Node) -> Option<Unsynced> {
        let mut copy = lock(&self.copy);
        if self.is_done() {
            return None;
        }
        let (end, header) = (self.end.get().copied(), self.header());
        let has_exited = (header.as_ref()).is_some_and(|it| it.phase() == Some(Phase::Exited));
        let is_last = end.is_some() || has_exited;
        let outlook = match end {
            None => Outlook::NextCopy {
                interval_ms: node.schedule.until_next_round_ms(),
            },
            Some(End::Died { at_ns }) => Outlook::Died { at_ns },
            Some(End::Withdrew) => {
                let _ = copy.mirror.close();
                copy.path.take().inspect(|path| drop(fs::remove_file(path)));
                self.is_done.store(true, Release);
                return None;
            }
        };
        let is_packable = end.is_some() && !self.holds_rank;
        let brief = self.header().filter(|it| is_packable && it.is_brief());
        let pack = |file: &File, header| add_to_pack(&c_string(&node.folder), file.as_fd(), header);
        if copy.path.is_none()
            && brief
                .as_ref()
                .is_some_and(|it| pack(&self.memory, it) == Ok(true))
        {
            self.is_done.store(true, Release);
            return None;
        }
        let earlier_copy = copy.path.clone();
        // A process goes on taking samples after its exit handlers, while it flushes its streams.
        let header = header.filter(|_| !copy.mirror.is_complete());
        let result = header.map(|header| copy.write(&node.folder, header, outlook, is_last));
        if let (Some(Err(error)), true) = (&result, is_last) {
            node.warnings.add_failure(*error);
        }
        // Some of a trace that has been copied is no longer in memory.
        if let (Some(header), Some(path), None | Some(Ok(_))) = (&brief, earlier_copy, &result)
            && File::open(&path).is_ok_and(|file| pack(&file, header) == Ok(true))
        {
            let _ = fs::remove_file(path);
        }
        self.is_done.store(end.is_some(), Release);
        result?.ok()?
    }

    /// Waits for the disk or the server, with no lock held, so that the last copy need not wait for it.
    pub fn sync(&self, copy: Unsynced) {
        match copy.sync() {
            Ok(()) => lock(&self.copy).mirror.release(copy),
            Err(_) => lock(&self.copy).mirror.forget_copies(),
        }
    }
}

fn is_named_for(path: &Path, pid: Pid) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let host = Host::of_this_process();
    name == format!(
        "{}.{FILE_EXTENSION}",
        host.name_for(pid.as_raw_pid() as u32)
    )
}

impl Copy {
    fn write(
        &mut self,
        folder: &Path,
        header: Header,
        outlook: Outlook,
        is_last: bool,
    ) -> Result<Option<Unsynced>, WriteError> {
        match &self.path {
            _ if self.mirror.is_open() => {}
            Some(path) => self.mirror.open(&c_string(path), &header)?,
            None => self.path = Some(self.create(folder, &header)?),
        }
        let copied = self.mirror.copy(outlook);
        if !is_last {
            return copied.map(Some);
        }
        let copied = copied.map(drop);
        self.mirror.close().and(copied)?;
        // Writes to a deleted file succeed.
        self.path.as_ref().map(fs::metadata).transpose()?;
        Ok(None)
    }

    fn create(&mut self, folder: &Path, header: &Header) -> Result<PathBuf, WriteError> {
        let (host, pid) = (header.host(), header.identity().pid);
        let mut namesakes = 0;
        loop {
            let path = folder.join(match (ProcessName { host, pid }, namesakes) {
                (name, 0) => format!("{name}.{FILE_EXTENSION}"),
                (name, _) => format!("{name}-{namesakes}.{FILE_EXTENSION}"),
            });
            match self.mirror.create(&c_string(&path)) {
                Err(WriteError::Exists) => namesakes += 1,
                result => return result.map(|()| path),
            }
        }
    }
}
