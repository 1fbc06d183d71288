//! Telling apart the programs and MPI launches that a script ran into one directory.
//!
//! A process goes with an ancestor that does real work, as a forked worker or a `system` call does.
//! Of the rest, a launch is the n-th run of one program in each rank, together with other programs
//! that run on other ranks at that time. Outside MPI, processes of one name are one run while their
//! lives overlap. Runs too brief to matter are pooled by name.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Job, Process, Rank, World};

/// What runs scripts, however much CPU time that takes.
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"];
/// An ancestor with less than this part of a process's CPU time only drives it.
const WORKING_PART: u64 = 4;
const MOST_ANCESTORS: usize = 8;
/// A program is notable with this part of the job's wall time or CPU time, and this much in all.
const NOTABLE_PART: u64 = 20;
const LEAST_NOTABLE_NS: u64 = 50_000_000;

/// One program or MPI launch of several.
#[derive(Clone, Debug)]
pub struct Program {
    /// What `--program` takes: from 1, in order of starting.
    pub number: usize,
    pub command: Vec<String>,
    pub ranks: usize,
    /// Of its processes, in order.
    pub slots: Vec<usize>,
    pub started_ns: u64,
    pub ended_ns: u64,
    pub cpu_ns: u64,
}

/// Processes that belong together. The first names them.
struct Run<'p> {
    members: Vec<&'p Process>,
    ranks: BTreeSet<Rank>,
    started_ns: u64,
    ended_ns: u64,
    cpu_ns: u64,
}

impl<'p> Run<'p> {
    fn of(process: &'p Process) -> Self {
        Self {
            members: vec![process],
            ranks: process.rank.into_iter().collect(),
            started_ns: process.started_ns,
            ended_ns: process.last_seen_ns,
            cpu_ns: cpu_ns(process),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.members.extend(other.members);
        self.ranks.extend(other.ranks);
        self.started_ns = self.started_ns.min(other.started_ns);
        self.ended_ns = self.ended_ns.max(other.ended_ns);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
    }

    fn kind(&self) -> (&'p str, Option<u32>, Option<u32>) {
        let first = self.members[0];
        let world = first.rank.map(|rank| rank.world);
        (name(&first.command), world, first.world_size)
    }

    fn cpu_ns_per_rank(&self) -> u64 {
        self.cpu_ns / self.ranks.len().max(1) as u64
    }
}

fn name(command: &[String]) -> &str {
    let path = command.first().map_or("", String::as_str);
    path.rsplit('/').next().unwrap_or(path)
}

fn cpu_ns(process: &Process) -> u64 {
    let threads = process.threads.iter();
    threads.fold(0, |sum, thread| sum.saturating_add(thread.cpu_ns))
}

/// Empty unless there are several.
pub(crate) fn find(processes: &[Process]) -> Vec<Program> {
    let processes = processes.iter().filter(|process| !process.is_daemon);
    let is_plain_launch = (processes.clone()).all(|it| it.rank.is_some() && !it.is_helper);
    if is_plain_launch {
        return Vec::new();
    }
    let families = families(processes.sorted_by_key(|it| (it.started_ns, it.slot)));
    let started_ns = families.iter().map(|run| run.started_ns).min();
    let ended_ns = families.iter().map(|run| run.ended_ns).max();
    let wall_ns = (ended_ns.unwrap_or(0)).saturating_sub(started_ns.unwrap_or(0));
    let cpu_ns = (families.iter()).fold(0, |sum: u64, run| sum.saturating_add(run.cpu_ns));
    let least_ns = (wall_ns.min(cpu_ns) / NOTABLE_PART).max(LEAST_NOTABLE_NS);
    let is_notable = |run: &Run| run.cpu_ns_per_rank() >= least_ns;

    let (mut runs, brief): (Vec<_>, Vec<_>) = runs(families).into_iter().partition(is_notable);
    runs.extend(join_by(brief, Run::kind).into_iter().filter(is_notable));
    runs.sort_by_key(|run| (run.started_ns, run.members[0].slot));
    let runs = join_coupled(runs);
    if runs.len() < 2 {
        return Vec::new();
    }
    let programs = runs.into_iter().zip(1..).map(|(run, number)| Program {
        number,
        command: run.members[0].command.clone(),
        ranks: run.ranks.len(),
        slots: run.members.iter().map(|it| it.slot).sorted().collect(),
        started_ns: run.started_ns,
        ended_ns: run.ended_ns,
        cpu_ns: run.cpu_ns,
    });
    programs.collect()
}

/// Each process with the descendants that work for it. Both come in order of starting.
fn families<'p>(processes: impl Iterator<Item = &'p Process>) -> Vec<Run<'p>> {
    let mut families: Vec<Run> = Vec::new();
    // The latest holder of each pid, with its family and its own CPU time.
    let mut holders: FxHashMap<(&str, u32), (&Process, usize, u64)> = FxHashMap::default();
    for process in processes {
        let own_ns = cpu_ns(process);
        let parent = |child: &'p Process| holders.get(&(&*child.host, child.parent_pid)).copied();
        let ancestors = std::iter::successors(parent(process), |&(child, ..)| parent(child));
        let employer = (ancestors.take(MOST_ANCESTORS))
            .take_while(|(ancestor, ..)| ancestor.rank == process.rank)
            .find(|&(ancestor, _, ancestor_ns)| {
                ancestor.command == process.command
                    || ancestor_ns >= own_ns / WORKING_PART
                        && !SHELLS.contains(&name(&ancestor.command))
            });
        let family = employer.map_or(families.len(), |(_, family, _)| family);
        match families.get_mut(family) {
            Some(family) => family.absorb(Run::of(process)),
            None => families.push(Run::of(process)),
        }
        holders.insert((&process.host, process.pid), (process, family, own_ns));
    }
    families
}

