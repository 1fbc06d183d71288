//! `libhprun-io.so`: counts bytes, calls and time for each file and call path. It is preloaded for IO.
//!
//! A file is a named frame at the end of the call path, so the profile needs no table of its own.

#![no_std]

#[macro_use]
extern crate hprun_wrappers;

mod calls;
mod descriptors;
mod directory;
mod files;
mod kernel;
mod name;
mod stats;
mod tally;
mod vfork;

use hprun_wrappers::runtime::{self, Moment};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    calls::redirect_stdio();
    // Earlier constructors may have closed streams unseen.
    descriptors::forget_from(0);
    runtime::watch(watch);
}

extern "C" fn watch(moment: Moment) {
    match moment {
        Moment::Begin => {
            runtime::declare(&tally::METRICS);
            kernel::begin();
        }
        Moment::Fork => {
            vfork::reset_after_fork();
            // SAFETY: the runtime says that this is the child of a fork.
            unsafe { files::reset_after_fork() };
        }
        Moment::End => kernel::end(),
    }
}

fn errno() -> libc::c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() }
}

fn set_errno(errno: libc::c_int) {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
}
