//! Puts a thread's stacks and values into the profile.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Location, ThreadRecord, ThreadWriter, TraceRecord, WriteError};
use hprun_unwind::Registers;

use super::overflow;
use super::size_limit::Usage;
use super::thinning::Thinning;
use super::tree::{Node, Tree};
use crate::arch::prefetch_lines;
use crate::openmp::Member;
use crate::sources::Account;
use crate::stack::{StackBounds, Walker};
use crate::{FILE, Measurement, sys, warning};

/// The large part of a thread's state, which passes from one thread to the next. All-zero bytes are
/// a valid one.
#[repr(C)]
pub(super) struct Workspace {
    pub walker: Walker,
    pub tree: Tree,
}

#[repr(C)]
pub(super) struct Recorder {
    pub measurement: &'static Measurement,
    workspace: &'static mut Workspace,
    pub bounds: StackBounds,
    pub latest_sample: Option<Node>,
    /// How many frames the latest walk passed.
    pub depth: usize,
    pub tid: u32,
    started_ns: u64,
    pub first_sample: Option<Node>,
    /// The address of `main`, or of what `pthread_create` was given. Zero if it is not known yet.
    start_function: &'static AtomicU64,
    /// A thread of a storm gets one only when it has something to record.
    writer: Option<ThreadWriter<'static>>,
    /// How often the size limit has refused it one.
    refusals: u64,
    thinning: Thinning,
}

/// Why a stack is walked.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    Sample {
        precise_address: Option<u64>,
    },
    /// A wrapper has seen a call.
    Call,
}

/// Only one thread writes a counter at a time, so this needs no locked instruction.
#[inline]
pub(super) fn increase(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed) + amount, Relaxed);
}

impl Recorder {
    pub fn new(
        measurement: &'static Measurement,
        workspace: &'static mut Workspace,
        bounds: StackBounds,
        tid: u32,
        start_function: &'static AtomicU64,
    ) -> Self {
        workspace.tree.clear();
        Self {
            measurement,
            workspace,
            bounds,
            latest_sample: None,
            depth: 0,
            tid,
            started_ns: measurement.now_ns(),
            first_sample: None,
            start_function,
            writer: None,
            refusals: 0,
            thinning: Thinning::default(),
        }
    }

