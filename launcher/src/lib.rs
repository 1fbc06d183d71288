//! The `hprun` command.
