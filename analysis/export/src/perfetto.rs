//! Perfetto's trace: a track for each thread, with its stacks as nested slices.

use std::io::Write;

use anyhow::Result;
use hpprof_model::{Detail, Job, Process, Thread, Unit};
use prost::Message;
use rustc_hash::FxHashSet;

use super::portions::{for_each_process, process_title, thread_title};
use super::stacks::Stacks;
use super::timeline::{self, Edge, Stretch};
use crate::Style;

pub fn write(job: &Job, style: Style, out: &mut dyn Write) -> Result<()> {
    let stacks = Stacks::new(job, style);
    let mut writer = Writer {
        job,
        stacks: &stacks,
        out,
        caveat: timeline::caveat(job),
        tracks: 0,
        ids: Ids::default(),
    };
    writer.intern_labels()?;
    for_each_process(job, Detail::WithTraces, |process, threads| {
        let calls = threads
            .iter()
            .map(|(thread, profile)| (*thread, timeline::mpi_calls(job, profile)));
        let calls: Vec<_> = calls.filter(|(_, calls)| !calls.is_empty()).collect();
        let threads = timeline::of_threads(job, &threads);
        // A rank is shown even if it was never sampled; its wrapper scripts are not.
        if threads.is_empty()
            && calls.is_empty()
            && process.memory_trace.is_empty()
            && (process.is_helper || process.rank.is_none())
        {
            return Ok(());
        }
        let track = writer.process(process, &threads)?;
        calls
            .iter()
            .try_for_each(|(thread, calls)| writer.mpi_calls(track, thread, calls))
    })
}

struct Writer<'a> {
    job: &'a Job,
    stacks: &'a Stacks,
    out: &'a mut dyn Write,
    caveat: &'static str,
    tracks: u64,
    ids: Ids,
}

/// Perfetto takes two equal pids or tids for one, but hosts repeat them.
#[derive(Default)]
struct Ids(FxHashSet<u32>);

impl Ids {
    /// Linux gives out none this large.
    const FIRST_SUBSTITUTE: u32 = 10_000_000;

    fn unique(&mut self, real: u32) -> i32 {
        let is_free = (1..Self::FIRST_SUBSTITUTE).contains(&real) && !self.0.contains(&real);
        let id = if is_free {
            real
        } else {
            Self::FIRST_SUBSTITUTE + self.0.len() as u32
        };
        self.0.insert(id);
        id as i32
    }
}

impl Writer<'_> {
    fn packet(&mut self, packet: Packet) -> Result<()> {
        let flags = if packet.interned_data.is_some() {
            STATE_CLEARED
        } else {
            NEEDS_STATE
        };
        let packet = Some(Packet {
            sequence_id: 1,
            sequence_flags: flags,
            ..packet
        });
        // Messages of one type that follow each other are one message.
        Ok(self.out.write_all(&Trace { packet }.encode_to_vec())?)
    }

    fn intern_labels(&mut self) -> Result<()> {
        let mut interned = InternedData::default();
        for (iid, label) in (1..).zip(&self.stacks.labels) {
            interned.event_names.push(EventName {
                iid,
                name: label.name.clone(),
            });
            interned
                .source_locations
                .extend(label.source.map(|source| SourceLocation {
                    iid,
                    file_name: self.job.symbols[source.file].path.clone(),
                    line_number: source.line,
                }));
        }
        self.packet(Packet {
            interned_data: Some(interned),
            ..Packet::default()
        })
    }

    fn track(&mut self, track: Track) -> Result<u64> {
        self.tracks += 1;
        let uuid = self.tracks;
        self.packet(Packet {
            track: Some(Track { uuid, ..track }),
            ..Packet::default()
        })?;
        Ok(uuid)
    }

    fn event(&mut self, time_ns: u64, event: Event) -> Result<()> {
        self.packet(Packet {
            timestamp: Some(time_ns),
            event: Some(event),
            ..Packet::default()
        })
    }

    /// Returns its track.
    fn process(&mut self, process: &Process, threads: &[(&Thread, Vec<Stretch>)]) -> Result<u64> {
        let pid = self.ids.unique(process.pid);
        let described = ProcessTrack {
            pid,
            command: process.command.clone(),
            sort_index: self.tracks as i32,
            name: process_title(process) + self.caveat,
        };
        let process_track = self.track(Track {
            process: Some(described),
            ..Track::default()
        })?;
        self.memory(process_track, process, "Allocated memory", |it| {
            it.live_bytes
        })?;
        self.memory(process_track, process, "Resident memory", |it| {
            it.resident_bytes
        })?;
        for (thread, stretches) in threads {
            let tid = if thread.number == 0 {
                pid
            } else {
                self.ids.unique(thread.tid)
            };
            let described = ThreadTrack {
                pid,
                tid,
                name: thread_title(thread),
            };
            let track = self.track(Track {
                thread: Some(described),
                ..Track::default()
            })?;
            self.slices(track, stretches)?;
            if self.job.measure.unit != Unit::Nanoseconds {
                self.running_count(process_track, thread, stretches)?;
            }
        }
        Ok(process_track)
    }

    /// A slice for each call.
    fn mpi_calls(&mut self, process_track: u64, thread: &Thread, calls: &[Stretch]) -> Result<()> {
        let track = self.track(Track {
            name: Some(format!("MPI calls of thread {}", thread.number)),
            parent: Some(process_track),
            ..Track::default()
        })?;
        calls.iter().try_for_each(|call| {
            let function = self.job.site(call.cost.node).outermost().function;
            let name_iid = Some(function.index() as u64 + 1);
            self.event(
                call.start_ns,
                Event {
                    kind: SLICE_BEGIN,
                    track,
                    name_iid,
                    ..Event::default()
                },
            )?;
            self.event(
                call.end_ns,
                Event {
                    kind: SLICE_END,
                    track,
                    ..Event::default()
                },
            )
        })
    }

    fn memory(
        &mut self,
        process_track: u64,
        process: &Process,
        name: &str,
        bytes: fn(&hpprof_model::MemoryLevel) -> u64,
    ) -> Result<()> {
        if process.memory_trace.is_empty() {
            return Ok(());
        }
        let track = self.track(Track {
            name: Some(name.to_owned()),
            parent: Some(process_track),
            counter: Some(CounterTrack { unit: UNIT_BYTES }),
            ..Track::default()
        })?;
        let (from_ns, to_ns) = (self.job.window).map_or((0, u64::MAX), |it| (it.from_ns, it.to_ns));
        let levels = &process.memory_trace;
        let first = (levels.partition_point(|it| it.time_ns <= from_ns)).saturating_sub(1);
        for level in levels[first..].iter().take_while(|it| it.time_ns <= to_ns) {
            let event = Event {
                kind: COUNTER,
                track,
                count: Some(bytes(level) as i64),
                ..Event::default()
            };
            self.event(level.time_ns.max(from_ns), event)?;
        }
        Ok(())
    }

    fn slices(&mut self, track: u64, stretches: &[Stretch]) -> Result<()> {
        timeline::for_each_edge(self.job, self.stacks, stretches, |edge, time_ns, label| {
            let iid = Some(label as u64 + 1);
            let event = match edge {
                Edge::Open => Event {
                    kind: SLICE_BEGIN,
                    name_iid: iid,
                    source_iid: self.stacks.labels[label].source.and(iid),
                    ..Event::default()
                },
                Edge::Close => Event {
                    kind: SLICE_END,
                    ..Event::default()
                },
            };
            self.event(time_ns, Event { track, ..event })
        })
    }

    fn running_count(
        &mut self,
        process_track: u64,
        thread: &Thread,
        stretches: &[Stretch],
    ) -> Result<()> {
        let track = self.track(Track {
            name: Some(format!(
                "{} of thread {}",
                self.job.measure.name, thread.number
            )),
            parent: Some(process_track),
            counter: Some(CounterTrack { unit: UNIT_COUNT }),
            ..Track::default()
        })?;
        let mut count = 0;
        stretches.iter().try_for_each(|stretch| {
            count += stretch.cost.value as i64;
            self.event(
                stretch.end_ns,
                Event {
                    kind: COUNTER,
                    track,
                    count: Some(count),
                    ..Event::default()
                },
            )
        })
    }
}

