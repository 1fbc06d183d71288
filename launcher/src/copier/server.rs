//! The copier's first thread: it answers requests, and notices ends and signals.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use hprun_settings::copier::Request;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{self, Pid};

use super::member::Member;
use super::pool::Pool;
use super::warnings::leave_marker;
use super::{Node, lock};

/// How often processes are looked for where the kernel cannot tell of their ends.
const LIFE_CHECK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

pub struct Server {
    node: Arc<Node>,
    pool: Pool,
    signals: OwnedFd,
    /// Those whose request has yet to come.
    callers: Vec<Caller>,
    logs: Arc<Logs>,
}

struct Caller {
    socket: OwnedFd,
    pid: Option<Pid>,
}

/// Answers its caller when the last task that holds it is done.
struct LateAnswer {
    caller: Caller,
    node: Arc<Node>,
    /// Set if the caller will print warnings, and true if it speaks for the whole job.
    speaks_for_all: Option<bool>,
}

/// Lines that are yet to be added to the `--verbose` logs, and a lock that keeps them in order.
#[derive(Default)]
struct Logs {
    lines: Mutex<Vec<(String, String)>>,
    writing: Mutex<()>,
}

impl Server {
    pub fn new(node: Arc<Node>) -> io::Result<Self> {
        Ok(Self {
            node,
            pool: Pool::new()?,
            signals: notice_signals()?,
            callers: Vec::new(),
            logs: Arc::default(),
        })
    }

    /// The caller that started us is waiting already.
    pub fn run(mut self) -> io::Result<()> {
        let listener = io::stdin();
        loop {
            let mut live = self.node.members();
            live.retain(|member| member.is_live());
            let fixed = [listener.as_fd(), self.signals.as_fd(), self.pool.finished()];
            let callers = self.callers.iter().map(|caller| caller.socket.as_fd());
            let ends = live
                .iter()
                .filter_map(|it| Some(it.pidfd.as_ref()?.as_fd()));
            let must_look = live.iter().any(|member| member.pidfd.is_none());
            let mut ready = await_any(fixed.into_iter().chain(callers).chain(ends), must_look)?;
            let mut next = || ready.next() == Some(true);

            let (has_caller, has_signal, _) = (next(), next(), next());
            let callers = std::mem::take(&mut self.callers).into_iter();
            let (asking, silent): (Vec<_>, _) = callers.partition(|_| next());
            self.callers = silent;
            // Ends come before requests, so that a pid is never taken for its former owner's.
            for member in live {
                let has_ended = match member.pidfd {
                    Some(_) => next(),
                    None => process::test_kill_process(member.pid) == Err(Errno::SRCH),
                };
                if has_ended {
                    member.note_death();
                    self.copy(member, None);
                }
            }
            if has_signal {
                let _ = rustix::io::read(&self.signals, &mut [0; 1024]);
                self.node.schedule.restart();
            }
            asking.into_iter().for_each(|caller| self.serve(caller));
            if has_caller {
                self.callers.extend(Caller::accept(listener.as_fd()));
            }

            let is_idle = self.pool.is_idle();
            let mut members = lock(&self.node.members);
            members.retain(|member| !member.is_done());
            if is_idle && members.is_empty() && self.callers.is_empty() {
                return Ok(());
            }
        }
    }

    fn serve(&self, caller: Caller) {
        let mut buffer = [0; 1024];
        let received = net::recv(&caller.socket, &mut buffer[..], RecvFlags::DONTWAIT);
        let Some((&code, text)) = buffer[..received.map_or(0, |it| it.0)].split_first() else {
            return;
        };
        let text = String::from_utf8_lossy(text);
        let (name, text) = text.split_once('\n').unwrap_or((&text, ""));
        let Some(request) = Request::from_code(code).filter(|_| !name.contains('/')) else {
            return caller.refuse(Errno::INVAL);
        };
        let members = self.node.members();
        let is_caller = |it: &&Arc<Member>| Some(it.pid) == caller.pid && it.is_live();
        let member = members.iter().find(is_caller).cloned();
        let header = member.as_ref().and_then(|member| member.header());
        let rank = header.as_ref().and_then(|header| header.rank());
        let speaks_for_all = rank.is_none_or(|rank| rank.rank == 0);
        match request {
            Request::Join => self.join(caller, member, name),
            Request::Withdraw => {
                if let Some(member) = member {
                    member.withdraw();
                    self.copy(member, None);
                }
                caller.answer(b"", None);
            }
            Request::Exit => {
                // A parent that waits for its child must not wait for the directory.
                let parent = header.map(|header| header.parent_pid());
                let is_parent = |it: &Arc<Member>| {
                    it.is_live() && it.header().map(|header| header.identity().pid) == parent
                };
                if member.is_none() || members.iter().any(is_parent) {
                    return caller.answer(b"", None);
                }
                let ended = members.iter().filter(|it| !it.is_live()).cloned();
                self.answer_after(ended.chain(member), caller, Some(speaks_for_all));
            }
            Request::Flush => self.answer_after(members.into_iter(), caller, None),
            Request::Warn if speaks_for_all && self.node.warnings.print_now(name) => {
                let (node, name) = (Arc::clone(&self.node), name.to_owned());
                self.pool.run(move || _ = leave_marker(&node.folder, &name));
                caller.answer(b"!", None);
            }
            Request::Warn => {
                self.node.warnings.keep(name, text.to_owned());
                caller.answer(b"", None);
            }
            Request::Log => {
                self.log(name, text);
                caller.answer(b"", None);
            }
        }
    }

