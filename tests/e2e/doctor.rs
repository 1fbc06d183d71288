//! `hprun --doctor`.

use std::fs;

use crate::support::*;

tests![
    a_healthy_machine_passes_and_nothing_is_left_behind,
    a_folder_that_cannot_be_written_fails_with_its_fix,
    a_preload_that_breaks_sampling_is_found_out,
    the_launcher_is_named,
];

#[track_caller]
fn line<'a>(outcome: &'a Outcome, subject: &str) -> &'a str {
    let is_about = |line: &&str| line.get(6..).is_some_and(|rest| rest.starts_with(subject));
    let line = outcome.stdout.lines().find(is_about);
    line.unwrap_or_else(|| panic!("nothing about {subject} in {outcome}"))
}

fn a_healthy_machine_passes_and_nothing_is_left_behind() {
    let scratch = Scratch::new();
    let outcome = scratch
        .hprun()
        .unprivileged()
        .arg("--doctor")
        .run()
        .success();
    for subject in [
        "kernel",
        "glibc",
        "output file system",
        "CPUTIME",
        "REALTIME",
        "hpprof",
    ] {
        assert!(line(&outcome, subject).starts_with("ok"), "{outcome}");
    }
    for subject in [
        "perf_event_paranoid",
        "hardware counters",
        "timer",
        "ptrace scope",
        "auditors",
    ] {
        assert!(!line(&outcome, subject).starts_with("FAIL"), "{outcome}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

fn a_folder_that_cannot_be_written_fails_with_its_fix() {
    let mut hprun = Scratch::new().hprun();
    hprun
        .current_dir("/")
        .unprivileged()
        .env("LD_PRELOAD", "/nowhere/libgone.so");
    let outcome = hprun.arg("--doctor").run().exits_with(1);
    assert!(line(&outcome, "output file system").starts_with("FAIL"));
    assert!(
        outcome
            .stdout
            .contains("fix: choose another directory with -o")
    );
    assert!(line(&outcome, "other preloads").contains("libgone.so does not exist"));
}

fn a_preload_that_breaks_sampling_is_found_out() {
    let scratch = Scratch::new();
    let library = Fixture::new("doctor/deafen.c").shared_library().build();
    let mut hprun = scratch.hprun();
    let outcome = hprun
        .env("LD_PRELOAD", library)
        .arg("--doctor")
        .run()
        .exits_with(1);
    assert!(line(&outcome, "CPUTIME").starts_with("FAIL"), "{outcome}");
    assert!(line(&outcome, "other preloads").contains("libdeafen.so"));
    assert_eq!(scratch.profiles().len(), 1, "the evidence is kept");
}

fn the_launcher_is_named() {
    let scratch = Scratch::new();
    let mut mpiexec = Mpi::Open.mpiexec(&scratch);
    mpiexec.args(["-n", "1"]).arg(hprun_path()).arg("--doctor");
    let outcome = mpiexec.run().success();
    assert!(
        line(&outcome, "launcher").contains("Open MPI, rank 0 of 1"),
        "{outcome}"
    );
}