// The part of perfetto_trace.proto that is written.

const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;
const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const COUNTER: i32 = 4;
const UNIT_COUNT: i32 = 2;
const UNIT_BYTES: i32 = 3;

#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = 1)]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = 8)]
    timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    event: Option<Event>,
    #[prost(message, optional, tag = 12)]
    interned_data: Option<InternedData>,
    #[prost(uint32, tag = 13)]
    sequence_flags: u32,
    #[prost(message, optional, tag = 60)]
    track: Option<Track>,
}

#[derive(Message)]
struct Event {
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(uint64, optional, tag = 10)]
    name_iid: Option<u64>,
    #[prost(uint64, tag = 11)]
    track: u64,
    #[prost(int64, optional, tag = 30)]
    count: Option<i64>,
    #[prost(uint64, optional, tag = 34)]
    source_iid: Option<u64>,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, repeated, tag = 2)]
    event_names: Vec<EventName>,
    #[prost(message, repeated, tag = 4)]
    source_locations: Vec<SourceLocation>,
}

#[derive(Message)]
struct EventName {
    #[prost(uint64, tag = 1)]
    iid: u64,
    #[prost(string, tag = 2)]
    name: String,
}

#[derive(Message)]
struct SourceLocation {
    #[prost(uint64, tag = 1)]
    iid: u64,
    #[prost(string, tag = 2)]
    file_name: String,
    #[prost(uint32, tag = 4)]
    line_number: u32,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = 1)]
    uuid: u64,
    #[prost(string, optional, tag = 2)]
    name: Option<String>,
    #[prost(message, optional, tag = 3)]
    process: Option<ProcessTrack>,
    #[prost(message, optional, tag = 4)]
    thread: Option<ThreadTrack>,
    #[prost(uint64, optional, tag = 5)]
    parent: Option<u64>,
    #[prost(message, optional, tag = 8)]
    counter: Option<CounterTrack>,
}

#[derive(Message)]
struct ProcessTrack {
    #[prost(int32, tag = 1)]
    pid: i32,
    #[prost(string, repeated, tag = 2)]
    command: Vec<String>,
    #[prost(int32, tag = 3)]
    sort_index: i32,
    #[prost(string, tag = 6)]
    name: String,
}

#[derive(Message)]
struct ThreadTrack {
    #[prost(int32, tag = 1)]
    pid: i32,
    #[prost(int32, tag = 2)]
    tid: i32,
    #[prost(string, tag = 5)]
    name: String,
}

#[derive(Message)]
struct CounterTrack {
    #[prost(int32, tag = 3)]
    unit: i32,
}
