//! The job's tree as hpcviewer expects it: a function holds loops and lines, and a line holds calls.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use hpprof_model::{FileId, Frame, FunctionId, Job, ModuleId, NodeId};

/// Encloses all others, and is not listed in `meta.db`.
pub const GLOBAL: u32 = 0;
/// Every stack begins here, since Hatchet reads no entry point but the main thread's.
pub const ENTRY: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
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
        source: Source,
        line: u32,
        head: Option<(ModuleId, u64)>,
    },
    Line {
        source: Source,
        line: u32,
    },
}

/// An index is a `ctxId`, and a parent comes before its children. Only what has values is here.
pub struct Contexts {
    pub all: IndexSet<(u32, Context), FxBuildHasher>,
    of_node: Vec<u32>,
}

impl Contexts {
    pub fn of(job: &Job) -> Self {
        let all = IndexSet::from_iter([(GLOBAL, Context::Global), (GLOBAL, Context::Entry)]);
        let mut contexts = Self {
            all,
            of_node: vec![ENTRY],
        };
        let has_value = |node| job.totals.columns.iter().any(|column| column[node] > 0);
        let used = job.tree.inclusive(
            (0..job.tree.nodes.len())
                .map(|node| has_value(node).into())
                .collect(),
        );
        for (id, node) in job.tree.iter() {
            let mut context = contexts.at(node.parent);
            if used[id.index()] > 0 {
                for frame in &job.site(id).frames {
                    context = contexts.enter(job, context, frame);
                }
            }
            contexts.of_node.push(context);
        }
        contexts
    }

    fn child(&mut self, parent: u32, context: Context) -> u32 {
        self.all.insert_full((parent, context)).0 as u32
    }

    /// Gives the context of the frame's line.
    fn enter(&mut self, job: &Job, caller: u32, frame: &Frame) -> u32 {
        let module = job.symbols[frame.function].module;
        let unknown = (Source::Unknown(module), 0);
        let mut context = self.child(
            caller,
            Context::Call {
                function: frame.function,
                inlined: frame.inlined,
            },
        );
        for found in &frame.loops {
            let (source, line) = found
                .lines
                .map_or(unknown, |lines| (Source::File(lines.file), lines.first));
            let head = module.map(|module| (module, found.address));
            context = self.child(context, Context::Loop { source, line, head });
        }
        let (source, line) = frame
            .line
            .map_or(unknown, |at| (Source::File(at.file), at.line));
        self.child(context, Context::Line { source, line })
    }

    pub fn at(&self, node: NodeId) -> u32 {
        self.of_node[node.index()]
    }
}
