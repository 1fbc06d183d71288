//! Whether a process is stuck or moving, how sure that is, and why.

use hprun_profile::Phase;
use hprun_remote::TaskState;
use itertools::Itertools;
use serde::Serialize;

use super::mpi_waits::MpiWait;
use super::position::Call;
use super::view::{Evidence, ProcessView, ThreadView};
use super::{LEAST_STAY_NS, SECOND, span};
use hpprof_model::State;

/// A stay of this length is seldom an honest wait.
const LONG_STAY_NS: u64 = 10 * SECOND;
/// A script in one of these is no more stuck than its child, which gets a verdict of its own.
const CHILD_WAITS: &[&str] = &[
    "wait", "waitpid", "waitid", "wait3", "wait4", "system", "pclose",
];

/// In order of what a group shows first, when its members differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    Moving,
    /// On a CPU in one function, which may be slow or endless.
    Busy,
    Waiting,
    Stuck,
    Unknown,
    Held,
    Stopped,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Unsure,
    Likely,
    Certain,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub motion: Motion,
    pub confidence: Confidence,
    pub reason: String,
}

impl Verdict {
    pub fn new(motion: Motion, confidence: Confidence, reason: impl Into<String>) -> Self {
        Self {
            motion,
            confidence,
            reason: reason.into(),
        }
    }

    pub fn stuck_for(stay_ns: u64, reason: String) -> Self {
        let confidence = match stay_ns {
            ..LONG_STAY_NS => Confidence::Unsure,
            _ => Confidence::Likely,
        };
        Self::new(Motion::Stuck, confidence, reason)
    }

    fn unknown(reason: String) -> Self {
        Self::new(Motion::Unknown, Confidence::Unsure, reason)
    }

    pub fn word(&self) -> &'static str {
        match (self.motion, self.confidence) {
            (Motion::Moving, _) => "moving",
            (Motion::Busy, _) => "busy",
            (Motion::Waiting, _) => "waiting",
            (Motion::Stuck, Confidence::Certain) => "certainly stuck",
            (Motion::Stuck, Confidence::Likely) => "probably stuck",
            (Motion::Stuck, Confidence::Unsure) => "possibly stuck",
            (Motion::Unknown, _) => "cannot tell",
            (Motion::Held, _) => "held",
            (Motion::Stopped, _) => "stopped",
            (Motion::Ended, _) => "ended",
        }
    }

    pub fn is_working(&self) -> bool {
        matches!(self.motion, Motion::Moving | Motion::Busy)
    }
}

pub fn of_process(process: &ProcessView, now_ns: u64) -> Verdict {
    let certain = |motion, reason: String| Verdict::new(motion, Confidence::Certain, reason);
    let about = &process.about;
    match process.state() {
        State::Exited(None) => {
            return certain(
                Motion::Ended,
                "ended, in a way that is not recorded".to_owned(),
            );
        }
        State::Exited(Some(status)) => {
            return certain(Motion::Ended, format!("exited with status {status}"));
        }
        State::Dead | State::Unmeasured => {
            let reason = "dead with no recorded end, as after a kill or a crash";
            return certain(Motion::Ended, reason.to_owned());
        }
        State::Running | State::Unknown => {}
    }
    let main = process.main_thread();
    let of_main = main.map(|thread| of_thread(process, thread));
    if about.phase() == Phase::WaitingForDebugger
        && of_main
            .as_ref()
            .is_none_or(|it| it.motion != Motion::Stopped)
    {
        return certain(
            Motion::Held,
            "waiting for a debugger, as --debug asked".into(),
        );
    }
    if let Some(age_ns) = process.staleness_ns(now_ns) {
        return Verdict::unknown(format!(
            "its profile was last written {} ago, on {}; it may have moved on, blocked or ended since",
            span(age_ns),
            about.facts.host
        ));
    }
    if let Some(reason) = deadlock(process) {
        return certain(Motion::Stuck, reason);
    }
    let (Some(main), Some(verdict)) = (main, of_main) else {
        return Verdict::unknown("no thread of it has been seen".into());
    };
    let others = process.threads.iter().filter(|it| it.is_the_programs());
    let working = others.map(|thread| (thread.tid, of_thread(process, thread)));
    let working =
        (working.filter(|(_, verdict)| verdict.is_working())).min_by_key(|it| it.1.motion);
    let starting_ns = about.seen_ns.saturating_sub(about.image_started_ns);
    let is_starting = about.phase() != Phase::Running && !about.is_unmeasured;
    match working {
        Some((tid, other)) if tid != main.tid && !verdict.is_working() => Verdict {
            reason: format!(
                "this thread waits, but thread {tid} works: {}",
                other.reason
            ),
            ..other
        },
        _ if is_starting
            && starting_ns >= LEAST_STAY_NS
            && !matches!(verdict.motion, Motion::Moving | Motion::Stopped) =>
        {
            let library = main.spot.first_module.as_ref();
            let library = library.map_or_else(String::new, |name| format!("; it is in {name}"));
            let reason = format!(
                "it has not reached main after {}{library}",
                span(starting_ns)
            );
            Verdict::stuck_for(starting_ns, reason)
        }
        _ => verdict,
    }
}

