//! REALTIME. Each program times its own functions, and aborts on EINTR or a short transfer.

use crate::support::*;

tests![
    sleeping_and_computing_each_show_within_five_percent,
    every_kind_of_wait_lands_in_its_caller,
    fortified_calls_are_placed_too,
    waits_can_be_left_by_any_means,
    openmp_waits_are_placed,
    brief_waits_add_up,
    computing_between_the_ticks_is_not_charged_to_the_sleep,
    old_condition_variables_still_work,
    a_wait_that_no_wrapper_sees_is_shown_as_unplaced,
    a_killed_process_keeps_the_wait_that_it_was_in,
    an_endless_wait_is_not_charged_to_an_earlier_caller,
];

/// Checks every function that the program timed against the profile, and returns that.
#[track_caller]
fn measure(scratch: &Scratch, program: Fixture, event: &str) -> Folded {
    let mut hprun = scratch.hprun();
    hprun
        .unprivileged()
        .args(["-e", event])
        .arg(program.build());
    let outcome = hprun.run().success();
    let folded = scratch.profile().folded();
    // An OpenMP worker's time lies under the function that opened its region too.
    let of_timing_thread = scratch.profile().folded_with(&["--threads", "0"]);
    assert!(!outcome.stdout.is_empty());
    for line in outcome.stdout.lines() {
        let (function, seconds) = line.split_once(' ').unwrap();
        let seconds: f64 = seconds.parse().unwrap();
        let found = of_timing_thread.seconds(function);
        // On a loaded machine, a turn in the run queue may fall to either side of a call.
        let tolerance = (0.05 * seconds).max(0.04);
        assert!(
            (found - seconds).abs() <= tolerance,
            "{function} took {seconds} s, not {found} s:\n{folded}"
        );
    }
    folded
}

fn sleeping_and_computing_each_show_within_five_percent() {
    let scratch = Scratch::new();
    let program = Fixture::new("realtime/sleep_and_compute.c");
    let folded = measure(&scratch, program, "REALTIME");
    assert!(folded.seconds("sleeper;nanosleep") > 0.99, "{folded}");
    let report = scratch.profile().hpprof(&["report"]);
    assert!(report.stdout.to_lowercase().contains("off-cpu"), "{report}");
}

fn every_kind_of_wait_lands_in_its_caller() {
    let program = Fixture::new("realtime/kinds.c");
    measure(&Scratch::new(), program, "REALTIME@f2000");
}

fn fortified_calls_are_placed_too() {
    let flags = ["-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64", "-no-pie"];
    let program = Fixture::new("realtime/kinds.c").flags(flags);
    measure(&Scratch::new(), program, "REALTIME");
}

fn waits_can_be_left_by_any_means() {
    let program = Fixture::new("realtime/leaving.cpp");
    let folded = measure(&Scratch::new(), program, "REALTIME@f1000");
    assert!(folded.seconds("until_cancelled") > 0.1, "{folded}");
    assert!(folded.seconds("until_the_exit") > 0.15, "{folded}");
    assert!(folded.seconds("compute_afterwards") > 0.08, "{folded}");
}

fn openmp_waits_are_placed() {
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let program = Fixture::new("realtime/openmp.c").flags(["-fopenmp", binding]);
        let folded = measure(&Scratch::new(), program, "REALTIME");
        // The second thread's last 0.3 s, idle in the pool, are placed as well.
        assert!(folded.seconds("[unplaced wait]") < 0.15, "{folded}");
        assert!(
            folded.seconds("at_a_barrier;GOMP_barrier") > 0.2,
            "{folded}"
        );
    }
}

fn brief_waits_add_up() {
    let program = Fixture::new("realtime/brief.c");
    let folded = measure(&Scratch::new(), program, "REALTIME@f1000");
    assert!(folded.share("naps;usleep") > 60.0, "{folded}");
}

fn computing_between_the_ticks_is_not_charged_to_the_sleep() {
    let scratch = Scratch::new();
    let program = Fixture::new("realtime/periodic.c").build();
    let events = ["-e", "CPUTIME@f2000", "-e", "REALTIME"];
    let outcome = scratch.hprun().args(events).arg(program).run().success();
    if outcome.stderr.contains("perf_event is not available") {
        skip("perf_event is not available");
    }
    let on_cpu = scratch.profile().folded_with(&["--event", "CPUTIME"]);
    assert!(on_cpu.seconds("main;compute") > 0.06, "{on_cpu}");
}

fn old_condition_variables_still_work() {
    let program = Fixture::new("realtime/old_condition.c");
    measure(&Scratch::new(), program, "REALTIME");
}

fn a_wait_that_no_wrapper_sees_is_shown_as_unplaced() {
    let program = Fixture::new("realtime/unwrapped.c");
    let folded = measure(&Scratch::new(), program, "REALTIME");
    assert!(folded.seconds("[unplaced wait]") > 0.29, "{folded}");
}

fn an_endless_wait_is_not_charged_to_an_earlier_caller() {
    let scratch = Scratch::new();
    let program = Fixture::new("realtime/same_depth.c").build();
    let running = scratch
        .hprun()
        .args(["-e", "REALTIME"])
        .arg(program)
        .start();
    running.wait_for_output("waiting");
    let waited = |path| scratch.profile().folded().seconds(path);
    wait_until("the wait to show", || waited("take_byte;read") > 0.5);
    assert!(waited("get_body;take_byte;read") > 0.25);
}

fn a_killed_process_keeps_the_wait_that_it_was_in() {
    let scratch = Scratch::new();
    let program = Fixture::new("trace/phases.c").build();
    let running = scratch
        .hprun()
        .args(["-e", "REALTIME"])
        .arg(program)
        .arg("wait")
        .start();
    running.wait_for_output("waiting");
    let waited = || scratch.profile().folded().seconds("main;pause");
    wait_until("the wait to show in the running job", || waited() > 0.2);
    running.signal(libc::SIGKILL);
    running.finish();
    assert!(scratch.profile().folded().seconds("idle") > 0.29);
}
