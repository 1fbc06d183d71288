//! How much memory the threads' state may take, where the program's is limited.

use core::ffi::CStr;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

/// Of the address space that the program has left, and of its number of mappings.
const SHARE: u64 = 16;
/// So many threads are measured under any limit that has room for them.
const LEAST_THREADS: u64 = 2;
/// No system has too few mappings for this many.
const FEW_THREADS: u64 = 1024;

/// Whether state of `bytes` each may be kept for so many threads.
pub(super) fn allows(threads: u64, bytes: u64) -> bool {
    let fits = |room| threads * bytes * SHARE <= room + (threads - 1) * bytes;
    let most_mappings = || numbers_in(c"/proc/sys/vm/max_map_count").map(|[most]| most);
    threads <= LEAST_THREADS
        || room_bytes().is_none_or(fits)
            && (threads <= FEW_THREADS || most_mappings().is_none_or(|it| threads * SHARE <= it))
}

/// Zero if it cannot be read.
pub(crate) fn resident_bytes() -> u64 {
    let [_, pages] = numbers_in(c"/proc/self/statm").unwrap_or_default();
    pages * rustix::param::page_size() as u64
}

/// What can still be mapped under `ulimit -v` and `ulimit -d`, if either is set.
pub(super) fn room_bytes() -> Option<u64> {
    let limits = [Resource::As, Resource::Data].map(|it| getrlimit(it).current);
    limits.iter().flatten().next()?;
    let [all, _, _, _, _, data] = numbers_in(c"/proc/self/statm").unwrap_or_default();
    let page_bytes = rustix::param::page_size() as u64;
    let room = |(limit, pages): (Option<u64>, u64)| Some(limit?.saturating_sub(pages * page_bytes));
    limits.into_iter().zip([all, data]).filter_map(room).min()
}

fn numbers_in<const N: usize>(path: &CStr) -> Option<[u64; N]> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut text = [0; 128];
    let length = rustix::io::read(file, &mut text).ok()?;
    let mut words = str::from_utf8(&text[..length])
        .ok()?
        .split_ascii_whitespace();
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = words.next()?.parse().ok()?;
    }
    Some(numbers)
}
