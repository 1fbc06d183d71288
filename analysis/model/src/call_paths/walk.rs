//! Walking the sampled tree, into and out of the runtimes.

use std::ops::Range;

use super::openers::Regions;
use super::{CallPaths, Ends, Folding, PathFrame, PathId};
use crate::{Frame, Function, FunctionId, Job, ModuleId, NodeId, Role, SiteId};

const ROOT: PathId = PathId(0);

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
    /// With the function by which native code entered it, which is shown unless Python's follow.
    Interpreter(Option<FunctionId>),
}

/// Where the walk stands once it has passed a node.
#[derive(Clone, Copy)]
struct Cursor {
    path: PathId,
    inside: Inside,
    share: f64,
}

struct Walk<'a> {
    job: &'a Job,
    folding: Folding,
    /// For each function, whether it is folded as part of the C++ or Rust standard library.
    is_standard: Vec<bool>,
    frames: Vec<PathFrame<'a>>,
    cursors: Vec<Cursor>,
    /// A node has one cursor, or one for each call path that may have opened its OpenMP region.
    of_node: Vec<Range<u32>>,
}

pub fn walk(job: &Job, folding: Folding) -> CallPaths<'_> {
    let must_guess = !folding.internals && job.processes.iter().any(|it| !it.joins_regions);
    let regions = must_guess.then(|| Regions::find(job));
    let regions = regions.as_ref();
    let mut walk = Walk {
        job,
        folding,
        is_standard: job.symbols.standard_library(),
        frames: Vec::new(),
        cursors: Vec::new(),
        of_node: vec![0..1; job.tree.nodes.len()],
    };
    let root = job.tree[NodeId::ROOT].site;
    let path = walk.call(ROOT, root, job.symbols[root].outermost().function);
    walk.cursors.push(Cursor {
        path,
        inside: Inside::StartUp,
        share: 1.0,
    });
    // Workers come last, since they continue from their openers.
    for workers in [false, true] {
        for (node, _) in job.tree.iter() {
            if regions.is_some_and(|regions| regions.is_on_worker(node)) == workers {
                walk.place(node, regions.and_then(|regions| regions.openers(job, node)));
            }
        }
    }
    walk.finish()
}

impl<'a> Walk<'a> {
    /// Continues each path that leads to `node`.
    fn place(&mut self, node: NodeId, openers: Option<&[(NodeId, f64)]>) {
        let first = self.cursors.len() as u32;
        if let Some(openers) = openers {
            for &(call, share) in openers {
                let mut cursor = self.cursors[self.of_node[call.index()].start as usize];
                cursor.share = share;
                self.enter_all(&mut cursor, call, &self.job.site(call).passed);
                self.pass(node, cursor);
            }
        } else {
            for index in self.of_node[self.job.tree[node].parent.index()].clone() {
                self.pass(node, self.cursors[index as usize]);
            }
        }
        self.of_node[node.index()] = first..self.cursors.len() as u32;
    }

