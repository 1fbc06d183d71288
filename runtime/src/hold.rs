//! `--debug`: keeps a rank asleep before `main` until a debugger or `hpprof resume` frees it.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::Rank;
use hprun_sampler::{Text, say, sys};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::PTracer;
use rustix::time::Timespec;

use crate::job::Job;

const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// A debugger sets this to 0, which needs no call into the program.
#[unsafe(export_name = "hprun_hold")]
static HOLD: AtomicI32 = AtomicI32::new(1);

/// Only a rank's first process is held, and not the programs that it goes on to run.
pub fn is_asked_for(job: &Job, rank: Option<Rank>) -> bool {
    let (world, number) = rank.map_or((0, 0), |rank| (rank.world, rank.rank));
    let is_first = || {
        let claim = job.file(format_args!(".held-{world}-{number}"));
        rustix::fs::mkdir(claim.as_c_str(), Mode::from_raw_mode(0o777)) != Err(Errno::EXIST)
    };
    job.settings
        .hold
        .is_some_and(|ranks| ranks.contains(number))
        && is_first()
}

#[inline(never)]
pub fn wait_for_release(job: &Job, rank: Option<Rank>) {
    // Yama would otherwise let only an ancestor attach.
    let _ = rustix::process::set_ptracer(PTracer::Any);
    let (number, pid) = (rank.map_or(0, |rank| rank.rank), sys::pid());
    let mut line = Text::<512>::of(b"", format_args!("rank {number} on "));
    line.push(rustix::system::uname().nodename().to_bytes());
    line.add(format_args!(
        ", pid {pid}, waits before main. Attach with: gdb -p {pid} -ex 'set {{int}}&hprun_hold = 0' \
         (or free all ranks with hpprof resume)"
    ));
    say(line.as_bytes());
    log!(job, "waiting for a debugger");
    while HOLD.load(Relaxed) != 0 && !is_resumed(job) {
        let _ = rustix::thread::nanosleep(&POLL_INTERVAL);
    }
}

fn is_resumed(job: &Job) -> bool {
    // Opening the folder makes an NFS client forget that the file was missing.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(job.file(format_args!("")).as_c_str(), flags, Mode::empty());
    let no_flags = rustix::fs::AtFlags::empty();
    folder.is_ok_and(|folder| rustix::fs::statat(folder, c"resume", no_flags).is_ok())
}
