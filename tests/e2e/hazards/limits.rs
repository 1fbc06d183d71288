//! Under a limit the program runs on, and one line on stderr and the profile say what was lost.

use super::driver::{Hazard, Measured};
use crate::support::*;

tests![
    perf_event_denied,
    no_locked_memory,
    no_pending_signals,
    no_timer_at_all,
    small_file_size,
    small_address_space,
    address_space_used_up,
    threads_that_need_all_the_address_space,
    full_disk,
    folder_deleted,
];

fn growing() -> Hazard {
    Hazard::in_c("limits/growing").may_warn()
}

#[track_caller]
fn assert_one_warning(measured: &Measured, cause: &str) {
    let warnings = measured.warnings().into_iter();
    let count = warnings.filter(|line| line.contains(cause)).count();
    assert!(count == 1, "{cause:?} {count} times: {}", measured.outcome);
}

#[track_caller]
fn assert_said_in_both_places(measured: &Measured, cause: &str) {
    assert_one_warning(measured, cause);
    let info = measured.scratch.profile().hpprof(&["info"]);
    assert!(info.stdout.contains(cause), "no {cause:?} in {info}");
}

/// What was stored before the limit was reached is kept.
#[track_caller]
fn assert_loss_is_reported(measured: &Measured, cause: &str) {
    assert_said_in_both_places(measured, cause);
    let profile = measured.scratch.profile();
    assert!(profile.folded().value("main;wander") > 0);
    let report = profile.hpprof(&["report"]);
    assert!(report.to_string().contains("lost"), "{report}");
}

fn perf_event_denied() {
    let measured = growing().without_perf_event().check();
    assert_said_in_both_places(&measured, "perf_event");
}

/// The kernel still gives each user a small allowance for perf buffers: see `many_at_once`.
fn no_locked_memory() {
    growing().limited("--memlock=0").check();
}

/// A POSIX timer needs a pending signal of its own, so system time cannot be placed.
fn no_pending_signals() {
    let measured = growing().limited("--sigpending=0").check_unharmed();
    assert_said_in_both_places(&measured, "timer");
}

fn no_timer_at_all() {
    let hazard = growing().limited("--sigpending=0").without_perf_event();
    assert_said_in_both_places(&hazard.check_unharmed(), "timer");
}

fn small_file_size() {
    // Unpacking the runtime is not what is under test.
    let scratch = Scratch::new();
    scratch.hprun().arg("true").unprivileged().run().success();
    let measured = growing().limited("--fsize=20000").check_unharmed();
    assert_loss_is_reported(&measured, "file size");
}

/// 32 MB hold the program with its second thread's stack, and must hold the runtime too.
fn small_address_space() {
    let hazard = growing().limited("--stack=8388608");
    hazard.limited("--as=33554432").check();
}

fn address_space_used_up() {
    let measured = Hazard::in_c("limits/address_space").may_warn().check();
    assert_said_in_both_places(&measured, "cannot grow: no memory");
}

fn threads_that_need_all_the_address_space() {
    for limit in ["as", "data"] {
        let hazard = Hazard::in_c("limits/many_threads").args([limit]);
        assert_said_in_both_places(&hazard.may_warn().check(), "leave the program its memory");
    }
}

fn full_disk() {
    let mut probe = Scratch::new().command(require("unshare"));
    probe.current_dir("/").args(["-rm", "true"]).unprivileged();
    if !probe.run().status.success() {
        skip("user namespaces are denied, so no small file system can be mounted");
    }
    let on_small_disk = r#"mkdir disk && mount -t tmpfs -o size=32k none disk && cd disk &&
        "$@" && cp -r . .."#;
    let hazard = growing().under(["unshare", "-rm", "sh", "-c"]);
    let measured = hazard.under([on_small_disk, "sh"]).check_unharmed();
    assert_loss_is_reported(&measured, "full");
}

fn folder_deleted() {
    let hazard = Hazard::in_c("limits/folder_deleted").may_warn();
    let measured = hazard.check_unharmed();
    assert_one_warning(&measured, "was deleted");
}
