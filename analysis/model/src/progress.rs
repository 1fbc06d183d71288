//! How long work tells its caller that it is getting on.

/// Is called as a task begins, with its title and its number of steps. What it returns is called
/// after each step, from any thread, and is dropped at the end.
pub type Progress = fn(&'static str, usize) -> Box<dyn Fn() + Sync>;
