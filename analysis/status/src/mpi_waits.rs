//! What `hprun -e MPI` adds to a verdict: whether this is one call or many, and what it waits for.

use hpprof_model::State;
use hpprof_model::mpi::{MpiState, MpiThread, Operation, OperationKind, Peer};
use hpprof_report::output::numbers::count;
use hprun_remote::TaskState;
use itertools::Itertools;
use serde_json::{Value, json};

use super::position::Call;
use super::verdict::{Confidence, Motion, Verdict};
use super::view::{Evidence, ProcessView, ThreadView};
use super::{LEAST_STAY_NS, span};

const MOST_NAMED: usize = 3;

/// A thread's latest MPI call.
#[derive(Clone, Copy)]
pub struct MpiWait<'s> {
    pub state: &'s MpiState,
    pub call: &'s MpiThread,
    /// It had made no further call by then.
    until_ns: u64,
    thread: &'s ThreadView,
}

impl<'s> MpiWait<'s> {
    pub fn of(process: &'s ProcessView, thread: &'s ThreadView) -> Option<Self> {
        let state = process.about.facts.mpi.as_ref()?;
        let until_ns = match process.state() {
            State::Running => process.about.seen_ns,
            _ => process.about.facts.last_seen_ns,
        };
        Some(Self {
            state,
            call: state.thread(thread.tid)?,
            until_ns,
            thread,
        })
    }

    pub fn age_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.call.since_ns)
    }

    /// The thread would have seen a message that came before this. It sees none while it is kept
    /// off the CPUs, or held in the kernel, as by a page fault.
    pub fn attentive_until_ns(&self) -> u64 {
        match self.thread.activity.as_ref().map(|activity| activity.state) {
            Some(TaskState::Running) => self.until_ns.min(self.thread.until_ns),
            Some(TaskState::Uninterruptible) => self.call.since_ns,
            _ => self.until_ns,
        }
    }

    /// An exception may have left the call without a word, or MPI may be running a callback.
    pub fn is_inside(&self) -> bool {
        let is_elsewhere = !self.thread.spot.position.is_in_mpi()
            && self.thread.evidence != Evidence::Nothing
            && self.thread.until_ns > self.call.since_ns;
        self.call.is_inside && !is_elsewhere
    }

    /// What it has waited for, or has had open while it polled, for some time.
    fn operations(&self) -> &'s [Operation] {
        match self.thread.spot.position.call {
            _ if self.age_ns() < LEAST_STAY_NS => &[],
            _ if self.is_inside() => &self.call.awaited,
            Call::MpiPolling => &self.state.open,
            _ => &[],
        }
    }

    pub fn refine(&self, verdict: Verdict) -> Verdict {
        let is_in_mpi = self.thread.spot.position.is_in_mpi();
        let calls = count(self.call.calls);
        match verdict.motion {
            Motion::Stopped => verdict,
            _ if is_in_mpi && self.age_ns() < LEAST_STAY_NS => {
                let reason = format!("it makes one MPI call after another, {calls} so far");
                Verdict::new(Motion::Moving, Confidence::Likely, reason)
            }
            _ if self.is_inside() && self.age_ns() >= LEAST_STAY_NS => {
                let (function, age) = (self.function(), span(self.age_ns()));
                let reason = format!("one call to {function} has lasted {age}");
                Verdict::stuck_for(self.age_ns(), reason)
            }
            _ => verdict,
        }
    }

    pub fn function(&self) -> &'s str {
        self.call.function.as_deref().unwrap_or("MPI")
    }

    /// `to receive from rank 1 with tag 7 on MPI_COMM_WORLD`
    pub fn describe(&self, operation: &Operation) -> String {
        let communicator = self.state.communicator(operation);
        let communicator = communicator.map_or("an unknown communicator".into(), |it| it.label());
        let (verb, peer, tag) = match operation.kind {
            OperationKind::Collective(_) => return format!("for a collective on {communicator}"),
            OperationKind::Send { peer, tag } => ("send to", peer, tag),
            OperationKind::Receive { peer, tag } => ("receive from", peer, tag),
        };
        let peer = match peer {
            Peer::WorldRank(rank) => format!("rank {rank}"),
            Peer::Any => "any rank".to_owned(),
            Peer::Unknown => "an unknown rank".to_owned(),
        };
        let tag = tag.map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
        format!("to {verb} {peer} with {tag} on {communicator}")
    }

    /// Of several requests, MPI does not say which are complete, so they are joined with "or".
    pub fn sentence(&self) -> Option<String> {
        let operations = Some(self.operations()).filter(|all| !all.is_empty())?;
        let named = operations
            .iter()
            .take(MOST_NAMED)
            .map(|it| self.describe(it));
        let more = operations
            .len()
            .checked_sub(MOST_NAMED)
            .filter(|more| *more > 0);
        let mut parts = named.chain(more.map(|more| format!("for {more} more")));
        Some(format!("waiting {}", parts.join(", or ")))
    }

    pub fn json(&self) -> Value {
        let operations = self.operations().iter().map(|operation| {
            let (kind, peer, tag) = match operation.kind {
                OperationKind::Send { peer, tag } => ("send", Some(peer), tag),
                OperationKind::Receive { peer, tag } => ("receive", Some(peer), tag),
                OperationKind::Collective(_) => ("collective", None, None),
            };
            json!({
                "operation": kind,
                "peer": if let Some(Peer::WorldRank(rank)) = peer { Some(rank) } else { None },
                "tag": tag,
                "communicator": self.state.communicator(operation).map(|it| it.label()),
            })
        });
        json!({
            "calls": self.state.threads.iter().map(|thread| thread.calls).sum::<u64>(),
            "call": self.is_inside().then(|| self.function()),
            "seconds": self.is_inside().then(|| super::json::seconds(self.age_ns())),
            "waits_for": operations.collect_vec(),
        })
    }
}
