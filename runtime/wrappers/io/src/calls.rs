//! The functions of libc that move data, or that open and close descriptors.
//!
//! Every function here that is unsafe needs the same: its arguments are those that the program
//! passed to the function that `next` defines.

use hprun_wrappers::{Arguments, Function, runtime};
use libc::{AT_FDCWD, c_int};

use crate::descriptors::{self, file_of};
use crate::files::{self, File};
use crate::tally::Operation::{self, Open, Other, Read, Sync, Write};
use crate::tally::{Outcome, timed};
use crate::{errno, set_errno};

pub const HERE: usize = AT_FDCWD as usize;

export! { on_descriptor:
    |a| (Read, a[0]) => read __read_chk pread pread64 __pread_chk __pread64_chk
        readv preadv preadv64 preadv2 preadv64v2;
    |a| (Write, a[0]) => write pwrite pwrite64 writev pwritev pwritev64 pwritev2 pwritev64v2;
    |a| (Sync, a[0]) => fsync fdatasync sync_file_range;
    |a| (Other, a[0]) => ftruncate ftruncate64 fallocate fallocate64
        posix_fallocate posix_fallocate64;
}
replacements! { STREAM_TRANSFERS, on_stream: |_| Read => _IO_file_read; |_| Write => _IO_file_write; }
export! { copy:
    |a| [a[1], a[0]] => sendfile sendfile64;
    |a| [a[0], a[2]] => copy_file_range splice;
}

export! { open_descriptor:
    |a| [HERE, a[0]] => open open64 __open_2 __open64_2 creat creat64
        mkstemp mkstemp64 mkostemp mkostemp64;
    |a| [a[0], a[1]] => openat openat64 __openat_2 __openat64_2;
}
export! { open_stream: |_| None => fopen fopen64; |a| Some(a[2]) => freopen freopen64; }
export! { open_directory: |_| () => opendir; }
export! { on_path:
    |a| [HERE, a[0]] => unlink mkdir rename truncate truncate64;
    |a| [a[0], a[1]] => unlinkat mkdirat renameat;
}

export! { close_descriptor: |a| a[0] => close; }
export! { close_by: |_| directory_descriptor as Field => closedir; }
replacements! { STREAM_CLOSES, close_by: |_| descriptor_of as Field => _IO_file_close _IO_proc_close; }
export! { close_many: |_| false => close_range; |_| true => closefrom; }
export! { replace_standard_streams: |_| () => daemon; }
export! { duplicate:
    |_| true => dup dup2 dup3;
    |a| matches!(a[1] as c_int, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => fcntl fcntl64;
}
// A raw system call may have closed the file that had the same number before.
export! { create:
    |_| None => socket accept accept4 eventfd;
    |a| Some(a[0]) => pipe pipe2;
    |a| Some(a[3]) => socketpair;
}

pub fn redirect_stdio() {
    hprun_wrappers::redirect_stdio(STREAM_TRANSFERS);
    hprun_wrappers::redirect_stdio(STREAM_CLOSES);
}

/// Reads the descriptor of a stream or a directory.
type Field = unsafe fn(usize) -> usize;

/// The `_fileno` of glibc's `FILE`.
unsafe fn descriptor_of(stream: usize) -> usize {
    // SAFETY: the stream is whole, and libc is about to read the same field.
    unsafe { *((stream + 112) as *const c_int) as usize }
}

unsafe fn directory_descriptor(directory: usize) -> usize {
    match directory {
        0 => usize::MAX,
        // SAFETY: it is an open directory stream.
        _ => unsafe { libc::dirfd(directory as *mut libc::DIR) as usize },
    }
}

/// The file that a call has just used, if the kernel has shown that its path can be read.
///
/// # Safety
/// `path` is what that call was given.
pub unsafe fn file_at([directory, path]: [usize; 2], has_failed: bool) -> Option<&'static File> {
    use libc::{EACCES, EEXIST, EISDIR, ELOOP, ENOENT, ENOTDIR, EROFS};
    let was_read = || [ENOENT, EACCES, EEXIST, EISDIR, ELOOP, ENOTDIR, EROFS].contains(&errno());
    if !runtime::is_measured() || has_failed && !was_read() {
        return None;
    }
    // SAFETY: it is null, or a C string.
    match (path != 0).then(|| unsafe { core::ffi::CStr::from_ptr(path as *const _) }.to_bytes()) {
        None | Some(b"") => file_of(directory),
        Some(path) => files::at(directory, path),
    }
}

pub fn is_failure(result: usize) -> bool {
    (result as c_int) < 0
}

#[inline(always)]
unsafe fn on_descriptor(
    next: Function,
    arguments: Arguments,
    (operation, descriptor): (Operation, usize),
) -> usize {
    // SAFETY: see the top.
    unsafe { timed(next, arguments) }.count(operation, file_of(descriptor))
}

