//! The cores that Slurm gave the job on this node. Ranks that are bound see only their own.

use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::FILE;
use rustix::fs::{Mode, OFlags};

use crate::environment::Strings;

pub fn record(environment: Strings) {
    let cpus = environment.value(b"SLURM_CPUS_ON_NODE");
    let cpus = cpus.and_then(|text| str::from_utf8(text).ok()?.parse::<u32>().ok());
    if let Some((header, cpus)) = FILE.header().zip(cpus) {
        // Slurm counts hardware threads as a rule, and one for each core is no waste.
        let cores = cpus.div_ceil(threads_per_core().unwrap_or(1).max(1));
        header.allocated_cores.store(cores, Relaxed);
    }
}

fn threads_per_core() -> Option<u32> {
    let path = c"/sys/devices/system/cpu/cpu0/topology/thread_siblings";
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut mask = [0; 512];
    let length = rustix::io::read(file, &mut mask).ok()?;
    let digits = mask.get(..length)?.iter();
    let digits = digits.filter_map(|byte| char::from(*byte).to_digit(16));
    Some(digits.map(u32::count_ones).sum())
}
