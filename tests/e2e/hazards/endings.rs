//! However the program ends, the profile holds every sample taken.

use super::driver::Hazard;
use crate::support::*;

tests![
    underscore_exit,
    quick_exit,
    exit_by_system_call,
    abort,
    segmentation_fault,
    stack_overflow,
    sigterm,
    sigkill,
    sigkill_in_mid_sample,
];

fn ending(how: impl ToString) -> Hazard {
    Hazard::in_c("endings/ending").args([how.to_string()])
}

#[track_caller]
fn assert_state(hazard: Hazard, state: &str) {
    let info = hazard.check().scratch.profile().info();
    assert_eq!(info.processes[0].state, state);
}

fn underscore_exit() {
    assert_state(ending("_exit").exiting_with(3), "exited");
}

fn quick_exit() {
    assert_state(ending("quick_exit").exiting_with(3), "exited");
}

fn exit_by_system_call() {
    ending("exit_group").exiting_with(3).check();
}

fn abort() {
    assert_state(ending("abort").killed_by(libc::SIGABRT), "dead");
}

fn segmentation_fault() {
    assert_state(ending("fault").killed_by(libc::SIGSEGV), "dead");
}

fn stack_overflow() {
    assert_state(ending("overflow").killed_by(libc::SIGSEGV), "dead");
}

fn sigterm() {
    assert_state(ending(libc::SIGTERM).killed_by(libc::SIGTERM), "dead");
}

fn sigkill() {
    assert_state(ending(libc::SIGKILL).killed_by(libc::SIGKILL), "dead");
}

/// The kill comes from outside, at any instruction, while the file is growing.
fn sigkill_in_mid_sample() {
    for hundredths in [3, 5, 8, 13] {
        let scratch = Scratch::new();
        let hazard = Hazard::in_c("endings/endless");
        let running = hazard.measured_command(&scratch).start();
        running.wait_for_output(&format!("\n{hundredths}\n"));
        let samples_before = scratch.profile().info().samples();
        running.signal(libc::SIGKILL);
        let seconds = running.finish().stdout.lines().count() as f64 / 100.0;

        let profile = scratch.profile();
        assert!(profile.info().samples() >= samples_before);
        let export = profile.hpprof(&["export", "--format", "folded"]);
        assert!(!export.stderr.contains("damaged"), "{}", export.stderr);
        let folded = Folded::parse(&export.stdout);
        let kept = folded.seconds("main;wander");
        assert!(kept >= 0.8 * seconds - 0.01, "{seconds} s:\n{folded}");
    }
}
