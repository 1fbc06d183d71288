//! A growing file of chunks that is valid at every instant.

use super::WriteError;
use super::extents::{Extent, file_size_limit, page_ceiling, reserve};
use crate::layout::{CHUNK_ALIGNMENT, ChunkHeader, ChunkKind, Header, MAGIC, Record};
use crate::{FORMAT_VERSION, Identity, Rank, wall_clock_ns};
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

pub(super) const HEADER_BYTES: u64 = size_of::<Header>() as u64;
const LEAST_GROWTH: u64 = 8 << 10;
const MOST_GROWTH: u64 = 4 << 20;
const MAX_EXTENTS: usize = 4096;
/// No profile grows past this.
pub const MOST_FILE_BYTES: u64 = MOST_GROWTH * MAX_EXTENTS as u64;
/// Only notes may use the end of an extent, so that a full file can still say why it is full.
const ROOM_FOR_NOTES: u64 = 320;

/// A profile holds every command line that the job ran, so it is for its owner alone.
pub const PRIVATE_FILE_MODE: u32 = 0o600;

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
    /// Zero for none.
    size_limit: AtomicU64,
    state: UnsafeCell<State>,
}

struct State {
    open: bool,
    /// The size of a file in the node's memory, which has no path and never changes its size.
    memory_bytes: Option<u64>,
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
            size_limit: AtomicU64::new(0),
            state: UnsafeCell::new(State {
                open: false,
                memory_bytes: None,
                extent_count: 0,
                path: [0; 4096],
                extents: [Extent::EMPTY; MAX_EXTENTS],
            }),
        }
    }

    /// Makes a new file, in phase `Launched`. Of several processes that try one absolute path,
    /// all but one get `Exists`.
    pub fn create(&self, path: &CStr, process: &NewProcess) -> Result<(), WriteError> {
        let file = create_with_header(path, &new_header(process))?;
        self.attach_file(path, &file).inspect_err(|_| {
            let _ = rustix::fs::unlink(path);
        })
    }

    /// Goes on with the file that this process wrote before it called exec.
    pub fn adopt(&self, path: &CStr, identity: &Identity) -> Result<(), WriteError> {
        self.attach_file(path, &open_own(path, identity)?)
    }

    /// Begins or goes on with the file in the node's memory that the copier keeps for this process.
    pub fn open_in_memory(&self, file: BorrowedFd, process: &NewProcess) -> Result<(), WriteError> {
        let size = rustix::fs::fstat(file)?.st_size as u64;
        let mut length = [0; 8];
        rustix::io::pread(file, &mut length, offset_of!(Header, length) as u64)?;
        let length = u64::from_le_bytes(length);
        // Every extent reaches past the chunks, so that the next can be made from it.
        let end = page_ceiling(length + 1).min(size);
        if end <= length.max(HEADER_BYTES) {
            return Err(WriteError::FileSizeLimit);
        }
        let first = Extent::shared(file, 0, end)?;
        first.commit(page_ceiling(length))?;
        if length == 0 {
            let header = new_header(process);
            header.length.store(0, Relaxed);
            let place = first.at(0).cast::<Header>();
            // SAFETY: the extent is page-aligned and longer than a header, and the copier reads
            // no header whose length is zero.
            unsafe {
                place.write(header);
                (*place).length.store(HEADER_BYTES, Release);
            }
        }
        self.attach(c"", first, Some(size))
    }

    fn attach_file(&self, path: &CStr, file: &OwnedFd) -> Result<(), WriteError> {
        self.attach(path, Extent::shared(file.as_fd(), 0, HEADER_BYTES)?, None)
    }

    fn attach(
        &self,
        path: &CStr,
        first: Extent,
        memory_bytes: Option<u64>,
    ) -> Result<(), WriteError> {
        self.with_state(|state| {
            let path = path.to_bytes_with_nul();
            let stored = state.path.get_mut(..path.len());
            stored.ok_or(Errno::NAMETOOLONG)?.copy_from_slice(path);
            state.open = true;
            state.memory_bytes = memory_bytes;
            state.extents[0] = first;
            state.extent_count = 1;
            self.header.store(first.at(0).cast(), Release);
            Ok(())
        })
    }

    pub fn header(&self) -> Option<&Header> {
        // SAFETY: a header that is not null stays mapped until `close`, whose caller has ended
        // every borrow.
        unsafe { self.header.load(Acquire).as_ref() }
    }

    /// From now on the file stays under so many bytes, traces apart. Its writer keeps those under
    /// as many again.
    pub fn set_size_limit(&self, bytes: u64) {
        self.size_limit.store(bytes, Relaxed);
    }

    pub fn size_limit(&self) -> u64 {
        match self.size_limit.load(Relaxed) {
            0 => MOST_FILE_BYTES,
            limit => limit,
        }
    }

    pub fn trace_bytes(&self) -> u64 {
        self.header().map_or(0, |it| it.trace_bytes.load(Relaxed))
    }

    pub fn bytes_without_traces(&self) -> u64 {
        let length = self.header().map_or(0, |it| it.length.load(Relaxed));
        length.saturating_sub(self.trace_bytes())
    }

    /// Moves the profile of a brief process that has exited into its node's pack, if many have gone
    /// before it. Nothing more is recorded then.
    pub fn pack_if_brief(&self) -> Result<(), WriteError> {
        self.with_open(|state, header| {
            if state.memory_bytes.is_none() && header.is_brief() {
                let file = state.reopen(header)?;
                let mut parts = state.path().to_bytes().rsplitn(2, |byte| *byte == b'/');
                let folder = crate::PathText::of(parts.nth(1).unwrap_or(b"."), format_args!(""));
                if super::add_to_pack(folder.as_c_str(), file.as_fd(), header)? {
                    state.open = false;
                    rustix::fs::unlink(state.path())?;
                }
            }
            Ok(())
        })
    }

    /// Gives back the space that the file has not used. It can still grow.
    pub fn trim(&self) -> Result<(), WriteError> {
        self.with_open(|state, header| {
            if state.memory_bytes.is_some() {
                return Ok(());
            }
            let file = state.reopen(header)?;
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
            state.open = false;
            state.reopen(header)?;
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

    /// As `close`, but what was mapped stays writable. A signal handler may fork in the middle of a
    /// wrapped call, whose wrapper then goes on to add to the parent's values.
    ///
    /// # Safety
    /// No other thread is using `self`, and only values are used again.
    pub unsafe fn detach(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            let state = &mut *self.state.get();
            let extents = &state.extents[..core::mem::take(&mut state.extent_count)];
            extents.iter().for_each(|extent| extent.detach());
            self.close();
        }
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
                ChunkKind::Note => 1,
                _ => ROOM_FOR_NOTES,
            };
            let needed = u64::from(length) + spare;
            // The rest of the limit is for the space that is reserved ahead.
            let step = self.size_limit() / 16;
            let is_bounded = !matches!(kind, ChunkKind::Note | ChunkKind::Trace);
            if is_bounded && self.bytes_without_traces() + needed > 15 * step {
                return Err(WriteError::SizeLimit);
            }
            if header.length.load(Relaxed) + needed > state.last().end {
                state.grow(header, needed, step / 2)?;
            }
            if matches!(kind, ChunkKind::Trace) {
                header.trace_bytes.fetch_add(length.into(), Relaxed);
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
        open_own(self.path(), &header.identity)
    }

    /// Starts a new extent with room for `needed` bytes.
    fn grow(&mut self, header: &Header, needed: u64, most: u64) -> Result<(), WriteError> {
        // The chunks go on from where they are, so the new extent overlaps the old one's tail.
        let start = header.length.load(Relaxed);
        let growth = (start / 2)
            .min(most)
            .clamp(LEAST_GROWTH, MOST_GROWTH)
            .max(needed);
        let limit = self.memory_bytes.unwrap_or_else(file_size_limit);
        let end = page_ceiling(start + growth).min(limit);
        if end < start + needed || self.extent_count == MAX_EXTENTS {
            return Err(WriteError::FileSizeLimit);
        }
        self.extents[self.extent_count] = if self.memory_bytes.is_some() {
            self.last().continued(start, end)?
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
}

impl NewProcess<'_> {
    /// Takes a path for this process, with a header that the copier will replace in `interval_ms`.
    pub fn claim(&self, path: &CStr, interval_ms: u32) -> Result<(), WriteError> {
        let header = new_header(self);
        header.write_interval_ms.store(interval_ms, Relaxed);
        create_with_header(path, &header).map(drop)
    }
}

pub(super) fn create_with_header(path: &CStr, header: &Header) -> Result<OwnedFd, WriteError> {
    if file_size_limit() < HEADER_BYTES {
        return Err(WriteError::FileSizeLimit);
    }
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(PRIVATE_FILE_MODE);
    let file = rustix::fs::open(path, flags, mode)?;
    // The program's umask may deny even the owner, and the file is reopened as it grows.
    if rustix::fs::fstat(&file).is_ok_and(|it| !Mode::from_raw_mode(it.st_mode).contains(mode)) {
        let _ = rustix::fs::fchmod(&file, mode);
    }
    rustix::io::pwrite(&file, header_bytes(header), 0).inspect_err(|_| {
        let _ = rustix::fs::unlink(path);
    })?;
    Ok(file)
}

/// NFS reports a full disk only when the written pages are flushed, which `close` does.
pub(super) fn close_reporting_errors(file: OwnedFd) -> Result<(), Errno> {
    // SAFETY: the descriptor is owned, and is not used again whatever the result.
    unsafe { rustix::io::try_close(rustix::fd::IntoRawFd::into_raw_fd(file)) }
}

/// Checks whose file it is, since a later run may have put its own at the same path.
pub(super) fn open_own(path: &CStr, identity: &Identity) -> Result<OwnedFd, WriteError> {
    let file = rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    let mut bytes = [0; size_of::<Header>()];
    let length = rustix::io::pread(&file, &mut bytes, 0)?;
    let (header, _) = Header::split_from(&bytes[..length]).ok_or(WriteError::NotOurs)?;
    if (header.magic, header.version, &header.identity) != (MAGIC, FORMAT_VERSION, identity) {
        return Err(WriteError::NotOurs);
    }
    Ok(file)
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

pub(super) fn header_bytes(header: &Header) -> &[u8] {
    // SAFETY: a header has no padding, and the caller has not yet shared this one.
    unsafe { core::slice::from_raw_parts(ptr::from_ref(header).cast(), size_of::<Header>()) }
}
