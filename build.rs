//! Builds the preloaded libraries, which need a profile of their own, for `hprun` to embed.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[allow(dead_code)]
#[path = "runtime/settings/src/libraries.rs"]
mod libraries;

use libraries::LIBRARIES;

const SOURCES: [&str; 4] = ["Cargo.lock", "profile/src", "runtime", "unwind/src"];

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let target = variable("TARGET");
    // Clippy checks their crates in the outer build, and runs nothing.
    let is_run = env::var_os("CLIPPY_ARGS").is_none();
    let built = is_run.then(|| build_libraries(&out.join("build"), &target));

    let mut hasher = DefaultHasher::new();
    let mut embedded = String::new();
    for library in LIBRARIES {
        let file = format!("lib{}.so", library.package.replace('-', "_"));
        let read = |built: &PathBuf| fs::read(built.join(file)).expect("cargo leaves the library");
        let bytes = built.as_ref().map(read).unwrap_or_default();
        hasher.write(&bytes);
        fs::write(out.join(library.file_name), bytes).expect("OUT_DIR is writable");
        embedded += &format!("include_bytes!({:?}),", library.file_name);
    }
    // An expression for the libraries' contents, in the table's order.
    fs::write(out.join("libraries.rs"), format!("&[{embedded}]")).expect("OUT_DIR is writable");

    let commit = git(&["rev-parse", "--short=12", "HEAD"]).unwrap_or("unknown".into());
    let hash = hasher.finish();
    println!("cargo::rustc-env=HPRUN_LIBRARY_DIR={}", out.display());
    println!("cargo::rustc-env=HPRUN_LIBRARY_HASH={hash:016x}");
    println!("cargo::rustc-env=HPRUN_COMMIT={commit}");
    println!("cargo::rustc-env=HPRUN_TARGET={target}");

    let head_log = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    let head_log = head_log.as_deref().filter(|log| Path::new(log).exists());
    for path in SOURCES.into_iter().chain(head_log) {
        println!("cargo::rerun-if-changed={path}");
    }
}

/// Returns the directory that holds them.
fn build_libraries(target_dir: &Path, target: &str) -> PathBuf {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "--profile=preload", "--target", target]);
    cargo.arg("--target-dir").arg(target_dir);
    for library in LIBRARIES {
        cargo.args(["--package", library.package]);
    }
    let status = cargo.status().expect("cargo starts");
    assert!(status.success(), "the preloaded libraries did not build");
    target_dir.join(target).join("preload")
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().to_owned())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
