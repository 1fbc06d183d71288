//! The Firefox Profiler's processed profile.

use std::io::Write;

use anyhow::Result;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile,
    ReferenceTimestamp, SamplingInterval, ThreadHandle, Timestamp, WeightType,
};
use hpprof_model::{Detail, Job, Process, Role, Thread, Unit};
use rustc_hash::FxHashMap;

use super::portions::{for_each_process, process_title, thread_title};
use super::stacks::Stacks;
use super::timeline::{self, Stretch};
use crate::Style;

const MILLISECOND_NS: u64 = 1_000_000;

pub fn write(job: &Job, style: Style, out: &mut dyn Write) -> Result<()> {
    let mut writer = Writer::new(job, style);
    for_each_process(job, Detail::WithTraces, |process, threads| {
        writer.process(process, timeline::of_threads(job, &threads));
        Ok(())
    })?;
    Ok(serde_json::to_writer(out, &writer.profile)?)
}

struct Writer<'a> {
    job: &'a Job,
    stacks: Stacks,
    profile: Profile,
    /// One for each of the stacks' labels.
    frames: Vec<FrameInfo>,
    /// Weights are whole milliseconds. What rounding leaves goes to the next sample, so that the
    /// total is right.
    carried_ns: u64,
}

impl<'a> Writer<'a> {
    fn new(job: &'a Job, style: Style) -> Self {
        let stacks = Stacks::new(job, style);
        let title = format!(
            "{}, {}{}",
            super::program(super::command(job)),
            job.measure.name,
            timeline::caveat(job)
        );
        let start = ReferenceTimestamp::from_millis_since_unix_epoch(
            job.started_ns as f64 / MILLISECOND_NS as f64,
        );
        let mut profile = Profile::new(
            &title,
            start,
            SamplingInterval::from_nanos(timeline::interval_ns(job)),
        );
        profile.set_symbolicated(true);
        let mut categories: FxHashMap<&str, CategoryHandle> = FxHashMap::default();
        let frames = stacks.labels.iter().map(|label| {
            let (name, color) = category(label.role);
            let category = *categories
                .entry(name)
                .or_insert_with(|| profile.add_category(name, color));
            FrameInfo {
                frame: Frame::Label(profile.intern_string(&label.name)),
                category_pair: category.into(),
                flags: FrameFlags::empty(),
            }
        });
        Self {
            job,
            frames: frames.collect(),
            stacks,
            profile,
            carried_ns: MILLISECOND_NS / 2,
        }
    }

    fn timestamp(&self, time_ns: u64) -> Timestamp {
        Timestamp::from_nanos_since_reference(time_ns.saturating_sub(self.job.started_ns))
    }

    fn process(&mut self, process: &Process, threads: Vec<(&Thread, Vec<Stretch>)>) {
        let title = process_title(process);
        // The viewer orders processes by their start, and ranks should stay in order.
        let start = self.timestamp(0);
        let owner = self.profile.add_process(&title, process.pid, start);
        for (thread, stretches) in threads {
            let handle = self
                .profile
                .add_thread(owner, thread.tid, start, thread.number == 0);
            self.profile.set_thread_name(handle, &thread_title(thread));
            if self.job.measure.unit == Unit::Nanoseconds {
                self.profile
                    .set_thread_samples_weight_type(handle, WeightType::TracingMs);
            }
            timeline::unbroken_runs(&stretches).for_each(|run| self.run(handle, run));
        }
    }

    /// The viewer draws a stack until the next sample, which carries the CPU time used in between.
    /// So a run ends with a sample that has no stack.
    fn run(&mut self, thread: ThreadHandle, run: &[Stretch]) {
        let mut used = CpuDelta::ZERO;
        for stretch in run {
            let frames = timeline::stack(stretch, self.job, &self.stacks)
                .into_iter()
                .map(|label| self.frames[label].clone());
            let stack = self.profile.intern_stack_frames(thread, frames);
            let time = self.timestamp(stretch.start_ns);
            let mut weight = self.weight(stretch.cost.value);
            loop {
                let piece = i32::try_from(weight).unwrap_or(i32::MAX);
                self.profile.add_sample(
                    thread,
                    time,
                    stack,
                    std::mem::replace(&mut used, CpuDelta::ZERO),
                    piece,
                );
                weight -= piece as u64;
                if weight == 0 {
                    break;
                }
            }
            if !stretch.is_off_cpu(self.job) {
                used = CpuDelta::from_nanos(stretch.end_ns - stretch.start_ns);
            }
        }
        let end = self.timestamp(run[run.len() - 1].end_ns);
        self.profile.add_sample(thread, end, None, used, 0);
    }

    fn weight(&mut self, value: u64) -> u64 {
        if self.job.measure.unit != Unit::Nanoseconds {
            return value;
        }
        let due_ns = self.carried_ns + value;
        self.carried_ns = due_ns % MILLISECOND_NS;
        due_ns / MILLISECOND_NS
    }
}

fn category(role: Role) -> (&'static str, CategoryColor) {
    match role {
        Role::Program => ("Program", CategoryColor::Blue),
        Role::MpiCall | Role::MpiInternal => ("MPI", CategoryColor::Orange),
        Role::OpenMpScheduling | Role::OpenMpRuntime => ("OpenMP", CategoryColor::Purple),
        Role::Io => ("I/O", CategoryColor::Green),
        Role::System | Role::Interpreter | Role::Profiler => ("System", CategoryColor::Yellow),
        Role::Marker => ("No code", CategoryColor::Gray),
    }
}
