//! The launcher's part of the `--verbose` log. The runtime appends to the same file.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hprun_profile::{PRIVATE_FILE_MODE, wall_clock_ns};

/// Steps are kept until the directory is known.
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
        append(&folder.join(format!("{process_name}.log")), log.as_bytes())
    }
}

pub fn append(log: &Path, text: &[u8]) -> std::io::Result<()> {
    let mut options = File::options();
    options.create(true).append(true).mode(PRIVATE_FILE_MODE);
    options.open(log)?.write_all(text)
}
