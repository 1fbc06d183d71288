//! The line of the program behind a call that reached one of our wrappers through libraries.

use hpprof_model::call_paths::{CallPaths, Ends, PathId};
use hpprof_model::{FunctionId, Job, NodeId, Role, SourceLine};

use super::options::ViewOptions;
use crate::output::{Cell, Columns};

/// Where Python keeps itself and its packages, with their compiled parts.
const PACKAGE_FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/", "/lib/python3"];
/// Beginnings of the names of standard libraries, for code with no debug information, and of the
/// usual wrappers around `malloc`.
const LIBRARY_NAMES: &[&str] = &[
    "std::",
    "__gnu_cxx::",
    "operator new",
    "alloc::",
    "__rust",
    "xmalloc",
    "xcalloc",
    "xrealloc",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller {
    pub function: FunctionId,
    pub line: Option<SourceLine>,
}

pub struct Callers {
    of_path: Vec<Option<Caller>>,
    ends: Ends<PathId>,
}

impl Callers {
    /// For each call path, the innermost frame that the program's author wrote. Failing that, it is
    /// the innermost that is no runtime's, or else the innermost of all.
    pub fn of(job: &Job, options: &ViewOptions) -> Self {
        let symbols = &job.symbols;
        let is_package = |path: &str| PACKAGE_FOLDERS.iter().any(|it| path.contains(it));
        let functions = symbols.functions.iter().zip(symbols.libraries());
        let grades = functions.map(|(function, is_library)| {
            let module = function.module.map(|it| &symbols[it].key.path);
            let is_library = is_library
                || LIBRARY_NAMES.iter().any(|it| function.name.starts_with(it))
                || module.is_some_and(|path| is_package(&path.to_string_lossy()))
                || (function.source).is_some_and(|it| is_package(&symbols[it.file].path));
            u8::from(!is_library) + u8::from(function.role == Role::Program)
        });
        let grades: Vec<u8> = grades.collect();
        let grade =
            |caller: &Caller| grades[caller.function.index()] * u8::from(!options.internals);

        let paths = CallPaths::new(job, options.shape().folding);
        let mut of_path = vec![None];
        for (_, frame) in paths.iter() {
            let own = Caller {
                function: frame.function,
                line: frame.line,
            };
            let outer: Option<Caller> = of_path[frame.caller.index()];
            of_path.push(outer.filter(|it| grade(it) > grade(&own)).or(Some(own)));
        }
        Self {
            of_path,
            ends: paths.ends,
        }
    }

    pub fn at(&self, node: NodeId) -> Option<Caller> {
        self.of_path[self.ends.main(node).index()]
    }
}

impl Caller {
    /// `solve (a.c:12)`
    pub fn describe(self, job: &Job, options: &ViewOptions) -> String {
        let name = job
            .symbols
            .function_label(self.function, options.full_names);
        match self.line {
            Some(line) => format!("{name} ({})", job.symbols.line_label(line)),
            None => name,
        }
    }
}

/// Adds the columns that say where a row's calls come from.
pub fn with_caller<'r, R>(
    columns: Columns<'r, R>,
    (job, options): (&Job, &ViewOptions),
    (key, heading): (&str, &str),
    caller: impl Fn(&R) -> Option<Caller>,
) -> Columns<'r, R> {
    let symbols = &job.symbols;
    let line = |row| caller(row)?.line;
    let name = |it: Caller| symbols.function_label(it.function, options.full_names);
    columns
        .both(key, heading, |row| caller(row).map(name))
        .data("file", |row| {
            line(row).map(|it| symbols[it.file].path.as_str())
        })
        .data("line", |row| line(row).map(|it| Cell::Id(it.line.into())))
        .text("Line", |row| line(row).map(|it| symbols.line_label(it)))
}
