//! Registers in, frames and the reason for stopping out.
