//! Turns the file's chunks into the model.

use super::{
    CountedValue, Image, Liveness, MemoryPoint, Metric, Module, NamedFrame, Node, Note, Process,
    ReadError, Thread,
};
use crate::layout::{
    CHUNK_ALIGNMENT, ChunkHeader, ChunkKind, ENTERED_UNIT_NS, FILLED_MASK, FIRST_OPTIONAL_KIND,
    FRAME_OF_PYTHON, FrameRecord, Header, IMAGE_FROM_LAUNCHER, IMAGE_TRACED, ImageRecord, MAGIC,
    MemoryRecord, MetricRecord, ModuleRecord, NodeRecord, NoteRecord, Record, ThreadRecord,
    TraceStart, ValueRecord,
};
use crate::{
    Combine, FORMAT_VERSION, Location, MAX_METRICS, MetricFlags, ModuleFlags, NoteKind, Phase,
    Quantity, Rate, RunQueueSource, TraceRecord, Unit,
};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

/// No true count or duration is this large: it is nine years of nanoseconds.
pub(super) const IMPLAUSIBLE: u64 = 1 << 58;

pub fn header(bytes: &[u8]) -> Result<Header, ReadError> {
    if !bytes.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic) {
        return Err(ReadError::NotAProfile);
    }
    let (header, _) = Header::split_from(bytes).ok_or(ReadError::TooShort)?;
    match header.version {
        0 => Err(ReadError::NotAProfile),
        1..=FORMAT_VERSION => Ok(header),
        newer => Err(ReadError::NewerVersion(newer)),
    }
}

pub fn process(bytes: &[u8]) -> Result<Process, ReadError> {
    let header = header(bytes)?;
    let (phase, rank) = (header.phase(), header.rank());
    let (mut chunks, end) = list_chunks(bytes);
    let mut contents = Contents::default();
    if phase.is_none() {
        contents.damaged("its header is damaged");
    }
    if end < header.length.into_inner() {
        contents.damaged("it is cut short, or a chunk's header is damaged");
    }
    // Nodes may name a module that lies later in the file, and values a later node.
    chunks.sort_by_key(|chunk| match chunk.kind {
        Some(ChunkKind::Nodes) => 1,
        Some(ChunkKind::Values) => 2,
        _ => 0,
    });
    for chunk in &chunks {
        if contents.add(chunk).is_none() {
            contents.damaged("a chunk is damaged");
        }
    }

    let exited = phase == Some(Phase::Exited);
    let ended_ns = header.ended_ns.into_inner();
    let outside = header.outside.into_inner();
    let instants = [header.started_ns, ended_ns, header.written_ns.into_inner()];
    let last_seen_ns = contents.instants().chain(instants).max().unwrap_or(0);
    let mut process = Process {
        identity: header.identity,
        parent_pid: header.parent_pid,
        host: padded_text(&header.host),
        experiment: header.experiment,
        rank,
        phase: phase.unwrap_or(Phase::Running),
        exit_status: exited.then_some(header.exit_status.into_inner()),
        version: header.version,
        has_ended: exited || ended_ns != 0,
        may_end_unseen: header.may_end_unseen.into_inner() != 0,
        is_sampled_from_outside: outside & crate::layout::SAMPLED_FROM_OUTSIDE != 0,
        is_detached: outside & crate::layout::DETACHED != 0,
        started_ns: header.started_ns,
        last_seen_ns,
        write_interval_ms: Some(header.write_interval_ms.into_inner()).filter(|&ms| ms != 0),
        threads_started: header.threads_started.into_inner().min(IMPLAUSIBLE),
        lost_samples: header.lost_samples.into_inner().min(IMPLAUSIBLE),
        children_cpu_ns: (header.children_cpu_ns.into_inner())
            .saturating_sub(header.earlier_children_cpu_ns.into_inner())
            .min(IMPLAUSIBLE),
        peak_rss_bytes: header.peak_rss_bytes.into_inner(),
        allocated_cores: header.allocated_cores.into_inner(),
        images: contents.images,
        notes: contents.notes,
        damage: contents.damage,
    };
    // Nothing writes to the file while every thread sleeps, but their waits go on.
    let mut threads = process
        .images
        .last()
        .into_iter()
        .flat_map(|image| &image.threads);
    let is_current = process.write_interval_ms.is_none();
    if threads.any(|thread| thread.waiting_since_ns.is_some() || thread.mpi.is_inside())
        && is_current
        && process.liveness() == Liveness::Alive
    {
        process.last_seen_ns = last_seen_ns.max(crate::wall_clock_ns());
    }
    finish_waits(&mut process.images, process.last_seen_ns);
    Ok(process)
}

