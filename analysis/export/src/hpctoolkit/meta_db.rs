//! `meta.db`: names, metrics and the tree of contexts.

use hpprof_model::{FunctionId, Job, ModuleId, Place};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::bytes::{Bytes, header, header_length};
use super::contexts::{Context, Contexts, ENTRY, SourceKey};
use super::metrics::{Metrics, SCOPES, TRANSITIVE};
use super::profile_db::IDENTIFIER_KINDS;
use super::sources::{Listed, definition};
use crate::{command, program};

const MODULE_BYTES: u16 = 16;
const FILE_BYTES: u16 = 16;
const FUNCTION_BYTES: u16 = 40;
const ENTRY_BYTES: u8 = 32;
const CONTEXT_BYTES: u64 = 32;
/// Each of the three tables follows a header of this size.
const TABLE_HEADER_BYTES: u64 = 16;
const MAIN_THREAD: u16 = 1;

pub fn build(
    job: &Job,
    metrics: &Metrics,
    contexts: &Contexts,
    files: &IndexMap<SourceKey, Listed>,
    full_names: bool,
) -> Vec<u8> {
    let functions = contexts
        .all
        .iter()
        .filter_map(|&(_, context)| match context {
            Context::Call { function, .. } => Some(function),
            _ => None,
        });
    let mut tables = Tables {
        job,
        files,
        functions: functions.collect(),
        first_module: 0,
        first_file: 0,
        first_function: 0,
    };
    let mut out = Bytes::at(header_length(8));
    let general = out.section(|out| general(job, out));
    let identifier_names = out.section(identifier_names);
    let metrics = out.section(|out| metric_descriptions(metrics, out));

    let mut names = Names::default();
    let strings = out.section(|out| names = tables.names(full_names, out));
    let modules = out.section(|out| tables.modules(&names.modules, out));
    let files = out.section(|out| tables.files(&names.files, out));
    let functions = out.section(|out| tables.functions(&names.functions, out));
    let tree = out.section(|out| tables.tree(contexts, names.entry, out));
    out.align(8).raw(b"_meta.db");

    let sections = [
        general,
        identifier_names,
        metrics,
        tree,
        strings,
        modules,
        files,
        functions,
    ];
    [header(b"meta", &sections), out.bytes].concat()
}

fn general(job: &Job, out: &mut Bytes) {
    let description = format!(
        "Measured by hprun: `{}` {}",
        command(job).join(" "),
        job.narrowed_by.join(" ")
    );
    strings_after_pointers(&[program(command(job)), description.trim_end()], out);
}

fn identifier_names(out: &mut Bytes) {
    let names = out.pointer();
    out.u8(IDENTIFIER_KINDS.len() as u8).point_here(names);
    strings_after_pointers(&IDENTIFIER_KINDS, out);
}

fn strings_after_pointers(strings: &[&str], out: &mut Bytes) {
    let pointers = strings.iter().map(|_| out.pointer()).collect_vec();
    for (pointer, string) in pointers.into_iter().zip(strings) {
        out.point_here(pointer);
        out.text(string);
    }
}

/// Every measure has every scope, and one summary of each: the sum over threads.
fn metric_descriptions(metrics: &Metrics, out: &mut Bytes) {
    const DESCRIPTION_BYTES: u8 = 32;
    const INSTANCE_BYTES: u8 = 16;
    const SUMMARY_BYTES: u8 = 24;
    const SCOPE_BYTES: u8 = 16;
    const SUM: u8 = 0;
    let descriptions = out.pointer();
    out.u32(metrics.measures.len() as u32)
        .u8(DESCRIPTION_BYTES)
        .u8(INSTANCE_BYTES)
        .u8(SUMMARY_BYTES)
        .align(8);
    let scope_list = out.pointer();
    out.u16(SCOPES.len() as u16).u8(SCOPE_BYTES).align(8);

    let identity = out.text("$$");
    let scope_names = SCOPES.map(|(name, _)| out.text(name));
    out.point_here(scope_list);
    let mut scopes = Vec::new();
    for (name, (_, kind)) in scope_names.into_iter().zip(SCOPES) {
        scopes.push(out.offset());
        out.u64(name)
            .u8(kind)
            .u8(if kind == TRANSITIVE { 0 } else { u8::MAX })
            .align(8);
    }

    let mut described = Vec::new();
    for (index, measure) in metrics.measures.iter().enumerate() {
        let name = out.text(&Metrics::name(measure));
        let instances = out.align(8).offset();
        for (scope, &offset) in scopes.iter().enumerate() {
            out.u64(offset).u16(Metrics::id(index, scope)).align(8);
        }
        described.push([name, instances, out.offset()]);
        for (scope, &offset) in scopes.iter().enumerate() {
            out.u64(offset)
                .u64(identity)
                .u8(SUM)
                .align(2)
                .u16(Metrics::id(index, scope))
                .align(8);
        }
    }
    out.point_here(descriptions);
    for [name, instances, summaries] in described {
        out.u64(name)
            .u64(instances)
            .u64(summaries)
            .u16(SCOPES.len() as u16)
            .u16(SCOPES.len() as u16)
            .align(8);
    }
}

/// Offsets in the common string table.
#[derive(Default)]
struct Names {
    entry: u64,
    modules: Vec<u64>,
    files: Vec<u64>,
    functions: Vec<u64>,
}

/// The tables that contexts point into, with the offset of each once it is written.
struct Tables<'a> {
    job: &'a Job,
    files: &'a IndexMap<SourceKey, Listed>,
    functions: IndexSet<FunctionId>,
    first_module: u64,
    first_file: u64,
    first_function: u64,
}

