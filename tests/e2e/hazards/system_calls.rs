use super::driver::{Hazard, fixture};
use crate::support::*;

plain_hazards![
    no_eintr,
    errno_kept,
    bad_arguments,
    large_fork,
    own_perf_event,
    locked_memory,
    no_cycle_counter,
    alignment_checks,
];

tests![
    whole_transfers,
    floating_point,
    sandboxed_later,
    deadly_filter,
    user_dispatch,
    no_eintr_on_the_posix_timer
];

/// Where the kernel's timers cannot place system time, the profile must say so.
fn check_transfers(hazard: Hazard) {
    if has_harmless_timers() {
        hazard.check();
        return;
    }
    let folded = hazard.check_unharmed().scratch.profile().folded();
    let seconds = folded.seconds("read_devices") + folded.seconds("[unplaced system time]");
    assert!(seconds > 0.1, "{folded}");
}

fn whole_transfers() {
    check_transfers(Hazard::in_c("system_calls/whole_transfers"));
}

fn floating_point() {
    let program = fixture("system_calls/floating_point.c").flag("-lm");
    Hazard::new(program.build()).check();
}

fn sandboxed_later() {
    let hazard = Hazard::in_c("system_calls/sandboxed_later");
    hazard.may_warn().check();
}

fn deadly_filter() {
    for kind in ["rebooting", "all-but-its-own", "some-mappings", "strict"] {
        let hazard = Hazard::in_c("system_calls/deadly_filter").args([kind]);
        let measured = hazard.may_warn().check();
        let report = measured.scratch.profile().hpprof(&["report"]).stdout;
        for text in [&measured.outcome.stderr, &report] {
            let is_said = text.contains("measured only until it installs a seccomp filter");
            assert_eq!(is_said, kind != "rebooting", "{kind}: {text}");
        }
        assert!(!report.contains("Killed or crashed"), "{report}");
    }
}

fn user_dispatch() {
    let hazard = Hazard::in_c("system_calls/user_dispatch");
    let outcome = hazard.may_warn().check().outcome;
    assert!(
        outcome.stderr.contains("syscall user dispatch"),
        "{outcome}"
    );
}

fn no_eintr_on_the_posix_timer() {
    let hazard = |name| Hazard::in_c(name).without_perf_event();
    hazard("system_calls/no_eintr").check();
    check_transfers(hazard("system_calls/whole_transfers"));
}
