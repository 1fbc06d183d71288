//! What a module says of its addresses, before equal names and paths are given one number.

use std::sync::Arc;

use hpprof_model::names::Name;
use hpprof_model::{Code, Found};

#[derive(Clone, PartialEq, Eq)]
pub struct DescribedFunction {
    pub name: Name,
    pub source: Option<(String, u32)>,
    /// It is the program's entry point.
    pub is_entry: bool,
    /// Set where only the symbol table can tell it from others of its name.
    pub local: Option<LocalFunction>,
    /// What else its code may be: `or omega`.
    pub alternative: Option<String>,
}

impl DescribedFunction {
    pub fn new(name: Name, source: Option<(String, u32)>) -> Self {
        Self {
            name,
            source,
            is_entry: false,
            local: None,
            alternative: None,
        }
    }
}

/// A function that only its own file can call.
#[derive(Clone, PartialEq, Eq)]
pub struct LocalFunction {
    /// The same for all its parts and copies.
    pub address: u64,
    pub file: Option<String>,
}

#[derive(Clone)]
pub struct DescribedLoop {
    pub address: u64,
    /// A file, and the first and last lines in it.
    pub lines: Option<(String, u32, u32)>,
}

impl DescribedLoop {
    pub fn first_line(&self) -> Option<u32> {
        self.lines.as_ref().map(|lines| lines.1)
    }
}

pub struct DescribedFrame {
    pub function: Arc<DescribedFunction>,
    pub line: Option<(String, u32)>,
    pub loops: Vec<DescribedLoop>,
}

/// The parts of a [`hpprof_model::Site`].
#[derive(Default)]
pub struct DescribedSite {
    pub frames: Vec<DescribedFrame>,
    pub import: Option<String>,
    pub passed: Vec<DescribedFrame>,
    pub is_pausing: bool,
}

/// Neighbouring addresses of one function.
pub struct DescribedRun {
    pub sites: Vec<DescribedSite>,
    pub code: Option<Code>,
}

impl DescribedRun {
    /// One address of which only a name is known.
    pub fn named(name: Name) -> Self {
        Self::of_function(Arc::new(DescribedFunction::new(name, None)), None)
    }

    /// One address in a function that has no machine code.
    pub fn of_function(function: Arc<DescribedFunction>, line: Option<(String, u32)>) -> Self {
        let frame = DescribedFrame {
            function,
            line,
            loops: Vec::new(),
        };
        Self {
            sites: vec![DescribedSite {
                frames: vec![frame],
                ..DescribedSite::default()
            }],
            code: None,
        }
    }
}

pub struct DescribedModule {
    pub found: Found,
    pub obstacle: Option<String>,
    /// Together they cover the addresses that were asked for, in order.
    pub runs: Vec<DescribedRun>,
}
