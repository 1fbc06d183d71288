//! Copies a profile from the node's memory to a file, while its process goes on writing it.
//!
//! Each copy is a valid profile. Only chunks that have changed are written, and the header last.

use super::WriteError;
use super::extents::{Extent, page_ceiling};
use super::file::{
    HEADER_BYTES, close_reporting_errors, create_with_header, header_bytes, open_own,
};
use crate::layout::{CHUNK_ALIGNMENT, ChunkHeader, FILLED_MASK, Header, Record, SEALED};
use crate::{Phase, wall_clock_ns};
use rustix::fs::FallocateFlags;
use std::ffi::CStr;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Unchanged bytes between two changes are written too, up to so many, to save a call.
const MOST_GAP_BYTES: usize = 32 << 10;
/// Bounds the memory that a copy takes.
const MOST_WRITE_BYTES: usize = 1 << 20;

/// What a copy's header says of the time after it.
#[derive(Clone, Copy)]
pub enum Outlook {
    NextCopy { interval_ms: u32 },
    Died { at_ns: u64 },
}

pub struct Mirror {
    memory: Arc<File>,
    mapping: Extent,
    /// The chunks that may yet change, or whose copy is not known to be on disk.
    chunks: Vec<Chunk>,
    /// Where the chunks that have been listed end.
    listed_end: u64,
    /// It stays open between copies, so that the last needs no answer from a server.
    file: Option<Arc<File>>,
    /// The copy is that of a process that has exited.
    has_exit: bool,
}

struct Chunk {
    range: Range<u64>,
    copied_hash: Option<u64>,
}

/// A copy that may be in the node's cache alone.
pub struct Unsynced {
    file: Arc<File>,
    sealed: Vec<Range<u64>>,
}

impl Unsynced {
    pub fn sync(&self) -> Result<(), WriteError> {
        Ok(rustix::fs::fdatasync(&self.file)?)
    }
}

// SAFETY: the mapping belongs to the mirror alone, and to no thread.
unsafe impl Send for Mirror {}

impl Mirror {
    pub fn new(memory: Arc<File>) -> Result<Self, WriteError> {
        Ok(Self {
            mapping: Extent::shared(memory.as_fd(), 0, HEADER_BYTES)?,
            memory,
            chunks: Vec::new(),
            listed_end: HEADER_BYTES,
            file: None,
            has_exit: false,
        })
    }

