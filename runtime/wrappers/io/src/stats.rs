//! The calls that ask about a file.
//!
//! glibc 2.33 replaced `__xstat` and its family with `stat` and its. A program that was built for the
//! one, or that probes for the other, finds our wrappers of both. So where libc lacks the function,
//! the wrapper makes the system call itself.

use hprun_wrappers::{Arguments, Function};
use libc::{AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW};

use crate::calls::{HERE, file_at, is_failure};
use crate::tally::{Operation, timed};
use crate::{errno, set_errno};

const NO_FOLLOW: usize = AT_SYMLINK_NOFOLLOW as usize;
const ITSELF: usize = AT_EMPTY_PATH as usize;

fn empty() -> usize {
    c"".as_ptr() as usize
}

// Each as the arguments of `fstatat`.
export! { status:
    |a| [HERE, a[0], a[1], 0] => stat stat64;
    |a| [HERE, a[1], a[2], 0] => __xstat __xstat64;
    |a| [HERE, a[0], a[1], NO_FOLLOW] => lstat lstat64;
    |a| [HERE, a[1], a[2], NO_FOLLOW] => __lxstat __lxstat64;
    |a| [a[0], empty(), a[1], ITSELF] => fstat fstat64;
    |a| [a[1], empty(), a[2], ITSELF] => __fxstat __fxstat64;
    |a| [a[0], a[1], a[2], a[3]] => fstatat fstatat64;
    |a| [a[1], a[2], a[3], a[4]] => __fxstatat __fxstatat64;
}
export! { inquire: |a| [HERE, a[0]] => access; |a| [a[0], a[1]] => faccessat statx; }

/// # Safety
/// For both: the arguments are those that the program passed to the function that `next` defines.
unsafe fn status(next: Function, arguments: Arguments, [a, b, c, d]: [usize; 4]) -> usize {
    unsafe extern "C" fn directly(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        _: usize,
        _: usize,
    ) -> usize {
        // SAFETY: these are the call's arguments, and libc's `struct stat` is the kernel's.
        unsafe { libc::syscall(libc::SYS_newfstatat, a, b, c, d) as usize }
    }
    let errno_before = errno();
    // SAFETY: the caller's promise.
    unsafe {
        let mut outcome = timed(next, arguments);
        if is_failure(outcome.result) && errno() == libc::ENOSYS {
            set_errno(errno_before);
            outcome = timed(directly, [a, b, c, d, 0, 0]);
        }
        outcome.count(Operation::Stat, file_at([a, b], is_failure(outcome.result)))
    }
}

unsafe fn inquire(next: Function, arguments: Arguments, path: [usize; 2]) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        let outcome = timed(next, arguments);
        outcome.count(Operation::Stat, file_at(path, is_failure(outcome.result)))
    }
}
