//! What the launcher tells the runtime, and which rank a process is.
