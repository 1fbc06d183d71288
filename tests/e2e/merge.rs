//! `hpprof merge`, alone and under MPI.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::*;

tests![
    every_command_answers_the_same_with_no_binary_at_hand,
    a_selection_is_kept_and_named,
    the_file_is_the_same_for_any_number_of_cores,
    memory_does_not_follow_the_number_of_ranks,
    the_input_is_never_changed,
    an_interrupted_merge_leaves_nothing,
    a_damaged_file_is_refused,
    a_file_of_version_1_still_opens,
    mpi_gives_the_serial_result,
];

const QUESTIONS: &[&str] = &[
    "report",
    "report --view=flat --format=json",
    "report --view=top-down",
    "report --view=bottom-up",
    "report --view=lines",
    "report --view=ranks --each --format=csv",
    "report --view=threads",
    "report --view=mpi",
    "report --ranks=1 --threads=0 --event=page-faults",
    "report --from=10ms --to=0.4 --view=flat",
    "annotate recurse",
    "info",
    "info --json",
    "export --format=folded --per=thread",
    "export --format=callgrind",
    "export --format=speedscope",
    "export --format=firefox",
];

/// Two traced ranks in the folder `run`, of a program and a source that are in the scratch folder.
fn measured() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy(program_source("exports/shapes.c"), "shapes.c");
    let mut compiler = scratch.command(require("gcc"));
    compiler.args(["-O2", "-g", "-pthread", "shapes.c", "-o", "shapes", "-I"]);
    compiler.arg(program_source("")).run().success();
    let mut job = Mpi::Mpich.mpiexec(&scratch);
    job.args(["-n", "2"]).arg(hprun_path());
    job.args("-t -e REALTIME@f1000 -e page-faults@20 -o run ./shapes".split(' '))
        .run()
        .success();
    scratch
}

/// Adds processes that differ from the two ranks only in their pids.
fn multiply(scratch: &Scratch, copies: std::ops::Range<usize>) {
    const PID: usize = 52;
    for copy in copies {
        let mut bytes = fs::read(scratch.join(format!("run/rank-{}.hprun", copy % 2))).unwrap();
        bytes[PID..][..4].copy_from_slice(&(5_000_000 + copy as u32).to_le_bytes());
        scratch.write(&format!("run/copy-{copy}.hprun"), bytes);
    }
}

#[track_caller]
fn hpprof(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.hpprof().args(arguments.split(' ')).run()
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).ok()))
        .collect()
}

fn every_command_answers_the_same_with_no_binary_at_hand() {
    let scratch = measured();
    scratch.write("run/unreadable.hprun", "no profile");
    // A source that changed after the run must still be known for one.
    scratch.write("shapes.c", fs::read(scratch.join("shapes.c")).unwrap());
    let ask = |question: &&str| {
        let outcome = hpprof(&scratch, &format!("{question} run")).success();
        outcome.stdout + &outcome.stderr
    };
    let answers: Vec<String> = QUESTIONS.iter().map(ask).collect();
    let said = hpprof(&scratch, "merge run/").success().stderr;
    assert!(
        said.contains("1 file could not be read") && said.contains("2 profiles"),
        "{said}"
    );

    fs::remove_dir_all(scratch.join("run")).unwrap();
    for name in ["shapes", "shapes.c"] {
        fs::remove_file(scratch.join(name)).unwrap();
    }
    hpprof(&scratch, "merge -o run run.hpprof").success();
    for _merged_twice_then_once in 0..2 {
        for (question, answer) in QUESTIONS.iter().zip(&answers) {
            assert_eq!(&ask(question), answer, "{question}");
        }
        fs::copy(scratch.join("run.hpprof"), scratch.join("run")).unwrap();
    }
    hpprof(&scratch, "diff run run.hpprof").success();
    assert!(ask(&"annotate recurse").contains("BURN(0.04)"));
}

fn a_selection_is_kept_and_named() {
    let scratch = measured();
    for options in [
        "--ranks=1",
        "--threads=1",
        "--from=20ms --to=0.5",
        "--event=page-faults",
        "--under=before",
    ] {
        hpprof(&scratch, &format!("merge {options} -o part run")).success();
        let report = |input: &str| {
            hpprof(
                &scratch,
                &format!("report --view=flat --format=json {input}"),
            )
            .success()
            .stdout
        };
        assert_eq!(
            report("part"),
            report(&format!("{options} run")),
            "{options}"
        );
    }
    hpprof(&scratch, "merge --no-source run").success();
    fs::remove_file(scratch.join("shapes.c")).unwrap();
    assert!(
        !hpprof(&scratch, "annotate recurse run.hpprof")
            .stdout
            .contains("BURN")
    );
}

