//! pprof's profile: a gzipped `profile.proto`, with a column for each measure.
//!
//! An id there is one more than the index of the job's module or function.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use hpprof_model::call_paths::{CallPaths, PathId};
use hpprof_model::{Detail, FunctionId, Job, Measure, Place, SiteId, Unit};
use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;

use super::portions::{Per, Portion, for_each_portion};
use crate::Style;

pub fn write(job: &Job, per: Per, style: Style, out: &mut dyn Write) -> Result<()> {
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
    let columns = super::columns(job);
    let mut strings = Strings(IndexSet::from([String::new()]));
    let paths = CallPaths::new(job, style.folding);
    let (listed, of_path) = locate(&paths);
    // Messages of one type that follow each other are one message, so samples need not be kept.
    for_each_portion(job, per, Detail::Values, |portion| {
        let labels = labels(&portion, &mut strings);
        let mut values: BTreeMap<PathId, Vec<u64>> = BTreeMap::new();
        for (column, measure) in columns.iter().enumerate() {
            let own = portion.profile.values(measure);
            for (path, value) in own.flat_map(|(node, value)| paths.ends.divide(node, value)) {
                values.entry(path).or_insert_with(|| vec![0; columns.len()])[column] += value;
            }
        }
        let samples = values.into_iter().map(|(path, values)| {
            let stack = std::iter::successors(Some(of_path[path.index()]), |&(_, caller)| {
                (caller.index() > 0).then(|| of_path[caller.index()])
            });
            Sample {
                location_ids: stack.map(|(id, _)| id as u64 + 1).collect(),
                values,
                labels: labels.clone(),
            }
        });
        let samples = samples.collect();
        Ok(out.write_all(
            &Profile {
                samples,
                ..Profile::default()
            }
            .encode_to_vec(),
        )?)
    })?;
    let tables = Profile {
        sample_types: columns
            .iter()
            .map(|measure| sample_type(measure, &mut strings))
            .collect(),
        default_sample_type: strings.id(&job.measure.name),
        mappings: mappings(job, &mut strings),
        functions: functions(job, style.full_names, &mut strings),
        locations: locations(job, listed),
        time_ns: job.started_ns,
        duration_ns: job.last_seen_ns.saturating_sub(job.started_ns),
        samples: Vec::new(),
        strings: strings.0.into_iter().collect(),
    };
    out.write_all(&tables.encode_to_vec())?;
    out.into_inner()
        .map_err(|error| error.into_error())?
        .finish()?;
    Ok(())
}

struct Strings(IndexSet<String>);

impl Strings {
    fn id(&mut self, text: &str) -> u64 {
        let known = self.0.get_index_of(text);
        known.unwrap_or_else(|| self.0.insert_full(text.to_owned()).0) as u64
    }
}

fn labels(portion: &Portion, strings: &mut Strings) -> Vec<Label> {
    let Some(process) = portion.process else {
        return Vec::new();
    };
    let numbers = [
        ("rank", process.rank.map(|rank| rank.number)),
        (
            "world",
            process
                .rank
                .map(|rank| rank.world)
                .filter(|&world| world > 0),
        ),
        ("pid", Some(process.pid)),
        ("thread", portion.thread.map(|thread| thread.number)),
    ];
    let host = Label {
        key: strings.id("host"),
        text: strings.id(&process.host),
        ..Label::default()
    };
    // Numbers, since -tagfocus=rank=3 matches no text; with a unit, or pprof drops a zero.
    let numbers = numbers.into_iter().filter_map(|(key, number)| {
        Some(Label {
            number: number?.into(),
            key: strings.id(key),
            unit: strings.id("count"),
            text: 0,
        })
    });
    numbers.chain([host]).collect()
}

/// An instruction with the functions that hold it, innermost first.
type Locations = IndexSet<(SiteId, Vec<Line>)>;

