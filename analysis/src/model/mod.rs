//! One job, as every command sees it, whether it came from a folder or from a merged file.
//!
//! The tree, its symbols and its totals are in memory, with a few facts about each process. Each
//! thread's own values and trace stay in a [`Store`] and are read one process at a time.

mod activity;
mod ids;
mod job;
mod labels;
mod libraries;
mod metric;
mod pattern;
mod process;
mod ranks;
mod selection;
mod source;
mod stack_filter;
mod symbols;
mod tree;
mod values;

pub use activity::Activity;
pub use ids::*;
pub use job::{Job, OtherJob, Record, Store, Unread};
pub use metric::{Measure, Metric, Quantity, Rate, Unit};
pub use pattern::Pattern;
pub use process::{Note, Process, Rank, State, Thread};
pub use ranks::{World, rank_ranges};
pub use selection::{Selection, Window};
pub(crate) use selection::{duration, number_list};
pub use symbols::*;
pub use tree::{Node, Tree};
pub use values::{Cost, Detail, Latest, ThreadProfile, Totals, TraceEntry};
