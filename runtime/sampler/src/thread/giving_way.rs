//! Returns memory to a program that has run into its limit.

use core::sync::atomic::Ordering::Relaxed;

use super::recorder::Workspace;
use super::sampling::Ending;
use super::{Thread, allowance, pool, unfollowed};
use crate::arch::LARGEST_PAGE_BYTES;
use crate::sys::{self, SignalsBlocked};

impl Thread {
    /// Frees memory until `bytes` can be mapped: that of ended threads, and then that of the newest,
    /// which are measured no further. Returns whether it freed any.
    #[cold]
    pub fn give_way(bytes: u64) -> bool {
        let blocked = SignalsBlocked::begin();
        let stop = |thread: &&Thread| {
            let stopped = thread.with_sampling(&blocked, |it| {
                unfollowed::give_up_thread(it.settle(it.recorder.tid, Ending::Process));
                it.disarm();
                thread.tid.store(0, Relaxed);
            });
            stopped.is_some()
        };
        let mut unused = core::iter::from_fn(pool::take_free).chain(pool::all().filter(stop));
        let mut has_freed = false;
        while allowance::room_bytes().is_some_and(|room| room < bytes)
            && let Some(thread) = unused.next()
        {
            // Its stacks stay, since the thread may be on one.
            thread.has_given_way.store(true, Relaxed);
            let workspace = thread.workspace.get().cast::<u8>();
            let skipped = workspace.align_offset(LARGEST_PAGE_BYTES);
            let whole_pages = (size_of::<Workspace>() - skipped) & !(LARGEST_PAGE_BYTES - 1);
            // SAFETY: it has no `tid` and never goes back to the pool, so nothing uses this again.
            unsafe { sys::unmap(workspace.add(skipped), whole_pages) };
            has_freed = true;
        }
        has_freed
    }
}
