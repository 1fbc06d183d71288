//! Samples a running thread from outside, with a perf event that sends it no signal.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use hprun_settings::{Counter, Rate};
use hprun_unwind::Registers;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings as perf;

use crate::arch;
use crate::memory::page_bytes;
use crate::target::clock_ns;

/// The most that a sample has room for.
pub(crate) const MOST_STACK_BYTES: usize = 63 << 10;
/// Room for five samples. It is locked memory, of which a user has little.
const SMALL_RING: Ring = Ring {
    bytes: 128 << 10,
    stack_bytes: 24 << 10,
    wakes_at_once: false,
};
const REGISTER_COUNT: usize = arch::PERF_REGISTERS.count_ones() as usize;

pub struct Sample {
    pub registers: Registers,
    /// The memory from the stack pointer on.
    pub stack: Vec<u8>,
    /// Every integer register.
    pub(crate) values: [u64; REGISTER_COUNT],
    /// By the wall clock.
    pub(crate) time_ns: u64,
    /// The event's count so far.
    pub(crate) count: u64,
    /// Since the sample before, the thread has mapped code, or the ring has been full.
    pub(crate) follows_new_code: bool,
    pub(crate) follows_loss: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Ring {
    /// A power of two.
    pub bytes: usize,
    pub stack_bytes: u32,
    /// The descriptor is ready after each sample, and not only when the ring is half full.
    pub wakes_at_once: bool,
}

pub(crate) struct Count {
    pub value: u64,
    /// The counter had to take turns with others.
    pub is_partial: bool,
}

/// Counts nanoseconds on a CPU, in the kernel too, whether or not it is sampled there.
pub(crate) fn task_clock(exclude_kernel: bool) -> Counter {
    Counter {
        perf_type: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        exclude_kernel,
        ..Counter::default()
    }
}

/// Samples one thread until it is dropped.
pub struct Sampler {
    event: File,
    /// A page of control, and then the ring.
    mapping: MmapRaw,
    ring_bytes: usize,
    /// When the monotonic clock began, by the wall clock.
    epoch_ns: u64,
    has_new_code: bool,
    has_lost: bool,
}

impl Sampler {
    /// Starts to take a sample for each `period_ns` that the thread runs in user mode.
    pub fn open(tid: u32, period_ns: u64) -> io::Result<Self> {
        Self::of_counter(tid, &task_clock(true), Rate::Period(period_ns), SMALL_RING)
    }

