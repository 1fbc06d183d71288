use super::driver::{Hazard, fixture};

plain_hazards![
    smallest_thread,
    small_sigaltstack,
    large_handler_frames,
    nearly_full_alternate,
    suspended_handler,
    guarded,
    overflow_caught,
    coroutines,
    deep_recursion,
    generated_code,
    overwritten_frames,
];

tests![nearly_full, nested_tasks, unlimited];

fn nearly_full() {
    let hazard = Hazard::in_c("stacks/nearly_full");
    hazard.limited("--stack=8388608").check();
}

fn nested_tasks() {
    Hazard::new(fixture("stacks/nested_tasks.c").flag("-fopenmp").build()).check();
}

/// Many job scripts say `ulimit -s unlimited`, which also changes where the kernel puts mappings.
fn unlimited() {
    let hazard = Hazard::in_c("limits/growing");
    hazard.limited("--stack=unlimited:").check();
}
