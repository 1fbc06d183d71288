//! Adds a profile to its node's pack, from the process itself or from the copier.

use core::ffi::CStr;

use rustix::fd::BorrowedFd;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::PRIVATE_FILE_MODE;
use super::extents::file_size_limit;
use super::file::close_reporting_errors;
use crate::{Header, Text};

/// So many brief processes keep their own files, as a small job's all do.
const MOST_UNPACKED: u64 = 24;
/// It gains a byte for each brief process, until there is a pack.
const TALLY: &CStr = c".brief-processes";
/// A write past `ulimit -f` would kill, and others may be making the pack longer meanwhile.
const ROOM_FOR_OTHERS: u64 = 256 << 20;

/// Adds the profile in `file` to the pack in `folder`, unless the job has had few brief processes.
/// Returns whether the pack now holds all of it.
pub fn add_to_pack(folder: &CStr, file: BorrowedFd, header: &Header) -> Result<bool, Errno> {
    if file_size_limit() < ROOM_FOR_OTHERS {
        return Ok(false);
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = rustix::fs::open(folder, flags, Mode::empty())?;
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
    if rustix::fs::fstat(&pack)?.st_size as u64 + ROOM_FOR_OTHERS > file_size_limit() {
        return Ok(false);
    }
    let length = header.length() as usize;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the pages are new, that long, and not used once they are unmapped.
    let written = unsafe {
        let pages = mmap_anonymous(core::ptr::null_mut(), length, access, MapFlags::PRIVATE)?;
        let bytes = core::slice::from_raw_parts_mut(pages.cast::<u8>(), length);
        let read = rustix::io::pread(file, &mut *bytes, 0);
        // One write, so that it does not mingle with another process's.
        let written =
            read.and_then(|read| rustix::io::write(&pack, bytes.get(..read).unwrap_or(&[])));
        let _ = munmap(pages, length);
        written
    };
    close_reporting_errors(pack)?;
    Ok(written? == length)
}
