//! Hardware counters, against the program's own count. `scripts/test-kernels` runs these on an
//! emulated Arm PMU, whose `instructions` overflows late, so only its totals are held to account.

use crate::support::*;

tests![
    cycles_with_a_trace,
    papi_tot_cyc_with_a_trace,
    a_period_gives_the_same_counts,
    instructions_add_up,
    a_killed_run_keeps_its_counts_and_its_cpu_time,
    two_counters_with_one_period_stay_apart,
    multiplexed_counts_are_scaled_and_said_to_be,
    libpfm_names_an_event,
    a_preset_that_the_cpu_lacks_is_refused,
];

struct Counted {
    scratch: Scratch,
    outcome: Outcome,
}

/// `arguments` are those of `counted.c`.
fn count(options: &str, arguments: &[&str]) -> Counted {
    require_event(arguments[0]);
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.unprivileged().args(options.split(' '));
    if is_guest() {
        // libpfm does not know the emulated CPU.
        hprun.env("LIBPFM_FORCE_PMU", "arm_n1");
    }
    let program = Fixture::new("events/counted.c").build();
    let outcome = hprun.arg(program).args(arguments).run();
    assert!(outcome.status.success() || arguments.len() > 1, "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "a warning: {outcome}");
    Counted { scratch, outcome }
}

impl Counted {
    fn folded(&self, event: &str) -> Folded {
        self.scratch.profile().folded_with(&["--event", event])
    }

    fn report(&self) -> String {
        self.scratch.profile().hpprof(&["report"]).stdout
    }

    #[track_caller]
    fn assert_total(&self, folded: &Folded) {
        let own: f64 = self.outcome.stdout.trim().parse().unwrap();
        let error = 100.0 * (folded.total() as f64 / own - 1.0);
        assert!(error.abs() <= 2.0, "{error:.1}% off {own}:\n{folded}");
    }

    #[track_caller]
    fn assert_shares_and_total(&self, event: &str) {
        let folded = self.folded(event);
        assert_shares(&folded, 3.0);
        self.assert_total(&folded);
    }
}

#[track_caller]
fn assert_shares(folded: &Folded, tolerance_points: f64) {
    for (function, share) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        folded.assert_share(&format!("_start;main;{function}"), share, tolerance_points);
    }
}

fn with_a_trace(event: &str) {
    let counted = count(&format!("-t -e {event}"), &["cycles"]);
    counted.assert_shares_and_total(event);
    let report = counted.report();
    let is_honest = !report.contains("could not be counted") && !report.contains("CPUTIME");
    assert!(is_honest && report.contains(event), "{report}");
    // The trace has the order of the work.
    let early = counted.scratch.profile().folded_with(&["--to", "450ms"]);
    assert!(
        early.value("half") > 0 && early.value("fifth") == 0,
        "{early}"
    );
}

fn cycles_with_a_trace() {
    with_a_trace("cycles");
}

fn papi_tot_cyc_with_a_trace() {
    with_a_trace("PAPI_TOT_CYC");
}

fn a_period_gives_the_same_counts() {
    count("-e cycles@3M", &["cycles"]).assert_shares_and_total("cycles");
}

fn instructions_add_up() {
    let counted = count("-e cycles -e PAPI_TOT_INS@100003", &["instructions"]);
    counted.assert_total(&counted.folded("instructions"));
}

fn a_killed_run_keeps_its_counts_and_its_cpu_time() {
    let counted = count("-e cycles", &["cycles", "kill"]);
    counted.assert_shares_and_total("cycles");
    let report = counted.report();
    let (before, _) = report.split_once(" s CPU").expect(&report);
    let seconds: f64 = before.rsplit([' ', '\n']).next().unwrap().parse().unwrap();
    assert!((0.9..1.1).contains(&seconds), "{report}");
}

/// In step, each would overflow in the handler of the other.
fn two_counters_with_one_period_stay_apart() {
    let counted = count("-c 2M -e cycles -e 2*cycles", &["cycles"]);
    counted.assert_shares_and_total("cycles");
    assert_shares(&counted.folded("2*cycles"), 3.0);
}

/// The emulated CPU has seven counters, and the program takes one.
fn multiplexed_counts_are_scaled_and_said_to_be() {
    require_guest();
    let events = "cycles,2*cycles,3*cycles,4*cycles,5*cycles,6*cycles,7*cycles,8*cycles";
    let counted = count(&format!("-e {events}"), &["cycles"]);
    for (event, weight) in [("cycles", 1.0), ("8*cycles", 8.0)] {
        let folded = counted.folded(event);
        assert_shares(&folded, 5.0);
        // That CPU has a cycle each nanosecond.
        let seconds = folded.total() as f64 / weight / 1e9;
        assert!((0.8..1.1).contains(&seconds), "{event}:\n{folded}");
    }
    let report = counted.report();
    assert!(report.contains("multiplexed"), "{report}");
}

fn libpfm_names_an_event() {
    require_guest();
    count("-e arm_n1::cpu_cycles", &["cycles"]).assert_shares_and_total("ARM_N1::CPU_CYCLES");
}

/// The kernel's `cache-misses` and `L1-dcache-loads` mean something else on Arm.
fn a_preset_that_the_cpu_lacks_is_refused() {
    require_guest();
    for preset in ["PAPI_L3_TCM", "PAPI_LD_INS", "PAPI_DP_OPS"] {
        let scratch = Scratch::new();
        let mut hprun = scratch.hprun();
        let outcome = hprun.args(["-e", preset, "true"]).run().exits_with(2);
        assert!(outcome.stderr.contains("does not count it"), "{outcome}");
    }
}
