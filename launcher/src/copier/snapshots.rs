//! Saves where the node's threads are, for `hpprof status` on any other node. A blocked thread takes
//! no samples, so its stack is read from outside: when `status` asks, and when a process goes quiet.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::thread;
use std::time::{Duration, Instant};

use hprun_profile::Identity;
use hprun_remote::{Options, ProcessSnapshot, SavedSnapshots};
use hprun_settings::copier::{SNAPSHOTS_PREFIX, STATUS_REQUEST_FILE, status_poll_interval};

use super::Node;

/// A process that uses less than this fraction of a CPU is waiting.
const QUIET_SHARE: u32 = 50;
/// Helper threads of a blocked process tick away, and need not cause another look.
const CPU_TIME_TO_MOVE: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Watch {
    /// The process's CPU time at the last check, and when the snapshot was taken.
    checked: Duration,
    seen: Option<(Duration, ProcessSnapshot)>,
    /// Checks for which it has been quiet. Looks that grow rarer keep the length of its wait current.
    quiet_checks: u32,
}

pub fn serve_status(node: &Node) {
    let node_name = Identity::of_this_process().node().to_string();
    let path = node.folder.join(format!("{SNAPSHOTS_PREFIX}{node_name}"));
    let mut watches = BTreeMap::<u32, Watch>::new();
    let (mut answered, mut last_check) = (0, Instant::now());
    loop {
        let job_ranks = node.job_ranks();
        thread::sleep(status_poll_interval(job_ranks));
        let request = read_request(node).filter(|request| *request != answered);
        let elapsed = last_check.elapsed();
        if request.is_none() && elapsed < node.schedule.interval(job_ranks) {
            continue;
        }
        last_check = Instant::now();

        let members = node.members();
        let mut earlier = std::mem::take(&mut watches);
        let mut wanted = Vec::new();
        for member in members.iter().filter(|it| it.is_live()) {
            let pid = member.pid.as_raw_pid() as u32;
            let (mut watch, used) = (earlier.remove(&pid).unwrap_or_default(), cpu_time(pid));
            let is_quiet = used.saturating_sub(watch.checked) < elapsed / QUIET_SHARE;
            watch.checked = used;
            watch
                .seen
                .take_if(|(then, _)| used > *then + CPU_TIME_TO_MOVE);
            watch.quiet_checks = if is_quiet { watch.quiet_checks + 1 } else { 0 };
            let is_due = watch.seen.is_none() || watch.quiet_checks.is_power_of_two();
            if request.is_some() || is_quiet && is_due {
                wanted.push(pid);
            }
            watches.insert(pid, watch);
        }
        if wanted.is_empty() && request.is_none() {
            continue;
        }
        let options = Options {
            probes_running: request.is_some(),
            ..Options::default()
        };
        for snapshot in hprun_remote::snapshot(&wanted, options)
            .into_iter()
            .flatten()
        {
            let watch = watches.entry(snapshot.pid).or_default();
            watch.seen = Some((watch.checked, snapshot));
        }
        if let Some(request) = request {
            answered = request;
            super::rounds::copy_all(node);
        }
        let seen = watches.values().filter_map(|watch| watch.seen.as_ref());
        let saved = SavedSnapshots {
            request: answered,
            processes: seen.map(|(_, snapshot)| snapshot.clone()).collect(),
        };
        let _ = saved.write(&path);
    }
}

fn read_request(node: &Node) -> Option<u64> {
    // Opening the directory makes an NFS client forget that the file was missing.
    drop(File::open(&node.folder));
    let text = fs::read_to_string(node.folder.join(STATUS_REQUEST_FILE));
    text.ok()?.trim().parse().ok()
}

/// Zero for a process that has gone.
fn cpu_time(pid: u32) -> Duration {
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: both pointers are to live values of the right types.
    unsafe {
        if libc::clock_getcpuclockid(pid as i32, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
