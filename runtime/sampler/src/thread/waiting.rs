//! Charges a thread's time off the CPU, under REALTIME. No signal is sent to a thread that sleeps.
//!
//! That time is the growth of the thread's *lag*: the wall clock less its CPU clock. It goes to
//!
//! - a wrapped call, if it passed inside one;
//! - the latest sample's stack, if the thread never blocked and so was only kept from running;
//! - `[unplaced wait]` otherwise.

use hprun_profile::Location;
use hprun_unwind::Registers;

use super::callers::MOST_CALLERS;
use super::calls::{Call, Calls, SITES, lag_ns};
use super::recorder::{Recorder, Visit};
use super::tree::Node;
use crate::pause::active_ns;
use crate::sources::Account;
use crate::sys::{self, THIS_THREAD};

/// The two clocks are not read at one instant, so a smaller difference is left to grow.
const LEAST_WAIT_NS: u64 = 20_000;

pub(super) struct Waiting {
    metric: usize,
    /// The lag, as far as it has been charged.
    charged_ns: u64,
    /// How far the clock that stops with sampling has been accounted for.
    active_ns: u64,
    /// How often the thread had blocked by then.
    blocks: u64,
    calls: &'static Calls,
    nodes: [Option<Node>; SITES],
}

impl Waiting {
    pub fn new(metric: usize, calls: &'static Calls) -> Self {
        let monotonic_ns = sys::monotonic_ns();
        let lag_ns = lag_ns(THIS_THREAD, monotonic_ns).unwrap_or(monotonic_ns);
        calls.reset(lag_ns);
        Self {
            metric,
            charged_ns: lag_ns,
            active_ns: active_ns(monotonic_ns),
            blocks: sys::voluntary_switches(),
            calls,
            nodes: [None; SITES],
        }
    }

    /// Finds out where the calling thread makes a call from. Returns the site that now stands for it.
    pub fn learn_site(
        &mut self,
        recorder: &mut Recorder,
        call: Call,
        at: &Registers,
    ) -> Option<usize> {
        self.settle(recorder, THIS_THREAD)?;
        let node = recorder.visit(at, recorder.measurement.now_ns(), Visit::Call)?;
        let callers = recorder.callers(MOST_CALLERS);
        let site = (self.calls).learn(
            call,
            node.index(),
            recorder.record()?,
            callers,
            recorder.bounds,
        );
        self.nodes[site] = Some(node);
        Some(site)
    }

    /// Charges a call that has just returned, and gives its node.
    pub fn charge_caller(
        &mut self,
        recorder: &mut Recorder,
        at: &Registers,
        waited_ns: u64,
    ) -> Option<Node> {
        self.account_for_call(waited_ns);
        let node = recorder.record_here(at, self.metric, waited_ns);
        if node.is_none() {
            self.charge(recorder, None, waited_ns);
        }
        node
    }

    /// Charges a call that was left by `longjmp` or cancellation, or that has no end to wrap.
    pub fn charge_site(&mut self, recorder: &mut Recorder, site: usize, waited_ns: u64) {
        self.account_for_call(waited_ns);
        self.charge(recorder, self.nodes[site], waited_ns);
    }

    fn account_for_call(&mut self, waited_ns: u64) {
        self.calls.forget_promised();
        self.charged_ns += waited_ns;
        self.active_ns += waited_ns;
        self.blocks = sys::voluntary_switches();
    }

    /// Settles, unless the sample is inside the current call, which may spin before it sleeps.
    /// Returns whether it is; `show_call` must then follow the sample.
    pub fn before_sample(&mut self, recorder: &mut Recorder, pc: u64) -> bool {
        let this_library = Self::new as *const () as u64;
        let mut homes = [self.calls.callee(), this_library].into_iter();
        let is_inside = self.calls.current().is_some()
            && homes.any(|code| recorder.are_in_one_module(code, pc));
        if !is_inside {
            self.settle(recorder, THIS_THREAD);
        }
        is_inside
    }

    pub fn show_call(&self, recorder: &Recorder) {
        let lag_ns = lag_ns(recorder.tid, sys::monotonic_ns());
        if let Some(((site, _), lag_ns)) = self.calls.current().zip(lag_ns) {
            let now_ns = recorder.measurement.now_ns();
            self.calls
                .publish(site, now_ns - self.calls.growth_of(lag_ns), now_ns);
        }
    }

    /// Charges all the time waited so far, and ends the current call. `tid` may be `THIS_THREAD`.
    /// Returns `None` in a child that only borrows the thread's memory.
    pub fn settle(&mut self, recorder: &mut Recorder, tid: u32) -> Option<()> {
        let monotonic_ns = sys::monotonic_ns();
        let lag_ns = lag_ns(recorder.tid, monotonic_ns)?;
        if let Some((site, since_ns)) = self.calls.current() {
            let waited_ns = self.calls.close(since_ns, recorder.tid, monotonic_ns);
            self.charge_site(recorder, site, waited_ns);
        }
        self.calls.look_at(lag_ns);
        let rest_ns = lag_ns.saturating_sub(self.charged_ns + self.calls.reserved_ns());
        if rest_ns >= LEAST_WAIT_NS {
            self.charged_ns += rest_ns;
            let active_ns = active_ns(monotonic_ns);
            let while_active_ns = rest_ns.min(active_ns.saturating_sub(self.active_ns));
            self.active_ns = active_ns;
            let was_preempted = tid == THIS_THREAD && !self.has_blocked();
            let node = recorder.latest_sample.filter(|_| was_preempted);
            self.charge(recorder, node, while_active_ns);
        }
        Some(())
    }

    fn has_blocked(&mut self) -> bool {
        let blocks = sys::voluntary_switches();
        core::mem::replace(&mut self.blocks, blocks) != blocks
    }

    fn charge(&self, recorder: &mut Recorder, node: Option<Node>, waited_ns: u64) {
        let now_ns = recorder.measurement.now_ns();
        let mut account = Account::default();
        account.add(self.metric, waited_ns);
        match node {
            Some(node) => recorder.charge(node, &mut account, now_ns),
            None => recorder.charge_marker(Location::UnplacedWait, &mut account, now_ns),
        }
    }
}
