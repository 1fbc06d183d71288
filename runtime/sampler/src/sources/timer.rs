//! A POSIX timer on the thread's CPU clock. The kernel looks at it once a tick.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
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
        if matches!(clock, CpuClock::User) && has_tickless_cores() {
            return Err(Errno::NOTSUP);
        }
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
    is_harmless_in(system.release().to_str().unwrap_or_default())
}

fn is_harmless_in(release: &str) -> bool {
    let mut numbers = release.split(['.', '-']).map(|part| part.parse().ok());
    let mut next = || numbers.next().flatten().unwrap_or(0);
    let version = (next(), next());
    // Red Hat has carried the change back to its 5.14.
    let is_rhel_9 = version == (5, 14) && release.split('.').any(|part| part.starts_with("el9"));
    version >= FIRST_KERNEL_WITH_HARMLESS_TIMERS || is_rhel_9
}

/// Why a thread has no timer.
pub(super) fn why_none() -> &'static str {
    match !is_harmless_in_system_calls() && has_tickless_cores() {
        true => "on this kernel it would interrupt system calls on the nohz_full cores",
        false => "raise ulimit -i",
    }
}

/// On a `nohz_full` core user time grows between ticks, so a tick inside a system call can be the
/// first to find that a timer on it has expired.
#[inline(never)]
fn has_tickless_cores() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let (path, mut list) = (c"/sys/devices/system/cpu/nohz_full", [0; 32]);
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let _ = file.and_then(|file| rustix::io::read(file, &mut list));
        // With none, it is empty or says "(null)".
        ANSWER.store(list.iter().any(u8::is_ascii_digit).into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

#[cfg(test)]
mod tests {
    use super::is_harmless_in;

    #[test]
    fn the_release_tells_whether_timers_wait_for_the_return_to_user_mode() {
        for release in ["6.1.0-50-arm64", "5.14.0-427.13.1.el9_4.aarch64+64k"] {
            assert!(is_harmless_in(release), "{release}");
        }
        for release in ["4.18.0-553.el8_10.aarch64", "3.10.0-1160.el7.x86_64", ""] {
            assert!(!is_harmless_in(release), "{release}");
        }
        let of_suse = is_harmless_in("5.14.21-150500.55.7-default");
        assert_eq!(of_suse, cfg!(target_arch = "x86_64"));
    }
}