/// Also gives each path's location, and the path that called there.
fn locate(paths: &CallPaths) -> (Locations, Vec<(usize, PathId)>) {
    let (mut listed, mut of_path) = (Locations::default(), Vec::<(usize, _)>::new());
    for frame in (0..paths.count()).map(|index| paths[PathId::new(index)]) {
        let mut lines = vec![Line {
            function_id: frame.function.0 + 1,
            line: frame.line.map_or(0, |line| line.line),
        }];
        let mut caller = frame.caller;
        if frame.inlined && caller.index() > 0 {
            let host;
            (host, caller) = of_path[caller.index()];
            lines.extend_from_slice(&listed[host].1);
        }
        of_path.push((listed.insert_full((frame.site, lines)).0, caller));
    }
    (listed, of_path)
}

fn sample_type(measure: &Measure, strings: &mut Strings) -> ValueType {
    let unit = match measure.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Events => "count",
        Unit::Bytes => "bytes",
    };
    ValueType {
        name: strings.id(&measure.name),
        unit: strings.id(unit),
    }
}

/// pprof takes the first for the program. Each claims its symbols, so that no binary is sought.
fn mappings(job: &Job, strings: &mut Strings) -> Vec<Mapping> {
    let program = super::program(super::command(job));
    let modules = (1..)
        .zip(&job.symbols.modules)
        .sorted_by_key(|(_, module)| module.key.name() != program);
    let mappings = modules.map(|(id, module)| Mapping {
        id,
        memory_limit: u64::MAX,
        file_name: strings.id(&module.key.path.to_string_lossy()),
        build_id: strings.id(&hex::encode(&module.key.build_id)),
        has_functions: true,
        has_file_names: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    mappings.collect()
}

fn functions(job: &Job, full_names: bool, strings: &mut Strings) -> Vec<Function> {
    let symbols = &job.symbols;
    // pprof knows a line's file only through its function.
    let mut files = symbols
        .functions
        .iter()
        .map(|function| function.source.map(|source| source.file))
        .collect_vec();
    for frame in symbols.sites.iter().flat_map(|site| &site.frames) {
        let file = &mut files[frame.function.index()];
        *file = file.or(frame.line.map(|line| line.file));
    }
    let functions = symbols.functions.iter().zip(files).enumerate();
    let functions = functions.map(|(index, (function, file))| Function {
        id: index as u64 + 1,
        name: strings.id(&symbols.function_label(FunctionId::new(index), full_names)),
        file_name: file.map_or(0, |file| strings.id(&symbols[file].path)),
        start_line: function.source.map_or(0, |source| source.line),
    });
    functions.collect()
}

fn locations(job: &Job, listed: Locations) -> Vec<Location> {
    let locations = (1..).zip(listed).map(|(id, (site, lines))| {
        let (mapping_id, address) = match job.symbols[site].place {
            Place::Code { module, address } => (module.0 + 1, address),
            Place::Marker(_) => (0, 0),
        };
        Location {
            id,
            mapping_id,
            address,
            lines,
        }
    });
    locations.collect()
}

// The part of profile.proto that is written. Its text fields are indices into `strings`.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(uint64, tag = 9)]
    time_ns: u64,
    #[prost(uint64, tag = 10)]
    duration_ns: u64,
    #[prost(uint64, tag = 14)]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = 1)]
    name: u64,
    #[prost(uint64, tag = 2)]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    location_ids: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    values: Vec<u64>,
    #[prost(message, repeated, tag = 3)]
    labels: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(uint64, tag = 1)]
    key: u64,
    #[prost(uint64, tag = 2)]
    text: u64,
    #[prost(uint64, tag = 3)]
    number: u64,
    #[prost(uint64, tag = 4)]
    unit: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 3)]
    memory_limit: u64,
    #[prost(uint64, tag = 5)]
    file_name: u64,
    #[prost(uint64, tag = 6)]
    build_id: u64,
    #[prost(bool, tag = 7)]
    has_functions: bool,
    #[prost(bool, tag = 8)]
    has_file_names: bool,
    #[prost(bool, tag = 9)]
    has_line_numbers: bool,
    #[prost(bool, tag = 10)]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint32, tag = 2)]
    mapping_id: u32,
    #[prost(uint64, tag = 3)]
    address: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Line {
    #[prost(uint32, tag = 1)]
    function_id: u32,
    #[prost(uint32, tag = 2)]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    file_name: u64,
    #[prost(uint32, tag = 5)]
    start_line: u32,
}
