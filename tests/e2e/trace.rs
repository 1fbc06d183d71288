//! `-t`. The timeline of a job on two nodes is tested with the exports.

use std::fs;
use std::path::PathBuf;

use hprun_profile::{FILE_EXTENSION, Process, TraceRecord, wall_clock_ns};

use crate::support::*;

tests![
    a_killed_process_keeps_its_trace_with_its_gap,
    a_window_holds_only_what_happened_in_it,
    a_window_of_counters_claims_no_cpu_time,
    realtime_fills_the_gap_with_the_wait,
    memory_stays_bounded_as_the_trace_grows,
];

const MILLISECOND: u64 = 1_000_000;

fn only_file(scratch: &Scratch) -> PathBuf {
    let files = fs::read_dir(scratch.profile().path()).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    paths
        .find(|path| path.extension() == Some(FILE_EXTENSION.as_ref()))
        .unwrap()
}

/// The process, and the trace of its one thread.
fn read(scratch: &Scratch) -> (Process, Vec<TraceRecord>) {
    let process = Process::read(&only_file(scratch)).unwrap();
    let trace = process.images.last().unwrap().threads[0].trace().collect();
    (process, trace)
}

fn trace_phases(event: &str) -> Scratch {
    let (scratch, program) = (Scratch::new(), Fixture::new("trace/phases.c").build());
    let mut hprun = scratch.hprun();
    let running = hprun
        .args(["-t", "-e", event])
        .arg(program)
        .arg("wait")
        .start();
    running.wait_for_output("waiting");
    running.signal(libc::SIGKILL);
    running.finish();
    scratch
}

/// The instants on either side of the program's sleep, which comes half way through its CPU time.
fn gap(trace: &[TraceRecord]) -> (u64, u64) {
    let mut cpu_ns = 0;
    let pairs = trace.windows(2).filter(|pair| {
        cpu_ns += pair[0].value;
        cpu_ns.abs_diff(300 * MILLISECOND) < 40 * MILLISECOND
    });
    let pairs = pairs.map(|pair| (pair[0].time_ns, pair[1].time_ns));
    pairs.max_by_key(|(before, after)| after - before).unwrap()
}

fn a_killed_process_keeps_its_trace_with_its_gap() {
    let start_ns = wall_clock_ns();
    let scratch = trace_phases("CPUTIME@f2000");
    let (process, trace) = read(&scratch);
    let thread = &process.images.last().unwrap().threads[0];
    assert!(trace.len() as u64 >= thread.samples && thread.samples > 100);
    let in_tree: u64 = (0..thread.nodes.len())
        .map(|node| thread.values(node)[0])
        .sum();
    let in_trace: u64 = trace.iter().map(|record| record.value).sum();
    // The kill may come between a sample's two writes.
    assert!(
        in_tree.abs_diff(in_trace) <= 20 * MILLISECOND,
        "{in_tree} {in_trace}"
    );
    assert!(in_trace > 500 * MILLISECOND);

    assert!(trace.is_sorted_by_key(|record| record.time_ns));
    let run = start_ns..wall_clock_ns();
    assert!(trace.iter().all(|record| run.contains(&record.time_ns)));
    let (before, after) = gap(&trace);
    assert!(after - before >= 300 * MILLISECOND);
}

fn a_window_holds_only_what_happened_in_it() {
    let scratch = trace_phases("CPUTIME@f1000");
    let (process, trace) = read(&scratch);
    let (before, after) = gap(&trace);
    let asleep = format!(
        "{}ms",
        (before.midpoint(after) - process.started_ns) / MILLISECOND
    );
    for (option, inside, outside) in [("--to", "first", "second"), ("--from", "second", "first")] {
        let folded = scratch.profile().folded_with(&[option, &asleep]);
        assert!((folded.seconds(inside) - 0.3).abs() < 0.05, "{folded}");
        assert_eq!(folded.value(outside), 0, "{folded}");
        let report = scratch.profile().hpprof(&["report", option, &asleep]);
        let names = |name| report.stdout.split_whitespace().any(|word| word == name);
        assert!(names(inside) && !names(outside), "{report}");
    }
}

fn realtime_fills_the_gap_with_the_wait() {
    let (_, trace) = read(&trace_phases("REALTIME@f1000"));
    let (first, last) = (trace[0], trace[trace.len() - 1]);
    let span_ns = last.time_ns - first.time_ns + first.value;
    let covered_ns: u64 = trace.iter().map(|record| record.value).sum();
    assert!(
        covered_ns.abs_diff(span_ns) < span_ns / 10,
        "{covered_ns} of {span_ns}"
    );
    assert!(trace.iter().any(|record| record.value >= 299 * MILLISECOND));
}

fn memory_stays_bounded_as_the_trace_grows() {
    require_event("page-faults");
    let (scratch, program) = (Scratch::new(), Fixture::new("trace/long.c").build());
    let mut hprun = scratch.hprun();
    let outcome = hprun
        .args(["-t", "-e", "page-faults@1"])
        .arg(program)
        .run()
        .success();
    let resident_kib: u64 = outcome.stdout.trim().parse().unwrap();
    let file_bytes = fs::metadata(only_file(&scratch)).unwrap().len();
    assert!(
        resident_kib > 0 && resident_kib * 1024 < file_bytes / 2,
        "{outcome}"
    );
    assert!(file_bytes <= 12 * scratch.profile().info().samples());
}

fn a_window_of_counters_claims_no_cpu_time() {
    require_event("page-faults");
    let scratch = trace_phases("page-faults@1");
    let times = |options: &[&str]| scratch.profile().hpprof(options).stdout;
    assert!(times(&["report"]).contains(" CPU; "));
    assert!(times(&["report", "--from", "0"]).contains(" wall; "));
}