struct Chunk<'a> {
    id: u32,
    kind: Option<ChunkKind>,
    owner: u32,
    filled: usize,
    /// Shorter than it should be if the file ends inside it.
    payload: &'a [u8],
}

/// Also returns the offset at which the whole chunks end.
fn list_chunks(bytes: &[u8]) -> (Vec<Chunk<'_>>, u64) {
    let mut chunks = Vec::new();
    let mut offset = size_of::<Header>();
    while let Some((header, rest)) = ChunkHeader::split_from(&bytes[offset..]) {
        let (kind, length) = (header.kind.into_inner(), header.length as usize);
        if kind == 0 || length == 0 || length % CHUNK_ALIGNMENT != 0 {
            break;
        }
        let payload = rest.get(..length - size_of::<ChunkHeader>());
        let is_known = ChunkKind::from_code(kind).is_some();
        chunks.extend((is_known || kind < FIRST_OPTIONAL_KIND).then_some(Chunk {
            id: (offset / CHUNK_ALIGNMENT) as u32,
            kind: ChunkKind::from_code(kind),
            owner: header.owner,
            filled: (header.filled.into_inner() & FILLED_MASK) as usize,
            payload: payload.unwrap_or(rest),
        }));
        if payload.is_none() {
            break;
        }
        offset += length;
    }
    (chunks, offset as u64)
}

/// What the chunks so far have held. The maps take a chunk's id to its place in `images`.
#[derive(Default)]
struct Contents {
    images: Vec<Image>,
    notes: Vec<Note>,
    damage: Option<&'static str>,
    image_places: HashMap<u32, usize>,
    module_places: HashMap<u32, (usize, u32)>,
    frame_places: HashMap<u32, (usize, u32)>,
    metric_places: HashMap<u32, (usize, usize)>,
    thread_places: HashMap<u32, (usize, usize)>,
    /// Nodes are numbered by position, so none after a bad one can be trusted.
    broken_trees: HashSet<u32>,
}

impl Contents {
    fn damaged(&mut self, why: &'static str) {
        self.damage.get_or_insert(why);
    }

