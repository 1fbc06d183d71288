//! The node's pack, which takes the profiles of brief processes once there have been many.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Header, MOST_UNPACKED, PRIVATE_FILE_MODE};

use super::lock;

#[derive(Default)]
pub struct Pack {
    brief_processes: AtomicU64,
    appending: Mutex<()>,
}

impl Pack {
    /// To be asked once for each process that has ended.
    pub fn takes(&self, header: &Header) -> bool {
        header.is_brief() && self.brief_processes.fetch_add(1, Relaxed) >= MOST_UNPACKED
    }

    pub fn add(&self, folder: &Path, header: &Header, profile: &[u8]) -> io::Result<()> {
        let _alone = lock(&self.appending);
        let mut options = File::options();
        options.append(true).create(true).mode(PRIVATE_FILE_MODE);
        options.custom_flags(libc::O_NOFOLLOW);
        let mut pack = options.open(folder.join(header.pack_name().to_string()))?;
        pack.write_all(profile)?;
        // NFS reports a full disk only now.
        // SAFETY: the descriptor is owned, and is not used again whatever the result.
        Ok(unsafe { rustix::io::try_close(std::os::fd::IntoRawFd::into_raw_fd(pack)) }?)
    }
}
