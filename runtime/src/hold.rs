//! `--debug`: keeps a rank asleep before `main` until a debugger or `hpprof resume` frees it.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{PRIVATE_FILE_MODE, Rank};
use hprun_sampler::{Path, Text, say, sys};
use hprun_settings::base_name;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::PTracer;
use rustix::time::Timespec;

use crate::job::Job;
use crate::loaded;

const WRAPPERS: &str = "bash bsd-csh csh dash ksh ksh93 sh tcsh zsh \
    env hwloc-bind nice nohup numactl prlimit setarch stdbuf taskset time timeout";
const SYSTEM_FOLDERS: [&str; 4] = ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"];

const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// The ranks of a large job look in the directory less often, to spare the file server.
const RANKS_PER_POLL: u32 = 200;
const MOST_POLLS_PER_LOOK: u32 = 50;

/// The command that frees a rank from inside gdb, which reads a Fortran program's as Fortran.
const RELEASE: &str = "with language c -- set {int}&hprun_hold = 0";

/// A debugger sets this to 0, which needs no call into the program.
#[unsafe(export_name = "hprun_hold")]
static HOLD: AtomicI32 = AtomicI32::new(1);

/// Only the first process of a rank that is not a wrapper is held, and not those that it runs.
pub fn is_asked_for(job: &Job, rank: Option<Rank>) -> bool {
    is_listed(job, rank) && !is_wrapper(job) && is_first(job, rank)
}

/// For the end of the process that `hprun` started.
pub fn tell_if_none_was_held(job: &Job, rank: Option<Rank>) {
    if is_listed(job, rank) && job.is_started_by_user() && is_first(job, rank) {
        say(b"--debug found only shells and system tools to hold; put hprun just before the program");
    }
}

fn is_listed(job: &Job, rank: Option<Rank>) -> bool {
    let number = rank.map_or(0, |rank| rank.rank);
    job.settings
        .hold
        .is_some_and(|ranks| ranks.contains(number))
}

/// Whether this only prepares for the rank's program: a shell or the like, or a tool that one runs.
fn is_wrapper(job: &Job) -> bool {
    let is_tool = || {
        let is_in = |folder: &&str| job.executable.starts_with(folder.as_bytes());
        !job.is_started_by_user()
            && SYSTEM_FOLDERS.iter().any(is_in)
            && !loaded::has_library(&["libmpi"])
    };
    WRAPPERS
        .split(' ')
        .any(|name| name.as_bytes() == base_name(job.executable))
        || is_tool()
}

fn is_first(job: &Job, rank: Option<Rank>) -> bool {
    let (world, number) = rank.map_or((0, 0), |rank| (rank.world, rank.rank));
    // Not hidden, so that `rm DIR/*` makes way for the next run.
    let claim = job.file(format_args!("held-{world}-{number}"));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let made = rustix::fs::open(
        claim.as_c_str(),
        flags,
        Mode::from_raw_mode(PRIVATE_FILE_MODE),
    );
    made.err() != Some(Errno::EXIST)
}

#[inline(never)]
pub fn wait_for_release(job: &Job, rank: Option<Rank>) {
    // Yama would otherwise let only an ancestor attach.
    let _ = rustix::process::set_ptracer(PTracer::Any);
    let number = rank.map_or(0, |rank| rank.rank);
    announce(job, number);
    log!(job, "waiting for a debugger");
    let size = rank.and_then(|rank| rank.size).unwrap_or(1);
    let polls_per_look = (1 + size / RANKS_PER_POLL).min(MOST_POLLS_PER_LOOK);
    let mut polls = (0..polls_per_look).cycle();
    while HOLD.load(Relaxed) != 0 && !(polls.next() == Some(0) && is_resumed(job, number)) {
        let _ = rustix::thread::nanosleep(&POLL_INTERVAL);
    }
}

fn announce(job: &Job, rank: u32) {
    let pid = sys::pid();
    let mut line = Path::of(b"", format_args!("rank {rank} on "));
    line.push(rustix::system::uname().nodename().to_bytes());
    line.add(format_args!(
        ", pid {pid}, waits before main. Attach with: gdb -p {pid} -ex '{RELEASE}' \
         (or release it with: hpprof resume "
    ));
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte);
    let folder = job.settings.folder;
    line.push(if folder.iter().all(is_plain) {
        folder
    } else {
        b"DIR"
    });
    line.push(b")");
    say(line.as_bytes());
}

fn is_resumed(job: &Job, rank: u32) -> bool {
    // Opening the directory makes an NFS client forget that the file was missing.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(job.file(format_args!("")).as_c_str(), flags, Mode::empty());
    let own = Text::<24>::of(b"", format_args!("resume-{rank}"));
    folder.is_ok_and(|folder| {
        let exists = |name| rustix::fs::statat(&folder, name, AtFlags::empty()).is_ok();
        exists(c"resume") || exists(own.as_c_str())
    })
}