    fn add(&mut self, chunk: &Chunk) -> Option<()> {
        let image = self.image_places.get(&chunk.owner).copied();
        match chunk.kind? {
            ChunkKind::Image => {
                self.images.push(parse_image(chunk.payload)?);
                self.image_places.insert(chunk.id, self.images.len() - 1);
            }
            ChunkKind::Note => self.notes.push(parse_note(chunk.payload)?),
            ChunkKind::Metric => {
                let (metric, owner) = (parse_metric(chunk.payload)?, &mut self.images[image?]);
                let count = owner.metrics.len();
                if metric.quantity == Quantity::Counted {
                    self.metric_places.insert(chunk.id, (image?, count));
                } else if !owner.threads.is_empty()
                    || count == MAX_METRICS
                    || count != sampled_count(owner)
                {
                    return None;
                }
                owner.metrics.push(metric);
            }
            ChunkKind::Frame => {
                let frames = &mut self.images[image?].frames;
                frames.push(parse_frame(chunk.payload)?);
                let place = (image?, frames.len() as u32 - 1);
                self.frame_places.insert(chunk.id, place);
            }
            ChunkKind::CodeNames => {
                let text = next_string(&mut { chunk.payload })?;
                let names = match self.module_places.get(&chunk.owner) {
                    Some(&(image, at)) => &mut self.images[image].modules[at as usize].code_names,
                    None => &mut self.images[image?].code_names,
                };
                names.extend(text);
            }
            ChunkKind::Cpus => {
                let &(image, thread) = self.thread_places.get(&chunk.owner)?;
                let mask = next_string(&mut { chunk.payload })?;
                self.images[image].threads[thread].cpus = mask.to_vec();
            }
            ChunkKind::MemoryTrace => {
                let points = parse_memory_trace(chunk.payload);
                self.images[image?].memory_trace.extend(points);
            }
            ChunkKind::Values => self.add_values(chunk)?,
            kind @ (ChunkKind::MpiOperations
            | ChunkKind::MpiCommunicators
            | ChunkKind::MpiPeers) => {
                self.images[image?].mpi.add(kind, chunk.payload);
            }
            kind @ (ChunkKind::MpiCall | ChunkKind::MpiTrace) => {
                let &(image, thread) = self.thread_places.get(&chunk.owner)?;
                self.images[image].threads[thread]
                    .mpi
                    .add(kind, chunk.payload);
            }
            ChunkKind::Module => {
                let modules = &mut self.images[image?].modules;
                modules.push(parse_module(chunk.payload)?);
                let place = (image?, modules.len() as u32 - 1);
                self.module_places.insert(chunk.id, place);
            }
            ChunkKind::Thread => {
                let owner = &mut self.images[image?];
                let thread = parse_thread(chunk.payload, sampled_count(owner))?;
                let place = (image?, owner.threads.len());
                owner.threads.push(thread);
                self.thread_places.insert(chunk.id, place);
            }
            ChunkKind::Trace => {
                let &(image, thread) = self.thread_places.get(&chunk.owner)?;
                let published = &chunk.payload[..chunk.filled.min(chunk.payload.len())];
                if let Some((start, records)) = TraceStart::split_from(published) {
                    let chunks = &mut self.images[image].threads[thread].trace_chunks;
                    chunks.push((start.time_us, records.to_vec()));
                }
            }
            ChunkKind::Nodes => {
                if self.broken_trees.contains(&chunk.owner) || self.add_nodes(chunk).is_none() {
                    self.broken_trees.insert(chunk.owner);
                    return None;
                }
            }
        }
        Some(())
    }

    fn add_nodes(&mut self, chunk: &Chunk) -> Option<()> {
        let &(image, thread) = self.thread_places.get(&chunk.owner)?;
        let thread = &mut self.images[image].threads[thread];
        let mut rest = chunk.payload;
        for _ in 0..chunk.filled {
            let (record, after) = NodeRecord::split_from(rest)?;
            let (values, after) = after.split_at_checked(8 * thread.metric_count)?;
            let values = values.as_chunks().0.iter().map(|&v| u64::from_le_bytes(v));
            rest = after;
            if record.parent as usize >= thread.nodes.len()
                || values.clone().any(|value| value >= IMPLAUSIBLE)
            {
                return None;
            }
            let location = match Location::decode(record.module, record.address)? {
                Location::Root => return None,
                Location::Code {
                    module: id,
                    address,
                } => match (self.module_places.get(&id), self.frame_places.get(&id)) {
                    (Some(&(owner, module)), _) if owner == image => {
                        Location::Code { module, address }
                    }
                    (_, Some(&(owner, frame))) if owner == image => {
                        let line = address as u32;
                        Location::Named { frame, line }
                    }
                    _ => {
                        self.damage.get_or_insert("a module's record is missing");
                        Location::Unmapped { address }
                    }
                },
                Location::Link { thread, node } => match self.thread_places.get(&thread) {
                    Some(&(owner, thread)) if owner == image && record.parent == 0 => {
                        let thread = thread as u32;
                        Location::Link { thread, node }
                    }
                    _ => return None,
                },
                other => other,
            };
            let age_ns = u64::from(record.entered.into_inner()) * ENTERED_UNIT_NS;
            let parent_entered_ns = thread.nodes[record.parent as usize].entered_ns;
            thread.values.extend(values);
            thread.nodes.push(Node {
                parent: record.parent,
                location,
                samples: record.samples.into_inner(),
                entered_ns: parent_entered_ns.max(thread.started_ns.saturating_add(age_ns)),
            });
        }
        Some(())
    }

