//! Each view's figures, on made-up profiles.

use hprun_profile::{MetricFlags, Quantity, Rank};
use serde_json::json;

use super::made_up::{MadeUp, Stack, read, serial};
use super::{Rows, assert_has, assert_near, json};
use crate::support::*;

tests![
    the_default_report_is_exact,
    recursion_is_counted_once,
    callers_share_a_functions_time,
    filters_leave_what_was_asked_for,
    the_lagging_rank_and_function_are_named,
    lags_that_cancel_in_the_sum_are_found,
    deep_recursion_and_a_flat_profile_stay_readable,
    a_ranks_helpers_and_spawned_ranks_are_told_apart,
    two_jobs_in_a_folder_are_never_added,
    several_events_give_columns_and_ratios,
    wall_time_is_split_into_on_and_off_the_cpu,
    a_window_cuts_the_trace,
    doubts_are_said,
    a_difference_within_noise_is_marked,
    lost_scaling_is_placed,
    bad_requests_name_the_fix,
];

const PROGRAM: &[Stack] = &[
    ("main;setup;fill", &[100]),
    ("main;solve;sweep", &[600]),
    ("main;solve;fill", &[200]),
    ("main;solve", &[100]),
];

fn the_default_report_is_exact() {
    let expected = "\
app
1 process, 1 thread, 1 host; 1.00 s wall, 1.00 s CPU; 1,000 samples of CPUTIME
Computing 100.0%, MPI 0.0%, OpenMP waiting 0.0%, I/O 0.0%

Hot path
 Total       %   Self  Function   Where
1.00 s  100.0%         main       [generated]
0.90 s   90.0%  10.0%    solve    [generated]
0.60 s   60.0%  60.0%      sweep  [generated]

Top functions
   Self      %    Total      %  Function  Where
0.600 s  60.0%  0.600 s  60.0%  sweep     [generated]
0.300 s  30.0%  0.300 s  30.0%  fill      [generated]
0.100 s  10.0%  0.900 s  90.0%  solve     [generated]
More: --view top-down|bottom-up|flat|lines|threads, hpprof annotate
";
    assert_eq!(
        read(&serial(PROGRAM), "report run").success().stdout,
        expected
    );
}

fn recursion_is_counted_once() {
    let scratch = serial(&[
        ("main;walk;walk;visit;walk", &[30]),
        ("main;walk;visit", &[10]),
    ]);
    let flat = Rows::of(read(&scratch, "report -v flat -f json run"));
    assert_eq!(
        (&flat.named("walk")["self"], &flat.named("walk")["total"]),
        (&json!(0.03), &json!(0.04))
    );
    assert_eq!(flat.named("visit")["total"], 0.04);
    let callers = Rows::of(read(
        &scratch,
        "report -v bottom-up -f json --function walk --depth 1 run",
    ));
    assert_eq!(callers.named("walk")["total"], 0.04);
    let folded = Rows::of(read(
        &scratch,
        "report -v top-down -f json --fold-recursion run",
    ));
    assert_eq!(folded.names(), ["main", "walk", "visit"]);
}

fn callers_share_a_functions_time() {
    let rows = Rows::of(read(
        &serial(PROGRAM),
        "report -v bottom-up -f json --function fill run",
    ));
    assert_eq!(rows.names(), ["fill", "solve", "main", "setup", "main"]);
    assert_eq!(rows.named("solve")["self"], 0.2);
    assert_eq!(rows.named("setup")["self_percent"], 10.0);
}

