//! Recognises a module as CPython, and finds a thread's state in it.

use core::fmt;
use core::ops::Range;

use hprun_unwind::{Memory, Module};

use crate::layout::{Layout, Offset};
use crate::layouts::LAYOUTS;
use crate::objects::Objects;

/// Where glibc's `struct pthread` keeps the kernel's id of the thread.
const PTHREAD_TID: u64 = if cfg!(target_arch = "x86_64") {
    720
} else {
    208
};
/// Other threads change the lists as they are read, which can make a ring.
const MOST_THREADS: usize = 1 << 16;
/// Only the collector is this large among the functions that `PyGC_Collect` leads to.
const LEAST_COLLECTOR_BYTES: u64 = 1024;

#[derive(Clone)]
pub struct Interpreter {
    pub(crate) layout: &'static Layout,
    /// The address of the pointer to the first interpreter's state.
    first_interpreter: u64,
    next_interpreter: u64,
    first_thread: u64,
    pub(crate) code_type: u64,
    evaluator: MachineCode,
    pub(crate) collector: MachineCode,
}

/// A native function's addresses, with those of its cold part.
#[derive(Clone, Default)]
pub(crate) struct MachineCode([Range<u64>; 2]);

#[derive(Clone, Copy)]
pub enum Thread {
    /// By its `pthread_t`.
    Pthread(u64),
    /// By the kernel's id.
    Tid(u32),
}

/// A CPython whose frames cannot be read. It displays as its name.
#[derive(Clone, Copy, Debug)]
pub struct UnknownVersion(Option<u32>);

impl fmt::Display for UnknownVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.map(u32::to_be_bytes) {
            None => write!(f, "a Python before 3.9"),
            Some([major, minor, _, 0xf0..=0xff]) => write!(f, "Python {major}.{minor}"),
            Some([major, minor, ..]) => write!(f, "a pre-release of Python {major}.{minor}"),
        }
    }
}

impl Interpreter {
    /// The versions whose frames can be read, for a message.
    pub const VERSIONS: &str = "3.9 to 3.14";

    /// An address in the code of `module`, if that is any version of CPython.
    pub fn landmark(module: &Module) -> Option<u64> {
        module.export("PyEval_EvalFrameEx")
    }

    /// `module` has a [`landmark`](Self::landmark).
    pub fn of(module: &Module, memory: &mut impl Memory) -> Result<Self, UnknownVersion> {
        let version = version(module, memory);
        let mut known = || {
            let [3, minor, _, 0xc0..=0xff] = version?.to_be_bytes() else {
                return None;
            };
            let is_free_threaded = module.export("_Py_MergeZeroLocalRefcount").is_some();
            // A build that traces references has a longer header in every object, up to 3.12.
            let is_plain = minor >= 13 || module.export("_Py_ForgetReference").is_none();
            let layout = LAYOUTS.iter().find(|layout| {
                (layout.minor_version, layout.is_free_threaded) == (minor, is_free_threaded)
            });
            Self::with_layout(layout.filter(|_| is_plain)?, module, memory)
        };
        known().ok_or(UnknownVersion(version))
    }

    fn with_layout(
        layout: &'static Layout,
        module: &Module,
        memory: &mut impl Memory,
    ) -> Option<Self> {
        let runtime = module.export("_PyRuntime")?;
        let mut offset = |offset| match offset {
            Offset::Fixed(offset) => Some(offset),
            Offset::Published(place) => memory.read_word(runtime.wrapping_add(place)),
        };
        let evaluator = module.function_around(module.export("_PyEval_EvalFrameDefault")?)?;
        Some(Self {
            layout,
            first_interpreter: runtime.wrapping_add(offset(layout.first_interpreter)?),
            next_interpreter: offset(layout.next_interpreter)?,
            first_thread: offset(layout.first_thread)?,
            code_type: module.export("PyCode_Type")?,
            evaluator: MachineCode::of(evaluator, module),
            collector: (collector(module).map(|it| MachineCode::of(it, module)))
                .unwrap_or_default(),
        })
    }

    /// A program may link CPython and never start it.
    pub fn has_started(&self, memory: &mut impl Memory) -> bool {
        memory.read_word(self.first_interpreter) != Some(0)
    }

    /// Whether a native frame at this address runs Python's.
    #[inline]
    pub fn is_evaluating(&self, address: u64) -> bool {
        self.evaluator.contains(address)
    }

    /// The state in which `thread` runs Python. A thread that calls back from C gets a new one each
    /// time, so the `last` that it had is only a hint.
    pub(crate) fn thread_state<M: Memory>(
        &self,
        thread: Thread,
        last: u64,
        objects: &mut Objects<M>,
    ) -> Option<u64> {
        let is_wanted = |state, objects: &mut Objects<M>| {
            let pthread = objects.word(state, self.layout.thread_id)?;
            let is_its = match thread {
                Thread::Pthread(wanted) => pthread == wanted,
                Thread::Tid(tid) => objects.int(pthread, PTHREAD_TID)? == tid as i32,
            };
            (is_its && objects.is_running(state)?).then_some(state)
        };
        is_wanted(last, objects).or_else(|| {
            let mut steps = 0..MOST_THREADS;
            let mut interpreter = objects.word(self.first_interpreter, 0)?;
            loop {
                let mut state = objects.word(interpreter, self.first_thread)?;
                while state != 0 {
                    if let Some(found) = is_wanted(state, objects) {
                        return Some(found);
                    }
                    state = steps
                        .next()
                        .and(objects.word(state, self.layout.next_thread))?;
                }
                interpreter = steps
                    .next()
                    .and(objects.word(interpreter, self.next_interpreter))?;
            }
        })
    }
}

impl MachineCode {
    fn of(function: Range<u64>, module: &Module) -> Self {
        let cold = module.cold_part(function.clone());
        Self([function, cold.unwrap_or_default()])
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        self.0.iter().any(|part| part.contains(&address))
    }
}

/// As `sys.hexversion`. Before 3.11 only what is exported tells it.
fn version(module: &Module, memory: &mut impl Memory) -> Option<u32> {
    match module.export("Py_Version") {
        Some(address) => memory.read_word(address).map(|word| word as u32),
        None if module.export("Py_NewRef").is_some() => Some(0x030a_00f0),
        None => module.export("PyCMethod_New").map(|_| 0x0309_00f0),
    }
}

/// The function that every garbage collection runs in. Most builds are stripped of its name, but
/// `PyGC_Collect` calls it, directly or through one small function.
fn collector(module: &Module) -> Option<Range<u64>> {
    let entry = module.function_around(module.export("PyGC_Collect")?)?;
    let size = |function: &Range<u64>| function.end - function.start;
    let largest = |caller| {
        let callees = module.callees(caller);
        (callees.filter(|it| size(it) >= LEAST_COLLECTOR_BYTES)).max_by_key(size)
    };
    largest(entry.clone()).or_else(|| module.callees(entry).filter_map(largest).max_by_key(size))
}
