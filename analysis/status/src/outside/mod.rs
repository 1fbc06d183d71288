//! Looks at a live process of this host from outside.
//!
//! Nothing here signals or stops a thread, except [`stop`], and that only on request.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod last_run;
mod probe;
mod space;
mod stop;
mod task;
mod walk;

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use hpprof_model::ModuleKey;
pub use last_run::SchedulerClocks;
pub use space::Binaries;
use space::Space;
use task::Rest;
pub use task::{Task, TaskState};
pub use walk::Stack;
use walk::{Registers, Walker};

/// A thread that wakes during a walk is tried again, so often.
const WALKS: usize = 3;

/// What a blocked thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Futex {
    pub address: u64,
    /// If the futex is a mutex of this process alone, the thread that holds it.
    pub owner: u32,
}

#[derive(Default)]
pub struct Look {
    pub stack: Option<Stack>,
    /// Set for a wait with no time limit.
    pub futex: Option<Futex>,
    /// It runs, and comes back to each instruction with every register as it was.
    pub repeats_itself: bool,
}

pub struct Inspector<'b> {
    pid: u32,
    may_stop: bool,
    walker: Option<Walker<'b>>,
    /// The kernel would not show some thread's registers or memory.
    pub was_refused: bool,
}

impl<'b> Inspector<'b> {
    /// `tid` is any live thread, since the first one has no memory once it has ended.
    pub fn new(pid: u32, tid: u32, binaries: &'b Binaries, may_stop: bool) -> Self {
        let space = Space::of(tid, binaries);
        Self {
            pid,
            may_stop,
            was_refused: (space.as_ref()).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied),
            walker: space.ok().map(Walker::new),
        }
    }

    /// The modules that the stacks so far refer to.
    pub fn modules(&self) -> Vec<ModuleKey> {
        let spaces = self.walker.iter().map(|walker| &walker.space);
        spaces.flat_map(Space::module_keys).collect()
    }

    /// A thread that is not running has left its stack pointer and address with the kernel.
    pub fn look_at_blocked(&mut self, task: &Task) -> Look {
        let mut look = Look::default();
        let mut switches = Some(task.switches);
        for _ in 0..WALKS {
            let (Some(walker), rest) = (&mut self.walker, Rest::read(self.pid, task.tid)) else {
                break;
            };
            match rest {
                Ok(Some(rest)) => {
                    let stack = walker.walk(Registers::of_blocked(rest.pc, rest.sp), &[]);
                    let futex = rest.endless_private_futex().and_then(|address| {
                        // glibc keeps the owner's tid two words after the lock.
                        let owner = walker.space.word(address.checked_add(8)?)? as u32;
                        Some(Futex { address, owner })
                    });
                    let now = Task::read(self.pid, task.tid);
                    let slept_on = now.as_ref().is_some_and(|now| {
                        now.state != TaskState::Running && Some(now.switches) == switches
                    });
                    if slept_on || stack.is_whole {
                        (look.stack, look.futex) = (Some(stack), futex);
                        break;
                    }
                    switches = now.map(|now| now.switches);
                }
                Ok(None) => std::thread::yield_now(),
                Err(error) => self.was_refused |= error.kind() == ErrorKind::PermissionDenied,
            }
        }
        self.improve_by_stopping(task, look)
    }

    /// A running thread is sampled by a perf event of our own.
    pub fn look_at_running(&mut self, task: &Task, needs_stack: bool) -> Look {
        let samples = probe::sample(task.tid);
        let mut look = Look {
            repeats_itself: probe::repeat_themselves(&samples),
            ..Look::default()
        };
        if !needs_stack {
            return look;
        }
        if let Some(walker) = &mut self.walker {
            for sample in samples {
                let stack = look
                    .stack
                    .insert(walker.walk(sample.registers, &sample.stack));
                if stack.is_whole {
                    break;
                }
            }
        }
        self.improve_by_stopping(task, look)
    }

    fn improve_by_stopping(&mut self, task: &Task, mut look: Look) -> Look {
        let is_exact = (look.stack.as_ref()).is_some_and(|it| it.is_whole && !it.is_guessed);
        // A thread has room for one tracer.
        let stops = self.may_stop && !is_exact && task.state != TaskState::StoppedByDebugger;
        if let Some(walker) = self.walker.as_mut().filter(|_| stops) {
            match stop::while_stopped(task.tid, |registers| walker.walk(registers, &[])) {
                Ok(stack) => look.stack = Some(stack),
                Err(errno) => self.was_refused |= errno == nix::errno::Errno::EPERM,
            }
        }
        look
    }
}
