//! Reading each rank's or thread's values once, and keeping only their spread.

use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::scopes::ScopeTree;
use hpprof_model::{Activity, Detail, FunctionId, Job, Process, Role, Thread, ThreadProfile, Unit};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Compared;
use super::spread::{Spread, Uneven};
use crate::diagnosis::most_at_once;
use crate::views::options::ViewOptions;

/// A rank with its helpers, a process outside MPI, or a thread.
pub struct Member<'j> {
    pub process: &'j Process,
    pub thread: Option<&'j Thread>,
    pub activities: [u64; Activity::ALL.len()],
    /// The wall time that its work takes, and all of it.
    pub wall_work: u64,
    pub wall_total: u64,
    /// Its own value in each function that the distribution was asked to watch.
    pub watched: Vec<u64>,
}

/// A value of each of a member's threads.
#[derive(Clone, Copy, Default)]
struct OverThreads {
    sum: u64,
    greatest: u64,
}

impl OverThreads {
    fn add(&mut self, value: u64) {
        self.sum += value;
        self.greatest = self.greatest.max(value);
    }

    /// How long it takes if so many threads run at once.
    fn wall(self, width: usize) -> u64 {
        self.greatest.max(self.sum / width as u64)
    }
}

impl Member<'_> {
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        let threads = self.thread.map(std::slice::from_ref);
        threads.unwrap_or(&self.process.threads).iter()
    }

    pub fn work(&self) -> u64 {
        Activity::ALL
            .iter()
            .zip(self.activities)
            .filter(|(activity, _)| activity.is_work())
            .map(|(_, value)| value)
            .sum()
    }

    pub fn total(&self) -> u64 {
        self.activities.iter().sum()
    }
}

#[derive(Default)]
pub struct Distribution<'j> {
    pub members: Vec<Member<'j>>,
    /// Each function's own value, apart for work (true) and for waiting. Work includes its calls
    /// to libraries.
    pub functions: BTreeMap<(FunctionId, bool), Uneven>,
    /// For threads of an OpenMP program, their work in each region, and under `None` outside all.
    pub regions: BTreeMap<Option<FunctionId>, Uneven>,
    /// Threads that did no work and are not OpenMP's, such as MPI's own.
    pub idle: usize,
}

impl<'j> Distribution<'j> {
    pub fn of(
        job: &'j Job,
        options: &ViewOptions,
        compared: Compared,
        watched: &[FunctionId],
    ) -> Result<Self> {
        let activities = Activity::of_nodes(job);
        let tree = ScopeTree::new(job, &options.shape());
        let authors = authors(job, &tree, options);
        let regions = (compared == Compared::Threads)
            .then(|| outermost_regions(job))
            .flatten();
        let add = |distribution: &mut Self,
                   process,
                   thread: Option<&'j Thread>,
                   profiles: &[(&Process, &Thread, ThreadProfile)]| {
            let mut member = Member {
                process,
                thread,
                activities: Default::default(),
                wall_work: 0,
                wall_total: 0,
                watched: Vec::new(),
            };
            let mut functions: FxHashMap<_, OverThreads> = FxHashMap::default();
            let mut in_regions: FxHashMap<_, OverThreads> = FxHashMap::default();
            let [mut work, mut total] = [OverThreads::default(); 2];
            let mut lives = Vec::new();
            for (owner, thread, profile) in profiles {
                let mut own: FxHashMap<_, u64> = FxHashMap::default();
                let before = (member.work(), member.total());
                let costs = profile.costs.iter();
                for cost in costs.filter(|cost| job.measure.metrics.contains(&cost.metric)) {
                    let activity =
                        activities[cost.node.index()].of_cost(job, cost.node, cost.metric);
                    member.activities[activity as usize] += cost.value;
                    if let Some(regions) = regions.as_ref().filter(|_| activity.is_work()) {
                        // Regions are compared only among threads, so there is one.
                        in_regions
                            .entry(regions[cost.node.index()])
                            .or_default()
                            .sum += cost.value;
                    }
                    let scope = tree.ends.main(cost.node);
                    let author = authors[scope.index()].filter(|_| activity.is_work());
                    // A function does not wait when its thread is kept off the CPU.
                    let function = author.or(tree.function(scope));
                    if let Some(function) = function.filter(|_| activity != Activity::CpuWaiting) {
                        *own.entry((function, activity.is_work())).or_default() += cost.value;
                    }
                }
                for (key, value) in own {
                    functions.entry(key).or_default().add(value);
                }
                work.add(member.work() - before.0);
                total.add(member.total() - before.1);
                lives.extend((member.work() > before.0).then(|| thread.life(owner)));
            }
            let width = match job.measure.unit {
                Unit::Nanoseconds => most_at_once(lives.into_iter()).max(1),
                Unit::Events | Unit::Bytes => 1,
            };
            (member.wall_work, member.wall_total) = (work.wall(width), total.wall(width));
            let is_active = [Activity::Computing, Activity::Io, Activity::OpenMpWaiting]
                .iter()
                .any(|&activity| member.activities[activity as usize] > 0);
            if thread.is_some() && !is_active {
                distribution.idle += 1;
                return;
            }
            let value = |function| {
                let parts = [true, false].map(|is_work| functions.get(&(function, is_work)));
                parts.into_iter().flatten().map(|it| it.sum).sum::<u64>()
            };
            member.watched = watched.iter().copied().map(value).collect();
            add_member(
                &mut distribution.functions,
                distribution.members.len(),
                functions,
                width,
            );
            add_member(
                &mut distribution.regions,
                distribution.members.len(),
                in_regions,
                width,
            );
            distribution.members.push(member);
        };

        // Beside ranks, a process that has none is a script or a tool, and no peer of theirs.
        let has_ranks = job.processes.iter().any(|process| process.rank.is_some());
        let groups = job
            .processes
            .chunk_by(|a, b| a.rank.is_some() && a.rank == b.rank);
        let groups = groups
            .filter(|group| group[0].rank.is_some() == has_ranks)
            .collect_vec();
        let parts = job.fold(&groups, Self::default, |distribution, &group| {
            let main = group
                .iter()
                .find(|process| !process.is_helper)
                .unwrap_or(&group[0]);
            if compared == Compared::Ranks {
                let mut threads = Vec::new();
                for process in group {
                    let read = job.read(process, Detail::Values)?.into_iter();
                    threads.extend(read.map(|(thread, profile)| (process, thread, profile)));
                }
                add(distribution, main, None, &threads);
            } else {
                for (thread, profile) in job.read(main, Detail::Values)? {
                    add(distribution, main, Some(thread), &[(main, thread, profile)]);
                }
            }
            Ok(())
        })?;

        let mut whole = Self::default();
        for part in parts {
            append_members(&mut whole.functions, whole.members.len(), part.functions);
            append_members(&mut whole.regions, whole.members.len(), part.regions);
            whole.members.extend(part.members);
            whole.idle += part.idle;
        }
        whole
            .functions
            .values_mut()
            .chain(whole.regions.values_mut())
            .flat_map(|uneven| [&mut uneven.total, &mut uneven.wall])
            .for_each(|spread| spread.extend_to(whole.members.len()));
        Ok(whole)
    }