fn the_file_is_the_same_for_any_number_of_cores() {
    let scratch = measured();
    multiply(&scratch, 0..150);
    let merge_on = |cores: &str| {
        let mut merge = scratch.hpprof();
        merge
            .env("RAYON_NUM_THREADS", cores)
            .args(["merge", "run"])
            .run()
            .success();
        fs::read(scratch.join("run.hpprof")).unwrap()
    };
    assert!(merge_on("1") == merge_on("5"));
    let info = |input| {
        hpprof(&scratch, &format!("info --json {input}"))
            .success()
            .stdout
    };
    assert_eq!(info("run.hpprof"), info("run"));
}

fn memory_does_not_follow_the_number_of_ranks() {
    let scratch = measured();
    let peak_kilobytes = || {
        let mut time = scratch.command(require("time"));
        time.args(["-f", "%M", "-o", "peak"]).arg(hpprof_path());
        time.env("RAYON_NUM_THREADS", "1")
            .args(["merge", "run"])
            .run()
            .success();
        fs::read_to_string(scratch.join("peak"))
            .unwrap()
            .trim()
            .parse::<i64>()
            .unwrap()
    };
    multiply(&scratch, 0..200);
    let few = peak_kilobytes();
    multiply(&scratch, 200..8200);
    let growth = peak_kilobytes() - few;
    assert!(growth < 4000, "8,000 more ranks took {growth} KB more");
}

fn the_input_is_never_changed() {
    let scratch = measured();
    let before = files_in(&scratch.join("run"));
    hpprof(&scratch, "merge run").success();
    std::os::unix::fs::symlink("run/rank-0.hprun", scratch.join("link")).unwrap();
    for output in [
        "run",
        "run/rank-0.hprun",
        "run/new.hprun",
        "run/job.id",
        "link",
        "nowhere/file",
    ] {
        let said = hpprof(&scratch, &format!("merge -o {output} run"))
            .exits_with(1)
            .stderr;
        assert!(said.contains(&format!("cannot write {output}")), "{said}");
    }
    hpprof(&scratch, "merge -o ./run.hpprof run.hpprof").exits_with(1);
    assert!(before == files_in(&scratch.join("run")));
}

fn an_interrupted_merge_leaves_nothing() {
    let scratch = measured();
    multiply(&scratch, 0..2000);
    fs::create_dir(scratch.join("out")).unwrap();
    scratch.write("out/merged", "an earlier result");
    let before = files_in(&scratch.join("out"));
    // Passing the limit is fatal, or fails a write if the signal is ignored.
    for prelude in ["", "trap '' XFSZ;"] {
        let script =
            format!("{prelude} ulimit -c 0; ulimit -f 1200; exec \"$0\" merge -o out/merged run");
        let outcome = scratch
            .command("sh")
            .args(["-c", &script])
            .arg(hpprof_path())
            .run();
        assert_eq!(
            outcome.status.code(),
            (!prelude.is_empty()).then_some(1),
            "{outcome}"
        );
        assert!(before == files_in(&scratch.join("out")));
    }
}

fn a_damaged_file_is_refused() {
    let whole = fs::read(program_source("merge/version-1.hpprof")).unwrap();
    let scratch = Scratch::new();
    let export = |bytes: &[u8]| {
        scratch.write("file", bytes);
        hpprof(&scratch, "export --format=speedscope file")
    };
    let answer = export(&whole).success().stdout;
    let places = (0..whole.len())
        .step_by(whole.len() / 60)
        .chain(8..14)
        .chain(whole.len() - 17..whole.len());
    for place in places {
        let cut = export(&whole[..place]).exits_with(1);
        assert!(cut.stderr.contains("file"), "{cut}");
        let mut changed = whole.clone();
        changed[place] ^= 0x41;
        // A gzip header has bytes that mean nothing.
        let outcome = export(&changed);
        assert!(
            outcome.status.code() == Some(1) || outcome.stdout == answer,
            "byte {place}: {outcome}"
        );
    }
    let newer = export(&[&whole[..8], &[2], &whole[9..]].concat()).exits_with(1);
    assert!(newer.stderr.contains("use a newer hpprof"), "{newer}");
}

