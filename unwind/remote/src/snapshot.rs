//! What a look at a process gives. It holds addresses and no names, and can be read on any host.

use std::ffi::OsString;

use hprun_profile::{Module, ModuleFlags, NamedFrame};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessSnapshot {
    pub pid: u32,
    /// Tells it from other processes that have had its pid: see `hprun_profile::Identity`.
    pub start_ticks: u64,
    /// The wall-clock time of the second look.
    pub time_ns: u64,
    /// The kernel would not show some thread's registers or memory.
    pub was_refused: bool,
    /// Those that the stacks pass through.
    pub modules: Vec<MappedModule>,
    /// In order of tid, after the first thread.
    pub threads: Vec<ThreadSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadSnapshot {
    pub tid: u32,
    pub name: String,
    pub activity: ThreadActivity,
    pub stack: Option<Stack>,
}

/// What the kernel says of a live thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadActivity {
    pub state: TaskState,
    /// How often it has left a CPU. While this stands still, a blocked thread has not woken.
    pub switches: u64,
    /// It has not been on a CPU since this instant, at the latest.
    pub asleep_since_ns: Option<u64>,
    /// The scheduler told that instant, which is otherwise only that of the first look.
    pub is_sleep_dated: bool,
    /// Set for a wait with no time limit.
    pub futex: Option<Futex>,
    /// The kernel function in which it sleeps.
    pub wait_channel: Option<String>,
    /// It runs, and comes back to each instruction with every register as it was.
    pub repeats_itself: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskState {
    Running,
    Blocked,
    /// Blocked where no signal reaches it, most often in a file system.
    Uninterruptible,
    Stopped,
    StoppedByDebugger,
}

/// What a blocked thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Futex {
    pub address: u64,
    /// If the futex is a mutex of this process alone, the thread that holds it.
    pub owner: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<StackFrame>,
    pub is_whole: bool,
    /// A frame may be missing.
    pub is_guessed: bool,
    /// Innermost first. See [`RemoteProcess::add_python_frames`](crate::RemoteProcess::add_python_frames).
    #[serde(default)]
    pub python: Vec<PythonFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PythonFrame {
    /// The index of the native frame that it stands just outside.
    pub outside: usize,
    pub name: String,
    pub file: String,
    pub first_line: u32,
    pub line: u32,
}

pub enum MixedFrame<'a> {
    Native(StackFrame),
    Python(&'a PythonFrame),
}

impl Stack {
    /// Both kinds of frame, innermost first.
    pub fn with_python(&self) -> impl Iterator<Item = MixedFrame<'_>> {
        let mut python = self.python.iter().peekable();
        let mut native = self.frames.iter().enumerate().peekable();
        std::iter::from_fn(move || {
            let next = native.peek().map_or(usize::MAX, |(index, _)| *index);
            let inner = python
                .next_if(|it| it.outside < next)
                .map(MixedFrame::Python);
            inner.or_else(|| Some(MixedFrame::Native(*native.next()?.1)))
        })
    }
}

impl PythonFrame {
    /// As the process's own profile would record it.
    pub fn function(&self) -> NamedFrame {
        NamedFrame {
            name: self.name.clone(),
            file: self.file.clone(),
            first_line: self.first_line,
            is_python: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackFrame {
    /// An index into the process's modules, or `None` for generated code.
    pub module: Option<u32>,
    /// Inside the instruction that the frame is executing: a link-time address in a module, and a
    /// run-time one elsewhere.
    pub address: u64,
}

/// A profile's [`Module`] in a form that can be stored, whatever bytes its path has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MappedModule {
    pub(crate) path: OsString,
    /// A name under `/proc` for a file that is deleted or in a container. It is good only on the
    /// process's host, and while that lives.
    pub path_in_proc: Option<OsString>,
    pub(crate) build_id: Vec<u8>,
    pub(crate) load_bias: u64,
    pub(crate) range: std::ops::Range<u64>,
    /// The size and the time of modification of a file with no build id.
    pub(crate) stamp: (u64, u64),
    pub(crate) flags: u32,
}

impl MappedModule {
    /// As the process's own profile would record it.
    pub fn to_module(&self) -> Module {
        Module {
            path: self.path.clone().into(),
            build_id: self.build_id.clone(),
            load_bias: self.load_bias,
            range: self.range.clone(),
            file_size: self.stamp.0,
            modified_ns: self.stamp.1,
            loaded_hash: 0,
            code_names: Vec::new(),
            flags: ModuleFlags::from_bits_retain(self.flags),
        }
    }
}
