//! The answers that `hpprof` gives.

pub mod info;
