//! Names of code that a compiler in the process has generated. `names/jit.c` speaks the protocols of
//! Numba and Julia, which `scripts/test-applications` runs themselves.

use std::fs;

use super::{Rows, assert_has, hpprof};
use crate::support::*;

tests![
    each_protocol_s_names_outlast_a_kill_and_a_merge,
    a_forked_child_has_its_parent_s_names,
    a_jitdump_tells_where_a_function_is_defined,
    a_list_that_is_freed_while_it_is_read_does_no_harm,
    a_killed_jit_keeps_its_names_and_takes_no_other_process_s,
    generated_code_with_no_names_is_a_warning,
    the_jvm_s_methods_are_named_with_the_switches_that_the_report_gives,
];

/// The program is stripped, and the files in which it told its names are gone afterwards.
fn run_compiler(way: &str, ending: &str) -> (Scratch, Outcome) {
    let (scratch, program) = (
        Scratch::new(),
        Fixture::new("names/jit.c").flag("-s").build(),
    );
    let mut hprun = scratch.hprun();
    hprun
        .args(["-e", "CPUTIME@f1000", "-o", "run"])
        .arg(program);
    let outcome = hprun.args([way, ending]).run();
    let _ = fs::remove_file(format!("/tmp/perf-{}.map", outcome.pid));
    let _ = fs::remove_file(scratch.join(format!("jit-{}.dump", outcome.pid)));
    (scratch, outcome)
}

#[track_caller]
fn assert_both_are_named(profile: &Profile) {
    let folded = profile.folded();
    folded.assert_share("first", 25.0, 10.0);
    folded.assert_share("second", 75.0, 10.0);
    assert_eq!(folded.value("[generated code]"), 0, "{folded}");
}

fn each_protocol_s_names_outlast_a_kill_and_a_merge() {
    for way in ["gdb", "jitdump", "map"] {
        let (scratch, _) = run_compiler(way, "kill");
        assert_has(&hpprof(&scratch, "report run").stdout, &["Killed"]);
        hpprof(&scratch, "merge run").success();
        for input in ["run", "run.hpprof"] {
            assert_both_are_named(&Profile::at(scratch.join(input)));
        }
    }
}

fn a_forked_child_has_its_parent_s_names() {
    for way in ["gdb", "jitdump"] {
        let (scratch, outcome) = run_compiler(way, "fork");
        outcome.success();
        assert_both_are_named(&Profile::at(scratch.join("run")));
    }
}

fn a_jitdump_tells_where_a_function_is_defined() {
    let (scratch, _) = run_compiler("jitdump", "exit");
    let rows = Rows::of(hpprof(&scratch, "report -v flat -f json run"));
    for name in ["first", "second"] {
        let row = rows.named(name);
        assert!(
            row["file"] == "/src/model.jl" && row["line"] == name.len(),
            "{row}"
        );
    }
}

fn a_list_that_is_freed_while_it_is_read_does_no_harm() {
    let (scratch, outcome) = run_compiler("gdb", "churn");
    outcome.success();
    let folded = Profile::at(scratch.join("run")).folded();
    assert!(folded.seconds("second") > 0.2, "{folded}");
    assert_eq!(folded.value("never_run"), 0, "{folded}");
    let mut files = fs::read_dir(scratch.join("run"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let met_the_churn = files.any(|path| {
        fs::read(path).is_ok_and(|bytes| bytes.windows(9).any(|it| it == b"never_run"))
    });
    assert!(met_the_churn);
}

/// Returns the path of the map, which is gone.
fn run_node(scratch: &Scratch, options: &[&str]) -> String {
    let mut hprun = scratch.hprun();
    hprun.args(["-o", "run"]).arg(require("node")).args(options);
    let running = hprun.arg(program_source("reports/compiled.js")).start();
    running.wait_for_output("compiled");
    running.signal(libc::SIGKILL);
    let map = format!("/tmp/perf-{}.map", running.finish().pid);
    let _ = fs::remove_file(&map);
    map
}

fn a_killed_jit_keeps_its_names_and_takes_no_other_process_s() {
    let scratch = Scratch::new();
    let map = run_node(&scratch, &["--perf-basic-prof"]);
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    fs::write(&map, "0 7fffffffffff stranger\n").unwrap();
    fs::File::open(&map).unwrap().set_modified(later).unwrap();
    let folded = Profile::at(scratch.join("run")).folded();
    fs::remove_file(map).unwrap();

    let in_script = folded.value("search");
    assert!(in_script * 2 > folded.total(), "{folded}");
    assert_eq!(folded.value("stranger"), 0, "{folded}");
}

fn generated_code_with_no_names_is_a_warning() {
    let scratch = Scratch::new();
    run_node(&scratch, &[]);
    let report = hpprof(&scratch, "report run");
    assert!(
        report.stdout.contains("generated code with no names")
            && report.stdout.contains("--perf-basic-prof"),
        "{report}"
    );
}

fn the_jvm_s_methods_are_named_with_the_switches_that_the_report_gives() {
    let scratch = Scratch::new();
    let mut javac = scratch.command(require("javac"));
    javac.args(["-J-XX:TieredStopAtLevel=1", "-d", "."]);
    javac
        .arg(program_source("names/Compiled.java"))
        .run()
        .success();
    let run = |folder: &str, switches: &[&str]| {
        let mut hprun = scratch.hprun();
        hprun
            .args(["-o", folder])
            .arg(require("java"))
            .args(switches);
        let outcome = hprun.arg("Compiled").run().success();
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", outcome.pid));
    };
    run("plain", &[]);
    let report = hpprof(&scratch, "report plain").stdout;
    let words = report.split([' ', ',', '\n']);
    run(
        "named",
        &Vec::from_iter(words.filter(|word| word.starts_with("-XX:"))),
    );
    let folded = Profile::at(scratch.join("named")).folded();
    let in_class = folded.value_where(|frames| frames.last().unwrap().contains("Compiled."));
    assert!(in_class * 2 > folded.total(), "{report}\n{folded}");
}
