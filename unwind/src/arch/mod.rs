//! All that depends on the processor. Each directory has the same files and exports the same names.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod native;

pub use native::prefetch;
pub(crate) use native::*;
