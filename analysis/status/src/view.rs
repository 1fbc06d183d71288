//! Where each thread of a process is, by name, and on what evidence. Nodes exchange these.

use hprun_remote::TaskState;
use hprun_remote::ThreadActivity;
use serde::{Deserialize, Serialize};

use super::position::{Call, Names, Spot};
use super::snapshot::{ProcessSummary, ProfileSnapshot, ProfileThread};
use super::{LEAST_STAY_NS, SECOND};
use hpprof_model::State;

/// A file or a note that says nothing newer may no longer be true.
const CURRENT_FILE_NS: u64 = 2 * SECOND;
const CURRENT_NOTE_NS: u64 = 20 * SECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessView {
    pub about: ProcessSummary,
    /// The first thread comes first.
    pub threads: Vec<ThreadView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadView {
    pub tid: u32,
    pub name: String,
    pub spot: Spot,
    pub evidence: Evidence,
    /// Nothing has it at another spot from the one instant to the other.
    pub since_ns: u64,
    pub until_ns: u64,
    /// The part of that stay which samples vouch for. Between blocking calls there may be none.
    sampled_ns: u64,
    pub last_sample_ns: Option<u64>,
    pub activity: Option<ThreadActivity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// Its stack, read from outside.
    Stack,
    /// A blocking call that REALTIME's wrappers recorded.
    Wait,
    LastSample,
    Nothing,
}

impl ThreadView {
    fn of(thread: ProfileThread, seen_ns: u64, names: &Names) -> Self {
        let sampled = thread.latest.as_ref().map(|it| (it, names.of_samples(it)));
        let last_sample_ns = thread.latest.as_ref().map(|latest| latest.time_ns);
        // A stack that broke before it reached the program says less than the last sample.
        let stack = thread.stack.as_ref().and_then(|stack| {
            let spot = names.of_stack(stack);
            (stack.is_whole || spot.position.call != Call::Foreign && !stack.places.is_empty())
                .then_some(spot)
        });
        let is_running =
            (thread.activity.as_ref()).is_some_and(|it| it.state == TaskState::Running);
        let is_waiting = thread.latest.as_ref().is_some_and(|latest| latest.is_wait);
        let (spot, evidence, since_ns, until_ns) = match (stack, sampled) {
            (Some(now), Some((_, (sampled, since_ns)))) if is_same_stay(&now, &sampled) => {
                let polls = sampled.position.call == Call::MpiPolling;
                (
                    if polls { sampled } else { now },
                    Evidence::Stack,
                    since_ns,
                    seen_ns,
                )
            }
            (Some(now), _) if is_running => (now, Evidence::Stack, seen_ns, seen_ns),
            (Some(now), _) => {
                let since_ns = last_sample_ns.unwrap_or(thread.started_ns);
                (now, Evidence::Stack, since_ns, seen_ns)
            }
            (None, Some((latest, (spot, since_ns)))) if latest.is_wait => {
                let is_confirmed = thread.activity.is_some() && !is_running;
                let until_ns = if is_confirmed {
                    seen_ns
                } else {
                    latest.time_ns
                };
                (spot, Evidence::Wait, since_ns, until_ns)
            }
            (None, Some((latest, (spot, since_ns)))) => {
                (spot, Evidence::LastSample, since_ns, latest.time_ns)
            }
            (None, None) => {
                let started_ns = thread.started_ns;
                (Spot::default(), Evidence::Nothing, started_ns, started_ns)
            }
        };
        let vouched_until_ns = match evidence {
            Evidence::Stack if !is_running && !is_waiting => last_sample_ns.unwrap_or(since_ns),
            _ => until_ns,
        };
        Self {
            sampled_ns: vouched_until_ns.saturating_sub(since_ns),
            tid: thread.tid,
            name: thread.name,
            spot,
            evidence,
            since_ns,
            until_ns,
            last_sample_ns,
            activity: thread.activity,
        }
    }

    fn keep_sleeping(&mut self, earlier: &Self) {
        if let (Some(now), Some(then)) = (&mut self.activity, &earlier.activity)
            && now.switches == then.switches
            && now.asleep_since_ns.is_some()
        {
            now.asleep_since_ns = now
                .asleep_since_ns
                .min(then.asleep_since_ns.or(now.asleep_since_ns));
        }
    }

    pub fn stay_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.since_ns)
    }

    /// As much of the stay as samples, or an unbroken sleep, prove.
    pub fn proven_stay_ns(&self) -> u64 {
        let asleep_since_ns = self
            .activity
            .as_ref()
            .and_then(|activity| activity.asleep_since_ns);
        let asleep_ns = asleep_since_ns.map_or(0, |ns| self.until_ns.saturating_sub(ns));
        self.sampled_ns.max(asleep_ns).min(self.stay_ns())
    }

    pub fn has_stayed(&self) -> bool {
        self.stay_ns() >= LEAST_STAY_NS
    }

    /// Whether it runs the program's code, and is no helper of MPI's or idle worker.
    pub fn is_the_programs(&self) -> bool {
        self.spot.position.call != Call::Foreign && self.evidence != Evidence::Nothing
    }
}

