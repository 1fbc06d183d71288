//! One job's processes, merged but not yet symbolised.

use std::path::PathBuf;

use hpprof_model::{Detail, OtherJob, Process, Progress, Record, SearchPaths, State, Totals};
use rustc_hash::FxHashMap;

use super::translate::translate;
use super::{AddressTree, FolderStore, facts};
use crate::arrange::{Extent, arrange};

/// So many running processes are kept as they were first read, so that all parts of a report agree.
const MOST_SNAPSHOTS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Everything,
    /// Nothing that grows with the number of processes, and no totals.
    Tree,
}

pub struct Gathered {
    pub experiment: [u8; 16],
    pub tree: AddressTree,
    /// It has the command of the process that started first, and no number yet.
    pub outline: OtherJob,
    pub totals: Totals,
    pub processes: Vec<Process>,
    pub snapshots: FxHashMap<String, hprun_profile::Process>,
}

impl Gathered {
    pub fn new(experiment: [u8; 16]) -> Self {
        Self {
            experiment,
            tree: AddressTree::default(),
            outline: OtherJob {
                number: 0,
                command: Vec::new(),
                started_ns: u64::MAX,
                processes: 0,
            },
            totals: Totals::default(),
            processes: Vec::new(),
            snapshots: FxHashMap::default(),
        }
    }

    fn count(&mut self, processes: usize, started_ns: u64, command: &[String]) {
        let outline = &mut self.outline;
        outline.processes += processes;
        if (started_ns, command) < (outline.started_ns, &outline.command) {
            (outline.started_ns, outline.command) = (started_ns, command.to_vec());
        }
    }

    pub fn add(&mut self, file: String, found: hprun_profile::Process, keep: Keep) {
        self.count(1, found.started_ns, found.command());
        let threads = translate(&found, &mut self.tree, Detail::Values);
        if keep == Keep::Tree {
            return;
        }
        self.totals
            .grow(self.tree.nodes.len(), self.tree.metrics.len());
        threads
            .iter()
            .for_each(|thread| self.totals.add(thread, &self.tree.metrics));
        let process = facts::process(file, &found);
        if matches!(process.state, State::Running | State::Unknown)
            && self.snapshots.len() < MOST_SNAPSHOTS
        {
            self.snapshots.insert(process.file.clone(), found);
        }
        self.processes.push(process);
    }

    pub fn absorb(&mut self, other: Self) {
        self.count(
            other.outline.processes,
            other.outline.started_ns,
            &other.outline.command,
        );
        let numbers = self.tree.absorb(&other.tree);
        self.totals
            .grow(self.tree.nodes.len(), self.tree.metrics.len());
        self.totals.absorb(
            &other.totals,
            |node| numbers.nodes[node].index(),
            |metric| numbers.metrics[metric].index(),
            &self.tree.metrics,
        );
        self.processes.extend(other.processes);
        self.snapshots.extend(other.snapshots);
    }

    /// With numbers that do not depend on the order in which files were read.
    pub fn in_lasting_order(self) -> Self {
        let mut ordered = Self::new(self.experiment);
        ordered.absorb(self);
        ordered
    }

    pub fn resolve(
        self,
        folder: PathBuf,
        search: &SearchPaths,
        progress: Progress,
    ) -> (Record, FolderStore) {
        let Self {
            experiment,
            tree: addresses,
            totals,
            mut processes,
            snapshots,
            ..
        } = self.in_lasting_order();
        arrange(&mut processes);
        let Extent {
            worlds,
            started_ns,
            last_seen_ns,
        } = Extent::of(&processes);
        let (symbols, tree) = addresses.symbolise(search, progress);
        let record = Record {
            experiment,
            metrics: addresses.metrics.clone(),
            symbols,
            tree,
            totals,
            processes,
            worlds,
            started_ns,
            last_seen_ns,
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
