//! A perf event that signals one thread at each overflow.
//!
//! Its descriptor is closed as soon as its ring is mapped, since the program may close or reuse any
//! descriptor. The mapping keeps the event alive, and unmapping ends it.

use core::fmt;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hprun_settings::{Counter, Rate};
use rustix::fd::{AsRawFd, FromRawFd, OwnedFd};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::seccomp;
use crate::signal::SIGNAL;
use crate::sys::{self, address};

/// `perf_event_attr` in its second version, which every kernel that we run on takes.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period_or_frequency: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    breakpoint_type: u32,
    config1: u64,
    config2: u64,
}

const DISABLED: u64 = 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const FREQUENCY: u64 = 1 << 10;
const PRECISE_IP_SHIFT: u32 = 15;
const WATERMARK: u64 = 1 << 14;
const SAMPLE_IP: u64 = 1;
const SAMPLE_READ: u64 = 1 << 4;
const READ_TIME_ENABLED_AND_RUNNING: u64 = 3;
const FLAG_CLOSE_ON_EXEC: usize = 8;
const IOCTL_ENABLE: usize = 0x2400;

const RECORD_LOST: u32 = 2;
const RECORD_THROTTLE: u32 = 5;
const RECORD_UNTHROTTLE: u32 = 6;
const RECORD_SAMPLE: u32 = 9;
const BARE_SAMPLE_BYTES: u64 = 8;
/// Offsets in `perf_event_mmap_page`.
const HARDWARE_INDEX: usize = 8;
const COUNT: usize = 16;
const TIME_RUNNING: usize = 32;
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

const F_SETSIG: usize = 10;
const F_SETOWN_EX: usize = 15;
const F_OWNER_TID: u32 = 0;

pub(super) enum Record {
    Sample(Reading),
    /// So many samples did not fit in the ring.
    Lost(u64),
    Throttled,
    Unthrottled,
}

/// All zero unless the event was opened with readings.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Of the instruction that caused the overflow, as exactly as `precise_ip` asks.
    pub address: u64,
    pub count: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Seccomp,
    Open(Errno),
    Map(Errno),
}

impl Refusal {
    /// Whether every other thread would get the same answer.
    pub fn is_lasting(self) -> bool {
        !matches!(self, Self::Map(_) | Self::Open(Errno::MFILE | Errno::NFILE))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match *self {
            Self::Seccomp => "a seccomp filter may forbid it",
            Self::Map(Errno::PERM) => "no locked memory is left for its buffer; raise ulimit -l",
            Self::Map(Errno::NOMEM) => "its buffer cannot be mapped; raise ulimit -v",
            Self::Map(_) => "its buffer cannot be mapped",
            Self::Open(Errno::ACCESS | Errno::PERM) => "perf_event_paranoid or seccomp denies it",
            Self::Open(Errno::MFILE | Errno::NFILE) => "no descriptor is free; raise ulimit -n",
            Self::Open(Errno::NOSYS | Errno::NOENT) => "this system does not offer it",
            Self::Open(errno) => return write!(out, "errno {}", errno.raw_os_error()),
        })
    }
}

fn open_disabled(event: &Counter, rate: Rate, readings: bool) -> Result<OwnedFd, Refusal> {
    if !seccomp::is_perf_event_safe_to_try() {
        return Err(Refusal::Seccomp);
    }
    let attributes = attributes(event, rate, readings);
    let any = usize::MAX;
    let arguments = [address(&attributes), 0, any, any, FLAG_CLOSE_ON_EXEC];
    // SAFETY: the pointer is to live attributes, and nothing else owns the new descriptor.
    unsafe {
        let number = sys::call(libc::SYS_perf_event_open, arguments);
        Ok(OwnedFd::from_raw_fd(number.map_err(Refusal::Open)? as i32))
    }
}

pub fn has_perf_events() -> bool {
    open_disabled(&super::cpu_time::TASK_CLOCK, Rate::Period(1 << 30), false).is_ok()
}

/// A page of control fields and a page of records.
pub(super) struct Ring {
    pages: NonNull<u8>,
    page_bytes: usize,
}

impl Ring {
    /// Starts the event on the calling thread, `tid`. A `Period` is in the event's own unit.
    pub fn open(event: &Counter, rate: Rate, readings: bool, tid: u32) -> Result<Self, Refusal> {
        let file = open_disabled(event, rate, readings)?;
        let ring = Self::map(&file).map_err(Refusal::Map)?;
        start_signalling(&file, tid).map_err(Refusal::Open)?;
        Ok(ring)
    }