    fn join(&self, caller: Caller, known: Option<Arc<Member>>, claimed_name: &str) {
        if let Some(member) = known {
            return caller.answer(b"", Some(&member.memory));
        }
        let claimed = (!claimed_name.is_empty()).then(|| self.node.folder.join(claimed_name));
        let member = match caller.pid.map(|pid| Member::new(pid, claimed)) {
            Some(Ok(member)) => Arc::new(member),
            Some(Err(error)) => {
                return caller.refuse(Errno::from_io_error(&error).unwrap_or(Errno::NOMEM));
            }
            None => return caller.refuse(Errno::SRCH),
        };
        // Under Yama, a process can name one other that may read its stacks. A name that it has
        // given already, as for its MPI, is replaced only if it keeps us out.
        let inspector = match is_kept_out_by_yama(member.pid) {
            true => std::process::id(),
            false => 0,
        };
        caller.answer(&inspector.to_le_bytes(), Some(&member.memory));
        lock(&self.node.members).push(member);
    }

    fn copy(&self, member: Arc<Member>, answer: Option<Arc<LateAnswer>>) {
        let node = Arc::clone(&self.node);
        self.pool.run(move || {
            member.copy(&node);
            drop(answer);
        });
    }

    /// The answer reads the directory, so a task is always the last to hold it.
    fn answer_after(
        &self,
        members: impl Iterator<Item = Arc<Member>>,
        caller: Caller,
        speaks_for_all: Option<bool>,
    ) {
        let answer = Arc::new(LateAnswer {
            caller,
            node: Arc::clone(&self.node),
            speaks_for_all,
        });
        members.for_each(|member| self.copy(member, Some(Arc::clone(&answer))));
        let (logs, node) = (Arc::clone(&self.logs), Arc::clone(&self.node));
        self.pool.run(move || {
            logs.write(&node);
            drop(answer);
        });
    }

    fn log(&self, name: &str, text: &str) {
        lock(&self.logs.lines).push((name.to_owned(), text.to_owned()));
        let (logs, node) = (Arc::clone(&self.logs), Arc::clone(&self.node));
        self.pool.run(move || logs.write(&node));
    }
}

impl Logs {
    fn write(&self, node: &Node) {
        let _in_order = lock(&self.writing);
        let lines = std::mem::take(&mut *lock(&self.lines));
        for (name, text) in lines {
            let _ = crate::steps::append(&node.folder.join(name), text.as_bytes());
        }
    }
}

impl Drop for LateAnswer {
    fn drop(&mut self) {
        let Node {
            folder, warnings, ..
        } = &*self.node;
        let lines = self.speaks_for_all.map(|it| warnings.take(folder, it));
        self.caller
            .answer(lines.unwrap_or_default().as_bytes(), None);
    }
}

impl Caller {
    /// Anyone can connect to an abstract address, so only our user and root are heard.
    fn accept(listener: BorrowedFd) -> Option<Self> {
        let socket = net::accept(listener).ok()?;
        let peer = peer_of(socket.as_fd());
        let caller = Self {
            socket,
            pid: Pid::from_raw(peer.pid),
        };
        [0, process::geteuid().as_raw()]
            .contains(&peer.uid)
            .then_some(caller)
    }

    fn refuse(&self, errno: Errno) {
        let _ = net::send(
            &self.socket,
            &[errno.raw_os_error() as u8],
            SendFlags::NOSIGNAL,
        );
    }

    fn answer(&self, bytes: &[u8], file: Option<&File>) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let file = file.map(File::as_fd);
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let parts = [&[0], bytes].map(IoSlice::new);
        let _ = net::sendmsg(&self.socket, &parts, &mut control, SendFlags::NOSIGNAL);
    }
}

/// Who is at the other end. The pid is zero for a process of another pid namespace.
pub fn peer_of(socket: BorrowedFd) -> libc::ucred {
    let (pid, uid, gid) = (0, u32::MAX, 0);
    let mut peer = libc::ucred { pid, uid, gid };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (level, option, place) = (libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `length` bytes at `place`.
    unsafe { libc::getsockopt(socket.as_raw_fd(), level, option, place, &mut length) };
    peer
}

fn await_any<'a>(
    files: impl Iterator<Item = BorrowedFd<'a>>,
    must_look: bool,
) -> io::Result<std::vec::IntoIter<bool>> {
    let polled = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
    let mut polled: Vec<_> = polled.collect();
    rustix::io::retry_on_intr(|| poll(&mut polled, must_look.then_some(&LIFE_CHECK)))?;
    let ready: Vec<_> = polled.iter().map(|it| !it.revents().is_empty()).collect();
    Ok(ready.into_iter())
}

/// We start with every signal blocked, so only SIGKILL ends us before the job. These are the ones
/// by which a user or a scheduler announces an end.
fn notice_signals() -> io::Result<OwnedFd> {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are an empty set, and the descriptor is new.
    unsafe {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU] {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        match libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            number => Ok(OwnedFd::from_raw_fd(number)),
        }
    }
}

/// A process in a pid namespace of its own knows us by no number, and is left alone.
fn is_kept_out_by_yama(pid: Pid) -> bool {
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    File::open(format!("/proc/{pid}/mem")).is_err_and(is_refused)
        && namespace(&pid.to_string()) == namespace("self")
}
