//! `libhprun-memory.so`: says which call paths hold memory. It is preloaded first, for MEMORY.
//!
//! Blocks get no header, and go to whichever allocator comes next. An allocation counts its bytes
//! down in its thread, and a free looks at a filter. Only the few that the [`sampling`] picks reach
//! the [`live_memory`], which keeps the profile's values right at every instant, since a process that
//! runs out of memory gets no warning.

#![no_std]

#[macro_use]
extern crate hprun_wrappers;

mod filter;
mod heap;
mod list;
mod live_memory;
mod mappings;
mod other_allocators;
mod sampling;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::Importer;
use hprun_wrappers::runtime::{self, Moment};

/// The first call comes ahead of every constructor, which may allocate.
#[unsafe(no_mangle)]
extern "C" fn hprun_module_loaded(importer: Importer) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if !HAS_STARTED.swap(true, Relaxed) {
        other_allocators::find();
        runtime::watch(watch);
    }
    other_allocators::redirect(importer);
}

extern "C" fn watch(moment: Moment) {
    match moment {
        Moment::Begin => {
            runtime::declare(&live_memory::METRICS);
            runtime::trace_heap(0);
            sampling::set_period(runtime::period("MEMORY").unwrap_or(0));
            other_allocators::warn_if_built_in();
        }
        Moment::Fork => {
            sampling::set_period(0);
            // SAFETY: the runtime says that this is the child of a fork.
            unsafe { live_memory::reset_after_fork() };
        }
        Moment::End => live_memory::trace(),
    }
}
