//! Whether a thread may have to share its CPU.

use rustix::fs::{Mode, OFlags};

/// Whether as many threads are ready to run on the machine as this one has CPUs to choose from.
pub(super) fn is_crowded() -> bool {
    let cpus = || Some(rustix::thread::sched_getaffinity(None).ok()?.count());
    ready_threads()
        .zip(cpus())
        .is_some_and(|(ready, cpus)| ready >= cpus)
}

fn ready_threads() -> Option<u32> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(c"/proc/loadavg", flags, Mode::empty()).ok()?;
    let mut text = [0; 64];
    let length = rustix::io::read(file, &mut text).ok()?;
    // As in "0.20 0.18 0.12 3/80 11206".
    let (before, _) = str::from_utf8(text.get(..length)?).ok()?.split_once('/')?;
    before.rsplit(' ').next()?.parse().ok()
}
