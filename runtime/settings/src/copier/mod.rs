//! The way to the copier: the one process on a node that moves a job's profiles from the node's
//! memory to a file system on which the program must never wait.
//!
//! Each request is one connection to an abstract socket, which leaves nothing behind. The copier
//! answers from memory, except to `Flush` and `Exit`. Asking makes only raw system calls.

mod start;

use core::fmt;
use core::mem::MaybeUninit;
use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::io::{Errno, IoSlice, IoSliceMut, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::StableHash;
pub use start::{PROGRAM_NAME, adopts_orphans, awaits_first_child};

/// The longest that anyone waits for an answer, and so that an exit waits for the last write.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Marks a directory as a job's. It is not hidden, so that `rm DIR/*` frees the directory.
pub const JOB_FILE: &str = "job.id";
/// `hpprof status` writes a new number in this file, to have every copier look at its processes.
pub const STATUS_REQUEST_FILE: &str = ".status-request";
/// With a node's name after it, the file in which its copier says what it saw.
pub const SNAPSHOTS_PREFIX: &str = ".snapshots-";

/// How often a copier looks for a status request. A large job's do so less often, to spare the server.
pub fn status_poll_interval(job_ranks: u32) -> Duration {
    Duration::from_millis(u64::from(job_ranks / 4).clamp(1000, 10_000))
}

/// How often a job's profiles are copied at first: at most 5,000 files a second.
pub fn shortest_interval_ms(job_ranks: u32) -> u32 {
    (job_ranks / 5).max(100)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copier<'a> {
    /// The path of `hprun`, which serves as the copier.
    pub program: &'a [u8],
    pub address: Address,
    /// The time between copies. At zero it grows with the run.
    pub interval_ms: u32,
}

impl<'a> Copier<'a> {
    /// What follows the program in the variable.
    pub(crate) fn suffix(&self) -> impl fmt::Display {
        fmt::from_fn(|out| write!(out, ":{:x}:{}", self.address.0, self.interval_ms))
    }

    pub(crate) fn parse(value: &'a [u8]) -> Option<Self> {
        let mut fields = value.rsplitn(3, |byte| *byte == b':');
        let mut text = || str::from_utf8(fields.next()?).ok();
        Some(Self {
            interval_ms: text()?.parse().ok()?,
            address: Address(u64::from_str_radix(text()?, 16).ok()?),
            program: fields.next()?,
        })
    }
}

/// The first byte of a request. What follows it is named with each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Request {
    /// The name of the file that the sender has claimed, if it has. The answer carries its memory,
    /// and the copier's pid if the copier is not allowed to read its stacks.
    Join,
    /// The sender is not to be measured after all.
    Withdraw,
    /// The sender is about to exit. The answer is the warnings that it should print, a line each.
    Exit,
    /// Answered when every file is current.
    Flush,
    /// A marker's name, a newline and a warning. The answer is not empty if the sender should
    /// print it now.
    Warn,
    /// A log's name, a newline, and text to add to it.
    Log,
}

impl Request {
    pub fn from_code(code: u8) -> Option<Self> {
        use Request::*;
        let all = [Join, Withdraw, Exit, Flush, Warn, Log];
        all.into_iter().find(|request| *request as u8 == code)
    }
}

/// On the wire, an answer starts with a byte that is zero or an `errno`.
pub struct Answer<'b> {
    pub bytes: &'b [u8],
    file: Option<OwnedFd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(u64);

impl Address {
    /// From the contents of `JOB_FILE`. Containers with pids of their own each get a copier.
    pub fn of(job_record: &[u8], pid_namespace: u32) -> Self {
        let fields = job_record.split(|byte| *byte == b'/').next();
        let hash = StableHash::default().with(fields.unwrap_or_default());
        Self(hash.with(&pid_namespace.to_le_bytes()).value())
    }

    fn name(self) -> Result<SocketAddrUnix, Errno> {
        let mut name = *b"hprun-copier-0123456789abcdef";
        for (place, shift) in name.iter_mut().rev().zip((0..64).step_by(4)) {
            *place = b"0123456789abcdef"[(self.0 >> shift) as usize % 16];
        }
        SocketAddrUnix::new_abstract_name(&name)
    }

    /// Fails with `CONNREFUSED` where no copier runs, and with `TIMEDOUT` after `PATIENCE`.
    pub fn ask<'b>(
        self,
        request: Request,
        [first, second]: [&[u8]; 2],
        buffer: &'b mut [u8],
    ) -> Result<Answer<'b>, Errno> {
        exchange(&self.connect()?, request, [first, second], buffer)
    }

    fn connect(self) -> Result<OwnedFd, Errno> {
        let (socket, name) = (new_socket()?, self.name()?);
        set_socket_timeout(&socket, Timeout::Send, Some(PATIENCE))?;
        retry_on_intr(|| net::connect(&socket, &name)).map_err(name_timeout)?;
        Ok(socket)
    }
}

fn new_socket() -> Result<OwnedFd, Errno> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    net::socket_with(family, kind, SocketFlags::CLOEXEC, None)
}

fn name_timeout(errno: Errno) -> Errno {
    match errno {
        Errno::AGAIN => Errno::TIMEDOUT,
        other => other,
    }
}

fn exchange<'b>(
    socket: &OwnedFd,
    request: Request,
    [first, second]: [&[u8]; 2],
    buffer: &'b mut [u8],
) -> Result<Answer<'b>, Errno> {
    let code = [request as u8];
    let parts = [&code, first, second].map(IoSlice::new);
    let send = || {
        net::sendmsg(
            socket,
            &parts,
            &mut SendAncillaryBuffer::default(),
            SendFlags::NOSIGNAL,
        )
    };
    retry_on_intr(send).map_err(name_timeout)?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut status = [0];
    let now = || Duration::from_nanos(hprun_profile::wall_clock_ns());
    let deadline = now() + PATIENCE;
    let received = retry_on_intr(|| {
        let left = deadline
            .saturating_sub(now())
            .clamp(Duration::from_millis(1), PATIENCE);
        set_socket_timeout(socket, Timeout::Recv, Some(left))?;
        let mut parts = [IoSliceMut::new(&mut status), IoSliceMut::new(buffer)];
        net::recvmsg(socket, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC)
    });
    // A copier that is ending closes the connections that it has not read.
    let length = (received.map_err(name_timeout)?.bytes.checked_sub(1)).ok_or(Errno::CONNRESET)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    match status {
        [0] => Ok(Answer {
            bytes: buffer.get(..length).unwrap_or_default(),
            file,
        }),
        [errno] => Err(Errno::from_raw_os_error(errno.into())),
    }
}
