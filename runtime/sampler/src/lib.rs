//! All that runs in the signal handler.
//!
//! The handler interrupts any instruction of the program, inside malloc or the loader as well. So
//! code in this crate:
//!
//! - allocates only by `mmap`, and makes raw system calls, which leave `errno` alone and pass the
//!   hooks of libraries such as UCX and Darshan;
//! - calls nothing in libc beyond the short list that the signal-safety test holds;
//! - takes no lock that the program can hold, and waits for its own only a bounded time;
//! - reads the program's memory only where it has made sure that it can;
//! - runs with every signal blocked, so that no handler can jump out of it.

#![no_std]

mod arch;
pub mod confinement;
pub mod door;
mod local;
mod measurement;
mod memory_trace;
pub mod openmp;
mod pause;
pub mod signal;
mod sources;
mod stack;
pub mod sys;
mod thread;
mod warning;

pub use hprun_profile::{PathText as Path, Text};
pub use local::Local;
pub use measurement::{FILE, Measurement, NewMeasurement};
pub use pause::{is_paused, set_paused};
pub use sources::has_perf_events;
pub use stack::{StackBounds, Unloading, keep_code_names};
pub use thread::{Start, Thread, unfollowed_percent};
pub use warning::{Audience, Problem, await_last_copy, cannot_write, say, warn};