/// A loop that naps between its checks is sampled in one line and found asleep in another.
fn is_same_stay(now: &Spot, sampled: &Spot) -> bool {
    let (now, sampled) = (&now.position, &sampled.position);
    now == sampled
        || now.call == Call::Sleep
            && !matches!(sampled.call, Call::Mpi | Call::OpenMp)
            && now.functions().eq(sampled.functions())
}

impl ProcessView {
    pub fn of(snapshot: ProfileSnapshot, names: &Names) -> Self {
        let seen_ns = snapshot.process.seen_ns;
        let mpi = snapshot.process.facts.mpi.as_ref();
        let threads = snapshot.threads.into_iter().map(|thread| {
            let mut view = ThreadView::of(thread, seen_ns, names);
            // Samples cannot tell one long call from many at one place.
            if let Some(call) = mpi.and_then(|it| it.thread(view.tid))
                && view.spot.position.is_in_mpi()
            {
                view.since_ns = view.since_ns.max(call.since_ns);
            }
            view
        });
        Self {
            threads: threads.collect(),
            about: snapshot.process,
        }
    }

    pub fn state(&self) -> State {
        self.about.facts.state
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.state(), State::Running | State::Unknown)
    }

    /// The thread that speaks for the process: one that is in MPI, or else the first.
    pub fn main_thread(&self) -> Option<&ThreadView> {
        let is_in_mpi = |thread: &&ThreadView| {
            thread.spot.position.is_in_mpi()
                && thread.until_ns.saturating_add(SECOND) >= self.about.last_sample_ns.unwrap_or(0)
        };
        self.threads.iter().find(is_in_mpi).or(self.threads.first())
    }

    /// How old the latest news of a live process is, if that is too old to judge by.
    pub fn staleness_ns(&self, now_ns: u64) -> Option<u64> {
        if let Some(until_ns) = self.about.current_until_ns {
            return (now_ns > until_ns)
                .then(|| now_ns.saturating_sub(self.about.facts.last_seen_ns));
        }
        let (age_ns, limit_ns) = match self.state() {
            State::Running => (now_ns.saturating_sub(self.about.seen_ns), CURRENT_NOTE_NS),
            // A clock that runs ahead of ours must not make old news look fresh.
            State::Unknown => (
                self.about.seen_ns.abs_diff(self.about.facts.last_seen_ns),
                CURRENT_FILE_NS,
            ),
            _ => return None,
        };
        (age_ns > limit_ns).then_some(age_ns)
    }

    /// Takes what an earlier look at the same process knew better.
    pub fn learn_from(&mut self, earlier: Self) {
        match self.state() {
            State::Unknown => {
                let news_ns = self.about.facts.last_seen_ns;
                if news_ns.saturating_sub(earlier.about.seen_ns) <= CURRENT_FILE_NS {
                    *self = earlier;
                }
            }
            State::Running => {
                for thread in &mut self.threads {
                    if let Some(known) = earlier.threads.iter().find(|it| it.tid == thread.tid) {
                        thread.keep_sleeping(known);
                    }
                }
            }
            State::Dead | State::Unmeasured => self.recall_stacks(earlier.threads),
            State::Exited(_) => {}
        }
    }

    /// A stack that was read from outside is a thread's last known place, unless a sample followed.
    fn recall_stacks(&mut self, earlier: Vec<ThreadView>) {
        for known in earlier
            .into_iter()
            .filter(|it| it.evidence == Evidence::Stack)
        {
            match self.threads.iter_mut().find(|it| it.tid == known.tid) {
                Some(thread) if thread.last_sample_ns == known.last_sample_ns => *thread = known,
                None if self.about.facts.threads.is_empty() => self.threads.push(known),
                _ => {}
            }
        }
    }
}
