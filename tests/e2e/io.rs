//! `hprun -e IO` and `hpprof report --view io`.

use std::fs;

use serde_json::Value;

use crate::storage::file_systems::{Kind, Mount};
use crate::support::*;

tests![
    each_file_is_exact_alone_and_beside_other_events,
    cpp_streams_and_fortran_units_are_exact,
    ranks_files_group_and_mpi_io_and_hdf5_are_seen,
    a_million_files_take_bounded_room_and_are_a_finding,
    tiny_requests_are_a_finding,
    one_rank_doing_all_is_a_finding,
    a_slow_file_system_explains_blocking,
];

#[track_caller]
fn row<'a>(report: &'a Value, ending: &str) -> &'a Value {
    let mut rows = report["rows"].as_array().unwrap().iter();
    let found = rows.find(|row| row["path"].as_str().unwrap().ends_with(ending));
    found.unwrap_or_else(|| panic!("no {ending} in {report:#}"))
}

#[track_caller]
fn numbers<const N: usize>(row: &Value, keys: [&str; N]) -> [u64; N] {
    keys.map(|key| row[key].as_u64().unwrap())
}

#[track_caller]
fn bytes(report: &Value, ending: &str) -> [u64; 2] {
    numbers(row(report, ending), ["read_bytes", "written_bytes"])
}

fn each_file_is_exact_alone_and_beside_other_events() {
    let program = Fixture::new("io/files.c").build();
    for events in ["io", "IO,REALTIME,MEMORY"] {
        let scratch = Scratch::new();
        let mut hprun = scratch.hprun();
        hprun
            .unprivileged()
            .args(["-e", events])
            .arg(&program)
            .run()
            .success();
        let profile = scratch.profile();
        let report = profile.json_report("--view io");
        for (ending, expected) in [
            ("/posix", [101_600, 101_000]),
            ("/copy", [0, 500]),
            ("/stdio", [10_000, 10_000]),
            ("[pipes]", [11, 28]),
            ("[sockets]", [0, 13]),
            ("/followed", [0, 31]),
            ("/folder/inner", [0, 32]),
            ("/missing", [0, 0]),
            ("/unflushed", [0, 4]),
        ] {
            assert_eq!(bytes(&report, ending), expected, "{ending} with {events}");
        }
        let posix = row(&report, "/posix");
        let calls = numbers(posix, ["calls", "reads", "opens", "stats", "syncs"]);
        assert_eq!(calls, [203, 3, 1, 2, 1], "{posix}");
        assert!(posix["total"].as_f64().unwrap() > 1e-5, "{posix}");
        assert_eq!(
            posix["path"],
            scratch
                .join("posix")
                .canonicalize()
                .unwrap()
                .to_str()
                .unwrap()
        );

        let paths = profile.call_paths(&["--event", "io.written"]);
        assert_eq!(paths.value("main;posix;header;put"), 1_000, "{paths}");
        assert_eq!(paths.value("main;posix;body;put"), 100_000, "{paths}");

        let unexplained = report["kernel"]["unexplained_written_bytes"]
            .as_u64()
            .unwrap();
        assert!(
            unexplained.abs_diff(1 << 20) < 100_000,
            "{}",
            report["kernel"]
        );
        let text = profile.hpprof(&["report", "--view", "io"]).stdout;
        assert!(text.contains("The kernel counted a further"), "{text}");

        let merged = scratch.join("merged");
        profile.hpprof(&["merge", "-o", merged.to_str().unwrap()]);
        assert_eq!(
            Profile::at(merged).json_report("--view io")["rows"],
            report["rows"]
        );
    }
}

fn cpp_streams_and_fortran_units_are_exact() {
    let scratch = Scratch::new();
    let programs = ["io/streams.cpp", "io/records.f90"].map(|it| Fixture::new(it).build());
    let mut hprun = scratch.hprun();
    hprun.args(["-e", "IO", "sh", "-c", "$0 && $1 && echo done >log"]);
    hprun.args(programs).run().success();
    let report = scratch.profile().json_report("--view io");
    assert_eq!(bytes(&report, "/streamed"), [100_001; 2]);
    assert_eq!(bytes(&report, "/records"), [0, 12_000]);
    assert_eq!(bytes(&report, "/log"), [0, 5]);
    let text = scratch.profile().hpprof(&["report", "--view", "io"]).stdout;
    assert!(text.contains("The kernel's counters agree"), "{text}");
}

