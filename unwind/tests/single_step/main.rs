//! Runs `programs/shapes.c` one instruction at a time, and at each compares the unwinder with a
//! shadow stack, which is kept from the calls and returns that really happen, and with framehop.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod stepper;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::ffi::{CString, c_int};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use hprun_unwind::{Outcome, Registers, Unwinder};
use hprun_unwind_testbed::{Framehop, Process, name_of, new_unwinder, on_signal};

const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

static STEPPING: AtomicBool = AtomicBool::new(false);
static TRACE: AtomicPtr<Trace> = AtomicPtr::new(std::ptr::null_mut());

/// The stepped code holds none of the allocator's locks, so the handler may allocate.
struct Trace {
    process: Process,
    unwinder: Box<Unwinder>,
    framehop: Framehop,
    stepper: stepper::Stepper,
    /// The frames that have made a call, outermost first.
    shadow: Vec<u64>,
    steps: usize,
    guesses: usize,
    /// What was expected and what was found, wherever they differ.
    faults: Vec<(Vec<u64>, Vec<u64>, Outcome)>,
    /// The frames whose caller framehop did not find.
    framehop_losses: BTreeSet<u64>,
}

impl Trace {
    fn walk(&mut self, registers: &Registers) -> (Vec<u64>, Outcome) {
        let mut frames = Vec::new();
        let outcome = self
            .unwinder
            .walk(registers, &mut self.process, |frame| frames.push(frame));
        (frames, outcome)
    }

    fn check(&mut self, context: &libc::ucontext_t, return_address: Option<u64>) {
        let registers = Registers::from_context(context);
        let (frames, outcome) = self.walk(&registers);
        if self.steps == 0 {
            self.shadow.extend(frames[1..].iter().rev());
        }
        self.steps += 1;
        self.guesses += usize::from(outcome.guessed);
        self.shadow
            .extend(return_address.map(|address| address - 1));
        self.shadow
            .pop_if(|call| *call + 1 == registers.pc() && return_address.is_none());
        let expected: Vec<u64> = [registers.pc()]
            .into_iter()
            .chain(self.shadow.iter().rev().copied())
            .collect();

        let mut theirs = Vec::with_capacity(64);
        self.framehop.walk(context, &mut self.process, &mut theirs);
        let agreed = theirs
            .iter()
            .zip(&expected)
            .take_while(|(a, b)| a == b)
            .count();
        // On aarch64, framehop leaves out the first frame of a thread.
        if agreed + 1 < expected.len() {
            self.framehop_losses.insert(expected[agreed - 1]);
        }

        let (from_handler, handler_outcome) = self.walk(&Registers::current());
        if frames != expected || outcome.broken.is_some() {
            self.faults.push((expected, frames, outcome));
        } else if !from_handler.ends_with(&expected) || handler_outcome != outcome {
            self.faults.push((expected, from_handler, handler_outcome));
        }
    }

    fn report(&self) -> String {
        let names = |frames: &[u64]| {
            frames
                .iter()
                .take(3)
                .map(|&frame| name_of(frame))
                .collect::<Vec<_>>()
        };
        let lines = self
            .faults
            .iter()
            .take(4)
            .map(|(expected, found, outcome)| {
                format!(
                    "\n  expected {:?}\n     found {:?} {outcome:?}",
                    names(expected),
                    names(found)
                )
            });
        format!(
            "{} of {} steps are wrong{}",
            self.faults.len(),
            self.steps,
            lines.collect::<String>()
        )
    }
}

extern "C" fn on_trap(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: `trace` does not touch its `Trace` while traps can come.
    let trace = unsafe { &mut *TRACE.load(Relaxed) };
    let return_address = trace.stepper.arrive(context);
    if STEPPING.load(Relaxed) {
        trace.check(context, return_address);
        trace.stepper.step(context);
    }
}