fn runs(families: Vec<Run<'_>>) -> Vec<Run<'_>> {
    // For each program in each rank: how many runs have begun, and until when the latest lasts.
    let mut seen: FxHashMap<_, (usize, u64)> = FxHashMap::default();
    join_by(families, |family| {
        let rank = family.members[0].rank;
        let (count, ended_ns) = seen.entry((family.kind(), rank)).or_default();
        *count += usize::from(rank.is_some() || family.started_ns >= *ended_ns);
        *ended_ns = family.ended_ns.max(*ended_ns);
        (family.kind(), *count)
    })
}

fn join_by<'p, K: Eq + std::hash::Hash>(
    runs: Vec<Run<'p>>,
    mut key: impl FnMut(&Run<'p>) -> K,
) -> Vec<Run<'p>> {
    let (mut joined, mut places) = (Vec::<Run>::new(), FxHashMap::default());
    for run in runs {
        let place = *places.entry(key(&run)).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(earlier) => earlier.absorb(run),
            None => joined.push(run),
        }
    }
    joined
}

/// Joins programs that run on different ranks at one time, as in `mpiexec a : b` or after a spawn.
fn join_coupled(runs: Vec<Run<'_>>) -> Vec<Run<'_>> {
    let mut joined: Vec<Run> = Vec::new();
    for run in runs {
        let partner = joined.iter_mut().rev().find(|earlier| {
            !earlier.ranks.is_empty()
                && !run.ranks.is_empty()
                && run.started_ns < earlier.ended_ns
                && earlier.ranks.is_disjoint(&run.ranks)
        });
        match partner {
            Some(earlier) => earlier.absorb(run),
            None => joined.push(run),
        }
    }
    joined
}

/// In each rank, marks all but the process that did most. They are sorted by rank.
pub fn mark_helpers(processes: &mut [Process]) {
    for members in processes.chunk_by_mut(|a, b| a.rank.is_some() && a.rank == b.rank) {
        let work = |it: &Process| (!it.is_daemon, it.samples(), cpu_ns(it));
        let main = members.iter().position_min_by_key(|it| Reverse(work(it)));
        for (index, process) in members.iter_mut().enumerate() {
            process.is_helper = Some(index) != main;
        }
    }
}

impl Job {
    /// The same selection of one of [`Job::programs`].
    pub fn only_program(&self, program: &Program) -> Result<Self> {
        let mut job = self.clone();
        job.keep_program(program);
        job.record.totals = job.add_up()?;
        Ok(job)
    }

    /// By its number or its name.
    pub(crate) fn find_program(&self, text: &str) -> Result<Program> {
        let text = text.trim();
        if self.programs.is_empty() {
            bail!("--program {text}: this profile holds only one program or launch; leave it out");
        }
        let typed = [text.to_owned()];
        let matching = self.programs.iter().filter(|program| match text.parse() {
            Ok(number) => program.number == number,
            Err(_) => name(&program.command).eq_ignore_ascii_case(name(&typed)),
        });
        if let Ok(program) = matching.exactly_one() {
            return Ok(program.clone());
        }
        let known = self.programs.iter();
        let known = known.map(|it| format!("{} ({})", it.number, name(&it.command)));
        bail!(
            "--program {text} does not name one program; give one of the numbers {}",
            known.format(", ")
        )
    }

    pub(crate) fn keep_program(&mut self, program: &Program) {
        let record = &mut self.record;
        (record.processes).retain(|process| program.slots.binary_search(&process.slot).is_ok());
        mark_helpers(&mut record.processes);
        let mut worlds = World::survey(&record.processes);
        for world in &mut worlds {
            // A rank that only ran other programs is not missing.
            let whole = record.worlds.iter().find(|it| it.number == world.number);
            let missing = whole.map_or(&[][..], |whole| &whole.missing);
            (world.missing).retain(|rank| missing.binary_search(rank).is_ok());
        }
        record.worlds = worlds;
        self.narrowed_by
            .push(format!("--program {}", program.number));
        self.programs.clear();
    }

    /// Forgets the programs of which the selection has left nothing.
    pub(crate) fn drop_empty_programs(&mut self) {
        let slots: BTreeSet<usize> = self.processes.iter().map(|it| it.slot).collect();
        (self.programs).retain(|program| program.slots.iter().any(|slot| slots.contains(slot)));
        if self.programs.len() < 2 {
            self.programs.clear();
        }
    }
}
