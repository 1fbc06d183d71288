//! Callgrind's format: each function's costs by line, and its calls with what they cost.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use hpprof_model::scopes::{Scope, ScopeId, ScopeTree, Shape};
use hpprof_model::{FileId, FunctionId, Job, Marker, Measure, SourceLine, Unit, harmless};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::Style;

/// What Callgrind writes for a file or an object that it does not know.
const UNKNOWN: &str = "???";

/// A line, and the function that it calls if the cost is a call's.
type Position = (Option<SourceLine>, Option<FunctionId>);
/// `None` stands for the root.
type Costs = BTreeMap<Option<FunctionId>, BTreeMap<Position, Vec<u64>>>;

pub fn write(job: &Job, style: Style, out: &mut dyn Write) -> Result<()> {
    let columns = super::columns(job);
    header(job, &columns, out)?;
    let mut writer = Writer {
        job,
        full_names: style.full_names,
        out,
        named: FxHashSet::default(),
    };
    for (function, positions) in costs(job, style, &columns) {
        writer.function(function, &positions)?;
    }
    Ok(())
}

fn header(job: &Job, columns: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let short_name = |measure: &Measure| {
        measure
            .name
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: hpprof {}",
        env!("CARGO_PKG_VERSION")
    )?;
    writeln!(
        out,
        "cmd: {}\npositions: line",
        harmless(&super::command(job).join(" "))
    )?;
    for measure in columns {
        let unit = match measure.unit {
            Unit::Nanoseconds => " (ns)",
            Unit::Events => "",
            Unit::Bytes => " (bytes)",
        };
        writeln!(
            out,
            "event: {} : {}{unit}",
            short_name(measure),
            harmless(&measure.name)
        )?;
    }
    writeln!(
        out,
        "events: {}",
        columns.iter().map(short_name).format(" ")
    )?;
    let totals = columns
        .iter()
        .map(|measure| job.totals.values(measure).iter().sum::<u64>());
    writeln!(out, "summary: {}", totals.format(" "))
}

/// Readers take a function's inclusive cost from the calls to it, so a call to a function that is
/// already on the stack is listed with no cost.
fn costs(job: &Job, style: Style, columns: &[Measure]) -> Costs {
    let tree = ScopeTree::new(
        job,
        &Shape {
            call_lines: true,
            leaf_lines: true,
            folding: style.folding,
            ..Shape::default()
        },
    );
    let outermost = tree.outermost_by(|id| tree.function(id)).into_iter();
    let outermost: FxHashSet<ScopeId> = outermost.map(|(_, id)| id).collect();
    let mut costs = Costs::new();
    for (column, measure) in columns.iter().enumerate() {
        let own = tree.own(&job.totals.values(measure));
        let inclusive = tree.inclusive(&own);
        let mut add = |owner, position, value| {
            let values = costs.entry(owner).or_default().entry(position);
            values.or_insert_with(|| vec![0; columns.len()])[column] += value;
        };
        for id in tree.ids().filter(|id| inclusive[id.index()] > 0) {
            if own[id.index()] > 0 {
                let line = if let Scope::Line(line) = tree[id] {
                    Some(line)
                } else {
                    None
                };
                add(tree.owner(id), (line, None), own[id.index()]);
            }
            if let (
                Scope::Function {
                    function,
                    called_at,
                    ..
                },
                Some(caller),
            ) = (tree[id], tree.owner(tree.parent(id)))
            {
                let value = if outermost.contains(&id) {
                    inclusive[id.index()]
                } else {
                    0
                };
                add(Some(caller), (called_at, Some(function)), value);
            }
        }
    }
    costs
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Table {
    Objects,
    Files,
    Functions,
}

struct Writer<'a> {
    job: &'a Job,
    full_names: bool,
    out: &'a mut dyn Write,
    named: FxHashSet<(Table, Option<u32>)>,
}

impl Writer<'_> {
    /// A name is written out once, and afterwards goes by its number.
    fn name(&mut self, key: &str, table: Table, index: Option<u32>, name: &str) -> io::Result<()> {
        let number = index.map_or(1, |index| u64::from(index) + 2);
        if self.named.insert((table, index)) {
            writeln!(self.out, "{key}=({number}) {}", harmless(name))
        } else {
            writeln!(self.out, "{key}=({number})")
        }
    }

    fn file(&mut self, key: &str, file: Option<FileId>) -> io::Result<()> {
        let path = file.map_or(UNKNOWN, |file| &self.job.symbols[file].path);
        self.name(key, Table::Files, file.map(|file| file.0), path)
    }

    /// Names a function with its object and file, and gives the place where it is defined.
    fn identify(
        &mut self,
        keys: [&str; 3],
        id: Option<FunctionId>,
    ) -> io::Result<Option<SourceLine>> {
        let symbols = &self.job.symbols;
        let module = id.and_then(|id| symbols[id].module);
        let source = id.and_then(|id| symbols[id].source);
        let path = module.map_or(UNKNOWN.into(), |module| {
            symbols[module].key.path.to_string_lossy()
        });
        let label = id.map_or(Marker::Root.name().to_owned(), |id| {
            symbols.function_label(id, self.full_names)
        });
        self.name(
            keys[0],
            Table::Objects,
            module.map(|module| module.0),
            &path,
        )?;
        self.file(keys[1], source.map(|source| source.file))?;
        self.name(keys[2], Table::Functions, id.map(|id| id.0), &label)?;
        Ok(source)
    }

    fn function(
        &mut self,
        function: Option<FunctionId>,
        positions: &BTreeMap<Position, Vec<u64>>,
    ) -> io::Result<()> {
        writeln!(self.out)?;
        let mut file = self
            .identify(["ob", "fl", "fn"], function)?
            .map(|source| source.file);
        for (&(line, callee), values) in positions {
            if let Some(line) = line.filter(|line| Some(line.file) != file) {
                file = Some(line.file);
                self.file("fi", file)?;
            }
            if callee.is_some() {
                let target = self.identify(["cob", "cfi", "cfn"], callee)?;
                // Sampling does not count calls, and readers ignore a call that was never made.
                writeln!(
                    self.out,
                    "calls=1 {}",
                    target.map_or(0, |target| target.line)
                )?;
            }
            writeln!(
                self.out,
                "{} {}",
                line.map_or(0, |line| line.line),
                values.iter().format(" ")
            )?;
        }
        Ok(())
    }
}
