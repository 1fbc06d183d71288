//! Takes a few samples of each of many running threads.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::{Sample, Sampler};

const SAMPLES: usize = 12;
const PERIOD_NS: u64 = 211_000;
/// A thread may be waiting for a CPU, or be inside the kernel, where it is not sampled.
const PATIENCE: Duration = Duration::from_millis(150);
/// So many samples must have met an earlier one's address before their agreeing means anything.
const LEAST_REPEATS: usize = 5;
const MOST_AT_ONCE: usize = 64;

struct Probe {
    index: usize,
    sampler: Sampler,
    started: Instant,
    samples: usize,
    addresses: HashSet<u64>,
    states: HashSet<Vec<u64>>,
}

/// Hands `visit` each sample with the index of its thread, and returns whether each thread repeats
/// itself. There are no samples where perf events are denied.
pub fn probe(tids: &[u32], mut visit: impl FnMut(usize, &Sample)) -> Vec<bool> {
    let mut repeats = vec![false; tids.len()];
    let (mut next, mut open) = (0, Vec::new());
    while next < tids.len() || !open.is_empty() {
        while next < tids.len() && open.len() < MOST_AT_ONCE {
            match Sampler::open(tids[next], PERIOD_NS) {
                Ok(sampler) => open.push(Probe::new(next, sampler)),
                // The others may hold all the memory that we can lock.
                Err(error) if error.raw_os_error() == Some(libc::EPERM) && !open.is_empty() => {
                    break;
                }
                Err(_) => {}
            }
            next += 1;
        }
        std::thread::sleep(Duration::from_millis(1));
        open.retain_mut(|probe| {
            while probe.samples < SAMPLES
                && let Some(sample) = probe.sampler.take()
            {
                probe.samples += 1;
                probe.addresses.insert(sample.registers.pc());
                probe.states.insert(sample.values.to_vec());
                visit(probe.index, &sample);
            }
            repeats[probe.index] = probe.repeats_itself();
            probe.samples < SAMPLES && probe.started.elapsed() < PATIENCE
        });
    }
    repeats
}

impl Probe {
    fn new(index: usize, sampler: Sampler) -> Self {
        Self {
            index,
            sampler,
            started: Instant::now(),
            samples: 0,
            addresses: HashSet::new(),
            states: HashSet::new(),
        }
    }

    /// A loop that computes changes some register. One that waits for a flag does not.
    fn repeats_itself(&self) -> bool {
        let states = self.states.len();
        states == self.addresses.len() && self.samples - states >= LEAST_REPEATS
    }
}
