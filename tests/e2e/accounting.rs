//! Every CPU second that the kernel counts is in the profile once, and in the right place.

use serde_json::Value;

use crate::support::*;

tests![
    a_mix_of_brief_threads_and_processes,
    brief_forks,
    brief_programs,
    brief_threads_keep_their_own_time,
    a_step_that_equals_the_period,
    time_in_failed_execs_goes_to_no_later_code,
    children_that_cannot_be_measured_are_counted,
    a_killed_run_of_counters_has_its_cpu_time,
    counters_with_one_period_charge_the_program,
    two_timers_use_the_rate_that_is_announced,
    the_handlers_share_leaves_out_preemption,
    the_default_rate_falls,
];

const PERIOD_SECONDS: f64 = 0.005;

fn program(name: &str) -> std::path::PathBuf {
    let fixture = Fixture::new(&format!("accuracy/{name}.c"));
    fixture.flags(["-Wl,--no-as-needed", "-lm"]).build()
}

fn measure(options: &[&str], name: &str, arguments: &[&str]) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.args(options).arg(program(name)).args(arguments);
    let outcome = hprun.unprivileged().run();
    (scratch, outcome)
}

fn summary(profile: &Profile) -> Value {
    let report = profile.hpprof(&["report", "--format", "json"]);
    serde_json::from_str::<Value>(&report.stdout).unwrap()["summary"].take()
}

/// The seconds in `tiny`, `small` and `large`, as `tasks.c` prints them.
fn true_seconds(outcome: &Outcome) -> impl Iterator<Item = (&str, f64)> {
    let seconds = outcome.stdout.split_whitespace();
    let names = ["tiny", "small", "large"].into_iter();
    names.zip(seconds.map(|word| word.parse().unwrap()))
}

#[track_caller]
fn assert_total_is_the_kernels(folded: &Folded, outcome: &Outcome) {
    let kernels_us = outcome.cpu_time.as_micros() as f64;
    let error = folded.total() as f64 / kernels_us - 1.0;
    assert!(error.abs() <= 0.02, "{kernels_us} µs showed as\n{folded}");
}

/// Allows four standard deviations of independent samples.
#[track_caller]
fn assert_within_sampling_error(folded: &Folded, path: &str, seconds: f64) {
    let (shown, deviation) = (folded.seconds(path), (seconds * PERIOD_SECONDS).sqrt());
    assert!(
        (shown - seconds).abs() <= 4.0 * deviation,
        "{path} has {shown:.3} s, not {seconds:.3} s, of\n{folded}"
    );
}

fn a_mix_of_brief_threads_and_processes() {
    let (scratch, outcome) = measure(&[], "tasks", &["mixed", "7"]);
    let (profile, outcome) = (scratch.profile(), outcome.success());
    let folded = profile.folded();
    assert_total_is_the_kernels(&folded, &outcome);
    for (function, seconds) in true_seconds(&outcome) {
        assert_within_sampling_error(&folded, function, seconds);
    }

    let merged = Profile::at(scratch.path().join("merged.hpprof"));
    profile.hpprof(&["merge", "-o", merged.path().to_str().unwrap()]);
    assert_eq!(merged.folded().stacks, folded.stacks);
}

fn check_brief_processes(how: &str) {
    let (scratch, outcome) = measure(&[], "tasks", &[how]);
    let folded = scratch.profile().folded();
    assert_total_is_the_kernels(&folded, &outcome.success());
    assert_within_sampling_error(&folded, "main;small", 400.0 * 0.0015);
}

fn brief_forks() {
    check_brief_processes("fork");
}

fn brief_programs() {
    check_brief_processes("exec");
}

fn brief_threads_keep_their_own_time() {
    for options in [&[][..], &["-t"]] {
        let (scratch, outcome) = measure(options, "tasks", &["threads"]);
        let (profile, outcome) = (scratch.profile(), outcome.success());
        let folded = profile.folded();
        assert_total_is_the_kernels(&folded, &outcome);
        for (function, seconds) in true_seconds(&outcome) {
            let error = folded.seconds(function) - seconds;
            assert!(error.abs() <= 0.1 * seconds, "{outcome}\n{folded}");
        }
        assert_eq!(summary(&profile)["threads"], 421);
    }
}

fn a_step_that_equals_the_period() {
    for step_ms in ["5", "5.065"] {
        let (scratch, _) = measure(&[], "paced", &[step_ms, "2"]);
        // Four standard deviations of 400 samples.
        (scratch.profile().folded()).assert_share("first_half", 50.0, 10.0);
    }
}

fn time_in_failed_execs_goes_to_no_later_code() {
    let (scratch, outcome) = measure(&["-e", "CPUTIME@f1000"], "failing_execs", &[]);
    let folded = scratch.profile().folded();
    assert!(folded.seconds("afterwards") < 0.075, "{folded}");
    let error = folded.total() as f64 / 1e6 - outcome.cpu_time.as_secs_f64();
    assert!(error.abs() < 0.025, "{outcome}\n{folded}");
}

