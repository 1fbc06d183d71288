//! Where a thread may run, how long it waits for a CPU, and its process's peak memory.
//!
//! The handler refreshes these now and then, so that a process that is killed leaves them too.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{RunQueueSource, ThreadRecord};
use rustix::fs::{Mode, OFlags};

use super::recorder::{Recorder, increase};
use crate::sys::{self, CpuClock, THIS_THREAD};
use crate::{FILE, Text};

/// A thread that ends younger than this is not worth the system calls.
const LEAST_AGE_NS: u64 = 20_000_000;
/// Memory is checked this often, since running out of it is a common way to be killed.
const LOOK_INTERVAL_NS: u64 = 100_000_000;
/// An interval counts only if the thread never blocks in it, so these are short.
const SWITCHES_INTERVAL_NS: u64 = 4_000_000;
/// Files are read again after this part of the thread's age, and no later than this.
const AGE_PARTS: u64 = 16;
const LONGEST_READ_INTERVAL_NS: u64 = 2_000_000_000;
const MOST_CPUS: usize = 8192;

pub(super) struct Placement {
    next_look_ns: u64,
    next_read_ns: u64,
    started_ns: u64,
    is_first_thread: bool,
    has_schedstat: bool,
    /// Of the CPUs that were last recorded.
    cpus_hash: u64,
    /// `ru_maxrss` at the last look.
    max_rss_bytes: Option<u64>,
    clocks: Option<Clocks>,
}

#[derive(Clone, Copy)]
struct Clocks {
    wall_ns: u64,
    cpu_ns: u64,
    blocks: u64,
}

impl Placement {
    pub fn new(now_ns: u64, is_first_thread: bool) -> Self {
        Self {
            next_look_ns: now_ns + if is_first_thread { 0 } else { LEAST_AGE_NS },
            next_read_ns: 0,
            started_ns: now_ns,
            is_first_thread,
            has_schedstat: false,
            cpus_hash: 0,
            max_rss_bytes: None,
            clocks: None,
        }
    }

    /// For the end of a signal.
    #[inline]
    pub fn refresh(&mut self, recorder: &mut Recorder, now_ns: u64) {
        if now_ns >= self.next_look_ns {
            self.look(recorder, THIS_THREAD, now_ns);
        }
    }

    /// For the end of the thread, or of its process. `tid` may be `THIS_THREAD`.
    pub fn settle(&mut self, recorder: &mut Recorder, tid: u32, now_ns: u64) {
        if self.is_first_thread || now_ns >= self.started_ns + LEAST_AGE_NS {
            self.next_read_ns = 0;
            self.look(recorder, tid, now_ns);
        }
    }

    #[cold]
    fn look(&mut self, recorder: &mut Recorder, tid: u32, now_ns: u64) {
        self.next_look_ns = now_ns + LOOK_INTERVAL_NS;
        let Some(record) = recorder.record() else {
            return;
        };
        let age_ns = now_ns.saturating_sub(self.started_ns);
        let may_read = now_ns >= self.next_read_ns;
        if may_read {
            let interval_ns = age_ns / AGE_PARTS;
            self.next_read_ns =
                now_ns + interval_ns.clamp(LOOK_INTERVAL_NS, LONGEST_READ_INTERVAL_NS);
            self.record_cpus(recorder);
        }
        self.record_peak_memory(recorder.tid, may_read);
        if may_read && let Some(queued_ns) = read_schedstat(recorder.tid) {
            self.has_schedstat = true;
            record.run_queue_ns.store(queued_ns, Relaxed);
            record.set_run_queue_source(RunQueueSource::Schedstat);
        } else if !self.has_schedstat && tid == THIS_THREAD {
            self.next_look_ns = now_ns + SWITCHES_INTERVAL_NS;
            self.infer_run_queue(record);
        }
    }

    /// A thread that did not block was waiting for a CPU whenever it was not on one.
    fn infer_run_queue(&mut self, record: &ThreadRecord) {
        let now = Clocks {
            cpu_ns: CpuClock::Exact.read(THIS_THREAD),
            wall_ns: sys::monotonic_ns(),
            blocks: sys::voluntary_switches(),
        };
        if let Some(before) = self
            .clocks
            .replace(now)
            .filter(|it| it.blocks == now.blocks)
        {
            let ran_ns = now.cpu_ns.saturating_sub(before.cpu_ns);
            let queued_ns = now.wall_ns.saturating_sub(before.wall_ns + ran_ns);
            increase(&record.run_queue_ns, queued_ns);
            record.set_run_queue_source(RunQueueSource::Switches);
        }
    }

    fn record_cpus(&mut self, recorder: &mut Recorder) {
        let mut mask = [0; MOST_CPUS / 8];
        let mask = sys::allowed_cpus(recorder.tid, &mut mask);
        let length = mask
            .iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |last| last + 1);
        let mask = &mask[..length];
        let hash = hprun_settings::StableHash::default().with(mask).value();
        let mut add = || {
            recorder
                .writer()
                .is_some_and(|it| it.add_cpus(mask).is_ok())
        };
        if !mask.is_empty() && hash != self.cpus_hash && add() {
            self.cpus_hash = hash;
        }
    }

    /// `ru_maxrss` is cheap, but starts at the peak of the program that called exec, which may be
    /// a large parent's copy. So it serves only once it has been seen to grow.
    fn record_peak_memory(&mut self, tid: u32, may_read: bool) {
        let Some(header) = FILE.header() else {
            return;
        };
        let max_rss_bytes = sys::max_rss_bytes();
        let before = self.max_rss_bytes.replace(max_rss_bytes);
        let peak_bytes = if before.is_some_and(|before| max_rss_bytes > before) {
            Some(max_rss_bytes)
        } else if may_read && max_rss_bytes > header.peak_rss_bytes.load(Relaxed) {
            read_high_water_mark(tid)
        } else {
            None
        };
        (header.peak_rss_bytes).fetch_max(peak_bytes.unwrap_or(0), Relaxed);
    }
}

/// The file holds CPU time, run-queue time and the number of turns on a CPU. A kernel that does
/// not count them has no such file, or gives zeros.
fn read_schedstat(tid: u32) -> Option<u64> {
    let mut buffer = [0; 64];
    let text = read_task_file(tid, "schedstat", &mut buffer)?;
    let mut numbers = text.split(|byte| *byte == b' ').map(first_number);
    let (queued_ns, turns) = (numbers.nth(1)??, numbers.next()??);
    (turns != 0).then_some(queued_ns)
}

fn read_high_water_mark(tid: u32) -> Option<u64> {
    let mut buffer = [0; 4096];
    let text = read_task_file(tid, "status", &mut buffer)?;
    let mut lines = text.split(|byte| *byte == b'\n');
    let line = lines.find(|line| line.starts_with(b"VmHWM:") && line.ends_with(b"kB"))?;
    Some(first_number(line)? * 1024)
}

fn first_number(text: &[u8]) -> Option<u64> {
    let mut words = text.split(|byte| !byte.is_ascii_digit());
    let digits = words.find(|word| !word.is_empty())?;
    str::from_utf8(digits).ok()?.parse().ok()
}

pub(super) fn read_task_file<'b>(tid: u32, name: &str, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    let path = Text::<48>::of(b"", format_args!("/proc/self/task/{tid}/{name}"));
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(path.as_c_str(), flags, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut *buffer).ok()?;
    buffer.get(..length)
}
