//! Remembers the working directory, so that a relative path costs no system call.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::{Arguments, Function, runtime};

use crate::name::Name;
use crate::vfork::is_measured_and_no_child;

/// Counts the changes of directory. It is odd for good once they may come unseen.
static CHANGES: AtomicU64 = AtomicU64::new(2);

export! { change: |_| () => chdir fchdir chroot; }
// libc may change directory inside the first, and the second can give a thread its own.
export! { stop_remembering:
    |_| () => fts_open fts64_open nftw nftw64;
    |_| () => unshare;
}

/// # Safety
/// For both: the arguments are those that the program passed to the function that `next` defines.
unsafe fn change(next: Function, [a, b, c, d, e, f]: Arguments, (): ()) -> usize {
    // SAFETY: the caller's promise.
    let result = unsafe { next(a, b, c, d, e, f) };
    CHANGES.fetch_add(2, Relaxed);
    result
}

unsafe fn stop_remembering(next: Function, [a, b, c, d, e, f]: Arguments, (): ()) -> usize {
    CHANGES.fetch_or(1, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { next(a, b, c, d, e, f) }
}

pub struct WorkingDirectory {
    name: Name,
    /// Zero if `name` is not to be trusted.
    changes: u64,
}

impl WorkingDirectory {
    pub const fn new() -> Self {
        Self {
            name: Name::new(),
            changes: 0,
        }
    }

    pub fn get(&mut self) -> Option<&[u8]> {
        let changes = CHANGES.load(Relaxed);
        if self.changes != changes {
            runtime::is_measured().then(|| self.name.read_working_directory())?;
            let lasts = changes.is_multiple_of(2) && is_measured_and_no_child();
            self.changes = if lasts { changes } else { 0 };
        }
        Some(self.name.as_bytes())
    }
}
