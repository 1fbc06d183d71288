//! Language runtimes. They run as this user, for whom they may have been installed.

use super::driver::{Hazard, Measured};
use crate::support::*;

tests![
    java,
    node,
    go_with_cgo,
    go_as_a_library,
    python_with_multiprocessing,
    rust
];

fn source(name: &str) -> std::path::PathBuf {
    program_source(&format!("hazards/runtimes/{name}"))
}

#[track_caller]
fn assert_mostly_measured(measured: &Measured) {
    let folded = measured.scratch.profile().folded();
    let sampled_us = folded.total() - folded.value("[unsampled]");
    let cpu_time_us = measured.outcome.cpu_time.as_micros() as u64;
    assert!(sampled_us > cpu_time_us / 2, "{cpu_time_us} µs:\n{folded}");
}

fn java() {
    let classes = Scratch::new();
    let mut javac = classes.command(require("javac"));
    javac.args(["-d", "."]).arg(source("Threads.java"));
    javac.run().success();
    let hazard = Hazard::new(require("java")).args(["-Xmx64m", "-cp"]);
    let hazard = hazard.args([classes.path()]).args(["Threads"]);
    assert_mostly_measured(&hazard.run_as_this_user().check());
}

fn node() {
    let hazard = Hazard::new(require("node")).args([source("workers.js")]);
    assert_mostly_measured(&hazard.run_as_this_user().check_unharmed());
}

fn go_with_cgo() {
    let program = Fixture::new("hazards/runtimes/cgo.go").build();
    let measured = Hazard::new(program).check_unharmed();
    assert_mostly_measured(&measured);
    let folded = measured.scratch.profile().folded();
    assert!(folded.seconds("work_in_c") > 0.025, "{folded}");
    assert!(folded.seconds("main.spinForEver") > 0.0, "{folded}");
    let report = measured.scratch.profile().hpprof(&["report"]).stdout;
    assert!(!report.contains("Killed or crashed"), "{report}");
}

fn go_as_a_library() {
    let library = Fixture::new("hazards/runtimes/library.go").named("library.so");
    let library = library.env("GOFLAGS", "-buildmode=c-shared").build();
    Hazard::in_c("runtimes/go_host").args([library]).check();
}

fn python_with_multiprocessing() {
    let hazard = Hazard::new(require("/usr/bin/python3")).args(["-B"]);
    let measured = hazard.args([source("pools.py")]).run_as_this_user().check();
    assert_mostly_measured(&measured);
    let processes = measured.scratch.profile().info().processes;
    let busy = |process: &&Process| process.threads.iter().any(|thread| thread.samples > 0);
    assert!(processes.iter().filter(busy).count() >= 4, "{processes:?}");
}

fn rust() {
    let program = Fixture::new("hazards/runtimes/overflow.rs").build();
    let hazard = Hazard::new(program).under(["prlimit", "--core=0", "--stack=8388608"]);
    let outcome = hazard.killed_by(libc::SIGABRT).check().outcome;
    assert!(outcome.stderr.contains("overflowed its stack"), "{outcome}");
}
