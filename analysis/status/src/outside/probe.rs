//! Samples a running thread from outside, with a perf event that sends it no signal.

use std::io;
use std::time::{Duration, Instant};

use itertools::Itertools;
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag};

use super::arch;
use super::walk::Registers;

const SAMPLES: usize = 12;
const PERIOD_NS: u64 = 211_000;
const STACK_BYTES: u32 = 24 << 10;
/// A thread may be waiting for a CPU, or be inside the kernel, where it is not sampled.
const PATIENCE: Duration = Duration::from_millis(150);
/// So many samples must have met an earlier one's address before their agreeing means anything.
const LEAST_REPEATS: usize = 5;

pub struct Sample {
    pub registers: Registers,
    /// Every integer register.
    values: Vec<u64>,
    pub stack: Vec<u8>,
}

/// Empty where perf events are denied.
pub fn sample(tid: u32) -> Vec<Sample> {
    try_sample(tid).unwrap_or_default()
}

fn try_sample(tid: u32) -> io::Result<Vec<Sample>> {
    let mut sampler = Builder::new(Software::TASK_CLOCK)
        .observe_pid(tid as i32)
        .exclude_kernel(true)
        .sample_period(PERIOD_NS)
        .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
        .sample_regs_user(arch::PERF_REGISTERS)
        .sample_stack_user(STACK_BYTES)
        .wakeup_events(1)
        .build()?
        .sampled(SAMPLES * STACK_BYTES as usize)?;
    sampler.enable()?;
    let started = Instant::now();
    let mut samples = Vec::new();
    while samples.len() < SAMPLES
        && let Some(left) = PATIENCE.checked_sub(started.elapsed())
        && let Some(record) = sampler.next_blocking(Some(left))
    {
        if let Ok(Record::Sample(sample)) = record.parse_record()
            && let Some(saved) = sample.regs_user()
            && let Some(registers) = arch::from_perf(&saved.regs)
        {
            samples.push(Sample {
                registers,
                values: saved.regs.to_vec(),
                stack: sample.stack_user().unwrap_or_default().to_vec(),
            });
        }
    }
    Ok(samples)
}

/// A loop that computes changes some register. One that waits for a flag does not.
pub fn repeat_themselves(samples: &[Sample]) -> bool {
    let addresses = samples.iter().unique_by(|it| it.registers.pc).count();
    let states = samples.iter().unique_by(|it| &it.values).count();
    states == addresses && samples.len() - states >= LEAST_REPEATS
}