fn children_that_cannot_be_measured_are_counted() {
    let scratch = Scratch::new();
    let fixture = || Fixture::new("accuracy/phases.c");
    scratch.copy(fixture().flag("-static").build(), "static");
    scratch.copy(fixture().build(), "dynamic");
    let script = "./static 0.3 0; sh -c './static 0.1 0; ./dynamic 0.2 0'; true";
    // With a counted event, static programs are not sampled from outside.
    let mut hprun = scratch.hprun();
    hprun.args(["-e", "CPUTIME", "-e", "IO", "sh", "-c", script]);
    hprun.run().success();
    let profile = scratch.profile();
    let folded = profile.folded();
    for (path, seconds) in [("[unmeasured children]", 0.4), ("early", 0.2)] {
        assert!((folded.seconds(path) - seconds).abs() < 0.03, "{folded}");
    }
    let report = profile.hpprof(&["report"]);
    assert!(
        report.stdout.contains("is [unmeasured children]"),
        "{report}"
    );
}

fn a_killed_run_of_counters_has_its_cpu_time() {
    require_event("page-faults");
    let (scratch, _) = measure(&["-e", "page-faults"], "phases", &["0.3", "0", "kill"]);
    let summary = summary(&scratch.profile());
    let seconds = summary["cpu_seconds"].as_f64().unwrap();
    assert!((0.2..0.35).contains(&seconds), "{summary}");
}

/// The kernel takes a precision for its own clocks too, and then names the instruction of each
/// overflow as a hardware counter does. `hprun` never asks for that, so the test edits its request.
fn counters_with_one_period_charge_the_program() {
    require_event("task-clock");
    let scratch = Scratch::new();
    let script = r#"precise=$(echo "$HPRUN_EVENTS" | sed 's/:0:0:0:1/:0:0:1:1/g')
        test "$precise" != "$HPRUN_EVENTS" && HPRUN_EVENTS=$precise exec "$0" 0.5 0"#;
    let mut hprun = scratch.hprun();
    hprun.args([
        "-e",
        "task-clock@200000,cpu-clock@200000",
        "sh",
        "-c",
        script,
    ]);
    hprun.arg(program("phases")).run().success();
    for event in ["task-clock", "cpu-clock"] {
        let folded = scratch.profile().folded_with(&["--event", event]);
        assert!(folded.share("early") > 90.0, "{folded}");
        assert!(folded.share("early;[hprun]") == 0.0, "{folded}");
    }
}

fn two_timers_use_the_rate_that_is_announced() {
    let options = ["-e", "CPUTIME@f100,REALTIME@f1000"];
    let (scratch, outcome) = measure(&options, "phases", &["0.3", "0"]);
    let announced = "CPUTIME at 1000 samples a second, REALTIME at 1000 samples a second";
    assert!(outcome.stderr.contains(announced), "{outcome}");
    assert!(outcome.stderr.contains("the higher rate"), "{outcome}");
    assert!(scratch.profile().info().samples() > 60);
}

fn first_allowed_cpu() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, list) = status.split_once("Cpus_allowed_list:").unwrap();
    let digits = list.trim_start().chars().take_while(char::is_ascii_digit);
    digits.collect()
}

/// Eight processes share one CPU, so that a handler that is preempted waits for long.
fn the_handlers_share_leaves_out_preemption() {
    let scratch = Scratch::new();
    let script = r#"for i in 1 2 3 4 5 6 7 8; do "$0" 0.1 0 & done; wait"#;
    let cpu = first_allowed_cpu();
    let mut taskset = scratch.command(require("taskset"));
    taskset.args(["-c", &cpu]).arg(hprun_path());
    taskset.args(["-e", "REALTIME@f1000", "sh", "-c", script]);
    taskset.arg(program("phases")).run().success();
    let info = scratch.profile().hpprof(&["info", "--json"]);
    let handler = &serde_json::from_str::<Value>(&info.stdout).unwrap()["handler"];
    let percent = handler["percent_of_cpu"].as_f64().unwrap();
    assert!(percent > 0.0 && percent < 10.0, "{handler}");
}

fn the_default_rate_falls() {
    let (scratch, outcome) = measure(&[], "phases", &["5.5", "1"]);
    assert!(outcome.stderr.contains("falling to 8"), "{outcome}");
    let profile = scratch.profile();
    let folded = profile.folded();
    assert_total_is_the_kernels(&folded, &outcome);
    folded.assert_share("late", 100.0 * 1.0 / 6.5, 1.0);

    let report = profile.hpprof(&["report", "--view", "flat", "--format", "json"]);
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let rows = report["rows"].as_array().unwrap();
    let late = rows.iter().find(|row| row["name"] == "late").unwrap();
    // It would have 200 at the first rate.
    assert!(late["total_samples"].as_u64().unwrap() < 180, "{late}");
}
