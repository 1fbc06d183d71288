//! A file's absolute path, in a buffer that fits a small stack.

use core::ffi::CStr;
use core::fmt::{self, Write};

use rustix::fs::{CWD, readlinkat_raw};

const CAPACITY: usize = 768;

/// One that is too long ends in `*`.
pub struct Name {
    length: usize,
    bytes: [u8; CAPACITY],
}

impl Name {
    pub const fn new() -> Self {
        Self {
            length: 0,
            bytes: [0; CAPACITY],
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    pub fn push(&mut self, text: &[u8]) {
        let fitting = text.len().min(CAPACITY - self.length);
        self.bytes[self.length..][..fitting].copy_from_slice(&text[..fitting]);
        self.length += fitting;
        if fitting < text.len() {
            self.bytes[CAPACITY - 1] = b'*';
        }
    }

    /// Goes on from a directory by the path's text alone. A `..` that may follow a link stays.
    pub fn descend(&mut self, path: &[u8]) {
        if self.as_bytes() == b"/" {
            self.clear();
        }
        let mut has_left = false;
        for part in path.split(|byte| *byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." if !has_left => self.length = directory_of(self.as_bytes()).len(),
                _ => {
                    has_left = true;
                    [b"/", part].into_iter().for_each(|text| self.push(text));
                }
            }
        }
        if self.length == 0 {
            self.push(b"/");
        }
    }

    /// `*` if it has been deleted, or is too long.
    pub fn read_working_directory(&mut self) {
        let errno = crate::errno();
        // SAFETY: the kernel writes no more than the buffer holds.
        let with_nul =
            unsafe { libc::syscall(libc::SYS_getcwd, self.bytes.as_mut_ptr(), CAPACITY) };
        crate::set_errno(errno);
        self.length = (with_nul - 1).max(0) as usize;
        if self.length == 0 {
            self.push(b"/*");
        }
    }

    /// `None` if the descriptor has no path.
    pub fn read_link_of(&mut self, descriptor: u32) -> Option<()> {
        write!(self, "/proc/self/fd/{descriptor}\0").ok()?;
        let link: [u8; 32] = *self.bytes.first_chunk()?;
        let link = CStr::from_bytes_until_nul(&link).ok()?;
        self.length = readlinkat_raw(CWD, link, &mut self.bytes).ok()?;
        let path = self.as_bytes();
        self.length = path.strip_suffix(b" (deleted)").unwrap_or(path).len();
        self.as_bytes().starts_with(b"/").then_some(())
    }
}

impl Write for Name {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Without its last slash.
pub fn directory_of(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|byte| *byte == b'/').unwrap_or(0)]
}
