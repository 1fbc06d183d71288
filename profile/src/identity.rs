//! What tells one process from every other that has had its pid.

use core::ffi::CStr;
use rustix::fs::{Mode, OFlags};

/// Survives exec. A part that `/proc` would not give is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Identity {
    pub boot_id: [u8; 16],
    /// Field 22 of `/proc/PID/stat`.
    pub start_ticks: u64,
    /// The inode of `/proc/PID/ns/pid`.
    pub pid_namespace: u32,
    pub pid: u32,
}

impl Identity {
    /// Processes with the same one can be looked at from the same place.
    pub fn node(&self) -> impl core::fmt::Display {
        let (boot, namespace) = (u128::from_be_bytes(self.boot_id), self.pid_namespace);
        core::fmt::from_fn(move |out| write!(out, "{boot:032x}-{namespace}"))
    }

    pub fn of_this_process() -> Self {
        let mut buffer = [0; 512];
        let boot_id = parse_uuid(read_start(c"/proc/sys/kernel/random/boot_id", &mut buffer));
        let stat = read_start(c"/proc/self/stat", &mut buffer);
        Self {
            boot_id,
            start_ticks: Stat::parse(stat).map_or(0, |stat| stat.start_ticks),
            pid_namespace: rustix::fs::stat(c"/proc/self/ns/pid").map_or(0, |ns| ns.st_ino as u32),
            pid: rustix::process::getpid().as_raw_pid() as u32,
        }
    }
}

fn read_start<'b>(path: &CStr, buffer: &'b mut [u8]) -> &'b [u8] {
    let length = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
        .and_then(|file| rustix::io::read(file, &mut *buffer))
        .unwrap_or(0);
    &buffer[..length]
}

fn parse_uuid(text: &[u8]) -> [u8; 16] {
    text.iter()
        .filter_map(|&byte| char::from(byte).to_digit(16))
        .fold(0u128, |id, digit| id << 4 | u128::from(digit))
        .to_be_bytes()
}

/// What is needed of a line of `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat<'a> {
    /// As the kernel abbreviates it.
    pub name: &'a [u8],
    /// A letter, such as `Z` for a zombie.
    pub state: u8,
    pub parent_pid: u32,
    pub start_ticks: u64,
    /// `None` if the line was cut short.
    pub latest_cpu: Option<usize>,
}

impl<'a> Stat<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        fn number<T: core::str::FromStr>(field: Option<&[u8]>) -> Option<T> {
            core::str::from_utf8(field?).ok()?.parse().ok()
        }
        // The name may hold spaces and parentheses.
        let open = line.iter().position(|&byte| byte == b'(')?;
        let close = line.iter().rposition(|&byte| byte == b')')?;
        let mut fields = line.get(close + 2..)?.split(|&byte| byte == b' ');
        Some(Self {
            name: line.get(open + 1..close)?,
            state: *fields.next()?.first()?,
            parent_pid: number(fields.next())?,
            start_ticks: number(fields.nth(17))?,
            latest_cpu: number(fields.nth(16)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_of_stat_is_found_after_any_name() {
        let line = b"1 (a) (\xff b) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 \
                     26 27 28 29 30 31 32 33 34 35 36 37 38 39 40\n";
        let expected = Stat {
            name: b"a) (\xff b",
            state: b'S',
            parent_pid: 4,
            start_ticks: 22,
            latest_cpu: Some(39),
        };
        assert_eq!(Stat::parse(line), Some(expected));
    }
}
