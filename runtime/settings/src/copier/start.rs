//! Joins the node's copier, and starts one if there is none, unseen by the program.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ptr;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;
use rustix::net;
use rustix::process::{self, PTracer, Pid};

use super::{Copier, Request, exchange, new_socket};
use crate::syscall;

/// `hprun` is the copier when it runs under this name, with the socket as its stdin.
pub const PROGRAM_NAME: &CStr = c"hprun-copier";

/// Enough for a copier that is ending, and for the ranks that race to start the next.
const TRIES: usize = 200;

impl Copier<'_> {
    /// Returns the file in the node's memory that holds this process's profile. `variables` are
    /// our settings, each followed in memory by a NUL, for a new copier to read.
    pub fn join<'a>(
        &self,
        claimed_name: &str,
        variables: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<OwnedFd, Errno> {
        let mut starts = 0;
        for _ in 0..TRIES {
            let socket = match self.address.connect() {
                // A copier that cannot run would fail for ever.
                Err(Errno::CONNREFUSED) if starts < 2 => {
                    let started = self.start(variables.clone());
                    starts += usize::from(started.is_ok());
                    started
                }
                other => other,
            };
            let mut pid = [0; 4];
            let parts = [claimed_name.as_bytes(), b""];
            match socket.and_then(|socket| exchange(&socket, Request::Join, parts, &mut pid)) {
                Err(Errno::ADDRINUSE | Errno::CONNRESET | Errno::PIPE) => pause(),
                Err(errno) => return Err(errno),
                Ok(answer) => {
                    let file = answer.file.ok_or(Errno::MFILE)?;
                    // Anyone can listen at an abstract address.
                    if rustix::fs::fstat(&file)?.st_uid != process::geteuid().as_raw() {
                        return Err(Errno::ACCESS);
                    }
                    if let Some(copier) = Pid::from_raw(i32::from_le_bytes(pid).max(0)) {
                        let _ = process::set_ptracer(PTracer::ProcessID(copier));
                    }
                    return Ok(file);
                }
            }
        }
        Err(Errno::CONNREFUSED)
    }

    /// Returns a connection to the new copier. Binding its address decides who starts it.
    fn start<'a>(&self, variables: impl Iterator<Item = &'a [u8]>) -> Result<OwnedFd, Errno> {
        if awaits_first_child() {
            return Err(Errno::PERM);
        }
        let listener = new_socket()?;
        net::bind(&listener, &self.address.name()?)?;
        net::listen(&listener, 4096)?;
        let connection = self.address.connect()?;

        let mut environment = [ptr::null::<c_char>(); 32];
        for (place, variable) in environment[..31].iter_mut().zip(variables) {
            *place = variable.as_ptr().cast();
        }
        let adopts_orphans = adopts_orphans();
        // SAFETY: the child makes only system calls, on its own copy of our memory, and never
        // returns. Its end sends no signal, and only a wait with `__WALL` can see it.
        unsafe {
            let mask = set_mask(u64::MAX);
            let child = clone(0);
            if child == 0 {
                self.become_copier(&listener, &environment, adopts_orphans);
            }
            if child > 0 && !adopts_orphans {
                wait_for(child);
            }
            set_mask(mask);
            (child > 0).then_some(connection).ok_or(Errno::AGAIN)
        }
    }

    /// The copier is our child, and an orphan once we have gone. Where the program would adopt it,
    /// and so see a child, we stay.
    ///
    /// # Safety
    /// The caller is the child of `clone`.
    unsafe fn become_copier(
        &self,
        listener: &OwnedFd,
        environment: &[*const c_char],
        stays: bool,
    ) -> ! {
        let mut path = [0u8; libc::PATH_MAX as usize];
        let length = self.program.len().min(path.len() - 1);
        path[..length].copy_from_slice(&self.program[..length]);
        let arguments = [PROGRAM_NAME.as_ptr(), ptr::null()];
        let _ = process::setsid();
        let _ = process::chdir(c"/");
        // SAFETY: this process uses no other descriptor again, and the lists end in null pointers.
        unsafe {
            keep_only_as_stdin(listener);
            let copier = clone(libc::SIGCHLD);
            if copier == 0 {
                let lists = [arguments.as_ptr(), environment.as_ptr()].map(|list| list as usize);
                syscall(
                    libc::SYS_execve,
                    [path.as_ptr() as usize, lists[0], lists[1]],
                );
            } else if copier > 0 && stays {
                rustix::io::close(0);
                wait_for(copier);
            }
            loop {
                syscall(libc::SYS_exit, [0]);
            }
        }
    }
}

/// After `unshare(CLONE_NEWPID)`, the first child is the namespace's init, and must be the program's.
pub fn awaits_first_child() -> bool {
    let for_children = c"/proc/self/ns/pid_for_children";
    rustix::fs::lstat(for_children).is_ok() && rustix::fs::stat(for_children).is_err()
}

/// Whether a daemon that this process starts would become its child, for which it might wait.
pub fn adopts_orphans() -> bool {
    process::getpid().is_init() || process::child_subreaper().is_ok_and(|it| it.is_some())
}

/// A launcher waits for every holder of its pipes.
///
/// # Safety
/// Nothing uses any other descriptor afterwards.
unsafe fn keep_only_as_stdin(kept: &OwnedFd) {
    // SAFETY: the calls take no pointer, and the caller gives up every descriptor.
    unsafe {
        syscall(libc::SYS_dup3, [kept.as_raw_fd() as usize, 0, 0]);
        syscall(libc::SYS_fcntl, [0, libc::F_SETFD as usize, 0]);
        (1..=2).for_each(|number| _ = syscall(libc::SYS_close, [number]));
    }
    let Ok(list) = rustix::fs::open(c"/proc/self/fd", OFlags::RDONLY, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(&list, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name().to_str().unwrap_or_default();
        if let Ok(number @ 3..) = name.parse::<usize>() {
            // SAFETY: the caller's promise.
            unsafe { syscall(libc::SYS_close, [number]) };
        }
    }
}

/// A fork that runs no handlers, and whose child's end sends `signal`.
///
/// # Safety
/// The child makes only system calls.
unsafe fn clone(signal: i32) -> isize {
    // SAFETY: with no flags and no stack, the child gets a copy of all memory.
    unsafe { syscall(libc::SYS_clone, [signal as usize]) }
}

fn wait_for(child: isize) {
    // SAFETY: both pointers are null.
    unsafe { syscall(libc::SYS_wait4, [child as usize, 0, libc::__WALL as usize]) };
}

fn set_mask(mask: u64) -> u64 {
    let mut before = 0;
    let (new, old) = (&raw const mask as usize, &raw mut before as usize);
    // SAFETY: both pointers are to 8 live bytes.
    unsafe {
        syscall(
            libc::SYS_rt_sigprocmask,
            [libc::SIG_SETMASK as usize, new, old, 8],
        )
    };
    before
}

fn pause() {
    let _ = rustix::thread::nanosleep(&rustix::time::Timespec {
        tv_sec: 0,
        tv_nsec: 5_000_000,
    });
}
