//! Reads the chunks of `hprun -e MPI`.

use super::parse::IMPLAUSIBLE;
use super::{CountedValue, Image};
use crate::layout::{ChunkKind, Record};
use crate::mpi::{
    Communicator, ImageRecords, OpenOperation, Peer, TIME, TRACED, ThreadRecords, TracedCall,
};

fn records<R: Record>(payload: &[u8]) -> impl Iterator<Item = R> {
    let records = payload.chunks_exact(size_of::<R>());
    records.filter_map(|bytes| Some(R::split_from(bytes)?.0))
}

impl ImageRecords {
    pub(super) fn add(&mut self, kind: ChunkKind, payload: &[u8]) {
        let is_open = |it: &OpenOperation| it.operation.kind != 0;
        let is_live = |it: &Communicator| it.number != 0;
        let has_traffic = |it: &Peer| it.sent[0] != 0 || it.fetched[0] != 0;
        match kind {
            ChunkKind::MpiOperations => self.operations.extend(records(payload).filter(is_open)),
            ChunkKind::MpiPeers => self.peers.extend(records(payload).filter(has_traffic)),
            _ => self.communicators.extend(records(payload).filter(is_live)),
        }
    }
}

impl ThreadRecords {
    pub(super) fn add(&mut self, kind: ChunkKind, payload: &[u8]) {
        let is_whole = |it: &TracedCall| (1..=it.end_ns).contains(&it.start_ns);
        match kind {
            ChunkKind::MpiCall => self.latest = records(payload).next(),
            _ => self.trace.extend(records(payload).filter(is_whole)),
        }
    }

    pub(super) fn is_inside(&self) -> bool {
        self.latest.as_ref().is_some_and(|call| call.presence != 0)
    }

    pub(super) fn latest_ns(&self) -> Option<u64> {
        self.latest.as_ref().map(|call| call.since_ns)
    }
}

/// Times each call that was still going on when its image ended or was last seen.
pub(super) fn finish_calls(image: &mut Image, image_end_ns: u64) {
    let metric = |name| image.metrics.iter().position(|it| it.name == name);
    let metrics = [metric(TIME), metric(TRACED).filter(|_| image.traced)];
    for thread in &mut image.threads {
        let nodes = 1..thread.nodes.len() as u32;
        thread.mpi.trace.retain(|call| nodes.contains(&call.node));
        let unfinished =
            |call: &&crate::mpi::LatestCall| call.presence != 0 && nodes.contains(&call.node);
        let Some(call) = thread.mpi.latest.as_ref().filter(unfinished) else {
            continue;
        };
        let (node, start_ns) = (call.node, call.since_ns);
        // In a file that is changing, the trace may have been read later.
        if thread
            .mpi
            .trace
            .last()
            .is_some_and(|last| last.end_ns > start_ns)
        {
            continue;
        }
        let end_ns = thread.ended_ns.unwrap_or(image_end_ns).max(start_ns);
        let value = (end_ns - start_ns).min(IMPLAUSIBLE);
        let values = metrics.into_iter().flatten();
        thread.counted.extend(values.map(|metric| CountedValue {
            node,
            metric,
            value,
        }));
        thread.mpi.trace.extend(image.traced.then_some(TracedCall {
            start_ns,
            node,
            spare: 0,
            end_ns,
        }));
    }
}