pub fn of_thread(process: &ProcessView, thread: &ThreadView) -> Verdict {
    let verdict = by_samples(process, thread);
    match MpiWait::of(process, thread) {
        Some(wait) => wait.refine(verdict),
        None => verdict,
    }
}

fn by_samples(process: &ProcessView, thread: &ThreadView) -> Verdict {
    let seen_ns = process.about.seen_ns;
    let silent_ns = seen_ns.saturating_sub(thread.last_sample_ns.unwrap_or(thread.since_ns));
    let (stay, silent) = (span(thread.stay_ns()), span(silent_ns));
    let call = thread.spot.position.call;
    let stopped = |reason| Verdict::new(Motion::Stopped, Confidence::Certain, reason);
    let state = thread.activity.as_ref().map(|activity| activity.state);
    let is_sampled = thread.last_sample_ns.is_some() && silent_ns < 2 * SECOND;
    match state {
        Some(TaskState::Stopped) => stopped("a signal has stopped it; kill -CONT lets it go on"),
        Some(TaskState::StoppedByDebugger) => stopped("a debugger has stopped it"),
        Some(TaskState::Blocked | TaskState::Uninterruptible) => of_blocked(thread, seen_ns),
        None if !is_sampled => Verdict::unknown(format!("it has had no sample for {silent}")),
        _ if !is_sampled && !thread.has_stayed() => {
            let reason = "it is on a CPU, with no recent samples to show whether it gets anywhere";
            Verdict::new(Motion::Busy, Confidence::Unsure, reason)
        }
        _ if !thread.has_stayed() => {
            let reason = "its latest samples are in different places";
            Verdict::new(Motion::Moving, Confidence::Likely, reason)
        }
        _ if matches!(call, Call::Mpi | Call::OpenMp) => Verdict::stuck_for(
            thread.stay_ns(),
            format!("every sample of the last {stay} is inside this one call"),
        ),
        _ if call == Call::MpiPolling => Verdict::stuck_for(
            thread.stay_ns(),
            format!("it has polled for {stay}, and no sample shows another call"),
        ),
        _ if (thread.activity.as_ref()).is_some_and(|activity| activity.repeats_itself) => {
            let reason =
                format!("it has spun here for {stay}, and its integer registers do not change");
            Verdict::stuck_for(thread.stay_ns(), reason)
        }
        _ => {
            let reason = format!(
                "every sample of the last {stay} is in this one function, which is slow or loops for ever"
            );
            Verdict::new(Motion::Busy, Confidence::Unsure, reason)
        }
    }
}

