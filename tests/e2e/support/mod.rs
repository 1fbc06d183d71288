//! What every end-to-end test uses. A topic's module starts like this:
//!
//! ```ignore
//! use crate::support::*;
//!
//! tests![time_lands_in_the_hot_function];
//!
//! fn time_lands_in_the_hot_function() {
//!     let scratch = Scratch::new();
//!     let program = Fixture::new("topic/hot.c").build();
//!     scratch.hprun().arg(program).run().success();
//!     scratch.profile().folded().assert_share("main;hot", 100.0, 5.0);
//! }
//! ```

#[macro_use]
mod registry;

mod fixture;
mod kernel;
mod mpi;
mod paths;
mod process;
mod profile;
mod scratch;

pub use fixture::Fixture;
pub use kernel::{can_sample, has_harmless_timers, is_guest, require_event, require_guest};
pub use mpi::Mpi;
#[cfg(target_arch = "x86_64")]
pub use paths::intel_openmp;
pub use paths::{
    conda_python, hpprof_path, hprun_path, npm_package, program_source, python_tool, repository,
    require,
};
pub use process::{Outcome, Run, Running, is_root, wait_for, wait_until};
pub use profile::{Folded, Info, Process, Profile, Thread};
pub use registry::{Registration, run_tests, skip, trial};
pub use scratch::Scratch;
