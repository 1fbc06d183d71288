//! `-ds`, and the calls that turn sampling on and off.

use std::path::PathBuf;

use crate::support::*;

tests![
    the_header_works_in_every_kind_of_link,
    a_program_linked_for_hpcrun_works_unchanged,
    waits_are_not_charged_while_sampling_is_off,
    sampling_starts_on_without_the_option,
    fortran_works_with_and_without_its_module,
];

fn include(file: &str) -> PathBuf {
    repository().join("runtime/include").join(file)
}

fn with_header() -> Fixture {
    // As flags, the headers' contents are part of the fixture's identity.
    let program = Fixture::new("control/phases.c")
        .flag("-I")
        .flag(include(""));
    program.flag("-include").flag(include("hprun.h"))
}

/// Runs the program alone and then measured. It prints whether sampling is active after each call.
#[track_caller]
fn measure(program: Fixture, options: &[&str]) -> Folded {
    let (scratch, program) = (Scratch::new(), program.build());
    assert_eq!(
        scratch.command(&program).run().success().stdout.trim(),
        "00"
    );
    let outcome = scratch.hprun().args(options).arg(program).run().success();
    assert_eq!(outcome.stdout.trim(), "10");
    scratch.profile().folded()
}

#[track_caller]
fn assert_only_wanted(folded: &Folded) {
    assert_eq!(
        folded.value("before") + folded.value("after"),
        0,
        "{folded}"
    );
    assert!((folded.total() as f64 / 2e5 - 1.0).abs() < 0.2, "{folded}");
}

const DELAYED: [&str; 3] = ["-ds", "-e", "CPUTIME@1000"];

fn the_header_works_in_every_kind_of_link() {
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        assert_only_wanted(&measure(with_header().flags(flags), &DELAYED));
    }
    let mut strict = Scratch::new().command(require("gcc"));
    strict.current_dir(include("")).args([
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
    ]);
    strict
        .args(["-x", "c", "hpctoolkit.h", "-x", "c++", "hpctoolkit.h"])
        .run()
        .success();
}

fn a_program_linked_for_hpcrun_works_unchanged() {
    let stubs = Fixture::new("control/stubs.c").shared_library().build();
    let program = Fixture::new("control/phases.c")
        .flag("-DLINKED_WITH_STUBS")
        .flag(stubs);
    assert_only_wanted(&measure(program, &DELAYED));
}

fn waits_are_not_charged_while_sampling_is_off() {
    let folded = measure(with_header(), &["-ds", "-e", "REALTIME@1000"]);
    assert_eq!(
        folded.value("before") + folded.value("after"),
        0,
        "{folded}"
    );
    assert!(folded.seconds("wanted") > 0.16, "{folded}");
    assert!(folded.seconds("[unplaced wait]") < 0.1, "{folded}");
}

fn sampling_starts_on_without_the_option() {
    let folded = measure(with_header(), &["-e", "CPUTIME@1000"]);
    assert!(folded.seconds("before") > 0.07, "{folded}");
    assert_eq!(folded.value("after"), 0, "{folded}");
}

fn fortran_works_with_and_without_its_module() {
    let scratch = Scratch::new();
    let mut gfortran = scratch.command(require("gfortran"));
    gfortran.arg("-c").arg(include("hprun.f90")).run().success();
    let program = Fixture::new("control/phases.f90")
        .flag("-I")
        .flag(scratch.path());
    let folded = measure(program.flag(scratch.join("hprun.o")), &DELAYED);
    assert!((folded.total() as f64 / 2e5 - 1.0).abs() < 0.2, "{folded}");
}