    #[inline]
    pub fn record(&self) -> Option<&'static ThreadRecord> {
        self.writer.as_ref().map(ThreadWriter::record)
    }

    #[inline(always)]
    pub fn prefetch(&self, pc: u64) {
        self.record().inspect(|record| prefetch_lines(*record, 2));
        self.workspace.tree.prefetch();
        self.workspace.walker.prefetch(pc);
    }

    /// Gives the thread its record in the profile, if it has none.
    #[inline]
    pub fn list_thread(&mut self) {
        if self.writer.is_none() {
            self.add_writer();
        }
    }

    #[cold]
    fn add_writer(&mut self) {
        let usage = Usage::after(0);
        if usage >= Usage::RATIONING && self.refusals < usage.ration() {
            self.refusals += 1;
            return;
        }
        self.refusals = 0;
        let Measurement { image, plan, .. } = self.measurement;
        let writer = FILE.add_thread(*image, plan.metric_count, self.tid, self.started_ns);
        self.writer = writer.map_err(warning::cannot_write).ok();
        if let Some(record) = self.record().filter(|_| self.tid == sys::tid()) {
            record.set_name(sys::thread_name());
        }
    }

    /// Walks the stack and makes it the thread's latest. A sample is counted, and a call is not.
    #[inline]
    pub fn visit(&mut self, registers: &Registers, now_ns: u64, reason: Visit) -> Option<Node> {
        let (is_sample, precise) = match reason {
            Visit::Sample { precise_address } => (true, precise_address),
            Visit::Call => (false, None),
        };
        self.list_thread();
        let Some(writer) = &mut self.writer else {
            if self.refusals != 0 {
                return overflow::node(self.measurement).filter(|_| is_sample);
            }
            FILE.header()?
                .lost_samples
                .fetch_add(is_sample.into(), Relaxed);
            return None;
        };
        let record = writer.record();
        let walk = self
            .workspace
            .walker
            .walk(registers, precise, self.bounds, is_sample);
        let (is_partial, is_guessed) = (walk.is_partial, walk.is_guessed);
        self.depth = walk.depth;
        let node = self.workspace.tree.node_of(walk, writer, now_ns);
        let node = node.map_err(|error| lose(record, error, is_sample)).ok()?;
        if is_sample {
            node.count_sample();
            if self.latest_sample.replace(node).is_none() {
                self.first_sample = Some(node);
            }
            increase(&record.samples, 1);
            if is_partial || is_guessed {
                increase(&record.partial, is_partial.into());
                increase(&record.guessed, is_guessed.into());
            }
        }
        writer.set_latest(node, now_ns);
        Some(node)
    }

    /// Adds a value to the call path that the calling thread is on, as a wrapper does for an event
    /// that it has counted or timed. `None` if the profile has no room for the path.
    pub fn record_here(&mut self, at: &Registers, metric: usize, value: u64) -> Option<Node> {
        let now_ns = self.measurement.now_ns();
        let node = self.visit(at, now_ns, Visit::Call)?;
        let mut account = Account::default();
        account.add(metric, value);
        self.charge(node, &mut account, now_ns);
        Some(node)
    }

    pub fn writer(&mut self) -> Option<&mut ThreadWriter<'static>> {
        self.list_thread();
        self.writer.as_mut()
    }

    /// Where the return addresses of the stack that was just visited lie, innermost first, and
    /// whether they alone decide its call path.
    pub fn return_slots<'a>(&mut self, at: &Registers, room: &'a mut [u64]) -> (&'a [u64], bool) {
        let (slots, are_all) = self.workspace.walker.return_slots(at, self.bounds, room);
        let is_worker = Member::current().is_some_and(|it| it.joined_team().is_some());
        (
            slots,
            are_all && !is_worker && self.workspace.tree.is_latest_native(),
        )
    }

    /// The innermost callers in the latest walk.
    pub fn callers(&self, most: usize) -> &[u64] {
        let frames = self.workspace.walker.innermost(self.depth.min(most + 1));
        frames.get(1..).unwrap_or_default()
    }

    pub fn are_in_one_module(&mut self, first: u64, second: u64) -> bool {
        self.workspace
            .walker
            .modules
            .are_in_one_module(first, second)
    }

    /// Empties `account` into `node`.
    #[inline]
    pub fn charge(&mut self, node: Node, account: &mut Account, now_ns: u64) {
        if self.writer.is_none() {
            return overflow::charge(self.measurement, account);
        }
        while let Some((metric, value)) = account.pop() {
            node.add(metric, value);
            if self.measurement.trace {
                self.trace(TraceRecord {
                    time_ns: now_ns,
                    node: node.index(),
                    metric,
                    value,
                });
            }
        }
    }

    #[inline(never)]
    fn trace(&mut self, record: TraceRecord) {
        if let Some((writer, record)) = self.writer.as_mut().zip(self.thinning.pass(record)) {
            writer
                .add_trace(record)
                .unwrap_or_else(warning::cannot_write);
        }
    }

    /// Empties `account` into the node that says why it has no stack.
    #[inline]
    pub fn charge_marker(&mut self, marker: Location, account: &mut Account, now_ns: u64) {
        if !account.is_empty() {
            match self.marker(None, marker) {
                Some(node) => self.charge(node, account, now_ns),
                None => account.clear(),
            }
        }
    }

    pub fn start_function(&self) -> Option<u64> {
        Some(self.start_function.load(Relaxed)).filter(|address| *address != 0)
    }

    pub fn unsampled_in_start_function(&mut self) -> Option<Node> {
        let function = self.start_function();
        let function = function.and_then(|address| self.workspace.walker.locate(address));
        self.marker(function, Location::Unsampled)
    }

    #[cold]
    fn marker(&mut self, outer: Option<Location>, marker: Location) -> Option<Node> {
        self.list_thread();
        if self.refusals != 0 {
            return overflow::node(self.measurement);
        }
        let node = self
            .workspace
            .tree
            .marker(outer, marker, self.writer.as_mut()?);
        node.map_err(warning::cannot_write).ok()
    }
}

#[cold]
fn lose(record: &ThreadRecord, error: WriteError, is_sample: bool) {
    increase(&record.lost, is_sample.into());
    warning::cannot_write(error);
}