fn filters_leave_what_was_asked_for() {
    let scratch = Scratch::new();
    MadeUp::new("run")
        .rank(0, 2)
        .write(&scratch, &[PROGRAM, &[("helper", &[50])]]);
    MadeUp::new("run")
        .rank(1, 2)
        .write(&scratch, &[&[("main;other", &[40])]]);
    for (options, expected) in [
        ("-v flat --ranks 1", "other main"),
        ("-v flat --threads 1-", "helper"),
        ("-v flat --function ^S", "sweep solve setup"),
        ("-v flat --under setup", "fill main setup"),
        ("-v flat --exclude main", "helper"),
        ("-v flat --limit 2", "sweep fill"),
        ("-v flat --sort total --threshold 50%", "main solve sweep"),
        ("-v top-down --depth 1 --module generated", "main helper"),
        ("-v top-down --threshold 15", "main solve sweep fill"),
        ("-v top-down --function sweep", "main solve sweep"),
    ] {
        let rows = Rows::of(read(&scratch, &format!("report -f json {options} run")));
        let mut names = rows.names();
        // Rows with no time of their own tie.
        if options.contains("--under") {
            names.sort();
        }
        assert_eq!(names.join(" "), expected, "{options}");
    }
}

fn the_lagging_rank_and_function_are_named() {
    let scratch = Scratch::new();
    for (rank, sweep) in [(0, 400), (1, 0), (2, 1000), (3, 200)] {
        MadeUp::new("run").rank(rank, 4).write(
            &scratch,
            &[&[
                ("main;sweep", &[sweep]),
                ("main;fill", &[500 + u64::from(rank)]),
            ]],
        );
    }
    let rows = Rows::of(read(&scratch, "report -v ranks -f json run"));
    let figures = [
        "min",
        "min_rank",
        "mean",
        "max",
        "max_rank",
        "saving",
        "within_noise",
    ]
    .map(|key| &rows.named("sweep")[key]);
    assert_eq!(json!(figures), json!([0.0, 1, 0.4, 1.0, 2, 0.6, false]));
    assert_eq!(rows.named("fill")["within_noise"], true);
    assert_has(
        &read(&scratch, "report -v ranks run").stdout,
        &["Rank 2 lags", "mostly in sweep", "would save 0.60"],
    );
    assert_has(&read(&scratch, "report run").stdout, &["Rank 2 lags"]);
    assert_eq!(
        Rows::of(read(&scratch, "report -v ranks --each -f json run")).with("rank", 3)["computing"],
        0.703
    );
}

fn lags_that_cancel_in_the_sum_are_found() {
    let scratch = Scratch::new();
    for (rank, sweep, fill) in [(0, 900, 100), (1, 300, 700)] {
        MadeUp::new("run").rank(rank, 2).write(
            &scratch,
            &[&[
                ("main;sweep", &[sweep]),
                ("main;fill", &[fill]),
                ("main;both", &[5]),
            ]],
        );
    }
    assert_has(
        &read(&scratch, "report -v ranks run").stdout,
        &["If the others wait for it there", "save 0.300 s"],
    );
}

fn deep_recursion_and_a_flat_profile_stay_readable() {
    let deep = format!("main{}", ";walk".repeat(5000));
    let tree = read(&serial(&[(&deep, &[10])]), "report -v top-down run").stdout;
    assert!(
        tree.lines().count() < 120 && tree.contains("--fold-recursion"),
        "{tree}"
    );

    let flat: Vec<Stack> = [
        "main;a;b;c",
        "main;a;b;d",
        "main;a;b;e",
        "main;a;f",
        "main;g",
        "main;h",
        "main;i",
        "main;j",
    ]
    .into_iter()
    .zip([&[6][..], &[5], &[5], &[14], &[20], &[20], &[20], &[10]])
    .collect();
    let report = json(read(&serial(&flat), "report -f json run"));
    assert_eq!(
        Rows(report["hot_path"].as_array().unwrap().clone()).names(),
        ["main", "a", "b"]
    );
}

