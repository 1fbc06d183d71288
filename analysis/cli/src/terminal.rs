//! Messages and progress on standard error.

use std::io::Write;
use std::time::{Duration, Instant};

use hpprof_model::harmless;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows no bar.
const QUIET_FOR: Duration = Duration::from_millis(400);

/// One line on standard error.
pub fn say(message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "hpprof: {}", harmless(message));
}

/// A bar that appears on a terminal once the work has taken a while, and goes when it is dropped.
pub fn progress(title: &'static str, length: usize) -> Box<dyn Fn() + Sync> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} ({eta} left)")
        .expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(length as u64), ProgressDrawTarget::hidden());
    let (bar, started) = (bar.with_style(style).with_message(title), Instant::now());
    Box::new(move || {
        if started.elapsed() > QUIET_FOR && bar.is_hidden() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(1);
    })
}
