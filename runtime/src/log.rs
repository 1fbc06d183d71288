//! `--verbose`: each step goes to the process's log at once, so that a hang shows the last one.

use core::fmt;

use hprun_sampler::Text;
use hprun_sampler::sys::SignalsBlocked;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use crate::job::Job;

macro_rules! log {
    ($job:expr, $($text:tt)*) => {
        if $job.settings.verbose {
            $crate::log::append($job, format_args!($($text)*));
        }
    };
}

#[cold]
#[inline(never)]
pub fn append(job: &Job, step: fmt::Arguments) {
    let now_us = hprun_profile::wall_clock_ns() / 1000;
    let (seconds, micros) = (now_us / 1_000_000, now_us % 1_000_000);
    let line = Text::<256>::of(b"", format_args!("{seconds}.{micros:06} {step}\n"));
    let _blocked = SignalsBlocked::begin();
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
    let path = job.own_file(format_args!(".log"));
    let Ok(file) = rustix::fs::open(path.as_c_str(), flags, Mode::from_raw_mode(0o666)) else {
        return;
    };
    // A write that starts at the limit raises SIGXFSZ.
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if rustix::fs::fstat(&file).is_ok_and(|status| (status.st_size as u64) < limit) {
        let _ = rustix::io::write(&file, line.as_bytes());
    }
}
