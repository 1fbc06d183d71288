//! `hprun-copier`: one process a node that copies a job's profiles from the node's memory to a file
//! system on which the program must never wait. `docs/storage.md` says what it promises.
//!
//! The first thread answers the measured processes and watches for their ends, and never touches
//! the directory. All that can stall runs elsewhere: [`rounds`] copies at intervals, [`snapshots`]
//! serves `hpprof status`, and the [`pool`] does what cannot wait.

mod member;
mod pool;
mod rounds;
mod server;
mod snapshots;
mod warnings;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hprun_settings::Settings;
use hprun_settings::copier::PROGRAM_NAME;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;

use crate::variables::Variables;
use member::Member;
use rounds::Schedule;
pub use server::peer_of;
use warnings::Warnings;

/// What the copier's threads share.
struct Node {
    folder: PathBuf,
    /// The processes that live, or whose last copy is not yet made.
    members: Mutex<Vec<Arc<Member>>>,
    schedule: Schedule,
    warnings: Warnings,
}

impl Node {
    fn members(&self) -> Vec<Arc<Member>> {
        lock(&self.members).clone()
    }

    fn job_ranks(&self) -> u32 {
        let first = lock(&self.members).first().and_then(|it| it.header());
        first.and_then(|header| header.rank()?.size).unwrap_or(1)
    }
}

/// Ends with the node's last measured process. Whoever asked hears of a failure by the socket's closing.
pub fn run(variables: &Variables) -> i32 {
    match Settings::read(&variables.lookup()) {
        Ok(Some(settings)) => i32::from(serve(&settings).is_err()),
        _ => crate::message::BAD_REQUEST,
    }
}

fn serve(settings: &Settings) -> io::Result<()> {
    // A panic's message must not land in a profile.
    let _stdout_and_stderr = [File::open("/dev/null"), File::open("/dev/null")];
    leave_the_programs_limits();
    let node = Arc::new(Node {
        folder: OsStr::from_bytes(settings.folder).into(),
        members: Mutex::default(),
        schedule: Schedule::new(settings.copier.map_or(0, |copier| copier.interval_ms)),
        warnings: Warnings::default(),
    });
    for duty in [rounds::copy_at_intervals, snapshots::serve_status] {
        let node = Arc::clone(&node);
        spawn(move || duty(&node))?;
    }
    server::Server::new(node)?.run()
}

/// Undoes what was meant for the rank that happened to start us.
fn leave_the_programs_limits() {
    let _ = rustix::thread::set_name(PROGRAM_NAME);
    rustix::process::umask(rustix::fs::Mode::empty());
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    run_on_any_cpu();
}

pub fn run_on_any_cpu() {
    let mut every_cpu = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| every_cpu.set(cpu));
    let _ = rustix::thread::sched_setaffinity(None, &every_cpu);
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().stack_size(1 << 20);
    builder.spawn(work).map(drop)
}

/// One process's damaged profile must not stop the copying of the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
