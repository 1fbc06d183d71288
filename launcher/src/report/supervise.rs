//! Stands in for the program: passes signals on to it, and stops and ends as it does.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, ptr};

use libc::{SIG_DFL, SIGCHLD, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU, sigset_t};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use crate::exec::set_disposition;

pub struct Supervisor {
    child: Pid,
    inherited_mask: sigset_t,
}

impl Supervisor {
    /// Returns `None` in the child, whose signals are as `hprun` inherited them.
    pub fn fork() -> io::Result<Option<Self>> {
        let parent = process::getpid();
        let inherited_mask = set_mask(&all_signals());
        // While SIGCHLD is ignored, the kernel keeps no status for us.
        let inherited_disposition = set_disposition(SIGCHLD, SIG_DFL);
        // SAFETY: this process has one thread.
        let child = unsafe { libc::fork() };
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(child) = Pid::from_raw(child) {
            return Ok(Some(Self {
                child,
                inherited_mask,
            }));
        }
        // SIGKILL is the one fatal signal that the parent cannot pass on.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            send(process::getpid(), libc::SIGKILL);
        }
        set_disposition(SIGCHLD, inherited_disposition);
        set_mask(&inherited_mask);
        Ok(None)
    }

    pub fn wait(self) -> ExitStatus {
        let ending = loop {
            let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
            match process::waitpid(Some(self.child), options) {
                Ok(Some((_, status))) => match status.stopping_signal() {
                    None => break ExitStatus::from_raw(status.as_raw()),
                    // The shell waits for us to stop. A SIGSTOP came from someone who will
                    // continue the child alone, so we stay awake.
                    Some(SIGTSTP | SIGTTIN | SIGTTOU) => send(process::getpid(), libc::SIGSTOP),
                    Some(_) => {}
                },
                _ => self.pass_on_next_signal(),
            }
        };
        // A signal that ended the program must not end the report as well.
        let now = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the set and the time outlive the call, and the information is optional.
        while unsafe { libc::sigtimedwait(&all_signals(), ptr::null_mut(), &now) } > 0 {}
        set_mask(&self.inherited_mask);
        ending
    }

    fn pass_on_next_signal(&self) {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: both pointers outlive the call, and zeroes are a valid siginfo_t.
        let (signal, code, sender) = unsafe {
            let signal = libc::sigwaitinfo(&all_signals(), info.as_mut_ptr());
            let info = info.assume_init();
            (signal, info.si_code, info.si_pid())
        };
        let is_for_us_alone = match signal {
            ..=0 => false,
            _ if code <= libc::SI_USER => sender != self.child.as_raw_pid(),
            // The terminal signals the whole process group, except when it hangs up on the leader.
            SIGHUP => process::getsid(None) == Ok(process::getpid()),
            // A timer that was set before hprun started stayed behind at the fork.
            libc::SIGALRM => true,
            _ => false,
        };
        if is_for_us_alone {
            send(self.child, signal);
        }
    }
}

/// Dies of the signal that killed the program, or returns its exit status.
pub fn end_like(ending: ExitStatus) -> i32 {
    let Some(signal) = ending.signal() else {
        return ending.code().unwrap_or_default();
    };
    // A core of ours would replace the program's.
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    let _ = process::setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    );
    set_disposition(signal, SIG_DFL);
    let mut others = all_signals();
    // SAFETY: the set is initialised.
    unsafe { libc::sigdelset(&mut others, signal) };
    set_mask(&others);
    send(process::getpid(), signal);
    128 + signal
}

fn send(pid: Pid, signal: i32) {
    // SAFETY: kill takes no pointer. The pid is ours, or that of a child not yet waited for.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

fn all_signals() -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid set, which sigfillset fills.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Returns the mask that was in force.
fn set_mask(mask: &sigset_t) -> sigset_t {
    let mut before = *mask;
    // SAFETY: both sets outlive the call.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, mask, &mut before) };
    before
}
