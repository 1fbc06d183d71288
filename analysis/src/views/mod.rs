//! The answers that `hpprof` gives. Each view builds an [`crate::output::Answer`], which is then
//! written as text, CSV or JSON.

pub mod annotate;
pub(crate) mod balance;
mod bottom_up;
pub mod diff;
pub mod doubts;
pub(crate) mod flat;
pub mod info;
pub(crate) mod lines;
pub(crate) mod mpi;
pub mod options;
pub(crate) mod overview;
pub mod report;
pub(crate) mod rows;
pub mod summary;
pub(crate) mod tally;
pub(crate) mod top_down;
