use super::driver::{Hazard, fixture};
use crate::support::*;

plain_hazards![
    block_all,
    block_by_system_call,
    old_interfaces,
    sigwait_on_all,
    signalfd_on_all,
    reset_all,
    handle_all,
    sigurg_raised,
    sigurg_between_threads,
    sigurg_pending,
    sigurg_from_the_kernel,
    sigurg_unwanted,
    own_sigprof,
    siglongjmp,
    mask_restored,
    work_in_handlers,
    page_faults_handled,
    stop_and_continue,
];

tests![gprof, children_inherit];

fn gprof() {
    let program = fixture("signals/gprof.c").flag("-pg").build();
    let measured = Hazard::new(&program).check();
    let mut gprof = measured.scratch.command(require("gprof"));
    let report = gprof.args(["-b", "-p"]).arg(program).run().success();
    let work = report.stdout.lines().find(|line| line.ends_with(" work"));
    let percent = work.and_then(|line| line.split_whitespace().next()?.parse().ok());
    assert!(percent > Some(50.0), "{report}");
}

/// The static child sees what the kernel holds, and the other what the runtime shows it.
fn children_inherit() {
    let child = || fixture("signals/show_signals.c");
    let children = [child().build(), child().flag("-static").build()];
    let hazard = Hazard::in_c("signals/children_inherit");
    let measured = hazard.args(children).may_warn().check();
    let is_about_static_child = |line: &&str| line.contains("statically linked");
    assert!(measured.warnings().iter().all(is_about_static_child));
}
