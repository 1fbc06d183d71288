//! `--view causes`: what other ranks did while ranks waited in MPI.

use serde_json::{Value, json};

use super::made_up::{MadeUp, Stack, read};
use super::{Rows, assert_has, assert_near, hpprof, json, line_of, number};
use crate::support::*;

tests![
    a_load_that_moves_is_named,
    a_late_sender_is_named,
    without_a_trace_the_command_is_given,
    a_chain_of_waits_is_charged_to_its_head,
    a_rank_without_samples_is_off_the_cpu,
    brief_waits_are_not_trusted,
    the_largest_cause_is_a_finding,
];

fn measure(source: &str, options: &str) -> Scratch {
    let (mpi, scratch) = (Mpi::Mpich, Scratch::new());
    let mut job = mpi.mpiexec(&scratch);
    job.args(["-n", "2"]).arg(hprun_path());
    job.args(options.split_whitespace()).args(["-o", "run"]);
    job.arg(mpi.fixture(source).build()).run().success();
    scratch
}

fn causes(scratch: &Scratch, arguments: &str) -> Rows {
    let command = format!("report -v causes -f json {arguments}");
    Rows::of(hpprof(scratch, &command))
}

fn a_load_that_moves_is_named() {
    let scratch = measure("waiting/turns.c", "-t");
    let rows = causes(&scratch, "run");
    let line = line_of("waiting/turns.c", "the work");
    let found = ["name", "line"].map(|key| &rows.0[0][key]);
    assert_eq!(json!(found), json!(["solve", line]));
    // On a busy machine the work lasts longer, and so does the wait.
    assert!(number(&rows.0[0]["total"]) > 0.4, "{rows:?}");
}

fn a_late_sender_is_named() {
    let scratch = measure("waiting/late.c", "-t -e REALTIME");
    let rows = causes(&scratch, "run");
    let line = line_of("waiting/late.c", "the block");
    let found = ["name", "line", "rank", "activity"].map(|key| &rows.0[0][key]);
    assert_eq!(json!(found), json!(["slow_read", line, 0, "waiting"]));
    assert_near(&rows.0[0]["total"], 1.2, 0.3);
}

fn without_a_trace_the_command_is_given() {
    let scratch = measure("reports/lagging.c", "");
    let report = json(hpprof(&scratch, "report -v causes -f json run"));
    assert_eq!(report["rows"], json!([]));
    assert!(number(&report["unexplained"]) > 0.0);
    let text = hpprof(&scratch, "report -v causes run").stdout;
    assert_has(&text, &["unexplained", "hprun -t -e REALTIME"]);
}

fn made_up(ranks: &[&[Stack]]) -> Scratch {
    let scratch = Scratch::new();
    for (rank, stacks) in (0..).zip(ranks) {
        let process = MadeUp::new("run").rank(rank, ranks.len() as u32);
        process.starting_at(0).write(&scratch, &[stacks]);
    }
    scratch
}

fn a_chain_of_waits_is_charged_to_its_head() {
    let sum: Stack = ("main;PMPI_Allreduce", &[50]);
    let scratch = made_up(&[
        &[("main;input", &[300]), ("main;PMPI_Barrier", &[100]), sum],
        &[("main;PMPI_Recv", &[300]), ("main;solve", &[100]), sum],
        &[("main;PMPI_Recv", &[300]), ("main;check", &[100]), sum],
    ]);
    read(&scratch, "merge run").success();
    for input in ["run", "run.hpprof"] {
        let rows = causes(&scratch, input);
        assert_eq!(rows.names()[..2], ["input", "[all ranks in MPI]"]);
        for (name, seconds) in [("input", 0.6), ("solve", 0.05), ("check", 0.05)] {
            assert_near(&rows.named(name)["total"], seconds, 0.001);
        }
        assert_near(&rows.0[1]["total"], 0.15, 0.001);
        assert_eq!(rows.named("check")["rank"], 2);
    }
    let window = causes(&scratch, "--to 100ms run");
    assert_eq!(window.names(), ["input"]);
    assert_near(&window.0[0]["total"], 0.2, 0.001);
    let excluded = causes(&scratch, "--exclude input run");
    assert_eq!(excluded.names()[0], "[not selected]");
    let page = read(&scratch, "report -f html run").success().stdout;
    assert_has(&page, &["<h2>Causes of 0.850 s"]);
}

fn a_rank_without_samples_is_off_the_cpu() {
    let solve: Stack = ("main;solve", &[50]);
    let scratch = made_up(&[
        &[solve, ("", &[400]), solve],
        &[solve, ("main;PMPI_Recv", &[400]), solve],
    ]);
    let rows = causes(&scratch, "run");
    assert_eq!(rows.names(), ["[off the CPU]"]);
    assert_near(&rows.0[0]["total"], 0.4, 0.001);
    let text = read(&scratch, "report -v causes run").stdout;
    assert_has(&text, &["after solve", "hprun -t -e REALTIME"]);
}

fn brief_waits_are_not_trusted() {
    let (work, wait): (Stack, Stack) = (("main;solve", &[4]), ("main;PMPI_Wait", &[1]));
    let scratch = made_up(&[&[work, wait].repeat(50), &[wait, work].repeat(50)]);
    assert_eq!(causes(&scratch, "run").named("solve")["within_noise"], true);
    assert_eq!(first_finding(&scratch)["kind"], "unexplained_waiting");
}

fn first_finding(scratch: &Scratch) -> Value {
    json(read(scratch, "report -f json run"))["summary"]["findings"][0].take()
}

fn the_largest_cause_is_a_finding() {
    let start: Stack = ("main;PMPI_Init", &[2000]);
    let (work, wait): (Stack, Stack) = (("main;solve", &[500]), ("main;PMPI_Barrier", &[500]));
    let moving = first_finding(&made_up(&[&[start, work, wait], &[start, wait, work]]));
    assert_eq!(moving["kind"], "late_ranks");
    assert_near(&moving["saving_seconds"], 0.5, 0.01);
    let parts = ["for solve on different ranks in turn", "100%"];
    assert_has(moving["text"].as_str().unwrap(), &parts);

    let together = first_finding(&made_up(&[&[work, wait], &[work, wait]]));
    assert_eq!(together["kind"], "communication");
    assert_near(&together["saving_seconds"], 0.5, 0.01);
}
