//! The profile's figures against programs whose answers are known, and against a real MPI code.

use std::process::Command;

use crate::support::*;

tests![
    three_paths_to_one_leaf,
    three_paths_to_a_leaf_that_reads,
    three_paths_on_the_posix_timer,
    three_paths_to_a_leaf_that_reads_on_the_posix_timer,
    system_time_is_split_from_user_time_within_a_tick,
    lammps_on_two_ranks,
];

fn hprun_without_perf_event(scratch: &Scratch) -> Command {
    let mut command = scratch.command(Fixture::new("deny_perf_event.c").build());
    command.arg(hprun_path());
    command
}

/// Runs at the default rate, as a user who is not root.
fn check_three_paths(scratch: &Scratch, mut hprun: Command, activity: &str) -> Folded {
    let program = Fixture::new("accuracy/three_paths.c").build();
    hprun.arg(program).args([activity, "2"]).unprivileged();
    let outcome = hprun.run().success();

    let folded = scratch.profile().folded();
    folded.assert_share("main;half;leaf", 50.0, 3.0);
    folded.assert_share("main;three_tenths;leaf", 30.0, 3.0);
    folded.assert_share("main;fifth;leaf", 20.0, 3.0);
    let cpu_time_us = outcome.cpu_time.as_micros() as f64;
    let error = folded.total() as f64 / cpu_time_us - 1.0;
    assert!(error.abs() <= 0.05, "{cpu_time_us} µs showed as\n{folded}");
    folded
}

fn assert_time_is_in_read(folded: &Folded) {
    let in_read = folded.value_where(|frames| frames.last().unwrap().ends_with("read"));
    assert!(in_read * 100 >= folded.total() * 90, "{folded}");
}

fn three_paths_to_one_leaf() {
    let scratch = Scratch::new();
    let folded = check_three_paths(&scratch, scratch.hprun(), "compute");
    let in_leaf = folded.self_value("leaf");
    assert!(in_leaf * 100 >= folded.total() * 90, "{folded}");
}

fn three_paths_to_a_leaf_that_reads() {
    let scratch = Scratch::new();
    assert_time_is_in_read(&check_three_paths(&scratch, scratch.hprun(), "read"));
}

fn three_paths_on_the_posix_timer() {
    let scratch = Scratch::new();
    check_three_paths(&scratch, hprun_without_perf_event(&scratch), "compute");
    let info = scratch.profile().hpprof(&["info"]);
    assert!(info.stdout.contains("POSIX"), "{info}");
}

fn three_paths_to_a_leaf_that_reads_on_the_posix_timer() {
    let scratch = Scratch::new();
    let hprun = hprun_without_perf_event(&scratch);
    assert_time_is_in_read(&check_three_paths(&scratch, hprun, "read"));
}

fn system_time_is_split_from_user_time_within_a_tick() {
    let scratch = Scratch::new();
    let program = Fixture::new("accuracy/compute_and_read.c").build();
    let mut hprun = scratch.hprun();
    hprun.args(["-e", "CPUTIME@f1000"]).arg(program);
    let stolen_before = stolen_seconds();
    let outcome = hprun.unprivileged().run().success();
    // As the manual says, what a hypervisor takes from user code can hide system time. That code
    // has half of the program's 3 s.
    let stolen_points = 100.0 * (stolen_seconds() - stolen_before) / 2.0 / 3.0;

    // The kernel's ticks are the samples here: 300 of them at HZ=100 have a deviation of 3 points.
    let true_share = outcome.stdout.trim().parse().unwrap();
    let folded = scratch.profile().folded();
    folded.assert_share("main;load", true_share, 10.0 + stolen_points);
}

fn stolen_seconds() -> f64 {
    let counters = std::fs::read_to_string("/proc/stat").unwrap();
    let hundredths = counters.split_whitespace().nth(8).unwrap();
    hundredths.parse::<f64>().unwrap() / 100.0
}

fn lammps_on_two_ranks() {
    let scratch = Scratch::new();
    let input = require("/usr/share/lammps/examples/melt/in.melt");
    let run = |prefix: &[&str]| {
        let mut mpiexec = Mpi::Open.mpiexec(&scratch);
        mpiexec.args(["-n", "2"]).args(prefix).arg(require("lmp"));
        // Or a rank would spin for as long as other tests keep its partner off the processor.
        mpiexec.env("OMPI_MCA_mpi_yield_when_idle", "1");
        mpiexec.arg("-in").arg(&input).run().success()
    };
    let bare = run(&[]);
    let measured = run(&[hprun_path().to_str().unwrap(), "-e", "CPUTIME"]);

    assert!(bare.stdout.contains("Total # of neighbors"), "{bare}");
    assert_eq!(without_timings(&measured), without_timings(&bare));
    let ours = measured.stderr.lines().filter(|l| l.starts_with("hprun"));
    assert_eq!(ours.count(), 1, "{measured}");

    let profile = scratch.profile();
    let info = profile.info();
    assert_eq!(info.ranks(), [0, 1]);
    let folded = profile.folded();
    assert!(info.partial_samples() * 100 <= info.samples(), "{folded}");
    for rank in ["0", "1"] {
        let folded = profile.folded_with(&["--ranks", rank]);
        let hottest = hottest_function_outside_mpi(&folded);
        assert!(hottest.ends_with("PairLJCut::compute"), "{folded}");
    }
}

fn without_timings(outcome: &Outcome) -> Vec<&str> {
    let marks = ["CPU", "Loop time", "Performance:", " | ", "wall time"];
    let is_timing = |line: &str| marks.iter().any(|mark| line.contains(mark));
    outcome.stdout.lines().filter(|l| !is_timing(l)).collect()
}

/// How long a rank waits in MPI depends on what else the machine is doing.
fn hottest_function_outside_mpi(folded: &Folded) -> &str {
    let in_mpi = |frames: &[String]| frames.iter().any(|frame| frame.contains("MPI_"));
    let outside = folded.stacks.iter().filter(|(frames, _)| !in_mpi(frames));
    let leaves = outside.map(|(frames, _)| frames.last().unwrap());
    leaves.max_by_key(|leaf| folded.self_value(leaf)).unwrap()
}
