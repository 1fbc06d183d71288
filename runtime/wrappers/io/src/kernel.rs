//! The kernel's own count of the bytes that the process has read and written, to check ours against.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use hprun_wrappers::runtime::{self, Cell, Metric, Path, Unit};
use rustix::fs::{Mode, OFlags};

static METRICS: [Metric; 3] = [
    Metric::auxiliary("IO.kernel_read", Unit::Bytes),
    Metric::auxiliary("IO.kernel_written", Unit::Bytes),
    Metric::auxiliary("IO.kernel_checks", Unit::Events),
];

static CELLS: AtomicPtr<[Cell; 3]> = AtomicPtr::new(core::ptr::null_mut());
static AT_START: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub fn begin() {
    let cells = counters().and_then(|counters| {
        (AT_START.iter().zip(counters)).for_each(|(kept, bytes)| kept.store(bytes, Relaxed));
        runtime::cells(&METRICS, Path::None, None)
    });
    let cells = cells.map_or(core::ptr::null(), core::ptr::from_ref);
    CELLS.store(cells.cast_mut(), Relaxed);
}

pub fn end() {
    // SAFETY: it is null, or what `begin` was given for this profile.
    let cells = unsafe { CELLS.load(Relaxed).as_ref() };
    if let Some(([bytes @ .., checks], counters)) = cells.zip(counters()) {
        for ((cell, now), start) in bytes.iter().zip(counters).zip(&AT_START) {
            cell.set(now.saturating_sub(start.load(Relaxed)));
        }
        checks.set(1);
    }
}

/// `rchar` and `wchar`, which come first.
fn counters() -> Option<[u64; 2]> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(c"/proc/self/io", flags, Mode::empty()).ok()?;
    let mut text = [0; 64];
    let length = rustix::io::read(file, &mut text).ok()?;
    let words = core::str::from_utf8(&text[..length])
        .ok()?
        .split_ascii_whitespace();
    let mut numbers = words.filter_map(|word| word.parse().ok());
    Some([numbers.next()?, numbers.next()?])
}
