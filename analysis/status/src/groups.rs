//! Sorts a job's processes into groups by where they are.

use std::cmp::Reverse;

use hprun_profile::Phase;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::position::Position;
use super::verdict::{self, Confidence, Motion, Verdict};
use super::view::{ProcessView, ThreadView};
use hpprof_model::{Rank, State, World, rank_ranges};
use hpprof_report::output::numbers::counted;

/// A longer list of ranks is cut short.
const MOST_RANGES: usize = 6;

pub struct Member<'s> {
    pub process: &'s ProcessView,
    /// The thread whose place is shown. A process that has finished has none.
    pub thread: Option<&'s ThreadView>,
    pub verdict: Verdict,
}

pub struct Group<'s> {
    pub position: Position,
    /// In order of rank, and never empty.
    pub members: Vec<Member<'s>>,
    /// They are not ranks themselves, but a rank's wrappers and children, or the launcher.
    pub are_helpers: bool,
}

pub struct Picture<'s> {
    /// Smallest first; those that finished last.
    pub groups: Vec<Group<'s>>,
    /// Helpers that are still there.
    pub helpers: Vec<Group<'s>>,
    /// Helpers that have ended.
    pub bygones: Vec<&'s ProcessView>,
    pub worlds: Vec<World>,
    /// The explanation of one that is certain.
    pub deadlock: Option<String>,
}

impl<'s> Member<'s> {
    fn of(process: &'s ProcessView, now_ns: u64) -> Self {
        let verdict = verdict::of_process(process, now_ns);
        let is_worth_showing = |thread: &&ThreadView| match process.state() {
            // A handler for SIGTERM may exit as if all were well.
            State::Exited(Some(0)) => {
                thread.has_stayed() && thread.spot.position.is_in_mpi() && !is_finalizing(thread)
            }
            _ => process.about.phase() != Phase::WaitingForDebugger,
        };
        Self {
            process,
            thread: process.main_thread().filter(is_worth_showing),
            verdict,
        }
    }

    pub fn rank(&self) -> Option<Rank> {
        self.process.about.facts.rank
    }

    pub fn is_in_mpi(&self) -> bool {
        (self.thread).is_some_and(|thread| thread.spot.position.is_in_mpi())
    }

    pub fn waits_in_mpi(&self) -> bool {
        self.is_in_mpi() && matches!(self.verdict.motion, Motion::Stuck | Motion::Waiting)
    }

    pub fn has_finished(&self) -> bool {
        self.process.state() == State::Exited(Some(0)) && self.thread.is_none()
    }

    /// Members at one place are parted only by what is beyond doubt.
    fn condition(&self) -> Option<(Motion, &str)> {
        let Verdict { motion, reason, .. } = &self.verdict;
        matches!(motion, Motion::Held | Motion::Stopped | Motion::Ended)
            .then_some((*motion, reason))
    }
}

fn is_finalizing(thread: &ThreadView) -> bool {
    (thread.spot.position.frames.last()).is_some_and(|frame| frame.name == "MPI_Finalize")
}

impl<'s> Group<'s> {
    /// The member that casts most doubt on the group's being stuck.
    pub fn speaker(&self) -> &Member<'s> {
        let key = |member: &&Member| {
            let stay_ns = member.thread.map(ThreadView::stay_ns);
            (member.verdict.motion, member.verdict.confidence, stay_ns)
        };
        self.members
            .iter()
            .min_by_key(key)
            .unwrap_or(&self.members[0])
    }

    pub fn label(&self) -> String {
        match (self.are_helpers, &self.members[..]) {
            (false, _) => who(self.members.iter().map(|member| member.process)),
            (true, [only]) => {
                let facts = &only.process.about.facts;
                let of_rank = facts.rank.map(|rank| format!(" of rank {rank}"));
                format!("pid {}{}", facts.pid, of_rank.unwrap_or_default())
            }
            (true, members) => counted(members.len(), "helper"),
        }
    }
}

