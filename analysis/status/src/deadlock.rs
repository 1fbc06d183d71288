//! Finds the ranks that can never go on, from what `hprun -e MPI` says that each waits for.
//!
//! A rank is taken to be free unless the data shows otherwise. MPI does not say which of a call's
//! requests are complete, nor whether a collective needs every member. So a rank is free if *any*
//! that it waits for is free, or if any of its transfers has a match and may only be slow. What is
//! left when freedom has spread as far as it can is a deadlock.

use std::collections::BTreeMap;

use hpprof_model::Rank;
use hpprof_model::mpi::{Communicator, MpiState, Operation, OperationKind, Peer};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::SECOND;
use super::groups::Member;
use super::mpi_waits::MpiWait;
use super::position::Call;
use super::verdict::Motion;

/// A send can be complete before its message arrives, but not while both ranks are in MPI so long.
const SETTLING_NS: u64 = SECOND;
/// The receiver of a large one may go on to unpack it, as slowly as a byte at a time.
const SETTLING_NS_FOR_EACH_MIB: u64 = SECOND / 4;
const MOST_NAMED: usize = 4;

pub struct Deadlock {
    pub ranks: FxHashSet<Rank>,
    pub explanation: String,
}

/// What a rank can wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Party {
    Rank(Rank),
    /// Any member of the communicator with this id in this world.
    Members(u32, u64),
    /// Those of them who have not joined the collective of this place and function.
    Absentees(u32, u64, u32, u8),
}

struct Graph<'s> {
    /// For each rank that is blocked, its threads that are inside MPI.
    blocked: BTreeMap<Rank, Vec<MpiWait<'s>>>,
    members: FxHashMap<(u32, u64), Vec<(Rank, &'s Communicator)>>,
    /// The open sends to each rank, and from whom. `None` stands for a rank that is not known.
    sends: FxHashMap<Option<Rank>, Vec<(Rank, &'s MpiState, &'s Operation)>>,
}

pub fn find(members: &[Member]) -> Option<Deadlock> {
    let graph = Graph::of(members);
    let needs = graph.without_the_free();
    let ranks = graph
        .blocked
        .iter()
        .filter(|(rank, _)| needs.contains_key(&Party::Rank(**rank)));
    // Each profile was read at its own moment.
    let waits = ranks.clone().flat_map(|(_, waits)| waits);
    let since_ns = waits.clone().map(|wait| wait.call.since_ns).max()?;
    let until_ns = waits.clone().map(MpiWait::attentive_until_ns).min()?;
    let largest_mib = waits.map(|wait| wait.state.largest_send_mib).max()?;
    let settling_ns = SETTLING_NS + u64::from(largest_mib) * SETTLING_NS_FOR_EACH_MIB;
    (until_ns.saturating_sub(since_ns) >= settling_ns).then_some(())?;
    Some(Deadlock {
        explanation: graph.explain(*ranks.clone().next()?.0, &needs),
        ranks: ranks.map(|(rank, _)| *rank).collect(),
    })
}

/// `None` unless all that the rank can do is wait for operations that are known.
fn waits_of<'s>(member: &Member<'s>) -> Option<Vec<MpiWait<'s>>> {
    let (process, mut waits) = (member.process, Vec::new());
    let state = process.about.facts.mpi.as_ref()?;
    let is_judged = matches!(
        member.verdict.motion,
        Motion::Stuck | Motion::Waiting | Motion::Ended
    );
    for thread in &process.threads {
        match MpiWait::of(process, thread).filter(MpiWait::is_inside) {
            Some(wait) => waits.push(wait),
            None if state.threads_call_at_once && thread.spot.position.call != Call::Foreign => {
                return None;
            }
            None => {}
        }
    }
    let is_known = |wait: &MpiWait| {
        wait.age_ns() >= SETTLING_NS && !wait.call.awaits_more && !wait.call.awaited.is_empty()
    };
    let is_blocked = !waits.is_empty() && waits.iter().all(is_known);
    (is_judged && is_blocked && !state.has_unseen_transfers).then_some(waits)
}

