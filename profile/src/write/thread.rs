//! One thread's part of the file: its counters, its tree and its trace. Only that thread writes
//! here, so an update is a plain load and store.

use super::extents::{populate, release_payload};
use super::file::Chunk;
use super::{CountedMetricId, ImageId, ProfileFile, WriteError};
use crate::layout::{
    ChunkHeader, ChunkKind, ENTERED_UNIT_NS, NodeRecord, SEALED, ThreadRecord, TraceStart,
    ValueRecord,
};
use crate::trace::{Codec, LONGEST_RECORD};
use crate::{Location, TraceRecord};
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

/// Chunks grow with what a thread has written, so that a short thread takes little room.
const FIRST_CHUNK_BYTES: usize = 384;
const LARGEST_NODE_CHUNK_BYTES: usize = 32 << 10;
const LARGEST_TRACE_CHUNK_BYTES: usize = 128 << 10;
/// How many values can lie side by side.
pub const MOST_VALUES: usize =
    (FIRST_CHUNK_BYTES - size_of::<ChunkHeader>()) / size_of::<ValueRecord>();

/// A node of the tree that one `ThreadWriter` is writing.
#[derive(Clone, Copy)]
pub struct NodeRef<'file> {
    record: NonNull<NodeRecord>,
    index: u32,
    metric_count: u16,
    /// How many more nodes fit in its chunk.
    room: u16,
    file: PhantomData<&'file ProfileFile>,
}

impl NodeRef<'_> {
    pub fn index(self) -> u32 {
        self.index
    }

    fn record(&self) -> &NodeRecord {
        // SAFETY: nodes stay mapped while the file is borrowed.
        unsafe { self.record.as_ref() }
    }

    /// Where the node lies, for a caller that prefetches those behind it.
    pub fn as_ptr(self) -> *const u8 {
        self.record.as_ptr().cast()
    }

    /// The node that was added right after this one, if it is this one's child at `location`.
    #[inline]
    pub fn adjacent_child(self, location: Location) -> Option<Self> {
        let room = self.room.checked_sub(1)?;
        let next = Self {
            // SAFETY: the chunk has room for another node, whose bytes are zero until it is added.
            record: unsafe { self.record.byte_add(node_bytes(self.metric_count.into())) },
            index: self.index + 1,
            room,
            ..self
        };
        let record = next.record();
        let is_child = (record.module, record.address) == location.encode();
        (is_child && record.parent == self.index).then_some(next)
    }

    pub fn add(self, metric: usize, value: u64) {
        self.update(metric, |total| total.saturating_add(value));
    }

    /// As `add`, where other threads may add at the same time.
    pub fn add_shared(self, metric: usize, value: u64) {
        self.total(metric)
            .inspect(|it| _ = it.fetch_add(value, Relaxed));
    }

    pub fn subtract(self, metric: usize, value: u64) {
        self.update(metric, |total| total.saturating_sub(value));
    }

    #[inline]
    fn update(self, metric: usize, change: impl FnOnce(u64) -> u64) {
        if let Some(total) = self.total(metric) {
            total.store(change(total.load(Relaxed)), Relaxed);
        }
    }

    #[inline]
    fn total(&self, metric: usize) -> Option<&AtomicU64> {
        // SAFETY: that many aligned values follow the record, in the same chunk.
        let total = || unsafe { self.record.add(1).cast::<AtomicU64>().add(metric).as_ref() };
        (metric < self.metric_count as usize).then(total)
    }

    pub fn count_sample(self) {
        let samples = &self.record().samples;
        samples.store(samples.load(Relaxed).saturating_add(1), Relaxed);
    }
}

fn node_bytes(metric_count: usize) -> usize {
    size_of::<NodeRecord>() + 8 * metric_count
}

pub struct ThreadWriter<'file> {
    file: &'file ProfileFile,
    record: &'file ThreadRecord,
    id: u32,
    metric_count: usize,
    node_count: u32,
    nodes: Option<OpenChunk>,
    trace: Option<OpenChunk>,
    codec: Codec,
    values: Option<OpenChunk>,
}

