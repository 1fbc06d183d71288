//! Follows each thread from its start to its end.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hprun_sampler::signal::mask;
use hprun_sampler::sys::{SignalSet, SignalsBlocked};
use hprun_sampler::{Local, Measurement, Problem, StackBounds, Start, Thread, warn};
use libc::{c_int, c_void, pthread_attr_t, pthread_t, stack_t};
use rustix::thread::futex;
use rustix::time::Timespec;

use super::fail;
use crate::{child_environment, process};

/// A C11 thread's returns an `int`, which comes back in the same register.
type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// A new thread that cannot get a CPU must not hold up its creator for good.
const LONGEST_START: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};
const NO_KEY: u32 = u32::MAX;

/// Its destructor runs however a thread ends.
static END_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// Its values. It waits one round of destructors, so that the program's own are measured.
const FIRST_ROUND: usize = 1;
const SECOND_ROUND: usize = 2;

/// What a new thread learns from its creator.
struct Handover {
    routine: usize,
    argument: usize,
    stack_bytes: usize,
    stand_in_meaning: SignalSet,
    start: Start,
}

impl Handover {
    fn leave_in(self, thread: &Thread) {
        let is_eager = usize::from(self.start == Start::Eager);
        let meaning = self.stand_in_meaning as usize;
        let words = [
            self.routine,
            self.argument,
            self.stack_bytes,
            meaning,
            is_eager,
        ];
        for (place, word) in thread.handover.iter().zip(words) {
            place.store(word, Relaxed);
        }
    }

    fn left_in(thread: &Thread) -> Self {
        let words = thread.handover.each_ref().map(|word| word.load(Relaxed));
        let [routine, argument, stack_bytes, meaning, is_eager] = words;
        Self {
            routine,
            argument,
            stack_bytes,
            stand_in_meaning: meaning as SignalSet,
            start: if is_eager != 0 {
                Start::Eager
            } else {
                Start::InStorm
            },
        }
    }
}

pub fn watch_for_ends() {
    let (mut key, destructor) = (0u32, end_thread as *const ());
    // SAFETY: `key` is live, and the destructor has the right signature.
    if unsafe { next!(pthread_key_create(&raw mut key, destructor) -> c_int) } == 0 {
        END_KEY.store(key, Relaxed);
    }
}

/// Measures the calling thread, and unblocks the sampling signal in it.
pub fn follow(
    thread: &'static Thread,
    stack: StackBounds,
    start: Start,
    blocked: &mut SignalsBlocked,
) {
    thread.begin(stack, start, blocked);
    blocked.mask_after = mask::adopt(mask::for_program(blocked.mask_after));
    set_end_key(FIRST_ROUND);
}

/// For a thread that libc has started for itself, on a stack of unknown size.
#[inline(never)]
pub fn follow_this_thread(function: usize) {
    if Local::get().thread().is_none() && Measurement::of_this_process().is_some() {
        let mut blocked = SignalsBlocked::begin();
        match Thread::reserve() {
            // With no creator to hold back, it opens no descriptor until it has run for a while.
            Some(thread) => {
                thread.start_function.store(function as u64, Relaxed);
                follow(thread, StackBounds::default(), Start::InStorm, &mut blocked);
            }
            None => warn_of_no_memory(),
        }
    }
}

fn set_end_key(round: usize) {
    // SAFETY: the value is never followed, and libc refuses a key that is not valid.
    unsafe { libc::pthread_setspecific(END_KEY.load(Relaxed), round as *const c_void) };
}

pub fn warn_of_no_memory() {
    let _blocked = SignalsBlocked::begin();
    let text = "a thread is not measured, to leave the program its memory (raise ulimit -v, \
                ulimit -d or vm.max_map_count)";
    warn(Problem::NoMemory, format_args!("{text}"));
}

