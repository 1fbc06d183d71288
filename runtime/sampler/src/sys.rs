//! The raw system calls that rustix does not offer.

use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::Relaxed;

use libc::stack_t;
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::time::{ClockId, Timespec};

use crate::confinement;

/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call<const N: usize>(
    number: libc::c_long,
    arguments: [usize; N],
) -> Result<usize, Errno> {
    // SAFETY: the caller's promise.
    match unsafe { hprun_settings::syscall(number, arguments) } {
        error @ -4095..0 => Err(Errno::from_raw_os_error(-error as i32)),
        result => Ok(result as usize),
    }
}

pub(crate) fn address<T>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

pub fn pid() -> u32 {
    rustix::process::getpid().as_raw_pid() as u32
}

pub fn tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// The kernel's form of a set of signals, which is also the first word of libc's.
pub type SignalSet = u64;

pub const fn set_of(signal: i32) -> SignalSet {
    1 << (signal - 1)
}

/// Changes the thread's real mask as `sigprocmask` does, and returns the one before.
pub fn change_mask(how: i32, set: SignalSet) -> SignalSet {
    let mut old = 0;
    let arguments = [how as usize, address(&set), address(&raw mut old), 8];
    // SAFETY: both pointers are to 8 live bytes.
    let _ = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Keeps every handler out, the program's too, until it is dropped.
pub struct SignalsBlocked {
    pub mask_after: SignalSet,
}

impl SignalsBlocked {
    pub fn begin() -> Self {
        let mask_after = change_mask(libc::SIG_SETMASK, SignalSet::MAX);
        Self { mask_after }
    }

    /// The kernel has blocked them for our handler, and will unblock them.
    #[inline(always)]
    pub(crate) fn in_handler() -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { mask_after: 0 })
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, self.mask_after);
    }
}

pub fn pending_signals() -> SignalSet {
    let mut pending = 0;
    // SAFETY: the pointer is to 8 live bytes.
    let _ = unsafe { call(libc::SYS_rt_sigpending, [address(&raw mut pending), 8]) };
    pending
}

/// The part of a `siginfo_t` that the kernel keeps.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct SignalInfo {
    pub signal: i32,
    pub errno: i32,
    pub code: i32,
    pub padding: i32,
    /// The sender's pid and uid, a timer's id and overruns, or a descriptor's events.
    pub sender: [u32; 2],
    /// The value that was queued, or a descriptor.
    pub value: u64,
    pub rest: [u64; 2],
}

/// As large as a `siginfo_t`.
#[derive(Default)]
#[repr(C)]
struct WholeInfo(SignalInfo, [u64; 10]);

/// Takes one of `signals` if it is pending.
pub(crate) fn take_pending(signals: SignalSet) -> Option<SignalInfo> {
    let (mut info, no_wait) = (WholeInfo::default(), Timespec::default());
    let (set, place) = (address(&signals), address(&raw mut info));
    // SAFETY: each pointer is to a live value of the size that the kernel expects.
    let result = unsafe {
        call(
            libc::SYS_rt_sigtimedwait,
            [set, place, address(&no_wait), 8],
        )
    };
    result.ok().map(|_| info.0)
}

/// Sends a signal to a thread of this process. Only to itself may a thread send any `code`.
pub(crate) fn queue_signal(tid: u32, info: SignalInfo) {
    let whole = WholeInfo(info, [0; 10]);
    let (pid, signal) = (pid() as usize, info.signal as usize);
    let arguments = [pid, tid as usize, signal, address(&whole)];
    // SAFETY: the pointer is to a whole `siginfo_t`.
    let _ = unsafe { call(libc::SYS_rt_tgsigqueueinfo, arguments) };
}

/// Sets the thread's alternate signal stack, and returns the one before.
///
/// # Safety
/// The memory of `new` must stay free for signal frames until another stack replaces it.
pub(crate) unsafe fn swap_signal_stack(new: Option<&stack_t>) -> Result<stack_t, Errno> {
    let mut old = MaybeUninit::<stack_t>::uninit();
    let arguments = [new.map_or(0, |new| address(new)), address(old.as_mut_ptr())];
    // SAFETY: the pointers are null or live, and the kernel fills `old` if it succeeds. The rest
    // is the caller's promise.
    unsafe { call(libc::SYS_sigaltstack, arguments).map(|_| old.assume_init()) }
}

/// Whether 8 bytes can be read here. The kernel reads the set before it refuses the operation.
pub fn is_readable(address: u64) -> bool {
    let arguments = [usize::MAX, address as usize, 0, 8];
    // SAFETY: the call fails either way, and changes nothing.
    let result = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
    address != 0 && result == Err(Errno::INVAL)
}

pub(crate) fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    let arguments = [libc::PR_GET_NAME as usize, address(&raw mut name)];
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { call(libc::SYS_prctl, arguments) };
    name
}

