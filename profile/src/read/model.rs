//! A profile as its users see it. Every time is in nanoseconds, and an instant counts from 1970.

use crate::identity::Stat;
use crate::trace::Codec;
use crate::{
    Combine, Identity, Location, MetricFlags, ModuleFlags, NoteKind, Phase, Quantity, Rank, Rate,
    RunQueueSource, TraceRecord, Unit,
};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    pub parent_pid: u32,
    pub host: String,
    /// The same in every file of one job.
    pub experiment: [u8; 16],
    pub rank: Option<Rank>,
    pub phase: Phase,
    /// Present when the process called `exit` or `_exit`.
    pub exit_status: Option<i32>,
    pub version: u32,
    /// It exited, or the copier or its sampler saw it die.
    pub has_ended: bool,
    /// Its exit would leave no record, so the lack of one does not mean a crash.
    pub may_end_unseen: bool,
    pub is_sampled_from_outside: bool,
    /// Sampling from outside was finished while it ran on.
    pub is_detached: bool,
    pub started_ns: u64,
    /// Its end, if it recorded one; otherwise the latest instant that the file mentions.
    pub last_seen_ns: u64,
    /// For a copy of a profile that was still growing, how soon the next copy was due.
    pub write_interval_ms: Option<u32>,
    /// Threads that were followed, including those too short to be listed.
    pub threads_started: u64,
    /// Samples of threads that could not be listed, beyond each thread's own `lost`.
    pub lost_samples: u64,
    /// The kernel's CPU time of the descendants that it waited for, if it has ended or called exec.
    pub children_cpu_ns: u64,
    /// Its greatest resident memory. Zero, like the next, if that is not known.
    pub peak_rss_bytes: u64,
    /// The cores that a batch system gave the job on its host.
    pub allocated_cores: u32,
    /// One for each program that the process ran, in order.
    pub images: Vec<Image>,
    pub notes: Vec<Note>,
    /// The first thing wrong with the file. What could be kept is here all the same.
    pub damage: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Dead,
    /// It recorded no end, and ran on another host or in another pid namespace.
    Unknown,
}

impl Process {
    /// The arguments of the last program that it ran.
    pub fn command(&self) -> &[String] {
        self.images.last().map_or(&[], |image| &image.arguments)
    }

    /// Whether it ran on this host since its last boot, and in our pid namespace.
    pub fn is_of_this_node(&self) -> bool {
        static HERE: LazyLock<Identity> = LazyLock::new(Identity::of_this_process);
        let node = |identity: &Identity| (identity.boot_id, identity.pid_namespace);
        node(&self.identity) == node(&HERE)
    }

