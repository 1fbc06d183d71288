//! Builds the programs in `tests/programs` for the architecture of the tests, even under emulation.

use std::env::consts::ARCH;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection};

/// Builds `sources` into a library in `folder`. `command` is `gcc` or `clang`, with flags.
pub fn build_library(folder: &Path, command: &str, sources: &[&str]) -> PathBuf {
    let (compiler, flags) = command.split_once(' ').unwrap();
    let target = format!("{ARCH}-linux-gnu");
    let mut compile = match compiler {
        "gcc" => Command::new(format!("{target}-gcc")),
        _ => Command::new(compiler),
    };
    if compiler == "clang" {
        compile.arg(format!("--target={target}"));
    }
    let library = folder.join(format!("lib{}.so", folder.read_dir().unwrap().count()));
    let status = compile
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs"))
        .args(["-shared", "-fPIC", "-Wall", "-Wl,-z,lazy", "-o"])
        .arg(&library)
        .args(flags.split(' '))
        .args(sources)
        .status()
        .unwrap_or_else(|error| panic!("{compiler}: {error}; scripts/setup installs it"));
    assert!(status.success(), "{compile:?} failed");
    library
}

/// The link-time addresses of the section called `name`, and its offsets in the file.
pub fn section(library: &Path, name: &str) -> (Range<u64>, Range<u64>) {
    let bytes = std::fs::read(library).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    file.section_by_name(name).map_or((0..0, 0..0), |section| {
        let (offset, size) = section.file_range().unwrap();
        (
            section.address()..section.address() + size,
            offset..offset + size,
        )
    })
}
