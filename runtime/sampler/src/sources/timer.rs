//! A POSIX timer on the thread's CPU clock. The kernel looks at it once a tick.

use rustix::io::Errno;

use crate::arch::FIRST_KERNEL_WITH_HARMLESS_TIMERS;
use crate::signal::{OUR_VALUE, SIGNAL};
use crate::sys::{self, CpuClock, THIS_THREAD, address};

pub(super) const LONGEST_TICK_NS: u64 = 10_000_000;

pub(super) struct Timer(i32);

/// The kernel's `sigevent`.
#[repr(C)]
struct Notification {
    value: u64,
    signal: i32,
    kind: i32,
    tid: u32,
    padding: [u32; 11],
}

impl Timer {
    /// Signals the calling thread, `tid`, after `first_ns` and then once a period.
    pub fn start(clock: CpuClock, tid: u32, first_ns: u64, period_ns: u64) -> Result<Self, Errno> {
        let notification = Notification {
            value: OUR_VALUE,
            signal: SIGNAL,
            kind: libc::SIGEV_THREAD_ID,
            tid,
            padding: [0; 11],
        };
        let mut id = 0;
        let arguments = [
            clock.id(THIS_THREAD),
            address(&notification),
            address(&raw mut id),
        ];
        // SAFETY: both pointers are to live values of the kernel's types.
        unsafe { sys::call(libc::SYS_timer_create, arguments)? };
        let timer = Self(id);
        timer.set(first_ns, period_ns)?;
        Ok(timer)
    }

    pub fn set(&self, first_ns: u64, period_ns: u64) -> Result<(), Errno> {
        let times = [sys::timespec(period_ns), sys::timespec(first_ns)];
        let arguments = [self.0 as usize, 0, address(&times), 0];
        // SAFETY: `times` is laid out as an `itimerspec`.
        unsafe { sys::call(libc::SYS_timer_settime, arguments).map(drop) }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and the call takes no pointer.
        let _ = unsafe { sys::call(libc::SYS_timer_delete, [self.0 as usize]) };
    }
}

/// The clock of the calling thread that a timer may run on without harm.
pub(super) fn harmless_clock(is_harmless_in_system_calls: bool) -> CpuClock {
    match is_harmless_in_system_calls {
        true => CpuClock::Exact,
        false => CpuClock::User,
    }
}

/// The time between two of the kernel's ticks.
pub(super) fn tick_ns() -> u64 {
    let resolution = rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse);
    (resolution.tv_nsec as u64).clamp(500_000, LONGEST_TICK_NS)
}

/// Older kernels signal from the tick itself, which interrupts a system call that is running.
/// There only a timer on user time is harmless.
pub(super) fn is_harmless_in_system_calls() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_str().unwrap_or_default();
    let mut numbers = release.split(['.', '-']).map(|part| part.parse().ok());
    let mut next = || numbers.next().flatten().unwrap_or(0);
    (next(), next()) >= FIRST_KERNEL_WITH_HARMLESS_TIMERS
}
