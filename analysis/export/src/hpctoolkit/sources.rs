//! The database's list of source files, and its copies of them.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use hpprof_model::{FunctionId, Job};
use indexmap::{IndexMap, IndexSet};

use super::bytes::ascii;
use super::contexts::{Context, Contexts, SourceKey};

pub struct Listed {
    /// For a copy, relative to the database.
    pub path: String,
    pub is_copied: bool,
}

/// The file and line where a function is defined.
pub fn definition(job: &Job, function: FunctionId) -> (SourceKey, u32) {
    let function = &job.symbols[function];
    function
        .source
        .map_or((SourceKey::Unknown(function.module), 0), |at| {
            (SourceKey::File(at.file), at.line)
        })
}

/// Lists every file that a context names, and copies into `src` those that can be read.
pub fn copy(
    job: &Job,
    contexts: &Contexts,
    database: &Path,
) -> io::Result<IndexMap<SourceKey, Listed>> {
    let sources = contexts
        .all
        .iter()
        .filter_map(|&(_, context)| match context {
            Context::Global | Context::Entry => None,
            Context::Call { function, .. } => Some(definition(job, function).0),
            Context::Loop { source, .. } | Context::Line { source, .. } => Some(source),
        });
    let sources: IndexSet<SourceKey> = sources.collect();
    sources
        .into_iter()
        .map(|source| Ok((source, list(job, source, database)?)))
        .collect()
}

fn list(job: &Job, source: SourceKey, database: &Path) -> io::Result<Listed> {
    let (path, text) = match source {
        SourceKey::File(file) => (job.symbols[file].path.clone(), job.source_text(file)),
        SourceKey::Unknown(Some(module)) => (
            format!("<unknown file> [{}]", job.symbols[module].key.name()),
            None,
        ),
        SourceKey::Unknown(None) => ("<unknown file>".to_owned(), None),
    };
    let Some(text) = text else {
        return Ok(Listed {
            path,
            is_copied: false,
        });
    };
    let path = Path::new("src").join(confined(&ascii(&path)));
    let copy = database.join(&path);
    fs::create_dir_all(copy.parent().unwrap_or(database))?;
    fs::write(copy, text)?;
    Ok(Listed {
        path: path.display().to_string(),
        is_copied: true,
    })
}

/// The path as a relative one that cannot lead out of its directory.
fn confined(path: &str) -> PathBuf {
    let mut confined = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => confined.push(name),
            Component::ParentDir => drop(confined.pop()),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    confined
}

#[test]
fn copies_stay_inside_the_database() {
    assert_eq!(
        confined("/app/build/../src/./a.c"),
        Path::new("app/src/a.c")
    );
    assert_eq!(confined("../../../a.c"), Path::new("a.c"));
}
