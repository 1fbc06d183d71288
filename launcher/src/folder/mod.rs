//! Brings the ranks of one job to one folder, with no communication between them.
//!
//! Every rank tries the same folders in the same order, and stays in the first where
//! 1. the file `.job`, which the first comer writes, describes its own job,
//! 2. the file `.node-HOST-N` names its own daemon, and
//! 3. nobody has yet claimed its rank.
//!
//! The first test parts jobs whose keys differ, and the other two those whose key repeats. Each is
//! one exclusive creation, and no rank ever lists a folder.

mod destination;
mod expand;
mod notice;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hprun_job::StableHash;
use hprun_profile::wall_clock_ns;

pub use destination::{Destination, plain_name};

use crate::place::{Daemon, Place};
use notice::Notice;

const JOB_FILE: &str = ".job";
/// A job's daemons start within this time of its first rank, whatever the skew between clocks.
const LONGEST_START_SECONDS: u64 = 3600;

pub struct Folder {
    /// As the user would write it.
    pub path: PathBuf,
    pub experiment: [u8; 16],
    /// This process was the job's first here, and speaks for it.
    pub is_founder: bool,
}

/// `claim` takes this process's place in a folder, or returns `None` if it is taken.
pub fn join<Claim>(
    destination: &Destination,
    place: &Place,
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
        started_seconds: wall_clock_ns() / 1_000_000_000,
    };
    let mut attempt = 0;
    loop {
        attempt += 1;
        let Some(path) = destination.candidate(place.key, attempt)? else {
            continue;
        };
        let is_founder = match notice::post(&path.join(JOB_FILE), || Ok(ours.to_bytes())) {
            Ok(Notice::Posted(_)) => true,
            Ok(Notice::Found(text))
                if Job::parse(&text).is_some_and(|job| job.admits(&ours, place)) =>
            {
                false
            }
            Ok(_) => continue,
            // An earlier job with this key was sent there, and its folder has since been removed.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.exists() => continue,
            Err(error) => return Err(error),
        };
        if !is_our_node(&path, place, host)? {
            continue;
        }
        let folder = Folder {
            path,
            experiment: experiment(key, attempt, destination),
            is_founder,
        };
        if let Some(claim) = claim(&folder)? {
            return Ok((folder, claim));
        }
    }
}

/// True for only one process of the job.
pub fn is_first_to(folder: &Path, deed: &str) -> bool {
    let made = std::fs::create_dir(folder.join(format!(".{deed}")));
    !made.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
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
    started_seconds: u64,
}

impl Job {
    fn to_bytes(&self) -> Vec<u8> {
        format!("{} {} {} ", self.key, self.size, self.started_seconds).into_bytes()
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = str::from_utf8(text).ok()?.split(' ').map(str::parse);
        Some(Self {
            key: numbers.next()?.ok()?,
            size: numbers.next()?.ok()?,
            started_seconds: numbers.next()?.ok()?,
        })
    }

    fn admits(&self, newcomer: &Self, place: &Place) -> bool {
        let is_late = place.daemon.as_ref().is_some_and(|daemon| {
            let age = newcomer
                .started_seconds
                .saturating_sub(self.started_seconds);
            age > daemon.age_seconds + LONGEST_START_SECONDS
        });
        self.key == newcomer.key && (place.is_spawned() || self.size == newcomer.size && !is_late)
    }
}

/// Claims alone would let a rank slip into an earlier job that did not measure that rank.
fn is_our_node(folder: &Path, place: &Place, host: &str) -> io::Result<bool> {
    let Some(daemon) = place.daemon.as_ref().filter(|_| !place.is_spawned()) else {
        return Ok(true);
    };
    let path = folder.join(format!(".node-{host}-{}", daemon.number));
    Ok(
        match notice::post(&path, || Ok(daemon.identity.clone().into()))? {
            Notice::Posted(_) => true,
            Notice::Found(first) if first == daemon.identity.as_bytes() => true,
            // A job that lists a host twice may have two daemons on it.
            Notice::Found(first) => {
                !daemon.starts_every_rank && Daemon::is_running(&String::from_utf8_lossy(&first))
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
