//! A measured thread: its stacks, its life, and the lock under which its state is used.

mod allowance;
mod brief;
mod budget;
mod callers;
mod calls;
mod counting;
mod giving_way;
mod guard;
mod handler_time;
mod hooks;
mod known_paths;
mod node_table;
mod overflow;
mod placement;
mod pool;
mod quiet;
mod recorder;
mod sampling;
mod signal_stack;
mod size_limit;
mod thinning;
mod tree;
mod unfollowed;
mod waiting;

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use hprun_profile::Location;
use rustix::io::Errno;

use crate::openmp::{Member, Stack};
use crate::sources::Source;
use crate::sys::{self, CpuClock, SignalsBlocked, THIS_THREAD};
use crate::{FILE, Local, Measurement, StackBounds, arch, confinement};
pub(crate) use allowance::resident_bytes;
use calls::Calls;
use guard::Guard;
pub(crate) use overflow::forget_overflow_thread;
use recorder::{Recorder, Workspace};
use sampling::{Ending, Sampling};
use signal_stack::SignalStack;
pub(crate) use size_limit::tell_of_size_limit;
pub use unfollowed::unfollowed_percent;

const WORK_STACK_BYTES: usize = 194 << 10;
/// A program that has ended this many threads, each after less CPU time than this, makes them in
/// storms. Its next threads are set up only as far as they turn out to need.
const STORM_THREADS: u32 = 32;
const BRIEF_THREAD_NS: u64 = 2_000_000;

static BRIEF_THREADS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The thread that a process or a fork's child starts with.
    First,
    /// It opens its perf event at once.
    Eager,
    InStorm,
}

/// All-zero bytes are a valid one that is not in use.
#[repr(C)]
pub struct Thread {
    signal_stack_guard: Guard,
    pub(crate) signal_stack: SignalStack,
    work_stack_guard: Guard,
    /// The handler's own stack. Its top shares a page with the state that follows.
    work_stack: WorkStack,
    is_busy: AtomicBool,
    /// Zero unless a thread is being measured, and only then is `sampling` initialised.
    tid: AtomicU32,
    sampling: UnsafeCell<MaybeUninit<Sampling>>,
    /// A hint that the program lets this thread take the sampling signal.
    pub(crate) accepts_signal: AtomicBool,
    /// What the creator hands to a new thread, and how many threads have picked that up.
    pub handover: [AtomicUsize; 5],
    pub starts: AtomicU32,
    /// Time that no sample stands for is shown under this function.
    pub start_function: AtomicU64,
    /// Most of `workspace` has been unmapped.
    has_given_way: AtomicBool,
    links: pool::Links,
    counting: counting::LazyCounting,
    calls: Calls,
    workspace: UnsafeCell<Workspace>,
}

#[repr(C, align(64))]
struct WorkStack(UnsafeCell<[u8; WORK_STACK_BYTES]>);

// SAFETY: `sampling`, `workspace` and `work_stack` are used only under `is_busy`, and
// `signal_stack` only by the thread itself.
unsafe impl Sync for Thread {}

impl Start {
    pub fn of_next_thread(start_function: u64) -> Self {
        match is_storm() && !brief::wants_perf(start_function) {
            true => Self::InStorm,
            false => Self::Eager,
        }
    }
}

fn is_storm() -> bool {
    BRIEF_THREADS.load(Relaxed) >= STORM_THREADS
}

