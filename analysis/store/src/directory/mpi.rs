//! What a process's file says of MPI, in the model's terms.

use hpprof_model::mpi::{
    Communicator, MpiState, MpiThread, Operation, OperationKind, Peer, Traffic,
};
use hprun_profile::mpi::{self as stored, Presence};
use hprun_profile::{self as profile, Location, Phase};
use itertools::Itertools;

use super::translate::LARGEST_VALUE;

pub fn traffic(found: &profile::Process) -> Vec<Traffic> {
    let peers = found.images.iter().flat_map(|image| &image.mpi.peers);
    let both_ways = peers.flat_map(|it| {
        [
            (it.own_rank, it.rank, it.sent),
            (it.rank, it.own_rank, it.fetched),
        ]
    });
    let traffic = both_ways.map(|(from, to, [messages, bytes])| Traffic {
        from,
        to,
        messages,
        bytes,
    });
    traffic
        .filter(|it| (1..LARGEST_VALUE).contains(&it.messages) && it.bytes < LARGEST_VALUE)
        .collect()
}

/// `None` if it made no call, or exited outside MPI.
pub fn state(found: &profile::Process) -> Option<MpiState> {
    let image = found.images.last()?;
    let calls =
        (image.threads.iter()).filter_map(|thread| Some((thread, thread.mpi.latest.as_ref()?)));
    let flags = calls
        .clone()
        .map(|(_, call)| call.flags)
        .reduce(|a, b| a | b)?;
    if found.phase == Phase::Exited && calls.clone().all(|(_, call)| call.presence == 0) {
        return None;
    }
    let largest_send_mib = calls.clone().map(|(_, call)| call.largest_send_mib).max()?;
    let current = calls.filter(|(thread, _)| thread.ended_ns.is_none() || found.has_ended);
    let open = image
        .mpi
        .operations
        .iter()
        .filter_map(|it| operation(it.operation));
    let communicators = image.mpi.communicators.iter().map(communicator);
    Some(MpiState {
        threads: current.map(|(it, call)| thread(image, it, call)).collect(),
        open: open.sorted().dedup().collect(),
        communicators: communicators.sorted_by_key(|it| it.number).collect(),
        threads_call_at_once: flags & stored::THREADS_CALL_AT_ONCE != 0,
        has_unseen_transfers: flags & stored::HAS_UNSEEN_TRANSFERS != 0,
        largest_send_mib,
    })
}

fn thread(
    image: &profile::Image,
    thread: &profile::Thread,
    call: &stored::LatestCall,
) -> MpiThread {
    let presence = Presence::from_code(call.presence);
    let awaited = match presence {
        None => Vec::new(),
        Some(Presence::Transferring) => call
            .operations
            .into_iter()
            .filter(|it| it.kind != 0)
            .collect(),
        Some(Presence::Awaiting | Presence::Inside) => {
            let open = image.mpi.operations.iter();
            open.filter(|it| it.awaiter == call.call_id)
                .map(|it| it.operation)
                .collect()
        }
    };
    let function = match thread
        .nodes
        .get(call.node as usize)
        .map(|node| node.location)
    {
        Some(Location::Named { frame, .. }) => image.frames.get(frame as usize),
        _ => None,
    };
    MpiThread {
        tid: thread.tid,
        calls: call.call_id % (1 << stored::CALL_COUNT_BITS),
        since_ns: call.since_ns,
        is_inside: presence.is_some(),
        function: presence.and(function).map(|frame| frame.name.clone()),
        awaits_more: presence == Some(Presence::Inside)
            || awaited.iter().any(|it| operation(*it).is_none()),
        awaited: awaited
            .into_iter()
            .filter_map(operation)
            .sorted()
            .dedup()
            .collect(),
    }
}

fn operation(found: stored::Operation) -> Option<Operation> {
    let peer = match found.peer {
        stored::ANY => Peer::Any,
        stored::UNKNOWN_PEER => Peer::Unknown,
        rank => Peer::WorldRank(rank),
    };
    let tag = Some(found.tag).filter(|tag| *tag != stored::ANY);
    let kind = match stored::OperationKind::from_code(found.kind)? {
        stored::OperationKind::Send => OperationKind::Send { peer, tag },
        stored::OperationKind::Receive => OperationKind::Receive { peer, tag },
        stored::OperationKind::Collective => OperationKind::Collective(found.tag),
        stored::OperationKind::Other => return None,
    };
    Some(Operation {
        kind,
        communicator: found.communicator,
    })
}

fn communicator(found: &stored::Communicator) -> Communicator {
    let name = found.name.iter().flat_map(|word| word.to_le_bytes());
    Communicator {
        number: found.number,
        id: Some(found.id).filter(|id| *id != 0),
        size: found.size,
        name: String::from_utf8_lossy(&name.take_while(|byte| *byte != 0).collect_vec())
            .into_owned(),
        collectives: found.collectives as u32,
        history: found.history,
    }
}