fn a_ranks_helpers_and_spawned_ranks_are_told_apart() {
    let scratch = Scratch::new();
    let first = MadeUp::new("run").rank(0, 2);
    MadeUp {
        command: "wrapper.sh",
        ..first.clone()
    }
    .write(&scratch, &[&[("shell", &[2])]]);
    first.write(&scratch, &[PROGRAM]);
    first.clone().rank(1, 2).write(&scratch, &[PROGRAM]);
    let spawned = Rank {
        world: 77,
        rank: 0,
        size: Some(3),
        local_rank: None,
    };
    MadeUp {
        rank: Some(spawned),
        ..first
    }
    .write(&scratch, &[&[("child", &[5])]]);
    MadeUp {
        command: "/usr/bin/orted",
        ..MadeUp::new("run")
    }
    .write(&scratch, &[&[("daemon", &[900])]]);

    let report = json(read(&scratch, "report -f json run"));
    let summary = ["command", "ranks", "processes", "total"].map(|key| &report["summary"][key]);
    assert_eq!(json!(summary), json!(["app", 3, 4, 2.007]));
    assert_has(
        &read(&scratch, "info run").stdout,
        &["0 (helper)", "Ranks 1-2 of 3 in spawn 1 are missing"],
    );
    assert_eq!(
        read(&scratch, "export -f folded --world 1 run").stdout,
        "child 5000\n"
    );
    assert_has(
        &read(&scratch, "export -f folded --world 0 --ranks 0 run").stdout,
        &["shell 2000", "sweep 600000"],
    );
}

fn two_jobs_in_a_folder_are_never_added() {
    let scratch = serial(&[("first", &[10])]);
    MadeUp {
        experiment: 2,
        ..MadeUp::new("run")
    }
    .write(&scratch, &[&[("second", &[20])]]);
    let latest = read(&scratch, "export -f folded run").success();
    assert_eq!(latest.stdout, "second 20000\n");
    assert_has(&latest.stderr, &["another job", "--job 1"]);
    assert_eq!(
        read(&scratch, "export -f folded --job 1 run").stdout,
        "first 10000\n"
    );
    assert_has(&read(&scratch, "report run").stdout, &["holds 2 jobs"]);
}

fn several_events_give_columns_and_ratios() {
    let scratch = Scratch::new();
    let metrics = vec![
        ("PAPI_TOT_CYC", Quantity::Events, MetricFlags::MULTIPLEXED),
        ("instructions", Quantity::Events, MetricFlags::THROTTLED),
    ];
    MadeUp {
        metrics,
        ..MadeUp::new("run")
    }
    .write(
        &scratch,
        &[&[("main;stall", &[800, 200]), ("main;fly", &[200, 600])]],
    );
    let rows = Rows::of(read(&scratch, "report -v flat -f json run"));
    let figures =
        ["self", "self_instructions", "self_instructions_per_cycle"].map(|key| &rows.0[0][key]);
    assert_eq!(json!(figures), json!([800, 200, 0.25]));
    assert_eq!(
        Rows::of(read(
            &scratch,
            "report -v flat -f json --event INSTRUCTIONS run"
        ))
        .names()[0],
        "fly"
    );
    assert_has(
        &read(&scratch, "report run").stdout,
        &[
            "IPC",
            "3.00",
            "PAPI_TOT_CYC was multiplexed",
            "throttled instructions",
        ],
    );
}

fn wall_time_is_split_into_on_and_off_the_cpu() {
    let scratch = Scratch::new();
    let metrics = [Quantity::OnCpuTime, Quantity::OffCpuTime]
        .map(|quantity| ("REALTIME", quantity, MetricFlags::empty()))
        .to_vec();
    MadeUp {
        metrics,
        ..MadeUp::new("run")
    }
    .write(
        &scratch,
        &[&[("main;work", &[250, 0]), ("main;nap", &[0, 750])]],
    );
    let report = json(read(&scratch, "report -f json run"));
    assert_eq!(report["summary"]["shares"]["other_waiting"], 75.0);
    assert_eq!(
        json!(["name", "self", "self_on-CPU", "self_off-CPU"].map(|key| &report["rows"][0][key])),
        json!(["nap", 0.75, 0.0, 0.75])
    );
    assert_eq!(
        read(&scratch, "export -f folded --event on-cpu run").stdout,
        "main;work 250000\n"
    );
}

fn a_window_cuts_the_trace() {
    let rows = Rows::of(read(
        &serial(PROGRAM),
        "report -v flat -f json --from 500ms --to 0.75 run",
    ));
    assert_eq!(rows.names(), ["sweep", "fill", "main", "solve"]);
    assert_near(&rows.named("sweep")["self"], 0.2, 2e-6);
    assert_near(&rows.named("fill")["self"], 0.05, 2e-6);
}

