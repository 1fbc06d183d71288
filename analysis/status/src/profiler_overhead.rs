//! The evidence on whether the profiler is the cause.

use hprun_profile::Phase;
use hprun_remote::TaskState;
use itertools::Itertools;
use serde::Serialize;

use super::groups::who_if_any;
use super::view::{ProcessView, ThreadView};
use super::{SECOND, span};
use hpprof_model::State;
use hpprof_report::output::numbers::{duration, percent};

/// No sample or start-up takes this long, even on a crowded machine.
const TOO_LONG_NS: u64 = 2 * SECOND;
/// The handler bounds itself to a tenth of a thread's time, but seems slower on a crowded machine.
const TOO_MUCH_PERCENT: f64 = 50.0;
/// If a kill would more often than this catch some thread inside a sample, that says nothing.
const LEAST_CHANCE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    No,
    Possibly,
    Unknown,
    /// The user asked it to hold ranks.
    OnRequest,
}

#[derive(Serialize)]
pub struct ProfilerOverhead {
    pub cause: Cause,
    pub evidence: Vec<String>,
    pub handler_seconds: f64,
    pub cpu_seconds: f64,
}

impl ProfilerOverhead {
    pub fn of(processes: &[ProcessView], now_ns: u64) -> Self {
        let fact = |test: &dyn Fn(&ProcessView) -> bool, what: &str| {
            who_if_any(processes.iter().filter(|it| test(it))).map(|who| format!("{what} {who}"))
        };
        let is_live_in =
            |process: &ProcessView, phase| !process.has_ended() && process.about.phase() == phase;
        let is_current = |process: &ProcessView| process.staleness_ns(now_ns).is_none();
        let too_long = span(TOO_LONG_NS);

        let is_chance = expected_in_handler(processes) > LEAST_CHANCE;
        let against = [
            fact(
                &is_in_handler,
                &format!("its signal handler has been running for over {too_long} in"),
            ),
            fact(
                &is_late_to_start,
                &format!("its runtime has been starting for over {too_long} in"),
            ),
            fact(&is_blocked_in_runtime, "a thread is blocked in its code in"),
            fact(
                &is_costly,
                &format!("its handler took over {TOO_MUCH_PERCENT}% of the CPU time in"),
            ),
            fact(
                &|it| died_in_handler(it, is_chance),
                "a thread was inside its signal handler at the death of",
            ),
        ];
        let held = fact(
            &|it| is_live_in(it, Phase::WaitingForDebugger),
            "--debug holds",
        );
        let unseen = fact(&|it| !is_current(it), "nothing recent is known of");
        let mut evidence = against.into_iter().flatten().collect_vec();
        let cause = match (evidence.is_empty(), &held, &unseen) {
            (false, ..) => Cause::Possibly,
            (_, Some(_), _) => Cause::OnRequest,
            (_, _, Some(_)) => Cause::Unknown,
            _ => Cause::No,
        };
        evidence.extend(held.into_iter().chain(unseen));
        evidence.extend(fact(
            &|it| matches!(it.about.phase(), Phase::Launched | Phase::Replaced) && is_current(it),
            "its runtime has not started in",
        ));

        let threads = processes.iter().flat_map(|it| &it.about.facts.threads);
        let handler_ns: f64 = threads.clone().map(|it| it.handler_ns as f64).sum();
        let cpu_ns: f64 = threads.clone().map(|it| it.cpu_ns as f64).sum();
        match threads.map(|thread| thread.longest_handler_ns).max() {
            _ if (processes.iter()).all(|it| it.about.facts.is_sampled_from_outside) => {
                evidence.push("it only looks from outside, and sends no signals".to_owned());
            }
            None | Some(0) => evidence.push("its signal handler has never run".to_owned()),
            Some(longest_ns) => {
                evidence.push(format!(
                    "its signal handler took {:.2}% of the CPU time, and its longest run {}",
                    percent(handler_ns, cpu_ns),
                    duration(longest_ns)
                ));
                if cause == Cause::No && processes.iter().all(|it| it.state() == State::Running) {
                    evidence.push("no thread is held up in it".to_owned());
                }
            }
        }
        Self {
            cause,
            evidence,
            handler_seconds: handler_ns / 1e9,
            cpu_seconds: cpu_ns / 1e9,
        }
    }

    pub fn sentence(&self) -> String {
        let opening = match self.cause {
            Cause::No => "The profiler is not the cause",
            Cause::Possibly => "The profiler may be the cause",
            Cause::Unknown => "Nothing points at the profiler so far",
            Cause::OnRequest => "The profiler waits on request",
        };
        format!("{opening}: {}.", self.evidence.join("; "))
    }
}

fn is_long_ago(process: &ProcessView, instant_ns: u64) -> bool {
    process.about.seen_ns.saturating_sub(instant_ns) > TOO_LONG_NS
}

/// Only a look at the live thread counts: a stale file may have caught any sample halfway.
fn is_in_handler(process: &ProcessView) -> bool {
    let is_in_it = |thread: &ThreadView| {
        let is_stopped = |state| matches!(state, TaskState::Stopped | TaskState::StoppedByDebugger);
        let mut recorded = process.about.facts.threads.iter().rev();
        let recorded = recorded.find(|it| it.tid == thread.tid);
        (thread.activity.as_ref()).is_some_and(|it| !is_stopped(it.state))
            && (recorded.and_then(|it| it.in_handler_since_ns))
                .is_some_and(|ns| is_long_ago(process, ns))
    };
    process.state() == State::Running && process.threads.iter().any(is_in_it)
}

fn is_late_to_start(process: &ProcessView) -> bool {
    process.state() == State::Running
        && process.about.phase() == Phase::RuntimeStarting
        && is_long_ago(process, process.about.image_started_ns)
}

fn is_blocked_in_runtime(process: &ProcessView) -> bool {
    process.state() == State::Running
        && process.about.phase() != Phase::WaitingForDebugger
        && process.threads.iter().any(|thread| {
            let state = thread.activity.as_ref().map(|activity| activity.state);
            thread.spot.is_in_profiler
                && thread.stay_ns() > TOO_LONG_NS
                && matches!(state, Some(TaskState::Blocked | TaskState::Uninterruptible))
        })
}

fn is_costly(process: &ProcessView) -> bool {
    process.about.facts.threads.iter().any(|thread| {
        // The handler is timed by the wall clock, so its longest run may be time off the CPU.
        let usual_ns = thread.handler_ns.saturating_sub(thread.longest_handler_ns);
        thread.cpu_ns > TOO_LONG_NS
            && percent(usual_ns as f64, thread.cpu_ns as f64) > TOO_MUCH_PERCENT
    })
}

/// How many of the threads are inside the handler at an average moment.
fn expected_in_handler(processes: &[ProcessView]) -> f64 {
    let threads = processes.iter().flat_map(|it| &it.about.facts.threads);
    threads
        .map(|it| percent(it.handler_ns as f64, it.cpu_ns as f64) / 100.0)
        .sum()
}

/// A crash in the handler leaves this sign. Where chance would too, the thread must have stayed.
fn died_in_handler(process: &ProcessView, is_chance: bool) -> bool {
    let facts = &process.about.facts;
    let entries = facts.threads.iter().filter_map(|it| it.in_handler_since_ns);
    let noted = process.threads.iter().map(|thread| thread.until_ns);
    let last_ns = noted.fold(facts.last_seen_ns, u64::max);
    facts.state == State::Dead
        && entries
            .into_iter()
            .any(|ns| !is_chance || last_ns.saturating_sub(ns) > TOO_LONG_NS)
}
