//! Follows the threads of one process as they come and go.

use std::collections::HashSet;
use std::fs;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Stat, wall_clock_ns};

use super::stacks::Stacks;
use super::thread::ThreadRecorder;
use super::{OutsideProfile, Plan, Purpose};
use crate::Binaries;
use crate::target::cpu_ns;

/// Reading a running thread's clock interrupts its CPU, so only one round in so many does.
const ROUNDS_PER_SETTLING: u64 = 10;
/// The process's clock and its threads' are not read at one instant.
const CLOCK_SLACK_NS: u64 = 10_000_000;

pub struct ProcessRecorder<'a> {
    profile: &'a OutsideProfile,
    plan: &'a Plan<'a>,
    stacks: Stacks<'a>,
    ring_bytes: usize,
    has_python: bool,
    /// The first stays when it has ended, and takes the time of threads that were never followed.
    threads: Vec<ThreadRecorder<'a>>,
    listed: HashSet<u32>,
    rounds: u64,
    /// What the process's clock shows that is not ours to count, or that `threads` no longer holds.
    settled_ns: u64,
    /// When a thread was last seen to end.
    ended_ns: Option<u64>,
    warnings: HashSet<String>,
}

pub fn tids(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"));
    let entries = entries.into_iter().flatten().flatten();
    let tids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    tids.collect()
}

impl<'a> ProcessRecorder<'a> {
    pub fn start(
        profile: &'a OutsideProfile,
        plan: &'a Plan<'a>,
        binaries: &Binaries,
        ring_bytes: usize,
    ) -> Self {
        let pid = profile.target.pid;
        let mut stacks = Stacks::new(profile, plan, binaries);
        let mut process = Self {
            profile,
            plan,
            has_python: stacks.may_run_python(),
            stacks,
            ring_bytes,
            threads: Vec::new(),
            listed: HashSet::new(),
            rounds: 0,
            settled_ns: 0,
            ended_ns: None,
            warnings: HashSet::new(),
        };
        process.follow_new_threads();
        process.settled_ns = match plan.purpose {
            Purpose::Launch { earlier_cpu_ns } => earlier_cpu_ns,
            _ => cpu_ns(pid).unwrap_or(0),
        };
        process
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.threads.iter().flat_map(ThreadRecorder::descriptors)
    }

    fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            self.profile.warn(&text);
            self.warnings.insert(text);
        }
    }

    fn follow_new_threads(&mut self) {
        let tids = tids(self.profile.target.pid);
        let known = std::mem::replace(&mut self.listed, tids.iter().copied().collect());
        for tid in tids.into_iter().filter(|tid| !known.contains(tid)) {
            match ThreadRecorder::start(self.profile, self.plan, tid, self.ring_bytes, self.has_python) {
                Ok(mut thread) => {
                    if self.rounds > 0 {
                        thread.add_time_before_start();
                    }
                    self.threads.push(thread);
                }
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => self.warn(format!(
                    "a thread could not be sampled: {error}; it needs kernel.perf_event_paranoid at \
                     2 or less, and room under ulimit -l and ulimit -n"
                )),
            }
        }
    }

    /// `ended` holds the descriptors of threads that have ended.
    pub fn take_samples(&mut self, ended: &[RawFd]) {
        let mut is_first = true;
        self.threads.retain_mut(|thread| {
            let stays = std::mem::take(&mut is_first);
            thread.take_samples(&mut self.stacks);
            if !thread.descriptors().any(|it| ended.contains(&it)) {
                return true;
            }
            thread.finish(&mut self.stacks);
            self.ended_ns = Some(wall_clock_ns());
            // The process's memory may have been read through this thread.
            self.stacks.is_stale = true;
            self.settled_ns += if stays { 0 } else { thread.cpu_ns() };
            stays
        });
    }

    /// Returns whether there is more to record.
    pub fn make_round(&mut self) -> bool {
        self.rounds += 1;
        let is_launched = matches!(self.plan.purpose, Purpose::Launch { .. });
        let has_threads = self.descriptors().next().is_some();
        if is_launched && self.stacks.has_runtime || !has_threads && self.has_ended() {
            self.finish();
            return false;
        }
        self.follow_new_threads();
        if self.rounds.is_multiple_of(ROUNDS_PER_SETTLING) {
            self.settle();
        }
        for thread in &mut self.threads {
            thread.sample_wait(&mut self.stacks);
        }
        true
    }

    fn has_ended(&self) -> bool {
        let target = &self.profile.target;
        let stat = fs::read(format!("/proc/{}/stat", target.pid)).unwrap_or_default();
        Stat::parse(&stat).is_none_or(|stat| {
            stat.start_ticks != target.start_ticks
                || stat.state == b'Z' && tids(target.pid).len() <= 1
        })
    }

    /// Brings the totals up to the kernel's clocks.
    fn settle(&mut self) {
        let pid = self.profile.target.pid;
        let total_ns = cpu_ns(pid).unwrap_or(0);
        for thread in &mut self.threads {
            thread.settle(&mut self.stacks, false);
        }
        let followed_ns: u64 = self.threads.iter().map(ThreadRecorder::cpu_ns).sum();
        let missed_ns = total_ns.saturating_sub(self.settled_ns + followed_ns);
        if missed_ns > CLOCK_SLACK_NS
            && let Some(first) = self.threads.first_mut()
        {
            first.add_unsampled(missed_ns);
        }
        if self.threads.iter().any(|it| it.is_multiplexed) {
            self.warn(
                "a counter ran for only a part of the time, and its counts are not scaled up"
                    .into(),
            );
        }
        if self.plan.traced && self.profile.file.trace_bytes() >= self.plan.size_limit {
            self.warn("the trace ends early, at --size-limit".into());
        }
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let peak = status.lines().find_map(|it| it.strip_prefix("VmHWM:"));
        let peak = peak.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok());
        if let (Some(header), Some(kilobytes)) = (self.profile.file.header(), peak) {
            header.peak_rss_bytes.fetch_max(kilobytes << 10, Relaxed);
        }
    }

    pub fn finish(&mut self) {
        self.settle();
        if self.plan.purpose != Purpose::Glance {
            for thread in &mut self.threads {
                thread.finish(&mut self.stacks);
            }
            match self.profile.file.header() {
                Some(header) if self.has_ended() => {
                    header.set_ended(self.ended_ns.unwrap_or_else(wall_clock_ns));
                }
                Some(header) => header.set_detached(),
                None => {}
            }
        }
        let _ = self.profile.file.trim();
    }
}
