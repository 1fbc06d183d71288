use std::path::PathBuf;

use super::driver::{Hazard, Measured, fixture};
use crate::support::*;

plain_hazards![
    fork_under_locks,
    fork_in_odd_places,
    fork_without_libc,
    vfork,
    spawn,
    shell_children,
    exec_variants,
    failed_exec,
    empty_environment,
    large_environment,
    daemon,
    chdir,
    user_namespace,
    no_stray_child,
    exit_handlers,
];

tests![
    own_environment,
    privileges_dropped,
    inherited_state,
    runtime_hidden_or_removed,
    runtime_hidden_with_no_place_for_a_copy,
    static_child,
    library_lookups,
    static_program_behind_a_wrapper,
    child_of_32_bits,
    musl_child,
];

fn own_environment() {
    let hazard = Hazard::in_c("processes/own_environment");
    hazard.args(["", "two words", "-e", "--", "é\n"]).check();
}

fn privileges_dropped() {
    let hazard = Hazard::in_c("processes/privileges_dropped");
    hazard.run_as_this_user().may_warn().check();
}

fn inherited_state() {
    let program = fixture("processes/inherited_state.c").build();
    Hazard::new(&program).under([&program]).check();
}

/// In a mount namespace, with a copy of the libraries that no other test uses.
fn hiding_the_runtime(how: &str) -> Hazard {
    let mut probe = Scratch::new().command(require("unshare"));
    probe.current_dir("/").args(["-rm", "true"]).unprivileged();
    if !probe.run().status.success() {
        skip("user namespaces are denied, so nothing can be mounted");
    }
    let with_own_copy = r#"mkdir -p /tmp/hprun-0 && mount -t tmpfs -o mode=755 none /tmp/hprun-0 &&
        if [ -n "${INSTALLED_IN-}" ]; then mount -t tmpfs none "$INSTALLED_IN/lib"; fi && exec "$@""#;
    if is_root() {
        // Or else root's folder would be made by the user who runs the hazard.
        std::fs::create_dir_all("/tmp/hprun-0").unwrap();
    }
    let hazard = Hazard::in_c("processes/runtime_hidden").args([how]);
    hazard.under(["unshare", "-rm", "sh", "-c", with_own_copy, "sh"])
}

fn runtime_hidden_or_removed() {
    for how in ["mount", "remove"] {
        hiding_the_runtime(how).check();
    }
}

/// LD_PRELOAD cannot hold a path with a space.
fn runtime_hidden_with_no_place_for_a_copy() {
    let hazard = hiding_the_runtime("remove");
    let hazard = hazard.under(["sh", "-c", r#"mkdir "a b" && cd "a b" && exec "$@""#, "sh"]);
    let Measured { outcome, .. } = hazard.may_warn().check_unharmed();
    assert!(outcome.stderr.contains("is gone or hidden"), "{outcome}");
}

fn check_foreign_child(child: PathBuf) {
    let hazard = Hazard::in_c("processes/foreign_child");
    hazard.args([child]).may_warn().check();
}

fn static_child() {
    check_foreign_child(fixture("processes/foreign.c").flag("-static").build());
}

/// With perf events, it would be sampled from outside.
fn static_program_behind_a_wrapper() {
    let program = fixture("processes/foreign.c").flag("-static").build();
    // These start it by exec, by vfork and by fork.
    for [shell, script] in [
        ["sh", "exec ./app"],
        ["sh", "./app; true"],
        ["bash", "./app; ./app; true"],
    ] {
        let scratch = Scratch::new();
        scratch.copy(&program, "app");
        let mut denied = scratch.command(Fixture::new("deny_perf_event.c").build());
        let outcome = denied.arg(hprun_path()).args([shell, "-c", script]).run();
        let report = scratch.profile().hpprof(&["report"]).stdout;
        let warning = "app is not measured: it is statically linked";
        assert_eq!(outcome.stderr.matches(warning).count(), 1, "{outcome}");
        assert!(report.contains(warning), "{report}");
    }
}

/// They run static and 32-bit programs, which are not worth a warning.
fn library_lookups() {
    let script = "ldd /bin/true >/dev/null; /sbin/ldconfig -p >/dev/null; true";
    Hazard::new("sh").args(["-c", script]).check_unharmed();
}

fn child_of_32_bits() {
    require("/usr/lib32/crt1.o");
    let child = fixture("processes/foreign.c").flag("-m32").build();
    if Scratch::new().command(&child).output().is_err() {
        skip("this kernel runs no 32-bit program");
    }
    check_foreign_child(child);
}

fn musl_child() {
    check_foreign_child(fixture("processes/foreign.c").compiler("musl-gcc").build());
}
