//! One sample, walked by each unwinder.

use std::ffi::{c_int, c_void};
use std::time::Instant;

use hprun_unwind::{Registers, Unwinder};
use hprun_unwind_testbed::{Framehop, Process, load_count, new_unwinder};

pub const NAMES: [&str; 3] = ["hprun", "framehop", "libunwind"];
const MAX_FRAMES: usize = 4096;
const MAX_SAMPLES: usize = 1 << 18;

#[derive(Clone, Copy, Default)]
pub struct Walk {
    pub ns: u64,
    /// The time to walk the same stack again at once.
    pub repeat_ns: u64,
    pub frames: usize,
    /// The last frame on which this unwinder and ours agree, if they then part.
    pub parting: Option<u64>,
}

pub struct Sample {
    /// In the order of [`NAMES`].
    pub walks: [Walk; 3],
    /// The frame at which our walk broke.
    pub broken_at: Option<u64>,
}

pub struct Contest {
    pub samples: Vec<Sample>,
    loads: u64,
    process: Process,
    unwinder: Box<Unwinder>,
    framehop: Framehop,
    /// `unw_backtrace`, which is libunwind's fastest way.
    libunwind: unsafe extern "C" fn(*mut u64, c_int) -> c_int,
    frames: [Vec<u64>; 3],
    is_complete: bool,
}

impl Contest {
    pub fn new() -> Self {
        // SAFETY: the names are C strings, and the function has this type.
        let libunwind = unsafe {
            let library = libc::dlopen(c"libunwind.so.8".as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "libunwind.so.8 is missing");
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut u64, c_int) -> c_int>(
                libc::dlsym(library, c"unw_backtrace".as_ptr()),
            )
        };
        let process = Process::snapshot().with_own_stack();
        let mut contest = Self {
            samples: Vec::with_capacity(MAX_SAMPLES),
            loads: load_count(),
            framehop: Framehop::new(&process),
            process,
            unwinder: new_unwinder(),
            libunwind,
            frames: [(); 3].map(|()| vec![1; MAX_FRAMES]),
            is_complete: false,
        };
        // libunwind sets itself up in its first walk.
        contest.walk_with_libunwind();
        contest
    }

    pub fn follow_modules(&mut self) {
        let loads = load_count();
        if std::mem::replace(&mut self.loads, loads) != loads {
            let stack = self.process.stack.clone();
            self.process = Process::snapshot();
            self.process.stack = stack;
            self.framehop = Framehop::new(&self.process);
            self.unwinder.forget();
        }
    }

    pub fn sample(&mut self, context: &libc::ucontext_t) {
        if self.loads != load_count() || self.samples.len() == MAX_SAMPLES {
            return;
        }
        let mut walks = [Walk::default(); 3];
        // Whichever goes first finds the stack and the tables cold, so they take turns.
        for turn in 0..3 {
            let index = (self.samples.len() + turn) % 3;
            let [ns, repeat_ns] = [(); 2].map(|()| self.time(index, context));
            walks[index] = Walk {
                ns,
                repeat_ns,
                ..Walk::default()
            };
        }
        let [ours, _, theirs] = &mut self.frames;
        // libunwind starts in this handler, and gives return addresses as they are.
        let handler_frames = theirs.iter().position(|&frame| frame == ours[0]);
        theirs.drain(..handler_frames.unwrap_or(theirs.len()));
        theirs.iter_mut().skip(1).for_each(|frame| *frame -= 1);

        let ours = &self.frames[0];
        for (walk, frames) in walks.iter_mut().zip(&self.frames) {
            let agreed = ours.iter().zip(frames).take_while(|(a, b)| a == b).count();
            walk.frames = frames.len();
            walk.parting = (frames != ours).then(|| ours[agreed.saturating_sub(1)]);
        }
        let broken_at = ours.last().copied().filter(|_| !self.is_complete);
        self.samples.push(Sample { walks, broken_at });
    }

    #[inline(never)]
    fn time(&mut self, index: usize, context: &libc::ucontext_t) -> u64 {
        self.frames[index].clear();
        // The first reading of the clock is slow, as its code is cold.
        std::hint::black_box(Instant::now());
        let start = Instant::now();
        match index {
            0 => self.walk_with_ours(context),
            1 => self
                .framehop
                .walk(context, &mut self.process, &mut self.frames[1]),
            _ => self.walk_with_libunwind(),
        }
        let end = Instant::now();

        let clock_cost = end.elapsed();
        (end - start).saturating_sub(clock_cost).as_nanos() as u64
    }

    fn walk_with_ours(&mut self, context: &libc::ucontext_t) {
        let frames = &mut self.frames[0];
        let outcome = self.unwinder.walk(
            &Registers::from_context(context),
            &mut self.process,
            |frame| {
                if frames.len() < frames.capacity() {
                    frames.push(frame);
                }
            },
        );
        self.is_complete = outcome.broken.is_none();
    }

    fn walk_with_libunwind(&mut self) {
        let frames = &mut self.frames[2];
        // SAFETY: the vector has room for this many, and libunwind says how many it filled.
        unsafe {
            let count = (self.libunwind)(frames.as_mut_ptr(), MAX_FRAMES as c_int);
            frames.set_len(count.max(0) as usize);
        }
    }
}