unsafe extern "C" fn end_thread(round: *mut c_void) {
    if round.addr() == FIRST_ROUND {
        return set_end_key(SECOND_ROUND);
    }
    child_environment::release();
    if let Some(thread) = Local::get().thread().filter(|_| process::is_followed()) {
        thread.end(&SignalsBlocked::begin());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: *mut pthread_t,
    attributes: Option<&pthread_attr_t>,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: passed on as they came, or with a routine of ours and the argument that it takes.
    let create = |routine: Routine, argument: *mut c_void| unsafe {
        next!(pthread_create(id, attributes, routine, argument) -> c_int)
    };
    create_followed(attributes, routine, argument, create)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    id: *mut pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: as in `pthread_create`.
    let create = |routine: Routine, argument: *mut c_void| unsafe {
        next!(thrd_create(id, routine, argument) -> c_int)
    };
    create_followed(None, routine, argument, create)
}

/// `create` returns 0 for success.
fn create_followed(
    attributes: Option<&pthread_attr_t>,
    routine: Routine,
    argument: *mut c_void,
    create: impl Fn(Routine, *mut c_void) -> c_int,
) -> c_int {
    process::load();
    if Measurement::of_this_process().is_none() {
        return create(routine, argument);
    }
    // With its guard, and what libc allocates beside it.
    let give_way = || Thread::give_way(stack_bytes(attributes) as u64 + (1 << 20));
    let create_unmeasured = || {
        warn_of_no_memory();
        match create(routine, argument) {
            failed if failed != 0 && give_way() => create(routine, argument),
            result => result,
        }
    };
    let Some(thread) = Thread::reserve() else {
        return create_unmeasured();
    };
    let start = Start::of_next_thread(routine as usize as u64);
    if start == Start::Eager {
        Local::get()
            .thread()
            .inspect(|creator| creator.start_perf());
    }
    let handover = Handover {
        routine: routine as usize,
        argument: argument.expose_provenance(),
        stack_bytes: stack_bytes(attributes),
        stand_in_meaning: mask::meaning(),
        start,
    };
    handover.leave_in(thread);
    let starts = thread.starts.load(Relaxed);
    let result = create(run_thread, core::ptr::from_ref(thread).cast_mut().cast());
    if result != 0 {
        thread.release();
        return if give_way() {
            create_unmeasured()
        } else {
            result
        };
    }
    // The new thread has a descriptor open for a moment, which its creator must not trip over.
    let is_starting = || thread.starts.load(Acquire) == starts;
    let wait = || {
        futex::wait(
            &thread.starts,
            futex::Flags::PRIVATE,
            starts,
            Some(&LONGEST_START),
        )
    };
    while opens_descriptors(start) && is_starting() && wait() != Err(rustix::io::Errno::TIMEDOUT) {}
    0
}

fn opens_descriptors(start: Start) -> bool {
    start == Start::Eager || Measurement::has_counters()
}

fn stack_bytes(attributes: Option<&pthread_attr_t>) -> usize {
    let mut bytes = 0;
    // SAFETY: the pointers are live. Zeroed attributes are libc's defaults.
    unsafe {
        let defaults = core::mem::zeroed();
        let attributes = attributes.unwrap_or(&defaults);
        next!(pthread_attr_getstacksize(attributes, &raw mut bytes) -> c_int);
    }
    bytes
}

unsafe extern "C" fn run_thread(thread: *mut c_void) -> *mut c_void {
    // SAFETY: `create_followed` passed a `Thread`, in which it left the program's routine and the
    // argument for it.
    unsafe {
        let (routine, argument) = start_thread(&*thread.cast());
        core::mem::transmute::<usize, Routine>(routine)(argument as *mut c_void)
    }
}

/// Kept apart, so that `run_thread` ends in a jump and leaves no frame.
#[inline(never)]
fn start_thread(thread: &'static Thread) -> (usize, usize) {
    let mut blocked = SignalsBlocked::begin();
    let handover = Handover::left_in(thread);
    mask::set_meaning(handover.stand_in_meaning);
    // libc keeps a thread's descriptor just above its stack.
    // SAFETY: it takes nothing.
    let stack = StackBounds::new(unsafe { libc::pthread_self() }, handover.stack_bytes as u64);
    (thread.start_function).store(handover.routine as u64, Relaxed);
    follow(thread, stack, handover.start, &mut blocked);
    thread.starts.fetch_add(1, Release);
    if opens_descriptors(handover.start) {
        let _ = futex::wake(&thread.starts, futex::Flags::PRIVATE, i32::MAX as u32);
    }
    (handover.routine, handover.argument)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the pointers are null or valid, and `new` is copied before `old` is written.
    unsafe {
        let Some(thread) = Local::get()
            .thread()
            .filter(|_| new.is_null() || process::is_followed())
        else {
            return next!(sigaltstack(new, old) -> c_int);
        };
        match thread.set_signal_stack(new.as_ref().copied().as_ref()) {
            Ok(before) if !old.is_null() => old.write(before),
            Ok(_) => {}
            Err(errno) => return fail(errno.raw_os_error()),
        }
    }
    0
}
