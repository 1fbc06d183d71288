use std::fs;

use super::driver::{Hazard, fixture};

plain_hazards![
    shorter_than_a_period,
    asynchronous_cancellation,
    deferred_cancellation,
    main_exits_first,
    key_destructors,
    c11,
    started_by_libc,
    attributes,
];

tests![ten_thousand, many_at_once, cancellation_by_unwinding];

fn ten_thousand() {
    let measured = Hazard::in_c("threads/ten_thousand").check();
    let profile = measured.scratch.profile();
    let files = fs::read_dir(profile.path()).unwrap().map(Result::unwrap);
    let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
    let samples = profile.info().samples();
    let most = (64 << 10) + 2048 * samples;
    assert!(bytes <= most, "{bytes} bytes for {samples} samples");
}

fn many_at_once() {
    let hazard = Hazard::in_c("threads/many_at_once");
    hazard.limited("--memlock=65536").may_warn().check();
}

/// With `-fexceptions`, as in C++, clean-up handlers run only if libgcc can unwind every frame.
fn cancellation_by_unwinding() {
    for name in ["asynchronous", "deferred"] {
        let program = fixture(&format!("threads/{name}_cancellation.c"));
        Hazard::new(program.flag("-fexceptions").build()).check();
    }
}
