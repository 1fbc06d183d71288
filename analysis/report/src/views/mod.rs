//! The answers that `hpprof` gives. Each view builds an [`crate::output::Answer`], which is then
//! written as text, CSV or JSON.

pub mod annotate;
pub mod balance;
pub mod bottom_up;
pub(crate) mod callers;
pub mod causes;
pub mod diff;
pub mod flat;
pub mod info;
pub mod io;
pub mod lines;
pub mod memory;
pub mod modules;
pub mod mpi;
pub mod mpi_counts;
pub mod options;
pub mod overview;
pub mod peers;
pub mod programs;
pub mod rows;
pub mod summary;
pub mod tally;
pub mod top_down;
pub mod warnings;
