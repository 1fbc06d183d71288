//! `hpprof report --format html`, read in Chromium and Firefox by the scripts in `tests/programs/html`.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use hprun_profile::{MetricFlags, Quantity};

use crate::reports::line_of;
use crate::reports::made_up::{self, MadeUp, Stack};
use crate::support::*;

tests![
    every_view_shows_the_known_figures,
    events_and_filters_reach_the_page,
    every_view_of_a_realtime_run_agrees,
    two_runs_make_a_differential_flame_graph,
    markup_stays_text,
    memory_is_drawn_and_its_tables_are_explained,
    a_row_is_as_full_as_its_thread_is_busy,
    ten_thousand_ranks_fit_in_ten_megabytes,
    source_can_be_left_out,
    a_job_without_samples_says_so,
    a_terminal_is_spared_the_page,
];

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";
const WRITE_PAGE: &str = "report run --format html -o report.html";
const PATIENCE: Duration = Duration::from_secs(300);

/// Runs a script on the scratch folder's `report.html`.
#[track_caller]
pub fn browse(scratch: &Scratch, script: &str, arguments: &[&str]) {
    let playwright = npm_package("web", "playwright-core");
    for browser in ["chromium", "firefox-esr"] {
        let mut node = scratch.command(require("node"));
        node.env("NODE_PATH", playwright.parent().unwrap());
        node.env("BROWSER", require(browser));
        node.arg(program_source(&format!("html/{script}.mjs")));
        let outcome = node.args(arguments).run_within(PATIENCE);
        assert!(outcome.status.success(), "in {browser}: {outcome}");
    }
}

fn page(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.join("report.html")).unwrap()
}

/// Rank 0 runs for 0.6 s and rank 1 for 1 s.
fn two_ranks() -> Scratch {
    let scratch = Scratch::new();
    for (rank, kernel_ms) in [(0, 100), (1, 500)] {
        let stacks: &[Stack] = &[
            ("main;setup", &[100]),
            ("main;setup;kernel", &[100]),
            ("main;solve;kernel", &[kernel_ms]),
            ("main;solve", &[100]),
            ("main;solve;walk;walk", &[200]),
        ];
        MadeUp::new("run").rank(rank, 2).write(&scratch, &[stacks]);
    }
    scratch
}

fn every_view_shows_the_known_figures() {
    let scratch = two_ranks();
    made_up::read(&scratch, WRITE_PAGE).success();
    browse(&scratch, "views", &[]);
}

fn events_and_filters_reach_the_page() {
    let scratch = Scratch::new();
    let mut job = MadeUp::new("run");
    job.metrics
        .push(("cache-misses", Quantity::Events, MetricFlags::PERF_EVENT));
    let stacks: &[Stack] = &[
        ("main;sum_rows", &[300, 900]),
        ("main;sum_columns", &[200, 9000]),
        ("main;print", &[500, 100]),
    ];
    job.write(&scratch, &[stacks]);
    made_up::read(
        &scratch,
        &format!("{WRITE_PAGE} --view flat --function sum_"),
    )
    .success();
    browse(&scratch, "events", &[]);
}

fn every_view_of_a_realtime_run_agrees() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.args(["-t", "-e", "REALTIME", "-o", "run"]);
    let program = Fixture::new("html/contended.c").build();
    hprun.arg(program).run().success();
    for command in [
        "report run --no-inline -o report.html",
        "report run --no-inline --view flat -o flat.json",
        "export run --format speedscope -o speedscope.json",
    ] {
        made_up::read(&scratch, command).success();
    }
    let call = line_of("html/contended.c", "the long call").to_string();
    browse(&scratch, "agreement", &[&call]);
}

fn two_runs_make_a_differential_flame_graph() {
    let scratch = Scratch::new();
    let before: &[Stack] = &[
        ("main;solve;kernel", &[800]),
        ("main;setup", &[300]),
        ("main;old", &[100]),
    ];
    let after: &[Stack] = &[
        ("main;solve;kernel", &[200]),
        ("main;setup", &[302]),
        ("main;<b>new", &[498]),
    ];
    MadeUp::new("a").write(&scratch, &[before]);
    MadeUp::new("b").write(&scratch, &[after]);
    made_up::read(&scratch, "diff a b -o report.html").success();
    browse(&scratch, "comparison", &[]);
    let three = made_up::read(&scratch, "diff a b a --format html").exits_with(1);
    assert!(three.stderr.contains("compares two runs"), "{three}");
}

