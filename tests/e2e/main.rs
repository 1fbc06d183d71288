//! End-to-end tests: one module for each topic, with its programs in `tests/programs/TOPIC`.

// `inventory::submit!` names a `target_os` that some compilers do not know.
#![allow(unexpected_cfgs)]

#[macro_use]
#[allow(dead_code, unused_imports)]
mod support;

mod accounting;
mod accuracy;
mod always_on;
mod attach;
mod control;
mod counters;
mod damaged_profiles;
mod debugging;
mod doctor;
mod events;
mod exports;
mod harness;
mod hazards;
mod html;
mod install;
mod io;
mod launcher;
mod loop_suite;
mod memory;
mod merge;
mod modules;
mod mpi;
mod mpi_calls;
mod nfs;
mod openmp;
mod python;
mod ranks;
mod realtime;
mod released;
mod reports;
mod signal_safety;
mod stacks;
mod status;
mod storage;
mod trace;
mod tutorial;

fn main() -> std::process::ExitCode {
    support::run_tests()
}