    /// Values inside an OpenMP runtime get one frame, which says what the thread did there.
    fn finish(mut self) -> CallPaths<'a> {
        let cursors = std::mem::take(&mut self.cursors);
        let mut places: Vec<_> = cursors.iter().map(|it| (it.path, it.share)).collect();
        for (id, node) in self.job.tree.iter() {
            let own = &mut self.of_node[id.index()];
            if !self.job.totals.has_values(id) {
                own.end = own.start + 1;
                continue;
            }
            for index in own.start as usize..own.end as usize {
                if let Inside::OpenMp(function) | Inside::Interpreter(Some(function)) =
                    cursors[index].inside
                {
                    places[index].0 = self.call(cursors[index].path, node.site, function);
                }
            }
        }
        CallPaths {
            frames: self.frames,
            ends: Ends {
                places,
                of_node: self.of_node,
            },
        }
    }

    /// Adds the frames that stand for `node`.
    fn pass(&mut self, node: NodeId, mut cursor: Cursor) {
        let (job, caller) = (self.job, self.job.tree[node].parent);
        let (site, role) = (job.site(node), job.function_at(node).role);
        if !self.folding.internals && self.folds_interpreter(&mut cursor, node) {
            return self.cursors.push(cursor);
        }
        if cursor.inside == Inside::Program && (role.is_mpi() || role.is_openmp()) {
            self.enter_all(&mut cursor, caller, &job.site(caller).passed);
        }
        if !self.folding.internals
            && matches!(cursor.inside, Inside::Mpi(_))
            && is_counted_mpi_call(job, node)
        {
            // It takes the place of the binding that led to it, which may have another name.
            let (caller, function) = (
                self.frames[cursor.path.index()].caller,
                site.outermost().function,
            );
            cursor.path = self.call(caller, job.tree[node].site, function);
        } else if self.folding.internals || self.is_shown(&mut cursor, site.outermost()) {
            if self.folding.internals || role == Role::Program {
                self.enter_all(&mut cursor, node, &site.frames);
            } else {
                // An MPI function may have left the stack by jumping to an internal one.
                let named = job
                    .site(caller)
                    .mpi_call
                    .filter(|_| role == Role::MpiInternal);
                let function = named.unwrap_or(site.outermost().function);
                cursor.path = self.call(cursor.path, job.tree[node].site, function);
            }
        }
        self.cursors.push(cursor);
    }

    /// Follows the stack into and out of Python's interpreter. Returns whether `node` is in it.
    fn folds_interpreter(&mut self, cursor: &mut Cursor, node: NodeId) -> bool {
        let (symbols, site) = (&self.job.symbols, self.job.tree[node].site);
        let function = symbols[site].outermost().function;
        if symbols[function].role != Role::Interpreter {
            if let Inside::Interpreter(entry) = cursor.inside {
                if let Some(entry) = entry.filter(|_| !symbols.is_python(function)) {
                    cursor.path = self.call(cursor.path, site, entry);
                }
                cursor.inside = Inside::Program;
            }
            return false;
        }
        if cursor.inside == Inside::StartUp {
            cursor.path = ROOT;
        }
        let shown = self.frames[cursor.path.index()].function;
        cursor.inside = match (cursor.inside, symbols[site].stands_for) {
            (Inside::Mpi(_), None) => cursor.inside,
            (_, Some(phase)) => {
                if phase != shown {
                    cursor.path = self.call(cursor.path, site, phase);
                }
                Inside::Interpreter(None)
            }
            (Inside::Interpreter(_), None) => cursor.inside,
            _ => Inside::Interpreter((!symbols.is_python(shown)).then_some(function)),
        };
        true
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
                cursor.path = ROOT;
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
                let caller = self.frames[cursor.path.index()].function;
                (Inside::Mpi(self.job.symbols[caller].module), true)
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

    fn enter_all(&mut self, cursor: &mut Cursor, node: NodeId, frames: &'a [Frame]) {
        let (
            Folding {
                internals,
                hide_inlined,
            },
            site,
        ) = (self.folding, self.job.tree[node].site);
        for frame in frames
            .iter()
            .take(if hide_inlined { 1 } else { usize::MAX })
        {
            let is_standard =
                |function: FunctionId| !internals && self.is_standard[function.index()];
            let is_folded = is_standard(frame.function);
            // Only the function that the program named is of interest, not the layers beneath it.
            if is_folded && frame.inlined && is_standard(self.frames[cursor.path.index()].function)
            {
                continue;
            }
            if !internals && !is_folded && cursor.inside == Inside::StartUp && frame.inlined {
                // A thread's function, inlined into the standard library's code that starts it.
                (cursor.path, cursor.inside) = (ROOT, Inside::Program);
            }
            cursor.path = self.call(cursor.path, site, frame.function);
            let added = &mut self.frames[cursor.path.index()];
            added.inlined = frame.inlined;
            if !is_folded {
                (added.line, added.loops) = (frame.line, &frame.loops);
            }
        }
    }

    /// Adds a frame with no line.
    fn call(&mut self, caller: PathId, site: SiteId, function: FunctionId) -> PathId {
        self.frames.push(PathFrame {
            caller,
            site,
            function,
            inlined: false,
            line: None,
            loops: &[],
        });
        PathId::new(self.frames.len() - 1)
    }
}

fn is_counted_mpi_call(job: &Job, node: NodeId) -> bool {
    job.function_at(node).role == Role::MpiCall
        && matches!(job.site(node).place, crate::Place::Code { module, .. } if job.symbols[module].key.function.is_some())
}

/// Whatever led here is start-up code, though it lies in the program and may have lost its name.
fn calls_entry_point(function: &Function) -> bool {
    function.name == "__libc_start_main" || function.name.contains("::__rust_begin_short_backtrace")
}

fn is_start_up(function: &Function) -> bool {
    function.role == Role::System
        && (function.is_unnamed() || START_UP.contains(&function.name.as_str()))
}
