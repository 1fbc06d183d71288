//! When a thread was last on a CPU, by the scheduler's own record.
//!
//! That record is on a clock of the CPU's, which leaves out interrupts and the hypervisor's time. So
//! a thread of ours visits the CPU, to compare its own record with the wall clock.

use std::sync::Mutex;
use std::{fs, thread};

use hprun_profile::wall_clock_ns;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

/// Of the fields of `stat` that follow the thread's name, this one is its latest CPU.
const PROCESSOR_FIELD: usize = 36;

/// The wall-clock time at which each CPU's clock was zero. They drift, so keep them for one look.
#[derive(Default)]
pub struct SchedulerClocks(Mutex<FxHashMap<usize, Option<u64>>>);

impl SchedulerClocks {
    /// `None` if the kernel keeps no such record, or the thread's CPU is outside our cpuset.
    pub fn last_run_ns(&self, pid: u32, tid: u32) -> Option<u64> {
        let task = format!("/proc/{pid}/task/{tid}");
        let ran_ns = recorded_ns(&task)?;
        let stat = fs::read(format!("{task}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let cpu = fields.nth(PROCESSOR_FIELD)?.parse().ok()?;
        let mut zeros = self.0.lock().ok()?;
        (*zeros.entry(cpu).or_insert_with(|| zero_of(cpu)))?.checked_add(ran_ns)
    }
}

fn zero_of(cpu: usize) -> Option<u64> {
    let visit = move || {
        let mut only = CpuSet::new();
        only.set(cpu).ok()?;
        sched_setaffinity(Pid::from_raw(0), &only).ok()?;
        let now_ns = recorded_ns(&format!("/proc/self/task/{}", nix::unistd::gettid()))?;
        wall_clock_ns().checked_sub(now_ns)
    };
    thread::Builder::new().spawn(visit).ok()?.join().ok()?
}

fn recorded_ns(task: &str) -> Option<u64> {
    let record = fs::read(format!("{task}/sched")).ok()?;
    let record = String::from_utf8_lossy(&record);
    let line = record.lines().find(|it| it.starts_with("se.exec_start"))?;
    let milliseconds: f64 = line.split_once(':')?.1.trim().parse().ok()?;
    // Older kernels clear it when they move a thread.
    (milliseconds > 0.0).then_some((milliseconds * 1e6) as u64)
}