    pub fn liveness(&self) -> Liveness {
        let Identity {
            start_ticks, pid, ..
        } = self.identity;
        if self.has_ended {
            return Liveness::Dead;
        }
        if start_ticks == 0 || !self.is_of_this_node() {
            return Liveness::Unknown;
        }
        let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        // The first thread is a zombie after `pthread_exit`, while the others run on.
        let has_other_threads =
            || std::fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|tasks| tasks.count() > 1);
        match Stat::parse(&stat).map(|stat| (stat.state, stat.start_ticks)) {
            Some((b'Z' | b'X', _)) if !has_other_threads() => Liveness::Dead,
            Some((_, started)) if started == start_ticks => Liveness::Alive,
            _ => Liveness::Dead,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Image {
    pub started_ns: u64,
    pub executable: PathBuf,
    pub working_directory: PathBuf,
    pub arguments: Vec<String>,
    /// The `HPRUN_NAME=value` variables that were in force.
    pub settings: Vec<String>,
    /// Written by `hprun` before its exec. It has no threads; the next image, if any, does.
    pub from_launcher: bool,
    pub traced: bool,
    /// Those that are sampled come before those that are counted.
    pub metrics: Vec<Metric>,
    /// `Location::Code` holds an index into these. Only modules that were sampled are here.
    pub modules: Vec<Module>,
    /// `Location::Named` holds an index into these, and `Location::Link` into the threads.
    pub frames: Vec<NamedFrame>,
    pub threads: Vec<Thread>,
    /// What a compiler in the process wrote to its `perf-PID.map`.
    pub code_names: Vec<u8>,
    /// Empty unless MEMORY was traced.
    pub memory_trace: Vec<MemoryPoint>,
    pub mpi: crate::mpi::ImageRecords,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamedFrame {
    pub name: String,
    /// Empty if it has no source.
    pub file: String,
    pub first_line: u32,
    pub is_python: bool,
}

/// [`crate::MemoryRecord`] describes each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryPoint {
    pub time_ns: u64,
    pub resident_bytes: u64,
    pub most_bytes: u64,
    pub last_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountedValue {
    pub node: u32,
    /// An index into the image's metrics.
    pub metric: usize,
    pub value: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// The event that was measured. REALTIME is two metrics of one name.
    pub name: String,
    /// The event that the user asked for, if this one was substituted for it.
    pub requested: Option<String>,
    pub quantity: Quantity,
    pub unit: Unit,
    pub combine: Combine,
    pub rate: Rate,
    pub flags: MetricFlags,
}

impl Metric {
    /// What `hprun -e` calls it. A counted metric is named `EVENT.part`.
    pub fn event(&self) -> &str {
        match self.name.split_once('.') {
            Some((event, _)) if self.quantity == Quantity::Counted => event,
            _ => &self.name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    pub load_bias: u64,
    /// Run-time addresses. A later module with the same ones replaced this.
    pub range: Range<u64>,
    /// Recorded only for a file with no build id; otherwise zero.
    pub file_size: u64,
    pub modified_ns: u64,
    /// Takes their place if that file was deleted already.
    pub loaded_hash: u32,
    pub flags: ModuleFlags,
    /// Its functions as lines of a perf map, if its file had no path.
    pub code_names: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub time_ns: u64,
    pub kind: NoteKind,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub started_ns: u64,
    pub ended_ns: Option<u64>,
    /// Its CPU clock's growth while it was followed, as last read.
    pub cpu_ns: u64,
    /// In a brief process: CPU time for which no sample stands, and which is in `Location::Unsampled`.
    pub surplus_ns: u64,
    /// In a brief process: how much more its samples stand for than the CPU time that it had.
    pub shortfall_ns: u64,
    /// How long it has been ready to run but not on a CPU, and how that is known.
    pub run_queue: Option<(u64, RunQueueSource)>,
    /// The CPUs that it was last allowed, one bit for each. Empty if they are not known.
    pub cpus: Vec<u8>,
    /// The most threads that served the OpenMP regions that it opened, without itself.
    pub openmp_workers: u32,
    /// Stacks that were recorded.
    pub samples: u64,
    /// Of those, how many did not reach the thread's first frame.
    pub partial: u64,
    /// Of those, how many have a frame that was guessed from a frame pointer.
    pub guessed: u64,
    /// Samples passed over to bound the handler's time. An earlier one carries their weight.
    pub skipped: u64,
    /// Samples for which the file had no room.
    pub lost: u64,
    /// How often the handler ran, and for how long in all and at most.
    pub signals: u64,
    pub handler_ns: u64,
    pub longest_handler_ns: u64,
    /// Set if the thread was inside the handler when the file was read.
    pub in_handler_since_ns: Option<u64>,
    /// The node where it was last seen, and when.
    pub latest: Option<(u32, u64)>,
    /// Set if it is in a wrapped blocking call, at the latest node. The wait up to the process's
    /// `last_seen_ns` is already in that node's value and in the trace.
    pub waiting_since_ns: Option<u64>,
    /// The root is first, and a parent comes before its children. Two children of one parent may
    /// have the same location.
    pub nodes: Vec<Node>,
    /// Each one's node exists. A node may have several of one metric, which combine.
    pub counted: Vec<CountedValue>,
    /// A call that has not ended is in its values and its trace, up to the process's `last_seen_ns`.
    pub mpi: crate::mpi::ThreadRecords,
    pub(super) metric_count: usize,
    pub(super) values: Vec<u64>,
    /// Each chunk's first time in microseconds, and its encoded records.
    pub(super) trace_chunks: Vec<(u64, Vec<u8>)>,
    pub(super) unfinished_wait: Option<TraceRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// The root is its own parent.
    pub parent: u32,
    pub location: Location,
    /// Samples that ended here.
    pub samples: u32,
    /// For a node on the latest path: every sample since this instant has passed through it.
    pub entered_ns: u64,
}

impl Thread {
    /// What was charged to the node itself: one value for each of the image's sampled metrics.
    pub fn values(&self, node: usize) -> &[u64] {
        &self.values[node * self.metric_count..][..self.metric_count]
    }

    /// The nodes from `node` up to, but without, the root.
    pub fn path_to_root(&self, node: u32) -> impl Iterator<Item = &Node> {
        let parents = std::iter::successors(Some(node), |&i| Some(self.nodes[i as usize].parent));
        parents
            .take_while(|&index| index != 0)
            .map(|index| &self.nodes[index as usize])
    }

    /// In order of time. Each record's node and metric exist.
    pub fn trace(&self) -> impl Iterator<Item = TraceRecord> {
        let stored = self.trace_chunks.iter().flat_map(|(start_us, bytes)| {
            let (mut codec, mut bytes) = (Codec::starting_at(*start_us), &bytes[..]);
            std::iter::from_fn(move || codec.decode(&mut bytes))
        });
        stored.chain(self.unfinished_wait).filter(|record| {
            (record.node as usize) < self.nodes.len() && record.metric < self.metric_count
        })
    }
}