/// Measures a program with a function, and an argument, that would end a script and start another.
fn hostile_run() -> Scratch {
    let scratch = Scratch::new();
    let flags = ["-c", "-g0", "-DWITHOUT_LINES"];
    let object = Fixture::new("html/markup.c")
        .flags(flags)
        .named("hostile.o")
        .build();
    let program = Fixture::new("html/markup.c").flag(object).build();
    let mut objcopy = scratch.command(require("objcopy"));
    objcopy
        .arg("--redefine-sym")
        .arg(format!("hostile={HOSTILE}"));
    objcopy.arg(program).arg("markup").run().success();
    let arguments = [
        "-t",
        "-e",
        "CPUTIME@f1000",
        "-o",
        "run",
        "./markup",
        HOSTILE,
    ];
    scratch.hprun().args(arguments).run().success();
    scratch
}

fn markup_stays_text() {
    let scratch = hostile_run();
    made_up::read(&scratch, WRITE_PAGE).success();
    assert!(!page(&scratch).contains("<img"));
    let hot_line = line_of("html/markup.c", "BURN(0.2)").to_string();
    browse(&scratch, "markup", &[HOSTILE, &hot_line]);
}

fn source_can_be_left_out() {
    let scratch = hostile_run();
    let source_part = |options: &str| {
        made_up::read(&scratch, &format!("{WRITE_PAGE} {options}")).success();
        let unpack =
            r#"sed -n 's/.*id="part-source">\([^<]*\).*/\1/p' report.html | base64 -d | gunzip"#;
        scratch
            .command("sh")
            .args(["-c", unpack])
            .run()
            .success()
            .stdout
    };
    assert!(source_part("").contains("pthread_join"));
    let without = source_part("--no-source");
    assert!(
        without.contains("markup.c") && !without.contains("pthread_join"),
        "{without}"
    );
}

fn memory_is_drawn_and_its_tables_are_explained() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.args(["-t", "-e", "MEMORY,IO", "-o", "run"]);
    let program = Fixture::new("memory/outgrow.c").build();
    hprun.arg(program).arg("60").run();
    made_up::read(&scratch, WRITE_PAGE).success();
    browse(&scratch, "memory", &[]);
}

fn a_row_is_as_full_as_its_thread_is_busy() {
    let step: [Stack; 2] = [("main", &[1]), ("", &[3])];
    let scratch = made_up::serial(&step.repeat(5000));
    made_up::read(&scratch, WRITE_PAGE).success();
    browse(&scratch, "pauses", &[]);
}

/// Names and paths are random, so that they compress badly and the tree has to be cut.
fn ten_thousand_ranks_fit_in_ten_megabytes() {
    let scratch = Scratch::new();
    let random = |seed: (u32, u64)| BuildHasherDefault::<DefaultHasher>::new().hash_one(seed);
    for rank in 0..10_000 {
        let name = |depth: u64| {
            let parts = (0..8).map(|part| format!("{:x}", random((rank, 8 * depth + part))));
            parts.collect::<Vec<_>>().join("::")
        };
        let path = (0..10).fold("main".to_owned(), |path, depth| path + ";" + &name(depth));
        let mut stacks: Vec<Stack> = vec![(&path, &[100])];
        if rank == 637 {
            stacks.push(("main;straggle", &[200]));
        }
        MadeUp::new("run")
            .rank(rank, 10_000)
            .starting_at(0)
            .write(&scratch, &[&stacks]);
    }
    let mut hpprof = scratch.hpprof();
    hpprof
        .args(WRITE_PAGE.split(' '))
        .args(["--search-path", "."]);
    hpprof.run_within(PATIENCE).success();
    let size = page(&scratch).len();
    assert!(size < 10_000_000, "{size} bytes");
    browse(&scratch, "large", &[]);
}

fn a_job_without_samples_says_so() {
    let scratch = made_up::serial(&[]);
    made_up::read(&scratch, WRITE_PAGE).success();
    assert!(page(&scratch).contains("There are no samples"));
}

fn a_terminal_is_spared_the_page() {
    let scratch = two_ranks();
    let report = format!("{} report run --format html", hpprof_path().display());
    let mut script = scratch.command(require("script"));
    let outcome = script
        .args(["-qec", &report, "/dev/null"])
        .run()
        .exits_with(1);
    assert!(outcome.stdout.contains("add -o report.html"), "{outcome}");
    let piped = made_up::read(&scratch, "report run --format HTML").success();
    assert!(piped.stdout.starts_with("<!DOCTYPE html>"));
}
