//! Finds or creates this process's profile, and describes the program in it.

use hprun_profile::{FILE_EXTENSION, Identity, ImageId, NewImage, NewProcess, Rank, WriteError};
use hprun_sampler::{FILE, Path, sys};
use hprun_settings::copier::Request;
use rustix::fd::AsFd;
use rustix::process::{Pid, getppid};

use crate::environment::Strings;
use crate::job::Job;

/// How many processes of one job may have had the same host name and pid.
const MOST_NAMESAKES: u32 = 100_000;

/// Opens `FILE`. It is there already if `hprun` made it, or if this process had another program before.
pub fn open(job: &Job, rank: Option<Rank>) -> Result<(), WriteError> {
    let identity = Identity::of_this_process();
    let launched = job.launched_file_name();
    if let (Some(name), None) = (launched, job.settings.copier) {
        match FILE.adopt(job.file(format_args!("{name}")).as_c_str(), &identity) {
            Err(WriteError::NotOurs) => {}
            result => return result,
        }
    }
    let system = rustix::system::uname();
    let process = NewProcess {
        identity,
        parent_pid: Pid::as_raw(getppid()) as u32,
        host: system.nodename().to_bytes(),
        experiment: job.settings.experiment,
        rank,
    };
    if let Some(copier) = job.settings.copier {
        let memory = copier
            .join("", job.variables())
            .map_err(WriteError::of_copier)?;
        return FILE.open_in_memory(memory.as_fd(), &process);
    }
    for namesakes in 0..MOST_NAMESAKES {
        let path = own_path(job, namesakes);
        match FILE.create(path.as_c_str(), &process) {
            Err(WriteError::Exists) => match FILE.adopt(path.as_c_str(), &identity) {
                Err(WriteError::NotOurs) => {}
                result => return result,
            },
            result => return result,
        }
    }
    Err(WriteError::Exists)
}

fn own_path(job: &Job, namesakes: u32) -> Path {
    match namesakes {
        0 => job.own_file(format_args!(".{FILE_EXTENSION}")),
        _ => job.own_file(format_args!("-{namesakes}.{FILE_EXTENSION}")),
    }
}

pub fn add_image(job: &Job) -> Result<ImageId, WriteError> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    FILE.add_image(NewImage {
        executable: job.executable,
        working_directory: sys::working_directory(&mut buffer),
        arguments: Strings::arguments().iter(),
        settings: job.variables(),
        from_launcher: false,
        traced: job.settings.trace,
    })
}

/// For a process that turns out not to be wanted.
pub fn delete(job: &Job) {
    match job.settings.copier {
        Some(copier) => drop(copier.address.ask(Request::Withdraw, [b"", b""], &mut [])),
        None => drop(FILE.delete()),
    }
}

/// Deletes the file of a fork's child that has turned out, at its exec, to be unwanted.
pub fn delete_from_before_exec(job: &Job) {
    let path = own_path(job, 0);
    if job.settings.copier.is_none() && rustix::fs::stat(path.as_c_str()).is_ok() {
        let _ = FILE.adopt(path.as_c_str(), &Identity::of_this_process());
    }
    delete(job);
    // SAFETY: nothing is being measured, so nothing refers to the file.
    unsafe { FILE.close() };
}