    fn add_values(&mut self, chunk: &Chunk) -> Option<()> {
        let &(image, thread) = self.thread_places.get(&chunk.owner)?;
        let thread = &mut self.images[image].threads[thread];
        let mut rest = chunk.payload;
        for _ in 0..chunk.filled {
            let record;
            (record, rest) = ValueRecord::split_from(rest)?;
            let &(owner, metric) = self.metric_places.get(&record.metric)?;
            let (node, value) = (record.node, record.value.into_inner());
            if owner != image || value >= IMPLAUSIBLE {
                return None;
            }
            // A copy can be newer here than in its tree.
            if (node as usize) < thread.nodes.len() {
                thread.counted.push(CountedValue {
                    node,
                    metric,
                    value,
                });
            }
        }
        Some(())
    }

    fn instants(&self) -> impl Iterator<Item = u64> {
        let threads = self.images.iter().flat_map(|image| &image.threads);
        let of_threads = threads.flat_map(|t| {
            [
                t.latest.map(|(_, when)| when),
                t.ended_ns,
                t.mpi.latest_ns(),
            ]
        });
        let of_images = self.images.iter().map(|image| image.started_ns);
        of_threads.flatten().chain(of_images)
    }
}

fn sampled_count(image: &Image) -> usize {
    (image.metrics).partition_point(|metric| metric.quantity != Quantity::Counted)
}

/// Charges each wait that was still going on when its image ended or was last seen.
fn finish_waits(images: &mut [Image], last_seen_ns: u64) {
    let mut end_ns = last_seen_ns;
    for image in images.iter_mut().rev() {
        let is_waiting = |metric: &Metric| metric.quantity == Quantity::OffCpuTime;
        let off_cpu = image.metrics.iter().position(is_waiting);
        for thread in &mut image.threads {
            let node_count = thread.nodes.len();
            thread.latest.take_if(|(n, _)| *n as usize >= node_count);
            if let (Some(metric), Some(since_ns), Some((node, _))) =
                (off_cpu, thread.waiting_since_ns, thread.latest)
            {
                let time_ns = thread.ended_ns.unwrap_or(end_ns);
                let value = time_ns.saturating_sub(since_ns).min(IMPLAUSIBLE);
                thread.values[node as usize * thread.metric_count + metric] += value;
                thread.unfinished_wait = image.traced.then_some(TraceRecord {
                    time_ns,
                    node,
                    metric,
                    value,
                });
            }
        }
        super::mpi::finish_calls(image, end_ns);
        end_ns = image.started_ns;
    }
}

fn parse_image(payload: &[u8]) -> Option<Image> {
    let (record, mut rest) = ImageRecord::split_from(payload)?;
    let executable = path(next_string(&mut rest)?);
    let working_directory = path(next_string(&mut rest)?);
    let arguments = (0..record.argument_count).map(|_| next_string(&mut rest).map(text));
    let arguments = arguments.collect::<Option<_>>()?;
    let settings = std::iter::from_fn(|| next_string(&mut rest).filter(|s| !s.is_empty()));
    Some(Image {
        started_ns: record.started_ns,
        executable,
        working_directory,
        arguments,
        settings: settings.map(text).collect(),
        from_launcher: record.flags & IMAGE_FROM_LAUNCHER != 0,
        traced: record.flags & IMAGE_TRACED != 0,
        metrics: Vec::new(),
        modules: Vec::new(),
        frames: Vec::new(),
        threads: Vec::new(),
        code_names: Vec::new(),
        memory_trace: Vec::new(),
        mpi: Default::default(),
    })
}

fn parse_metric(payload: &[u8]) -> Option<Metric> {
    let (record, mut rest) = MetricRecord::split_from(payload)?;
    let quantity = Quantity::from_code(record.quantity.into())?;
    Some(Metric {
        name: text(next_string(&mut rest)?),
        requested: Some(text(next_string(&mut rest)?)).filter(|name| !name.is_empty()),
        quantity,
        unit: Unit::from_code(record.unit.into()).unwrap_or(quantity.unit()),
        combine: Combine::from_code(record.combine.into())?,
        rate: match record.frequency {
            0 => Rate::Period(record.period.max(1)),
            frequency => Rate::Frequency(frequency),
        },
        flags: MetricFlags::from_bits_truncate(record.flags.into_inner()),
    })
}

