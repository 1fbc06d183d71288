//! Finds the last of a job's ranks to end, with none waiting for another.
//!
//! Each rank keeps an entry in the folder's `.running` while its program runs. Removing that
//! directory succeeds only when it is empty, and so only for the last to leave.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hprun_profile::Rank;

use crate::claim::{self, Host};
use crate::folder::{Folder, is_first_to};
use crate::request::Request;

const RUNNING: &str = ".running";
/// A program may end before the job's other ranks have begun. They get this long from its start.
const LATEST_ARRIVAL: Duration = Duration::from_secs(5);

/// Made before the fork. The child joins the folder and tells the parent which it was.
pub struct Attendance {
    reader: PipeReader,
    writer: PipeWriter,
    name: String,
    start: Instant,
}

pub struct Entry {
    folder: PathBuf,
    name: String,
    start: Instant,
    /// The program was started.
    has_run: bool,
}

impl Attendance {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // Either end may have taken the number of a closed stderr, where our messages would go.
        let raise = |end: OwnedFd| rustix::io::fcntl_dupfd_cloexec(end, 3);
        Ok(Self {
            reader: raise(reader.into())?.into(),
            writer: raise(writer.into())?.into(),
            name: Host::of_this_process().process_name(),
            start: Instant::now(),
        })
    }

    /// Enters before it claims, so that whoever sees the claim can count on the entry.
    pub fn enter<Claim>(
        &self,
        folder: &Folder,
        claim: impl FnOnce() -> io::Result<Option<Claim>>,
    ) -> io::Result<Option<Claim>> {
        let entry = folder.path.join(RUNNING).join(&self.name);
        // A rank that leaves may remove the directory between our two steps.
        while let Err(error) = fs::create_dir_all(&entry) {
            let is_race = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
            if !is_race || self.start.elapsed() > 12 * LATEST_ARRIVAL {
                return Err(error);
            }
        }
        let claim = claim();
        match claim {
            Ok(Some(_)) => (&self.writer).write_all(folder.path.as_os_str().as_bytes())?,
            _ => drop(remove_entry(&folder.path, &self.name)),
        }
        claim
    }

    /// Tells the parent that the program did not start.
    pub fn cancel(&self) {
        let _ = (&self.writer).write_all(b"\0");
    }

    /// Waits until the child has called exec or ended. `None` if it joined no folder.
    pub fn receive(mut self) -> Option<Entry> {
        drop(self.writer);
        let mut message = Vec::new();
        self.reader.read_to_end(&mut message).ok()?;
        let has_run = message.pop_if(|byte| *byte == 0).is_none();
        (!message.is_empty()).then(|| Entry {
            folder: OsStr::from_bytes(&message).into(),
            name: self.name,
            start: self.start,
            has_run,
        })
    }
}

impl Entry {
    /// Returns the folder to the one rank that is to report.
    pub fn leave(self, request: &Request) -> Option<PathBuf> {
        if self.has_run {
            self.wait_for_arrivals(request);
        }
        let is_last = remove_entry(&self.folder, &self.name) && self.has_run;
        (is_last && is_first_to(&self.folder, "reported")).then_some(self.folder)
    }

    fn wait_for_arrivals(&self, request: &Request) {
        let Some(own) = request.rank() else { return };
        // Which ranks a list of local ranks names, only their own nodes know.
        if request.selection.local_ranks.is_some() {
            return;
        }
        let ranks = (0..own.size.unwrap_or(0)).map(|rank| Rank { rank, ..own });
        for rank in ranks.filter(|rank| request.selection.includes(Some(*rank))) {
            let profile = self.folder.join(claim::file_name(rank));
            while self.start.elapsed() < LATEST_ARRIVAL && !profile.exists() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
}

/// Returns whether it was the last.
fn remove_entry(folder: &Path, name: &str) -> bool {
    let running = folder.join(RUNNING);
    let _ = fs::remove_dir(running.join(name));
    fs::remove_dir(running).is_ok()
}
