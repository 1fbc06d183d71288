//! What a function's callers tell of it, where its own symbol does not.

use std::collections::BTreeMap;

use hpprof_model::names::Name;
use hpprof_model::{Frame, Function, FunctionId, NodeId, Role, Site, SiteId, Symbols, Tree};
use itertools::Itertools;

/// Hints at the names of unnamed functions, and ties OpenMP regions to the calls that open them.
pub fn learn_from_callers(symbols: &mut Symbols, tree: &Tree) {
    super::python::find_interpreter(symbols, tree);
    let mut hints: BTreeMap<FunctionId, Vec<Option<String>>> = BTreeMap::new();
    for (id, node) in tree.iter() {
        let callee = symbols[node.site].outermost().function;
        if symbols[callee].is_unnamed() {
            hints
                .entry(callee)
                .or_default()
                .push(hint(symbols, tree, id));
        } else if symbols[callee].region_of.as_deref() == Some("")
            && let Some(parent) =
                forking_function(symbols, callee).or_else(|| opener(symbols, tree, id))
        {
            symbols.functions[callee.index()].region_of = Some(parent);
        } else if symbols[symbols[tree[node.parent].site].outermost().function]
            .name
            .starts_with("GOMP_parallel")
        {
            move_to_directive(symbols, tree[tree[node.parent].parent].site, callee);
        }
    }
    for (function, hints) in hints {
        symbols.functions[function.index()].hint = hints.into_iter().flatten().min();
    }
}

fn callers<'s>(
    symbols: &'s Symbols,
    tree: &'s Tree,
    node: NodeId,
) -> impl Iterator<Item = (&'s Site, &'s Function)> {
    let sites = tree
        .path_to_root(node)
        .map(|node| &symbols[tree[node].site]);
    sites.map(|site| (site, &symbols[site.outermost().function]))
}

fn hint(symbols: &Symbols, tree: &Tree, node: NodeId) -> Option<String> {
    let mut path = callers(symbols, tree, node);
    let ((_, function), (site, caller)) = path.next_tuple()?;
    if let Some(import) = site
        .import
        .as_ref()
        .filter(|_| caller.module != function.module)
    {
        return Some(format!("via {}", Name::demangle(import, false).bare));
    }
    // glibc calls `main` through one more function, and constructors without it.
    let is_main = function.role == Role::Program
        && caller.role == Role::System
        && caller.name != "exit"
        && path.next()?.1.name == "__libc_start_main";
    is_main.then(|| "main".to_owned())
}

/// Clang's call that opens a region stands on the region's own first line.
fn forking_function(symbols: &Symbols, region: FunctionId) -> Option<String> {
    let forks = symbols
        .sites
        .iter()
        .filter(|site| site.import.as_deref() == Some("__kmpc_fork_call"));
    let frame = forks
        .map(Site::last_caller)
        .find(|frame| frame.line.is_some() && frame.line == symbols[region].source)?;
    written_in(&symbols[frame.function])
}

fn written_in(function: &Function) -> Option<String> {
    Some(
        function
            .region_of
            .as_ref()
            .unwrap_or(&function.name)
            .clone(),
    )
    .filter(|name| !name.is_empty())
}

/// GCC gives no line to the call that opens a region, so it has that of whatever came before, even
/// in another inlined function.
fn move_to_directive(symbols: &mut Symbols, call: SiteId, region: FunctionId) {
    let Function {
        region_of: Some(parent),
        source: Some(line),
        module,
        ..
    } = symbols[region].clone()
    else {
        return;
    };
    let site = &symbols[call];
    let frames = if site.passed.is_empty() {
        &site.frames
    } else {
        &site.passed
    };
    let depth = frames
        .iter()
        .rposition(|frame| written_in(&symbols[frame.function]).as_ref() == Some(&parent));
    let mut frames = frames[..=depth.unwrap_or(0)].to_vec();
    if depth.is_none() {
        let known = symbols
            .functions
            .iter()
            .position(|function| function.name == parent && function.module == module);
        let function = FunctionId::new(known.unwrap_or(symbols.functions.len()));
        symbols.functions.extend(known.is_none().then(|| Function {
            source: Some(line),
            ..Function::bare(&parent, module, Role::Program)
        }));
        frames[0].line = None;
        frames.push(Frame {
            inlined: true,
            ..Frame::bare(function)
        });
    }
    frames
        .last_mut()
        .into_iter()
        .for_each(|frame| frame.line = Some(line));
    let site = &mut symbols.sites[call.index()];
    *(if site.passed.is_empty() {
        &mut site.frames
    } else {
        &mut site.passed
    }) = frames;
}

/// The function that called the OpenMP runtime above a region.
fn opener(symbols: &Symbols, tree: &Tree, node: NodeId) -> Option<String> {
    let (site, _) = callers(symbols, tree, node)
        .skip(1)
        .find(|(_, function)| function.role == Role::Program)?;
    // A task may be run from inside any other task or region, but was most often made there.
    written_in(&symbols[site.last_caller().function])
}
