//! What each process did with each file, from each line.

use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::{Detail, Job, NodeId, Place};
use itertools::Itertools;

use super::EVENT;

const METRICS: [&str; 11] = [
    "time",
    "read",
    "written",
    "calls",
    "reads",
    "opens",
    "stats",
    "syncs",
    "kernel_read",
    "kernel_written",
    "kernel_checks",
];

/// A value for each of `METRICS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counts([u64; METRICS.len()]);

macro_rules! getters {
    ($($name:ident = $index:literal,)*) => {$(
        pub fn $name(&self) -> u64 {
            self.0[$index]
        }
    )*};
}

impl Counts {
    getters! {
        ns = 0, read = 1, written = 2, calls = 3, reads = 4, opens = 5, stats = 6, syncs = 7,
        kernel_read = 8, kernel_written = 9, kernel_checks = 10,
    }

    pub fn bytes(&self) -> u64 {
        self.read() + self.written()
    }

    pub fn mean_request(&self) -> Option<f64> {
        (self.calls() > 0).then(|| self.bytes() as f64 / self.calls() as f64)
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(sum, value)| *sum += value);
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        let mut sum = Self::default();
        items.for_each(|item| sum += item);
        sum
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    /// A device, or one of the kernel's own files.
    System,
    Pipe,
    Socket,
    Other,
}

impl Kind {
    pub fn of(path: &str) -> Self {
        let is_in = |folder: &str| path.starts_with(folder);
        match path {
            "[pipes]" => Self::Pipe,
            "[sockets]" => Self::Socket,
            "[other descriptors]" => Self::Other,
            _ if is_in("/dev/") && !is_in("/dev/shm/") || is_in("/proc/") || is_in("/sys/") => {
                Self::System
            }
            _ => Self::File,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::System => "system",
            Self::Pipe => "pipe",
            Self::Socket => "socket",
            Self::Other => "other",
        }
    }
}

/// One process's calls on one file by one call path, which are therefore of one kind.
#[derive(Clone, Copy)]
pub struct Access<'j> {
    /// An index into the job's processes.
    pub process: usize,
    pub path: &'j str,
    /// The call that reached the wrapper.
    pub call: NodeId,
    pub counts: Counts,
}

pub struct Traffic<'j> {
    pub accesses: Vec<Access<'j>>,
    /// What the kernel counted for each of the job's processes.
    pub kernel: Vec<Counts>,
}

impl<'j> Traffic<'j> {
    pub fn of(job: &'j Job) -> Result<Self> {
        let metrics = METRICS.map(|name| job.counted(&format!("{EVENT}.{name}")));
        let processes = job.processes.iter().enumerate().collect_vec();
        let parts = job.fold(&processes, Vec::new, |all, &(index, process)| {
            let mut nodes: BTreeMap<NodeId, Counts> = BTreeMap::new();
            for (_, thread) in job.read(process, Detail::Values)? {
                for cost in thread.costs {
                    if let Some(place) = metrics.iter().position(|it| *it == Some(cost.metric)) {
                        nodes.entry(cost.node).or_default().0[place] += cost.value;
                    }
                }
            }
            all.extend(
                nodes
                    .into_iter()
                    .map(|(node, counts)| (index, node, counts)),
            );
            Ok(())
        })?;
        let (mut accesses, mut kernel) = (Vec::new(), vec![Counts::default(); processes.len()]);
        for (process, node, counts) in parts.into_iter().flatten() {
            let frame = match job.site(node).place {
                Place::Code { module, .. } => job.symbols[module].key.function.as_ref(),
                Place::Marker(_) => None,
            };
            match frame {
                Some(file) => accesses.push(Access {
                    process,
                    path: &file.name,
                    call: job.tree[node].parent,
                    counts,
                }),
                None => kernel[process] += counts,
            }
        }
        Ok(Self { accesses, kernel })
    }

    pub fn on_files(&self) -> impl Iterator<Item = &Access<'j>> + Clone {
        (self.accesses.iter()).filter(|access| Kind::of(access.path) == Kind::File)
    }
}
