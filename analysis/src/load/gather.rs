//! One job's processes, merged but not yet symbolised.

use std::cmp::Reverse;
use std::path::PathBuf;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::translate::translate;
use super::{AddressTree, FolderStore, facts};
use crate::model::{Detail, Node, OtherJob, Process, Record, SiteId, State, Totals, Tree, World};
use crate::symbols::{self, SearchPaths};

/// So many running processes are kept as they were first read, so that all parts of a report agree.
const MOST_SNAPSHOTS: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Gathered {
    experiment: [u8; 16],
    tree: AddressTree,
    totals: Totals,
    processes: Vec<Process>,
    #[serde(skip)]
    snapshots: FxHashMap<String, hprun_profile::Process>,
}

impl Gathered {
    pub fn new(experiment: [u8; 16]) -> Self {
        Self {
            experiment,
            ..Self::default()
        }
    }

    pub fn add(&mut self, file: String, found: hprun_profile::Process) {
        let threads = translate(&found, &mut self.tree, Detail::Values);
        self.totals
            .grow(self.tree.nodes.len(), self.tree.metrics.len());
        threads.iter().for_each(|thread| self.totals.add(thread));
        let process = facts::process(file, &found);
        if matches!(process.state, State::Running | State::Unknown)
            && self.snapshots.len() < MOST_SNAPSHOTS
        {
            self.snapshots.insert(process.file.clone(), found);
        }
        self.processes.push(process);
    }

    pub fn absorb(&mut self, other: Self) {
        let numbers = self.tree.absorb(&other.tree);
        self.totals
            .grow(self.tree.nodes.len(), self.tree.metrics.len());
        self.totals.absorb(
            &other.totals,
            |node| numbers.nodes[node].index(),
            |metric| numbers.metrics[metric].index(),
        );
        self.processes.extend(other.processes);
        self.snapshots.extend(other.snapshots);
    }

    pub(super) fn describe(&self, number: usize) -> OtherJob {
        let first = self
            .processes
            .iter()
            .min_by_key(|process| process.started_ns);
        OtherJob {
            number,
            command: first
                .map(|process| process.command.clone())
                .unwrap_or_default(),
            started_ns: first.map_or(0, |process| process.started_ns),
            processes: self.processes.len(),
        }
    }

    /// Puts everything in its lasting order, and symbolises the addresses.
    pub fn resolve(self, folder: PathBuf, search: &SearchPaths) -> (Record, FolderStore) {
        let mut ordered = Self::new(self.experiment);
        ordered.absorb(self);
        let Self {
            experiment,
            tree: addresses,
            totals,
            mut processes,
            snapshots,
        } = ordered;
        arrange(&mut processes);

        let places = addresses
            .nodes
            .iter()
            .map(|&(_, place)| place)
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let site = |place| SiteId::new(places.partition_point(|&other| other < place));
        let nodes = addresses.nodes.iter().map(|&(parent, place)| Node {
            parent,
            site: site(place),
        });
        let modules = addresses.modules.iter().cloned().collect_vec();
        let tree = Tree {
            nodes: nodes.collect(),
        };
        let mut symbols = symbols::resolve(&modules, &places, search);
        symbols::learn_from_callers(&mut symbols, &tree);
        let record = Record {
            experiment,
            metrics: addresses.metrics.clone(),
            symbols,
            tree,
            totals,
            worlds: World::survey(&processes),
            started_ns: processes
                .iter()
                .map(|process| process.started_ns)
                .min()
                .unwrap_or(0),
            last_seen_ns: processes
                .iter()
                .map(|process| process.last_seen_ns)
                .max()
                .unwrap_or(0),
            processes,
            unread: Vec::new(),
            other_jobs: Vec::new(),
        };
        (
            record,
            FolderStore {
                folder,
                addresses,
                snapshots,
            },
        )
    }
}

/// Numbers the spawned worlds in order of starting, sorts the processes, and marks the helpers.
fn arrange(processes: &mut [Process]) {
    processes.sort_by_key(|process| process.started_ns);
    let mut worlds = FxHashMap::from_iter([(0, 0)]);
    for rank in processes
        .iter_mut()
        .filter_map(|process| process.rank.as_mut())
    {
        let next = worlds.len() as u32;
        rank.world = *worlds.entry(rank.world).or_insert(next);
    }
    processes.sort_by(|a, b| {
        let key = |process: &Process| (process.rank.is_none(), process.rank, process.started_ns);
        key(a).cmp(&key(b)).then_with(|| a.file.cmp(&b.file))
    });
    for (slot, process) in processes.iter_mut().enumerate() {
        process.slot = slot;
    }
    for members in processes.chunk_by_mut(|a, b| a.rank.is_some() && a.rank == b.rank) {
        let work = |process: &Process| {
            (
                !process.is_daemon,
                process.samples(),
                process
                    .threads
                    .iter()
                    .map(|thread| thread.cpu_ns)
                    .sum::<u64>(),
            )
        };
        let main = members
            .iter()
            .position_min_by_key(|process| Reverse(work(process)));
        for (index, process) in members.iter_mut().enumerate() {
            process.is_helper = Some(index) != main;
        }
    }
}
