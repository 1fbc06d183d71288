//! Files whose paths differ only in their numbers, such as one for each rank.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::traffic::Access;

/// Fewer files than this stay apart, if the same processes use them all.
const LEAST_OF_SERIES: usize = 4;

/// One file, or a series of them.
pub struct Group<'a, 'j> {
    pub path: String,
    /// `None` if the runtime has already put several under one name.
    pub files: Option<usize>,
    pub accesses: Vec<&'a Access<'j>>,
}

fn is_number(character: char) -> bool {
    character.is_ascii_digit() || character == '*'
}

/// Numbers, and the text between them.
fn pieces(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = path;
    std::iter::from_fn(move || {
        let kind = is_number(rest.chars().next()?);
        let piece;
        (piece, rest) = rest.split_at(rest.find(|it| is_number(it) != kind).unwrap_or(rest.len()));
        Some(piece)
    })
}

/// With `*` for each number in which the two differ.
fn common(first: &str, second: &str) -> String {
    let pairs = pieces(first).zip(pieces(second));
    pairs.map(|(a, b)| if a == b { a } else { "*" }).collect()
}

pub fn group<'a, 'j>(
    accesses: impl Iterator<Item = &'a Access<'j>>,
    keeps_apart: bool,
) -> Vec<Group<'a, 'j>> {
    let mut series: BTreeMap<String, Vec<Group>> = BTreeMap::new();
    for (path, accesses) in accesses.into_group_map_by(|access| access.path) {
        let pattern = pieces(path).map(|it| if it.starts_with(is_number) { "*" } else { it });
        series.entry(pattern.collect()).or_default().push(Group {
            path: path.to_owned(),
            files: (!path.contains('*') && !path.starts_with('[')).then_some(1),
            accesses,
        });
    }
    let users = |file: &Group| BTreeSet::from_iter(file.accesses.iter().map(|it| it.process));
    let mut groups = Vec::new();
    for files in series.into_values() {
        let is_series = files.len() >= LEAST_OF_SERIES || !files.iter().map(users).all_equal();
        if keeps_apart || !is_series {
            groups.extend(files);
            continue;
        }
        groups.extend(files.into_iter().reduce(|mut all, file| {
            all.path = common(&all.path, &file.path);
            all.files = all.files.zip(file.files).map(|(a, b)| a + b);
            all.accesses.extend(file.accesses);
            all
        }));
    }
    groups
}
