//! Efficiency, placement and findings, on programs whose losses are known.
//!
//! On a loaded machine any job may also wait for a CPU, and be told so.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::made_up::{MadeUp, read};
use super::{Rows, assert_has, assert_near, hpprof, json, number};
use crate::support::*;

tests![
    efficiency_and_savings_are_exact,
    an_imbalance_within_noise_is_not_called_balanced,
    serial_code_is_named,
    a_narrow_team_is_not_called_imbalanced,
    the_holder_of_a_lock_is_named,
    a_load_that_moves_is_unexplained_waiting,
    a_load_that_moves_among_threads_is_not_called_balanced,
    a_blocked_rank_is_named,
    a_hybrid_job_saves_wall_time,
    a_balanced_job_has_no_finding,
    threads_on_one_core_wait_for_a_cpu,
    a_killed_process_leaves_its_placement,
    run_queue_time_is_known_without_schedstat,
    peak_memory_is_not_inherited_through_exec,
    reading_and_idle_cores_are_named,
];

#[derive(Debug)]
struct Summary(Value);

impl Summary {
    fn of(scratch: &Scratch, folder: &str) -> Self {
        let report = json(hpprof(scratch, &format!("report -f json {folder}")));
        Self(report["summary"].clone())
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }

    /// Those that do not depend on the machine's load.
    fn kinds(&self) -> Vec<&str> {
        let kinds = self.findings().map(|it| it["kind"].as_str().unwrap());
        kinds.filter(|kind| *kind != "oversubscribed").collect()
    }

    /// Returns its saving.
    #[track_caller]
    fn expect(&self, kind: &str, parts: &[&str]) -> &Value {
        let found = self.findings().find(|finding| finding["kind"] == kind);
        let found = found.unwrap_or_else(|| panic!("no finding is {kind}: {:#}", self.0));
        assert_has(found["text"].as_str().unwrap(), parts);
        &found["saving_seconds"]
    }

    fn run_queue_seconds(&self) -> f64 {
        number(&self.0["placement"]["run_queue_seconds"])
    }

    fn efficiency(&self, name: &str) -> &Value {
        &self.0["efficiency"][name]
    }
}

fn threads() -> PathBuf {
    Fixture::new("diagnosis/threads.c").flag("-fopenmp").build()
}

fn first_cpu() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, list) = status.split_once("Cpus_allowed_list:").unwrap();
    let digits = list.trim().chars().take_while(char::is_ascii_digit);
    digits.collect()
}

/// `hprun`, bound to one CPU.
fn confined(scratch: &Scratch) -> Command {
    let mut taskset = scratch.command(require("taskset"));
    taskset.args(["-c", &first_cpu()]).arg(hprun_path());
    taskset
}

fn run_threads(mut hprun: Command, phases: &str) -> Outcome {
    hprun.env("OMP_WAIT_POLICY", "passive");
    hprun.args(["-o", "run"]).arg(threads());
    hprun.args(phases.split(' ')).run()
}

fn run_ranks(mpi: Mpi, options: &[&str], job: &str) -> Scratch {
    let program = mpi.fixture("diagnosis/ranks.c").flag("-fopenmp").build();
    let scratch = Scratch::new();
    let mut mpiexec = mpi.mpiexec(&scratch);
    mpiexec.env("OMP_WAIT_POLICY", "passive");
    mpiexec.args(["-n", "2"]).arg(hprun_path()).args(options);
    mpiexec.args(["-o", "run"]).arg(program).arg(job);
    mpiexec.run().success();
    scratch
}

fn made_up_ranks(milliseconds: &[u64]) -> Scratch {
    let scratch = Scratch::new();
    for (rank, &sweep) in (0..).zip(milliseconds) {
        let made_up = MadeUp::new("run").rank(rank, milliseconds.len() as u32);
        made_up.write(&scratch, &[&[("main;sweep", &[sweep])]]);
    }
    scratch
}

fn efficiency_and_savings_are_exact() {
    let scratch = made_up_ranks(&[400, 1000, 400, 200]);
    let summary = Summary::of(&scratch, "run");
    let figures = ["parallel", "load_balance", "communication"].map(|it| summary.efficiency(it));
    assert_eq!(json!(figures), json!([50.0, 50.0, 100.0]));
    let parts = ["Rank 1 lags", "100% more", "mostly in sweep"];
    assert_eq!(summary.expect("load_imbalance", &parts), 0.5);
    assert!(Summary::of(&scratch, "--ranks 0,2 run").kinds().is_empty());

    let serial = Summary::of(&scratch, "--ranks 1 run");
    assert!(serial.efficiency("parallel").is_null(), "{serial:?}");
}

