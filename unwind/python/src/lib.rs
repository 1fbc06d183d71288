//! Reads CPython's frames, and places them among the native frames of a stack.
//!
//! It needs no hook in the interpreter and calls nothing there. The memory may be this process's,
//! in a signal handler, or another's, so nothing here allocates.
//!
//! An [`Interpreter`] is found by what its module exports. A [`Reader`] then finds a thread's state
//! in the interpreter's list, and follows its chain of frames. `reader.rs` says how a frame that is
//! half built or freed is told from a live one.

#![no_std]

mod bookmark;
mod interpreter;
mod layout;
mod layouts;
mod lines;
mod objects;
mod reader;

pub use bookmark::Bookmark;
pub use interpreter::{Interpreter, Thread, UnknownVersion};
pub use reader::{Frame, Function, MOST_FRAMES, NativeStack, Reader};
