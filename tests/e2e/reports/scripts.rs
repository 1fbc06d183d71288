//! A directory into which a script ran several programs or launches.

use serde_json::{Value, json};

use super::made_up::{MadeUp, read};
use super::{Rows, assert_has, hpprof, json};
use crate::support::*;

tests![
    a_scripts_launches_are_reported_apart,
    a_program_of_one_rank_is_no_lag,
    coupled_programs_are_one_launch,
    brief_runs_are_pooled,
];

fn listed(report: &Value, keys: &[&str]) -> Value {
    let programs = report["programs"].as_array().unwrap().iter();
    let row = |program: &Value| keys.iter().map(|&key| program[key].clone()).collect();
    programs.map(|program| -> Value { row(program) }).collect()
}

fn a_scripts_launches_are_reported_apart() {
    let (mpi, scratch) = (Mpi::Mpich, Scratch::new());
    scratch.copy(mpi.fixture("waiting/turns.c").build(), "turns");
    let serial = Fixture::new("reports/amdahl.c").flag("-Wno-unknown-pragmas");
    scratch.copy(serial.build(), "mesh");
    let launch = format!("{} -n", mpi.mpiexec_path().display());
    let body = format!("./mesh\n{launch} 1 ./turns\n{launch} 2 ./turns");
    let script = scratch.script("job.sh", &body);
    let mut hprun = scratch.hprun();
    hprun.args(["-o", "run"]).arg(script).run().success();
    hpprof(&scratch, "merge run").success();

    for input in ["run", "run.hpprof"] {
        let report = json(hpprof(&scratch, &format!("report -f json {input}")));
        let expected = json!([["./mesh", null], ["./turns", 1], ["./turns", 2]]);
        assert_eq!(listed(&report, &["command", "ranks"]), expected);
        assert_has(report["summary"]["command"].as_str().unwrap(), &["job.sh"]);
        assert_eq!(report["reports"][0]["rows"][0]["name"], "main");
        assert_eq!(report["reports"][1]["rows"][0]["name"], "solve");
    }
    let text = hpprof(&scratch, "report run").stdout;
    assert!(
        !text.contains("lags") && !text.contains("missing"),
        "{text}"
    );
    let mesh = json(hpprof(&scratch, "report -f json --program MESH run"));
    assert_eq!(mesh["summary"]["command"], "./mesh");
    let refusal = hpprof(&scratch, "report --program turns run").exits_with(1);
    assert_has(&refusal.stderr, &["2 (turns), 3 (turns)"]);
}

fn run(scratch: &Scratch, command: &'static str, rank: Option<u32>, start_ms: u64, ms: u64) {
    let process = MadeUp {
        command,
        ..MadeUp::new("run").starting_at(start_ms)
    };
    let process = rank.map_or(process.clone(), |rank| process.rank(rank, 2));
    process.write(scratch, &[&[(command, &[ms])]]);
}

fn a_program_of_one_rank_is_no_lag() {
    let scratch = Scratch::new();
    run(&scratch, "solve", Some(0), 0, 1000);
    run(&scratch, "solve", Some(1), 0, 1000);
    run(&scratch, "plot", Some(0), 1000, 1500);
    let report = json(read(&scratch, "report -f json run"));
    let expected = json!([["solve", 2, 1.0], ["plot", 1, 1.5]]);
    assert_eq!(
        listed(&report, &["command", "ranks", "wall_seconds"]),
        expected
    );
    for options in ["", "-v ranks", "-f html"] {
        let text = read(&scratch, &format!("report {options} run")).stdout;
        assert!(
            !text.contains(" lags") && !text.contains("is missing"),
            "{text}"
        );
    }
    let text = read(&scratch, "report run").stdout;
    assert_has(&text, &["1. solve\n2,000 samples: solve 100%", "2. plot"]);
    let flat = read(&scratch, "report -v flat run").stdout;
    assert_has(&flat, &["add up 2 programs", "--program"]);
    read(&scratch, "merge --program 1 -o solve.hpprof run").success();
    let merged = Rows::of(read(
        &scratch,
        "report -v ranks --each -f json solve.hpprof",
    ));
    assert_eq!(merged.with("rank", 0)["computing"], 1.0);
}

fn coupled_programs_are_one_launch() {
    let scratch = Scratch::new();
    for start_ms in [0, 1000] {
        run(&scratch, "ocean", Some(0), start_ms, 900);
        run(&scratch, "air", Some(1), start_ms, 500);
    }
    let report = json(read(&scratch, "report -f json run"));
    let expected = json!([[0.0, 2], [1.0, 2]]);
    assert_eq!(listed(&report, &["start_seconds", "ranks"]), expected);
}

fn brief_runs_are_pooled() {
    let scratch = Scratch::new();
    (0..50).for_each(|turn| run(&scratch, "convert", None, 20 * turn, 20));
    run(&scratch, "solve", None, 1000, 1000);
    run(&scratch, "date", None, 2000, 2);
    let report = json(read(&scratch, "report -f json run"));
    let expected = json!([["convert", 50], ["solve", 1]]);
    assert_eq!(listed(&report, &["command", "processes"]), expected);
}
