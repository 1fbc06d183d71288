//! One thread's events, and its tree.

use std::collections::HashMap;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use hprun_profile::{Location, NodeRef, RunQueueSource, ThreadWriter, TraceRecord, wall_clock_ns};
use hprun_settings::{Counter, Rate};

use super::stacks::{CallPath, Stacks};
use super::{OutsideProfile, Plan};
use crate::Sampler;
use crate::sampler::{MOST_STACK_BYTES, Ring, task_clock};
use crate::target::tick_ns;

pub const LEAST_RING_BYTES: usize = 64 << 10;
/// Time off the CPU is kept for so long, for a round that finds the thread blocked.
const MOST_UNPLACED_NS: u64 = 100_000_000;
/// The period of a clock that is only read.
const NEVER_NS: u64 = 1 << 50;

pub struct ThreadRecorder<'a> {
    profile: &'a OutsideProfile,
    plan: &'a Plan<'a>,
    tid: u32,
    writer: ThreadWriter<'a>,
    children: HashMap<(u32, Location), NodeRef<'a>>,
    /// The nodes of the latest sample's path.
    path: Vec<u32>,
    /// `None` once the thread has ended.
    clock: Option<Sampler>,
    /// Each of the profile's counters, with its count at its latest sample.
    counters: Vec<(Sampler, u64)>,
    started_ns: u64,
    traced_until_ns: u64,
    /// As much of `clock` as the tree holds, and the time that it holds besides.
    charged_ns: u64,
    unclocked_ns: u64,
    /// As much of the kernel's system time as is dealt with. `None` if samples place it.
    system_ns: Option<u64>,
    off_cpu_ns: u64,
    /// Its time in the run queue before it was followed.
    earlier_queued_ns: u64,
    looked_ns: u64,
    /// Where it last blocked, and its clock then.
    wait: Option<(NodeRef<'a>, u64)>,
    pub is_multiplexed: bool,
}

fn add_one(count: &AtomicU64, is_due: bool) {
    count.fetch_add(is_due.into(), Relaxed);
}

/// Takes a smaller ring where the user may lock no more memory.
fn open(
    tid: u32,
    counter: &Counter,
    rate: Rate,
    bytes: usize,
    is_urgent: bool,
) -> io::Result<Sampler> {
    let ring = Ring {
        bytes,
        stack_bytes: (bytes / 4 - 1024).min(MOST_STACK_BYTES) as u32,
        wakes_at_once: is_urgent,
    };
    match Sampler::of_counter(tid, counter, rate, ring) {
        Err(error) if error.raw_os_error() == Some(libc::EPERM) && bytes > LEAST_RING_BYTES => {
            open(tid, counter, rate, bytes / 2, is_urgent)
        }
        result => result,
    }
}

impl<'a> ThreadRecorder<'a> {
    /// If `is_urgent`, each sample wakes us.
    pub fn start(
        profile: &'a OutsideProfile,
        plan: &'a Plan<'a>,
        tid: u32,
        ring_bytes: usize,
        is_urgent: bool,
    ) -> io::Result<Self> {
        let columns = &profile.columns;
        let period = Rate::Period(columns.period_ns.unwrap_or(NEVER_NS));
        let clock_bytes = columns.period_ns.map_or(LEAST_RING_BYTES, |_| ring_bytes);
        let clock = |user_only| open(tid, &task_clock(user_only), period, clock_bytes, is_urgent);
        let with_kernel = clock(false);
        let places_system_time = with_kernel.is_ok();
        let clock = with_kernel.or_else(|_| clock(true))?;
        let counters = (columns.counters.iter())
            .map(|(counter, rate, _)| Ok((open(tid, counter, *rate, ring_bytes, is_urgent)?, 0)))
            .collect::<io::Result<_>>()?;
        let now_ns = wall_clock_ns();
        let writer = (profile.file).add_thread(profile.image, columns.count, tid, now_ns);
        let mut thread = Self {
            profile,
            plan,
            tid,
            writer: writer.map_err(io::Error::other)?,
            children: HashMap::new(),
            path: Vec::new(),
            clock: Some(clock),
            counters,
            started_ns: now_ns,
            traced_until_ns: now_ns,
            charged_ns: 0,
            unclocked_ns: 0,
            system_ns: None,
            off_cpu_ns: 0,
            earlier_queued_ns: 0,
            looked_ns: now_ns,
            wait: None,
            is_multiplexed: false,
        };
        if let Some(header) = profile.file.header() {
            add_one(&header.threads_started, true);
        }
        thread.system_ns = (!places_system_time).then(|| thread.kernels_system_ns());
        thread.earlier_queued_ns = thread.scheduled_ns().map_or(0, |(_, queued_ns)| queued_ns);
        // Made now, so that a file which is full can still keep the total.
        thread.child(0, Location::Unsampled);
        thread.update_name();
        Ok(thread)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let counters = self.counters.iter().map(|(sampler, _)| sampler);
        self.clock.iter().chain(counters).map(Sampler::descriptor)
    }