/// Never write this file again: it stands for those that users have kept.
fn a_file_of_version_1_still_opens() {
    let profile = Profile::at(program_source("merge/version-1.hpprof"));
    let expected = fs::read_to_string(program_source("merge/version-1.folded")).unwrap();
    for window in [&[][..], &["--from=0"]] {
        let arguments = [
            &["export", "-ffolded", "--per=thread", "--internals"],
            window,
        ]
        .concat();
        assert_eq!(profile.hpprof(&arguments).stdout, expected);
    }
    assert_eq!(profile.info().ranks(), [0, 1]);
    assert!(
        profile
            .hpprof(&["annotate", "recurse"])
            .stdout
            .contains("BURN(0.04)")
    );
}

/// `cargo build --features mpi` would compile everything again for each MPI. This compiles only
/// the binding, and links `hpprof`'s own source with it and with the library under test.
fn hpprof_for(mpi: Mpi, scratch: &Scratch) -> PathBuf {
    const LONG: Duration = Duration::from_secs(1200);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpi");
    let cargo = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(repository())
            .env("MPICC", mpi.mpicc_path())
            .args(arguments.split(' '));
        cargo
            .arg("--locked")
            .arg("--target-dir")
            .arg(&target)
            .run_within(LONG)
            .success();
    };
    // The binding does not notice that MPICC has changed.
    cargo("clean -p mpi-sys");
    cargo("build -p hpprof-mpi --features mpi");

    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let is_cli = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libhpprof_cli-") && name.ends_with(".rlib")
    };
    let candidates = fs::read_dir(&libraries)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(is_cli);
    let cli = candidates
        .max_by_key(|path| path.metadata().unwrap().modified().unwrap())
        .unwrap();
    let binary = scratch.join(format!("hpprof-{mpi:?}"));
    let mut rustc = scratch.command(require("rustc"));
    rustc
        .args([
            "--edition=2024",
            "--cfg",
            "feature=\"mpi\"",
            "-Dwarnings",
            "-o",
        ])
        .arg(&binary);
    rustc.arg(repository().join("src/bin/hpprof/main.rs"));
    rustc.env("HPRUN_LIBRARY_DIR", env!("HPRUN_LIBRARY_DIR"));
    rustc.arg(format!("-Clinker={}", mpi.mpicc_path().display()));
    rustc.arg(format!("--extern=hpprof_cli={}", cli.display()));
    rustc.arg(format!(
        "--extern=hpprof_mpi={}/debug/libhpprof_mpi.rlib",
        target.display()
    ));
    rustc
        .arg("-L")
        .arg(libraries)
        .arg("-L")
        .arg(target.join("debug/deps"));
    rustc.run_within(LONG).success();
    binary
}

fn mpi_gives_the_serial_result() {
    let scratch = measured();
    multiply(&scratch, 0..300);
    scratch.write("run/unreadable.hprun", "no profile");
    hpprof(&scratch, "merge -o serial run").success();
    let serial = fs::read(scratch.join("serial")).unwrap();
    for mpi in [Mpi::Mpich, Mpi::Open] {
        let binary = hpprof_for(mpi, &scratch);
        let merge = |ranks: &str, arguments: &[&str]| {
            let mut job = mpi.mpiexec(&scratch);
            job.args(["-n", ranks])
                .arg(&binary)
                .args(["merge", "-o", "parallel"])
                .args(arguments)
                .run()
        };
        // Five groups of files: the last count leaves ranks with none.
        for ranks in ["1", "2", "7"] {
            let outcome = merge(ranks, &["run"]).success();
            assert_eq!(
                outcome.stderr.matches("merged 302 profiles").count(),
                1,
                "{outcome}"
            );
            assert!(
                fs::read(scratch.join("parallel")).unwrap() == serial,
                "{outcome}"
            );
            fs::remove_file(scratch.join("parallel")).unwrap();
        }
        for arguments in [&["nowhere"][..], &["--job=2", "run"]] {
            let refused = merge("3", arguments).exits_with(1);
            assert_eq!(refused.stderr.matches("hpprof:").count(), 1, "{refused}");
            assert!(!scratch.join("parallel").exists());
        }
    }
}