fn all_operations(state: &MpiState) -> impl Iterator<Item = &Operation> {
    (state.threads.iter().flat_map(|thread| &thread.awaited)).chain(&state.open)
}

/// Whether a send may be meant for a receive of the rank that it goes to.
fn may_match(
    sender: Rank,
    (from, send): (&MpiState, &Operation),
    (to, receive): (&MpiState, &Operation),
) -> bool {
    let (OperationKind::Send { tag: sent, .. }, OperationKind::Receive { peer, tag }) =
        (send.kind, receive.kind)
    else {
        return false;
    };
    let id = |state: &MpiState, operation| state.communicator(operation)?.id;
    !matches!(peer, Peer::WorldRank(source) if source != sender.number)
        && (tag.is_none() || tag == sent)
        && id(from, send)
            .zip(id(to, receive))
            .is_none_or(|(a, b)| a == b)
}

impl<'s> Graph<'s> {
    fn of(members: &[Member<'s>]) -> Self {
        let mut graph = Self {
            blocked: BTreeMap::new(),
            members: FxHashMap::default(),
            sends: FxHashMap::default(),
        };
        for member in members {
            let Some((rank, state)) = member.rank().zip(member.process.about.facts.mpi.as_ref())
            else {
                continue;
            };
            graph
                .blocked
                .extend(waits_of(member).map(|waits| (rank, waits)));
            for communicator in &state.communicators {
                if let Some(id) = communicator.id {
                    graph
                        .members
                        .entry((rank.world, id))
                        .or_default()
                        .push((rank, communicator));
                }
            }
            for operation in all_operations(state) {
                let receiver = match operation.kind {
                    OperationKind::Send {
                        peer: Peer::WorldRank(number),
                        ..
                    } => Some(Rank { number, ..rank }),
                    OperationKind::Send { .. } => None,
                    _ => continue,
                };
                graph
                    .sends
                    .entry(receiver)
                    .or_default()
                    .push((rank, state, operation));
            }
        }
        graph
    }

    /// Who alone can let the operation complete. `None` if it may do so by itself.
    fn party_to(&self, rank: Rank, state: &MpiState, operation: &Operation) -> Option<Party> {
        let communicator = || state.communicator(operation);
        match operation.kind {
            OperationKind::Send {
                peer: Peer::WorldRank(number),
                ..
            } => {
                let receiver = Rank { number, ..rank };
                let theirs = self.blocked.get(&receiver)?[0].state;
                let is_matched = all_operations(theirs)
                    .any(|it| may_match(rank, (state, operation), (theirs, it)));
                (!is_matched).then_some(Party::Rank(receiver))
            }
            OperationKind::Send { .. } => None,
            OperationKind::Receive { peer, .. } => {
                let mut sends = [Some(rank), None]
                    .into_iter()
                    .filter_map(|to| self.sends.get(&to))
                    .flatten();
                match peer {
                    _ if sends.any(|&(sender, theirs, send)| {
                        may_match(sender, (theirs, send), (state, operation))
                    }) =>
                    {
                        None
                    }
                    Peer::WorldRank(number) => Some(Party::Rank(Rank { number, ..rank })),
                    Peer::Any => Some(Party::Members(rank.world, communicator()?.id?)),
                    Peer::Unknown => None,
                }
            }
            OperationKind::Collective(place) => {
                let own = communicator()?;
                Some(Party::Absentees(
                    rank.world,
                    own.id?,
                    place,
                    own.function_at(place)?,
                ))
            }
        }
    }

    /// `None` if the party is free.
    fn needs(&self, party: Party) -> Option<Vec<Party>> {
        let whole = |world, id| {
            let members = self.members.get(&(world, id))?;
            (members.len() == members[0].1.size as usize).then_some(members)
        };
        let needs = match party {
            Party::Rank(rank) => {
                let waits = self.blocked.get(&rank)?;
                let awaited = waits.iter().flat_map(|wait| &wait.call.awaited);
                awaited
                    .map(|it| self.party_to(rank, waits[0].state, it))
                    .collect::<Option<_>>()?
            }
            Party::Members(world, id) => whole(world, id)?
                .iter()
                .map(|it| Party::Rank(it.0))
                .collect(),
            Party::Absentees(world, id, place, function) => {
                let differs = |it: &Communicator| {
                    it.function_at(place).is_some_and(|other| other != function)
                };
                let strays = self
                    .members
                    .get(&(world, id))?
                    .iter()
                    .filter(|it| differs(it.1));
                let strays = strays
                    .map(|it| it.0)
                    .filter(|rank| self.blocked.contains_key(rank));
                match strays.map(Party::Rank).collect_vec() {
                    strays if !strays.is_empty() => strays,
                    _ => {
                        let absent = whole(world, id)?
                            .iter()
                            .filter(|it| !it.1.has_entered(place));
                        absent.map(|it| Party::Rank(it.0)).collect()
                    }
                }
            }
        };
        Some(needs).filter(|needs: &Vec<Party>| !needs.is_empty())
    }

    /// The parties that are not free, each with those that it needs.
    fn without_the_free(&self) -> FxHashMap<Party, Vec<Party>> {
        let mut pending = self.blocked.keys().copied().map(Party::Rank).collect_vec();
        let mut seen: FxHashSet<Party> = pending.iter().copied().collect();
        let (mut stuck, mut free) = (FxHashMap::default(), Vec::new());
        let mut waiters: FxHashMap<Party, Vec<Party>> = FxHashMap::default();
        while let Some(party) = pending.pop() {
            let Some(needs) = self.needs(party) else {
                free.push(party);
                continue;
            };
            for &needed in &needs {
                waiters.entry(needed).or_default().push(party);
                pending.extend(seen.insert(needed).then_some(needed));
            }
            stuck.insert(party, needs);
        }
        while let Some(party) = free.pop() {
            let freed = waiters.remove(&party).unwrap_or_default().into_iter();
            free.extend(freed.filter(|waiter| stuck.remove(waiter).is_some()));
        }
        stuck
    }

    /// Follows the waits from a rank until they close a ring, and tells that.
    fn explain(&self, first: Rank, needs: &FxHashMap<Party, Vec<Party>>) -> String {
        let mut chain = indexmap::IndexSet::from([first]);
        let start = loop {
            let last = Party::Rank(chain[chain.len() - 1]);
            let next = match needs[&last][0] {
                rank @ Party::Rank(_) => rank,
                several => needs[&several]
                    .iter()
                    .copied()
                    .find(|it| *it != last)
                    .unwrap_or(last),
            };
            let Party::Rank(next) = next else { break 0 };
            if let (index, false) = chain.insert_full(next) {
                break index;
            }
        };
        let ring = chain.into_iter().skip(start).collect_vec();
        let mut places = ring.iter().map(|rank| match needs[&Party::Rank(*rank)][0] {
            Party::Absentees(world, id, ..) => Some((world, id)),
            _ => None,
        });
        let cause = match places.all_equal_value() {
            Ok(Some(_)) => "ranks are in different collectives on one communicator",
            _ => "the waits form a ring",
        };
        let named = ring.iter().take(MOST_NAMED).map(|rank| {
            let wait = self.blocked[rank][0];
            let operation = wait.describe(&wait.call.awaited[0]);
            format!("rank {rank} waits in {} {operation}", wait.function())
        });
        let more =
            (ring.len() > MOST_NAMED).then(|| format!("and so on through {} ranks", ring.len()));
        format!(
            "The deadlock is certain, since {cause}: {}.",
            named.chain(more).join("; ")
        )
    }
}
