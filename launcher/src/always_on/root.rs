//! A user's own directory under a root that all users share.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hprun_settings::StableHash;

use crate::folder::PRIVATE_MODE;

const STICKY: u32 = 0o1000;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// It is named by the user's number, which needs no directory service. If another user has taken
/// that name, the ranks of a job, who share `key`, all come to the same one of countless others.
pub fn users_directory(root: &Path, key: Option<u64>) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let status = fs::metadata(root).or_else(|_| make_root(root, user))?;
    let can_be_renamed_in = status.mode() & WRITABLE_BY_OTHERS != 0 && status.mode() & STICKY == 0;
    if can_be_renamed_in && status.uid() != user {
        let why = "others could replace the profile, as the directory lacks the sticky bit";
        return Err(io::Error::other(why));
    }
    let mut hash = StableHash::default().with(&key.unwrap_or(0).to_le_bytes());
    let mut path = root.join(user.to_string());
    loop {
        let made = DirBuilder::new().mode(PRIVATE_MODE).create(&path);
        match fs::symlink_metadata(&path) {
            Ok(it) if it.is_dir() && it.uid() == user && it.mode() & 0o002 == 0 => return Ok(path),
            // The file system gives it another owner, as NFS does for root.
            Ok(_) if made.is_ok() => {
                fs::remove_dir(&path)?;
                return Err(ErrorKind::PermissionDenied.into());
            }
            Ok(_) => {}
            Err(error) => return made.and(Err(error)),
        }
        hash = hash.with(b"next");
        path = root.join(format!("{user}-{:016x}", hash.value()));
    }
}

/// Whoever owns it can replace what is in it, so only root makes one for all.
fn make_root(root: &Path, user: u32) -> io::Result<fs::Metadata> {
    DirBuilder::new().recursive(true).mode(0o755).create(root)?;
    if user == 0 {
        fs::set_permissions(root, Permissions::from_mode(STICKY | 0o777))?;
    }
    fs::metadata(root)
}
