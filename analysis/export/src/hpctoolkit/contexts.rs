//! Logical call paths as hpcviewer expects it: a function holds loops and lines, and a line holds calls.

use hpprof_model::call_paths::{CallPaths, Ends, Folding, PathFrame};
use hpprof_model::{FileId, FunctionId, Job, ModuleId};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Encloses all others, and is not listed in `meta.db`.
pub const GLOBAL: u32 = 0;
/// Every stack begins here, since Hatchet reads no entry point but the main thread's.
pub const ENTRY: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SourceKey {
    File(FileId),
    /// For code of this module that has no lines.
    Unknown(Option<ModuleId>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Context {
    Global,
    Entry,
    Call {
        function: FunctionId,
        inlined: bool,
    },
    Loop {
        source: SourceKey,
        line: u32,
        head: Option<(ModuleId, u64)>,
    },
    Line {
        source: SourceKey,
        line: u32,
    },
}

type All = IndexSet<(u32, Context), FxBuildHasher>;

/// An index is a `ctxId`, and a parent comes before its children. Only what has values is here.
pub struct Contexts {
    pub all: All,
    pub ends: Ends<u32>,
}

impl Contexts {
    pub fn of(job: &Job, folding: Folding) -> Self {
        let paths = CallPaths::new(job, folding);
        let mut is_used = vec![false; paths.count()];
        for (node, _) in job
            .tree
            .iter()
            .filter(|&(node, _)| job.totals.has_values(node))
        {
            for (path, _) in paths.ends.divide(node, 0) {
                is_used[path.index()] = true;
            }
        }
        for (path, frame) in paths.iter().rev() {
            is_used[frame.caller.index()] |= is_used[path.index()];
        }
        let mut all = All::from_iter([(GLOBAL, Context::Global), (GLOBAL, Context::Entry)]);
        let mut of_path = vec![ENTRY];
        for (path, frame) in paths.iter() {
            let contexts = is_used[path.index()].then(|| contexts(job, frame));
            let enter = |parent, context| all.insert_full((parent, context)).0 as u32;
            of_path.push(
                contexts
                    .into_iter()
                    .flatten()
                    .fold(of_path[frame.caller.index()], enter),
            );
        }
        Self {
            all,
            ends: paths.ends.map(|path| of_path[path.index()]),
        }
    }
}

/// A frame's call, its loops and its line.
fn contexts(job: &Job, frame: &PathFrame) -> impl Iterator<Item = Context> {
    let PathFrame {
        function, inlined, ..
    } = *frame;
    let module = job.symbols[function].module;
    let unknown = (SourceKey::Unknown(module), 0);
    let loops = frame.loops.iter().map(move |found| {
        let (source, line) = found
            .lines
            .map_or(unknown, |lines| (SourceKey::File(lines.file), lines.first));
        let head = module.map(|module| (module, found.address));
        Context::Loop { source, line, head }
    });
    let (source, line) = frame
        .line
        .map_or(unknown, |at| (SourceKey::File(at.file), at.line));
    let call = [Context::Call { function, inlined }].into_iter();
    call.chain(loops).chain([Context::Line { source, line }])
}