fn doubts_are_said() {
    let scratch = Scratch::new();
    let made_up = MadeUp {
        requested: Some("cycles"),
        ..MadeUp::new("run").rank(1, 4)
    };
    made_up.write(
        &scratch,
        &[&[("main", &[75]), ("[partial];assembly;leaf", &[25])]],
    );
    let said = [
        "Ranks 0,2-3 of 4 are missing",
        "cycles could not be counted",
        "off by 10 points",
        "25.0% of stacks are partial",
    ];
    assert_has(&read(&scratch, "report --event cycles run").stdout, &said);
    assert_has(&read(&scratch, "export -f folded run").stderr, &said[..2]);
    let broken = &json(read(&scratch, "info --json run"))["broken_stacks"][0];
    assert_eq!(
        json!([&broken["function"], &broken["samples"], &broken["reason"]]),
        json!(["assembly", 25, "no unwind information"])
    );
}

fn a_difference_within_noise_is_marked() {
    let scratch = serial(PROGRAM);
    let later: &[Stack] = &[
        ("main;setup;fill", &[100]),
        ("main;solve;sweep", &[620]),
        ("main;solve;fill", &[500]),
        ("main;check", &[90]),
    ];
    MadeUp::new("later").write(&scratch, &[later]);
    let functions = Rows::of(read(&scratch, "diff -f json run later"));
    assert_eq!(
        json!(["name", "change", "within_noise"].map(|key| &functions.0[0][key])),
        json!(["fill", 0.3, false])
    );
    assert_eq!(functions.named("sweep")["within_noise"], true);
    let paths = Rows::of(read(&scratch, "diff -v top-down -f json run later"));
    let grown = paths.path_to(|row| row["name"] == "fill" && row["change"] == 0.3);
    assert_eq!(grown[1]["name"], "solve");
    assert_has(
        &read(&scratch, "diff run later").stdout,
        &["+31.0%", "new", "gone", "~"],
    );
}

fn lost_scaling_is_placed() {
    let scratch = Scratch::new();
    for (folder, ranks, sweep) in [("two", 2, 1000), ("strong", 4, 500), ("weak", 4, 1000)] {
        for rank in 0..ranks {
            let gather = 50 * u64::from(ranks);
            MadeUp::new(folder).rank(rank, ranks).starting_at(0).write(
                &scratch,
                &[&[("main;sweep", &[sweep]), ("main;gather", &[gather])]],
            );
        }
    }
    for (kind, loss) in [("strong", 600.0 / 2800.0), ("weak", 100.0 / 1200.0)] {
        let diff = json(read(&scratch, &format!("diff -f json two {kind}")));
        assert_eq!(
            (&diff["scaling"], &diff["rows"][0]["name"]),
            (&json!(kind), &json!("gather"))
        );
        assert_near(&diff["rows"][0]["scaling_loss_percent"], 100.0 * loss, 0.01);
        assert_near(&diff["efficiency_percent"], 100.0 * (1.0 - loss), 0.01);
    }
}

fn bad_requests_name_the_fix() {
    let scratch = serial(PROGRAM);
    for (arguments, said) in [
        ("report nowhere", "give the directory that hprun named"),
        ("report .", "directories inside it: ./run"),
        ("report run run", "name one"),
        ("report --ranks 7 run", "which are 0"),
        ("report --ranks 3-1 run", "runs backwards"),
        ("report --event cycles run", "only CPUTIME"),
        ("report --from 5 run", "after the job's end"),
        ("report --from 0.5 --to 0.2 run", "later than"),
        (
            "report --function nothing run",
            "matches no sampled function",
        ),
        ("report --threshold lots run", "from 0 to 100"),
        (
            "report -o run/5000000.hprun run",
            "would overwrite a profile",
        ),
        ("annotate nothing run", "matches no sampled function"),
    ] {
        let outcome = read(&scratch, arguments);
        assert!(
            !outcome.status.success() && outcome.stdout.is_empty(),
            "{outcome}"
        );
        assert_has(&outcome.stderr, &[said]);
    }
}