fn parse_module(payload: &[u8]) -> Option<Module> {
    let (record, mut rest) = ModuleRecord::split_from(payload)?;
    Some(Module {
        path: path(next_string(&mut rest)?),
        build_id: next_string(&mut rest)?.to_vec(),
        load_bias: record.load_bias,
        range: record.start..record.end,
        file_size: record.file_size,
        modified_ns: record.modified_ns,
        loaded_hash: record.loaded_hash,
        code_names: Vec::new(),
        flags: ModuleFlags::from_bits_truncate(record.flags),
    })
}

fn parse_frame(payload: &[u8]) -> Option<NamedFrame> {
    let (record, mut rest) = FrameRecord::split_from(payload)?;
    Some(NamedFrame {
        name: text(next_string(&mut rest)?),
        file: text(next_string(&mut rest)?),
        first_line: record.first_line,
        is_python: record.flags & FRAME_OF_PYTHON != 0,
    })
}

fn parse_memory_trace(mut rest: &[u8]) -> impl Iterator<Item = MemoryPoint> {
    std::iter::from_fn(move || {
        let record;
        (record, rest) = MemoryRecord::split_from(rest)?;
        let bytes = |field: AtomicU64| Some(field.into_inner()).filter(|&n| n < IMPLAUSIBLE);
        Some(MemoryPoint {
            time_ns: Some(record.time_ns.into_inner()).filter(|&ns| ns != 0)?,
            resident_bytes: bytes(record.resident_bytes)?,
            most_bytes: bytes(record.most_bytes)?,
            last_bytes: bytes(record.last_bytes)?,
        })
    })
}

fn parse_note(payload: &[u8]) -> Option<Note> {
    let (record, mut rest) = NoteRecord::split_from(payload)?;
    Some(Note {
        time_ns: record.time_ns,
        kind: NoteKind::from_code(record.kind).unwrap_or(NoteKind::Other),
        text: text(next_string(&mut rest)?),
    })
}

fn parse_thread(payload: &[u8], metric_count: usize) -> Option<Thread> {
    let (record, _) = ThreadRecord::split_from(payload)?;
    let instant = |field: AtomicU64| Some(field.into_inner()).filter(|&ns| ns != 0);
    let count = |field: AtomicU64| Some(field.into_inner()).filter(|&n| n < IMPLAUSIBLE);
    let name = record.name.map(|half| half.into_inner().to_le_bytes());
    let root = Node {
        parent: 0,
        location: Location::Root,
        samples: 0,
        entered_ns: record.started_ns,
    };
    Some(Thread {
        tid: record.tid,
        name: padded_text(name.as_flattened()),
        started_ns: record.started_ns,
        ended_ns: instant(record.ended_ns),
        cpu_ns: count(record.cpu_ns)?,
        surplus_ns: count(record.surplus_ns)?,
        shortfall_ns: count(record.shortfall_ns)?,
        run_queue: count(record.run_queue_ns).zip(RunQueueSource::from_code(
            record.run_queue_source.into_inner(),
        )),
        cpus: Vec::new(),
        openmp_workers: record.openmp_workers.into_inner(),
        samples: count(record.samples)?,
        partial: count(record.partial)?,
        guessed: count(record.guessed)?,
        skipped: count(record.skipped)?,
        lost: count(record.lost)?,
        signals: count(record.signals)?,
        handler_ns: count(record.handler_ns)?,
        longest_handler_ns: count(record.longest_handler_ns)?,
        in_handler_since_ns: instant(record.in_handler_since_ns),
        latest: instant(record.latest_ns).map(|when| (record.latest_node.into_inner(), when)),
        waiting_since_ns: instant(record.waiting_since_ns),
        nodes: vec![root],
        counted: Vec::new(),
        mpi: Default::default(),
        metric_count,
        values: vec![0; metric_count],
        trace_chunks: Vec::new(),
        unfinished_wait: None,
    })
}

fn next_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = rest.split_first_chunk()?;
    *rest = after;
    rest.split_off(..u32::from_le_bytes(*length) as usize)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn padded_text(bytes: &[u8]) -> String {
    text(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
