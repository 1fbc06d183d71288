//! The merged file: a measurement that needs neither its directory nor the binaries.
//!
//! `analysis/store/FORMAT.md` specifies it.

mod blocks;
mod encoding;
mod layout;
mod read;
mod schema;
pub mod write;

pub use encoding::{Stored, decode, encode};
pub use layout::{Catalog, GROUP_FILES, Subset, is_merged_file};
pub(crate) use read::open;