    fn is_one_process(&self) -> bool {
        self.members.first().map(|member| member.process.slot)
            == self.members.last().map(|member| member.process.slot)
    }

    pub fn name(&self, member: usize) -> String {
        let Member {
            process, thread, ..
        } = self.members[member];
        match thread {
            Some(thread) if self.is_one_process() => format!("thread {}", thread.number),
            Some(thread) => format!("{} thread {}", process.label(), thread.number),
            None => process.label(),
        }
    }

    /// `3`, or `1.3` for thread 3 of rank 1.
    pub fn short_name(&self, member: usize) -> String {
        let Member {
            process, thread, ..
        } = self.members[member];
        let owner = match process.rank {
            Some(rank) if rank.world > 0 => format!("{}:{}", rank.world, rank.number),
            Some(rank) => rank.number.to_string(),
            None => process.pid.to_string(),
        };
        match thread {
            Some(thread) if self.is_one_process() => thread.number.to_string(),
            Some(thread) => format!("{owner}.{}", thread.number),
            None => owner,
        }
    }

    pub fn spread(&self, value: impl Fn(&Member<'j>) -> u64) -> Spread {
        let mut spread = Spread::default();
        self.members
            .iter()
            .enumerate()
            .for_each(|(index, member)| spread.add(index, value(member)));
        spread
    }
}

/// For each scope, the nearest function on its path that is the program's or that a filter names.
/// An imbalance in `sin` or `memcpy` is mended there.
pub fn authors(job: &Job, tree: &ScopeTree, options: &ViewOptions) -> Vec<Option<FunctionId>> {
    let (is_library, wanted) = (job.symbols.libraries(), options.wanted(job));
    let stands_alone = |function: &FunctionId| {
        options.internals
            || !is_library[function.index()]
            || options.is_filtered() && wanted[function.index()]
    };
    let mut authors = vec![None; tree.ids().len()];
    for id in tree.ids() {
        let own = tree.function(id).filter(stands_alone);
        authors[id.index()] = own.or(authors[tree.parent(id).index()]);
    }
    authors
}

fn add_member<K: Ord>(
    spreads: &mut BTreeMap<K, Uneven>,
    member: usize,
    values: FxHashMap<K, OverThreads>,
    width: usize,
) {
    for (key, value) in values {
        let uneven = spreads.entry(key).or_default();
        uneven.total.add(member, value.sum);
        uneven.wall.add(member, value.wall(width));
    }
}

fn append_members<K: Ord>(
    spreads: &mut BTreeMap<K, Uneven>,
    offset: usize,
    later: BTreeMap<K, Uneven>,
) {
    for (key, Uneven { total, wall }) in later {
        let uneven = spreads.entry(key).or_default();
        uneven.total.append(offset, &total);
        uneven.wall.append(offset, &wall);
    }
}

/// For each node, the first function of the program's that an OpenMP runtime called on the way to
/// it. `None` if the job has no such node.
pub fn outermost_regions(job: &Job) -> Option<Vec<Option<FunctionId>>> {
    let regions = job.tree.descend(None, |outer: Option<FunctionId>, node| {
        let is_region = job.function_at(node).role == Role::Program
            && job.function_at(job.tree[node].parent).role.is_openmp();
        outer.or(is_region.then(|| job.site(node).outermost().function))
    });
    regions.iter().any(Option::is_some).then_some(regions)
}
