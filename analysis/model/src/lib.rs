//! One job, as every command sees it, whether it came from a directory or from a merged file.
//!
//! The tree, its symbols and its totals are in memory, with a few facts about each process. Each
//! thread's own values and trace stay in a [`Store`] and are read one process at a time.

mod activity;
pub mod call_paths;
mod counted;
mod idleness;
mod ids;
mod job;
mod labels;
mod libraries;
mod metric;
pub mod mpi;
pub mod names;
mod pattern;
mod process;
mod programs;
mod progress;
mod ranks;
mod reconcile;
pub mod scopes;
mod search;
mod selection;
mod source;
mod spin_waits;
mod stack_filter;
mod stretch;
mod symbols;
mod text;
mod tree;
mod values;

pub use activity::Activity;
pub use idleness::Idleness;
pub use ids::*;
pub use job::{Job, OtherJob, Record, Store, Unread};
pub use libraries::STUB_SUFFIX;
pub use metric::{Combine, Measure, Metric, Quantity, Rate, Unit};
pub use pattern::Pattern;
pub use process::{MemoryLevel, Note, Process, Rank, State, Thread};
pub use programs::{Program, mark_helpers};
pub use progress::Progress;
pub use ranks::{World, rank_ranges};
pub use search::SearchPaths;
pub use selection::{Selection, Window};
pub use stretch::Stretch;
pub use symbols::*;
pub use text::harmless;
pub use tree::{Node, Tree};
pub use values::{Cost, Detail, Latest, ThreadProfile, Totals, TraceEntry};