/// Empty if it has been deleted.
pub fn working_directory(buffer: &mut [u8]) -> &[u8] {
    // SAFETY: the kernel writes no more than the buffer holds.
    let length = unsafe {
        call(
            libc::SYS_getcwd,
            [address(buffer.as_mut_ptr()), buffer.len()],
        )
    };
    &buffer[..length.map_or(0, |with_nul| with_nul - 1)]
}

/// Fresh zeroed pages, all of which will be used. One call costs less than a fault for each.
pub fn map_zeroed(bytes: usize) -> Option<NonNull<u8>> {
    map_anonymous(bytes, MapFlags::POPULATE)
}

/// Fresh zeroed pages, which take memory only when touched.
pub(crate) fn map_sparse(bytes: usize) -> Option<NonNull<u8>> {
    let pages = map_anonymous(bytes, MapFlags::NORESERVE)?;
    // SAFETY: the advice changes no contents.
    let _ = unsafe { mm::madvise(pages.as_ptr().cast(), bytes, Advice::LinuxNoHugepage) };
    Some(pages)
}

fn map_anonymous(bytes: usize, flags: MapFlags) -> Option<NonNull<u8>> {
    let (protection, flags) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | flags,
    );
    // SAFETY: the kernel picks an unused address, and unlocking changes no contents.
    unsafe {
        let pages = mm::mmap_anonymous(ptr::null_mut(), bytes, protection, flags).ok()?;
        // After `mlockall`, it would use up the program's allowance of locked memory.
        if !confinement::is_sandboxed() {
            let _ = mm::munlock(pages, bytes);
        }
        NonNull::new(pages.cast())
    }
}

/// # Safety
/// These pages are ours, and nothing uses them again.
pub unsafe fn unmap(pages: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { mm::munmap(pages.cast(), bytes) };
}

const NANOSECONDS: u64 = 1_000_000_000;

pub(crate) fn timespec(ns: u64) -> Timespec {
    Timespec {
        tv_sec: (ns / NANOSECONDS) as i64,
        tv_nsec: (ns % NANOSECONDS) as i64,
    }
}

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * NANOSECONDS + time.tv_nsec as u64
}

#[inline]
pub fn monotonic_ns() -> u64 {
    if hprun_profile::CYCLE_COUNTER_FAULTS.load(Relaxed) {
        return read_kernel_clock(libc::CLOCK_MONOTONIC as usize);
    }
    nanoseconds(rustix::time::clock_gettime(ClockId::Monotonic))
}

/// A thread's CPU clocks, by the kernel's numbers.
#[derive(Clone, Copy)]
pub(crate) enum CpuClock {
    /// User and system time, usually counted in ticks.
    Ticked = 0,
    /// The user part of that.
    User = 1,
    Exact = 2,
}

/// Stands for the calling thread where a tid is asked for.
pub(crate) const THIS_THREAD: u32 = 0;

impl CpuClock {
    pub fn id(self, tid: u32) -> usize {
        const PER_THREAD: isize = 4;
        (!(tid as isize) << 3 | PER_THREAD | self as isize) as usize
    }

    /// Zero for a thread that has ended.
    pub fn read(self, tid: u32) -> u64 {
        read_kernel_clock(self.id(tid))
    }
}

pub fn process_cpu_ns() -> u64 {
    read_kernel_clock(libc::CLOCK_PROCESS_CPUTIME_ID as usize)
}

#[inline]
fn read_kernel_clock(id: usize) -> u64 {
    let mut time = Timespec::default();
    // SAFETY: the pointer is to a live `timespec`.
    let _ = unsafe { call(libc::SYS_clock_gettime, [id, address(&raw mut time)]) };
    nanoseconds(time)
}

/// How often the calling thread has blocked.
pub(crate) fn voluntary_switches() -> u64 {
    usage(libc::RUSAGE_THREAD).ru_nvcsw as u64
}

pub(crate) fn max_rss_bytes() -> u64 {
    usage(libc::RUSAGE_THREAD).ru_maxrss as u64 * 1024
}

/// A thread's affinity mask, which is empty if it cannot be had.
pub(crate) fn allowed_cpus(tid: u32, buffer: &mut [u8]) -> &[u8] {
    let arguments = [tid as usize, buffer.len(), address(buffer.as_mut_ptr())];
    // SAFETY: the kernel writes no more than the buffer holds.
    let length = unsafe { call(libc::SYS_sched_getaffinity, arguments) };
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

/// The CPU time of the descendants that have ended and been waited for.
pub(crate) fn children_cpu_ns() -> u64 {
    let usage = usage(libc::RUSAGE_CHILDREN);
    let ns = |time: libc::timeval| time.tv_sec as u64 * NANOSECONDS + time.tv_usec as u64 * 1000;
    ns(usage.ru_utime) + ns(usage.ru_stime)
}

fn usage(whose: i32) -> libc::rusage {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    let arguments = [whose as usize, address(usage.as_mut_ptr())];
    // SAFETY: the pointer is to a live `rusage`, of which zeroes are a valid one.
    unsafe {
        let _ = call(libc::SYS_getrusage, arguments);
        usage.assume_init()
    }
}
