//! Tells the user of work that the profile will lack, and that `hprun` could not foresee.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hprun_sampler::sys::SignalsBlocked;
use hprun_sampler::{Audience, Measurement, Problem, Text, unfollowed_percent, warn};
use hprun_settings::{Obstacle, base_name, is_launcher_command};

use crate::environment::Strings;
use crate::job::Job;
use crate::process;

const EMPTY: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

/// The first program that this process, or a vfork child of it, ran and could not measure.
struct FirstProgram {
    state: AtomicU8,
    program: UnsafeCell<(Text<64>, Obstacle)>,
}

// SAFETY: `program` is written by the one thread that sets `FILLING`, and read only when `FULL`.
unsafe impl Sync for FirstProgram {}

static FIRST: FirstProgram = FirstProgram {
    state: AtomicU8::new(EMPTY),
    program: UnsafeCell::new((Text::new(), Obstacle::Static)),
};

/// A vfork child must leave the profile alone, so its parent speaks for it, in `tell_at_end`.
#[cold]
#[inline(never)]
pub fn tell_of_program(path: &[u8], obstacle: Obstacle) {
    let blocked = SignalsBlocked::begin();
    if FIRST
        .state
        .compare_exchange(EMPTY, FILLING, Acquire, Relaxed)
        .is_err()
    {
        return;
    }
    let name = if path.is_empty() {
        b"a program"
    } else {
        base_name(path)
    };
    // SAFETY: this thread has set `FILLING`.
    unsafe { *FIRST.program.get() = (Text::of(name, format_args!("")), obstacle) };
    FIRST.state.store(FULL, Release);
    if Measurement::of_this_process().is_some() {
        process::with_room(&blocked, warn_of_first_program);
    }
}

fn warn_of_first_program() {
    if FIRST.state.load(Acquire) == FULL {
        // SAFETY: it is `FULL`, and stays so while this process has other threads.
        let (name, obstacle) = unsafe { &*FIRST.program.get() };
        let (name, why) = (name.as_bytes().escape_ascii(), obstacle.describe());
        warn(
            Problem::ForeignProgram,
            format_args!("{name} is not measured: {why}"),
        );
    }
}

pub fn reset_after_fork() {
    FIRST.state.store(EMPTY, Relaxed);
}

/// For when the process ends or calls exec.
pub fn tell_at_end() {
    warn_of_first_program();
    if let Some(percent) = unfollowed_percent() {
        let text = format_args!(
            "about {percent}% of a process's CPU time is [unsampled]: it was spent in threads that \
             cannot be followed, such as those of a library loaded with RTLD_DEEPBIND or dlmopen"
        );
        warn(Problem::UnfollowedThreads, text);
    }
}

/// For `hprun job.sh`, where the script runs `mpiexec`. `hprun mpiexec` has been told already.
///
/// # Safety
/// No thread is being measured.
pub unsafe fn tell_of_launcher(job: &'static Job) {
    let typed = Strings::arguments().iter().next().unwrap_or_default();
    if is_launcher_command(typed) && !job.settings.selection.ranked_only {
        // SAFETY: the caller's promise.
        unsafe { Audience::new(&job.settings, job.is_started_by_user()).set() };
        let launcher = base_name(typed).escape_ascii();
        let text = format_args!(
            "{launcher} runs under hprun, so ranks on other nodes may go unmeasured; put hprun \
             after the launcher: {launcher} [ITS OPTIONS] hprun [OPTIONS] PROGRAM"
        );
        warn(Problem::WrongOrder, text);
    }
}
