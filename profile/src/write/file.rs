//! A growing file of chunks that is valid at every instant.

use super::WriteError;
use super::extents::{Extent, file_size_limit, page_ceiling, reserve};
use crate::layout::{CHUNK_ALIGNMENT, ChunkHeader, ChunkKind, Header, MAGIC, Record};
use crate::{FORMAT_VERSION, Identity, Rank, wall_clock_ns};
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

const HEADER_BYTES: u64 = size_of::<Header>() as u64;
const LEAST_GROWTH: u64 = 8 << 10;
const MOST_GROWTH: u64 = 4 << 20;
/// With `MOST_GROWTH`, this limits a profile to about 16 GB.
const MAX_EXTENTS: usize = 4096;
/// Only notes may use the end of an extent, so that a full file can still say why it is full.
const ROOM_FOR_NOTES: u64 = 320;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Each store goes straight to the file's pages, so a kill loses nothing.
    Mapped,
    /// Kept in memory until `write_out`, which the owner calls at this interval.
    Buffered { interval_ms: u32 },
}

pub struct NewProcess<'a> {
    pub identity: Identity,
    pub parent_pid: u32,
    pub host: &'a [u8],
    pub experiment: [u8; 16],
    pub rank: Option<Rank>,
}

/// Opened in place, since it is large and the runtime keeps it in a static.
pub struct ProfileFile {
    header: AtomicPtr<Header>,
    locked: AtomicBool,
    state: UnsafeCell<State>,
}

struct State {
    open: bool,
    buffered: bool,
    extent_count: usize,
    path: [u8; 4096],
    /// The first holds the header; chunks go into the last.
    extents: [Extent; MAX_EXTENTS],
}

// SAFETY: `state` is reached only through `with_state`, which holds `locked`.
unsafe impl Sync for ProfileFile {}

/// A chunk that has been published.
pub(super) struct Chunk {
    pub id: u32,
    pub header: *const ChunkHeader,
    pub payload: *mut u8,
}

impl ProfileFile {
    pub const fn closed() -> Self {
        Self {
            header: AtomicPtr::new(ptr::null_mut()),
            locked: AtomicBool::new(false),
            state: UnsafeCell::new(State {
                open: false,
                buffered: false,
                extent_count: 0,
                path: [0; 4096],
                extents: [Extent::EMPTY; MAX_EXTENTS],
            }),
        }
    }

