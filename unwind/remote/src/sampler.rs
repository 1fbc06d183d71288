//! Samples a running thread from outside, with a perf event that sends it no signal.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use hprun_unwind::Registers;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings as perf;

use crate::arch;
use crate::memory::page_bytes;

const STACK_BYTES: u32 = 24 << 10;
/// Room for five samples. It is locked memory, of which a user has little.
const RING_BYTES: usize = 128 << 10;
const REGISTER_COUNT: usize = arch::PERF_REGISTERS.count_ones() as usize;

pub struct Sample {
    pub registers: Registers,
    /// The memory from the stack pointer on.
    pub stack: Vec<u8>,
    /// Every integer register.
    pub(crate) values: [u64; REGISTER_COUNT],
}

/// Samples one thread until it is dropped. The event lives on through the mapping of its ring.
pub struct Sampler(MmapRaw);

impl Sampler {
    /// Starts to take a sample for each `period_ns` that the thread runs in user mode.
    pub fn open(tid: u32, period_ns: u64) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
            sample_type: (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER).into(),
            sample_regs_user: arch::PERF_REGISTERS,
            sample_stack_user: STACK_BYTES,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = period_ns;
        attributes.set_exclude_kernel(1);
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
        let length = page_bytes() as usize + RING_BYTES;
        MmapOptions::new().len(length).map_raw(&event).map(Self)
    }

    /// The oldest sample that has not been taken. While the ring is full, new ones are lost.
    pub fn take(&mut self) -> Option<Sample> {
        let control = self.0.as_mut_ptr().cast::<perf::perf_event_mmap_page>();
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
            if let Some(Some(sample)) = sample {
                return Some(sample);
            }
        }
    }

    /// The ABI, the registers, the room for the stack, that room, and how much of it is filled.
    fn sample(&self, position: u64) -> Option<Sample> {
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
        let offsets = (0..filled.min(room) / 8).map(|index| stack + 8 * index);
        Some(Sample {
            registers: arch::from_perf(&values)?,
            stack: offsets
                .flat_map(|it| self.words::<1>(it)[0].to_ne_bytes())
                .collect(),
            values,
        })
    }

    fn words<const COUNT: usize>(&self, position: u64) -> [u64; COUNT] {
        let ring = self
            .0
            .as_ptr()
            .wrapping_add(self.0.len() - RING_BYTES)
            .cast::<u64>();
        let index = |offset| (position as usize / 8 + offset) % (RING_BYTES / 8);
        // SAFETY: the word is in the ring, and before its head, where the kernel no longer writes.
        std::array::from_fn(|offset| unsafe { ring.add(index(offset)).read() })
    }
}
