//! What each thread that calls MPI keeps for itself: its clock, its present call and its trace.

use core::cell::Cell;
use core::ptr;

use hprun_profile::mpi::{LEAST_TRACED_NS, SharedCall, SharedTracedCall, WHOLLY_TRACED_CALLS};
use hprun_wrappers::Stopwatch;
use hprun_wrappers::runtime::{self, ChunkKind, Owner};

use crate::shared::{self, Supply};
use crate::stubs::StubFrame;

/// For so long the processor's counter stands in for the profile's clock, to within a microsecond.
const ANCHOR_LIFE_NS: u64 = 1_000_000;
const LONGEST_READING_NS: u64 = 1_000;
/// A call that lies deeper than this below another is on a different stack.
const DEEPEST_NESTING_BYTES: usize = 1 << 20;

per_thread!(pub fn own() -> &Thread);

/// All-zero bytes are a valid one.
pub struct Thread {
    /// The frame of the call that it is in, with the return address that was there.
    outer: Cell<(*const StubFrame, usize)>,
    record: Cell<Option<&'static SharedCall>>,
    anchor: Cell<Stopwatch>,
    anchor_ns: Cell<u64>,
    /// Zero if the anchor is of no use.
    anchor_life_ns: Cell<u64>,
    latest_ns: Cell<u64>,
    is_traced: Cell<bool>,
    traced_calls: Cell<u64>,
    trace: Cell<Supply<SharedTracedCall>>,
}

impl Thread {
    pub fn reset_after_fork(&self) {
        self.record.set(None);
        self.is_traced.set(false);
        self.traced_calls.set(0);
        self.trace.set(Supply::EMPTY);
    }

    /// False if the thread is inside another MPI call, to which this one then belongs.
    ///
    /// # Safety
    /// The frame is that of the thread's innermost call.
    #[inline(always)]
    pub unsafe fn enter(&self, frame: *const StubFrame) -> bool {
        let (outer, return_address) = self.outer.get();
        let depth = outer.addr().wrapping_sub(frame.addr());
        // SAFETY: both frames lie in this stack. An exception or a `longjmp` may have left the outer
        // one, which later calls have then overwritten.
        unsafe {
            if (1..DEEPEST_NESTING_BYTES).contains(&depth)
                && StubFrame::return_address(outer) == return_address
            {
                return false;
            }
            self.outer.set((frame, StubFrame::return_address(frame)));
        }
        true
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.outer.set((ptr::null(), 0));
    }

    #[inline(always)]
    pub fn record(&self) -> &'static SharedCall {
        self.record.get().unwrap_or_else(|| self.add_record())
    }

    #[cold]
    fn add_record(&self) -> &'static SharedCall {
        static UNSEEN: SharedCall = SharedCall::unshared();
        let record = shared::records(ChunkKind::MpiCall, 1, Owner::Thread).and_then(<[_]>::first);
        shared::add_thread(record);
        self.is_traced.set(record.is_some() && runtime::is_traced());
        self.record.set(record.or(Some(&UNSEEN)));
        record.unwrap_or(&UNSEEN)
    }

    /// The profile's clock, for the price of reading the processor's counter. It never goes back.
    #[inline(always)]
    pub fn now_ns(&self) -> u64 {
        let elapsed_ns = self.anchor.get().elapsed_ns();
        let now_ns = match elapsed_ns < self.anchor_life_ns.get() {
            true => self.anchor_ns.get() + elapsed_ns,
            false => self.drop_anchor(),
        };
        self.latest_ns.set(self.latest_ns.get().max(now_ns));
        self.latest_ns.get()
    }

    #[cold]
    fn drop_anchor(&self) -> u64 {
        let (anchor, now_ns) = (Stopwatch::start(), runtime::now_ns());
        let is_sharp = anchor.elapsed_ns() < LONGEST_READING_NS;
        self.anchor.set(anchor);
        self.anchor_ns.set(now_ns);
        self.anchor_life_ns
            .set(if is_sharp { ANCHOR_LIFE_NS } else { 0 });
        now_ns
    }

    /// Returns whether the call went into the trace.
    #[inline(always)]
    pub fn trace(&self, start_ns: u64, end_ns: u64, node: u32) -> bool {
        self.is_traced.get()
            && (self.traced_calls.get() < WHOLLY_TRACED_CALLS
                || end_ns - start_ns >= LEAST_TRACED_NS)
            && self.add_to_trace(start_ns, end_ns, node)
    }

    #[inline(never)]
    fn add_to_trace(&self, start_ns: u64, end_ns: u64, node: u32) -> bool {
        let mut supply = self.trace.get();
        let record = supply.take(ChunkKind::MpiTrace, Owner::Thread);
        record.inspect(|record| record.set(start_ns, end_ns, node));
        supply.seal_if_used_up();
        self.trace.set(supply);
        self.traced_calls.set(self.traced_calls.get() + 1);
        self.is_traced.set(record.is_some());
        record.is_some()
    }
}