/// `rank 0`, `ranks 1-3`, `pid 4242` or `12 processes`.
pub fn who<'s>(processes: impl IntoIterator<Item = &'s ProcessView>) -> String {
    let facts = processes
        .into_iter()
        .map(|it| &it.about.facts)
        .collect_vec();
    let ranks = facts
        .iter()
        .filter_map(|it| it.rank)
        .sorted()
        .dedup()
        .collect_vec();
    if facts.iter().any(|it| it.rank.is_none()) {
        return match facts[..] {
            [only] => format!("pid {}", only.pid),
            _ => counted(facts.len(), "process"),
        };
    }
    let worlds = ranks.chunk_by(|a, b| a.world == b.world);
    let mut lists = worlds.map(|ranks| {
        let list = rank_ranges(ranks.iter().map(|rank| rank.number), MOST_RANGES);
        let total = list
            .ends_with('…')
            .then(|| format!(" ({} in all)", ranks.len()));
        let spawn = (ranks[0].world > 0).then(|| format!(" of spawn {}", ranks[0].world));
        format!(
            "{list}{}{}",
            total.unwrap_or_default(),
            spawn.unwrap_or_default()
        )
    });
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    format!("{noun} {}", lists.join(" and "))
}

pub fn who_if_any<'s>(processes: impl Iterator<Item = &'s ProcessView>) -> Option<String> {
    let mut processes = processes.peekable();
    processes.peek().is_some().then(|| who(processes))
}

impl<'s> Picture<'s> {
    pub fn of(processes: &'s [ProcessView], now_ns: u64) -> Self {
        let members = processes.iter().map(|process| Member::of(process, now_ns));
        let (mut principals, helpers) = part_from_helpers(members.collect());
        if principals
            .iter()
            .any(|it| it.verdict.is_working() && !it.is_in_mpi())
        {
            for member in principals.iter_mut().filter(|it| it.waits_in_mpi()) {
                member.verdict.motion = Motion::Waiting;
                member.verdict.confidence = Confidence::Likely;
                member.verdict.reason += ", while other ranks work";
            }
        }
        let deadlock = super::deadlock::find(&principals);
        for member in principals.iter_mut().filter(|it| !it.process.has_ended()) {
            if (deadlock.as_ref().zip(member.rank()))
                .is_some_and(|(it, rank)| it.ranks.contains(&rank))
            {
                let reason = "deadlock: all that it waits for in MPI are blocked too";
                member.verdict = Verdict::new(Motion::Stuck, Confidence::Certain, reason);
            }
        }
        let (bygones, helpers): (Vec<_>, _) =
            helpers.into_iter().partition(|it| it.process.has_ended());
        let facts = processes.iter().map(|it| it.about.facts.clone());
        Self {
            groups: group(principals, false),
            helpers: group(helpers, true),
            bygones: bygones.into_iter().map(|member| member.process).collect(),
            deadlock: deadlock.map(|it| it.explanation),
            worlds: World::survey(&facts.collect_vec()),
        }
    }
}

/// Picks the one process of each rank that is the program, and not its wrapper or child.
fn part_from_helpers(mut members: Vec<Member>) -> (Vec<Member>, Vec<Member>) {
    let parents: FxHashSet<_> = (members.iter().map(|member| member.process))
        .filter(|process| !matches!(process.state(), State::Exited(_)))
        .map(|process| (&process.about.node, process.about.facts.parent_pid))
        .collect();
    members.sort_by_cached_key(|member| {
        let about = &member.process.about;
        let life = match member.process.state() {
            State::Exited(_) => 0,
            State::Dead | State::Unmeasured => 1,
            State::Running | State::Unknown => 2,
        };
        let has_worked = about.facts.samples() >= 10;
        let is_parent = parents.contains(&(&about.node, about.facts.pid));
        let claim = (
            !about.facts.is_daemon,
            member.is_in_mpi(),
            life,
            has_worked,
            !is_parent,
        );
        let rank = member.rank();
        (
            rank.is_none(),
            rank,
            rank.map(|_| Reverse(claim)),
            about.facts.started_ns,
        )
    });
    let has_ranks = members.iter().any(|member| member.rank().is_some());
    let mut previous = None;
    members.into_iter().partition(|member| match member.rank() {
        Some(rank) => previous.replace(rank) != Some(rank),
        None => !has_ranks,
    })
}

fn group(members: Vec<Member>, are_helpers: bool) -> Vec<Group> {
    let mut groups = indexmap::IndexMap::<_, Vec<Member>>::new();
    for member in members {
        let position = member.thread.map(|thread| &thread.spot.position);
        let position = position.filter(|position| !position.frames.is_empty());
        let condition = (member.condition()).map(|(motion, reason)| (motion, reason.to_owned()));
        groups
            .entry((position, condition))
            .or_default()
            .push(member);
    }
    let groups = groups.into_iter().map(|((position, _), members)| Group {
        position: position.cloned().unwrap_or_default(),
        members,
        are_helpers,
    });
    let order = |group: &Group| (group.members[0].has_finished(), group.members.len());
    groups.sorted_by_key(order).collect()
}
