//! Finds the last of a job's ranks to end, which then prints the report.
//!
//! Each rank keeps an entry in the directory `running` while its program runs. Removing that
//! directory succeeds only when it is empty, and so only for the last to leave.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use hprun_profile::Rank;

use crate::claim::{self, Host};
use crate::folder::{Folder, Markers};
use crate::request::Request;

const RUNNING: &str = "running";
/// No path ends so.
const WITHDRAWN: &[u8] = b"\0";
/// A program may end before the job's other ranks have begun. They get this long from its start.
const LATEST_ARRIVAL: Duration = Duration::from_secs(5);
/// How long a rank that has failed waits for the others to end, and then for the report.
const LATEST_DEPARTURE: Duration = Duration::from_secs(2);
const LONGEST_REPORT: Duration = Duration::from_secs(30);

/// Made before the fork. The child joins the directory and tells the parent which it was.
pub struct RunningRanks {
    reader: PipeReader,
    writer: PipeWriter,
    name: String,
    start: Instant,
}

pub struct Entry {
    markers: Markers,
    name: String,
    start: Instant,
}

impl RunningRanks {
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
        let entry = folder.markers.path(RUNNING).join(&self.name);
        // A rank that leaves may remove the directory between our two steps.
        while let Err(error) = fs::create_dir_all(&entry) {
            let is_race = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
            if !is_race || self.start.elapsed() > 12 * LATEST_ARRIVAL {
                return Err(error);
            }
        }
        let claim = claim();
        match claim {
            Ok(Some(_)) => (&self.writer).write_all(folder.markers.0.as_os_str().as_bytes())?,
            _ => drop(remove_entry(&folder.markers, &self.name)),
        }
        claim
    }

    /// For a program that could not be started after all.
    pub fn withdraw(&self, folder: &Folder) {
        remove_entry(&folder.markers, &self.name);
        let _ = (&self.writer).write_all(WITHDRAWN);
    }

    /// Waits until the child has called exec or ended. `None` if it joined no directory.
    pub fn receive(mut self) -> Option<Entry> {
        drop(self.writer);
        let mut message = Vec::new();
        self.reader.read_to_end(&mut message).ok()?;
        (!message.is_empty() && !message.ends_with(WITHDRAWN)).then(|| Entry {
            markers: Markers(OsStr::from_bytes(&message).into()),
            name: self.name,
            start: self.start,
        })
    }
}

impl Entry {
    /// Calls `report` in the last rank to leave.
    pub fn leave(self, request: &Request, has_failed: bool, report: impl FnOnce(&Path)) {
        let Some(folder) = self.markers.0.parent() else {
            return;
        };
        self.wait_for_arrivals(folder, request);
        if remove_entry(&self.markers, &self.name) && self.markers.is_first_to("reporting") {
            report(folder);
            self.markers.is_first_to("reported");
        } else if has_failed {
            // When a rank fails, its launcher kills the others, and so the one that reports.
            let exists = |name| self.markers.path(name).exists();
            let now = Instant::now();
            if wait_until(now + LATEST_DEPARTURE, || !exists(RUNNING)) {
                wait_until(now + LONGEST_REPORT, || exists("reported"));
            }
        }
    }

    fn wait_for_arrivals(&self, folder: &Path, request: &Request) {
        let Some(own) = request.rank() else { return };
        // Which ranks a list of local ranks names, only their own nodes know.
        if request.selection.local_ranks.is_some() {
            return;
        }
        let ranks = (0..own.size.unwrap_or(0)).map(|rank| Rank { rank, ..own });
        for rank in ranks.filter(|rank| request.selection.includes(Some(*rank))) {
            let profile = folder.join(claim::file_name(rank));
            wait_until(self.start + LATEST_ARRIVAL, || profile.exists());
        }
    }
}

/// Returns false, without a look, once the deadline has passed.
fn wait_until(deadline: Instant, condition: impl Fn() -> bool) -> bool {
    while Instant::now() < deadline {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    false
}

/// Returns whether it was the last.
fn remove_entry(markers: &Markers, name: &str) -> bool {
    let running = markers.path(RUNNING);
    let _ = fs::remove_dir(running.join(name));
    fs::remove_dir(running).is_ok()
}