    /// A period is in the counter's own unit.
    pub(crate) fn of_counter(
        tid: u32,
        counter: &Counter,
        rate: Rate,
        ring: Ring,
    ) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: counter.perf_type,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: counter.config,
            sample_type: (perf::PERF_SAMPLE_TIME
                | perf::PERF_SAMPLE_READ
                | perf::PERF_SAMPLE_REGS_USER
                | perf::PERF_SAMPLE_STACK_USER)
                .into(),
            read_format: (perf::PERF_FORMAT_TOTAL_TIME_ENABLED
                | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
                .into(),
            sample_regs_user: arch::PERF_REGISTERS,
            sample_stack_user: ring.stack_bytes,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        let (Rate::Period(amount) | Rate::Frequency(amount)) = rate;
        attributes.__bindgen_anon_1.sample_period = amount;
        attributes.__bindgen_anon_2.wakeup_events = ring.wakes_at_once.into();
        attributes.__bindgen_anon_3.config1 = counter.config1;
        attributes.__bindgen_anon_4.config2 = counter.config2;
        attributes.set_freq(matches!(rate, Rate::Frequency(_)).into());
        attributes.set_precise_ip(counter.precise_ip.into());
        attributes.set_use_clockid(1);
        attributes.set_mmap(1);
        attributes.set_exclude_kernel(counter.exclude_kernel.into());
        attributes.set_exclude_hv(1);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised and state their own size.
        let descriptor = unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, tid as i32, -1, -1, flags)
        };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just given us this descriptor.
        let event = unsafe { File::from_raw_fd(descriptor) };
        let length = page_bytes() as usize + ring.bytes;
        let monotonic_ns = clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0);
        Ok(Self {
            epoch_ns: hprun_profile::wall_clock_ns().saturating_sub(monotonic_ns),
            mapping: MmapOptions::new().len(length).map_raw(&event)?,
            event,
            ring_bytes: ring.bytes,
            has_new_code: false,
            has_lost: false,
        })
    }

    /// It hangs up when the thread ends.
    pub(crate) fn descriptor(&self) -> RawFd {
        self.event.as_raw_fd()
    }

    /// It can still be read when the thread has ended.
    pub(crate) fn count(&self) -> Count {
        let mut words = [[0; 8]; 3];
        let _ = (&self.event).read_exact(words.as_flattened_mut());
        let [value, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
        Count {
            value,
            is_partial: running_ns < enabled_ns - enabled_ns / 100,
        }
    }

    /// The oldest sample that has not been taken. While the ring is full, new ones are lost.
    pub fn take(&mut self) -> Option<Sample> {
        let control = self
            .mapping
            .as_mut_ptr()
            .cast::<perf::perf_event_mmap_page>();
        // SAFETY: the mapping starts with this structure, and the kernel treats these as atomic.
        let [head, tail] = unsafe {
            [&raw mut (*control).data_head, &raw mut (*control).data_tail]
                .map(|field| AtomicU64::from_ptr(field))
        };
        loop {
            let start = tail.load(Ordering::Relaxed);
            if start == head.load(Ordering::Acquire) {
                return None;
            }
            let [header] = self.words(start);
            let (kind, size) = (header as u32, header >> 48);
            let sample = (kind == perf::PERF_RECORD_SAMPLE).then(|| self.sample(start + 8));
            tail.store(start + size, Ordering::Release);
            self.has_new_code |= kind == perf::PERF_RECORD_MMAP;
            self.has_lost |= kind == perf::PERF_RECORD_LOST;
            if let Some(Some(sample)) = sample {
                (self.has_new_code, self.has_lost) = (false, false);
                return Some(sample);
            }
        }
    }

    /// The time, the count with its two times, the ABI, the registers, the room for the stack, that
    /// room, and how much of it is filled.
    fn sample(&self, position: u64) -> Option<Sample> {
        let [time_ns, count] = self.words(position);
        let position = position + 32;
        if self.words(position) != [u64::from(perf::PERF_SAMPLE_REGS_ABI_64)] {
            return None;
        }
        let values = self.words(position + 8);
        let stack = position + 8 * (REGISTER_COUNT as u64 + 2);
        let [room] = self.words(stack - 8);
        let [filled] = if room > 0 {
            self.words(stack + room)
        } else {
            [0]
        };
        Some(Sample {
            registers: arch::from_perf(&values)?,
            stack: self.bytes(stack, filled.min(room) as usize).concat(),
            values,
            time_ns: self.epoch_ns + time_ns,
            count,
            follows_new_code: self.has_new_code,
            follows_loss: self.has_lost,
        })
    }

    /// A part of a record, before and after the ring's end.
    fn bytes(&self, position: u64, length: usize) -> [&[u8]; 2] {
        let ring = (self.mapping.as_ptr()).wrapping_add(self.mapping.len() - self.ring_bytes);
        let (start, length) = (
            position as usize % self.ring_bytes,
            length.min(self.ring_bytes),
        );
        let first = length.min(self.ring_bytes - start);
        // SAFETY: both are in the ring, and before its head, where the kernel no longer writes.
        [(start, first), (0, length - first)]
            .map(|(offset, length)| unsafe { std::slice::from_raw_parts(ring.add(offset), length) })
    }

    /// Words are aligned, so none lies across the ring's end.
    fn words<const COUNT: usize>(&self, position: u64) -> [u64; COUNT] {
        std::array::from_fn(|index| {
            let [word, _] = self.bytes(position + 8 * index as u64, 8);
            word.try_into().map_or(0, u64::from_ne_bytes)
        })
    }
}
