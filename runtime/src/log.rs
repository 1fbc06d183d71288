//! `--verbose`: each step goes to the process's log at once, so that a hang shows the last one.

use core::fmt;

use hprun_profile::PRIVATE_FILE_MODE;
use hprun_sampler::Text;
use hprun_sampler::sys::SignalsBlocked;
use hprun_settings::copier::Request;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use crate::job::{Job, own_name};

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
    if let Some(copier) = job.settings.copier {
        let name = Text::<96>::of(b"", format_args!("{}.log\n", own_name()));
        let _ = (copier.address).ask(Request::Log, [name.as_bytes(), line.as_bytes()], &mut []);
        return;
    }
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
    let path = job.own_file(format_args!(".log"));
    let Ok(file) = rustix::fs::open(
        path.as_c_str(),
        flags,
        Mode::from_raw_mode(PRIVATE_FILE_MODE),
    ) else {
        return;
    };
    // A write that starts at the limit raises SIGXFSZ.
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if rustix::fs::fstat(&file).is_ok_and(|status| (status.st_size as u64) < limit) {
        let _ = rustix::io::write(&file, line.as_bytes());
    }
}
