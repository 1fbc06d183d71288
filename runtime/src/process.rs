//! The life of a process: load, fork, `main`, exec and exit.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use hprun_profile::{Phase, Rank, WriteError};
use hprun_sampler::signal::{self, delivery, disposition};
use hprun_sampler::sys::{self, SignalsBlocked};
use hprun_sampler::{
    Audience, FILE, Local, Measurement, NewMeasurement, Problem, StackBounds, Start, Thread,
    Unloading, await_last_copy, cannot_write, keep_code_names, set_paused, warn,
};
use hprun_sampler::{confinement, door};
use hprun_wrappers::runtime::Moment;
use rustix::process::{Resource, getrlimit};

use crate::environment::Strings;
use crate::job::Job;
use crate::wrappers::threads;
use crate::{
    address_sanitizer, child_libraries, hold, new_modules, next, profile_file, unmeasured,
};

/// Zero until `load` has been called.
static PID: AtomicU32 = AtomicU32::new(0);
static HAS_REACHED_MAIN: AtomicBool = AtomicBool::new(false);

/// False in a child that vfork or a raw `clone` made, which must leave our state alone, and
/// where the program has forbidden our system calls.
pub fn is_followed() -> bool {
    !confinement::forbids_system_calls() && PID.load(Relaxed) == sys::pid()
}

/// Our constructor. One that runs ahead of it calls this by creating a thread.
pub extern "C" fn load() {
    if PID.load(Relaxed) != 0 {
        return;
    }
    PID.store(sys::pid(), Relaxed);
    next::find_all();
    let environment = Strings::variables_at_load();
    // SAFETY: `PID` lets only the first call get here.
    let Some(job) = (unsafe { Job::read(environment) }) else {
        return;
    };
    log!(job, "the runtime is loaded");
    address_sanitizer::restart_if_it_would_refuse(job, environment);
    child_libraries::keep_mapped(job);
    if !job.is_daemon {
        // Being first to register, we run first after a fork and last at exit.
        // SAFETY: both handlers have the right signature, and this library is never unloaded.
        unsafe {
            libc::pthread_atfork(None, None, Some(follow_fork));
            next!(on_exit(exit_handler as *const (), ptr::null::<c_void>()) -> c_int);
        }
        threads::watch_for_ends();
        set_paused(job.settings.start_paused);
    }
    let rank = job.rank_in(environment);
    if is_wanted(job, rank) {
        measure(job, rank, first_stack());
        crate::allocation::record(environment);
    } else {
        log!(job, "this process is not one to measure");
        profile_file::delete_from_before_exec(job);
        if job.is_daemon && rank.is_none() {
            // SAFETY: a daemon is never measured.
            unsafe { unmeasured::tell_of_launcher(job) };
        }
    }
    if !job.is_daemon {
        new_modules::tell_of_first();
    }
}

fn is_wanted(job: &Job, rank: Option<Rank>) -> bool {
    !job.is_daemon && job.settings.selection.includes(rank)
}

fn first_stack() -> StackBounds {
    const WHEN_UNLIMITED: u64 = 1 << 36;
    // The kernel leaves these random bytes above the arguments' pointers.
    // SAFETY: getauxval takes no pointer.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) };
    let limit = getrlimit(Resource::Stack).current;
    StackBounds::new(top, limit.unwrap_or(WHEN_UNLIMITED).min(WHEN_UNLIMITED))
}

/// Starts to measure the process and its calling thread. No other thread is being measured.
fn measure(job: &'static Job, rank: Option<Rank>, stack: StackBounds) {
    let mut blocked = SignalsBlocked::begin();
    let thread = Thread::reserve();
    let open = || {
        // SAFETY: no thread is being measured.
        unsafe { Audience::new(&job.settings, job.is_started_by_user()).set() };
        begin_measurement(job, rank).inspect_err(|error| {
            let text = format_args!(
                "a process is not measured, as its profile cannot be written: {error}"
            );
            warn(Problem::NoProfile, text);
        })
    };
    // A thread that forks may have little stack left.
    let opened = thread.and_then(|thread| thread.on_work_stack(&blocked, open));
    match (opened.unwrap_or_else(open), thread) {
        (Ok(_), Some(thread)) => {
            signal::install(&blocked);
            threads::follow(thread, stack, Start::First, &mut blocked);
            set_phase(running_phase());
            thread.on_work_stack(&blocked, || log!(job, "sampling has started"));
        }
        (Ok(_), None) => {
            threads::warn_of_no_memory();
            signal::install(&blocked);
            set_phase(running_phase());
        }
        (Err(_), thread) => {
            thread.inspect(|thread| thread.release());
            return;
        }
    }
    door::tell(Moment::Begin);
}

#[inline(never)]
fn begin_measurement(
    job: &'static Job,
    rank: Option<Rank>,
) -> Result<&'static Measurement, WriteError> {
    FILE.set_size_limit(job.settings.size_limit);
    profile_file::open(job, rank)?;
    log!(job, "opened the profile");
    set_phase(Phase::RuntimeStarting);
    FILE.header()
        .inspect(|header| header.may_end_unseen.store(0, Relaxed));
    set_rank(rank);
    let measurement = NewMeasurement {
        image: profile_file::add_image(job)?,
        events: job.settings.events,
        executable: job.executable,
        trace: job.settings.trace,
    };
    // SAFETY: `measure` is called only while no thread is being measured.
    unsafe { Measurement::begin(measurement) }
}

fn running_phase() -> Phase {
    match HAS_REACHED_MAIN.load(Relaxed) {
        true => Phase::Running,
        false => Phase::BeforeMain,
    }
}

