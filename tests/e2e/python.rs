//! Python's functions in stacks, with every version of CPython that has them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::status::{await_answer, require_ptrace, started};
use crate::support::*;

tests![
    python_in_a_shared_library_alternates_with_c,
    python_linked_into_a_program_alternates_with_c,
    an_unknown_version_gets_native_stacks_and_one_warning,
    waiting_for_the_gil_is_named,
    a_wait_that_never_ends_has_its_own_line,
    views_and_merged_files_have_python,
    a_hung_mpi4py_job_is_grouped_by_line,
    a_stack_too_deep_to_read_says_so,
];

/// Debian's is static and stripped. The others are conda-forge's.
const DEBIAN: &str = "3.11";
const VERSIONS: [&str; 8] = [
    "3.9", "3.10", DEBIAN, "3.12", "3.13", "3.13t", "3.14", "3.14t",
];
const NOT_READ: &str = "[Python frames not read]";

inventory::submit!(Registration(|| {
    type Test = fn(&Path);
    let tests: [(&str, Test); 5] = [
        (
            "the_layout_is_that_of_the_headers",
            the_layout_is_that_of_the_headers,
        ),
        ("shares_are_right", shares_are_right),
        ("lines_are_right", lines_are_right),
        ("no_frame_lends_a_wrong_name", no_frame_lends_a_wrong_name),
        (
            "blocked_threads_are_read_from_outside",
            blocked_threads_are_read_from_outside,
        ),
    ];
    let of_version = |version: &'static str| {
        tests.map(|(name, test)| {
            trial(module_path!(), &format!("{name}_in_{version}"), move || {
                test(&python(version))
            })
        })
    };
    VERSIONS.into_iter().flat_map(of_version).collect()
}));

fn python(version: &str) -> PathBuf {
    match version {
        DEBIAN => require("/usr/bin/python3"),
        _ => conda_python(version),
    }
}

/// Runs a copy of one of the scripts, as a user who is not root if the interpreter allows.
fn measured(scratch: &Scratch, options: &[&str], python: &Path, script: &str) -> Command {
    if !scratch.join(script).exists() {
        scratch.copy(program_source(&format!("python/{script}")), script);
    }
    let mut command = scratch.hprun();
    command
        .args(["-o", "out"])
        .args(options)
        .arg(python)
        .args(["-B", script]);
    if python.starts_with("/usr") {
        command.unprivileged();
    }
    command
}

fn profile(scratch: &Scratch) -> Profile {
    Profile::at(scratch.join("out"))
}

/// `script.py:12`, for the line that holds `text`.
fn line_with(script: &str, text: &str) -> String {
    let source = fs::read_to_string(program_source(&format!("python/{script}"))).unwrap();
    let index = source.lines().position(|line| line.contains(text));
    format!("{script}:{}", index.unwrap() + 1)
}

fn the_layout_is_that_of_the_headers(python: &Path) {
    let mut ask = Command::new(python);
    ask.args([
        "-Ic",
        "import sysconfig; print(sysconfig.get_path('include'))",
    ]);
    let headers = require(ask.run().success().stdout.trim());
    let printer =
        Fixture::new("../../unwind/python/print_layout.c").flags(["-O0", "-g0", "-w", "-I"]);
    let printed = Command::new(printer.flag(headers).build()).run().success();
    let table = fs::read_to_string(repository().join("unwind/python/src/layouts.rs")).unwrap();
    assert!(
        printed.stdout.contains("frame_code") && table.contains(&printed.stdout),
        "{printed}"
    );
}

fn shares_are_right(python: &Path) {
    let scratch = Scratch::new();
    scratch.copy(
        program_source("python/slow_to_import.py"),
        "slow_to_import.py",
    );
    let library = Fixture::new("python/call_back.c").shared_library().build();
    let mut command = measured(&scratch, &["-e", "CPUTIME@f2000"], python, "shares.py");
    let run = command.arg(library).arg("0.12").run().success();
    let seconds: BTreeMap<String, f64> = serde_json::from_str(&run.stdout).unwrap();
    let paths = profile(&scratch).call_paths(&[]);

    let total: f64 = seconds.values().sum();
    assert_eq!(seconds.len(), 8);
    for (path, seconds) in seconds {
        let error = (paths.seconds(&path) - seconds) / total;
        assert!(
            error.abs() < 0.03,
            "{path} should have {seconds} s in\n{paths}"
        );
    }
    let is_internal = |name: &String| name.starts_with("_PyEval") || name == "_find_and_load";
    assert_eq!(
        paths.value_where(|frames| frames[1..].iter().any(is_internal)),
        0,
        "{paths}"
    );
    assert_eq!(paths.value("burn;[garbage collection]"), 0, "{paths}");
    let sampled = profile(&scratch).folded();
    assert!(
        sampled.value("Py_BytesMain;main;_find_and_load;burn")
            + sampled.value("Py_RunMain;main;_find_and_load;burn")
            > 0,
        "{sampled}"
    );
}

