//! Counters. Software events take the same path through the runtime as hardware ones.

use crate::support::*;

tests![
    page_faults_match_a_known_count,
    a_frequency_still_gives_counts,
    several_events_give_several_columns,
    cycles_work_or_fall_back_with_one_warning,
    a_sum_weighs_its_terms,
    an_old_kernel_with_tickless_cores_gets_no_timer,
    bad_events_are_refused_before_the_program_starts,
    the_list_agrees_with_what_is_accepted,
    a_filter_that_kills_is_a_reason_like_any_other,
];

/// Whether the output of `hprun -L` says that the event works here.
fn works(list: &Outcome, event: &str) -> bool {
    let mut rows = list
        .stdout
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()));
    let row = rows.find(|row| row.first() == Some(&event));
    row.unwrap_or_else(|| panic!("no {event} in {list}"))[1] == "yes"
}

fn measure(scratch: &Scratch, options: &[&str]) -> Outcome {
    let program = Fixture::new("events/faults.c").build();
    scratch
        .hprun()
        .unprivileged()
        .args(options)
        .arg(program)
        .run()
        .success()
}

#[track_caller]
fn assert_faults(folded: &Folded, tolerance: u64) {
    for (function, faults) in [("many_faults", 30_000), ("few_faults", 10_000)] {
        let counted = folded.self_value(function);
        assert!(
            counted.abs_diff(faults) <= tolerance,
            "{function}:\n{folded}"
        );
    }
}

fn page_faults_match_a_known_count() {
    require_event("page-faults");
    for (event, tolerance) in [
        ("page-faults@100", 200),
        ("perf::PERF_COUNT_SW_PAGE_FAULTS@1", 60),
    ] {
        let scratch = Scratch::new();
        measure(&scratch, &["-e", event]);
        assert_faults(&scratch.profile().folded(), tolerance);
    }
}

fn a_frequency_still_gives_counts() {
    require_event("page-faults");
    let scratch = Scratch::new();
    measure(&scratch, &["-e", "page-faults@f5000"]);
    let folded = scratch.profile().folded();
    assert_faults(&folded, 4000);
    assert!((40_000..41_000).contains(&folded.total()), "{folded}");
}

fn several_events_give_several_columns() {
    require_event("page-faults");
    let scratch = Scratch::new();
    measure(
        &scratch,
        &[
            "-e",
            "cputime@1000",
            "-e",
            "faults@100",
            "-e",
            "minor-faults@250",
        ],
    );
    let profile = scratch.profile();
    assert_faults(&profile.folded_with(&["--event", "page-faults"]), 200);
    assert_faults(&profile.folded_with(&["--event", "minor-faults"]), 500);
    let time = profile.folded_with(&["--event", "CPUTIME"]);
    assert!((time.seconds("compute") - 0.2).abs() < 0.04, "{time}");

    let table = profile.hpprof(&["report", "--view", "flat", "--format", "csv"]);
    let header = table.stdout.lines().next().unwrap();
    assert!(
        header.contains("page-faults") && header.contains("minor-faults"),
        "{table}"
    );
}

fn cycles_work_or_fall_back_with_one_warning() {
    let has_counters = can_sample("cycles");
    for event in ["cycles", "PAPI_TOT_CYC"] {
        let scratch = Scratch::new();
        let outcome = measure(&scratch, &["-t", "-e", event]);
        let warnings = outcome.stderr.matches("sampling CPUTIME instead").count();
        assert_eq!(warnings, usize::from(!has_counters), "{outcome}");
        let profile = scratch.profile();
        assert!(profile.folded().self_value("compute") > 0);
        let report = profile.hpprof(&["report"]);
        assert_eq!(report.stdout.contains("CPUTIME"), !has_counters, "{report}");
        assert!(report.stdout.contains(event), "{report}");
    }
}

fn a_sum_weighs_its_terms() {
    require_event("page-faults");
    let scratch = Scratch::new();
    let outcome = measure(&scratch, &["-e", "faults + 2*minor-faults @100"]);
    let told = "page-faults+2*minor-faults every 100 events";
    assert!(outcome.stderr.contains(told), "{outcome}");
    let folded = scratch.profile().folded();
    let counted = folded.self_value("many_faults");
    assert!(counted.abs_diff(3 * 30_000) <= 600, "{folded}");
}

fn an_old_kernel_with_tickless_cores_gets_no_timer() {
    require_event("page-faults");
    let mut probe = Scratch::new().command(require("unshare"));
    probe.current_dir("/").args(["-rm", "true"]).unprivileged();
    if !probe.run().status.success() {
        skip("user namespaces are denied, so nohz_full cannot be made up");
    }
    let on_old_kernel = r#"cpus=/sys/devices/system/cpu && mount -t tmpfs none $cpus &&
        echo "$0" >$cpus/nohz_full && exec setarch --uname-2.6 "$@""#;
    for (cores, has_timer) in [("(null)", true), ("1-3", false)] {
        let scratch = Scratch::new();
        let mut command = scratch.command("unshare");
        command.args(["-rm", "sh", "-c", on_old_kernel, cores]);
        let program = Fixture::new("events/faults.c").build();
        let outcome = command.arg(hprun_path()).arg(program).unprivileged().run();
        assert_eq!(
            outcome.stderr.contains("nohz_full"),
            !has_timer,
            "{outcome}"
        );
        let folded = scratch.profile().folded();
        assert!((folded.seconds("compute") - 0.2).abs() < 0.06, "{folded}");
    }
}

fn bad_events_are_refused_before_the_program_starts() {
    for (event, message) in [
        ("instrucions", "did you mean instructions?"),
        ("gpu=nvidia", "GPU"),
        ("MEMLEAK@f100", "bytes between samples"),
        ("CPUTIME@0", "above zero"),
    ] {
        let scratch = Scratch::new();
        let outcome = scratch.hprun().args(["-e", event, "echo", "ran"]).run();
        assert!(
            !outcome.status.success() && outcome.stdout.is_empty(),
            "{outcome}"
        );
        assert!(outcome.stderr.contains(message), "{outcome}");
        assert!(scratch.profiles().is_empty());
    }
}

fn the_list_agrees_with_what_is_accepted() {
    let scratch = Scratch::new();
    let list = scratch.hprun().unprivileged().arg("-L").run().success();
    for event in ["page-faults", "cycles", "instructions"] {
        assert_eq!(works(&list, event), can_sample(event), "{event}");
    }
    for event in [
        "REALTIME",
        "major-faults",
        "task-clock",
        "instructions",
        "PAPI_L1_DCM",
        "IO",
    ] {
        let scratch = Scratch::new();
        let outcome = scratch
            .hprun()
            .unprivileged()
            .args(["-e", event, "true"])
            .run();
        assert_eq!(outcome.status.success(), works(&list, event), "{outcome}");
    }
}

fn a_filter_that_kills_is_a_reason_like_any_other() {
    let sandbox = Fixture::new("events/kill_on_perf_event.c").build();
    let run = |event| {
        let scratch = Scratch::new();
        let mut command = scratch.command(&sandbox);
        command.arg(hprun_path()).args(["-e", event, "true"]).run()
    };
    assert!(run("cycles").success().stderr.contains("CPUTIME instead"));
    let refused = run("page-faults").exits_with(2);
    assert!(refused.stderr.contains("perf_event"), "{refused}");
}
