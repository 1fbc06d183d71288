//! The `hprun` command.

pub mod events;
