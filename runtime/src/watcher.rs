//! Has `hprun` sample this process from outside, once its exec has made it a static or musl program.
//!
//! The watcher is started beside the exec and takes no part in it, so the program runs whatever
//! becomes of the watcher. No memory is copied, since a fork can corrupt what a network card has pinned.

use core::ffi::c_char;

use hprun_sampler::sys::{self, SignalsBlocked};
use hprun_sampler::{Text, confinement, has_perf_events};
use hprun_settings::copier::{adopts_orphans, awaits_first_child};
use hprun_settings::{WATCHER_NAME, syscall, vfork_on};
use rustix::process::{Pid, getppid};

use crate::job::Job;

#[repr(C, align(16))]
struct Stack([u8; 8192]);

/// What the two children share with us. It is mapped, since the caller may have little stack.
struct Start {
    program: *const c_char,
    arguments: [*const c_char; 3],
    variables: [*const c_char; 32],
    target: Text<48>,
    has_started: bool,
    stacks: [Stack; 2],
}

/// Returns whether it has started.
#[cold]
#[inline(never)]
pub fn start(job: &Job) -> bool {
    let Some(program) = job.settings.watcher else {
        return false;
    };
    // The first process of a container would adopt the watcher, and might take it for its child.
    let would_be_seen =
        || adopts_orphans() || awaits_first_child() || getppid().is_some_and(Pid::is_init);
    if confinement::forbids_system_calls() || would_be_seen() || !has_perf_events() {
        return false;
    }
    let Some(pages) = sys::map_zeroed(size_of::<Start>()) else {
        return false;
    };
    let start = pages.cast::<Start>().as_ptr();
    let _blocked = SignalsBlocked::begin();
    // SAFETY: zeros are a `Start` with empty lists, and a NUL follows each of the job's variables.
    // Signals are blocked. The child's end sends none, and no other wait can see it.
    unsafe {
        let (pid, cpu_ns) = (sys::pid(), sys::process_cpu_ns());
        (*start).target.add(format_args!("{pid}:{cpu_ns}"));
        (*start).program = program.as_ptr().cast();
        (*start).arguments[0] = WATCHER_NAME.as_ptr();
        (*start).arguments[1] = (*start).target.as_c_str().as_ptr();
        for (index, variable) in (0..31).zip(job.variables()) {
            (*start).variables[index] = variable.as_ptr().cast();
        }
        let top = (&raw mut (*start).stacks[0]).add(1).cast();
        if let child @ 1.. = vfork_on(top, 0, leave_an_orphan, start) {
            syscall(libc::SYS_wait4, [child as usize, 0, libc::__WALL as usize]);
        }
        let has_started = (*start).has_started;
        sys::unmap(pages.as_ptr(), size_of::<Start>());
        has_started
    }
}

/// # Safety
/// It runs in a child of `vfork_on`, on the first of the stacks.
unsafe extern "C" fn leave_an_orphan(start: *mut Start) -> ! {
    // SAFETY: the descriptors are this child's own copies, and the second stack is unused.
    unsafe {
        // The watcher closes the others. Its loader must not write to these.
        (0..3).for_each(|descriptor| _ = syscall(libc::SYS_close, [descriptor]));
        let top = (&raw mut (*start).stacks[1]).add(1).cast();
        vfork_on(top, libc::SIGCHLD, become_watcher, start);
    }
    exit()
}

/// # Safety
/// It runs in a child of `vfork_on`.
unsafe extern "C" fn become_watcher(start: *mut Start) -> ! {
    // SAFETY: both lists end in a null pointer, and our parent and its parent stand still.
    unsafe {
        (*start).has_started = true;
        let program = (*start).program as usize;
        let arguments = (&raw const (*start).arguments) as usize;
        let variables = (&raw const (*start).variables) as usize;
        syscall(libc::SYS_execve, [program, arguments, variables]);
        (*start).has_started = false;
    }
    exit()
}

fn exit() -> ! {
    loop {
        // SAFETY: the call takes no pointer.
        unsafe { syscall(libc::SYS_exit, [0]) };
    }
}