/// The chunk that is being filled.
struct OpenChunk {
    chunk: Chunk,
    capacity: usize,
    used: usize,
}

impl OpenChunk {
    /// Adds a chunk half as large again as the one before.
    fn after(
        previous: &Option<OpenChunk>,
        largest_bytes: usize,
        append: impl FnOnce(usize) -> Result<Chunk, WriteError>,
    ) -> Result<Self, WriteError> {
        let wanted = previous.as_ref().map_or(0, |open| open.capacity * 3 / 2);
        let bytes = wanted.clamp(FIRST_CHUNK_BYTES, largest_bytes) & !63;
        let capacity = bytes - size_of::<ChunkHeader>();
        Ok(Self {
            chunk: append(capacity)?,
            capacity,
            used: 0,
        })
    }

    fn header(&self) -> &ChunkHeader {
        // SAFETY: chunks stay mapped while the `ThreadWriter` that owns this borrows the file.
        unsafe { &*self.chunk.header }
    }

    fn free_space(&self) -> *mut u8 {
        self.chunk.payload.wrapping_add(self.used)
    }

    /// Publishes the record of this size that has been written at `free_space`.
    fn count_record(&mut self, bytes: usize) {
        self.used += bytes;
        let filled = &self.header().filled;
        filled.store(filled.load(Relaxed) + 1, Release);
    }
}

impl ProfileFile {
    /// `metric_count` is how many metrics the image has.
    pub fn add_thread(
        &self,
        image: ImageId,
        metric_count: usize,
        tid: u32,
        started_ns: u64,
    ) -> Result<ThreadWriter<'_>, WriteError> {
        let record = ThreadRecord {
            tid,
            started_ns,
            ..ThreadRecord::default()
        };
        let chunk = self.add_record(ChunkKind::Thread, image.0, record, core::iter::empty())?;
        Ok(ThreadWriter {
            file: self,
            // SAFETY: the record was just written there, and stays mapped while `self` is borrowed.
            record: unsafe { &*chunk.payload.cast() },
            id: chunk.id,
            metric_count: metric_count.min(crate::MAX_METRICS),
            node_count: 0,
            nodes: None,
            trace: None,
            values: None,
            codec: Codec::default(),
        })
    }
}

