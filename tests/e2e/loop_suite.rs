//! Runs `loop-suite` as a user does, and shows that its checks can fail.

use std::process::Command;
use std::time::Duration;

use crate::support::*;

tests![
    programs_without_mpi,
    open_mpi,
    mpich,
    intel_mpi_with_perhost,
    a_missing_compiler_is_reported_as_skipped,
    wrong_profiles_fail,
];

fn make(scratch: &Scratch, programs: &str) -> Command {
    let mut make = scratch.command(require("make"));
    make.arg("-C").arg(repository().join("loop-suite"));
    make.env("BUILD", scratch.path()).env("PROGRAMS", programs);
    make.env("HPRUN", hprun_path()).env("HPPROF", hpprof_path());
    make
}

#[track_caller]
fn assert_all_pass(make: &mut Command) {
    let outcome = make.run_within(Duration::from_secs(600)).success();
    assert!(outcome.stdout.contains(" 0 failed, 0 skipped"), "{outcome}");
}

fn programs_without_mpi() {
    require("gfortran");
    require("g++");
    let programs = "serial threads openmp openmp-tasks fork fork-exec script fortran cxx";
    assert_all_pass(&mut make(&Scratch::new(), programs));
}

fn check_mpi(mpi: Mpi, options: &str, variables: &[&str]) {
    let scratch = Scratch::new();
    let mpiexec = format!("{} {options}", mpi.mpiexec_path().display());
    let mut make = make(&scratch, "mpi");
    make.env("MPICC", mpi.mpicc_path()).env("MPIEXEC", mpiexec);
    assert_all_pass(make.envs(mpi.environment()).args(variables));
}

fn open_mpi() {
    check_mpi(Mpi::Open, "-n 2", &["EVENTS=CPUTIME", "TRACE=no"]);
}

fn mpich() {
    check_mpi(Mpi::Mpich, "-n 2", &["EVENTS=CPUTIME", "TRACE=no"]);
}

fn intel_mpi_with_perhost() {
    check_mpi(Mpi::Intel, "-perhost 2 -n 2", &[]);
}

fn a_missing_compiler_is_reported_as_skipped() {
    let scratch = Scratch::new();
    let outcome = make(&scratch, "mpi").arg("MPICC=no-mpicc").run().success();
    let summary = "0 passed, 0 failed, 1 skipped";
    assert!(outcome.stdout.contains(summary), "{outcome}");
}

fn wrong_profiles_fail() {
    let scratch = Scratch::new();
    let expected = "seconds 0.3 main;a\nseconds 0.1 main;b\nthreads 2\nranks 2\n";
    let check = |info: &str, folded: &str| {
        let mut awk = scratch.command("awk");
        awk.args(["-v", "event=CPUTIME", "-f"]);
        awk.arg(repository().join("loop-suite/check.awk"));
        awk.arg(scratch.write("stdout", expected));
        awk.arg(scratch.write("info", info));
        awk.arg(scratch.write("folded", folded)).run()
    };
    let info = r#"{"processes": [{"rank": 0, "threads": [{"tid": 7, "samples": 300}]},
                                 {"rank": 1, "threads": [{"tid": 8, "samples": 100}]}]}"#;
    let folded = "main;a 300000\nmain;b 100000\n";
    check(info, folded).success();

    for (info, folded, complaint) in [
        (info, "main;a 200000\nmain;b 200000\n", "main;a has 50%"),
        (info, "main;a 150000\nmain;b 50000\n", "took 0.200 s"),
        (info, "[partial];main;a 300000\n", "no whole stack"),
        (info, "a;main 300000\nmain;ab 100000\n", "no whole stack"),
        (&info.replace("100", "0"), folded, "1 threads"),
        (&info.replace("1,", "0,"), folded, "1 ranks"),
    ] {
        let outcome = check(info, folded).exits_with(1);
        assert!(outcome.stdout.contains(complaint), "{outcome}");
    }
}
