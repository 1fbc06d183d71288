//! Tells the interpreter's own functions from the program's, in stacks that have Python's frames.

use std::path::Path;

use hpprof_model::{Function, FunctionId, ModuleId, Role, Symbols, Tree};
use rustc_hash::FxHashSet;

const IMPORT: &str = "[import]";
const GIL: &str = "[waiting for the GIL]";

/// The beginnings of what the import system's own code has for a file's name.
const IMPORT_FILES: &[&str] = &["<frozen importlib._bootstrap", "<frozen zipimport"];
/// The directories of CPython's source.
const SOURCE_FOLDERS: &[&str] = &["Include", "Modules", "Objects", "Parser", "Python"];

pub fn find_interpreter(symbols: &mut Symbols, tree: &Tree) {
    let function_at = |symbols: &Symbols, node| symbols[tree[node].site].outermost().function;
    // The native frame that runs a Python function comes next in the stack, unless the stack broke.
    let interpreters: FxHashSet<ModuleId> = (tree.iter())
        .filter(|(_, node)| symbols.is_python(function_at(symbols, node.parent)))
        .filter_map(|(id, _)| {
            let function = &symbols[function_at(symbols, id)];
            let is_named_so = function.name.starts_with("_PyEval_EvalFrame");
            (function.module).filter(|module| is_named_so || is_only_python(symbols, *module))
        })
        .collect();
    let Some(python) = (symbols.modules.iter()).position(|it| it.key.is_python()) else {
        return;
    };
    let python = Some(ModuleId::new(python));
    let has_sources: FxHashSet<ModuleId> = (symbols.functions.iter())
        .filter_map(|function| function.source.and(function.module))
        .collect();

    let is_import = |symbols: &Symbols, function: &Function| {
        let file = function.source.map(|line| symbols[line.file].path.as_str());
        file.is_some_and(|file| IMPORT_FILES.iter().any(|start| file.starts_with(start)))
    };
    for index in 0..symbols.functions.len() {
        let function = &symbols.functions[index];
        let Some(module) = function.module else {
            continue;
        };
        symbols.functions[index].role = if symbols[module].key.is_python() {
            match function.source {
                _ if is_import(symbols, function) => Role::Interpreter,
                None if function.name.starts_with('[') => Role::System,
                _ => Role::Program,
            }
        } else if function.role != Role::Program {
            continue;
        } else if is_only_python(symbols, module) && !interpreters.is_empty()
            || is_mpi4py(&symbols[module].key.path)
            || interpreters.contains(&module)
                && is_cpythons(symbols, function, has_sources.contains(&module))
        {
            Role::Interpreter
        } else {
            continue;
        };
    }

    let mut phase = |name| {
        symbols
            .functions
            .push(Function::bare(name, python, Role::System));
        Some(FunctionId::new(symbols.functions.len() - 1))
    };
    let (import, gil) = (phase(IMPORT), phase(GIL));
    for (id, node) in tree.iter() {
        let function = &symbols[function_at(symbols, id)];
        let caller = &symbols[function_at(symbols, node.parent)];
        if is_import(symbols, function) {
            symbols.sites[node.site.index()].stands_for = import;
        } else if caller.role == Role::Interpreter && waits_on_condition(function) {
            // Python's other locks are made of semaphores, and most builds have no `take_gil` to go by.
            symbols.sites[tree[node.parent].site.index()].stands_for = gil;
        } else if function.role == Role::Interpreter && function.name == "take_gil" {
            symbols.sites[node.site.index()].stands_for = gil;
        }
    }
}

/// Whether a module is CPython and nothing else: `libpython3.12.so.1.0`, `python3` or `python3.14t`.
fn is_only_python(symbols: &Symbols, module: ModuleId) -> bool {
    let name = symbols[module].key.name();
    let version = name.trim_start_matches("lib").strip_prefix("python");
    version.is_some_and(|it| it.is_empty() || it.starts_with(|first: char| first.is_ascii_digit()))
}

/// For a program that has CPython linked into it.
fn is_cpythons(symbols: &Symbols, function: &Function, module_has_sources: bool) -> bool {
    let Some(line) = function.source else {
        return module_has_sources || function.name.trim_start_matches('_').starts_with("Py");
    };
    let folders = Path::new(&symbols[line.file].path).iter().rev().skip(1);
    (folders.take(2)).any(|folder| SOURCE_FOLDERS.iter().any(|it| folder == *it))
}

/// Its glue is folded too, so that the caller of an MPI function is a line of Python.
fn is_mpi4py(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.ends_with("mpi4py"))
}

fn waits_on_condition(function: &Function) -> bool {
    function.name.contains("pthread_cond_") && function.name.contains("wait")
}
