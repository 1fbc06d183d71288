//! Code outside every file: functions that the profile names, and those of a `perf-PID.map`.

use std::fs;
use std::sync::Arc;

use hpprof_model::names::Name;
use hpprof_model::{Found, ModuleKey, NamedFrame, SearchPaths};

use super::described::{DescribedFunction, DescribedModule, DescribedRun};
use super::jit_names;

const UNNAMED: &str = "[generated code]";

/// `addresses` is sorted.
pub fn describe(module: &ModuleKey, addresses: &[u64], search: &SearchPaths) -> DescribedModule {
    if let Some(function) = &module.function {
        return describe_named(function, addresses);
    }
    let mut copies = search
        .folders
        .iter()
        .map(|folder| folder.join(&module.path));
    let map = copies.find_map(|path| path.is_file().then(|| fs::read(path).ok())?);
    let found = if map.is_some() {
        Found::Names
    } else {
        Found::Missing
    };
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or_default());
    let runs = frames_in_map(&map, addresses).map(|frame| match frame {
        Some(frame) => DescribedRun::of_function(function(&frame), None),
        None => DescribedRun::named(Name::plain(UNNAMED.to_owned())),
    });
    DescribedModule {
        found,
        obstacle: None,
        runs: runs.collect(),
    }
}

fn line_in(frame: &NamedFrame, line: u32) -> Option<(String, u32)> {
    (line != 0 && !frame.file.is_empty()).then(|| (frame.file.clone(), line))
}

fn function(frame: &NamedFrame) -> Arc<DescribedFunction> {
    let name = Name::plain(frame.name.clone());
    Arc::new(DescribedFunction::new(
        name,
        line_in(frame, frame.first_line),
    ))
}

fn describe_named(frame: &NamedFrame, lines: &[u64]) -> DescribedModule {
    let function = function(frame);
    let run =
        |line: &u64| DescribedRun::of_function(Arc::clone(&function), line_in(frame, *line as u32));
    DescribedModule {
        found: if frame.file.is_empty() {
            Found::Names
        } else {
            Found::Lines
        },
        obstacle: None,
        runs: lines.iter().map(run).collect(),
    }
}

/// The function at each of `addresses`, which is sorted, by the text of a `perf-PID.map`.
pub fn frames_in_map<'m>(
    map: &'m str,
    addresses: &[u64],
) -> impl Iterator<Item = Option<NamedFrame>> + use<'m> {
    let mut names = vec![None; addresses.len()];
    // A later line replaces an earlier one, as the code did.
    for (start, size, name) in map.lines().filter_map(parse_line) {
        let first = addresses.partition_point(|&address| address < start);
        let after = addresses.partition_point(|&address| address < start.saturating_add(size));
        names[first..after].fill(Some(name));
    }
    names.into_iter().map(|name| name.map(jit_names::frame))
}

/// `START SIZE NAME`, with the numbers in hexadecimal.
fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    Some((number(start)?, number(size)?, name.trim_start()))
}
