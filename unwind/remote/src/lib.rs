//! Looks at other processes of this host: what their threads are doing, and their stacks.
//!
//! [`snapshot`] takes one look at many processes. [`record`] writes their profiles: a [`Sampler`]
//! gives a running thread's samples and a [`RemoteProcess`] unwinds them. Nothing here signals or
//! stops a thread, unless [`Options::may_stop`] allows it.

#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
mod arch;
mod binary;
mod last_run;
mod look;
mod memory;
mod probe;
mod process;
mod python;
mod record;
mod sampler;
mod saved;
mod snapshot;
mod stop;
mod target;
mod task;

pub use binary::Binaries;
pub use look::{Options, snapshot};
pub use process::RemoteProcess;
pub use record::{OutsideProfile, Plan, Purpose, record};
pub use sampler::{Sample, Sampler};
pub use saved::SavedSnapshots;
pub use snapshot::{
    Futex, MappedModule, MixedFrame, ProcessSnapshot, PythonFrame, Stack, StackFrame, TaskState,
    ThreadActivity, ThreadSnapshot,
};
pub use target::{Target, cpu_ns, find_targets, parse_pids};
