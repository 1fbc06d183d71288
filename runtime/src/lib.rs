//! `libhprun.so`, which `hprun` preloads. It follows the program's processes and threads, and has
//! `hprun_sampler` measure each.
//!
//! A wrapper may be called wherever the function that it replaces may: in a signal handler, in the
//! child of `vfork`, on a tiny stack, or before our constructor. So nothing here allocates or takes
//! a lock, and `errno` changes only as it would without us.
//!
//! Cancellation and exceptions unwind through the wrappers. Across a call that may do that, they
//! hold nothing that needs dropping.

#![no_std]

// Only the `preload` profile makes the real library. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

#[macro_use]
mod log;
#[macro_use]
mod next;

mod address_sanitizer;
mod allocation;
mod child_environment;
mod child_libraries;
mod child_program;
mod environment;
mod hold;
mod job;
mod loaded;
mod new_modules;
mod openmp;
mod process;
mod profile_file;
mod seccomp_filter;
mod unmeasured;
mod watcher;
mod wrappers;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = process::load;