    /// Makes a new file, in phase `Launched`. Of several processes that try one absolute path,
    /// all but one get `Exists`.
    pub fn create(
        &self,
        path: &CStr,
        process: &NewProcess,
        storage: Storage,
    ) -> Result<(), WriteError> {
        if file_size_limit() < HEADER_BYTES {
            return Err(WriteError::FileSizeLimit);
        }
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))?;
        keep_reopenable(&file);
        let header = new_header(process);
        let attached = match rustix::io::pwrite(&file, header_bytes(&header), 0) {
            Ok(_) => self.attach(path, &file, header, storage),
            Err(errno) => Err(errno.into()),
        };
        if attached.is_err() {
            let _ = rustix::fs::unlink(path);
        }
        attached
    }

    /// Goes on with the file that this process wrote before it called exec.
    pub fn adopt(
        &self,
        path: &CStr,
        identity: &Identity,
        storage: Storage,
    ) -> Result<(), WriteError> {
        let (file, header) = open_own(path, identity)?;
        self.attach(path, &file, header, storage)
    }

    fn attach(
        &self,
        path: &CStr,
        file: &OwnedFd,
        header: Header,
        storage: Storage,
    ) -> Result<(), WriteError> {
        let (first, interval_ms) = match storage {
            Storage::Mapped => (Extent::shared(file.as_fd(), 0, HEADER_BYTES)?, 0),
            Storage::Buffered { interval_ms } => {
                (Extent::private(0, HEADER_BYTES)?, interval_ms.max(1))
            }
        };
        header.write_interval_ms.store(interval_ms, Relaxed);
        let in_memory = first.at(0).cast::<Header>();
        // SAFETY: the extent is page-aligned, as long as a header, and not yet shared.
        unsafe { in_memory.write(header) };
        self.with_state(|state| {
            let path = path.to_bytes_with_nul();
            let stored = state.path.get_mut(..path.len());
            stored.ok_or(Errno::NAMETOOLONG)?.copy_from_slice(path);
            state.open = true;
            state.buffered = interval_ms != 0;
            state.extents[0] = first;
            state.extent_count = 1;
            self.header.store(in_memory, Release);
            Ok(())
        })
    }

    pub fn header(&self) -> Option<&Header> {
        // SAFETY: a header that is not null stays mapped until `close`, whose caller has ended
        // every borrow.
        unsafe { self.header.load(Acquire).as_ref() }
    }

    /// Makes a buffered file current. For a mapped one there is nothing to do.
    pub fn write_out(&self) -> Result<(), WriteError> {
        self.with_open(|state, header| match state.buffered {
            true => state.write_out(&state.reopen(header)?, header),
            false => Ok(()),
        })
    }

    /// Makes the file current and gives back the space that it has not used. It can still grow.
    pub fn trim(&self) -> Result<(), WriteError> {
        self.with_open(|state, header| {
            let file = state.reopen(header)?;
            if state.buffered {
                return state.write_out(&file, header);
            }
            let length = header.length.load(Relaxed);
            let last = &mut state.extents[state.extent_count - 1];
            // Even a truncation that shrinks the file is refused past the limit on some kernels.
            if length < last.end && length <= file_size_limit() {
                last.end = length;
                rustix::fs::ftruncate(&file, length)?;
            }
            Ok(())
        })
    }

    /// Deletes the file, for a process that turns out not to be wanted.
    pub fn delete(&self) -> Result<(), WriteError> {
        self.with_open(|state, header| {
            state.reopen(header)?;
            state.open = false;
            Ok(rustix::fs::unlink(state.path())?)
        })
    }

    /// Lets go of the file without writing to it, as the child of a fork must.
    ///
    /// # Safety
    /// No other thread is using `self`, and no reference that came from it is used again.
    pub unsafe fn close(&self) {
        // SAFETY: the caller is alone. The lock may belong to a thread that a fork left behind.
        let state = unsafe { &mut *self.state.get() };
        for extent in &state.extents[..state.extent_count] {
            // SAFETY: the caller has ended every borrow.
            unsafe { extent.unmap() };
        }
        state.open = false;
        state.extent_count = 0;
        self.header.store(ptr::null_mut(), Release);
        self.locked.store(false, Release);
    }

    /// Adds a chunk. `fill` gets its zeroed payload, aligned to 16 bytes, before readers can see it.
    pub(super) fn append(
        &self,
        kind: ChunkKind,
        owner: u32,
        payload_bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Chunk, WriteError> {
        let length = (size_of::<ChunkHeader>() + payload_bytes).next_multiple_of(CHUNK_ALIGNMENT);
        let length = u32::try_from(length).map_err(|_| WriteError::NoMemory)?;
        self.with_open(|state, header| {
            let spare = match kind {
                ChunkKind::Note => 0,
                _ => ROOM_FOR_NOTES,
            };
            let needed = u64::from(length) + spare;
            if header.length.load(Relaxed) + needed > state.last().end {
                state.grow(header, needed)?;
            }
            Ok(state.publish(header, kind, owner, length, fill))
        })
    }

    fn with_open<T>(
        &self,
        action: impl FnOnce(&mut State, &Header) -> Result<T, WriteError>,
    ) -> Result<T, WriteError> {
        self.with_state(|state| match self.header() {
            Some(header) if state.open => action(state, header),
            _ => Err(WriteError::Closed),
        })
    }

    /// Waits only a bounded time for the lock, since the caller may be a signal handler.
    fn with_state<T>(
        &self,
        action: impl FnOnce(&mut State) -> Result<T, WriteError>,
    ) -> Result<T, WriteError> {
        const TRIES: u32 = 200;
        for _ in 0..TRIES {
            if !self.locked.swap(true, Acquire) {
                // SAFETY: this thread holds the lock.
                let result = action(unsafe { &mut *self.state.get() });
                self.locked.store(false, Release);
                return result;
            }
            let _ = rustix::thread::nanosleep(&rustix::time::Timespec {
                tv_sec: 0,
                tv_nsec: 20_000,
            });
        }
        Err(WriteError::Busy)
    }
}

impl Drop for ProfileFile {
    fn drop(&mut self) {
        // SAFETY: `&mut self` proves that nothing else borrows it.
        unsafe { self.close() }
    }
}

