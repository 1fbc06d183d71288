//! Adds a mapped profile to its node's pack, from the process itself.

use core::ffi::CStr;

use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;

use super::PRIVATE_FILE_MODE;
use super::extents::{Extent, file_size_limit};
use crate::{Header, MOST_UNPACKED, PathText, Text};

/// It gains a byte for each brief process, until there is a pack.
const TALLY: &CStr = c".brief-processes";

/// Returns whether the pack now holds all of `file`, whose path is `path`.
pub fn add_if_crowded(path: &CStr, file: BorrowedFd, header: &Header) -> Result<bool, Errno> {
    // A write past the limit would kill, and others are making the pack longer.
    if file_size_limit() != u64::MAX {
        return Ok(false);
    }
    let mut parts = path.to_bytes().rsplitn(2, |byte| *byte == b'/');
    let folder = PathText::of(parts.nth(1).ok_or(Errno::INVAL)?, format_args!(""));
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = rustix::fs::open(folder.as_c_str(), flags, Mode::empty())?;
    let open = |name, creation| {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CLOEXEC | OFlags::NOFOLLOW | creation;
        openat(&folder, name, flags, Mode::from_raw_mode(PRIVATE_FILE_MODE))
    };
    let name = Text::<80>::of(b"", format_args!("{}", header.pack_name()));
    let pack = match open(name.as_c_str(), OFlags::empty()) {
        Err(Errno::NOENT) => {
            let tally = open(TALLY, OFlags::CREATE)?;
            rustix::io::write(&tally, b".")?;
            if rustix::fs::fstat(&tally)?.st_size as u64 <= MOST_UNPACKED {
                return Ok(false);
            }
            open(name.as_c_str(), OFlags::CREATE)?
        }
        other => other?,
    };
    let length = header.length();
    let whole = Extent::shared(file, 0, length)?;
    // SAFETY: the mapping is that long, only the kernel reads it, and nothing uses it afterwards.
    unsafe {
        let bytes = core::slice::from_raw_parts(whole.at(0), length as usize);
        // One write, so that it does not mingle with another process's.
        let written = rustix::io::write(pack.as_fd(), bytes);
        whole.unmap();
        Ok(written? == length as usize)
    }
}