fn ranks_files_group_and_mpi_io_and_hdf5_are_seen() {
    let scratch = Scratch::new();
    let program = Fixture::new("io/parallel.c").compiler(require("h5pcc.openmpi"));
    let mut job = Mpi::Open.mpiexec(&scratch);
    job.args(["-n", "2"])
        .arg(hprun_path())
        .args(["-e", "IO,MEMORY"]);
    job.arg(program.flag("-shlib").build()).run().success();
    let profile = scratch.profile();
    let report = profile.json_report("--view io");
    let size = fs::metadata(scratch.join("fields.h5")).unwrap().len();
    for (ending, written, ranks) in [
        ("/out.*", 10_000..=10_000, "0-1"),
        ("/shared", 1_600_000..=1_600_000, "0-1"),
        ("/fields.h5", 800_001..=size + 4096, "1"),
    ] {
        assert!(written.contains(&bytes(&report, ending)[1]), "{report:#}");
        assert_eq!(row(&report, ending)["ranks"], ranks);
    }
    assert_eq!(
        bytes(&profile.json_report("--view io --each"), "/out.0001"),
        [0, 5_000]
    );
    let lines = profile.json_report("--view io --call-lines");
    assert_eq!(row(&lines, "/shared")["caller"], "write_shared");
    assert_eq!(row(&lines, "/fields.h5")["caller"], "write_hdf5");
}

#[track_caller]
fn assert_only_finding(profile: &Profile, kind: &str, words: &[&str]) {
    let report = profile.json_report("");
    let findings = report["summary"]["findings"].as_array().unwrap().iter();
    let ours =
        Vec::from_iter(findings.filter(|it| it["kind"].as_str().unwrap().starts_with("io_")));
    assert!(
        ours.len() == 1 && ours[0]["kind"] == kind,
        "{:#}",
        report["summary"]
    );
    let text = ours[0]["text"].as_str().unwrap();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

fn with_habit(habit: &str) -> Scratch {
    let (scratch, program) = (Scratch::new(), Fixture::new("io/habits.c").build());
    scratch
        .hprun()
        .args(["-e", "IO"])
        .arg(program)
        .arg(habit)
        .run()
        .success();
    scratch
}

fn a_million_files_take_bounded_room_and_are_a_finding() {
    let scratch = with_habit("search");
    let profile = scratch.profile();
    let report = profile.json_report("--view io");
    let rows = report["rows"].as_array().unwrap().iter();
    assert_eq!(
        rows.map(|row| numbers(row, ["stats"])[0]).sum::<u64>(),
        1_000_000
    );
    assert_eq!(row(&report, "/part7.*")["stats"], 500_000);
    let files = fs::read_dir(profile.path()).unwrap();
    let room: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(room < 2 << 20, "{room}");
    assert_only_finding(&profile, "io_metadata", &["1,000,000", "search"]);
}

fn tiny_requests_are_a_finding() {
    let scratch = with_habit("tiny");
    assert_only_finding(
        &scratch.profile(),
        "io_small_requests",
        &["400,000", "8 B", "rewrite"],
    );
}

fn one_rank_doing_all_is_a_finding() {
    let (scratch, program) = (Scratch::new(), Fixture::new("io/habits.c").build());
    let mut job = Mpi::Mpich.mpiexec(&scratch);
    job.args(["-n", "4"]).arg(hprun_path()).args(["-e", "IO"]);
    job.arg(program).arg("funnel").run().success();
    assert_only_finding(&scratch.profile(), "io_one_rank", &["Rank 0", "rewrite"]);
}

fn a_slow_file_system_explains_blocking() {
    let (mount, program) = (Mount::new(Kind::Fuse), Fixture::new("io/habits.c").build());
    let mut hprun = mount.scratch.hprun();
    hprun
        .args(["-e", "IO", "-o"])
        .arg(mount.scratch.join("run"));
    hprun.arg(program).arg("few").current_dir(mount.path());
    hprun.run().success();
    let report = Profile::at(mount.scratch.join("run")).json_report("");
    let finding = &report["summary"]["findings"][0];
    assert_eq!(finding["kind"], "blocked", "{report:#}");
    assert!(finding["text"].as_str().unwrap().contains("--view io"));
    assert!(finding["saving_seconds"].as_f64() > Some(0.8), "{finding}");
}
