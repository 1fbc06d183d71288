//! Messages and progress on standard error, and text that is safe to show.

use std::borrow::Cow;
use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows no bar.
const QUIET_FOR: Duration = Duration::from_millis(400);

/// Shows control characters, and those that reorder text, as escapes.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_harmful(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// One line on standard error.
pub fn say(message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "hpprof: {}", harmless(message));
}

/// A bar that appears on a terminal once the work has taken a while, and goes when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

pub fn progress(title: &'static str, length: usize) -> Progress {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} ({eta} left)")
        .expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(length as u64), ProgressDrawTarget::hidden());
    Progress {
        bar: bar.with_style(style).with_message(title),
        started: Instant::now(),
    }
}

impl Progress {
    pub fn inc(&self, steps: u64) {
        if self.started.elapsed() > QUIET_FOR && self.bar.is_hidden() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(steps);
    }
}
