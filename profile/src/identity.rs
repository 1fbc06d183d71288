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
    pub fn of_this_process() -> Self {
        let mut buffer = [0; 512];
        let boot_id = parse_uuid(read_start(c"/proc/sys/kernel/random/boot_id", &mut buffer));
        let stat = read_start(c"/proc/self/stat", &mut buffer);
        Self {
            boot_id,
            start_ticks: parse_stat(stat).map_or(0, |(_, start_ticks)| start_ticks),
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

/// The state letter and the start time in a line of `/proc/PID/stat`.
pub(crate) fn parse_stat(stat: &[u8]) -> Option<(u8, u64)> {
    // The name before them may hold spaces and parentheses.
    let after_name = stat.iter().rposition(|&byte| byte == b')')? + 2;
    let mut fields = stat.get(after_name..)?.split(|&byte| byte == b' ');
    let state = *fields.next()?.first()?;
    let start_ticks = core::str::from_utf8(fields.nth(18)?).ok()?.parse().ok()?;
    Some((state, start_ticks))
}
