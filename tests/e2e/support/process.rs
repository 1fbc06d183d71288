//! Runs commands so that a hang fails the test and leaves no process behind.

use std::fmt;
use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::paths::public_folder;

/// Far more than any test needs on a loaded machine: only a hang reaches it.
const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const NOBODY: u32 = 65534;

pub(super) fn effective_uid() -> u32 {
    // SAFETY: geteuid takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn is_root() -> bool {
    effective_uid() == 0
}

/// Polls until `probe` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(TIMEOUT, probe) {
        Some(value) => value,
        None => panic!("timed out waiting for {what}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

fn poll<T>(timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < timeout {
        if let Some(value) = probe() {
            return Some(value);
        }
        thread::sleep(POLL_INTERVAL.max(start.elapsed() / 50));
    }
    probe()
}

pub trait Run {
    /// Starts the command in a process group of its own and captures its stdout and stderr.
    #[track_caller]
    fn start(&mut self) -> Running;

    /// Makes the command run as `nobody` if the tests run as root.
    fn unprivileged(&mut self) -> &mut Self;

    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.run_within(TIMEOUT)
    }

    #[track_caller]
    fn run_within(&mut self, timeout: Duration) -> Outcome {
        self.start().finish_within(timeout)
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        self.process_group(0);
        self.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = match self.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {self:?}: {error}"),
        };
        Running {
            command: format!("{self:?}"),
            stdout: Capture::new(child.stdout.take().unwrap()),
            stderr: Capture::new(child.stderr.take().unwrap()),
            child,
            reaped: false,
        }
    }

    fn unprivileged(&mut self) -> &mut Self {
        if !is_root() {
            return self;
        }
        let home = public_folder("home-of-nobody");
        std::os::unix::fs::chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        self.env_remove("XDG_CACHE_HOME");
        self.env_remove("XDG_RUNTIME_DIR");
        self.env("HOME", home).uid(NOBODY).gid(NOBODY)
    }
}

/// What a pipe has delivered so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// A started command. Dropping it kills its process group and its descendants.
pub struct Running {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    reaped: bool,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// The output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// The command's stdin, if it was set to `Stdio::piped()`.
    pub fn take_stdin(&mut self) -> std::process::ChildStdin {
        self.child.stdin.take().expect("stdin is not a pipe")
    }

    pub fn signal(&self, signal: i32) {
        kill(self.pid(), signal);
    }

    /// Waits until stdout or stderr contains `text`.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        let printed = || self.stdout().contains(text) || self.stderr().contains(text);
        poll(TIMEOUT, || (printed() || self.is_over()).then_some(()));
        assert!(printed(), "{text:?} never came from {self}");
    }

    /// Waits until the command has ended and every process has closed its output.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.finish_within(TIMEOUT)
    }

    #[track_caller]
    fn finish_within(mut self, timeout: Duration) -> Outcome {
        let ended = poll(timeout, || self.is_over().then_some(()));
        assert!(ended.is_some(), "timed out after {timeout:?}: {self}");
        let (status, usage) = self.kill_and_reap();
        let duration = |time: libc::timeval| {
            Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
        };
        Outcome {
            command: self.command.clone(),
            pid: self.pid(),
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
            cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
        }
    }

    /// Leaves the process a zombie, so that its id still names our process group.
    fn is_over(&self) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeroes are a valid siginfo_t, and waitid fills it in.
        let exited = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.child.id(), &mut info, options);
            info.si_pid() != 0
        };
        exited && self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    fn kill_and_reap(&mut self) -> (ExitStatus, libc::rusage) {
        // MPI launchers put their ranks in other process groups.
        for pid in descendants(self.pid()) {
            kill(pid, libc::SIGKILL);
        }
        kill(-self.pid(), libc::SIGKILL);
        self.signal(libc::SIGKILL);
        self.reaped = true;
        let mut status = 0;
        // SAFETY: zeroes are a valid rusage, and both pointers outlive the call.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(self.pid(), &mut status, 0, &mut usage);
            (ExitStatus::from_raw(status), usage)
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            self.kill_and_reap();
        }
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_transcript(f, &self.command, &self.stdout(), &self.stderr())
    }
}

fn kill(pid: i32, signal: i32) {
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

fn descendants(pid: i32) -> Vec<i32> {
    let mut found = Vec::new();
    let threads = fs::read_dir(format!("/proc/{pid}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().flat_map(str::parse) {
            found.push(child);
            found.extend(descendants(child));
        }
    }
    found
}

/// How a command ended. It displays as a transcript, for the message of an assertion.
pub struct Outcome {
    command: String,
    pub pid: i32,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// User and system time of the process and of the descendants that were waited for.
    pub cpu_time: Duration,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert!(
            self.status.code() == Some(code),
            "wanted {code}, got {self}"
        );
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} from ", self.status)?;
        write_transcript(f, &self.command, &self.stdout, &self.stderr)
    }
}

fn write_transcript(f: &mut fmt::Formatter, command: &str, out: &str, err: &str) -> fmt::Result {
    write!(f, "{command}\n--- stdout\n{out}--- stderr\n{err}---")
}
