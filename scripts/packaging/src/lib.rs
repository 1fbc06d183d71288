//! Lays out an installation. Nothing in it names its prefix, so it can be moved.

mod completions;
mod manual;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// These go to `share/hprun` under the same names, which keeps the links between them whole.
const SHARED: [&str; 5] = [
    "LICENSE",
    "README.md",
    "docs",
    "loop-suite",
    "profile/FORMAT.md",
];
/// What `make` leaves in the loop-suite.
const BUILD_FOLDER: &str = "build";

/// `built` holds `hprun` and `hpprof`.
pub fn install(built: &Path, prefix: &Path) -> Result<()> {
    let checkout = Path::new(CHECKOUT);
    let share = prefix.join("share");
    for command in [hprun_launcher::command(), hpprof_cli::Command::command()] {
        let name = command.get_name();
        copy(&built.join(name), &prefix.join("bin").join(name))?;
        for (file, text) in manual::pages(&command)? {
            write(&share.join("man/man1").join(file), &text)?;
        }
        for (file, text) in completions::scripts(&command) {
            write(&share.join(file), &text)?;
        }
    }
    copy(&checkout.join("runtime/include"), &prefix.join("include"))?;
    for name in SHARED {
        copy(&checkout.join(name), &share.join("hprun").join(name))?;
    }
    for name in ["always-on.tcl", "task-prolog.sh"] {
        let template = checkout.join("scripts/packaging").join(name);
        copy(&template, &share.join("hprun").join(name))?;
    }
    let modulefile = share.join("modulefiles/hprun").join(VERSION);
    copy(
        &checkout.join("scripts/packaging/modulefile.tcl"),
        &modulefile,
    )?;
    run(Command::new(prefix.join("bin/hprun")).arg("--install-runtime"))
}

/// Copies a file, or a directory without its hidden files and build products.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let cannot_read = || format!("cannot read {}", from.display());
    let status = fs::metadata(from).with_context(cannot_read)?;
    if status.is_file() {
        let is_program = status.permissions().mode() & 0o100 != 0;
        let mode = if is_program { "755" } else { "644" };
        // This replaces an earlier version even while it runs.
        let mut install = Command::new("install");
        return run(install.args(["-DT", "-m", mode, "--"]).args([from, to]));
    }
    for entry in fs::read_dir(from).with_context(cannot_read)? {
        let name = entry.with_context(cannot_read)?.file_name();
        if name != BUILD_FOLDER && !name.as_encoded_bytes().starts_with(b".") {
            copy(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.stdout(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
