//! Writes a profile. All of it is safe in a signal handler: no allocation, no libc, and no
//! descriptor kept between calls.

mod extents;
mod file;
mod records;
mod thread;

pub use file::{NewProcess, ProfileFile, Storage};
pub use records::{ImageId, NewImage, NewMetric, NewModule};
pub use thread::{NodeRef, ThreadWriter};

use core::fmt;
use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteError {
    /// A file of that name exists already.
    Exists,
    /// The file is gone, or is now another process's.
    NotOurs,
    DiskFull,
    FileSizeLimit,
    NoMemory,
    NoDescriptor,
    /// Another thread is adding to the file and has not finished.
    Busy,
    /// The file was never opened, or has been finished.
    Closed,
    /// Any other `errno`.
    System(i32),
}

impl From<Errno> for WriteError {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::EXIST => Self::Exists,
            Errno::NOENT | Errno::STALE => Self::NotOurs,
            Errno::NOSPC | Errno::DQUOT => Self::DiskFull,
            Errno::FBIG => Self::FileSizeLimit,
            Errno::NOMEM | Errno::AGAIN => Self::NoMemory,
            Errno::MFILE | Errno::NFILE => Self::NoDescriptor,
            other => Self::System(other.raw_os_error()),
        }
    }
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match *self {
            Self::Exists => "the file exists already",
            Self::NotOurs => "the output folder was deleted, replaced or hidden",
            Self::DiskFull => "the disk or quota is full (free some, or choose another with -o)",
            Self::FileSizeLimit => "the limit on file size is reached (raise ulimit -f)",
            Self::NoMemory => "no memory can be mapped (raise ulimit -v)",
            Self::NoDescriptor => "no file descriptor is free (raise ulimit -n)",
            Self::Busy => "another thread is writing to it",
            Self::Closed => "the file is closed",
            Self::System(errno) if errno == Errno::ACCESS.raw_os_error() => "permission is denied",
            Self::System(errno) => return write!(f, "the system refused with errno {errno}"),
        })
    }
}

impl core::error::Error for WriteError {}
