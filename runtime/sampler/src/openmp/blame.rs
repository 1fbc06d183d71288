//! Counts the threads that wait for one that is sampled. Those that sleep need no sample for it.

use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::runtime::{Metric, Unit};

use super::{Member, State, follow, members};

/// The metrics of what `Member::waiting_caused` returns.
pub(crate) static WAITING_CAUSED: [Metric; 2] = [
    Metric::new("OPENMP.idle", Unit::Nanoseconds),
    Metric::new("OPENMP.lock", Unit::Nanoseconds),
];

impl Member {
    /// How long other threads have waited while this one worked in a region for `cpu_ns`, if they
    /// were as they are now: its share of its team's idle time, and the time waited for its locks.
    ///
    /// Outside regions it keeps all its workers idle, which `hpprof` works out from their number.
    pub(crate) fn waiting_caused(&self, cpu_ns: u64) -> Option<[u64; 2]> {
        let is_in_region = follow(&self.opened).or(self.joined_team()).is_some();
        let leader = follow(&self.leader)?;
        if self.state() != State::WORKING || !is_in_region {
            return None;
        }
        let holds = |lock| self.locks.iter().any(|held| held.load(Relaxed) == lock);
        let (mut working, mut idle, mut locked_out) = (0, 0, 0);
        for other in members() {
            match other.state() {
                State::FREE | State::RESERVED => {}
                State::WORKING => working += u64::from(other.is_led_by(leader)),
                State::WAITING | State::FINISHED => idle += u64::from(other.serves(leader)),
                State(lock) => locked_out += u64::from(holds(lock)),
            }
        }
        let waited_ns = [cpu_ns * idle / working.max(1), cpu_ns * locked_out];
        (waited_ns != [0, 0]).then_some(waited_ns)
    }

    fn is_led_by(&self, leader: &Self) -> bool {
        core::ptr::eq(self.leader.load(Relaxed), leader)
    }

    /// Two copies of a runtime take turns on the same cores, so only the pool in use can be idle.
    fn serves(&self, leader: &Self) -> bool {
        self.is_led_by(leader) && self.runtime.load(Relaxed) == leader.runtime.load(Relaxed)
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.is_led_by(self)
    }
}

/// How many other threads now serve the one with this `tid`.
pub(crate) fn workers_of(tid: u32) -> u32 {
    let alive = || (members().iter()).filter(|it| it.state().0 > State::RESERVED.0);
    let leader = alive().find(|it| it.tid.load(Relaxed) == tid && it.is_leader());
    let team = leader.map_or(0, |leader| alive().filter(|it| it.serves(leader)).count());
    team.saturating_sub(1) as u32
}