fn an_imbalance_within_noise_is_not_called_balanced() {
    let verdict = |milliseconds| {
        let scratch = made_up_ranks(milliseconds);
        let views = ["report run", "report -v ranks run"];
        views.map(|view| read(&scratch, view).success().stdout)
    };
    let [report, ranks] = verdict(&[8, 12]);
    assert_has(&report, &["could hide a load imbalance"]);
    assert_has(&ranks, &["Cannot tell", "20.0% over the mean"]);
    assert!(!(report + &ranks).contains("balanced"));
    assert_has(&verdict(&[800, 810])[1], &["Work is balanced"]);
    assert_has(&verdict(&[800, 1200])[1], &["Rank 1 lags"]);
}

fn serial_code_is_named() {
    let scratch = Scratch::new();
    run_threads(scratch.hprun(), "even serial").success();
    let summary = Summary::of(&scratch, "run");
    let saving = summary.expect("serial", &["1 of 2 threads", "mostly in set_up"]);
    assert_near(saving, 0.25, 0.03);
    assert_near(summary.efficiency("load_balance"), 58.3, 3.0);
    assert_near(summary.efficiency("parallel"), 55.0, 7.0);
}

fn a_narrow_team_is_not_called_imbalanced() {
    let scratch = Scratch::new();
    run_threads(confined(&scratch), "wide even even even").success();
    let summary = Summary::of(&scratch, "run");
    assert!(!summary.kinds().contains(&"load_imbalance"), "{summary:?}");
    assert!(
        number(summary.efficiency("load_balance")) > 90.0,
        "{summary:?}"
    );
}

fn the_holder_of_a_lock_is_named() {
    let scratch = Scratch::new();
    run_threads(scratch.hprun(), "locked").success();
    let summary = Summary::of(&scratch, "run");
    // The lock is not fair, so one thread waits for all of the other's turns, or for half.
    assert_near(
        summary.expect("lock_contention", &["held in locked"]),
        0.2,
        0.15,
    );
}

fn a_load_that_moves_is_unexplained_waiting() {
    let scratch = run_ranks(Mpi::Mpich, &[], "moving");
    let summary = Summary::of(&scratch, "run");
    summary.expect("unexplained_waiting", &["hprun -t", "--view causes"]);
    assert_eq!(summary.kinds(), ["unexplained_waiting"]);
    assert_near(summary.efficiency("load_balance"), 95.0, 5.0);
    assert_near(summary.efficiency("communication"), 55.0, 25.0);
    let ranks = hpprof(&scratch, "report -v ranks run").stdout;
    assert!(
        ranks.contains("unexplained") && !ranks.contains("balanced"),
        "{ranks}"
    );
}

fn a_load_that_moves_among_threads_is_not_called_balanced() {
    let scratch = Scratch::new();
    run_threads(scratch.hprun(), "turns").success();
    let summary = Summary::of(&scratch, "run");
    assert_near(summary.efficiency("parallel"), 40.0, 25.0);
    let threads = hpprof(&scratch, "report -v threads run").stdout;
    assert!(
        !summary.kinds().is_empty() && !threads.contains("balanced"),
        "{threads}"
    );
}

fn a_blocked_rank_is_named() {
    let scratch = run_ranks(Mpi::Open, &[], "late");
    let summary = Summary::of(&scratch, "run");
    let parts = ["rank 0 is blocked", "hprun -t -e REALTIME"];
    let saving = summary.expect("unexplained_waiting", &parts);
    assert_near(saving, 1.0, 0.1 + summary.run_queue_seconds());
    let ranks = hpprof(&scratch, "report -v ranks run").stdout;
    assert!(!ranks.contains("balanced"), "{ranks}");

    let scratch = run_ranks(Mpi::Open, &["-e", "REALTIME"], "late");
    let summary = Summary::of(&scratch, "run");
    let parts = ["Rank 0 is blocked", "mostly in slow_read"];
    let saving = summary.expect("blocked", &parts);
    assert_near(saving, 1.0, 0.1 + summary.run_queue_seconds());
}

fn a_hybrid_job_saves_wall_time() {
    let scratch = run_ranks(Mpi::Open, &[], "hybrid");
    let summary = Summary::of(&scratch, "run");
    assert_near(
        summary.expect("load_imbalance", &["Rank 0 lags"]),
        0.15,
        0.03,
    );
    assert_near(&summary.efficiency("mpi")["load_balance"], 62.5, 5.0);
    assert_near(&summary.efficiency("openmp")["parallel"], 97.0, 5.0);
    // Open MPI binds each of two ranks to a core.
    summary.expect("oversubscribed", &["busy threads of rank", "--map-by"]);
    let rows = Rows::of(hpprof(&scratch, "report -v ranks -f json run"));
    assert_near(&rows.named("work")["saving"], 0.15, 0.03);
}

