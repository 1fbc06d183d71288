//! The sampling signal, and how it is shared with a program that uses it too.
//!
//! Our handler stays installed and the signal stays unblocked, whatever the program asks. What it
//! asked for is kept in `disposition` and `mask`. One of its own signals is put in `held`, and
//! `delivery` hands it over when the kernel would have. `landing` puts each of the program's
//! handlers on the stack where it would run without us.

pub mod delivery;
pub mod disposition;
mod handler;
mod held;
pub mod landing;
pub mod mask;
mod sender;

pub use handler::{install, uninstall};
pub use held::Held;
pub use sender::Sender;

use crate::sys::{SignalSet, set_of};

/// gdb passes it without stopping, and one that is still pending at exec is ignored.
pub const SIGNAL: i32 = libc::SIGURG;
pub const SIGNAL_SET: SignalSet = set_of(SIGNAL);

/// Marks the signals of our timers and our nudges.
pub const OUR_VALUE: u64 = u64::from_be_bytes(*b"\x89hprun\r\n");
