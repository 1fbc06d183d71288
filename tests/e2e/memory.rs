//! `hprun -e MEMORY` and `hpprof report --view memory`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

tests![
    every_way_to_allocate_is_counted_over_each_allocator,
    new_is_counted_once_over_each_allocator,
    fortran_and_numpy_arrays_are_exact,
    a_rank_killed_by_a_memory_limit_leaves_who_held_it,
    a_killed_process_reaches_merged_files_diff_and_exports,
    an_exec_frees_all_and_keeps_the_greater_peak,
];

const MB: u64 = 1 << 20;
/// The first is glibc's.
const ALLOCATORS: [&str; 3] = ["", "libjemalloc.so.2", "libtcmalloc.so.4"];

fn measure(program: &Path, allocator: &str) -> (Scratch, Value) {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.unprivileged().env("LD_PRELOAD", allocator);
    let outcome = hprun.args(["-e", "memleak"]).arg(program).run().success();
    if outcome.stderr.contains("cannot be preloaded") {
        skip(format!("{allocator} is not installed"));
    }
    let report = scratch.profile().json_report("--view memory");
    (scratch, report)
}

#[track_caller]
fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut rows = report["rows"].as_array().unwrap().iter();
    (rows.find(|row| row["name"] == name)).unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

/// Allocated, at the peak, and not freed.
#[track_caller]
fn exact(report: &Value, name: &str) -> [u64; 3] {
    let row = row(report, name);
    ["allocated", "peak", "unfreed"].map(|part| {
        assert_eq!(row[format!("{part}_error_bytes")], 0, "{row}");
        row[format!("{part}_bytes")].as_u64().unwrap()
    })
}

#[track_caller]
fn assert_estimate(report: &Value, name: &str, part: &str, truth: f64) {
    let row = row(report, name);
    let [bytes, error] = ["bytes", "error_bytes"].map(|it| row[format!("{part}_{it}")].as_f64());
    let (bytes, error) = (bytes.unwrap(), error.unwrap());
    let expected_error = (truth * 524_288.0).sqrt();
    assert!((0.7..1.3).contains(&(error / expected_error)), "{row}");
    assert!(
        (bytes - truth).abs() < 4.5 * expected_error,
        "{truth}: {row}"
    );
}

fn every_way_to_allocate_is_counted_over_each_allocator() {
    let program = Fixture::new("memory/holders.c").build();
    for allocator in ALLOCATORS {
        let (_scratch, report) = measure(&program, allocator);
        for (name, megabytes) in [
            ("leak", [88, 80, 88]),
            ("scratch", [400, 40, 0]),
            ("early", [3, 0, 0]),
            ("aligned", [7, 6, 6]),
            ("begin_small", [1, 0, 0]),
            ("grow", [5, 5, 5]),
            ("map", [15, 9, 9]),
            ("hand_over", [6, 0, 0]),
            ("in_child", [2, 2, 2]),
        ] {
            assert_eq!(
                exact(&report, name),
                megabytes.map(|it| it * MB),
                "{name} over {allocator:?}"
            );
        }
        assert_estimate(&report, "churn_few", "allocated", 1024e5);
        assert_estimate(&report, "churn_many", "allocated", 3072e5);
        assert_estimate(&report, "brief", "allocated", 1e8);
        assert_estimate(&report, "leak_crumbs", "unfreed", 4e7);
        assert_eq!(row(&report, "churn_many")["unfreed_bytes"], 0);
        assert_eq!(report["rows"][0]["name"], "leak");
        assert_eq!(report["rows"][0]["line"], 19);
        let unfreed = report["memory"]["unfreed_bytes"].as_u64().unwrap();
        let crumbs = row(&report, "leak_crumbs")["unfreed_bytes"]
            .as_u64()
            .unwrap();
        assert!(unfreed - crumbs < (110 + 3) * MB, "{report:#}");
    }
}