fn set_phase(phase: Phase) {
    FILE.header().inspect(|header| header.set_phase(phase));
}

/// A process keeps its rank when it clears the variables that gave it.
fn set_rank(rank: Option<Rank>) {
    if let Some(header) = FILE.header().filter(|_| rank.is_some()) {
        header.set_rank(rank);
    }
}

fn current_rank(job: &Job) -> Option<Rank> {
    let environment = Strings::variables();
    let rank = environment.is_readable().then(|| job.rank_in(environment));
    rank.flatten().or_else(|| FILE.header()?.rank())
}

/// Runs in the child. It starts with an empty profile of its own.
pub unsafe extern "C" fn follow_fork() {
    confinement::reset_after_fork();
    let Some(job) = Job::get().filter(|_| !confinement::is_sandboxed()) else {
        return;
    };
    let rank = current_rank(job);
    let stack = {
        let blocked = SignalsBlocked::begin();
        PID.store(sys::pid(), Relaxed);
        Measurement::end();
        Unloading::reset_after_fork();
        disposition::reset_after_fork();
        delivery::reset_after_fork();
        unmeasured::reset_after_fork();
        // SAFETY: this is the child's only thread, and the first call drops all that refers to
        // the parent's file.
        unsafe {
            let stack = Thread::reset_after_fork(&blocked);
            match door::tell(Moment::Fork) {
                true => FILE.detach(),
                false => FILE.close(),
            }
            stack
        }
    };
    if is_wanted(job, rank) {
        measure(job, rank, stack.unwrap_or_default());
    }
}

/// By now, libraries that fork ranks from a constructor have told each which it is.
pub fn reach_main() {
    HAS_REACHED_MAIN.store(true, Relaxed);
    let Some(job) = Job::get().filter(|_| is_followed()) else {
        return;
    };
    let rank = current_rank(job);
    if !is_wanted(job, rank) {
        return abandon_measurement(job);
    }
    if FILE.header().is_none() {
        measure(job, rank, first_stack());
    }
    set_rank(rank);
    if hold::is_asked_for(job, rank) {
        publish_phase(Phase::WaitingForDebugger);
        hold::wait_for_release(job, rank);
    }
    publish_phase(Phase::Running);
    log!(job, "entering main");
}

fn publish_phase(phase: Phase) {
    if Measurement::of_this_process().is_some() {
        set_phase(phase);
    }
}

/// For a process that has learnt that its rank is not one of those asked for.
fn abandon_measurement(job: &Job) {
    if Measurement::of_this_process().is_some() {
        let blocked = SignalsBlocked::begin();
        Measurement::end();
        profile_file::delete(job);
        Local::get().thread().inspect(|thread| thread.end(&blocked));
    }
}

extern "C" fn exit_handler(status: c_int, _: *mut c_void) {
    exit(status);
}

pub fn exit(status: c_int) {
    let Some((job, measurement)) = Job::get().zip(Measurement::of_this_process()) else {
        return;
    };
    let rank = current_rank(job);
    if !is_wanted(job, rank) {
        return abandon_measurement(job);
    }
    set_rank(rank);
    complete_profile(|| {
        FILE.header()
            .inspect(|header| header.set_exited(status, measurement.now_ns()));
        log!(job, "exiting with status {status}");
        hold::tell_if_none_was_held(job, rank);
    });
    // The file that `hprun` made holds the rank's place.
    if !job.is_started_by_user() {
        with_room(&SignalsBlocked::begin(), || _ = FILE.pack_if_brief());
    }
    // The program's signals stay as they are, so that it can be interrupted meanwhile.
    await_last_copy();
}

/// Ends the measurement, since the program is about to have our system calls kill it.
pub fn enter_sandbox() {
    if !is_followed() {
        return;
    }
    let mut blocked = SignalsBlocked::begin();
    if Measurement::of_this_process().is_some() {
        Thread::disarm_all(&blocked);
        complete_profile(|| {
            let text = "a process is measured only until it installs a seccomp filter that would \
                        kill it for a sample";
            warn(Problem::Confined, format_args!("{text}"));
            expect_unseen_end();
        });
        Measurement::end();
        Local::get().thread().inspect(|thread| thread.end(&blocked));
        Thread::quiet_all(&blocked);
        signal::uninstall(&mut blocked);
    }
    confinement::set_sandboxed();
}

/// Says that the lack of a recorded exit will not mean a crash.
pub fn expect_unseen_end() {
    if let Some(header) = FILE.header().filter(|_| is_followed()) {
        header.may_end_unseen.store(1, Relaxed);
    }
}

pub fn begin_exec() {
    if let Some((job, _)) = Job::get().zip(Measurement::of_this_process()) {
        complete_profile(|| {
            set_phase(Phase::Replaced);
            log!(job, "calling exec");
        });
    }
}

pub fn fail_exec() {
    publish_phase(running_phase());
}

fn complete_profile(record_end: impl Fn()) {
    let blocked = SignalsBlocked::begin();
    door::tell(Moment::End);
    Thread::settle_all(&blocked);
    with_room(&blocked, || {
        unmeasured::tell_at_end();
        keep_code_names();
        record_end();
        FILE.trim().unwrap_or_else(cannot_write);
    });
}

/// Runs `action` on the work stack if there is one, since the thread's own may be nearly full.
pub fn with_room(blocked: &SignalsBlocked, action: impl Fn()) {
    let thread = Local::get().thread();
    (thread.and_then(|thread| thread.on_work_stack(blocked, &action))).unwrap_or_else(action);
}
