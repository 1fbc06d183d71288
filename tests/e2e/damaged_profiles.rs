//! `hpprof` on files that are cut short, damaged, still growing or from a newer version.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

tests![
    a_truncated_file_keeps_what_is_whole,
    damage_anywhere_is_survived,
    a_newer_version_is_refused,
    strangers_in_the_folder_are_named,
    a_growing_file_can_be_read,
];

const VERSION_OFFSET: usize = 8;
const EXPERIMENT_ID: std::ops::Range<usize> = 64..80;

/// A measurement of two processes, and the file of the one that wandered.
struct Measurement {
    scratch: Scratch,
    file: PathBuf,
    bytes: Vec<u8>,
}

impl Measurement {
    fn new() -> Self {
        let scratch = Scratch::new();
        let program = Fixture::new("hazards/limits/growing.c").build();
        let mut hprun = scratch.hprun();
        hprun.args(["-t", "-e", "CPUTIME@f500"]).arg(program);
        hprun.run().success();
        let entries = fs::read_dir(scratch.profile().path()).unwrap();
        let files = entries.map(|entry| entry.unwrap().path());
        let file = files.max_by_key(|file| file.metadata().unwrap().len());
        let file = file.unwrap();
        Self {
            bytes: fs::read(&file).unwrap(),
            scratch,
            file,
        }
    }

    /// Runs `hpprof` in an address space that a huge allocation would not fit.
    fn hpprof(&self, arguments: &[&str]) -> Outcome {
        let mut command = self.scratch.command(require("prlimit"));
        command.arg("--as=2000000000").arg(hpprof_path());
        command.args(arguments).arg(self.scratch.profile().path());
        command.run()
    }

    /// The other process's time must always be there.
    #[track_caller]
    fn folded_with_file(&self, bytes: &[u8]) -> (Folded, String) {
        fs::write(&self.file, bytes).unwrap();
        let outcome = self.hpprof(&["export", "--format", "folded"]).success();
        let folded = Folded::parse(&outcome.stdout);
        assert!(folded.value("main;worker;work") > 0, "{outcome}");
        (folded, outcome.stderr)
    }

    #[track_caller]
    fn assert_named_in(&self, stderr: &str) {
        let name = self.file.file_name().unwrap().to_str().unwrap();
        assert!(stderr.contains(name), "{name} is not in {stderr:?}");
    }
}

fn a_truncated_file_keeps_what_is_whole() {
    let measurement = Measurement::new();
    let bytes = &measurement.bytes;
    let mut kept = Vec::new();
    for length in [0, 7, 255, 300, bytes.len() / 2 + 1, bytes.len() * 3 / 4] {
        let (folded, stderr) = measurement.folded_with_file(&bytes[..length]);
        measurement.assert_named_in(&stderr);
        kept.push(folded.value("main;wander"));
    }
    assert!(kept.is_sorted() && kept[4] > 0, "{kept:?}");
}

fn damage_anywhere_is_survived() {
    let commands: [&[&str]; 4] = [
        &["report"],
        &["info", "--json"],
        &["report", "--view", "bottom-up"],
        &["export", "--format", "perfetto", "-o", "trace"],
    ];
    let measurement = Measurement::new();
    let mut state = 1u64;
    let mut random = move |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for round in 0..16 {
        let mut bytes = measurement.bytes.clone();
        // The records that describe the rest come first.
        let span = [256, 2048, bytes.len()][round % 3];
        for _ in 0..span.isqrt() / 4 {
            let word = 4 * (3 + random(span / 4 - 3));
            bytes[word..word + 4].fill([0, 0x7f, 0xff][random(3)]);
        }
        // With another id it is another job's file, and either job may be the one that is shown.
        bytes[EXPERIMENT_ID].copy_from_slice(&measurement.bytes[EXPERIMENT_ID]);
        measurement.folded_with_file(&bytes);
        let command = commands[round % commands.len()];
        measurement.hpprof(command).success();
    }
}

fn a_newer_version_is_refused() {
    let measurement = Measurement::new();
    let mut bytes = measurement.bytes.clone();
    bytes[VERSION_OFFSET] = 99;
    let (folded, stderr) = measurement.folded_with_file(&bytes);
    assert_eq!(folded.value("wander"), 0);
    measurement.assert_named_in(&stderr);
    assert!(stderr.contains("version 99"), "{stderr}");

    let alone = Scratch::new();
    alone.write("newer.hprun", bytes);
    let outcome = alone.hpprof().args(["report", "."]).run();
    assert!(!outcome.status.success(), "{outcome}");
    assert!(outcome.stderr.contains("version 99"), "{outcome}");
}

fn strangers_in_the_folder_are_named() {
    let measurement = Measurement::new();
    let script = "echo text >text.hprun; mkfifo pipe.hprun; ln -s nowhere link.hprun
        ln -s /dev/zero endless.hprun; truncate -s 100G huge.hprun";
    let mut shell = measurement.scratch.command("sh");
    shell.current_dir(measurement.scratch.profile().path());
    shell.args(["-ec", script]).run().success();
    let (_, stderr) = measurement.folded_with_file(&measurement.bytes);
    for name in ["text", "pipe", "link", "endless", "huge"] {
        assert!(stderr.contains(&format!("{name}.hprun")), "{stderr}");
    }
}

fn a_growing_file_can_be_read() {
    let scratch = Scratch::new();
    let program = Fixture::new("hazards/endings/endless.c").build();
    let mut hprun = scratch.hprun();
    let running = hprun.args(["-e", "CPUTIME@f1000"]).arg(program).start();
    running.wait_for_output("2\n");
    let mut totals = Vec::new();
    wait_until("five readings that differ", || {
        let info = scratch.profile().hpprof(&["info", "--json"]);
        assert!(info.stderr.is_empty(), "{info}");
        totals.push(
            serde_json::from_str::<Info>(&info.stdout)
                .unwrap()
                .samples(),
        );
        totals.dedup();
        totals.len() == 5
    });
    assert!(totals.is_sorted(), "{totals:?}");
    assert!(scratch.profile().folded().value("main;wander") > 0);
}
