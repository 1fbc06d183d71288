//! What the kernel offers. The kernel itself is asked, so that a fault of ours cannot skip the tests
//! that would show it.

use super::{Fixture, Run, Scratch, skip};

/// Whether a user who is not root can sample the event.
pub fn can_sample(event: &str) -> bool {
    let probe = Fixture::new("events/can_sample.c").build();
    let outcome = Scratch::new()
        .command(probe)
        .arg(event)
        .unprivileged()
        .run();
    outcome.success().stdout == "yes\n"
}

pub fn require_event(event: &str) {
    if !can_sample(event) {
        skip(format!("this machine cannot sample {event}"));
    }
}

/// Whether the release alone shows that a CPU timer waits for the return to user mode.
pub fn has_harmless_timers() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release
        .split(['.', '-'])
        .map_while(|it| it.parse::<u32>().ok());
    let minor = if cfg!(target_arch = "aarch64") { 16 } else { 9 };
    version.ge([5, minor])
}

/// Whether this is a guest of `scripts/test-kernels`, whose settings a test may change.
pub fn is_guest() -> bool {
    std::env::var_os("KERNEL_IS_DISPOSABLE").is_some()
}

pub fn require_guest() {
    if !is_guest() {
        skip("only scripts/test-kernels runs this");
    }
}
