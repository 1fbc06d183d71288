use super::driver::{Hazard, fixture};

plain_hazards![
    no_eintr,
    whole_transfers,
    errno_kept,
    bad_arguments,
    large_fork,
    own_perf_event,
    locked_memory,
];

tests![floating_point, sandboxed_later, no_eintr_on_the_posix_timer];

fn floating_point() {
    let program = fixture("system_calls/floating_point.c").flag("-lm");
    Hazard::new(program.build()).check();
}

fn sandboxed_later() {
    let hazard = Hazard::in_c("system_calls/sandboxed_later");
    hazard.may_warn().check();
}

fn no_eintr_on_the_posix_timer() {
    for name in ["system_calls/no_eintr", "system_calls/whole_transfers"] {
        Hazard::in_c(name).without_perf_event().check();
    }
}
