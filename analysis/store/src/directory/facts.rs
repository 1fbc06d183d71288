//! What a process's file says apart from its trees, in the model's terms.

use std::os::unix::ffi::OsStrExt;

use hprun_profile::{self as profile, Liveness, ModuleFlags, NoteKind, Phase, RunQueueSource};
use itertools::Itertools;

use super::translate::LARGEST_VALUE;
use hpprof_model::{Metric, ModuleKey, ModuleKind, Note, Process, Rank, State, Thread};

pub fn process(file: String, found: &profile::Process) -> Process {
    let last = found.images.last();
    let mut settings = found.images.iter().flat_map(|image| &image.settings);
    let measured_ranks = settings.find_map(|setting| setting.strip_prefix("HPRUN_SELECTION="));
    let notes = found.notes.iter().map(|note| Note {
        time_ns: note.time_ns,
        is_warning: note.kind != NoteKind::Other,
        text: note.text.clone(),
    });
    let is_daemon = |image: &profile::Image| {
        let names = [image.executable.as_os_str().as_bytes()]
            .into_iter()
            .chain(image.arguments.first().map(String::as_bytes));
        names.into_iter().any(hprun_settings::is_launcher_daemon)
    };
    let is_launched = (found.images.first()).is_some_and(|image| image.from_launcher);
    let listed = found.images.iter().map(|image| image.threads.len() as u64);
    let first_thread = last.and_then(|image| image.threads.first());
    Process {
        slot: 0,
        file,
        rank: found.rank.map(|rank| Rank {
            world: rank.world,
            number: rank.rank,
        }),
        world_size: found.rank.and_then(|rank| rank.size),
        is_helper: false,
        is_daemon: last.is_some_and(is_daemon),
        host: found.host.clone(),
        pid: found.identity.pid,
        parent_pid: found.parent_pid,
        command: found.command().to_vec(),
        state: state(found),
        phase_code: found.phase as u32,
        started_ns: found.started_ns,
        last_seen_ns: found.last_seen_ns,
        traced: found.images.iter().any(|image| image.traced),
        measured_ranks: measured_ranks
            .filter(|text| *text != "all")
            .map(str::to_owned),
        write_interval_ms: found.write_interval_ms,
        threads_started: plausible(found.threads_started),
        lost_samples: plausible(found.lost_samples),
        threads: threads(found),
        notes: notes.collect(),
        damage: found.damage.map(str::to_owned),
        unlisted_threads: plausible(found.threads_started).saturating_sub(listed.sum()),
        children_cpu_ns: is_launched.then(|| plausible(found.children_cpu_ns)),
        surplus_ns: first_thread.map_or(0, |thread| plausible(thread.surplus_ns)),
        shortfall_ns: first_thread.map_or(0, |thread| plausible(thread.shortfall_ns)),
        peak_rss_bytes: plausible(found.peak_rss_bytes),
        allocated_cores: found.allocated_cores,
        joins_regions: found.version > 1,
        memory_trace: super::memory::levels(found),
        mpi: super::mpi::state(found),
        is_sampled_from_outside: found.is_sampled_from_outside,
        is_detached: found.is_detached,
    }
}

fn plausible(count: u64) -> u64 {
    if count < LARGEST_VALUE { count } else { 0 }
}

fn state(found: &profile::Process) -> State {
    match (found.phase, found.liveness()) {
        (Phase::Exited, _) => State::Exited(found.exit_status),
        (_, Liveness::Alive) => State::Running,
        (Phase::Launched | Phase::Replaced, Liveness::Dead) => State::Unmeasured,
        (_, Liveness::Dead) if found.may_end_unseen => State::Exited(None),
        (_, Liveness::Dead) => State::Dead,
        (_, Liveness::Unknown) => State::Unknown,
    }
}

/// The number of each thread of each image. The first thread lives on through an exec and is 0;
/// the others follow in order of starting.
pub fn thread_numbers(found: &profile::Process) -> Vec<usize> {
    let threads = found
        .images
        .iter()
        .flat_map(|image| &image.threads)
        .collect_vec();
    let others = (0..threads.len()).filter(|&index| threads[index].tid != found.identity.pid);
    let others = others.sorted_by_key(|&index| (threads[index].started_ns, threads[index].tid));
    let mut numbers = vec![0; threads.len()];
    for (number, index) in (1..).zip(others) {
        numbers[index] = number;
    }
    numbers
}

fn threads(found: &profile::Process) -> Vec<Thread> {
    let parts = found.images.iter().flat_map(|image| &image.threads);
    let mut threads: Vec<Thread> = Vec::new();
    for (number, part) in thread_numbers(found)
        .into_iter()
        .zip(parts)
        .sorted_by_key(|(number, _)| *number)
    {
        let earlier = threads.pop_if(|last| last.number as usize == number);
        let earlier = earlier.unwrap_or(Thread {
            started_ns: part.started_ns,
            ..Thread::default()
        });
        threads.push(Thread {
            number: number as u32,
            tid: part.tid,
            name: part.name.clone(),
            started_ns: earlier.started_ns,
            ended_ns: part.ended_ns,
            cpu_ns: earlier.cpu_ns + plausible(part.cpu_ns),
            samples: earlier.samples + plausible(part.samples),
            partial: earlier.partial + plausible(part.partial),
            guessed: earlier.guessed + plausible(part.guessed),
            skipped: earlier.skipped + plausible(part.skipped),
            lost: earlier.lost + plausible(part.lost),
            signals: earlier.signals + plausible(part.signals),
            handler_ns: earlier.handler_ns + plausible(part.handler_ns),
            longest_handler_ns: earlier.longest_handler_ns.max(part.longest_handler_ns),
            in_handler_since_ns: part.in_handler_since_ns,
            waiting_since_ns: part.waiting_since_ns,
            // The kernel's count goes on through an exec.
            run_queue_ns: (earlier.run_queue_ns).max(part.run_queue.map(|(ns, _)| plausible(ns))),
            is_run_queue_partial: matches!(part.run_queue, Some((_, RunQueueSource::Switches))),
            cpu_mask: match part.cpus.is_empty() {
                true => earlier.cpu_mask,
                false => part.cpus.clone(),
            },
            openmp_workers: earlier.openmp_workers.max(part.openmp_workers),
        });
    }
    threads.shrink_to_fit();
    threads
}

pub fn metric(found: &profile::Metric, position: usize) -> Metric {
    Metric {
        name: found.name.clone(),
        quantity: found.quantity,
        position,
        requested: found.requested.clone(),
        rate: found.rate,
        flags: found.flags,
        counted: (found.quantity == profile::Quantity::Counted)
            .then_some((found.unit, found.combine)),
    }
}

pub fn module(found: &profile::Module) -> ModuleKey {
    ModuleKey {
        path: if found.flags.contains(ModuleFlags::VDSO) {
            "[vdso]".into()
        } else {
            found.path.clone()
        },
        build_id: found.build_id.clone(),
        kind: if found.flags.contains(ModuleFlags::RUNTIME) {
            ModuleKind::Runtime
        } else {
            ModuleKind::Elf
        },
        stamp: (found.file_size > 0).then_some((found.file_size, found.modified_ns)),
        loaded_hash: Some(found.loaded_hash).filter(|hash| *hash != 0),
        function: None,
    }
}
