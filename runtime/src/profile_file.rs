//! Finds or creates this process's profile, and describes the program in it.

use hprun_profile::{
    FILE_EXTENSION, Identity, ImageId, NewImage, NewProcess, Rank, Storage, WriteError,
};
use hprun_sampler::{FILE, Path, Problem, sys, warn};
use rustix::process::{Pid, getppid};

use crate::environment::Strings;
use crate::job::Job;

const BUFFERED: Storage = Storage::Buffered {
    interval_ms: hprun_settings::DEFAULT_WRITE_INTERVAL_MS,
};
/// How many processes of one job may have had the same host name and pid.
const MOST_NAMESAKES: u32 = 100_000;

/// On the first three a store to a mapped page waits for a lock on a server. The others copy on
/// write, so that no reserved block protects a store from a full disk and SIGBUS.
const UNFIT_FOR_MAPPING: [u32; 5] = [
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x9123_683e, // btrfs
    0x2fc1_2fc1, // ZFS
];

/// Opens `FILE`, and returns how it is stored.
pub fn open(job: &Job, rank: Option<Rank>) -> Result<Storage, WriteError> {
    let storage = match job.settings.storage {
        hprun_settings::Storage::Buffered { interval_ms } => Storage::Buffered { interval_ms },
        hprun_settings::Storage::Auto if is_unfit_for_mapping(job) => BUFFERED,
        hprun_settings::Storage::Auto | hprun_settings::Storage::Mapped => Storage::Mapped,
    };
    let identity = Identity::of_this_process();
    match open_as(job, identity, rank, storage) {
        Err(WriteError::System(_)) if storage == Storage::Mapped => {
            open_as(job, identity, rank, BUFFERED)?;
            let seconds = hprun_settings::DEFAULT_WRITE_INTERVAL_MS / 1000;
            let text = format_args!(
                "the file system refuses to map the profile, so it is written every {seconds} s \
                 and a kill loses up to that much"
            );
            warn(Problem::NoMapping, text);
            Ok(BUFFERED)
        }
        result => result.map(|()| storage),
    }
}

fn is_unfit_for_mapping(job: &Job) -> bool {
    let system = rustix::fs::statfs(job.file(format_args!("")).as_c_str());
    system.is_ok_and(|system| UNFIT_FOR_MAPPING.contains(&(system.f_type as u32)))
}

/// The file is there already if `hprun` made it, or if this process had another program before.
fn open_as(
    job: &Job,
    identity: Identity,
    rank: Option<Rank>,
    storage: Storage,
) -> Result<(), WriteError> {
    if let Some(name) = job.launched_file_name() {
        match FILE.adopt(
            job.file(format_args!("{name}")).as_c_str(),
            &identity,
            storage,
        ) {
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
    for namesakes in 0..MOST_NAMESAKES {
        let path = own_path(job, namesakes);
        match FILE.create(path.as_c_str(), &process, storage) {
            Err(WriteError::Exists) => match FILE.adopt(path.as_c_str(), &identity, storage) {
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

/// Deletes the file of a fork's child that has turned out, at its exec, to be unwanted.
pub fn delete_from_before_exec(job: &Job) {
    let path = own_path(job, 0);
    let exists = rustix::fs::stat(path.as_c_str()).is_ok();
    if exists
        && FILE
            .adopt(path.as_c_str(), &Identity::of_this_process(), BUFFERED)
            .is_ok()
    {
        let _ = FILE.delete();
        // SAFETY: nothing is being measured, so nothing refers to the file.
        unsafe { FILE.close() };
    }
}
