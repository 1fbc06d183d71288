//! Tests of `support`: if it let a failure through, every other test would be in doubt.

use std::panic::catch_unwind;
use std::time::Duration;

use crate::support::*;

tests![
    a_hang_fails_and_leaves_no_process,
    unprivileged_commands_are_not_root_and_can_write,
    paths_select_stacks_in_order,
    only_a_listed_skip_passes,
];

fn a_hang_fails_and_leaves_no_process() {
    let scratch = Scratch::new();
    let script = scratch.script("hang", "setsid sleep 1000 & echo $! ready; wait");
    let running = scratch.command(&script).start();
    running.wait_for_output("ready");
    let status = format!("/proc/{}/status", running.stdout().replace(" ready\n", ""));
    drop(running);
    wait_until("the grandchild's death", || {
        std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
    });

    let hang = catch_unwind(|| {
        let mut sleep = Scratch::new().command("sleep");
        sleep
            .current_dir("/")
            .arg("1000")
            .run_within(Duration::ZERO)
    });
    let message = hang.err().unwrap().downcast::<String>().unwrap();
    assert!(message.starts_with("timed out"), "{message}");
}

fn unprivileged_commands_are_not_root_and_can_write() {
    let scratch = Scratch::new();
    let script = scratch.script("who", "touch made && id -u");
    let outcome = scratch.command(script).unprivileged().run().success();
    assert_ne!(outcome.stdout, "0\n");
}

fn only_a_listed_skip_passes() {
    const TEST: &str = "loop_suite::programs_without_mpi";
    let scratch = Scratch::new();
    let run = |test: &str, list: &str| {
        let mut tests = scratch.command(std::env::current_exe().unwrap());
        tests.env("ALLOWED_SKIPS", scratch.write("list", list));
        tests.env("PATH", scratch.path()).arg(test).run()
    };
    for list in [TEST, "# Why.\nloop_suite::\n"] {
        assert!(run(TEST, list).success().stdout.contains("1 ignored"));
    }
    let failed = run(TEST, "loop_suite::programs\n").exits_with(101);
    assert!(failed.stdout.contains("no gfortran"), "{failed}");
    run("no_such_test", "").exits_with(101);
}

fn paths_select_stacks_in_order() {
    let folded = Folded::parse("main;a;operator new 30\nmain;b;a 10\n[partial];b 60\n");
    assert_eq!(folded.value("main;a"), 40);
    assert_eq!(folded.value("a;b"), 0);
    assert_eq!(folded.self_value("operator new"), 30);
    assert_eq!(folded.share("[partial]"), 60.0);
}
