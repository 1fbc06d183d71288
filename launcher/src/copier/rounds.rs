//! Copies every profile at intervals, for when the copier dies with the job.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hprun_settings::copier::shortest_interval_ms;

use super::{Node, lock};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// The interval is this fraction of the run so far.
const SHARE: u32 = 10;

pub struct Schedule {
    /// What the user asked for.
    fixed: Option<Duration>,
    times: Mutex<Times>,
    restarted: Condvar,
}

struct Times {
    start: Instant,
    next_round: Instant,
}

impl Schedule {
    pub fn new(interval_ms: u32) -> Self {
        let fixed = (interval_ms != 0).then(|| Duration::from_millis(interval_ms.into()));
        let start = Instant::now();
        Self {
            fixed,
            times: Mutex::new(Times {
                start,
                next_round: start + fixed.unwrap_or(interval(Duration::ZERO, 1)),
            }),
            restarted: Condvar::new(),
        }
    }

    /// Copies now, and often again, since a signal is a scheduler's notice of a kill.
    pub fn restart(&self) {
        let now = Instant::now();
        *lock(&self.times) = Times {
            start: now,
            next_round: now,
        };
        self.restarted.notify_one();
    }

    pub fn interval(&self, job_ranks: u32) -> Duration {
        let run = lock(&self.times).start.elapsed();
        self.fixed.unwrap_or_else(|| interval(run, job_ranks))
    }

    pub fn until_next_round_ms(&self) -> u32 {
        let left = lock(&self.times).next_round.duration_since(Instant::now());
        left.as_millis() as u32 + 1
    }

    fn await_round(&self, node: &Node) {
        let mut times = lock(&self.times);
        while let Some(left) = times.next_round.checked_duration_since(Instant::now()) {
            let woken = self.restarted.wait_timeout(times, left);
            (times, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        drop(times);
        let interval = self.interval(node.job_ranks());
        lock(&self.times).next_round = Instant::now() + interval;
    }
}

fn interval(run: Duration, job_ranks: u32) -> Duration {
    let shortest = Duration::from_millis(shortest_interval_ms(job_ranks).into());
    (run / SHARE).max(shortest).min(LONGEST_INTERVAL)
}

pub fn copy_at_intervals(node: &Node) {
    loop {
        node.schedule.await_round(node);
        copy_all(node);
    }
}

pub fn copy_all(node: &Node) {
    let members = node.members();
    let copies = members.iter().filter_map(|it| Some((it, it.copy(node)?)));
    for (member, copy) in copies.collect::<Vec<_>>() {
        member.sync(copy);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_follows_the_run_and_spares_the_server_of_a_large_job() {
        let seconds = |run, ranks| interval(Duration::from_secs(run), ranks).as_secs_f64();
        assert_eq!(
            [0, 30, 600, 86_400].map(|run| seconds(run, 64)),
            [0.1, 3.0, 60.0, 60.0]
        );
        assert_eq!([0, 400].map(|run| seconds(run, 100_000)), [20.0, 40.0]);
    }
}
