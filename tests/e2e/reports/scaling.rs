//! `hpprof diff` by wall time: of two runs, and of a series.

use serde_json::json;

use super::made_up::{MadeUp, Stack, read};
use super::{Rows, assert_has, assert_near, hpprof, json, number};
use crate::support::*;

tests![
    less_cpu_time_can_be_slower,
    idle_threads_lower_the_efficiency,
    serial_code_gives_amdahls_efficiency,
    a_series_gives_a_table,
];

fn less_cpu_time_can_be_slower() {
    let (scratch, program) = (Scratch::new(), Fixture::new("reports/tune.c").build());
    for (folder, arguments) in [("before", &[][..]), ("after", &["tuned"])] {
        let mut hprun = scratch.hprun();
        hprun.args(["-o", folder]).arg(&program).args(arguments);
        hprun.run().success();
    }
    let diff = json(hpprof(&scratch, "diff -f json before after"));
    let verdict = diff["verdict"].as_str().unwrap();
    let first_sentence = verdict.split(". ").next().unwrap();
    assert_has(first_sentence, &["times slower than A", "wall time"]);
    assert_has(verdict, &["less CPUTIME"]);
    let text = hpprof(&scratch, "diff before after").stdout;
    assert_has(&text, &["off the CPU", "-e REALTIME"]);
}

/// The times depend on the machine's load, so the efficiency is checked against them.
fn idle_threads_lower_the_efficiency() {
    let program = Fixture::new("reports/amdahl.c").flag("-fopenmp").build();
    let scratch = Scratch::new();
    for threads in ["1", "2"] {
        let mut hprun = scratch.hprun();
        hprun.env("OMP_NUM_THREADS", threads);
        hprun.args(["-o", threads]).arg(&program).run().success();
    }
    let diff = json(hpprof(&scratch, "diff -f json 1 2"));
    let verdict = diff["verdict"].as_str().unwrap();
    assert_has(verdict, &["Strong scaling from 1 to 2 threads"]);
    let [one, two] = ["a", "b"].map(|run| number(&diff[run]["wall_seconds"]));
    assert_near(&diff["efficiency_percent"], 100.0 * one / (2.0 * two), 0.01);
}

/// One second is serial, and 0.4 s is shared among the threads.
fn amdahl(runs: &[(&'static str, usize)]) -> Scratch {
    let scratch = Scratch::new();
    for &(folder, count) in runs {
        let share = [400 / count as u64];
        let first: &[Stack] = &[("main;parallel", &share), ("main;serial", &[1000])];
        let mut threads = vec![&first[..1]; count];
        threads[0] = first;
        MadeUp::new(folder).write(&scratch, &threads);
    }
    scratch
}

fn serial_code_gives_amdahls_efficiency() {
    let scratch = amdahl(&[("one", 1), ("two", 2)]);
    let diff = json(read(&scratch, "diff -f json one two"));
    assert_near(&diff["efficiency_percent"], 58.33, 0.01);
    let activities = Rows(diff["activities"].as_array().unwrap().clone());
    let idle = activities.named("off the CPU");
    assert_near(&idle["scaling_loss_percent"], 41.67, 0.01);
    let part = json(read(&scratch, "diff -f json --under parallel one two"));
    assert_near(&part["efficiency_percent"], 100.0, 0.01);
}

fn a_series_gives_a_table() {
    let scratch = amdahl(&[("t1", 1), ("t2", 2), ("t10", 10)]);
    let rows = Rows::of(read(&scratch, "diff -f json t1 t10 t2"));
    assert_eq!(rows.names(), ["t1", "t2", "t10"]);
    let keys = ["threads", "wall_seconds", "speedup", "efficiency_percent"];
    let found = json!(keys.map(|key| &rows.0[2][key]));
    assert_eq!(found, json!([10, 1.04, 1.3462, 13.4615]));
    let text = read(&scratch, "diff t1 t2 t10").stdout;
    assert_has(&text, &["from 1 to 10 threads is 13% efficient", "58.3%"]);
    let refusal = read(&scratch, "diff -v flat t1 t2 t10").exits_with(1);
    assert_has(&refusal.stderr, &["name only two"]);
}