fn trace(library: &Path) -> Trace {
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library is `shapes.c`, whose `run` has this type.
    let run: extern "C" fn(&AtomicBool) = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        assert!(!handle.is_null());
        std::mem::transmute(libc::dlsym(handle, c"run".as_ptr()))
    };
    let process = Process::snapshot().with_own_stack();
    let mut trace = Trace {
        framehop: Framehop::new(&process),
        process,
        unwinder: new_unwinder(),
        stepper: Default::default(),
        shadow: Vec::new(),
        steps: 0,
        guesses: 0,
        faults: Vec::new(),
        framehop_losses: BTreeSet::new(),
    };
    TRACE.store(&raw mut trace, Relaxed);
    STEPPING.store(true, Relaxed);
    stepper::trap();
    run(&STEPPING);
    trace
}

/// Why framehop loses the stack at the frame called `name`, in a library that has tables.
fn explain_framehop_loss(name: &str, plt: &Range<u64>) -> Option<&'static str> {
    let (place, function) = name.split_once(' ')?;
    let offset = u64::from_str_radix(place.split_once("+0x")?.1, 16).ok()?;
    let is_in_plt = plt.contains(&offset);
    Some(match function {
        "handwritten" => "there is no table, and the frame pointer holds data",
        "realigned_variable_frame" => {
            "the frame is found through r10, or through an expression that loads"
        }
        "large_frame" => "the frame is found through another register while the stack is probed",
        "all_shapes" => {
            "gcc's table has a stale frame pointer at the end of `realigned_variable_frame`"
        }
        "" if is_in_plt => "the linker wrote no table for the PLT",
        "" if place.starts_with("ld-linux") => {
            "the resolver of lazy binding keeps its frame in rbx"
        }
        _ => return None,
    })
}

/// `STEPPED_BUILDS` keeps only the command lines that contain it.
fn builds() -> Vec<String> {
    let mut builds = Vec::new();
    for compiler in ["gcc", "clang"] {
        for level in 0..=3 {
            builds.push(format!("{compiler} -O{level}"));
            builds.push(format!("{compiler} -O{level} {NO_TABLES}"));
        }
        builds.push(format!("{compiler} -O2 -g {NO_TABLES}"));
    }
    let hardened = format!(
        "gcc -O2 -fstack-clash-protection -fstack-protector-all {}",
        stepper::HARDENING
    );
    builds.extend([
        format!("{hardened} {NO_TABLES}"),
        hardened,
        format!("gcc -Os {NO_TABLES}"),
        "gcc -O2 -fno-omit-frame-pointer -fno-plt".into(),
        "gcc -O2 -Wl,--no-eh-frame-hdr".into(),
        "clang -O2 -fuse-ld=lld".into(),
    ]);
    if let Ok(part) = std::env::var("STEPPED_BUILDS") {
        builds.retain(|build| build.contains(&part));
        assert!(!builds.is_empty(), "no command line has {part:?}");
    }
    builds
}

/// One test, as breakpoints in libc would stop other threads too.
#[test]
fn every_instruction_has_the_shadow_stack() {
    let folder = tempfile::tempdir().unwrap();
    on_signal(libc::SIGTRAP, on_trap);
    let mut failures = Vec::new();
    for build in builds() {
        let library = support::build_library(folder.path(), &build, &["shapes.c", "handwritten.S"]);
        let trace = trace(&library);
        println!(
            "{build}: {} steps, {} with a guess",
            trace.steps, trace.guesses
        );
        assert!(trace.steps > 1000, "{build}: stepping stopped early");
        if !trace.faults.is_empty() {
            failures.push(format!("{build}: {}", trace.report()));
        }
        if stepper::suits_framehop(&build)
            && !build.contains(NO_TABLES)
            && !build.contains("--no-eh-frame-hdr")
        {
            let (plt, _) = support::section(&library, ".plt");
            let losses = trace.framehop_losses.iter().map(|&frame| name_of(frame));
            let unexplained: Vec<_> = losses
                .filter(|name| explain_framehop_loss(name, &plt).is_none())
                .collect();
            if !unexplained.is_empty() {
                failures.push(format!("{build}: framehop differs at {unexplained:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
