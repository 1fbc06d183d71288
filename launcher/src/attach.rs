//! `-p`: samples processes that are already running, from outside.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hprun_remote::{OutsideProfile, Plan, Purpose, Target, find_targets, record};
use hprun_settings::EventKind;

use crate::claim::Host;
use crate::events::{self, Resolved};
use crate::exec::set_disposition;
use crate::folder::{self, Destination};
use crate::membership::Membership;
use crate::message::{Refusal, cause, quoted, say};
use crate::options::Options;
use crate::report::{find_hpprof, print_report};
use crate::variables::Variables;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn interrupt(_: i32) {
    IS_INTERRUPTED.store(true, Relaxed);
}

/// Why these events cannot be sampled from outside.
pub fn obstacle(events: &Resolved) -> Option<String> {
    let events = events.events();
    if let Some(counted) = events.iter().find(|it| it.kind == EventKind::Counted) {
        let name = counted.name;
        return Some(format!(
            "{name} is counted inside a program, and cannot be from outside; leave it out"
        ));
    }
    let (why, fix) = events::why_unavailable("task-clock")?;
    Some(format!(
        "sampling from outside needs perf events: {why}; {fix}"
    ))
}

pub fn run(options: &Options, variables: &Variables, place: &Membership) -> Result<i32, Refusal> {
    if let Some(word) = options.command.first() {
        let word = quoted(word);
        return Err(format!("with running processes, no program is started, so leave out {word}; a list is -p PID,PID").into());
    }
    let events = events::resolve(&options.events, options.count.as_deref());
    let mut events = events.map_err(|error| error.to_string())?;
    events.keep_rates();
    if let Some(why) = obstacle(&events) {
        return Err(why.into());
    }
    let missing = "--report needs hpprof, which is neither beside hprun nor on PATH";
    let hpprof = (options.report).then(|| find_hpprof(variables).ok_or(missing.to_owned()));
    let hpprof = hpprof.transpose()?;
    let (pids, slurm_job) = (options.pid.concat(), options.slurm_job.as_deref());
    let mut targets = find_targets(&pids, slurm_job, place.has_peers())?;
    targets.retain(|target| options.selection().includes(target.rank));
    let Some(first) = targets.first() else {
        let none = "none of the chosen ranks is on this node; see --ranks".to_owned();
        return place.has_peers().then_some(0).ok_or(none.into());
    };
    let mut warnings = events.warnings.clone();
    if !targets.iter().all(Target::is_readable) {
        let yama = "kernel.yama.ptrace_scope keeps this user from reading the processes' memory";
        let fix = "run this as root, or have that set to 0";
        let sampled = events.events();
        if sampled.iter().any(|it| it.kind == EventKind::RealTime) {
            return Err(format!("{yama}, which REALTIME needs; use CPUTIME, or {fix}").into());
        }
        warnings.push(format!(
            "{yama}, so Python's frames are missing and some stacks are partial; {fix}"
        ));
    }

    let name = first.executable.file_name().unwrap_or_default();
    let destination = Destination::new(options.output.as_deref(), name, place, variables)?;
    let unwritable = |error: io::Error| {
        let why = cause(&error);
        format!("cannot write a profile: {why}; choose another directory with -o")
    };
    let host = Host::of_this_process().plain_name();
    let joined = folder::join(&destination, place, &host, |_| Ok(Some(())));
    let (folder, ()) = joined.map_err(unwritable)?;
    let plan = Plan {
        purpose: Purpose::Attach,
        events: events.events(),
        selection: Some(options.selection()),
        traced: options.trace,
        size_limit: options.size_limit,
        folder: std::path::absolute(&folder.path).map_err(unwritable)?,
        experiment: folder.experiment,
    };
    let mut profiles = Vec::new();
    for target in targets {
        match OutsideProfile::create(target, &plan) {
            Ok(profile) => profiles.push(profile),
            // Another copy of this command on the node has it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(unwritable(error).into()),
        }
    }

    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let handler = interrupt as extern "C" fn(i32) as libc::sighandler_t;
        if set_disposition(signal, handler) == libc::SIG_IGN && signal == libc::SIGHUP {
            set_disposition(signal, libc::SIG_IGN);
        }
    }
    let started = Instant::now();
    let mut is_announced = options.quiet || !folder.is_founder;
    warnings.iter().for_each(|warning| say(warning));
    record(&profiles, &plan, || {
        if !std::mem::replace(&mut is_announced, true) {
            let whom = match &profiles[..] {
                [only] => format!("process {}", only.target.pid),
                all => format!("{} processes", all.len()),
            };
            let path = quoted(&folder.path);
            say(&format!(
                "sampling {events} of {whom} into {path}; Ctrl-C ends it"
            ));
        }
        IS_INTERRUPTED.load(Relaxed) || options.duration.is_some_and(|it| started.elapsed() >= it)
    });
    if let Some(hpprof) = hpprof.filter(|_| folder.is_founder) {
        print_report(&hpprof, &folder.path);
    }
    Ok(0)
}
