//! What `/proc` says of one thread.

use std::{fs, io};

use crate::TaskState;

#[derive(Clone, Debug)]
pub struct Task {
    pub tid: u32,
    /// What the thread knows as its id, which differs in a container.
    pub own_tid: u32,
    pub name: String,
    pub state: TaskState,
    pub switches: u64,
}

impl Task {
    /// In order of tid, after the first thread.
    pub fn all(pid: u32) -> Vec<Self> {
        let entries = fs::read_dir(format!("/proc/{pid}/task"));
        let mut tasks: Vec<Self> = (entries.into_iter().flatten().flatten())
            .filter_map(|entry| Self::read(pid, entry.file_name().to_str()?.parse().ok()?))
            .collect();
        tasks.sort_by_key(|task| (task.tid != pid, task.tid));
        tasks
    }

    /// `None` once it has ended.
    pub fn read(pid: u32, tid: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let count = |name| {
            field(name)
                .and_then(|text| text.parse().ok())
                .unwrap_or(0u64)
        };
        let own_tid = field("NSpid:\t").and_then(|it| it.rsplit('\t').next()?.parse().ok());
        Some(Self {
            tid,
            own_tid: own_tid.unwrap_or(tid),
            name: field("Name:\t")?.to_owned(),
            state: match field("State:\t")?.bytes().next()? {
                b'R' => TaskState::Running,
                b'D' => TaskState::Uninterruptible,
                b'T' => TaskState::Stopped,
                b't' => TaskState::StoppedByDebugger,
                b'Z' | b'X' => return None,
                _ => TaskState::Blocked,
            },
            switches: count("voluntary_ctxt_switches:\t") + count("nonvoluntary_ctxt_switches:\t"),
        })
    }

    pub fn wait_channel(&self, pid: u32) -> Option<String> {
        let name = fs::read_to_string(format!("/proc/{pid}/task/{}/wchan", self.tid));
        name.ok().filter(|name| !matches!(name.trim(), "" | "0"))
    }
}

/// Where a thread that is not running entered the kernel.
#[derive(Debug, PartialEq, Eq)]
pub struct KernelEntry {
    /// The system call's number and arguments. A page fault or a stop has only a number, -1.
    call: Vec<u64>,
    pub sp: u64,
    pub pc: u64,
}

impl KernelEntry {
    /// `None` if the thread is running.
    pub fn read(pid: u32, tid: u32) -> io::Result<Option<Self>> {
        let line = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall"))?;
        Ok(Self::parse(&line))
    }

    fn parse(line: &str) -> Option<Self> {
        let numbers = line
            .split_whitespace()
            .map(|word| match word.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => word.parse().ok().map(i64::cast_unsigned),
            });
        let mut call: Vec<u64> = numbers.collect::<Option<_>>()?;
        let (pc, sp) = (call.pop()?, call.pop()?);
        Some(Self { call, sp, pc })
    }

    /// The futex, if only this process can end the wait.
    pub fn endless_private_futex(&self) -> Option<u64> {
        let [number, address, operation, _, time_limit, ..] = self.call[..] else {
            return None;
        };
        let is_wait = [libc::FUTEX_WAIT, libc::FUTEX_LOCK_PI]
            .map(|command| command | libc::FUTEX_PRIVATE_FLAG)
            .contains(&(operation as i32));
        (number == libc::SYS_futex as u64 && is_wait && time_limit == 0).then_some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        assert_eq!(KernelEntry::parse("running\n"), None);
        let stopped = KernelEntry::parse("-1 0x7ffc10 0x401136\n").unwrap();
        assert_eq!((stopped.sp, stopped.pc), (0x7ffc10, 0x401136));
        assert_eq!(stopped.endless_private_futex(), None);
        let futex = |time_limit: u64| {
            let number = libc::SYS_futex;
            let line = format!("{number} 0x4040 0x80 0x2 {time_limit:#x} 0x0 0x0 0x7f00 0x1000");
            KernelEntry::parse(&line).unwrap().endless_private_futex()
        };
        assert_eq!((futex(0), futex(0x7f80)), (Some(0x4040), None));
    }
}
