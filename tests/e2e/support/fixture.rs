//! Compiles the programs in `tests/programs`, once for each content and command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::paths::{digest, public_folder};
use super::{Run, program_source, require};

const COMPILE_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Fixture {
    source: PathBuf,
    compiler: PathBuf,
    /// What goes before `-o OUTPUT SOURCE`.
    defaults: Vec<OsString>,
    /// What goes after it, so that these override the defaults and may name libraries.
    flags: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    name: OsString,
}

impl Fixture {
    /// An optimised build with debug information, by the usual compiler for the file's extension.
    /// C and C++ can include `burn.h`.
    pub fn new(relative_source: &str) -> Self {
        let source = program_source(relative_source);
        let include = format!("-I{}", program_source("").display());
        let c_flags = vec!["-O2", "-g", "-Wall", "-pthread", "-D_GNU_SOURCE", &include];
        let (compiler, defaults) = match source.extension().and_then(OsStr::to_str) {
            Some("c" | "S") => ("gcc", c_flags),
            Some("cpp") => ("g++", c_flags),
            Some("f90") => ("gfortran", vec!["-O2", "-g", "-Wall"]),
            Some("rs") => ("rustc", vec!["-O", "-g", "--edition=2024"]),
            Some("go") => ("go", vec!["build"]),
            _ => panic!("no compiler is known for {relative_source}"),
        };
        Self {
            compiler: compiler.into(),
            defaults: defaults.into_iter().map(OsString::from).collect(),
            flags: Vec::new(),
            environment: Vec::new(),
            name: source.file_stem().unwrap().to_owned(),
            source,
        }
    }

    pub fn compiler(mut self, compiler: impl Into<PathBuf>) -> Self {
        self.compiler = compiler.into();
        self
    }

    /// Adds a flag, a library, or the absolute path of another source.
    pub fn flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    pub fn flags(self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Sets a variable for the compiler.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Names the output, which is otherwise the source's name without its extension.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Builds `libNAME.so`.
    pub fn shared_library(self) -> Self {
        let name = format!("lib{}.so", self.name.display());
        self.named(&name).flags(["-shared", "-fPIC"])
    }

    /// The built file, which any user can run and no test may change. Skips the test if the
    /// compiler is missing.
    #[track_caller]
    pub fn build(self) -> PathBuf {
        let compiler = require(&self.compiler);
        let folder = fixtures().join(self.key(&compiler));
        fs::create_dir_all(&folder).unwrap();
        let lock = fs::File::open(&folder).unwrap();
        lock.lock().unwrap();
        let output = folder.join(&self.name);
        let finished = folder.join(".finished");
        if !(finished.exists() && output.exists()) {
            Command::new(compiler)
                .current_dir(&folder)
                .envs(self.environment)
                .args(self.defaults)
                .arg("-o")
                .args([&output, &self.source])
                .args(self.flags)
                .run_within(COMPILE_TIMEOUT)
                .success();
            fs::write(finished, "").unwrap();
        }
        output
    }

    fn key(&self, compiler: &Path) -> String {
        let mut inputs = vec![self.source.clone()];
        inputs.extend(self.flags.iter().map(PathBuf::from));
        for folder in self.source.ancestors().skip(1) {
            if folder.starts_with(program_source("")) {
                inputs.extend(headers_in(folder));
            }
        }
        let contents: Vec<_> = inputs.iter().map(|path| fs::read(path).ok()).collect();
        let compiler_version = fs::metadata(compiler).unwrap().modified().unwrap();
        let command = (&self.defaults, &self.flags, &self.environment, &self.name);
        digest((compiler, compiler_version, command, &self.source, contents))
    }
}

/// In a guest, `FIXTURES_IN` is a folder that the host's compilers see too.
fn fixtures() -> PathBuf {
    std::env::var_os("FIXTURES_IN").map_or_else(|| public_folder("fixtures"), PathBuf::from)
}

fn headers_in(folder: &Path) -> Vec<PathBuf> {
    let mut headers: Vec<PathBuf> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some(OsStr::new("h")))
        .collect();
    headers.sort();
    headers
}