impl State {
    fn path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.path).unwrap_or_default()
    }

    fn last(&self) -> &Extent {
        &self.extents[self.extent_count - 1]
    }

    fn reopen(&self, header: &Header) -> Result<OwnedFd, WriteError> {
        Ok(open_own(self.path(), &header.identity)?.0)
    }

    /// Starts a new extent with room for `needed` bytes.
    fn grow(&mut self, header: &Header, needed: u64) -> Result<(), WriteError> {
        // The chunks go on from where they are, so the new extent overlaps the old one's tail.
        let start = header.length.load(Relaxed);
        let growth = (start / 2).clamp(LEAST_GROWTH, MOST_GROWTH).max(needed);
        let end = page_ceiling(start + growth).min(file_size_limit());
        if end < start + needed || self.extent_count == MAX_EXTENTS {
            return Err(WriteError::FileSizeLimit);
        }
        self.extents[self.extent_count] = if self.buffered {
            Extent::private(start, end)?
        } else {
            let file = self.reopen(header)?;
            reserve(file.as_fd(), start, end)?;
            let extent = Extent::shared(file.as_fd(), start, end)?;
            close_reporting_errors(file)?;
            extent
        };
        self.extent_count += 1;
        Ok(())
    }

    fn publish(
        &self,
        header: &Header,
        kind: ChunkKind,
        owner: u32,
        length: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Chunk {
        let offset = header.length.load(Relaxed);
        let chunk = self.last().at(offset).cast::<ChunkHeader>();
        // SAFETY: the caller made room for `length` bytes here, and nothing else refers to them.
        let payload = unsafe {
            (*chunk).length = length;
            (*chunk).owner = owner;
            let payload = chunk.add(1).cast::<u8>();
            let payload_bytes = length as usize - size_of::<ChunkHeader>();
            fill(core::slice::from_raw_parts_mut(payload, payload_bytes));
            (*chunk).kind.store(kind as u32, Release);
            payload
        };
        header.length.store(offset + u64::from(length), Release);
        Chunk {
            id: (offset / CHUNK_ALIGNMENT as u64) as u32,
            header: chunk,
            payload,
        }
    }

    /// The header goes last, so that it never promises chunks that are not there.
    fn write_out(&self, file: &OwnedFd, header: &Header) -> Result<(), WriteError> {
        let length = header.length.load(Relaxed);
        if length > file_size_limit() {
            return Err(WriteError::FileSizeLimit);
        }
        let extents = &self.extents[1..self.extent_count];
        for (index, extent) in extents.iter().enumerate() {
            let end = extents.get(index + 1).map_or(length, |next| next.start);
            extent.write_chunks(file.as_fd(), extent.start, end)?;
        }
        header.written_ns.store(wall_clock_ns(), Relaxed);
        self.extents[0].write(file.as_fd(), 0, HEADER_BYTES)
    }
}

/// The program's umask may deny even the owner, and the file is reopened each time that it grows.
fn keep_reopenable(file: &OwnedFd) {
    let needed = Mode::RUSR | Mode::WUSR;
    let mode = rustix::fs::fstat(file).map(|status| Mode::from_raw_mode(status.st_mode));
    if let Some(mode) = mode.ok().filter(|mode| !mode.contains(needed)) {
        let _ = rustix::fs::fchmod(file, mode | needed);
    }
}

/// NFS reports a full disk only when the written pages are flushed, which `close` does.
fn close_reporting_errors(file: OwnedFd) -> Result<(), Errno> {
    // SAFETY: the descriptor is owned, and is not used again whatever the result.
    unsafe { rustix::io::try_close(rustix::fd::IntoRawFd::into_raw_fd(file)) }
}

/// Checks whose file it is, since a later run may have put its own at the same path.
fn open_own(path: &CStr, identity: &Identity) -> Result<(OwnedFd, Header), WriteError> {
    let file = rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    let mut bytes = [0; size_of::<Header>()];
    let length = rustix::io::pread(&file, &mut bytes, 0)?;
    let (header, _) = Header::split_from(&bytes[..length]).ok_or(WriteError::NotOurs)?;
    if (header.magic, header.version, &header.identity) != (MAGIC, FORMAT_VERSION, identity) {
        return Err(WriteError::NotOurs);
    }
    Ok((file, header))
}

fn new_header(process: &NewProcess) -> Header {
    // SAFETY: a header is made of integers, for which zero is valid.
    let mut header: Header = unsafe { core::mem::zeroed() };
    header.magic = MAGIC;
    header.version = FORMAT_VERSION;
    header.length = HEADER_BYTES.into();
    header.identity = process.identity;
    header.parent_pid = process.parent_pid;
    header.experiment = process.experiment;
    header.started_ns = wall_clock_ns();
    let host_bytes = process.host.len().min(header.host.len());
    header.host[..host_bytes].copy_from_slice(&process.host[..host_bytes]);
    header.set_rank(process.rank);
    header
}

fn header_bytes(header: &Header) -> &[u8] {
    // SAFETY: a header has no padding, and the caller has not yet shared this one.
    unsafe { core::slice::from_raw_parts(ptr::from_ref(header).cast(), size_of::<Header>()) }
}
