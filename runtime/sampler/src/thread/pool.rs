//! Every `Thread` there has been. They are reused and never unmapped whole, so memory follows the
//! most threads that were alive at once.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use super::{Thread, allowance};
use crate::sys;

static ALL: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
static COUNT: AtomicU64 = AtomicU64::new(0);
static FREE: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
/// With one taker at a time, the head of `FREE` cannot leave and come back unnoticed.
static IS_TAKING: AtomicBool = AtomicBool::new(false);

#[repr(C)]
pub(super) struct Links {
    next: AtomicPtr<Thread>,
    next_free: AtomicPtr<Thread>,
}

fn follow(link: *mut Thread) -> Option<&'static Thread> {
    // SAFETY: a link is null or points to a `Thread`, which is never unmapped.
    unsafe { link.as_ref() }
}

fn push(list: &AtomicPtr<Thread>, thread: &'static Thread, link: &AtomicPtr<Thread>) {
    let _ = list.fetch_update(Release, Relaxed, |head| {
        link.store(head, Relaxed);
        Some(ptr::from_ref(thread).cast_mut())
    });
}

pub(super) fn all() -> impl Iterator<Item = &'static Thread> {
    let next = |thread: &&Thread| follow(thread.links.next.load(Acquire));
    core::iter::successors(follow(ALL.load(Acquire)), next)
}

pub(super) fn take() -> Option<&'static Thread> {
    take_free().or_else(|| {
        if !allowance::allows(COUNT.load(Relaxed) + 1, size_of::<Thread>() as u64) {
            return None;
        }
        // SAFETY: the pages are new, and all-zero bytes are a valid `Thread`.
        let thread: &Thread = unsafe { sys::map_sparse(size_of::<Thread>())?.cast().as_ref() };
        COUNT.fetch_add(1, Relaxed);
        thread.signal_stack_guard.install();
        thread.work_stack_guard.install();
        push(&ALL, thread, &thread.links.next);
        Some(thread)
    })
}

pub(super) fn take_free() -> Option<&'static Thread> {
    if IS_TAKING.swap(true, Acquire) {
        return None;
    }
    let next = |head| Some(follow(head)?.links.next_free.load(Relaxed));
    let taken = FREE.fetch_update(Acquire, Acquire, next);
    IS_TAKING.store(false, Release);
    follow(taken.ok()?)
}

pub(super) fn give_back(thread: &'static Thread) {
    push(&FREE, thread, &thread.links.next_free);
}

/// Forgets which are free, and any taker that a fork left behind.
pub(super) fn reset_after_fork() {
    FREE.store(ptr::null_mut(), Relaxed);
    IS_TAKING.store(false, Relaxed);
}