fn of_blocked(thread: &ThreadView, seen_ns: u64) -> Verdict {
    let activity = thread.activity.as_ref();
    let asleep_ns = activity.and_then(|it| Some(seen_ns.saturating_sub(it.asleep_since_ns?)));
    let is_dated = activity.is_some_and(|it| it.is_sleep_dated);
    let asleep_ns = asleep_ns.filter(|&ns| !is_dated || ns >= LEAST_STAY_NS);
    let is_placed = matches!(thread.evidence, Evidence::Stack | Evidence::Wait);
    let quiet_ns = match is_placed {
        true => thread.stay_ns(),
        false => seen_ns.saturating_sub(thread.until_ns),
    };
    let quiet = span(quiet_ns);
    let waiting = |reason| Verdict::new(Motion::Waiting, Confidence::Unsure, reason);
    let blocked = match activity.map(|it| (it.state, &it.wait_channel)) {
        Some((TaskState::Uninterruptible, Some(channel))) => {
            format!("blocked in the kernel's {channel}, where no signal reaches it")
        }
        Some((_, Some(channel))) if !is_placed => format!("blocked in the kernel's {channel}"),
        _ => "blocked".to_owned(),
    };
    let position = &thread.spot.position;
    let awaits_child = activity.is_some_and(|it| it.wait_channel.as_deref() == Some("do_wait"))
        || is_placed && (position.frames.last()).is_some_and(|it| CHILD_WAITS.contains(&&*it.name));
    match asleep_ns {
        _ if quiet_ns < LEAST_STAY_NS && thread.last_sample_ns.is_some() => Verdict::new(
            Motion::Moving,
            Confidence::Likely,
            "it ran until a moment ago",
        ),
        _ if quiet_ns < LEAST_STAY_NS => waiting(format!("{blocked}, but only just started")),
        _ if awaits_child => waiting("it waits for a child process to end".into()),
        _ if is_placed && position.call == Call::Sleep => {
            waiting("it sleeps on a timer, and may be checking for something in between".into())
        }
        Some(asleep_ns) if is_dated => Verdict::stuck_for(
            asleep_ns,
            format!("{blocked}; it has not woken for {}", span(asleep_ns)),
        ),
        Some(asleep_ns) => Verdict::stuck_for(
            asleep_ns,
            format!(
                "{blocked}; no sample elsewhere for {quiet}, and it has not woken in the {} that it was watched",
                span(asleep_ns)
            ),
        ),
        None if is_placed && position.is_in_mpi() => Verdict::stuck_for(
            thread.proven_stay_ns(),
            format!("it wakes now and then, but no sample of the last {quiet} is elsewhere"),
        ),
        None => waiting(format!("{blocked}, but it wakes now and then")),
    }
}

/// The thread that holds the mutex which `thread` has been waiting for all the time we watched.
pub fn lock_holder(thread: &ThreadView) -> Option<u32> {
    let activity = thread.activity.as_ref()?;
    let call = &thread.spot.position.frames.last()?.name;
    let is_mutex = call.ends_with("mutex_lock") || call.ends_with("mtx_lock");
    let owner = activity.futex?.owner;
    (is_mutex && activity.asleep_since_ns.is_some() && owner != 0).then_some(owner)
}

/// Describes a ring of threads, each waiting for the next one's mutex.
fn deadlock(process: &ProcessView) -> Option<String> {
    let waits: rustc_hash::FxHashMap<u32, u32> = (process.threads.iter())
        .filter_map(|thread| Some((thread.tid, lock_holder(thread)?)))
        .collect();
    let ring = waits.keys().sorted().find_map(|&first| {
        let chain = std::iter::successors(Some(first), |tid| waits.get(tid).copied());
        let length = chain
            .clone()
            .skip(1)
            .take(waits.len())
            .position(|tid| tid == first)?;
        Some(chain.take(length + 1).collect_vec())
    })?;
    Some(match ring[..] {
        [only] => format!("deadlock: thread {only} waits for a mutex that it holds itself"),
        _ => format!(
            "deadlock: threads {} each wait for a mutex that the next holds",
            ring.iter().join(", ")
        ),
    })
}