    /// The header in `memory`, once the process has written it.
    pub fn header_in(memory: &File) -> Option<Header> {
        let mut bytes = [0; size_of::<Header>()];
        memory.read_exact_at(&mut bytes, 0).ok()?;
        let (header, _) = Header::split_from(&bytes)?;
        (header.length.load(Relaxed) != 0).then_some(header)
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Opens the copy that the process has at `path`.
    pub fn open(&mut self, path: &CStr, header: &Header) -> Result<(), WriteError> {
        self.file = Some(Arc::new(open_own(path, &header.identity)?.into()));
        Ok(())
    }

    pub fn create(&mut self, path: &CStr) -> Result<(), WriteError> {
        let mut header = Self::header_in(&self.memory).ok_or(WriteError::Closed)?;
        // Until the first copy is whole, the file must not pass for a finished one.
        header.set_phase(Phase::RuntimeStarting);
        (header.length, header.ended_ns) = (HEADER_BYTES.into(), 0.into());
        header.write_interval_ms = 1.into();
        self.file = Some(Arc::new(create_with_header(path, &header)?.into()));
        Ok(())
    }

    /// NFS sends what it holds to the server now, and reports any error.
    pub fn close(&mut self) -> Result<(), WriteError> {
        let result = match self.file.take().map(Arc::try_unwrap) {
            Some(Ok(file)) => close_reporting_errors(file.into()),
            Some(Err(shared)) => rustix::fs::fdatasync(shared),
            None => Ok(()),
        };
        Ok(result.inspect_err(|_| self.forget_copies())?)
    }

    /// Whether the process has exited, and the file holds all that it wrote.
    pub fn is_complete(&mut self) -> bool {
        let is_copied = |it: &Chunk| it.copied_hash == Some(hash(&self.bytes_of(it, true)));
        self.has_exit && self.length() == self.listed_end && self.chunks.iter().all(is_copied)
    }

    pub fn copy(&mut self, outlook: Outlook) -> Result<Unsynced, WriteError> {
        self.try_copy(outlook).inspect_err(|_| self.forget_copies())
    }

    fn try_copy(&mut self, outlook: Outlook) -> Result<Unsynced, WriteError> {
        let file = self.file.clone().ok_or(WriteError::Closed)?;
        let mut header = Self::header_in(&self.memory).ok_or(WriteError::Closed)?;
        header.written_ns = wall_clock_ns().into();
        let mut writes = Writes::to(&file);
        let mut sealed = Vec::new();
        let mut next = 0;
        // A node may name a module whose chunk came while we copied. So the chunks that came
        // meanwhile are copied too, but without their nodes, which could name yet others.
        for with_contents in [true, false] {
            self.list_new_chunks()?;
            let new = self.chunks[next..]
                .iter()
                .rev()
                .take_while(|it| it.copied_hash.is_none());
            if let Some(first) = new.last() {
                reserve(&file, first.range.start..self.listed_end)?;
            }
            for index in next..self.chunks.len() {
                let range = self.chunks[index].range.clone();
                if with_contents && self.chunk_at(range.start).filled.load(Acquire) & SEALED != 0 {
                    sealed.push(range.clone());
                }
                let bytes = self.bytes_of(&self.chunks[index], with_contents);
                let hash = Some(hash(&bytes));
                let is_news = std::mem::replace(&mut self.chunks[index].copied_hash, hash) != hash;
                writes.add(range.start, &bytes, is_news)?;
            }
            next = self.chunks.len();
        }
        writes.flush()?;

        header.length = self.listed_end.into();
        self.has_exit = header.phase() == Some(Phase::Exited);
        match outlook {
            _ if self.has_exit => {}
            Outlook::NextCopy { interval_ms } => header.write_interval_ms = interval_ms.into(),
            Outlook::Died { at_ns } => {
                (header.ended_ns, header.written_ns) = (at_ns.into(), at_ns.into());
            }
        }
        file.write_all_at(header_bytes(&header), 0)?;
        Ok(Unsynced { file, sealed })
    }

    /// Frees the memory of the finished chunks that `copy` holds, now that they are on disk.
    pub fn release(&mut self, copy: Unsynced) {
        self.chunks.retain(|chunk| {
            let found = (copy.sealed).binary_search_by_key(&chunk.range.start, |it| it.start);
            found.is_err() || chunk.copied_hash.is_none()
        });
        for Range { start, end } in copy.sealed {
            if (self.chunks)
                .binary_search_by_key(&start, |it| it.range.start)
                .is_err()
            {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                let _ = rustix::fs::fallocate(&self.memory, punch, start, end - start);
            }
        }
    }

    /// After an error, nothing is known of what the file holds.
    pub fn forget_copies(&mut self) {
        self.has_exit = false;
        (self.chunks.iter_mut()).for_each(|chunk| chunk.copied_hash = None);
    }

    fn length(&self) -> u64 {
        let length = self.mapping.at(offset_of!(Header, length) as u64);
        // SAFETY: the header is mapped, and its process changes this field only atomically.
        unsafe { AtomicU64::from_ptr(length.cast()) }.load(Acquire)
    }

    fn chunk_at(&self, offset: u64) -> &ChunkHeader {
        // SAFETY: callers pass an aligned offset below a length that `list_new_chunks` mapped.
        unsafe { &*self.mapping.at(offset).cast() }
    }

    /// The program can write anywhere in its memory, so no length in it is trusted.
    fn list_new_chunks(&mut self) -> Result<(), WriteError> {
        let length = self.length();
        if length > self.mapping.end {
            let size = rustix::fs::fstat(&self.memory)?.st_size as u64;
            let end = page_ceiling(length.min(size) * 2).min(size);
            let larger = Extent::shared(self.memory.as_fd(), 0, end)?;
            // SAFETY: `&mut self` proves that nothing refers to the old mapping.
            unsafe { std::mem::replace(&mut self.mapping, larger).unmap() };
        }
        let end = length.min(self.mapping.end);
        while self.listed_end + CHUNK_ALIGNMENT as u64 <= end {
            let bytes = u64::from(self.chunk_at(self.listed_end).length);
            let range = self.listed_end..self.listed_end + bytes;
            if bytes == 0 || bytes % CHUNK_ALIGNMENT as u64 != 0 || range.end > end {
                break;
            }
            self.listed_end = range.end;
            self.chunks.push(Chunk {
                range,
                copied_hash: None,
            });
        }
        Ok(())
    }

    fn bytes_of(&self, chunk: &Chunk, with_contents: bool) -> Vec<u8> {
        // The count is read before what it counts.
        let filled = self.chunk_at(chunk.range.start).filled.load(Acquire) & FILLED_MASK;
        let words = chunk.range.clone().step_by(8).map(|offset| {
            // SAFETY: the chunk is mapped and aligned, and its fields change only atomically.
            unsafe { AtomicU64::from_ptr(self.mapping.at(offset).cast()) }.load(Relaxed)
        });
        let mut bytes = words
            .map(u64::to_le_bytes)
            .collect::<Vec<_>>()
            .into_flattened();
        let filled = if with_contents { filled } else { 0 };
        bytes[offset_of!(ChunkHeader, filled)..][..4].copy_from_slice(&filled.to_le_bytes());
        bytes
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mirror any more.
        unsafe { self.mapping.unmap() }
    }
}

/// A full disk should stop a copy before it has touched the one before.
fn reserve(file: &File, Range { start, end }: Range<u64>) -> Result<(), WriteError> {
    let reserved = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, start, end - start);
    match reserved.map_err(WriteError::from) {
        Err(WriteError::DiskFull) => Err(WriteError::DiskFull),
        _ => Ok(()),
    }
}

