//! Adds a call that has returned to its file, on the thread's call path.

use hprun_wrappers::runtime::{self, Metric, Path, Unit};
use hprun_wrappers::{Arguments, Function, Stopwatch};

use crate::files::File;

pub static METRICS: [Metric; 8] = [
    Metric::new("IO.time", Unit::Nanoseconds),
    Metric::new("IO.read", Unit::Bytes),
    Metric::new("IO.written", Unit::Bytes),
    Metric::new("IO.calls", Unit::Events),
    Metric::auxiliary("IO.reads", Unit::Events),
    Metric::new("IO.opens", Unit::Events),
    Metric::new("IO.stats", Unit::Events),
    Metric::new("IO.syncs", Unit::Events),
];

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Write,
    Open,
    Stat,
    Sync,
    /// Only its time counts.
    Other,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub result: usize,
    pub ns: u64,
}

/// # Safety
/// The arguments are those that the program passed to the function that `next` defines.
#[inline(always)]
pub unsafe fn timed(next: Function, [a, b, c, d, e, f]: Arguments) -> Outcome {
    let stopwatch = Stopwatch::start();
    // SAFETY: the caller's promise.
    let result = unsafe { next(a, b, c, d, e, f) };
    let ns = stopwatch.elapsed_ns();
    Outcome { result, ns }
}

impl Outcome {
    /// Returns the call's result.
    #[inline(always)]
    pub fn count(self, operation: Operation, file: Option<&'static File>) -> usize {
        let cells = file.and_then(|it| runtime::cells(&METRICS, Path::Recent, Some(&it.frame)));
        if let Some([time, read, written, calls, reads, opens, stats, syncs]) = cells {
            let bytes = (self.result as isize).max(0) as u64;
            time.add(self.ns);
            match operation {
                Operation::Read => {
                    read.add(bytes);
                    calls.add(1);
                    reads.add(1);
                }
                Operation::Write => {
                    written.add(bytes);
                    calls.add(1);
                }
                Operation::Open => opens.add(1),
                Operation::Stat => stats.add(1),
                Operation::Sync => syncs.add(1),
                Operation::Other => {}
            }
        }
        self.result
    }
}
