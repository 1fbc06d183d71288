use super::driver::{Hazard, fixture};
use crate::support::*;

plain_hazards![first_open, close_all, dup2_over_all];

tests![
    limit_of_16,
    none_free,
    free_again,
    stderr_reused,
    stderr_broken
];

fn limit_of_16() {
    let hazard = Hazard::in_c("descriptors/limit_of_16");
    hazard.limited("--nofile=16").check();
}

fn none_free() {
    Hazard::in_c("descriptors/none_free").may_warn().check();
}

fn free_again() {
    let program = fixture("descriptors/free_again.c").build();
    let source = |arguments: &[&str]| {
        let scratch = Scratch::new();
        scratch
            .hprun()
            .arg(&program)
            .args(arguments)
            .run()
            .success()
            .stdout
    };
    if source(&[]) != "perf\n" {
        skip("perf_event is not available");
    }
    assert_eq!(source(&["run short"]), "perf\n");
}

fn stderr_reused() {
    Hazard::in_c("descriptors/stderr_reused").check();
}

fn stderr_broken() {
    Hazard::in_c("descriptors/stderr_broken").check();
}
