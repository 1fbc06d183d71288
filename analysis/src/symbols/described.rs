//! What a module says of its addresses, before equal names and paths are given one number.

use std::sync::Arc;

use super::names::Name;
use crate::model::{Code, Found};

#[derive(Clone, PartialEq, Eq)]
pub struct DescribedFunction {
    pub name: Name,
    pub source: Option<(String, u32)>,
}

#[derive(Clone)]
pub struct DescribedLoop {
    pub address: u64,
    /// A file, and the first and last lines in it.
    pub lines: Option<(String, u32, u32)>,
}

pub struct DescribedFrame {
    pub function: Arc<DescribedFunction>,
    pub line: Option<(String, u32)>,
    pub loops: Vec<DescribedLoop>,
}

/// Neighbouring addresses of one function: for each, its frames, outermost first.
pub struct DescribedRun {
    pub sites: Vec<Vec<DescribedFrame>>,
    pub code: Option<Code>,
}

impl DescribedRun {
    /// One address of which only a name is known.
    pub fn named(name: Name) -> Self {
        let function = Arc::new(DescribedFunction { name, source: None });
        let frame = DescribedFrame {
            function,
            line: None,
            loops: Vec::new(),
        };
        Self {
            sites: vec![vec![frame]],
            code: None,
        }
    }
}

pub struct DescribedModule {
    pub found: Found,
    /// Together they cover the addresses that were asked for, in order.
    pub runs: Vec<DescribedRun>,
}