fn new_is_counted_once_over_each_allocator() {
    let program = Fixture::new("memory/containers.cpp").build();
    for allocator in ALLOCATORS {
        let (_scratch, report) = measure(&program, allocator);
        assert_eq!(exact(&report, "array"), [3 * MB; 3], "{allocator}");
        assert_eq!(exact(&report, "vector"), [5 * MB, 5 * MB, 0], "{allocator}");
        assert_eq!(exact(&report, "aligned"), [2 * MB, 0, 0], "{allocator}");
        assert_estimate(&report, "churn", "allocated", 2e8);
        assert_eq!(row(&report, "churn")["unfreed_bytes"], 0, "{allocator}");
    }
}

fn fortran_and_numpy_arrays_are_exact() {
    let (_scratch, report) = measure(&Fixture::new("memory/field.f90").build(), "");
    let array = &report["lines"][0];
    assert_eq!(
        [&array["line"], &array["peak_bytes"]],
        [5, 4_000_000],
        "{report:#}"
    );

    let scratch = Scratch::new();
    let code = "import numpy\ndef mesh():\n  return numpy.zeros(500_000_000, 'u1')\nmesh()";
    let script = scratch.write("mesh.py", code);
    let mut hprun = scratch.hprun();
    hprun
        .env("OPENBLAS_NUM_THREADS", "1")
        .args(["-e", "MEMORY"]);
    hprun
        .arg(require("/usr/bin/python3"))
        .arg(script)
        .run()
        .success();
    let report = scratch.profile().json_report("--view memory");
    let array = &report["rows"][0];
    assert_eq!(
        [&array["peak_bytes"], &array["unfreed_bytes"]],
        [500_000_000, 0],
        "{array}"
    );
    assert!(array["name"] == "mesh" && array["line"] == 3, "{array}");
}

/// A new control group below the test's own, which so keeps any limit that it is under.
struct MemoryLimit(PathBuf);

impl MemoryLimit {
    fn new(bytes: u64) -> Self {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let find = |start| {
            own.lines()
                .find_map(|line| line.split_once(start))
                .map(|it| it.1)
        };
        let (parent, limit, swap) = match find(":memory:") {
            Some(path) => (
                format!("memory{path}"),
                "memory.limit_in_bytes",
                "memory.swappiness",
            ),
            None => (
                format!(".{}", find("0::").unwrap_or("")),
                "memory.max",
                "memory.swap.max",
            ),
        };
        let name = format!("hprun-test-{}", std::process::id());
        let group = Self(Path::new("/sys/fs/cgroup").join(parent).join(name));
        let set = |file, value: u64| {
            let mut file = fs::OpenOptions::new()
                .write(true)
                .open(group.0.join(file))?;
            std::io::Write::write_all(&mut file, value.to_string().as_bytes())
        };
        if let Err(error) = fs::create_dir(&group.0).and_then(|()| set(limit, bytes)) {
            skip(format!(
                "no control group can be given a memory limit: {error}"
            ));
        }
        let _ = set(swap, 0);
        group
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        let members = || fs::read(self.0.join("cgroup.procs")).unwrap_or_default();
        wait_until("the control group to empty", || members().is_empty());
        let _ = fs::remove_dir(&self.0);
    }
}

fn a_rank_killed_by_a_memory_limit_leaves_who_held_it() {
    let (scratch, program) = (Scratch::new(), Fixture::new("memory/outgrow.c").build());
    let limit = MemoryLimit::new(128 * MB);
    let join = format!("echo $$ >{}/cgroup.procs && exec \"$@\"", limit.0.display());
    let mut job = Mpi::Mpich.mpiexec(&scratch);
    job.args(["-n", "2"]).arg(scratch.script("limited", &join));
    let outcome = job
        .arg(hprun_path())
        .args(["-e", "MEMORY"])
        .arg(program)
        .arg("1000")
        .run();
    assert!(!outcome.status.success(), "{outcome}");

    let profile = scratch.profile();
    let rank = &profile.json_report("--view memory --each")["rows"][0];
    assert!(rank["rank"] == 1 && rank["state"] == "dead", "{rank}");
    let held = rank["unfreed_bytes"].as_u64().unwrap();
    assert!((96 * MB..=136 * MB).contains(&held), "{rank}");
    let paths = profile.call_paths(&["--event", "memory.unfreed", "--ranks", "1"]);
    assert_eq!(paths.value("main;set_up;take"), 4 * MB, "{paths}");
    assert!(paths.value("main;refine;take") >= held - 5 * MB, "{paths}");
    let text = profile.hpprof(&["report"]).stdout;
    assert!(text.contains("rank 1 died holding"), "{text}");
}

