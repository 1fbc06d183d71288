//! Splices Python's frames into a stack that passes through CPython.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use hprun_profile::NewFrame;
use hprun_python::{
    Bookmark, Frame, Function, Interpreter, MOST_FRAMES, NativeStack, Reader, Thread,
};
use hprun_settings::StableHash;
use hprun_unwind::{NativeFrame, Registers, Unwinder};

use super::memory::{HeapMemory, ProcessMemory};
use super::{MAX_DEPTH, ModuleCache, StackBounds, named};
use crate::{FILE, Local, Measurement, Problem, confinement, sys, warn, warning};

/// A deeper native stack leaves too little room for Python's frames.
const MOST_NATIVE_FRAMES: usize = MAX_DEPTH - MOST_FRAMES;
const KNOWN_FUNCTIONS: usize = 1 << 14;
const PROBES: usize = 8;

/// The functions that the profile names, by a hash of their name and place. One that finds no room
/// here, or that two threads meet at once, costs only a second record.
static FUNCTIONS: [(AtomicU64, AtomicU32); KNOWN_FUNCTIONS] =
    [const { (AtomicU64::new(0), AtomicU32::new(0)) }; KNOWN_FUNCTIONS];
static HAS_FUNCTIONS: AtomicBool = AtomicBool::new(false);

/// All-zero bytes are a valid one. It takes no memory until its thread meets Python.
pub(super) struct Python(Option<&'static mut Space>);

#[repr(C)]
struct Space {
    /// What `interpreter` was found by, or zero.
    landmark: u64,
    interpreter: MaybeUninit<Option<Interpreter>>,
    reader: Reader,
    native: [NativeFrame; MOST_NATIVE_FRAMES],
}

/// A stack that has just been walked.
pub(super) struct Walked<'a> {
    pub registers: &'a Registers,
    pub bounds: StackBounds,
    pub pthread: u64,
    pub is_whole: bool,
    /// The first `count` are its frames, innermost first.
    pub frames: &'a mut [u64],
    pub count: usize,
}

impl Python {
    pub fn forget(&mut self) {
        if let Some(space) = &mut self.0 {
            space.reader.forget();
        }
    }

    /// Returns the new count of frames. `modules` has met Python.
    #[inline(never)]
    pub fn splice(
        &mut self,
        stack: Walked,
        unwinder: &mut Unwinder,
        modules: &mut ModuleCache,
    ) -> Option<usize> {
        let mut heap = HeapMemory::new(stack.bounds, stack.registers.sp());
        // SAFETY: it only reads the thread pointer.
        let is_foreign = stack.pthread != unsafe { libc::pthread_self() };
        let mut copies = MaybeUninit::uninit();
        heap.copies = is_foreign.then_some(&mut copies);
        let Space {
            interpreter,
            reader,
            native,
            ..
        } = self.space(modules, &mut heap)?;
        // SAFETY: `space` has written it.
        let interpreter = unsafe { interpreter.assume_init_ref() }.as_ref()?;
        let is_evaluating = |address: &u64| interpreter.is_evaluating(*address);
        let native = native.get_mut(..stack.count)?;
        if stack.is_whole && !stack.frames[..stack.count].iter().any(is_evaluating) {
            return None;
        }
        // Walking again, with every rule at hand, spares other programs a store for each frame.
        let mut places = native.iter_mut();
        let mut memory = ProcessMemory::new(stack.bounds, stack.registers.sp(), modules);
        unwinder.walk_with_stack_pointers(stack.registers, &mut memory, &mut |frame| {
            places.next().into_iter().for_each(|place| *place = frame)
        });
        let native = NativeStack {
            thread: Thread::Pthread(stack.pthread),
            frames: (places.len() == 0).then_some(native)?,
            is_whole: stack.is_whole,
        };
        let mut count = 0;
        reader.read(interpreter, native, &mut heap, id_of, |frame| {
            if let Some(place) = stack.frames.get_mut(count) {
                *place = match frame {
                    Frame::Native(address) => address,
                    Frame::Python { function, line } => named(function, line),
                };
                count += 1;
            }
        });
        if !is_foreign {
            (Local::get().python_bookmark).store(reader.bookmark(interpreter).0, Relaxed);
        }
        Some(count)
    }

    #[inline]
    fn space(&mut self, modules: &mut ModuleCache, heap: &mut HeapMemory) -> Option<&mut Space> {
        if self.0.is_none() {
            // SAFETY: the pages are new and never unmapped, and all-zero bytes are a valid `Space`.
            self.0 = Some(unsafe { sys::map_sparse(size_of::<Space>())?.cast().as_mut() });
        }
        let space = self.0.as_deref_mut()?;
        if space.landmark != modules.python_landmark {
            let module = modules.find(modules.python_landmark)?.module;
            let found = Interpreter::of(&module, heap).inspect_err(|version| {
                let known = Interpreter::VERSIONS;
                let text = format_args!(
                    "the functions of {version} cannot be shown, as hprun knows only the usual \
                     builds of {known}; its stacks have native frames alone"
                );
                warn(Problem::UnknownPython, text);
            });
            space.interpreter.write(found.ok());
            space.landmark = modules.python_landmark;
        }
        Some(space)
    }
}

/// Tells apart the calls of this thread that have one native stack but come from different lines
/// of Python. Zero for a thread that has not been seen to run any.
#[inline(always)]
pub(crate) fn python_position(stack_pointer: u64) -> u64 {
    #[inline(never)]
    fn position(bookmark: Bookmark, stack_pointer: u64) -> u64 {
        match confinement::forbids_system_calls() {
            true => 0,
            false => bookmark.position(&mut HeapMemory::new(StackBounds::default(), stack_pointer)),
        }
    }
    match Local::get().python_bookmark.load(Relaxed) {
        0 => 0,
        bookmark => position(Bookmark(bookmark), stack_pointer),
    }
}

/// The child of a fork has a profile of its own.
pub(crate) fn forget_python_functions() {
    if HAS_FUNCTIONS.swap(false, Relaxed) {
        for (hash, id) in FUNCTIONS.iter().filter(|(hash, _)| hash.load(Relaxed) != 0) {
            hash.store(0, Relaxed);
            id.store(0, Relaxed);
        }
    }
}

/// The function's id in the profile.
fn id_of(
    &Function {
        name,
        file,
        first_line,
    }: &Function,
) -> Option<u32> {
    let record = || {
        let frame = NewFrame {
            name,
            file,
            first_line,
        };
        let id = FILE.add_python_frame(Measurement::current()?.image, &frame);
        id.map_err(warning::cannot_write).ok()
    };
    let hash = StableHash::default()
        .with(name)
        .with(&first_line.to_le_bytes())
        .with(file);
    let wanted = hash.value() | 1 << 63;
    HAS_FUNCTIONS.store(true, Relaxed);
    let mut entries =
        (0..PROBES).map(|it| &FUNCTIONS[(wanted as usize).wrapping_add(it) % KNOWN_FUNCTIONS]);
    let entry = entries.find(|(hash, _)| {
        (hash.compare_exchange(0, wanted, Relaxed, Relaxed))
            .map_or_else(|found| found == wanted, |_| true)
    });
    let Some((_, id)) = entry else {
        return record();
    };
    if id.load(Acquire) == 0 {
        id.store(record()?, Release);
    }
    Some(id.load(Acquire))
}
