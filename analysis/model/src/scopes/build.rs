//! Walking the job's tree to find each node's scope.

use std::ops::Range;

use super::regions::Regions;
use super::{Scope, ScopeId, ScopeTree, Shape};
use crate::{Frame, Function, FunctionId, Job, ModuleId, NodeId, Role, SourceLine};

/// What leads up to `main` or to a thread's function.
const START_UP: &[&str] = &[
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "thread_start",
    "start_thread",
    "execute_native_thread_routine",
];

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    StartUp,
    Program,
    /// One of the system's, whose unnamed functions belong to their caller.
    Library,
    /// With the module that made the call: MPI may call back into it.
    Mpi(Option<ModuleId>),
    /// With the function that time here is shown as.
    OpenMp(FunctionId),
}

/// Where the walk stands once it has passed a node.
#[derive(Clone, Copy)]
struct Cursor {
    scope: ScopeId,
    line: Option<SourceLine>,
    inside: Inside,
    share: f64,
}

const START: Cursor = Cursor {
    scope: ScopeId::ROOT,
    line: None,
    inside: Inside::StartUp,
    share: 1.0,
};

struct Walk<'a> {
    tree: &'a mut ScopeTree,
    job: &'a Job,
    shape: &'a Shape,
    /// For each function, whether it is folded as part of the C++ or Rust standard library.
    is_standard: Vec<bool>,
    cursors: Vec<Cursor>,
    /// A node has one cursor, or one for each call path that opened its OpenMP region.
    of_node: Vec<Range<usize>>,
}

pub fn place_nodes(tree: &mut ScopeTree, job: &Job, shape: &Shape) {
    let regions = shape.fold_runtimes.then(|| Regions::find(job));
    let mut walk = Walk {
        tree,
        job,
        shape,
        is_standard: if shape.fold_runtimes {
            job.symbols.standard_library()
        } else {
            vec![false; job.symbols.functions.len()]
        },
        cursors: vec![START],
        of_node: vec![0..1; job.tree.nodes.len()],
    };
    // Workers come last, since they continue from their openers.
    for workers in [false, true] {
        for (node, _) in job.tree.iter() {
            if regions
                .as_ref()
                .is_some_and(|regions| regions.is_on_worker(node))
                == workers
            {
                walk.place(
                    node,
                    regions
                        .as_ref()
                        .and_then(|regions| regions.openers(job, node)),
                );
            }
        }
    }
}

