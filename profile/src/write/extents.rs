//! The shared mappings that stand for the file. They never move, so references into them last as
//! long as the file is open.

use super::WriteError;
use crate::layout::{CHUNK_ALIGNMENT, ChunkHeader};
use core::ptr;
use core::sync::atomic::AtomicU32;
use rustix::fd::BorrowedFd;
use rustix::io::{Errno, IoSlice};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use rustix::thread::futex;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Stands for the file's bytes from `start` to `end`.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Where the page that holds `start` is mapped.
    base: *mut u8,
    pub start: u64,
    pub end: u64,
}

impl Extent {
    pub const EMPTY: Self = Self {
        base: ptr::null_mut(),
        start: 0,
        end: 0,
    };

    /// Maps a stretch of the file whose blocks are reserved already.
    pub fn shared(file: BorrowedFd, start: u64, end: u64) -> Result<Self, Errno> {
        let offset = page_floor(start);
        let length = (end - offset) as usize;
        let anywhere = ptr::null_mut();
        // SAFETY: the kernel picks an unused address.
        let base =
            unsafe { mm::mmap(anywhere, length, READ_WRITE, MapFlags::SHARED, file, offset)? };
        Ok(Self::unlocked(base, start, end))
    }

    /// Maps a later stretch of the same file in memory, which needs neither a descriptor nor a
    /// path. `start` lies in this extent.
    pub fn continued(&self, start: u64, end: u64) -> Result<Self, Errno> {
        let offset = page_floor(start);
        let (page, length) = (self.at(offset).cast(), (end - offset) as usize);
        // SAFETY: with an old length of zero, the kernel leaves this mapping as it is, and makes
        // another of the same file at an unused address.
        let base = unsafe { mm::mremap(page, 0, length, MremapFlags::MAYMOVE)? };
        let extent = Self::unlocked(base, start, end);
        if let Err(errno) = extent.commit(page_ceiling(self.end)) {
            // SAFETY: nothing refers to it yet.
            unsafe { extent.unmap() };
            return Err(errno);
        }
        Ok(extent)
    }

    /// Has the kernel touch each page from `offset` on. Where overcommit is off and memory is
    /// short, it then fails a call, where our own first store would raise SIGBUS.
    pub fn commit(&self, offset: u64) -> Result<(), Errno> {
        for page in (offset..self.end).step_by(rustix::param::page_size()) {
            // SAFETY: the word is mapped and aligned.
            let word = unsafe { AtomicU32::from_ptr(self.at(page).cast()) };
            // Neither a new page nor a header starts with this value, so the call does not wait.
            if futex::wait(word, futex::Flags::PRIVATE, 1, None) == Err(Errno::FAULT) {
                return Err(Errno::NOMEM);
            }
        }
        Ok(())
    }

    /// After `mlockall`, a new mapping would use up the program's allowance of locked memory.
    fn unlocked(base: *mut core::ffi::c_void, start: u64, end: u64) -> Self {
        // SAFETY: this is the whole mapping, and unlocking changes no contents.
        let _ = unsafe { mm::munlock(base, (end - page_floor(start)) as usize) };
        let base = base.cast();
        Self { base, start, end }
    }

    /// The memory for an offset between `start` and `end`.
    pub fn at(&self, offset: u64) -> *mut u8 {
        self.base
            .wrapping_add((offset - page_floor(self.start)) as usize)
    }

    /// Puts private zeros in the file's place.
    ///
    /// # Safety
    /// Nothing may rely on the extent's contents afterwards.
    pub unsafe fn detach(self) {
        let length = (self.end - page_floor(self.start)) as usize;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: this is the whole mapping, and the caller has finished with what it holds.
        let _ = unsafe { mm::mmap_anonymous(self.base.cast(), length, READ_WRITE, flags) };
    }

    /// # Safety
    /// Nothing may use the extent's memory afterwards.
    pub unsafe fn unmap(self) {
        let length = (self.end - page_floor(self.start)) as usize;
        // SAFETY: this is the whole mapping, and the caller has finished with it.
        let _ = unsafe { mm::munmap(self.base.cast(), length) };
    }
}

/// Gives back the whole pages of a chunk that lie beyond its header.
///
/// # Safety
/// `chunk` heads a chunk in an extent, and this process will not read or write its payload again.
pub unsafe fn release_payload(chunk: *const ChunkHeader) {
    let first = page_ceiling(chunk.addr() as u64 + CHUNK_ALIGNMENT as u64);
    // SAFETY: the caller passes a live header.
    let last = page_floor(chunk.addr() as u64 + u64::from(unsafe { (*chunk).length }));
    if first < last {
        let pages = chunk.cast_mut().with_addr(first as usize).cast();
        // SAFETY: the pages are wholly inside the payload, which the caller has finished with.
        let _ = unsafe { mm::madvise(pages, (last - first) as usize, Advice::LinuxDontNeed) };
    }
}

/// Maps the pages of a new chunk in one call, which costs a fraction of a fault for each. Kernels
/// before 5.14 refuse, and the faults then happen as usual.
pub fn populate(payload: *mut u8, bytes: usize) {
    let first = page_ceiling(payload.addr() as u64) as usize;
    let length = (payload.addr() + bytes).saturating_sub(first);
    if length > rustix::param::page_size() {
        let pages = payload.with_addr(first).cast();
        // SAFETY: the advice changes no contents.
        let _ = unsafe { mm::madvise(pages, length, Advice::LinuxPopulateWrite) };
    }
}

/// Writing past this offset would raise SIGXFSZ, which kills.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// Takes disk blocks now, because touching a hole of a mapping on a full disk raises SIGBUS.
/// Writing zeros does that on every file system, which `fallocate` does not.
pub fn reserve(file: BorrowedFd, mut from: u64, to: u64) -> Result<(), WriteError> {
    static ZEROS: [u8; 1024] = [0; 1024];
    while from < to {
        let left = (to - from) as usize;
        let slices = [IoSlice::new(&ZEROS[..left.min(ZEROS.len())]); 64];
        let count = (left / ZEROS.len()).clamp(1, slices.len());
        from += rustix::io::pwritev(file, &slices[..count], from)? as u64;
    }
    Ok(())
}

fn page_floor(offset: u64) -> u64 {
    offset & !(rustix::param::page_size() as u64 - 1)
}

pub fn page_ceiling(offset: u64) -> u64 {
    page_floor(offset + rustix::param::page_size() as u64 - 1)
}
