//! The `hpprof` command.
