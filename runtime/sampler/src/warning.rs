//! Tells the user what could not be measured: in the profile once for each process, and on stderr
//! once for the job.

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{NoteKind, PRIVATE_FILE_MODE, WriteError};
use hprun_settings::Settings;
use hprun_settings::copier::{Address, Request};
use rustix::fd::BorrowedFd;
use rustix::fs::{CWD, FileType, Mode, Stat};
use rustix::io::{Errno, IoSlice};

use crate::sys::{self, SignalsBlocked, set_of};
use crate::{FILE, Path, Text};

#[derive(Clone, Copy, Debug)]
pub enum Problem {
    NotMeasured,
    NoPerfEvent,
    NoTimer,
    NoCounter,
    NoMemory,
    CannotWrite,
    NoProfile,
    ForeignProgram,
    UnfollowedThreads,
    WrongOrder,
    Confined,
    Uncounted,
    UnknownPython,
    FoldingRecursion,
    SizeLimit,
    ThinningTrace,
}

/// Who may be told.
#[derive(Clone, Copy)]
pub struct Audience {
    folder: &'static [u8],
    /// Where there is one, it alone may touch the directory.
    copier: Option<Address>,
    /// The device and inode that stderr had at the start, if it was open.
    stderr: Option<(u64, u64)>,
    /// `hprun` or an MPI launcher started this process, so its stderr is the user's.
    is_started_by_user: bool,
}

struct Shared(UnsafeCell<Option<Audience>>);
// SAFETY: it is written only by `Audience::set`, while no other thread can be reading it.
unsafe impl Sync for Shared {}

static AUDIENCE: Shared = Shared(UnsafeCell::new(None));
static WARNED: AtomicU32 = AtomicU32::new(0);

impl Audience {
    pub fn new(settings: &Settings<'static>, is_started_by_user: bool) -> Self {
        Self {
            folder: settings.folder,
            copier: settings.copier.map(|copier| copier.address),
            stderr: file_id(rustix::fs::fstat(stderr())).filter(|_| !settings.silent),
            is_started_by_user,
        }
    }

    /// # Safety
    /// No thread is being measured.
    pub unsafe fn set(self) {
        // SAFETY: only measured threads read it.
        unsafe { *AUDIENCE.0.get() = Some(self) };
        WARNED.store(0, Relaxed);
    }

    fn get() -> Option<Self> {
        // SAFETY: see `set`.
        unsafe { *AUDIENCE.0.get() }
    }

    /// A descriptor 2 that the program has redirected or reused carries the program's data.
    fn has_users_stderr(&self) -> bool {
        let is_inherited = || {
            let parent = rustix::process::Pid::as_raw(rustix::process::getppid());
            let path = Text::<32>::of(b"", format_args!("/proc/{parent}/fd/2"));
            file_id(rustix::fs::stat(path.as_c_str())) == self.stderr
        };
        self.stderr.is_some()
            && self.stderr == file_id(rustix::fs::fstat(stderr()))
            && (self.is_started_by_user || is_inherited())
    }

    fn is_first_to_tell(&self, problem: Problem, text: &[u8]) -> bool {
        let cause = match problem {
            Problem::NoProfile => Problem::CannotWrite,
            other => other,
        };
        // Not hidden, so that `rm DIR/*` makes way for the next run.
        let mut name = Text::<48>::of(b"", format_args!("warned-{cause:?}"));
        let rank = FILE.header().and_then(|header| header.rank());
        // With no directory to agree in, one rank speaks for all.
        let speaks_for_all = rank.is_none_or(|rank| rank.rank == 0);
        if let Some(copier) = self.copier {
            name.push(b"\n");
            let mut buffer = [0];
            let answer = copier.ask(Request::Warn, [name.as_bytes(), text], &mut buffer);
            return answer.map_or(speaks_for_all, |answer| !answer.bytes.is_empty());
        }
        let mut marker = Path::of(self.folder, format_args!("/"));
        marker.push(name.as_bytes());
        // This needs neither a descriptor nor a block of the disk.
        let mode = Mode::from_raw_mode(PRIVATE_FILE_MODE);
        match rustix::fs::mknodat(CWD, marker.as_c_str(), FileType::RegularFile, mode, 0) {
            Ok(()) => true,
            Err(Errno::EXIST) => false,
            // The process that had a profile in the deleted directory finds out by its end or exec.
            Err(Errno::NOENT) if matches!(problem, Problem::NoProfile) => false,
            // It does on a read-only file system too, where no marker can say so.
            Err(_) if rank.is_none() => self.is_started_by_user,
            Err(_) => speaks_for_all,
        }
    }
}

