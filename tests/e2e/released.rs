//! Measurements that a release stored, and what `hpprof` says of them.
//! `tests/programs/released/README.md` says how to update the snapshots.

use std::fs;

use crate::support::{Run, Scratch, program_source};

tests! { mpi, traced, realtime, killed }

/// Their output is in the snapshots.
const SHOWN: &[&str] = &[
    "report",
    "report --view flat",
    "report --view top-down",
    "report --view top-down --internals",
    "report --view bottom-up",
    "report --view lines",
    "report --view mpi",
    "report --view ranks",
    "report --view threads",
    "report --view flat --format csv",
    "report --view flat --format json --limit 1",
    "annotate refine",
    "info --all",
    "export --format folded --per thread --internals",
    "export --format callgrind --internals",
    "export --format folded --per thread",
];

/// Their checksums are.
const SUMMED: &[&str] = &["pprof", "speedscope", "firefox", "perfetto", "hpctoolkit"];

fn mpi() {
    check("mpi");
}

fn traced() {
    check("traced");
}

fn realtime() {
    check("realtime");
}

fn killed() {
    check("killed");
}

fn check(name: &str) {
    let stored = program_source("released/version-1");
    let scratch = Scratch::new();
    let hpprof = |arguments: &str| {
        let mut hpprof = scratch.hpprof();
        hpprof.current_dir(&stored).env_remove("COLUMNS");
        hpprof.args(arguments.split(' '));
        hpprof.args(["--search-path=.:..", name]);
        hpprof
    };
    let mut found = String::new();
    for arguments in SHOWN {
        let output = hpprof(arguments).run().success().stdout;
        found += &format!("$ hpprof {arguments}\n{output}\n");
    }
    for format in SUMMED {
        let mut export = hpprof(&format!("export --format {format}"));
        export.arg("-o").arg(scratch.join(format)).run().success();
    }
    let sum = "find . -type f | LC_ALL=C sort | xargs cksum";
    found += &scratch
        .command("sh")
        .args(["-c", sum])
        .run()
        .success()
        .stdout;

    let snapshot = program_source(&format!("released/{name}.txt"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&snapshot, &found).unwrap();
    }
    let mut diff = scratch.command("diff");
    diff.arg("-u")
        .arg(snapshot)
        .arg(scratch.write("found", found));
    let difference = diff.run();
    assert!(
        difference.status.success(),
        "{difference}\nIf this change is meant, run the test with UPDATE_SNAPSHOTS=1."
    );
}
