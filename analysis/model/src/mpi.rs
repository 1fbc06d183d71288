//! What `hprun -e MPI` knows beside its counts, which lie on the tree: peers, and what ranks wait for.

pub use hprun_profile::mpi::{
    BYTES, CALLS, EVENT, LEAST_TRACED_NS, SHORTEST, SIZE_CLASSES, TIME, TRACED,
    WHOLLY_TRACED_CALLS, largest_in_class,
};
use serde::{Deserialize, Serialize};

use crate::{Job, ThreadProfile, TraceEntry, harmless};

/// What went from one rank of a world to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    pub messages: u64,
    pub bytes: u64,
}

/// Where a process stood in MPI when it was last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MpiState {
    pub threads: Vec<MpiThread>,
    /// Those of its active requests, without repeats.
    pub open: Vec<Operation>,
    pub communicators: Vec<Communicator>,
    pub threads_call_at_once: bool,
    /// It has used a buffered send or the like, so `open` may not be all that is on its way.
    pub has_unseen_transfers: bool,
    pub largest_send_mib: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MpiThread {
    pub tid: u32,
    pub calls: u64,
    /// When its latest call began, apart from those that only poll.
    pub since_ns: u64,
    pub is_inside: bool,
    /// The function that it is inside, unless sampling was paused.
    pub function: Option<String>,
    /// Some of these may be complete.
    pub awaited: Vec<Operation>,
    /// It may wait for more than that.
    pub awaits_more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Operation {
    pub kind: OperationKind,
    /// Its number in the process, or 0.
    pub communicator: u32,
}

/// A tag of `None` is any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum OperationKind {
    Send {
        peer: Peer,
        tag: Option<u32>,
    },
    Receive {
        peer: Peer,
        tag: Option<u32>,
    },
    /// With its place among the communicator's collectives.
    Collective(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Peer {
    WorldRank(u32),
    Any,
    Unknown,
}

/// The fields are those of [`hprun_profile::mpi::Communicator`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Communicator {
    pub number: u32,
    pub id: Option<u64>,
    pub size: u32,
    pub name: String,
    pub collectives: u32,
    pub history: u64,
}

impl MpiState {
    pub fn thread(&self, tid: u32) -> Option<&MpiThread> {
        self.threads.iter().find(|thread| thread.tid == tid)
    }

    /// They are sorted by number.
    pub fn communicator(&self, operation: &Operation) -> Option<&Communicator> {
        let place =
            (self.communicators).binary_search_by_key(&operation.communicator, |it| it.number);
        place.ok().map(|place| &self.communicators[place])
    }
}

impl Communicator {
    pub fn label(&self) -> String {
        let ranks = format!(
            "{} rank{}",
            self.size,
            if self.size == 1 { "" } else { "s" }
        );
        match self.name.strip_prefix("MPI_") {
            _ if self.name.is_empty() => format!("a communicator of {ranks}"),
            None | Some("COMM_WORLD" | "COMM_SELF") => harmless(&self.name).to_string(),
            Some(_) => format!("a communicator of {ranks} from {}", harmless(&self.name)),
        }
    }

    pub fn has_entered(&self, place: u32) -> bool {
        self.collectives.wrapping_sub(place) as i32 >= 0
    }

    /// A code for the function of a collective, if it is one of the last few.
    pub fn function_at(&self, place: u32) -> Option<u8> {
        let later = self.collectives.wrapping_sub(place) as usize;
        self.history.to_le_bytes().get(later).copied()
    }
}

impl ThreadProfile {
    /// The MPI calls of its trace. Each ends at its time, and is as long as its value.
    pub fn mpi_calls(&self, job: &Job) -> impl Iterator<Item = TraceEntry> {
        let metric = job.counted(TRACED);
        (self.trace.iter().copied()).filter(move |entry| Some(entry.cost.metric) == metric)
    }
}
