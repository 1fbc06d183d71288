//! The answers that `hpprof` gives. Each view builds an [`crate::output::Answer`], which is then
//! written as text, CSV or JSON.

pub mod annotate;
mod balance;
mod bottom_up;
pub mod diff;
pub mod doubts;
mod flat;
pub mod info;
mod lines;
mod mpi;
mod options;
mod overview;
pub mod report;
mod rows;
pub mod summary;
mod tally;
mod top_down;
