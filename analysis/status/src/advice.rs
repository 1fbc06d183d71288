//! What the answer lacks, and the commands that would tell more.

use std::path::Path;

use hprun_profile::Phase;
use hprun_remote::TaskState;
use itertools::Itertools;

use super::Status;
use super::groups::{who, who_if_any};
use super::verdict::Motion;
use super::view::{Evidence, ProcessView};
use hpprof_model::{State, Unread, rank_ranges};
use hpprof_report::output::numbers::counted;

const MOST_NAMED: usize = 3;

fn typed(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

pub fn warnings(status: &Status) -> Vec<String> {
    let job = status.job;
    let folder = typed(&job.folder);
    let who_is = |test: &dyn Fn(&ProcessView) -> bool| {
        who_if_any(job.processes.iter().filter(|it| test(it)))
    };
    let mut warnings = Vec::new();
    for world in status.picture.worlds.iter().filter(|it| it.number == 0) {
        let missing = world.missing.iter().copied().filter(|&it| status.wants(it));
        match rank_ranges(missing, 8) {
            ranks if ranks.is_empty() => {}
            ranks if job.is_unmeasured => warnings.push(format!(
                "Ranks {ranks} were not found. For those on other nodes, run one copy on each: srun --overlap \
                 --jobid JOB --ntasks-per-node=1 hpprof status --slurm-job JOB."
            )),
            ranks => warnings.push(format!(
                "No profile from ranks {ranks}: hprun has not started there, or this directory is not shared with their nodes."
            )),
        }
    }
    if let Some(who) = who_is(&|it| it.staleness_ns(status.now_ns).is_some()) {
        warnings.push(format!(
            "The view of {who} is stale: the node is down, its file system has stalled, or it has no \
             copier to ask. For the present, run this once on each node of the job: mpiexec -perhost \
             1 hpprof status {folder} (or srun --overlap --ntasks-per-node=1)."
        ));
    }
    if let Some(who) = who_is(&|it| it.about.was_refused && !it.has_ended()) {
        warnings.push(format!(
            "The kernel does not let this user read the stacks of {who}, so the last sample is shown. \
             Run status as the job's owner, or as root. Where kernel.yama.ptrace_scope is 1, start the \
             job with hprun --debug and release it, or with -e REALTIME, which records each blocking call."
        ));
    }
    let stoppable = who_is(&|it| !it.about.was_refused && would_gain_by_stopping(it));
    if let Some(who) = stoppable.filter(|_| !status.options.stop) {
        warnings.push(format!(
            "A stack of {who} could not be read exactly without stopping it. --stop does that for a \
             moment, which makes some calls, such as epoll_wait, return EINTR."
        ));
    }
    let was_last_sampled = |process: &ProcessView| {
        process.state() == State::Dead
            && (process.main_thread())
                .is_some_and(|it| it.evidence == Evidence::LastSample && !it.has_stayed())
    };
    if let Some(who) = who_is(&was_last_sampled) {
        warnings.push(format!(
            "The place of {who} is that of the last sample; a thread that blocked after it took no more. \
             hprun -e REALTIME records blocking calls too."
        ));
    }
    let notes = job.processes.iter().flat_map(|process| {
        let notes = process.about.facts.notes.iter().filter(|it| it.is_warning);
        let step = process.about.last_step.as_ref();
        let step = step.filter(|_| process.about.phase() != Phase::WaitingForDebugger);
        (notes.map(|note| note.text.clone()))
            .chain(step.map(|step| format!("the last step in the --verbose log is \"{step}\"")))
            .map(move |text| (text, process))
    });
    let notes = notes
        .into_group_map()
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0));
    let notes = notes.map(|(text, processes)| format!("In {}: {text}", who(processes)));
    warnings.extend(notes.take(MOST_NAMED));
    warnings.extend(job.lost_binaries.iter().take(MOST_NAMED).map(|path| {
        let path = path.display();
        format!("{path} is gone or has changed, so its functions have no names; see --search-path.")
    }));
    if let Some(Unread { file, reason }) = job.unread.first() {
        let files = counted(job.unread.len(), "file");
        warnings.push(format!("{files} cannot be read, such as {file}: {reason}."));
    }
    if job.other_jobs > 0 {
        let jobs = counted(job.other_jobs, "other job");
        warnings.push(format!(
            "The directory holds {jobs}; choose one with --job."
        ));
    }
    warnings
}

fn would_gain_by_stopping(process: &ProcessView) -> bool {
    let is_inexact = process.threads.iter().any(|thread| {
        let is_broken =
            (thread.spot.position.frames.first()).is_none_or(|it| it.name == "[partial]");
        let is_old = process.about.seen_ns.saturating_sub(thread.until_ns) > super::SECOND;
        let can_stop =
            (thread.activity.as_ref()).is_some_and(|it| it.state != TaskState::StoppedByDebugger);
        can_stop
            && (is_old
                || thread.evidence != Evidence::LastSample && is_broken
                || thread.spot.is_guessed)
    });
    process.state() == State::Running && is_inexact
}

pub fn next_steps(status: &Status) -> Vec<String> {
    let mut steps = Vec::new();
    let members = status.picture.groups.iter().flat_map(|it| &it.members);
    if members.clone().any(|it| it.verdict.motion == Motion::Held) {
        steps.push(format!(
            "release: hpprof resume {}",
            typed(&status.job.folder)
        ));
    }
    let mut unfinished = members.filter(|member| !member.has_finished());
    let has_threads = unfinished.any(|it| {
        it.process
            .threads
            .iter()
            .skip(1)
            .any(|it| it.is_the_programs())
    });
    if has_threads && !status.options.threads {
        steps.push("threads: add --threads to see the others".to_owned());
    }
    if let Some(suspect) = status.picture.suspect() {
        let facts = &suspect.process.about.facts;
        let rank = facts.rank.map(|rank| format!("rank {rank}, "));
        let (pid, rank, host) = (facts.pid, rank.unwrap_or_default(), &facts.host);
        steps.push(format!("attach: gdb -p {pid}      ({rank}on {host})"));
    }
    steps
}
