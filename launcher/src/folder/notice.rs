//! A small file that the first of several processes writes and the others read.
//!
//! It needs only `O_EXCL`, which is atomic on NFS and Lustre. Creating comes before looking, so
//! that no NFS client has cached the file's absence.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

/// After this long, whoever created an unfinished notice is taken to have been killed.
const PATIENCE: Duration = Duration::from_secs(30);
/// No path holds this, so it marks a notice as finished.
const END: &[u8] = b"/\n";

pub enum Notice {
    Posted(Vec<u8>),
    Found(Vec<u8>),
    Abandoned,
}

/// Only the process that comes first calls `compose`.
pub fn post(path: &Path, compose: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Notice> {
    let start = Instant::now();
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o644);
    loop {
        match options.open(path) {
            Ok(mut file) => {
                let written = compose().and_then(|text| {
                    file.write_all(&[&text, END].concat())?;
                    Ok(Notice::Posted(text))
                });
                return written.inspect_err(|_| drop(fs::remove_file(path)));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        match read(path) {
            Ok(Some(text)) => return Ok(Notice::Found(text)),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ if start.elapsed() > PATIENCE || is_old(path) => return Ok(Notice::Abandoned),
            _ => std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 4),
        }
    }
}

/// `None` while the notice is unfinished.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    Ok(fs::read(path)?.strip_suffix(END).map(<[u8]>::to_vec))
}

/// Leaves room for a file server whose clock is a few minutes out.
fn is_old(path: &Path) -> bool {
    let modified = fs::metadata(path).and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > 10 * PATIENCE))
}