/// Gives the offset of the table's first row.
fn table_header(rows: usize, row_bytes: u16, out: &mut Bytes) -> u64 {
    let first = out.offset() + TABLE_HEADER_BYTES;
    out.u64(first).u32(rows as u32).u16(row_bytes).align(8);
    first
}

impl Tables<'_> {
    fn module(&self, module: ModuleId) -> u64 {
        self.first_module + u64::from(module.0) * u64::from(MODULE_BYTES)
    }

    fn file(&self, source: SourceKey) -> u64 {
        self.files.get_index_of(&source).map_or(0, |row| {
            self.first_file + row as u64 * u64::from(FILE_BYTES)
        })
    }

    fn function(&self, function: FunctionId) -> u64 {
        self.functions.get_index_of(&function).map_or(0, |row| {
            self.first_function + row as u64 * u64::from(FUNCTION_BYTES)
        })
    }

    fn names(&self, full_names: bool, out: &mut Bytes) -> Names {
        let symbols = &self.job.symbols;
        Names {
            entry: out.text("main thread"),
            modules: symbols
                .modules
                .iter()
                .map(|module| out.text(&module.key.path.to_string_lossy()))
                .collect(),
            files: self
                .files
                .values()
                .map(|file| out.text(&file.path))
                .collect(),
            functions: self
                .functions
                .iter()
                .map(|&id| out.text(&symbols.function_label(id, full_names)))
                .collect(),
        }
    }

    fn modules(&mut self, paths: &[u64], out: &mut Bytes) {
        self.first_module = table_header(paths.len(), MODULE_BYTES, out);
        for &path in paths {
            out.u32(0).align(8).u64(path);
        }
    }

    fn files(&mut self, paths: &[u64], out: &mut Bytes) {
        self.first_file = table_header(paths.len(), FILE_BYTES, out);
        for (file, &path) in self.files.values().zip(paths) {
            out.u32(file.is_copied.into()).align(8).u64(path);
        }
    }

    fn functions(&mut self, names: &[u64], out: &mut Bytes) {
        let symbols = &self.job.symbols;
        let mut entry_points = vec![0; symbols.functions.len()];
        for site in symbols.sites.iter().rev() {
            if let Place::Code { address, .. } = site.place {
                entry_points[site.outermost().function.index()] =
                    site.code.map_or(address, |code| symbols[code].address);
            }
        }
        self.first_function = table_header(names.len(), FUNCTION_BYTES, out);
        for (&id, &name) in self.functions.iter().zip(names) {
            let (source, line) = definition(self.job, id);
            out.u64(name)
                .u64(symbols[id].module.map_or(0, |module| self.module(module)));
            out.u64(entry_points[id.index()])
                .u64(self.file(source))
                .u32(line)
                .u32(0);
        }
    }

    /// The arrays of children lie in the order of their parents' ids.
    fn tree(&self, contexts: &Contexts, entry_name: u64, out: &mut Bytes) {
        let entry = out.pointer();
        out.u16(1).u8(ENTRY_BYTES).point_here(entry);

        let listed = (ENTRY as usize + 1..contexts.all.len())
            .sorted_by_key(|&id| contexts.all[id].0)
            .collect_vec();
        let mut children = vec![(0, 0); contexts.all.len()];
        let mut offset = out.offset() + u64::from(ENTRY_BYTES);
        for &id in &listed {
            let (parent, context) = contexts.all[id];
            let length = CONTEXT_BYTES + 8 * self.describe(context).flex.len() as u64;
            let (size, first) = &mut children[parent as usize];
            if *size == 0 {
                *first = offset;
            }
            *size += length;
            offset += length;
        }

        let (size, first) = children[ENTRY as usize];
        out.u64(size)
            .u64(first)
            .u32(ENTRY)
            .u16(MAIN_THREAD)
            .align(8)
            .u64(entry_name);
        for id in listed {
            let (size, first) = children[id];
            let Described {
                flags,
                relation,
                lexical_type,
                flex,
            } = self.describe(contexts.all[id].1);
            out.u64(size)
                .u64(first)
                .u32(id as u32)
                .u8(flags)
                .u8(relation)
                .u8(lexical_type)
                .u8(flex.len() as u8);
            out.u16((relation == ENCLOSED).into()).align(8);
            for word in flex {
                out.u64(word);
            }
        }
    }

    fn describe(&self, context: Context) -> Described {
        let at = |lexical_type, source, line: u32| Described {
            flags: HAS_SOURCE,
            relation: ENCLOSED,
            lexical_type,
            flex: vec![self.file(source), line.into()],
        };
        match context {
            Context::Global | Context::Entry => {
                unreachable!("these two have no parent that lists them")
            }
            Context::Call { function, inlined } => Described {
                flags: HAS_FUNCTION,
                relation: if inlined { INLINED } else { CALLED },
                lexical_type: FUNCTION,
                flex: vec![self.function(function)],
            },
            Context::Line { source, line } => at(LINE, source, line),
            Context::Loop { source, line, head } => {
                let mut described = at(LOOP, source, line);
                if let Some((module, address)) = head {
                    described.flags |= HAS_POINT;
                    described.flex.extend([self.module(module), address]);
                }
                described
            }
        }
    }
}

struct Described {
    flags: u8,
    relation: u8,
    lexical_type: u8,
    flex: Vec<u64>,
}

const HAS_FUNCTION: u8 = 1;
const HAS_SOURCE: u8 = 2;
const HAS_POINT: u8 = 4;

const ENCLOSED: u8 = 0;
const CALLED: u8 = 1;
const INLINED: u8 = 2;

const FUNCTION: u8 = 0;
const LOOP: u8 = 1;
const LINE: u8 = 2;