/// The tables of lines have a special form for long steps, forward and back.
fn lines_are_right(python: &Path) {
    let scratch = Scratch::new();
    let gap = "\n".repeat(300);
    let work = "sum(range(30000))";
    let long = "x = 1; ".repeat(100);
    let text = format!(
        "def f():\n for _ in range(100):{gap}  {long}{work}\n  max({gap}   {work}, 1,\n   key=lambda _: {work})\nf()"
    );
    scratch.write("far.py", text);
    measured(&scratch, &["-e", "CPUTIME@f2000"], python, "far.py")
        .run()
        .success();
    let view = profile(&scratch).hpprof(&[
        "report", "--view", "lines", "--format", "json", "--under", "f",
    ]);
    let rows: Value = serde_json::from_str(&view.stdout).unwrap();
    let rows = rows["rows"].as_array().unwrap().iter().take(3);
    let mut lines: Vec<_> = rows.map(|row| row["line"].as_u64()).collect();
    lines.sort();
    assert_eq!(lines, [302, 603, 604].map(Some), "{view}");
}

fn no_frame_lends_a_wrong_name(python: &Path) {
    let scratch = Scratch::new();
    let seconds = std::env::var("CHURN_SECONDS").unwrap_or("0.4".into());
    measured(&scratch, &["-e", "CPUTIME@f10000"], python, "churn.py")
        .arg(seconds)
        .run()
        .success();
    let paths = profile(&scratch).call_paths(&["--under", "main"]);
    let callers = [
        ("red", "red_calls"),
        ("blue", "blue_calls"),
        ("green", "green_calls"),
        ("aaaa", "aaaa_calls"),
        ("bbbb", "bbbb_calls"),
    ];
    for (callee, caller) in callers {
        let is_wrong =
            |pair: &[String]| pair[1] == callee && pair[0] != caller && pair[0] != NOT_READ;
        let wrong = paths
            .stacks
            .iter()
            .find(|(frames, _)| frames.windows(2).any(is_wrong));
        assert_eq!(wrong, None);
    }
    for (right, wrong) in [
        ("odd_runs;aaaa", "odd_runs;bbbb"),
        ("even_runs;bbbb", "even_runs;aaaa"),
    ] {
        assert!(paths.value(right) > 0 && paths.value(wrong) == 0, "{paths}");
    }
    // One sample of system time is worth a tick, which is a point here.
    profile(&scratch)
        .call_paths(&[])
        .assert_share(NOT_READ, 0.0, 3.0);
}

fn blocked_threads_are_read_from_outside(python: &Path) {
    require_ptrace();
    let scratch = Scratch::new();
    let _job = started(&mut measured(&scratch, &[], python, "blocked.py"));
    let lines = ["# first thread", "# second thread"].map(|text| line_with("blocked.py", text));
    let mut status = scratch.hpprof();
    status.args(["status", "out", "--threads", "--json"]);
    await_answer(&mut status, |answer| {
        lines.iter().all(|line| answer.to_string().contains(line))
            && answer["groups"][0]["frames"] == json!(["<module>", "read_input", "read"])
    });
}

fn alternates_with_c(libraries: &[&str]) {
    let scratch = Scratch::new();
    let program = Fixture::new("python/embed.c")
        .flag("-I")
        .flag(require("/usr/include/python3.11"));
    let program = program.flags(libraries).build();
    scratch
        .hprun()
        .args(["-e", "CPUTIME@f1000"])
        .arg(program)
        .run()
        .success();
    let paths = scratch.profile().call_paths(&[]);
    assert_eq!(
        paths.stacks[0].0[..4],
        ["main", "<module>", "step", "kernel"],
        "{paths}"
    );
}

fn python_in_a_shared_library_alternates_with_c() {
    alternates_with_c(&["-lpython3.11"]);
}

fn python_linked_into_a_program_alternates_with_c() {
    alternates_with_c(&[
        "-no-pie",
        "-rdynamic",
        "-l:libpython3.11.a",
        "-lm",
        "-lz",
        "-lexpat",
    ]);
}

fn an_unknown_version_gets_native_stacks_and_one_warning() {
    let scratch = Scratch::new();
    let program = Fixture::new("python/future.c").flag("-rdynamic").build();
    let run = scratch
        .hprun()
        .args(["sh", "-c", "$0 && $0 && true"])
        .arg(program)
        .run()
        .success();
    assert_eq!(run.stderr.matches("Python 3.99").count(), 1, "{run}");
    assert!(
        scratch
            .profile()
            .call_paths(&[])
            .value("main;PyEval_EvalFrameEx")
            > 0
    );
}

