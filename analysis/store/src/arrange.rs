//! What can be said of processes only when all of a job's are at hand.

use hpprof_model::{Process, World, mark_helpers};
use hprun_profile::Phase;
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// The ranks and the time that a job covers.
#[derive(Clone)]
pub struct Extent {
    pub worlds: Vec<World>,
    pub started_ns: u64,
    pub last_seen_ns: u64,
}

impl Extent {
    pub fn of(arranged: &[Process]) -> Self {
        Self {
            worlds: World::survey(arranged),
            started_ns: arranged
                .iter()
                .map(|process| process.started_ns)
                .min()
                .unwrap_or(0),
            last_seen_ns: arranged
                .iter()
                .map(|process| process.last_seen_ns)
                .max()
                .unwrap_or(0),
        }
    }
}

/// Numbers the spawned worlds in order of starting, sorts the processes, and marks the helpers.
/// Gives the slot that each had before.
pub fn arrange(processes: &mut [Process]) -> Vec<usize> {
    let spawned = processes
        .iter()
        .filter_map(|process| Some((process.started_ns, process.rank?.world)));
    let spawned = spawned
        .filter(|&(_, world)| world != 0)
        .sorted()
        .map(|(_, world)| world)
        .unique();
    let worlds: FxHashMap<u32, u32> = spawned.zip(1..).chain([(0, 0)]).collect();
    for rank in processes
        .iter_mut()
        .filter_map(|process| process.rank.as_mut())
    {
        rank.world = worlds[&rank.world];
    }
    processes.sort_by_cached_key(|process| {
        (
            process.rank.is_none(),
            process.rank,
            process.started_ns,
            process.file.clone(),
        )
    });
    let slots = processes.iter_mut().enumerate();
    let former_slots = slots
        .map(|(slot, process)| std::mem::replace(&mut process.slot, slot))
        .collect();
    mark_helpers(processes);
    follow_execs(processes);
    former_slots
}

/// A process that became a static program has a second profile, which knows how it went on.
fn follow_execs(processes: &mut [Process]) {
    let watched = processes.iter().filter(|it| it.is_sampled_from_outside);
    let states: FxHashMap<_, _> = watched
        .map(|it| ((it.host.clone(), it.pid), it.state))
        .collect();
    let has_called_exec = |it: &&mut Process| it.phase_code == Phase::Replaced as u32;
    for process in processes.iter_mut().filter(has_called_exec) {
        if let Some(state) = states.get(&(process.host.clone(), process.pid)) {
            process.state = *state;
        }
    }
}
