//! Leaving the profiler on for every job: `hprun --env`, `hpprof jobs`, and bounds on size.

mod environment;
mod jobs;
mod size;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// A directory that all users share, as an administrator would make it.
fn make_root(scratch: &Scratch) -> PathBuf {
    let root = scratch.join("all jobs");
    fs::create_dir(&root).unwrap();
    fs::set_permissions(&root, fs::Permissions::from_mode(0o1777)).unwrap();
    root
}

/// A shell that runs `script` with the profiler on, and with `$rank` as a program to launch.
fn always_on(scratch: &Scratch, root: &Path, script: &str) -> Command {
    let mut shell = scratch.command("sh");
    let script = format!("eval \"$(\"$hprun\" --env -o \"$root\")\"\n{script}");
    shell.args(["-ec", &script]).env("root", root);
    shell.env("hprun", hprun_path()).env("rank", rank().build());
    shell
}

fn rank() -> Fixture {
    Fixture::new("always_on/rank.c")
}

/// Put before a command, it makes that the only rank of a launch.
fn launch(id: &str) -> String {
    format!("PALS_APID={id} PALS_RANKID=0")
}

fn rows(scratch: &Scratch, root: &Path, options: &[&str]) -> Vec<Value> {
    let mut hpprof = scratch.hpprof();
    hpprof.args(["jobs", "--format", "json"]).args(options);
    let outcome = hpprof.arg(root).run().success();
    let answer: Value = serde_json::from_str(&outcome.stdout).unwrap();
    answer["rows"].as_array().unwrap().clone()
}

fn directory_of(root: &Path, row: &Value) -> Profile {
    Profile::at(root.join(row["name"].as_str().unwrap()))
}
