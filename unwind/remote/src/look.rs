//! Takes snapshots: two looks at each process, to see which threads wake in between.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use hprun_profile::{Stat, wall_clock_ns};

use crate::last_run::SchedulerClocks;
use crate::memory::read_memory;
use crate::task::{KernelEntry, Task};
use crate::{
    Binaries, Futex, ProcessSnapshot, RemoteProcess, TaskState, ThreadActivity, ThreadSnapshot,
    probe, stop,
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(150);
/// A thread that wakes during a walk is tried again, so often.
const WALKS: usize = 3;

/// By default only blocked threads get a stack, and the processes notice nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Sample each running thread for some milliseconds, with a perf event that sends no signal.
    pub probes_running: bool,
    /// Stop a thread for a moment, with ptrace, if its stack cannot be read exactly otherwise. That
    /// makes some calls, such as `epoll_wait`, return EINTR.
    pub may_stop: bool,
}

/// A process during its second look.
struct Subject {
    snapshot: ProcessSnapshot,
    memory: Option<RemoteProcess>,
}

/// One snapshot for each of `pids`, or `None` for a process that has ended. It takes 150 ms, and
/// then about a millisecond for each process.
pub fn snapshot(pids: &[u32], options: Options) -> Vec<Option<ProcessSnapshot>> {
    let first_look = |&pid| (Task::all(pid), wall_clock_ns(), Instant::now());
    let first_looks: Vec<_> = pids.iter().map(first_look).collect();
    let (binaries, mut clocks) = (Binaries::default(), SchedulerClocks::default());
    let subjects = pids
        .iter()
        .zip(first_looks)
        .map(|(&pid, (tasks, time_ns, instant))| {
            std::thread::sleep(BETWEEN_LOOKS.saturating_sub(instant.elapsed()));
            Subject::look(pid, (&tasks, time_ns), &binaries, &mut clocks)
        });
    let mut subjects: Vec<_> = subjects.collect();
    if options.probes_running {
        probe_running(&mut subjects.iter_mut().flatten().collect::<Vec<_>>());
    }
    let finish = |mut subject: Subject| {
        if options.may_stop {
            subject.improve_by_stopping();
        }
        let modules = subject.memory.iter().flat_map(RemoteProcess::modules);
        subject.snapshot.modules = modules.cloned().collect();
        subject.snapshot
    };
    subjects.into_iter().map(|it| it.map(finish)).collect()
}

fn probe_running(subjects: &mut [&mut Subject]) {
    let (mut places, mut tids) = (Vec::new(), Vec::new());
    for (process, subject) in subjects.iter().enumerate() {
        for (index, thread) in subject.snapshot.threads.iter().enumerate() {
            if thread.activity.state == TaskState::Running {
                places.push((process, index));
                tids.push(thread.tid);
            }
        }
    }
    let repeats = probe::probe(&tids, |index, sample| {
        let (process, index) = places[index];
        let Subject { snapshot, memory } = &mut *subjects[process];
        let tid = snapshot.threads[index].tid;
        let stack = &mut snapshot.threads[index].stack;
        if let Some(memory) = memory
            && !stack.as_ref().is_some_and(|stack| stack.is_whole)
        {
            let walked = memory.walk(&sample.registers, &sample.stack);
            memory.add_python_frames(tid, stack.insert(walked));
        }
    });
    for ((process, index), repeats) in places.into_iter().zip(repeats) {
        subjects[process].snapshot.threads[index]
            .activity
            .repeats_itself = repeats;
    }
}

