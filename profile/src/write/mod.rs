//! Writes a profile. All of it is safe in a signal handler: no allocation, no libc, and no
//! descriptor kept between calls.

mod extents;
mod file;
#[cfg(feature = "std")]
mod mirror;
mod packing;
mod records;
mod thread;

pub use file::{MOST_FILE_BYTES, NewProcess, PRIVATE_FILE_MODE, ProfileFile};
#[cfg(feature = "std")]
pub use mirror::{Mirror, Outlook, Unsynced};
pub use packing::add_to_pack;
pub use records::{
    CountedMetricId, ImageId, NewCountedMetric, NewFrame, NewImage, NewMetric, NewModule,
};
pub use thread::{MOST_VALUES, NodeRef, ThreadWriter, seal_payload};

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
    /// The limit of our own, on what a process may store.
    SizeLimit,
    NoMemory,
    NoDescriptor,
    /// Another thread is adding to the file and has not finished.
    Busy,
    /// The file was never opened, or has been finished.
    Closed,
    /// The node's copier cannot be started, or does not answer.
    NoCopier,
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

impl WriteError {
    /// Why the copier could not be joined.
    pub fn of_copier(errno: Errno) -> Self {
        match errno {
            Errno::MFILE | Errno::NFILE | Errno::NOMEM => errno.into(),
            _ => Self::NoCopier,
        }
    }
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match *self {
            Self::Exists => "the file exists already",
            Self::NotOurs => "the output directory was deleted, replaced or hidden",
            Self::DiskFull => "the disk or quota is full (free some, or choose another with -o)",
            Self::FileSizeLimit => "the limit on file size is reached (raise ulimit -f)",
            Self::SizeLimit => "it has reached its limit (raise --size-limit)",
            Self::NoMemory => "no memory can be mapped (raise ulimit -v)",
            Self::NoDescriptor => "no file descriptor is free (raise ulimit -n)",
            Self::Busy => "another thread is writing to it",
            Self::NoCopier => {
                "hprun-copier cannot be started or reached (check ulimit -u, or give -o a local disk)"
            }
            Self::Closed => "the file is closed",
            Self::System(errno) => match Errno::from_raw_os_error(errno) {
                Errno::ACCESS | Errno::PERM => "permission is denied",
                Errno::ROFS => "the file system is read-only (choose another with -o)",
                Errno::IO => "the file system reports an input/output error",
                Errno::NOTCONN | Errno::CONNABORTED | Errno::SHUTDOWN => {
                    "the file system has lost its server"
                }
                Errno::TIMEDOUT => "no answer came in time",
                Errno::NODEV => "the file system refuses to map files",
                Errno::NOTDIR | Errno::LOOP => "its path leads to no directory",
                Errno::NAMETOOLONG => "its path is too long",
                _ => return write!(f, "the system refused with error number {errno}"),
            },
        })
    }
}

impl core::error::Error for WriteError {}