    fn map(file: &OwnedFd) -> Result<Self, Errno> {
        let page_bytes = rustix::param::page_size();
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        let anywhere = ptr::null_mut();
        // SAFETY: the kernel picks an unused address.
        let pages = unsafe {
            mm::mmap(
                anywhere,
                2 * page_bytes,
                protection,
                MapFlags::SHARED,
                file,
                0,
            )
        };
        let pages = NonNull::new(pages?.cast()).ok_or(Errno::NOMEM)?;
        Ok(Self { pages, page_bytes })
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        crate::arch::prefetch(self.word(DATA_HEAD));
    }

    pub fn has_records(&self) -> bool {
        self.word(DATA_HEAD).load(Acquire) != self.word(DATA_TAIL).load(Relaxed)
    }

    /// The count when the thread was last put on a CPU, unless part of it is in a register.
    pub fn count_at_switch(&self) -> Option<u64> {
        // The index is the upper half of its word.
        let is_in_register = self.word(HARDWARE_INDEX).load(Acquire) >> 32 != 0;
        (!is_in_register).then(|| self.word(COUNT).load(Relaxed))
    }

    /// The event's time on a counter, up to when it last left one.
    pub fn running_ns(&self) -> u64 {
        self.word(TIME_RUNNING).load(Relaxed)
    }

    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(Record)) {
        let head = self.word(DATA_HEAD).load(Acquire);
        let mut tail = self.word(DATA_TAIL).load(Relaxed);
        // Nothing else is this short, so the page of records need not be fetched.
        if head - tail == BARE_SAMPLE_BYTES {
            take(Record::Sample(Reading::default()));
            tail = head;
        }
        while tail < head {
            let field = |index: usize| {
                let offset = (tail as usize + 8 * index) & (self.page_bytes - 8);
                self.word(self.page_bytes + offset).load(Relaxed)
            };
            let (kind, bytes) = (field(0) as u32, field(0) >> 48);
            match kind {
                RECORD_SAMPLE if bytes == BARE_SAMPLE_BYTES => {
                    take(Record::Sample(Reading::default()))
                }
                RECORD_SAMPLE => take(Record::Sample(Reading {
                    address: field(1),
                    count: field(2),
                    enabled_ns: field(3),
                    running_ns: field(4),
                })),
                RECORD_LOST => take(Record::Lost(field(2))),
                RECORD_THROTTLE => take(Record::Throttled),
                RECORD_UNTHROTTLE => take(Record::Unthrottled),
                _ => {}
            }
            tail += bytes.max(8);
        }
        self.word(DATA_TAIL).store(head, Release);
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: every caller gives a multiple of 8 inside the two pages, which `self` keeps mapped.
        unsafe { self.pages.add(offset).cast().as_ref() }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: these are the pages that `map` made, and `self` is their only user.
        unsafe { sys::unmap(self.pages.as_ptr(), 2 * self.page_bytes) };
    }
}

fn attributes(event: &Counter, rate: Rate, readings: bool) -> Attributes {
    let (period_or_frequency, rate_flag) = match rate {
        Rate::Period(period) => (period, 0),
        Rate::Frequency(frequency) => (frequency, FREQUENCY),
    };
    let exclusions = u64::from(event.exclude_kernel) * (EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR);
    let precision = u64::from(event.precise_ip & 3) << PRECISE_IP_SHIFT;
    Attributes {
        kind: event.perf_type,
        size: size_of::<Attributes>() as u32,
        config: event.config,
        period_or_frequency,
        sample_type: u64::from(readings) * (SAMPLE_IP | SAMPLE_READ),
        read_format: u64::from(readings) * READ_TIME_ENABLED_AND_RUNNING,
        flags: DISABLED | WATERMARK | rate_flag | exclusions | precision,
        // Each overflow signals in any case. The ring's own wake-ups would only add to them.
        wakeup_events: u32::MAX,
        config1: event.config1,
        config2: event.config2,
        ..Attributes::default()
    }
}

fn start_signalling(file: &OwnedFd, tid: u32) -> Result<(), Errno> {
    let file = file.as_raw_fd() as usize;
    let owner = [F_OWNER_TID, tid];
    let asynchronous = libc::O_ASYNC as usize;
    // SAFETY: the only pointer is to `owner`, which is laid out as an `f_owner_ex`.
    unsafe {
        sys::call(libc::SYS_fcntl, [file, F_SETOWN_EX, address(&owner)])?;
        sys::call(libc::SYS_fcntl, [file, F_SETSIG, SIGNAL as usize])?;
        sys::call(
            libc::SYS_fcntl,
            [file, libc::F_SETFL as usize, asynchronous],
        )?;
        sys::call(libc::SYS_ioctl, [file, IOCTL_ENABLE, 0])?;
    }
    Ok(())
}