impl<'file> ThreadWriter<'file> {
    pub fn record(&self) -> &'file ThreadRecord {
        self.record
    }

    /// Records the CPUs that it may run on from now, one bit for each.
    pub fn add_cpus(&self, mask: &[u8]) -> Result<(), WriteError> {
        (self.file).add_record(ChunkKind::Cpus, self.id, (), [mask].into_iter())?;
        Ok(())
    }

    /// Where another thread's path can continue from `node`.
    pub fn link_to(&self, node: NodeRef) -> Location {
        Location::Link {
            thread: self.id,
            node: node.index,
        }
    }

    /// As `ProfileFile::add_words`, for a chunk that this thread owns.
    pub fn add_words(
        &self,
        kind: ChunkKind,
        count: usize,
    ) -> Result<&'file [AtomicU64], WriteError> {
        self.file.append_words(kind, self.id, count)
    }

    /// Makes room for the values that the node with this index has of up to `MOST_VALUES` counted
    /// metrics. Any thread may change them from then on.
    pub fn add_values(
        &mut self,
        node: u32,
        metrics: &[CountedMetricId],
    ) -> Result<&'file [ValueRecord], WriteError> {
        const BYTES: usize = size_of::<ValueRecord>();
        let metrics = &metrics[..metrics.len().min(MOST_VALUES)];
        let open = match &mut self.values {
            Some(open) if open.used + BYTES * metrics.len() <= open.capacity => open,
            full => {
                let next = OpenChunk::after(full, LARGEST_NODE_CHUNK_BYTES, |bytes| {
                    self.file.append(ChunkKind::Values, self.id, bytes, |_| ())
                })?;
                full.insert(next)
            }
        };
        let first = open.free_space().cast::<ValueRecord>();
        for metric in metrics {
            // SAFETY: there is room for a record at this aligned place, whose zero bytes are a
            // valid one.
            let record = unsafe { &mut *open.free_space().cast::<ValueRecord>() };
            (record.node, record.metric) = (node, metric.0);
            open.count_record(BYTES);
        }
        // SAFETY: those are the records, which stay mapped while the file is borrowed.
        Ok(unsafe { core::slice::from_raw_parts(first, metrics.len()) })
    }

    /// Adds a child to the node with index `parent`. The root, which is not stored, has index 0.
    pub fn add_node(
        &mut self,
        parent: u32,
        location: Location,
    ) -> Result<NodeRef<'file>, WriteError> {
        let node_bytes = node_bytes(self.metric_count);
        let open = match &mut self.nodes {
            Some(open) if open.used + node_bytes <= open.capacity => open,
            full => {
                let next = OpenChunk::after(full, LARGEST_NODE_CHUNK_BYTES, |bytes| {
                    self.file.append(ChunkKind::Nodes, self.id, bytes, |_| ())
                })?;
                populate(next.chunk.payload, next.capacity);
                full.insert(next)
            }
        };
        let (module, address) = location.encode();
        // SAFETY: there is room for a node at this aligned place, and nothing refers to it yet.
        let record = unsafe {
            let record = NonNull::new_unchecked(open.free_space().cast());
            record.write(NodeRecord {
                address,
                module,
                parent,
                samples: 0.into(),
                entered: 0.into(),
            });
            record
        };
        open.count_record(node_bytes);
        self.node_count += 1;
        Ok(NodeRef {
            record,
            index: self.node_count,
            metric_count: self.metric_count as u16,
            room: ((open.capacity - open.used) as u32 / node_bytes as u32) as u16,
            file: PhantomData,
        })
    }

    /// Records that `node`, and with it all below, has just joined the thread's current path.
    pub fn enter(&self, node: NodeRef, now_ns: u64) {
        let age = now_ns.saturating_sub(self.record.started_ns) / ENTERED_UNIT_NS;
        node.record().entered.store(age as u32, Relaxed);
    }

    /// Records where the thread was last seen.
    pub fn set_latest(&self, node: NodeRef, now_ns: u64) {
        self.record.latest_node.store(node.index, Release);
        self.record.latest_ns.store(now_ns, Relaxed);
    }

    pub fn add_trace(&mut self, record: TraceRecord) -> Result<(), WriteError> {
        let open = match &mut self.trace {
            Some(open) if open.used + LONGEST_RECORD <= open.capacity => open,
            full => {
                let time_us = record.time_ns / 1000;
                // Towards the point where thinning begins, little may be taken and left unfilled.
                let room = (self.file.size_limit() / 2).saturating_sub(self.file.trace_bytes());
                let largest = (room as usize / 128).clamp(1 << 10, LARGEST_TRACE_CHUNK_BYTES);
                let mut next = OpenChunk::after(full, largest, |bytes| {
                    self.file.append(ChunkKind::Trace, self.id, bytes, |start| {
                        start[..size_of::<TraceStart>()].copy_from_slice(&time_us.to_le_bytes());
                    })
                })?;
                next.used = size_of::<TraceStart>();
                self.codec = Codec::starting_at(time_us);
                if let Some(full) = full {
                    // SAFETY: the next chunk takes its place.
                    unsafe { seal_payload(full.chunk.payload) };
                }
                full.insert(next)
            }
        };
        // SAFETY: there is room for the longest record here, beyond what is published.
        let out = unsafe { &mut *open.free_space().cast() };
        open.used += self.codec.encode(record, out);
        open.header().filled.store(open.used as u32, Release);
        Ok(())
    }
}

/// Says that a chunk will never change, which keeps the program's memory bounded over a long trace.
///
/// # Safety
/// `payload` starts a chunk's payload, which this process will not read or write again.
pub unsafe fn seal_payload(payload: *const u8) {
    // SAFETY: the header comes just before. The file's pages keep what a shared mapping held.
    unsafe {
        let header = payload.cast::<ChunkHeader>().sub(1);
        (*header).filled.fetch_or(SEALED, Release);
        release_payload(header);
    }
}
