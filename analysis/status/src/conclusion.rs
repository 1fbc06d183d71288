//! What the groups say together, and which process to look at first.

use itertools::Itertools;

use super::groups::{Member, Picture, who_if_any};
use super::verdict::{Confidence, Motion, Verdict};
use hpprof_model::World;

impl<'s> Picture<'s> {
    fn members(&self) -> impl Iterator<Item = &Member<'s>> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    fn who(&self, test: impl Fn(&Member) -> bool) -> Option<String> {
        who_if_any(self.members().filter(|it| test(it)).map(|it| it.process))
    }

    /// Whether the ranks' calls could be serving each other, over and over.
    fn may_be_streaming(&self) -> bool {
        let calls = self
            .groups
            .iter()
            .filter_map(|group| group.position.frames.last());
        let calls = calls.map(|frame| frame.name.to_lowercase()).collect_vec();
        let completes = |call: &str| call.contains("wait") || call.contains("test");
        let has = |verb| {
            calls
                .iter()
                .any(|call| call.contains(verb) || completes(call))
        };
        let is_pairwise =
            |call: &String| call.contains("send") || call.contains("recv") || completes(call);
        calls.iter().all(is_pairwise) && has("send") && has("recv")
    }

    /// The process to look at first: one that holds others up, or else of the smallest group.
    pub fn suspect(&self) -> Option<&Member<'s>> {
        let live = self.members().filter(|member| !member.process.has_ended());
        live.min_by_key(|member| {
            let Verdict {
                motion, confidence, ..
            } = member.verdict;
            (
                confidence != Confidence::Certain,
                member.waits_in_mpi(),
                motion == Motion::Moving,
            )
        })
    }

    /// What the ranks' places say together. `is_whole_job` is false if some were left out.
    pub fn conclusion(&self, is_whole_job: bool) -> Option<String> {
        if self.deadlock.is_some() {
            return self.deadlock.clone();
        }
        let with = |motion| self.who(|member| member.verdict.motion == motion);
        let waiters = self.who(|member| member.waits_in_mpi())?;
        let is_complete = |world: &World| world.missing.is_empty() && !world.is_subset;
        let is_whole_job = is_whole_job && self.worlds.iter().all(is_complete);
        let outside = self.who(|it| {
            !it.is_in_mpi() && matches!(it.verdict.motion, Motion::Stuck | Motion::Waiting)
        });
        let causes = [
            (with(Motion::Held), "held by --debug"),
            (with(Motion::Stopped), "stopped"),
            (
                self.who(|it| it.process.has_ended() && !it.has_finished()),
                "ended",
            ),
            (outside, "waiting outside MPI"),
            (with(Motion::Busy), "busy in one function"),
            (
                with(Motion::Moving),
                "still working, so the job may only be slow",
            ),
            (with(Motion::Unknown), "out of sight"),
            (with(Motion::Ended), "finished"),
        ];
        let cause = causes
            .into_iter()
            .find_map(|(who, what)| Some((who?, what)));
        Some(match cause {
            Some((who, what)) => format!("Waiting in MPI: {waiters}. Look first at {who}: {what}."),
            None if !is_whole_job => {
                "Every rank shown waits in MPI, perhaps for one that is not shown.".to_owned()
            }
            None if self.groups.len() == 1 => {
                "Every rank waits in the same MPI call, and none computes: a deadlock, or a very long transfer.".to_owned()
            }
            None if self.may_be_streaming() => {
                "Every rank sends or receives, and none computes: a deadlock if partners or tags do not match, or else a long run of transfers.".to_owned()
            }
            None => "Every rank waits in MPI, in calls that differ, and none computes: this looks like a deadlock.".to_owned(),
        })
    }
}
