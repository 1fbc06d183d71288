//! Which file each descriptor is. One that we did not see opened is asked about at its first use, so
//! the table needs only to hear of every close.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use hprun_wrappers::runtime;
use rustix::fd::BorrowedFd;
use rustix::fs::FileType;

use crate::files::{self, File, OTHER_DESCRIPTORS, PIPES, SOCKETS};
use crate::name::Name;

/// A higher descriptor is asked about at every use.
const COUNT: usize = 1 << 16;

static FILES: [AtomicPtr<File>; COUNT] = [const { AtomicPtr::new(ptr::null_mut()) }; COUNT];
/// No entry from here on has been set.
static END: AtomicUsize = AtomicUsize::new(0);

/// A descriptor is an `int`, so the rest of its register is arbitrary.
#[inline(always)]
fn entry(descriptor: usize) -> Option<&'static AtomicPtr<File>> {
    FILES.get(descriptor as u32 as usize)
}

#[inline(always)]
pub fn known(descriptor: usize) -> Option<&'static File> {
    // SAFETY: it is null, or a file, which lasts for good.
    unsafe { entry(descriptor)?.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn file_of(descriptor: usize) -> Option<&'static File> {
    known(descriptor).or_else(|| runtime::is_active().then(|| identify(descriptor))?)
}

/// The child of a vfork shares the table but not the descriptors, and so leaves it alone.
pub fn set(descriptor: usize, file: Option<&'static File>) {
    let new = file.map_or(ptr::null(), ptr::from_ref).cast_mut();
    let changed = entry(descriptor).filter(|entry| entry.load(Relaxed) != new);
    if let Some(entry) = changed.filter(|_| crate::vfork::is_measured_and_no_child()) {
        let end = descriptor as u32 as usize + 1;
        if end > END.load(Relaxed) {
            END.fetch_max(end, Relaxed);
        }
        entry.store(new, Release);
    }
}

pub fn forget_from(first: usize) {
    (first as u32 as usize..END.load(Relaxed)).for_each(|descriptor| set(descriptor, None));
}

/// For a descriptor that has been opened by this file's name. Returns what it really is.
pub fn open(descriptor: usize, named: &'static File) -> Option<&'static File> {
    if !named.is_plain.load(Relaxed) {
        if named.is_link_to_descriptor() || not_a_file(borrow(descriptor)?)?.is_some() {
            return identify(descriptor);
        }
        named.is_plain.store(true, Relaxed);
    }
    set(descriptor, Some(named));
    Some(named)
}

fn borrow(descriptor: usize) -> Option<BorrowedFd<'static>> {
    let descriptor = descriptor as libc::c_int;
    // SAFETY: the number goes only to system calls, which refuse it if it is closed.
    (descriptor >= 0 && runtime::is_measured())
        .then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// `None` if it is not open.
fn not_a_file(descriptor: BorrowedFd) -> Option<Option<&'static File>> {
    Some(
        match FileType::from_raw_mode(rustix::fs::fstat(descriptor).ok()?.st_mode) {
            FileType::Fifo => Some(&PIPES),
            FileType::Socket => Some(&SOCKETS),
            _ => None,
        },
    )
}

#[cold]
#[inline(never)]
fn identify(descriptor: usize) -> Option<&'static File> {
    let file = not_a_file(borrow(descriptor)?)?.unwrap_or_else(|| {
        let mut name = Name::new();
        match name.read_link_of(descriptor as u32) {
            Some(()) => files::named(&name),
            None => &OTHER_DESCRIPTORS,
        }
    });
    set(descriptor, Some(file));
    Some(file)
}