impl Walk<'_> {
    fn place(&mut self, node: NodeId, openers: Option<&[(NodeId, f64)]>) {
        let first = self.cursors.len();
        match openers {
            Some(openers) => {
                for &(call, share) in openers {
                    let mut cursor = Cursor {
                        share,
                        ..self.cursors[self.of_node[call.index()].start]
                    };
                    self.enter_all(&mut cursor, &self.job.site(call).passed);
                    self.pass(node, cursor);
                }
            }
            None => {
                for index in self.of_node[self.job.tree[node].parent.index()].clone() {
                    self.pass(node, self.cursors[index]);
                }
            }
        }
        self.of_node[node.index()] = first..self.cursors.len();

        let has_values = self
            .job
            .totals
            .columns
            .iter()
            .any(|column| column[node.index()] > 0);
        let main = self.scope_for_values(self.cursors[first], has_values);
        self.tree.of_node[node.index()] = main;
        for index in (first + 1..self.cursors.len()).filter(|_| has_values) {
            let cursor = self.cursors[index];
            let scope = self.scope_for_values(cursor, true);
            if scope != main {
                self.tree
                    .shared
                    .entry(node)
                    .or_default()
                    .push((scope, cursor.share));
            }
        }
    }

    fn scope_for_values(&mut self, cursor: Cursor, has_values: bool) -> ScopeId {
        match (cursor.inside, cursor.line) {
            _ if !has_values => cursor.scope,
            (Inside::OpenMp(function), _) => self.call(cursor, function, false),
            (_, Some(line)) if self.shape.leaf_lines => {
                self.tree.child(cursor.scope, Scope::Line(line))
            }
            _ => cursor.scope,
        }
    }

    fn pass(&mut self, node: NodeId, mut cursor: Cursor) {
        let site = self.job.site(node);
        if !self.shape.fold_runtimes {
            self.enter_all(&mut cursor, &site.frames);
            return self.cursors.push(cursor);
        }
        let (function, call) = (
            self.job.function_at(node),
            self.job.site(self.job.tree[node].parent),
        );
        if cursor.inside == Inside::Program && (function.role.is_mpi() || function.role.is_openmp())
        {
            self.enter_all(&mut cursor, &call.passed);
        }
        if self.is_shown(&mut cursor, site.outermost()) {
            if function.role == Role::Program {
                self.enter_all(&mut cursor, &site.frames);
            } else {
                // An MPI function may have left the stack by jumping to an internal one.
                let named = call.mpi_call.filter(|_| function.role == Role::MpiInternal);
                cursor.scope = self.call(cursor, named.unwrap_or(site.outermost().function), false);
                cursor.line = None;
            }
        }
        self.cursors.push(cursor);
    }

    fn enter_all(&mut self, cursor: &mut Cursor, frames: &[Frame]) {
        let count = if self.shape.hide_inlined {
            1
        } else {
            frames.len()
        };
        frames
            .iter()
            .take(count)
            .for_each(|frame| self.enter(cursor, frame));
    }

    /// Follows the stack into and out of the runtimes.
    fn is_shown(&self, cursor: &mut Cursor, frame: &Frame) -> bool {
        let function = &self.job.symbols[frame.function];
        if calls_entry_point(function) {
            cursor.inside = Inside::StartUp;
            return true;
        }
        if cursor.inside == Inside::StartUp {
            if is_start_up(function) || self.is_standard[frame.function.index()] {
                return true;
            }
            cursor.inside = Inside::Program;
            if function.role == Role::Program || function.role.is_openmp() || function.role.is_mpi()
            {
                (cursor.scope, cursor.line) = (ScopeId::ROOT, None);
            }
        }
        let (inside, is_shown) = match (cursor.inside, function.role) {
            (Inside::Mpi(caller), Role::Program)
                if caller.is_some() && function.module == caller =>
            {
                (Inside::Program, true)
            }
            (Inside::Mpi(_), _) => (cursor.inside, false),
            (_, Role::MpiCall | Role::MpiInternal) => {
                let caller = self
                    .tree
                    .owner(cursor.scope)
                    .and_then(|caller| self.job.symbols[caller].module);
                (Inside::Mpi(caller), true)
            }
            (_, Role::OpenMpScheduling) => (Inside::OpenMp(frame.function), false),
            (Inside::OpenMp(_), Role::Program) => (Inside::Program, true),
            (Inside::OpenMp(_), _) => (cursor.inside, false),
            (_, Role::OpenMpRuntime) => (Inside::OpenMp(FunctionId::OPENMP_WAITING), false),
            (Inside::Library, Role::System | Role::Io) if function.is_unnamed() => {
                (Inside::Library, false)
            }
            (_, Role::System | Role::Io) => (Inside::Library, true),
            _ => (Inside::Program, true),
        };
        cursor.inside = inside;
        is_shown
    }

    fn enter(&mut self, cursor: &mut Cursor, frame: &Frame) {
        let is_standard = |function: FunctionId| self.is_standard[function.index()];
        if is_standard(frame.function) {
            // Only the function that the program named is of interest, not the layers beneath it.
            let caller = self.tree.function(cursor.scope);
            if !(frame.inlined && caller.is_some_and(is_standard)) {
                cursor.scope = self.call(*cursor, frame.function, frame.inlined);
            }
            cursor.line = None;
            return;
        }
        if self.shape.fold_runtimes && cursor.inside == Inside::StartUp && frame.inlined {
            // A thread's function, inlined into the standard library's code that starts it.
            *cursor = Cursor {
                inside: Inside::Program,
                share: cursor.share,
                ..START
            };
        }
        cursor.scope = self.call(*cursor, frame.function, frame.inlined);
        for &found in frame.loops.iter().filter(|_| self.shape.loops) {
            cursor.scope = self.tree.child(cursor.scope, Scope::Loop(found));
        }
        cursor.line = frame.line;
    }

    fn call(&mut self, from: Cursor, function: FunctionId, inlined: bool) -> ScopeId {
        let is_same = |&outer: &ScopeId| self.tree.function(outer) == Some(function);
        let earlier = self
            .shape
            .fold_recursion
            .then(|| self.tree.path_to_root(from.scope).find(is_same));
        let called_at = from.line.filter(|_| self.shape.call_lines);
        earlier.flatten().unwrap_or_else(|| {
            self.tree.child(
                from.scope,
                Scope::Function {
                    function,
                    inlined,
                    called_at,
                },
            )
        })
    }
}

/// Whatever led here is start-up code, though it lies in the program and may have lost its name.
fn calls_entry_point(function: &Function) -> bool {
    function.name == "__libc_start_main" || function.name.contains("::__rust_begin_short_backtrace")
}

fn is_start_up(function: &Function) -> bool {
    function.role == Role::System
        && (function.is_unnamed() || START_UP.contains(&function.name.as_str()))
}