/// Waits for the copier's last write, where there is a copier, and prints what it has to say.
pub fn await_last_copy() {
    let Some((audience, copier)) = Audience::get().and_then(|it| Some((it, it.copier?))) else {
        return;
    };
    let mut buffer = [0; 1024];
    let lines: &[u8] = match copier.ask(Request::Exit, [b"", b""], &mut buffer) {
        Ok(answer) => answer.bytes,
        Err(Errno::TIMEDOUT) => {
            b"the file system has not taken the profile in 10 s; hprun-copier goes on trying"
        }
        Err(Errno::CONNREFUSED) => {
            b"hprun-copier was killed or is out of reach, so the profile may lack the end of the run"
        }
        Err(_) => b"",
    };
    let is_launched = || audience.is_started_by_user && audience.has_users_stderr();
    for line in lines.split(|byte| *byte == b'\n') {
        if !line.is_empty() && is_launched() {
            say(line);
        }
    }
}

#[cold]
#[inline(never)]
pub fn warn(problem: Problem, text: fmt::Arguments) {
    let bit = 1 << problem as u32;
    if has_warned(problem) || WARNED.fetch_or(bit, Relaxed) & bit != 0 {
        return;
    }
    let kind = match problem {
        Problem::NotMeasured | Problem::NoProfile => NoteKind::NotMeasured,
        Problem::NoPerfEvent | Problem::NoTimer | Problem::Uncounted | Problem::UnknownPython => {
            NoteKind::Degraded
        }
        Problem::FoldingRecursion | Problem::SizeLimit | Problem::ThinningTrace => {
            NoteKind::Degraded
        }
        Problem::ForeignProgram | Problem::UnfollowedThreads | Problem::WrongOrder => {
            NoteKind::Degraded
        }
        Problem::Confined | Problem::NoCounter | Problem::NoMemory | Problem::CannotWrite => {
            NoteKind::Loss
        }
    };
    let text = Text::<256>::of(b"", text);
    let text = text.as_bytes();
    let _ = FILE.add_note(kind, text);
    let is_heard = |to: Audience| to.has_users_stderr() && to.is_first_to_tell(problem, text);
    if Audience::get().is_some_and(is_heard) {
        say(text);
    }
}

pub(crate) fn has_warned(problem: Problem) -> bool {
    WARNED.load(Relaxed) & 1 << problem as u32 != 0
}

#[cold]
pub fn cannot_write(error: WriteError) {
    if error == WriteError::SizeLimit {
        crate::thread::tell_of_size_limit();
    } else if !matches!(error, WriteError::Busy | WriteError::Closed) {
        let text = format_args!("samples are being lost, as the profile cannot grow: {error}");
        warn(Problem::CannotWrite, text);
    }
}

/// Prints a line on stderr.
pub fn say(text: &[u8]) {
    let line = [b"hprun: ", text, b"\n"].map(IoSlice::new);
    let _blocked = SignalsBlocked::begin();
    let pending_before = sys::pending_signals();
    // A failed write raises a signal that would kill the program.
    let raised = match rustix::io::writev(stderr(), &line) {
        Err(Errno::PIPE) => set_of(libc::SIGPIPE),
        Err(Errno::FBIG) => set_of(libc::SIGXFSZ),
        _ => return,
    };
    sys::take_pending(raised & !pending_before);
}

fn stderr() -> BorrowedFd<'static> {
    // SAFETY: the number goes only to system calls, which refuse it if it is closed.
    unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) }
}

fn file_id(status: Result<Stat, Errno>) -> Option<(u64, u64)> {
    status.ok().map(|status| (status.st_dev, status.st_ino))
}
