//! The launcher's part of the `--verbose` log. The runtime appends to the same file.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use hprun_profile::wall_clock_ns;

/// Steps are kept until the folder is known.
pub struct Steps(Option<String>);

impl Steps {
    pub fn new(verbose: bool) -> Self {
        Self(verbose.then(String::new))
    }

    pub fn record(&mut self, step: fmt::Arguments) {
        if let Some(log) = &mut self.0 {
            let now_us = wall_clock_ns() / 1000;
            let (seconds, fraction) = (now_us / 1_000_000, now_us % 1_000_000);
            let _ = writeln!(log, "{seconds}.{fraction:06} launcher: {step}");
        }
    }

    pub fn write(&self, folder: &Path, process_name: &str) -> std::io::Result<()> {
        let Some(log) = &self.0 else { return Ok(()) };
        let path = folder.join(format!("{process_name}.log"));
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(log.as_bytes())
    }
}