fn a_killed_process_reaches_merged_files_diff_and_exports() {
    let (scratch, program) = (Scratch::new(), Fixture::new("memory/outgrow.c").build());
    for (folder, megabytes) in [("small", "8"), ("large", "60")] {
        let options = ["-t", "-e", "MEMORY,IO,REALTIME", "-o", folder];
        scratch
            .hprun()
            .args(options)
            .arg(&program)
            .arg(megabytes)
            .run();
    }
    let hpprof = |words: &str| {
        scratch
            .hpprof()
            .args(words.split(' '))
            .run()
            .success()
            .stdout
    };
    hpprof("merge large -o merged");
    let report = |name| Profile::at(scratch.join(name)).json_report("--view memory");
    let (direct, merged) = (report("large"), report("merged"));
    assert_eq!(exact(&merged, "take"), [68 * MB, 64 * MB, 64 * MB]);
    assert_eq!(direct["ranks"], merged["ranks"]);
    let unexplained = merged["ranks"][0]["unexplained_bytes"].as_i64().unwrap();
    assert!(unexplained < 16 << 20, "{merged:#}");

    let diff = hpprof("diff --event memory --view flat --format csv small merged");
    let (before, after) = ((12 * MB).to_string(), (64 * MB).to_string());
    let is_right = |row: &str| ["take", &before, &after].iter().all(|it| row.contains(it));
    assert!(diff.lines().any(is_right), "{diff}");

    hpprof("export --format pprof -o heap.pb.gz merged");
    let mut pprof = scratch.command(require("go"));
    pprof.args("tool pprof -top -unit=MB -sample_index=MEMORY.allocated heap.pb.gz".split(' '));
    let top = pprof.run().success().stdout;
    let is_take = |row: &str| row.trim_start().starts_with("68MB") && row.ends_with(" take");
    assert!(top.lines().any(is_take), "{top}");

    hpprof("export --format perfetto -o trace merged");
    let mut python = scratch.command(python_tool("python"));
    python
        .arg(program_source("exports/read_perfetto.py"))
        .arg("trace");
    let counters = Folded::parse(&python.run().success().stdout);
    assert!(
        (64 * MB..66 * MB).contains(&counters.value("Allocated memory")),
        "{counters}"
    );
    assert!(counters.value("Resident memory") > MB, "{counters}");

    let page = hpprof("report --view memory --format html merged");
    assert!(page.contains("Memory over time") && page.contains("Memory by the function"));
    let windowed = scratch
        .hpprof()
        .args("report --view memory --to 1s merged".split(' '))
        .run();
    assert!(windowed.stderr.contains("whole run"), "{windowed}");
}

fn an_exec_frees_all_and_keeps_the_greater_peak() {
    let (scratch, program) = (Scratch::new(), Fixture::new("memory/outgrow.c").build());
    let code = "import os, sys\nkept = bytes(100 << 20)\nos.execv(sys.argv[1], sys.argv[1:])";
    let mut hprun = scratch.hprun();
    hprun
        .args(["-e", "MEMORY"])
        .arg(require("/usr/bin/python3"));
    hprun.args(["-S", "-c", code]).arg(program).run();
    let report = scratch.profile().json_report("--view memory");
    assert_eq!(exact(&report, "take"), [8 * MB, 0, 4 * MB]);
    let total = |key: &str| report["memory"][key].as_u64().unwrap();
    assert!(
        total("peak_bytes") >= 100 * MB && total("unfreed_bytes") < 6 * MB,
        "{report:#}"
    );
}