fn a_balanced_job_has_no_finding() {
    for mpi in [Mpi::Open, Mpi::Mpich] {
        let summary = Summary::of(&run_ranks(mpi, &[], "balanced"), "run");
        // Ranks that lose their CPUs by turns do wait for each other.
        let is_crowded = number(&summary.0["placement"]["run_queue_percent"]) > 3.0;
        let kinds = summary.kinds();
        assert!(
            kinds.is_empty() || is_crowded && kinds == ["unexplained_waiting"],
            "{summary:?}"
        );
        assert_near(summary.efficiency("load_balance"), 98.0, 2.0);
    }
}

fn threads_on_one_core_wait_for_a_cpu() {
    let scratch = Scratch::new();
    let mut hprun = confined(&scratch);
    hprun.args(["-e", "REALTIME"]);
    run_threads(hprun, "even even even serial skewed").success();
    let summary = Summary::of(&scratch, "run");
    let core = format!("2 busy threads are bound to one core (CPU {})", first_cpu());
    assert!(number(summary.expect("oversubscribed", &[&core])) > 0.2);
    assert_near(summary.expect("serial", &["set_up"]), 0.25, 0.03);
    let parts = ["In skewed [OpenMP region", "thread 1 does"];
    assert_near(summary.expect("load_imbalance", &parts), 0.15, 0.03);
    let savings: Vec<_> = (summary.findings().map(|it| number(&it["saving_seconds"]))).collect();
    assert!(savings.is_sorted_by(|a, b| a >= b), "{savings:?}");

    assert!(
        number(&summary.0["shares"]["waiting_for_a_cpu"]) > 10.0,
        "{summary:?}"
    );
    let rows = Rows::of(hpprof(&scratch, "report -v threads -f json run"));
    let is_own_wait =
        |row: &&Value| row["kind"] == "wait" && row["name"].to_string().contains("even");
    assert_eq!(rows.0.iter().find(is_own_wait), None);

    // `script` gives it a terminal.
    let report = format!(
        "stty rows 24 cols 80; NO_COLOR=1 {} report run",
        hpprof_path().display()
    );
    let mut script = scratch.command(require("script"));
    let screen = script
        .args(["-qec", &report, "/dev/null"])
        .run()
        .success()
        .stdout;
    assert_has(
        &screen,
        &["Parallel efficiency", "Findings", "Top functions"],
    );
    assert!(screen.lines().count() < 24, "{screen}");
}

fn a_killed_process_leaves_its_placement() {
    let scratch = Scratch::new();
    let mut hprun = confined(&scratch);
    hprun.unprivileged();
    assert!(
        !run_threads(hprun, "memory even even even die")
            .status
            .success()
    );
    hpprof(&scratch, "merge -o merged run").success();
    for path in ["run", "merged"] {
        let summary = Summary::of(&scratch, path);
        assert_near(&summary.0["peak_rss_bytes"], 75e6, 10e6);
        assert_eq!(summary.0["placement"]["cores_given"], 1);
        summary.expect("oversubscribed", &["bound to one core"]);
        let each = format!("report -v threads --each -f json {path}");
        let threads = Rows::of(hpprof(&scratch, &each)).0;
        assert_eq!(threads.len(), 2);
        for thread in threads {
            assert_eq!(thread["cpus"], first_cpu());
            assert!(number(&thread["run_queue"]) > 0.15, "{thread}");
        }
    }
}

fn run_queue_time_is_known_without_schedstat() {
    let scratch = Scratch::new();
    let without_tasks = |command: &[&str]| {
        let hide = r#"mount -t tmpfs none /proc/$$/task && exec "$@""#;
        let mut unshare = scratch.command(require("unshare"));
        unshare.args(["-rm", "sh", "-c", hide, "sh"]).args(command);
        unshare
    };
    if !without_tasks(&["true"]).run().status.success() {
        skip("no private mounts can be made here");
    }
    let mut hprun = without_tasks(&["taskset", "-c", &first_cpu()]);
    hprun.arg(hprun_path());
    run_threads(hprun, "even even even").success();
    let summary = Summary::of(&scratch, "run");
    let placement = &summary.0["placement"];
    assert_eq!(placement["run_queue_is_partial"], true);
    assert!(
        number(&placement["run_queue_percent"]) > 35.0,
        "{placement}"
    );
    summary.expect("oversubscribed", &["at least", "bound to one core"]);
}

fn peak_memory_is_not_inherited_through_exec() {
    let scratch = Scratch::new();
    let mut parent = scratch.command(threads());
    parent.args(["memory", "exec"]).arg(hprun_path());
    parent.args(["-o", "run", "true"]).run().success();
    let peak = number(&Summary::of(&scratch, "run").0["peak_rss_bytes"]);
    assert!((2e5..3e7).contains(&peak), "{peak}");
}

fn reading_and_idle_cores_are_named() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.env("SLURM_CPUS_ON_NODE", "64");
    run_threads(hprun, "read").success();
    let summary = Summary::of(&scratch, "run");
    assert_near(summary.expect("io", &["mostly from load_input"]), 0.2, 0.06);
    summary.expect("idle_cores", &["are idle: the job works on 1."]);
}
