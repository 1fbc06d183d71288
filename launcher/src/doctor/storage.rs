//! The file system that the profile would go to.

use std::path::Path;

use rustix::process::{Resource, getrlimit};
use tempfile::TempDir;

use super::Finding;
use crate::file_system::{self, Nature};
use crate::folder::Destination;
use crate::membership::Membership;
use crate::message::{cause, quoted};
use crate::variables::Variables;

const SUBJECT: &str = "output file system";
/// Room for some dozens of ranks without traces.
const AMPLE_BYTES: u64 = 100 << 20;

/// Also makes a directory there for the trial runs, if it can.
pub fn check(
    output: Option<&Path>,
    variables: &Variables,
    place: &Membership,
) -> (Finding, Option<TempDir>) {
    const ELSEWHERE: &str = "choose another directory with -o";
    let destination = match Destination::new(output, "doctor".as_ref(), place, variables) {
        Ok(destination) => destination,
        Err(why) => return (Finding::broken(SUBJECT, why, ELSEWHERE), None),
    };
    let wanted = std::env::current_dir()
        .unwrap_or_default()
        .join(destination.common_part());
    let folder = wanted
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(&wanted);
    let folder: std::path::PathBuf = folder.components().collect();
    match TempDir::with_prefix_in("hprun-doctor-", &folder) {
        Ok(scratch) => (describe(&folder), Some(scratch)),
        Err(error) => {
            let why = cause(&error.kind().into());
            let fact = format!("cannot write in {}: {why}", quoted(&folder));
            (Finding::broken(SUBJECT, fact, ELSEWHERE), None)
        }
    }
}

fn describe(folder: &Path) -> Finding {
    let name = quoted(folder);
    let Ok(statistics) = rustix::fs::statfs(folder) else {
        return Finding::good(SUBJECT, format!("{name} is writable"));
    };
    let kind = match file_system::identify(statistics.f_type as u32) {
        Some((kind, Nature::Shared)) => format!("{kind}, shared"),
        Some((kind, _)) => format!("{kind}, local to this node"),
        None => format!("a file system of type {:#x}", statistics.f_type),
    };
    let free_bytes = statistics
        .f_bavail
        .saturating_mul(statistics.f_bsize as u64);
    let fact = format!("{name} is on {kind}, with {} MiB free", free_bytes >> 20);
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < AMPLE_BYTES => {
            let fact = format!("{fact}, but a file is limited to {} KiB", limit >> 10);
            Finding::limited(SUBJECT, fact, "raise ulimit -f")
        }
        // Some file systems report no blocks at all.
        _ if free_bytes < AMPLE_BYTES && statistics.f_blocks > 0 => Finding::limited(
            SUBJECT,
            fact,
            "free some space, or choose another directory with -o",
        ),
        _ => Finding::good(SUBJECT, fact),
    }
}