impl Thread {
    /// Memory for a thread that is about to start.
    pub fn reserve() -> Option<&'static Self> {
        pool::take()
    }

    /// Returns one that was reserved and not begun.
    pub fn release(&'static self) {
        pool::give_back(self);
    }

    /// Runs `action` on the work stack, for code that needs more room than the thread may have.
    /// Returns `None` if another thread is settling this one.
    #[inline(always)]
    pub fn on_work_stack<T, F: FnOnce() -> T>(&self, _: &SignalsBlocked, action: F) -> Option<T> {
        struct Call<T, F>(ManuallyDrop<F>, MaybeUninit<T>);
        unsafe extern "C" fn run<T, F: FnOnce() -> T>(call: *mut c_void) {
            // SAFETY: this is the `Call` below, whose action is taken once.
            let (action, result) = unsafe {
                let Call(action, result) = &mut *call.cast::<Call<T, F>>();
                (ManuallyDrop::take(action), result)
            };
            result.write(action());
        }
        if self.is_busy.swap(true, Acquire) {
            return None;
        }
        let mut call = Call(ManuallyDrop::new(action), MaybeUninit::uninit());
        let top = self.work_stack.0.get().wrapping_add(1).cast();
        // SAFETY: `is_busy` makes the stack ours, no handler can start on it, and the function
        // leaves its result in `call`.
        let result = unsafe {
            arch::call_on_stack((&raw mut call).cast(), run::<T, F>, top);
            call.1.assume_init()
        };
        self.is_busy.store(false, Release);
        Some(result)
    }

    #[inline(always)]
    fn with_sampling<T>(
        &self,
        blocked: &SignalsBlocked,
        action: impl FnOnce(&mut Sampling) -> T,
    ) -> Option<T> {
        // SAFETY: `is_busy` is held, and `tid` says that `begin` has filled it.
        let sampling = || unsafe { (*self.sampling.get()).assume_init_mut() };
        let is_measured = || self.tid.load(Relaxed) != 0;
        self.on_work_stack(blocked, || is_measured().then(|| action(sampling())))?
    }

    /// Starts to measure the calling thread.
    pub fn begin(&'static self, bounds: StackBounds, start: Start, blocked: &SignalsBlocked) {
        let Some(measurement) = Measurement::current() else {
            return self.release();
        };
        let tid = sys::tid();
        let begun = self.on_work_stack(blocked, || {
            // SAFETY: `is_busy` is held, and the last `Sampling` to borrow the workspace is gone.
            let (workspace, place) =
                unsafe { (&mut *self.workspace.get(), &mut *self.sampling.get()) };
            // SAFETY: `is_busy` is held.
            unsafe { self.counting.clear() };
            let recorder = Recorder::new(measurement, workspace, bounds, tid, &self.start_function);
            let sampling = place.write(Sampling::new(recorder, start, &self.calls));
            if !is_storm() {
                sampling.recorder.list_thread();
            }
            self.signal_stack.install();
            sampling.arm();
            match start {
                Start::First => sampling.start_perf_if_crowded(),
                Start::Eager => sampling.start_perf(),
                Start::InStorm => {}
            }
            sampling.start();
            self.tid.store(tid, Relaxed);
        });
        if let Some(header) = begun.and(FILE.header()) {
            Local::get().set_thread(Some(self));
            header.threads_started.fetch_add(1, Relaxed);
        }
    }

    /// Stops measuring the calling thread, which this is.
    pub fn end(&'static self, blocked: &SignalsBlocked) {
        Local::get().set_thread(None);
        self.accepts_signal.store(false, Relaxed);
        self.signal_stack.remove();
        if !self.has_given_way.load(Relaxed) {
            unfollowed::end_thread();
        }
        let ended = self.with_sampling(blocked, |sampling| {
            if sampling.settle(THIS_THREAD, Ending::Thread) < BRIEF_THREAD_NS {
                let count = |count| (count < STORM_THREADS).then_some(count + 1);
                let _ = BRIEF_THREADS.fetch_update(Relaxed, Relaxed, count);
            }
            if let Some(record) = sampling.recorder.record() {
                let now_ns = sampling.recorder.measurement.now_ns();
                record.ended_ns.store(now_ns, Relaxed);
            }
            sampling.disarm();
            self.tid.store(0, Relaxed);
        });
        Member::leave();
        if ended.is_some() {
            self.release();
        }
    }

    #[inline(always)]
    pub(crate) fn take_sample(&self, context: &libc::ucontext_t, source: Source) {
        if Measurement::current().is_some() {
            self.with_sampling(&SignalsBlocked::in_handler(), |it| {
                it.take_sample(context, source)
            });
        }
    }

    /// Opens the calling thread's perf event now, while no other thread can race for descriptors.
    pub fn start_perf(&self) {
        if confinement::dispatch_selector().is_null() {
            self.with_sampling(&SignalsBlocked::begin(), Sampling::start_perf);
        }
    }

    /// For the calling thread, which this is, with its tid.
    pub(crate) fn describe_stack(&self) -> Option<(u32, Stack)> {
        self.with_sampling(&SignalsBlocked::begin(), |it| {
            let stack = Stack {
                bounds: it.recorder.bounds,
                start_function: self.start_function.load(Relaxed),
                // SAFETY: it only reads the thread pointer.
                pthread: unsafe { libc::pthread_self() },
            };
            (it.recorder.tid, stack)
        })
    }

    pub(crate) fn has_records(&self, blocked: &SignalsBlocked) -> bool {
        self.with_sampling(blocked, |it| it.has_records())
            .unwrap_or(true)
    }

    /// Stops or restarts the signals of the calling thread, which this is.
    pub(crate) fn set_armed(&self, is_armed: bool, blocked: &SignalsBlocked) {
        self.with_sampling(blocked, |it| {
            it.disarm();
            if is_armed && confinement::dispatch_selector().is_null() {
                it.arm();
            }
        });
    }

    /// Stops the signals of every thread, and waits for any sample that is being taken.
    pub fn disarm_all(blocked: &SignalsBlocked) {
        for thread in pool::all() {
            while thread.tid.load(Relaxed) != 0
                && thread.with_sampling(blocked, Sampling::disarm).is_none()
            {
                rustix::thread::sched_yield();
            }
        }
    }

    pub fn set_signal_stack(&self, new: Option<&libc::stack_t>) -> Result<libc::stack_t, Errno> {
        let _blocked = SignalsBlocked::begin();
        self.signal_stack.set_for_program(new)
    }

    /// Charges every thread's time since its last signal, as the process ends or calls exec.
    pub fn settle_all(blocked: &SignalsBlocked) {
        let own = Local::get().thread();
        let settle = |thread: &Thread| {
            let tid = match thread.tid.load(Relaxed) {
                0 => return 0,
                _ if own.is_some_and(|own| ptr::eq(own, thread)) => THIS_THREAD,
                tid => tid,
            };
            let clock_ns = thread.with_sampling(blocked, |it| it.settle(tid, Ending::Process));
            clock_ns.unwrap_or_else(|| CpuClock::Exact.read(tid))
        };
        let Some(rest) = unfollowed::settle(|| pool::all().map(settle).sum()) else {
            return;
        };
        // The caller may be a thread that is not measured.
        let mut threads = own.into_iter().chain(pool::all());
        let charge = |it: &mut Sampling| {
            it.charge_unfollowed(Location::StartAndExit, rest.start_and_exit_ns);
            it.charge_unfollowed(Location::Unsampled, rest.unseen_threads_ns);
        };
        threads.any(|thread| thread.with_sampling(blocked, charge).is_some());
    }

    /// The tid of another thread that may take the sampling signal for the program.
    pub(crate) fn one_that_accepts_signal() -> Option<u32> {
        let accepting = pool::all().filter(|thread| thread.accepts_signal.load(Relaxed));
        accepting
            .map(|thread| thread.tid.load(Relaxed))
            .find(|tid| *tid != 0)
    }

    /// Forgets the parent's threads, whose timers and rings the child does not have. Returns the
    /// bounds of the calling thread's stack, if it was measured.
    ///
    /// # Safety
    /// The caller is the only thread of a fork's child.
    pub unsafe fn reset_after_fork(blocked: &SignalsBlocked) -> Option<StackBounds> {
        let own = Local::get().thread();
        Local::get().set_thread(None);
        let bounds = own.and_then(|own| own.with_sampling(blocked, |it| it.recorder.bounds));
        own.inspect(|own| own.signal_stack.remove());
        BRIEF_THREADS.store(0, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { brief::reset_after_fork() };
        Member::reset_after_fork();
        pool::reset_after_fork();
        let is_own = |thread| own.is_some_and(|own| ptr::eq(own, thread));
        // The caller's goes back last, and so is taken next: it may be running on that memory.
        for thread in pool::all().filter(|thread| !is_own(*thread)).chain(own) {
            thread.accepts_signal.store(false, Relaxed);
            thread.tid.store(0, Relaxed);
            // One that was busy may be half changed, and is never used again.
            if !thread.is_busy.load(Relaxed) && !thread.has_given_way.load(Relaxed) {
                thread.release();
            }
        }
        bounds
    }
}