impl Subject {
    fn look(
        pid: u32,
        (earlier, earlier_ns): (&[Task], u64),
        binaries: &Binaries,
        clocks: &mut SchedulerClocks,
    ) -> Option<Self> {
        let (time_ns, tasks) = (wall_clock_ns(), Task::all(pid));
        let memory = RemoteProcess::open(tasks.first()?.tid, binaries);
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let snapshot = ProcessSnapshot {
            pid,
            start_ticks: Stat::parse(&stat)?.start_ticks,
            time_ns,
            was_refused: (memory.as_ref()).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied),
            modules: Vec::new(),
            threads: Vec::new(),
        };
        let mut subject = Self {
            snapshot,
            memory: memory.ok(),
        };
        let tids: HashMap<_, _> = tasks.iter().map(|it| (it.own_tid, it.tid)).collect();
        for task in tasks {
            let is_blocked = task.state != TaskState::Running;
            let is_asleep = is_blocked
                && earlier.iter().any(|then| {
                    (then.tid, then.switches) == (task.tid, task.switches)
                        && then.state != TaskState::Running
                });
            let ran_ns = is_asleep
                .then(|| clocks.last_run_ns(pid, task.tid))
                .flatten();
            let mut thread = ThreadSnapshot {
                tid: task.tid,
                activity: ThreadActivity {
                    state: task.state,
                    switches: task.switches,
                    asleep_since_ns: is_asleep.then(|| ran_ns.unwrap_or(u64::MAX).min(earlier_ns)),
                    is_sleep_dated: ran_ns.is_some(),
                    futex: None,
                    wait_channel: task.wait_channel(pid),
                    repeats_itself: false,
                },
                name: task.name,
                stack: None,
            };
            if is_blocked {
                subject.walk_blocked(&mut thread);
            }
            if let Some(Futex { owner, .. }) = &mut thread.activity.futex {
                *owner = tids.get(owner).copied().unwrap_or(*owner);
            }
            subject.snapshot.threads.push(thread);
        }
        Some(subject)
    }

    /// A thread that is not running has left its stack pointer and address with the kernel.
    fn walk_blocked(&mut self, thread: &mut ThreadSnapshot) {
        let Some(memory) = &mut self.memory else {
            return;
        };
        let (pid, tid) = (self.snapshot.pid, thread.tid);
        let mut switches = Some(thread.activity.switches);
        for _ in 0..WALKS {
            match KernelEntry::read(pid, tid) {
                Ok(Some(entry)) => {
                    let mut stack = memory.walk_blocked(entry.pc, entry.sp);
                    memory.add_python_frames(tid, &mut stack);
                    let futex = entry
                        .endless_private_futex()
                        .and_then(|it| futex_at(tid, it));
                    let now = Task::read(pid, tid);
                    let slept_on = now.as_ref().is_some_and(|now| {
                        now.state != TaskState::Running && Some(now.switches) == switches
                    });
                    if slept_on || stack.is_whole {
                        (thread.stack, thread.activity.futex) = (Some(stack), futex);
                        return;
                    }
                    switches = now.map(|now| now.switches);
                }
                Ok(None) => std::thread::yield_now(),
                Err(error) => {
                    self.snapshot.was_refused |= error.kind() == ErrorKind::PermissionDenied;
                }
            }
        }
    }

    fn improve_by_stopping(&mut self) {
        let Some(memory) = &mut self.memory else {
            return;
        };
        for thread in &mut self.snapshot.threads {
            let is_exact = (thread.stack.as_ref()).is_some_and(|it| it.is_whole && !it.is_guessed);
            // A thread has room for one tracer.
            if is_exact || thread.activity.state == TaskState::StoppedByDebugger {
                continue;
            }
            let walk = |registers| {
                let mut stack = memory.walk(&registers, &[]);
                memory.add_python_frames(thread.tid, &mut stack);
                stack
            };
            match stop::while_stopped(thread.tid, walk) {
                Ok(stack) => thread.stack = Some(stack),
                Err(errno) => self.snapshot.was_refused |= errno == nix::errno::Errno::EPERM,
            }
        }
    }
}

/// glibc keeps the owner's tid two words after the lock.
fn futex_at(tid: u32, address: u64) -> Option<Futex> {
    let mut owner = [0; 4];
    let is_read = read_memory(tid, address.checked_add(8)?, &mut owner) == owner.len();
    let owner = u32::from_ne_bytes(owner);
    is_read.then_some(Futex { address, owner })
}
