//! Brings the ranks of one job to one directory, with no communication between them.
//!
//! Every rank tries the same directories in the same order, and stays in the first where
//! 1. the file `job.id`, which the first comer writes, describes its own job,
//! 2. the marker `node-HOST-N` names its own daemon, and
//! 3. nobody has yet claimed its rank.
//!
//! The first test parts jobs whose keys differ, and the other two those whose key repeats. Each is
//! one exclusive creation, and no rank ever lists a directory.

mod destination;
mod expand;
mod notice;

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use hprun_profile::wall_clock_ns;
use hprun_settings::StableHash;
use hprun_settings::copier::JOB_FILE;

pub use destination::{Destination, PRIVATE_MODE, plain_name};

use crate::membership::{Daemon, Membership};
use notice::Notice;

/// A job's daemons start within this time of its first rank, whatever the skew between clocks.
const LONGEST_START_SECONDS: u64 = 3600;

pub struct Folder {
    /// As the user would write it.
    pub path: PathBuf,
    pub experiment: [u8; 16],
    /// This process was the job's first here, and speaks for it.
    pub is_founder: bool,
    pub markers: Markers,
    /// What `JOB_FILE` says, which no other job's does.
    pub record: Vec<u8>,
}

/// The start of the paths of a job's hidden files. It differs between jobs, since those files
/// outlive `rm DIR/*`.
pub struct Markers(pub PathBuf);

/// `claim` takes this process's place in a directory, or returns `None` if it is taken.
pub fn join<Claim>(
    destination: &Destination,
    place: &Membership,
    host: &str,
    mut claim: impl FnMut(&Folder) -> io::Result<Option<Claim>>,
) -> io::Result<(Folder, Claim)> {
    let key = place.key.unwrap_or_else(|| {
        let hash = place.hash().with(host.as_bytes());
        hash.with(&wall_clock_ns().to_le_bytes()).value()
    });
    let ours = Job {
        key,
        size: place.size().unwrap_or(0).into(),
        started_ns: wall_clock_ns(),
    };
    let first_attempt = match place.is_spawned() {
        true => latest_attempt(destination, key).unwrap_or(1),
        false => 1,
    };
    for attempt in first_attempt..=u32::MAX {
        let Some(path) = destination.candidate(place.key, attempt)? else {
            continue;
        };
        let (record, is_founder) = match notice::post(&path.join(JOB_FILE), || Ok(ours.to_bytes()))
        {
            Ok(Notice::Posted(record)) => (record, true),
            Ok(Notice::Found(record)) if ours.belongs_to(&record, place) => (record, false),
            Ok(_) => continue,
            // An earlier job with this key was sent there, and its directory has since been removed.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.exists() => continue,
            Err(error) => return Err(error),
        };
        let tag = StableHash::default().with(&record).value() as u32;
        let folder = Folder {
            markers: Markers(path.join(format!(".{tag:08x}"))),
            path,
            experiment: experiment(key, attempt, destination),
            is_founder,
            record,
        };
        if !is_our_node(&folder.markers, place, host)? {
            continue;
        }
        if let Some(claim) = claim(&folder)? {
            return Ok((folder, claim));
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// A spawned rank's place is free in every earlier job with its key, so it starts at the latest.
fn latest_attempt(destination: &Destination, key: u64) -> Option<u32> {
    let folders = (1..).map_while(|attempt| Some((attempt, destination.existing(key, attempt)?)));
    let has_key = |folder: PathBuf| {
        let record = notice::read(&folder.join(JOB_FILE)).ok().flatten();
        record
            .and_then(|record| Job::parse(&record))
            .is_some_and(|job| job.key == key)
    };
    folders
        .filter_map(|(attempt, folder)| has_key(folder).then_some(attempt))
        .last()
}

impl Markers {
    pub fn path(&self, name: &str) -> PathBuf {
        let mut path = self.0.clone().into_os_string();
        path.push(format!("-{name}"));
        path.into()
    }

    /// True for only one process of the job.
    pub fn is_first_to(&self, deed: &str) -> bool {
        let made = std::fs::create_dir(self.path(deed));
        !made.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    }
}

impl Folder {
    /// Undoes the founding, for a job of one process that could not start.
    pub fn abandon(&self, destination: &Destination) {
        let _ = std::fs::remove_file(self.path.join(JOB_FILE));
        if matches!(destination, Destination::Proposed { .. }) {
            let _ = std::fs::remove_dir(&self.path);
        }
    }
}

struct Job {
    key: u64,
    /// Zero if the launcher does not say.
    size: u64,
    started_ns: u64,
}

impl Job {
    fn to_bytes(&self) -> Vec<u8> {
        format!("{} {} {} ", self.key, self.size, self.started_ns).into_bytes()
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = str::from_utf8(text).ok()?.split(' ').map(str::parse);
        Some(Self {
            key: numbers.next()?.ok()?,
            size: numbers.next()?.ok()?,
            started_ns: numbers.next()?.ok()?,
        })
    }

    fn belongs_to(&self, record: &[u8], place: &Membership) -> bool {
        let Some(first) = Self::parse(record) else {
            return false;
        };
        let age_seconds = self.started_ns.saturating_sub(first.started_ns) / 1_000_000_000;
        let is_late = |daemon: &Daemon| age_seconds > daemon.age_seconds + LONGEST_START_SECONDS;
        let is_alike = self.size == first.size && !place.daemon.as_ref().is_some_and(is_late);
        self.key == first.key && (is_alike || place.is_spawned())
    }
}

/// Claims alone would let a rank slip into an earlier job that did not measure that rank.
fn is_our_node(markers: &Markers, place: &Membership, host: &str) -> io::Result<bool> {
    let Some(daemon) = &place.daemon else {
        return Ok(true);
    };
    let path = markers.path(&format!("node-{host}-{}", daemon.number));
    // A spawn's daemon may end long before the job does, so it must not stand for the node.
    if place.is_spawned() && !path.exists() {
        return Ok(true);
    }
    // A job that spawns, or lists a host twice, may have several daemons on it.
    let may_share = place.is_spawned() || !daemon.starts_every_rank;
    Ok(
        match notice::post(&path, || Ok(daemon.identity.clone().into()))? {
            Notice::Posted(_) => true,
            Notice::Found(first) if first == daemon.identity.as_bytes() => true,
            Notice::Found(first) => {
                may_share && Daemon::is_running(&String::from_utf8_lossy(&first))
            }
            Notice::Abandoned => false,
        },
    )
}

/// Computed and not read, so that ranks which write to their nodes' own disks agree on it too.
fn experiment(key: u64, attempt: u32, destination: &Destination) -> [u8; 16] {
    let path = destination.common_part().as_os_str().as_encoded_bytes();
    let run = StableHash::default()
        .with(path)
        .with(&attempt.to_le_bytes());
    (u128::from(key) << 64 | u128::from(run.value())).to_be_bytes()
}