fn waiting_for_the_gil_is_named() {
    for version in [DEBIAN, "3.14"] {
        let scratch = Scratch::new();
        measured(
            &scratch,
            &["-e", "REALTIME"],
            &python(version),
            "threads.py",
        )
        .run()
        .success();
        let paths = profile(&scratch).call_paths(&[]);
        // Each waits for as long as the other runs.
        assert!(
            paths.seconds("compete;[waiting for the GIL]") > 0.2,
            "{paths}"
        );
        let joined = paths.value("<module>;Thread.join");
        assert!(
            paths.value("<module>;Thread.join;[waiting for the GIL]") < joined / 2,
            "{paths}"
        );
    }
}

/// Both calls have one native stack, and the second comes at once after the first.
fn a_wait_that_never_ends_has_its_own_line() {
    let scratch = Scratch::new();
    let text = "import os\n\
                def brief(): os.read(zeros, 1)\n\
                def endless(): os.read(0, 1)\n\
                zeros = os.open('/dev/zero', os.O_RDONLY)\n\
                print('ready', flush=True)\n\
                brief(); endless()";
    scratch.write("wait.py", text);
    let _job = started(&mut measured(
        &scratch,
        &["-e", "REALTIME"],
        &python(DEBIAN),
        "wait.py",
    ));
    wait_until("the wait", || {
        profile(&scratch).call_paths(&[]).seconds("endless;read") > 0.2
    });
}

fn views_and_merged_files_have_python() {
    let scratch = Scratch::new();
    measured(&scratch, &["-t"], &python(DEBIAN), "threads.py")
        .run()
        .success();
    let before = profile(&scratch).call_paths(&[]);
    scratch.hpprof().args(["merge", "out"]).run().success();
    fs::remove_file(scratch.join("threads.py")).unwrap();
    let merged = Profile::at(scratch.join("out.hpprof"));
    assert_eq!(merged.call_paths(&[]).stacks, before.stacks);

    let mut annotate = scratch.hpprof();
    let annotated = annotate
        .args(["annotate", "compete", "out.hpprof"])
        .run()
        .success();
    assert!(
        annotated.stdout.contains("while time.thread_time() < end:"),
        "{annotated}"
    );
    for view in ["summary", "flat", "top-down", "bottom-up", "lines"] {
        let report = merged.hpprof(&["report", "--view", view]);
        assert!(
            report.stdout.contains("compete") && !report.stdout.contains("stripped"),
            "{report}"
        );
    }
    for format in ["callgrind", "speedscope"] {
        let exported = merged
            .hpprof(&["export", "--format", format, "-o", "-"])
            .stdout;
        assert!(
            exported.contains("compete") && exported.contains("threads.py"),
            "{format}"
        );
    }
}

fn a_hung_mpi4py_job_is_grouped_by_line() {
    require_ptrace();
    require("/usr/lib/python3/dist-packages/mpi4py");
    let scratch = Scratch::new();
    let mut job = Mpi::Open.mpiexec(&scratch);
    job.env("OMPI_MCA_mpi_yield_when_idle", "1")
        .args(["-n", "4"])
        .arg(hprun_path());
    job.args(["-o", "out"])
        .arg(python(DEBIAN))
        .arg(program_source("python/hung.py"));
    let _job = started(&mut job);
    let expected = [
        (json!([0]), "# first"),
        (json!([1]), "# blocked"),
        (json!([2, 3]), "# others"),
    ];
    await_answer(
        scratch.hpprof().args(["status", "out", "--json"]),
        |answer| {
            let groups = answer["groups"].as_array().unwrap();
            expected.iter().all(|(ranks, text)| {
                groups.iter().any(|group| {
                    group["ranks"] == *ranks
                        && group["frames"][1] == "exchange"
                        && group["frames"][2]
                            == if *text == "# blocked" {
                                "read"
                            } else {
                                "MPI_Mprobe"
                            }
                        && group.to_string().contains(&line_with("hung.py", text))
                })
            })
        },
    );
}

fn a_stack_too_deep_to_read_says_so() {
    let scratch = Scratch::new();
    let text = "import sys\nsys.setrecursionlimit(50000)\n\
                def down(n): return down(n - 1) if n else sum(range(10**7))\ndown(20000)";
    scratch.write("deep.py", text);
    measured(&scratch, &[], &python(DEBIAN), "deep.py")
        .run()
        .success();
    let paths = profile(&scratch).call_paths(&[]);
    assert_eq!(paths.stacks[0].0[..2], [NOT_READ, "down"], "{paths}");
}