#[inline(always)]
unsafe fn on_stream(next: Function, arguments: Arguments, operation: Operation) -> usize {
    // SAFETY: see the top.
    unsafe { on_descriptor(next, arguments, (operation, descriptor_of(arguments[0]))) }
}

/// The two files share the time.
unsafe fn copy(next: Function, arguments: Arguments, [from, to]: [usize; 2]) -> usize {
    // SAFETY: see the top.
    let Outcome { result, ns } = unsafe { timed(next, arguments) };
    let half = Outcome { result, ns: ns / 2 };
    half.count(Read, file_of(from));
    half.count(Write, file_of(to))
}

unsafe fn on_path(next: Function, arguments: Arguments, path: [usize; 2]) -> usize {
    // SAFETY: see the top.
    unsafe {
        let outcome = timed(next, arguments);
        outcome.count(Other, file_at(path, is_failure(outcome.result)))
    }
}

/// `descriptor` is negative if it failed.
unsafe fn count_open(outcome: Outcome, path: [usize; 2], descriptor: usize) -> usize {
    // SAFETY: the path is the call's own.
    let named = unsafe { file_at(path, is_failure(descriptor)) };
    let file = named.and_then(|file| descriptors::open(descriptor, file));
    outcome.count(Open, file.or(named))
}

unsafe fn open_descriptor(next: Function, arguments: Arguments, path: [usize; 2]) -> usize {
    // SAFETY: see the top.
    unsafe {
        let outcome = timed(next, arguments);
        count_open(outcome, path, outcome.result)
    }
}

unsafe fn open_directory(next: Function, arguments: Arguments, (): ()) -> usize {
    // SAFETY: see the top.
    unsafe {
        let outcome = timed(next, arguments);
        count_open(
            outcome,
            [HERE, arguments[0]],
            directory_descriptor(outcome.result),
        )
    }
}

unsafe fn open_stream(next: Function, arguments: Arguments, old: Option<usize>) -> usize {
    // SAFETY: see the top. A result that is not null is a stream.
    unsafe {
        let old = old.map(|stream| descriptor_of(stream));
        let outcome = timed(next, arguments);
        let descriptor = match outcome.result {
            0 => usize::MAX,
            stream => descriptor_of(stream),
        };
        // With no path, `freopen` opens the same file again.
        if arguments[0] == 0 && outcome.result != 0 {
            return outcome.count(Open, file_of(descriptor));
        }
        old.inspect(|old| descriptors::set(*old, None));
        count_open(outcome, [HERE, arguments[0]], descriptor)
    }
}

unsafe fn close_descriptor(next: Function, arguments: Arguments, descriptor: usize) -> usize {
    let file = descriptors::known(descriptor);
    // First, since another thread may get the number as soon as it is free.
    descriptors::set(descriptor, None);
    // SAFETY: see the top.
    unsafe { timed(next, arguments) }.count(Other, file)
}

unsafe fn close_by(next: Function, arguments: Arguments, descriptor: Field) -> usize {
    // SAFETY: see the top.
    unsafe { close_descriptor(next, arguments, descriptor(arguments[0])) }
}

unsafe fn close_many(next: Function, [a, b, c, d, e, f]: Arguments, must_work: bool) -> usize {
    descriptors::forget_from(a);
    let errno_before = errno();
    set_errno(0);
    // SAFETY: see the top.
    let result = unsafe { next(a, b, c, d, e, f) };
    // A program has probed for `closefrom` in a libc that lacks it, and cannot be told.
    if must_work && result == usize::MAX && errno() == libc::ENOSYS {
        // SAFETY: the program has given these descriptors up.
        unsafe {
            for descriptor in a as c_int..libc::sysconf(libc::_SC_OPEN_MAX) as c_int {
                libc::close(descriptor);
            }
        }
    }
    if errno() == 0 {
        set_errno(errno_before);
    }
    result
}

unsafe fn replace_standard_streams(next: Function, [a, b, c, d, e, f]: Arguments, (): ()) -> usize {
    // SAFETY: see the top.
    let result = unsafe { next(a, b, c, d, e, f) };
    (0..=2).for_each(|descriptor| descriptors::set(descriptor, None));
    result
}

unsafe fn duplicate(next: Function, [a, b, c, d, e, f]: Arguments, is_copy: bool) -> usize {
    // SAFETY: see the top.
    let result = unsafe { next(a, b, c, d, e, f) };
    if is_copy {
        descriptors::set(result, descriptors::known(a));
    }
    result
}

unsafe fn create(next: Function, [a, b, c, d, e, f]: Arguments, pair: Option<usize>) -> usize {
    // SAFETY: see the top.
    let result = unsafe { next(a, b, c, d, e, f) };
    match pair {
        None => descriptors::set(result, None),
        Some(_) if is_failure(result) => {}
        // SAFETY: the kernel has just written both.
        Some(pair) => unsafe { *(pair as *const [c_int; 2]) }
            .into_iter()
            .for_each(|descriptor| descriptors::set(descriptor as usize, None)),
    }
    result
}
