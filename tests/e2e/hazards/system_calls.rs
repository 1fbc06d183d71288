use super::driver::{Hazard, fixture};

plain_hazards![
    no_eintr,
    whole_transfers,
    errno_kept,
    bad_arguments,
    large_fork,
    own_perf_event,
    locked_memory,
    no_cycle_counter,
];

tests![
    floating_point,
    sandboxed_later,
    deadly_filter,
    user_dispatch,
    no_eintr_on_the_posix_timer
];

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
    for name in ["system_calls/no_eintr", "system_calls/whole_transfers"] {
        Hazard::in_c(name).without_perf_event().check();
    }
}
