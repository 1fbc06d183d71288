//! `libhprun-mpi.so`: counts MPI calls, their bytes and their peers, under any MPI that it knows.
//!
//! It exports no MPI name. Instead it points each module's imports at [`entries`], from which every
//! call in the table of [`functions`] comes to [`intercept`].
//!
//! It never communicates, and asks MPI only about a handle that is known to be valid: one that a
//! successful call has just used, or one that it has seen made and not yet freed. It holds no lock
//! while MPI runs.

#![no_std]

#[macro_use]
extern crate hprun_wrappers;

/// Warns the user, once for each place that says so.
macro_rules! note {
    ($text:literal) => {{
        static IS_SAID: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
        if !IS_SAID.swap(true, core::sync::atomic::Ordering::Relaxed) {
            hprun_wrappers::runtime::note($text);
        }
    }};
}

mod call;
mod communicators;
mod counts;
mod datatypes;
mod entries;
mod functions;
mod intercept;
mod library;
mod requests;
mod shared;
mod stubs;
mod thread;
mod volume;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::Importer;
use hprun_wrappers::runtime::{self, Moment};

/// The runtime calls this first of all, since another library's constructor may start MPI.
#[unsafe(no_mangle)]
extern "C" fn hprun_module_loaded(importer: Importer) {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        runtime::watch(follow_profile);
    }
    entries::redirect(importer);
}

extern "C" fn follow_profile(moment: Moment) {
    match moment {
        Moment::Begin => counts::declare(),
        Moment::Fork => {
            // SAFETY: this is the only thread of a fork's child.
            unsafe { shared::reset_after_fork() };
            thread::own().reset_after_fork();
        }
        Moment::End => {}
    }
}
