//! Facts about a process and its threads. Times are nanoseconds, and instants count from 1970.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// Where the store keeps it. Selecting processes does not change this.
    pub slot: usize,
    /// The name of its file in the measurement directory.
    pub file: String,
    /// A rank's descendants carry its rank.
    pub rank: Option<Rank>,
    /// The size of its rank's world, if the launcher told it.
    pub world_size: Option<u32>,
    /// Another process of its rank did more work: this is a wrapper script or a child.
    pub is_helper: bool,
    /// `mpiexec` or one of its kind.
    pub is_daemon: bool,
    pub host: String,
    pub pid: u32,
    pub parent_pid: u32,
    /// The arguments of the last program that it ran.
    pub command: Vec<String>,
    pub state: State,
    /// The code of its [`hprun_profile::Phase`].
    pub phase_code: u32,
    pub started_ns: u64,
    pub last_seen_ns: u64,
    pub traced: bool,
    /// The ranks that `hprun` was told to measure, as [`hprun_settings::Selection`] writes them.
    pub measured_ranks: Option<String>,
    /// For a copy of a profile that was still growing, how soon the next copy was due.
    pub write_interval_ms: Option<u32>,
    /// Including those too short to be listed.
    pub threads_started: u64,
    /// Samples of threads that could not be listed.
    pub lost_samples: u64,
    pub threads: Vec<Thread>,
    pub notes: Vec<Note>,
    /// The first thing wrong with its file.
    pub damage: Option<String>,
    /// Threads that were too brief to be listed.
    pub unlisted_threads: u64,
    /// The kernel's CPU time of its descendants, if `hprun` itself started it. This and the next two
    /// are cleared once a [`crate::Job`] has put them into its values.
    pub children_cpu_ns: Option<u64>,
    /// Those of its first thread in its last program, as [`hprun_profile::Thread`] has them.
    pub surplus_ns: u64,
    pub shortfall_ns: u64,
    /// Its greatest resident memory. Zero, like the next, if that is not known.
    pub peak_rss_bytes: u64,
    /// The cores that a batch system gave the job on its host.
    pub allocated_cores: u32,
    /// Its OpenMP workers' stacks continue their openers', as they do from version 2 of the format.
    pub joins_regions: bool,
    /// In order of time. Empty unless MEMORY was traced.
    pub memory_trace: Vec<MemoryLevel>,
    /// With `hprun -e MPI`, unless it has exited outside MPI.
    pub mpi: Option<crate::mpi::MpiState>,
    /// It had no runtime, and was sent no signals.
    pub is_sampled_from_outside: bool,
    /// That was finished while it ran on, so its profile is whole whatever its state.
    pub is_detached: bool,
}

impl Process {
    pub fn samples(&self) -> u64 {
        self.threads.iter().map(|thread| thread.samples).sum()
    }

    /// Its profile is known to lack the end of its run, or may.
    pub fn is_cut_short(&self) -> bool {
        let awaits_copy = self.write_interval_ms.is_some()
            && !matches!(self.state, State::Exited(_) | State::Running);
        awaits_copy || self.damage.is_some()
    }

    /// `rank 3`, or `pid 4242` outside MPI.
    pub fn label(&self) -> String {
        match self.rank {
            Some(rank) if self.is_helper => format!("rank {rank}, pid {}", self.pid),
            Some(rank) => format!("rank {rank}"),
            None => format!("pid {}", self.pid),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rank {
    /// 0 for the ranks that the launcher started; then 1, 2, … for each MPI_Comm_spawn.
    pub world: u32,
    pub number: u32,
}

impl fmt::Display for Rank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.world {
            0 => write!(out, "{}", self.number),
            world => write!(out, "{} of spawn {world}", self.number),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// With its exit status. A Go program leaves none, however it ends.
    Exited(Option<i32>),
    Running,
    /// Gone with no recorded end, as after a fatal signal.
    Dead,
    /// It became a program that the runtime could not follow, and is gone.
    Unmeasured,
    /// No end is recorded, and it ran where we cannot look.
    Unknown,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exited(Some(_)) => "exited",
            Self::Exited(None) => "ended",
            Self::Running => "running",
            Self::Dead => "dead",
            Self::Unmeasured => "unmeasured",
            Self::Unknown => "unknown",
        }
    }
}

/// A process's memory at its highest, from this instant until the next level's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryLevel {
    pub time_ns: u64,
    pub live_bytes: u64,
    pub resident_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub time_ns: u64,
    /// Whether it casts doubt on the values.
    pub is_warning: bool,
    pub text: String,
}

/// The counts are those of [`hprun_profile::Thread`], summed over the programs that it ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// Its place in the process, in order of starting: 0 is the first thread.
    pub number: u32,
    pub tid: u32,
    pub name: String,
    pub started_ns: u64,
    pub ended_ns: Option<u64>,
    pub cpu_ns: u64,
    pub samples: u64,
    pub partial: u64,
    pub guessed: u64,
    pub skipped: u64,
    pub lost: u64,
    pub signals: u64,
    pub handler_ns: u64,
    pub longest_handler_ns: u64,
    pub in_handler_since_ns: Option<u64>,
    pub waiting_since_ns: Option<u64>,
    /// How long it was ready to run but had no CPU.
    pub run_queue_ns: Option<u64>,
    /// The kernel did not count that, and only part of it could be inferred.
    pub is_run_queue_partial: bool,
    /// The CPUs that it was last allowed, one bit for each. Empty if they are not known.
    #[serde(rename = "cpus", serialize_with = "as_ranges", skip_deserializing)]
    pub cpu_mask: Vec<u8>,
    /// The most other threads that served the outermost OpenMP regions that it opened.
    pub openmp_workers: u32,
}

impl Thread {
    /// The numbers of the CPUs that it was last allowed.
    pub fn cpus(&self) -> impl Iterator<Item = u32> {
        cpus_in(&self.cpu_mask)
    }

    /// From its start until it ended, or its process was last seen.
    pub fn life(&self, process: &Process) -> Range<u64> {
        self.started_ns..(self.ended_ns.unwrap_or(process.last_seen_ns)).max(self.started_ns)
    }

    pub fn lifetime_ns(&self, process: &Process) -> u64 {
        self.life(process).end - self.started_ns
    }

    /// Its time in the run queue. The kernel's count may go back to before it was followed.
    pub fn queued_ns(&self, process: &Process) -> Option<u64> {
        let off_cpu_ns = self.lifetime_ns(process).saturating_sub(self.cpu_ns);
        Some(self.run_queue_ns?.min(off_cpu_ns))
    }
}

fn cpus_in(mask: &[u8]) -> impl Iterator<Item = u32> {
    (0..8 * mask.len() as u32).filter(|cpu| mask[*cpu as usize / 8] & (1 << (cpu % 8)) != 0)
}

fn as_ranges<S: Serializer>(mask: &[u8], out: S) -> Result<S::Ok, S::Error> {
    let ranges = (!mask.is_empty()).then(|| crate::rank_ranges(cpus_in(mask), usize::MAX));
    ranges.serialize(out)
}
