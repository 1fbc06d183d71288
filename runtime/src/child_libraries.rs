//! Where a program that is about to be run finds our libraries.
//!
//! A cleaner of `/tmp` may remove them in mid-job, and a new root or mount namespace may hide them.
//! Each process therefore keeps their files mapped, and can put copies in the job's directory.

use core::ffi::CStr;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use hprun_sampler::{Text, sys};
use hprun_settings::{LIBRARIES, PRELOAD_SEPARATORS, base_name, preload_entries};
use rustix::fs::{Access, Mode, OFlags, StatVfsMountFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use crate::job::Job;

/// Shorter than the longest path, for a small stack.
pub type ShortPath = Text<1024>;
type Copies = Text<{ 1024 * LIBRARIES.len() }>;

/// The contents of each of `Job::libraries`.
static FILES: [(AtomicPtr<u8>, AtomicUsize); LIBRARIES.len()] =
    [const { (AtomicPtr::new(ptr::null_mut()), AtomicUsize::new(0)) }; LIBRARIES.len()];
/// The paths of the copies, between colons.
static COPIES: AtomicPtr<Copies> = AtomicPtr::new(ptr::null_mut());

pub fn keep_mapped(job: &Job) {
    for (library, (start, length)) in job.libraries().zip(&FILES) {
        let path = ShortPath::of(library, format_args!(""));
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let _ = rustix::fs::open(path.as_c_str(), flags, Mode::empty()).and_then(|file| {
            let (bytes, anywhere) = (rustix::fs::fstat(&file)?.st_size as usize, ptr::null_mut());
            // SAFETY: the kernel picks an unused address.
            let pages =
                unsafe { mm::mmap(anywhere, bytes, ProtFlags::READ, MapFlags::PRIVATE, file, 0)? };
            length.store(bytes, Relaxed);
            start.store(pages.cast(), Release);
            Ok(())
        });
    }
}

/// A list as in LD_PRELOAD, of which only our libraries count.
pub fn find(job: &'static Job) -> Option<&'static [u8]> {
    match job.libraries().all(is_readable) {
        true => Some(job.preload),
        false => copies(job),
    }
}

#[inline(never)]
fn is_readable(library: &[u8]) -> bool {
    let path = ShortPath::of(library, format_args!(""));
    library.len() > path.as_bytes().len()
        || rustix::fs::access(path.as_c_str(), Access::READ_OK).is_ok()
}

#[cold]
#[inline(never)]
fn copies(job: &Job) -> Option<&'static [u8]> {
    let folder = job.settings.folder;
    if folder.len() > 900
        || folder
            .iter()
            .any(|it| PRELOAD_SEPARATORS.contains(it) || *it == b'$')
    {
        return None;
    }
    if COPIES.load(Acquire).is_null() {
        let mut place = sys::map_zeroed(size_of::<Copies>())?.cast::<Copies>();
        // SAFETY: the pages are new, and zeros are an empty text.
        let list = unsafe { place.as_mut() };
        for library in job.libraries() {
            [folder, b"/", base_name(library), b":"]
                .iter()
                .for_each(|part| list.push(part));
        }
        COPIES.store(list, Release);
    }
    // SAFETY: it is whole, and never changed or unmapped.
    let list = unsafe { &*COPIES.load(Acquire) }.as_bytes();
    for (copy, (start, length)) in preload_entries(list).zip(&FILES) {
        let start = NonNull::new(start.load(Acquire))?;
        // SAFETY: `keep_mapped` mapped so much, for good.
        let contents =
            unsafe { NonNull::slice_from_raw_parts(start, length.load(Relaxed)).as_ref() };
        let path = ShortPath::of(copy, format_args!(""));
        if rustix::fs::access(path.as_c_str(), Access::EXISTS).is_err() {
            write(&path, contents);
        }
        is_fit(path.as_c_str(), contents.len()).then_some(())?;
    }
    Some(list)
}

/// The file appears whole, however many processes write it at once.
fn write(path: &ShortPath, contents: &[u8]) -> Option<()> {
    // A write past this limit raises SIGXFSZ.
    getrlimit(Resource::Fsize)
        .current
        .is_none_or(|it| it >= contents.len() as u64)
        .then_some(())?;
    let unique = format_args!(".{}-{}", sys::tid(), sys::monotonic_ns());
    let draft = ShortPath::of(path.as_bytes(), unique);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::open(draft.as_c_str(), flags, Mode::from_raw_mode(0o755)).ok()?;
    let is_whole = rustix::io::write(file, contents) == Ok(contents.len());
    // On NFS, replacing a file would pull it from under the nodes that have it mapped.
    let linked = is_whole.then(|| rustix::fs::link(draft.as_c_str(), path.as_c_str()));
    let _ = rustix::fs::unlink(draft.as_c_str());
    linked?.ok()
}

/// Whoever can write it can run code in the user's programs.
fn is_fit(path: &CStr, bytes: usize) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let is_own = |it: rustix::fs::Stat| {
        it.st_uid == user && it.st_mode & 0o022 == 0 && it.st_size == bytes as i64
    };
    rustix::fs::lstat(path).is_ok_and(is_own)
        && rustix::fs::statvfs(path).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