    pub fn cpu_ns(&self) -> u64 {
        self.writer.record().cpu_ns.load(Relaxed)
    }

    fn read(&self, name: &str) -> String {
        let path = format!("/proc/{}/task/{}/{name}", self.profile.target.pid, self.tid);
        String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
    }

    fn update_name(&self) {
        if let Some(name) = self.read("comm").strip_suffix('\n') {
            let padded = std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0));
            self.writer.record().set_name(padded);
        }
    }

    fn kernels_system_ns(&self) -> u64 {
        let stat = self.read("stat");
        let fields = stat.rsplit(')').next().unwrap_or_default();
        let ticks = fields.split_whitespace().nth(12);
        ticks.and_then(|it| it.parse().ok()).unwrap_or(0u64) * tick_ns()
    }

    /// Its time on a CPU, and in the run queue, since it was made.
    fn scheduled_ns(&self) -> Option<(u64, u64)> {
        let statistics = self.read("schedstat");
        let mut times = statistics.split(' ').map(|it| it.parse().ok());
        Some((times.next()??, times.next()??))
    }

    /// For a thread that began after the recording did, and ran until it was found.
    pub fn add_time_before_start(&mut self) {
        self.add_unsampled(self.scheduled_ns().map_or(0, |(ran_ns, _)| ran_ns));
    }

    /// CPU time that `clock` has not counted.
    pub fn add_unsampled(&mut self, time_ns: u64) {
        self.unclocked_ns += time_ns;
        self.writer.record().cpu_ns.fetch_add(time_ns, Relaxed);
        self.add_to_marker(Location::Unsampled, &self.profile.columns.on_cpu, time_ns);
    }

    fn child(&mut self, parent: u32, location: Location) -> Option<NodeRef<'a>> {
        if let Some(&node) = self.children.get(&(parent, location)) {
            return Some(node);
        }
        let node = self.writer.add_node(parent, location).ok()?;
        self.children.insert((parent, location), node);
        Some(node)
    }

    /// Counts a sample, and returns its node, unless it has none or the file is full.
    fn enter(&mut self, path: Option<CallPath>, time_ns: u64) -> Option<NodeRef<'a>> {
        let record = self.writer.record();
        let mut innermost = None;
        for (depth, &location) in path.iter().flat_map(|it| &it.locations).enumerate() {
            innermost = self.child(innermost.map_or(0, NodeRef::index), location);
            let Some(node) = innermost else { break };
            if self.path.get(depth) != Some(&node.index()) {
                self.path.truncate(depth);
                self.path.push(node.index());
                self.writer.enter(node, time_ns);
            }
        }
        add_one(&record.lost, innermost.is_none());
        let (node, path) = innermost.zip(path)?;
        self.path.truncate(path.locations.len());
        node.count_sample();
        add_one(&record.samples, true);
        add_one(&record.partial, !path.is_whole);
        add_one(&record.guessed, path.is_guessed);
        self.writer.set_latest(node, time_ns);
        Some(node)
    }

    fn add(&mut self, node: NodeRef, columns: &[usize], value: u64, time_ns: u64) {
        self.traced_until_ns = self.traced_until_ns.max(time_ns);
        for &metric in columns {
            node.add(metric, value);
            if self.plan.traced && self.profile.file.trace_bytes() < self.plan.size_limit {
                let _ = self.writer.add_trace(TraceRecord {
                    time_ns: self.traced_until_ns,
                    node: node.index(),
                    metric,
                    value,
                });
            }
        }
    }

    fn add_to_marker(&mut self, marker: Location, columns: &[usize], value: u64) {
        if value > 0
            && let Some(node) =
                (self.child(0, marker)).or_else(|| self.child(0, Location::Unsampled))
        {
            self.add(node, columns, value, wall_clock_ns());
        }
    }

    pub fn take_samples(&mut self, stacks: &mut Stacks) {
        /// So that one thread at a high rate cannot keep us from the others.
        const MOST_AT_ONCE: usize = 256;
        let columns = &self.profile.columns;
        for _ in 0..MOST_AT_ONCE {
            let Some(sample) = self.clock.as_mut().and_then(Sampler::take) else {
                break;
            };
            if let Some(node) = self.enter(stacks.of_sample(self.tid, &sample), sample.time_ns) {
                let period_ns = columns.period_ns.unwrap_or(0);
                self.charged_ns += period_ns;
                self.writer.record().cpu_ns.fetch_add(period_ns, Relaxed);
                self.add(node, &columns.on_cpu, period_ns, sample.time_ns);
            }
        }
        for (index, &(counter, _, column)) in columns.counters.iter().enumerate() {
            for _ in 0..MOST_AT_ONCE {
                let Some(sample) = self.counters.get_mut(index).and_then(|it| it.0.take()) else {
                    break;
                };
                let before = std::mem::replace(&mut self.counters[index].1, sample.count);
                let value = sample.count.saturating_sub(before) * u64::from(counter.weight.max(1));
                let path = stacks.of_sample(self.tid, &sample);
                // After a loss, the count also holds events of other places.
                match self
                    .enter(path, sample.time_ns)
                    .filter(|_| !sample.follows_loss)
                {
                    Some(node) => self.add(node, &[column], value, sample.time_ns),
                    None => self.add_to_marker(Location::Unsampled, &[column], value),
                }
            }
        }
    }

    /// Adds the CPU time that no sample stands for.
    pub fn settle(&mut self, stacks: &mut Stacks, is_last: bool) {
        let Some(clock_ns) = self.clock.as_ref().map(|it| it.count().value) else {
            return;
        };
        self.take_samples(stacks);
        let columns = &self.profile.columns;
        let pending_ns = columns.period_ns.filter(|_| !is_last).unwrap_or(0);
        let mut rest_ns = clock_ns.saturating_sub(self.charged_ns + pending_ns);
        self.charged_ns += rest_ns;
        if let Some(known_ns) = self.system_ns.filter(|_| rest_ns > 0) {
            let system_ns = rest_ns.min(self.kernels_system_ns().saturating_sub(known_ns));
            self.system_ns = Some(known_ns + system_ns);
            self.add_to_marker(Location::UnplacedSystemTime, &columns.on_cpu, system_ns);
            rest_ns -= system_ns;
        }
        self.add_to_marker(Location::Unsampled, &columns.on_cpu, rest_ns);
        let cpu_ns = clock_ns.max(self.charged_ns) + self.unclocked_ns;
        self.writer.record().cpu_ns.store(cpu_ns, Relaxed);
        if let Some((1.., queued_ns)) = self.scheduled_ns() {
            let record = self.writer.record();
            let queued_ns = queued_ns.saturating_sub(self.earlier_queued_ns);
            record.run_queue_ns.store(queued_ns, Relaxed);
            record.set_run_queue_source(RunQueueSource::Schedstat);
        }
        self.is_multiplexed = (self.counters.iter().zip(&columns.counters))
            .any(|((it, _), (counter, ..))| counter.second_pmu.is_none() && it.count().is_partial);
        self.update_name();
    }

    /// The thread's clock, and its time off the CPU that the tree does not hold yet.
    fn unplaced_wait_ns(&self, now_ns: u64) -> Option<(u64, u64)> {
        let clock_ns = self.clock.as_ref()?.count().value;
        let known_ns = self.started_ns + clock_ns + self.off_cpu_ns;
        Some((clock_ns, now_ns.saturating_sub(known_ns)))
    }

    /// Under REALTIME, gives the time since the last round to the call in which the thread is blocked.
    pub fn sample_wait(&mut self, stacks: &mut Stacks) {
        let Some(column) = self.profile.columns.off_cpu else {
            return;
        };
        let now_ns = wall_clock_ns();
        let Some((clock_ns, mut unplaced_ns)) = self.unplaced_wait_ns(now_ns) else {
            return;
        };
        let round_ns = now_ns.saturating_sub(std::mem::replace(&mut self.looked_ns, now_ns));
        if self.wait.is_none_or(|(_, then_ns)| then_ns != clock_ns) {
            let path = stacks.of_blocked(self.tid);
            let has_slept = (self.clock.as_ref()).is_some_and(|it| it.count().value == clock_ns);
            let node = (path.filter(|_| has_slept)).and_then(|it| self.enter(Some(it), now_ns));
            self.wait = node.map(|node| (node, clock_ns));
        }
        if let Some((node, _)) = self.wait {
            let waited_ns = unplaced_ns.min(round_ns);
            self.add(node, &[column], waited_ns, now_ns);
            self.writer.set_latest(node, now_ns);
            self.off_cpu_ns += waited_ns;
            unplaced_ns -= waited_ns;
        }
        let excess_ns = unplaced_ns.saturating_sub(MOST_UNPLACED_NS);
        self.off_cpu_ns += excess_ns;
        self.add_to_marker(Location::UnplacedWait, &[column], excess_ns);
    }

    pub fn finish(&mut self, stacks: &mut Stacks) {
        self.settle(stacks, true);
        let (columns, now_ns) = (&self.profile.columns, wall_clock_ns());
        let Some((_, unplaced_ns)) = self.unplaced_wait_ns(now_ns) else {
            return;
        };
        self.add_to_marker(
            Location::UnplacedWait,
            columns.off_cpu.as_slice(),
            unplaced_ns,
        );
        let counters = std::mem::take(&mut self.counters).into_iter();
        for ((sampler, sampled), (counter, _, column)) in counters.zip(&columns.counters) {
            let rest = sampler.count().value.saturating_sub(sampled);
            let value = rest * u64::from(counter.weight.max(1));
            self.add_to_marker(Location::Unsampled, &[*column], value);
        }
        self.clock = None;
        self.writer.record().ended_ns.store(now_ns, Relaxed);
    }
}