fn hash(bytes: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes)
}

/// Joins the changes to neighbouring chunks into one write.
struct Writes<'a> {
    file: &'a File,
    offset: u64,
    bytes: Vec<u8>,
    /// Where in `bytes` the last change ends.
    changed: usize,
}

impl<'a> Writes<'a> {
    fn to(file: &'a File) -> Self {
        Self {
            file,
            offset: 0,
            bytes: Vec::new(),
            changed: 0,
        }
    }

    fn add(&mut self, offset: u64, bytes: &[u8], is_news: bool) -> Result<(), WriteError> {
        let follows = offset == self.offset + self.bytes.len() as u64;
        let gap = self.bytes.len() - self.changed;
        if !follows || gap > MOST_GAP_BYTES || self.changed > MOST_WRITE_BYTES {
            self.flush()?;
        }
        if self.bytes.is_empty() {
            self.offset = offset;
        }
        if is_news || !self.bytes.is_empty() {
            self.bytes.extend(bytes);
        }
        if is_news {
            self.changed = self.bytes.len();
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), WriteError> {
        let changes = &self.bytes[..std::mem::take(&mut self.changed)];
        self.file.write_all_at(changes, self.offset)?;
        self.bytes.clear();
        Ok(())
    }
}

impl From<std::io::Error> for WriteError {
    fn from(error: std::io::Error) -> Self {
        let errno = rustix::io::Errno::from_io_error(&error);
        errno.unwrap_or(rustix::io::Errno::IO).into()
    }
}
