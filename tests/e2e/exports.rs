//! Each export, read back by its own reader and compared with `hpprof report`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::mpi::job_on_two_nodes;
use crate::support::*;

tests![
    perfetto_shows_idle_time_as_a_gap,
    perfetto_holds_exactly_the_measured_ranks,
    perfetto_marks_waits_and_counts_events,
    a_timeline_with_no_trace_says_so,
    pprof_has_every_event_and_labels,
    callgrind_counts_recursion_once,
    speedscope_fits_its_schema,
    firefox_has_the_same_times_and_gaps,
    the_database_follows_its_format_document,
    hatchet_reads_the_database,
    openmp_workers_continue_their_openers_in_every_format,
    an_empty_profile_exports_in_every_format,
    exports_overwrite_no_data,
];

const TRACED: &[&str] = &["-t", "-e", "CPUTIME@f1000", "-e", "page-faults@20"];
const HOT_FUNCTIONS: [&str; 4] = ["inlined", "recurse", "after_café", "worker"];
/// The program sleeps for longer.
const GAP_NS: u64 = 450_000_000;

/// Two ranks of `shapes.c`.
struct Measured {
    scratch: Scratch,
    profile: Profile,
}

/// What `hpprof report` says, in nanoseconds or events.
struct Report(Value);

impl Report {
    fn of(profile: &Profile, options: &[&str]) -> Self {
        let arguments = [&["report", "--view=flat", "--format=json"], options].concat();
        let report = Self(serde_json::from_str(&profile.hpprof(&arguments).stdout).unwrap());
        assert!(report.total() > 0);
        report
    }

    fn amount(&self, value: &Value) -> u64 {
        let scale = if self.0["summary"]["unit"] == "seconds" {
            1e9
        } else {
            1.0
        };
        (value.as_f64().unwrap() * scale).round() as u64
    }

    fn total(&self) -> u64 {
        self.amount(&self.0["summary"]["total"])
    }

    fn column(&self, function: &str, column: &str) -> u64 {
        let mut rows = self.0["rows"].as_array().unwrap().iter();
        self.amount(&rows.find(|row| row["name"] == function).unwrap()[column])
    }

    #[track_caller]
    fn assert_equals(&self, read: &Folded) {
        assert_eq!(busy(read), self.total(), "{read}");
        for function in HOT_FUNCTIONS {
            assert_eq!(
                read.self_value(function),
                self.column(function, "self"),
                "{function} in\n{read}"
            );
        }
        assert_eq!(
            read.value("main;before;inlined"),
            self.column("inlined", "total")
        );
    }
}

impl Measured {
    fn with(options: &[&str]) -> Self {
        let scratch = Scratch::new();
        let mut job = Mpi::Mpich.mpiexec(&scratch);
        job.args(["-n", "2"]).arg(hprun_path()).args(options);
        job.arg(Fixture::new("exports/shapes.c").build())
            .run()
            .success();
        let profile = scratch.profile();
        Self { scratch, profile }
    }

    fn report(&self, options: &[&str]) -> Report {
        Report::of(&self.profile, options)
    }

    fn export(&self, format: &str, options: &[&str]) -> PathBuf {
        let path = self.scratch.join(format);
        let arguments = ["export", "--format", format, "-o", path.to_str().unwrap()];
        self.profile.hpprof(&[&arguments, options].concat());
        path
    }
}

/// Runs `read_NAME.py`.
#[track_caller]
fn read(name: &str, arguments: &[PathBuf]) -> Folded {
    let mut python = Command::new(python_tool("python"));
    python.arg(program_source(&format!("exports/read_{name}.py")));
    Folded::parse(&python.args(arguments).run().success().stdout)
}

fn speedscope_schema() -> PathBuf {
    npm_package("speedscope", "speedscope").join("dist/release/file-format-schema.json")
}

fn busy(read: &Folded) -> u64 {
    read.total() - read.value("[gap]") - read.value("[counter]")
}

#[track_caller]
fn assert_one_gap_in_each_rank(read: &Folded) {
    let gaps = read
        .stacks
        .iter()
        .filter(|(frames, length)| frames.last().unwrap() == "[gap]" && *length > GAP_NS);
    assert!(gaps.count() >= 2, "{read}");
}

fn perfetto_shows_idle_time_as_a_gap() {
    let job = Measured::with(TRACED);
    let timeline = read("perfetto", &[job.export("perfetto", &[])]);
    job.report(&[]).assert_equals(&timeline);
    assert_one_gap_in_each_rank(&timeline);

    let window = ["--from", "50ms", "--to", "10s"];
    let timeline = read("perfetto", &[job.export("perfetto", &window)]);
    assert_eq!(busy(&timeline), job.report(&window).total());
}

fn perfetto_holds_exactly_the_measured_ranks() {
    let scratch = Scratch::new();
    let mut job = job_on_two_nodes(Mpi::Mpich, &scratch, 8);
    job.args(["-t", "--ranks", "0,5"])
        .arg(scratch.script("wrapper.sh", "\"$@\"; true"));
    job.arg(Mpi::Mpich.fixture("mpi/ranks.c").build())
        .run()
        .success();
    let job = Measured {
        profile: scratch.profile(),
        scratch,
    };
    let timeline = read("perfetto", &[job.export("perfetto", &[])]);

    let mut processes: Vec<&str> = timeline
        .stacks
        .iter()
        .map(|(frames, _)| frames[0].as_str())
        .collect();
    let is_wrapper =
        |name: &str| name.starts_with("rank 0, pid") || name.starts_with("rank 5, pid");
    processes.retain(|name| !is_wrapper(name));
    processes.sort();
    processes.dedup();
    assert_eq!(
        processes,
        ["rank 0: ranks on nodea", "rank 5: ranks on nodeb"]
    );
    assert!(
        timeline.value("rank 0: ranks on nodea;rank_0") > 0,
        "{timeline}"
    );
    assert!(
        timeline.value("rank 5: ranks on nodeb;later_rank") > 0,
        "{timeline}"
    );
    assert_eq!(busy(&timeline), job.report(&[]).total());
}

fn perfetto_marks_waits_and_counts_events() {
    let job = Measured::with(&["-t", "-e", "REALTIME", "-e", "page-faults@20"]);
    let timeline = read("perfetto", &[job.export("perfetto", &[])]);
    assert_eq!(busy(&timeline), job.report(&[]).total());
    assert_eq!(
        timeline.value("[off CPU]"),
        job.report(&["--event=off-cpu"]).total()
    );

    let faults = ["--event=page-faults"];
    let timeline = read("perfetto", &[job.export("perfetto", &faults)]);
    assert_eq!(timeline.value("[counter]"), job.report(&faults).total());
    assert!(timeline.value("main;touch") > 0, "{timeline}");
}

fn a_timeline_with_no_trace_says_so() {
    let job = Measured::with(&["-e", "CPUTIME@f1000"]);
    let timeline = read("perfetto", &[job.export("perfetto", &[])]);
    job.report(&[]).assert_equals(&timeline);
    assert!(
        timeline
            .stacks
            .iter()
            .all(|(frames, _)| frames[0].contains("no trace")),
        "{timeline}"
    );
    let said = job.profile.hpprof(&["export", "--format=firefox"]).stderr;
    assert!(said.contains("hprun -t"), "{said}");
}

fn pprof_has_every_event_and_labels() {
    let job = Measured::with(TRACED);
    let file = job.export("pprof", &[]);
    let pprof = |options: &[&str]| {
        let mut go = job.scratch.command(require("go"));
        go.args(["tool", "pprof", "-top", "-nodefraction=0"])
            .args(options)
            .arg(&file);
        go.run().success().stdout
    };
    // A row is: flat flat% sum% cum cum% name.
    let rows = |text: &str| -> Vec<(String, u64, u64)> {
        let number = |word: &str| word.trim_end_matches("ns").parse().ok();
        let row = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            Some((
                words.get(5)?.to_string(),
                number(words[0])?,
                number(words[3])?,
            ))
        };
        text.lines().filter_map(row).collect()
    };
    let total = |options: &[&str]| rows(&pprof(options)).iter().map(|row| row.1).sum::<u64>();

    let (report, top) = (job.report(&[]), pprof(&["-unit=ns"]));
    for function in HOT_FUNCTIONS {
        let expected = (
            function.to_owned(),
            report.column(function, "self"),
            report.column(function, "total"),
        );
        assert!(rows(&top).contains(&expected), "{expected:?} in\n{top}");
    }
    assert!(
        top.contains("inlined (inline)") && top.contains("File: shapes"),
        "{top}"
    );
    assert_eq!(total(&["-unit=ns"]), report.total());
    assert_eq!(
        total(&["-unit=ns", "-tagfocus=rank=0"]),
        job.report(&["--ranks=0"]).total()
    );
    assert_eq!(
        total(&["-unit=ns", "-tagfocus=thread=1"]),
        job.report(&["--threads=1"]).total()
    );
    assert_eq!(
        total(&["-sample_index=page-faults"]),
        job.report(&["--event=page-faults"]).total()
    );
    assert!(pprof(&["-lines"]).contains("shapes.c:"));
}

fn callgrind_counts_recursion_once() {
    let job = Measured::with(TRACED);
    let (file, report) = (job.export("callgrind", &[]), job.report(&[]));
    for (inclusive, column) in [("--inclusive=no", "self"), ("--inclusive=yes", "total")] {
        let mut annotate = job.scratch.command(require("callgrind_annotate"));
        annotate.args([inclusive, "--threshold=100", "--auto=no", "--show=CPUTIME"]);
        let outcome = annotate.arg(&file).run().success();
        assert_eq!(outcome.stderr, "");
        let value = |line: &str| {
            line.split_whitespace()
                .next()?
                .replace(',', "")
                .parse::<u64>()
                .ok()
        };
        let sum = |name: &str| {
            outcome
                .stdout
                .lines()
                .filter(|line| line.contains(name))
                .filter_map(value)
                .sum::<u64>()
        };
        assert_eq!(sum("PROGRAM TOTALS"), report.total(), "{outcome}");
        if column == "self" {
            assert_eq!(sum(":"), report.total(), "{outcome}");
        }
        for function in HOT_FUNCTIONS {
            assert_eq!(
                sum(&format!("shapes.c:{function} ")),
                report.column(function, column),
                "{function}: {outcome}"
            );
        }
    }
}

fn speedscope_fits_its_schema() {
    let job = Measured::with(TRACED);
    let export = |options| {
        read(
            "speedscope",
            &[job.export("speedscope", options), speedscope_schema()],
        )
    };
    let timeline = export(&[]);
    job.report(&[]).assert_equals(&timeline);
    assert_one_gap_in_each_rank(&timeline);
    job.report(&[]).assert_equals(&export(&["--per=job"]));
    let faults = &["--event=page-faults", "--ranks=1"];
    assert_eq!(export(faults).total(), job.report(faults).total());
}

fn firefox_has_the_same_times_and_gaps() {
    let job = Measured::with(TRACED);
    let (timeline, report) = (
        read("firefox", &[job.export("firefox", &[])]),
        job.report(&[]),
    );
    assert!(
        busy(&timeline).abs_diff(report.total()) <= 500_000,
        "{timeline}"
    );
    // Rounding moves less than a millisecond at each change of function.
    let error = timeline
        .value("main;before;inlined")
        .abs_diff(report.column("inlined", "total"));
    assert!(error < 10_000_000, "{timeline}");
    assert_one_gap_in_each_rank(&timeline);
    let faults = ["--event=page-faults"];
    assert_eq!(
        busy(&read("firefox", &[job.export("firefox", &faults)])),
        job.report(&faults).total()
    );
}

fn the_database_follows_its_format_document() {
    let job = Measured::with(TRACED);
    let (database, report) = (
        read("database", &[job.export("hpctoolkit", &[])]),
        job.report(&[]),
    );
    assert_eq!(database.value("CPUTIME (sec)"), report.total());
    assert_eq!(
        database.value("page-faults"),
        job.report(&["--event=page-faults"]).total()
    );
    assert_eq!(
        database.value("trace") - database.value("[gap]"),
        report.total()
    );
    assert_one_gap_in_each_rank(&database);
    let inlined = "CPUTIME (sec);before;line shapes.c [copied];inlined [inlined]";
    assert_eq!(database.value(inlined), report.column("inlined", "total"));
    assert!(
        database.value(&format!(
            "{inlined};loop shapes.c [copied];line shapes.c [copied]"
        )) > 0,
        "{database}"
    );
}

fn hatchet_reads_the_database() {
    let job = Measured::with(TRACED);
    let (frame, report) = (
        read("hatchet", &[job.export("hpctoolkit", &[])]),
        job.report(&[]),
    );
    assert_eq!(frame.value("summary"), report.total());
    assert_eq!(
        frame.value("summary;main;before;inlined"),
        report.column("inlined", "total")
    );
    assert_eq!(frame.value("threads"), report.total());
    assert_eq!(
        frame.value("rank 1;thread 1"),
        job.report(&["--ranks=1", "--threads=1"]).total()
    );
}

/// `predict` and `correct` open one region, so the worker's time is divided between them.
fn openmp_workers_continue_their_openers_in_every_format() {
    let job = Measured {
        scratch: Scratch::new(),
        profile: Profile::at(program_source("released/version-1/traced")),
    };
    let search = format!(
        "--search-path={}",
        program_source("released/version-1").display()
    );
    let report = job.report(&[&search]);
    let export = |format| job.export(format, &[&search]);
    let summed = job.export("speedscope", &[&search, "--per=job"]);
    let speedscope = read("speedscope", &[summed, speedscope_schema()]);
    let database = read("database", &[export("hpctoolkit")]);
    let folded = job.profile.call_paths(&[&search]);
    let mut go = job.scratch.command(require("go"));
    let pprof = go
        .args(["tool", "pprof", "-top", "-unit=ns"])
        .arg(export("pprof"))
        .run()
        .success();
    for opener in ["predict", "correct"] {
        let (total, path) = (
            report.column(opener, "total"),
            format!("main;{opener};relax"),
        );
        assert_eq!(speedscope.value(&path), total, "{speedscope}");
        assert!(
            database
                .value(&format!("CPUTIME (sec);{path}"))
                .abs_diff(total)
                < 10,
            "{database}"
        );
        assert!(folded.value(&path).abs_diff(total / 1000) < 3, "{folded}");
        let row = pprof.stdout.lines().find(|row| row.ends_with(opener));
        assert!(row.unwrap().contains(&format!(" {total}ns")), "{pprof}");
    }

    let worker = job
        .report(&[&search, "--threads=1"])
        .column("stencil", "total");
    let timeline = read("perfetto", &[export("perfetto")]);
    assert_eq!(
        timeline.value("main;[one of several callers];relax;stencil"),
        worker,
        "{timeline}"
    );
    let sampled = job.profile.folded_with(&[&search, "--threads=1"]);
    assert_eq!(sampled.value("main"), 0, "{sampled}");
}

fn an_empty_profile_exports_in_every_format() {
    let scratch = Scratch::new();
    scratch.hprun().args(["-t", "-ds", "true"]).run().success();
    let job = Measured {
        profile: scratch.profile(),
        scratch,
    };
    assert_eq!(read("perfetto", &[job.export("perfetto", &[])]).total(), 0);
    assert_eq!(read("firefox", &[job.export("firefox", &[])]).total(), 0);
    assert_eq!(
        read("database", &[job.export("hpctoolkit", &[])]).total(),
        0
    );
    assert_eq!(
        read(
            "speedscope",
            &[job.export("speedscope", &[]), speedscope_schema()]
        )
        .total(),
        0
    );
    for format in ["pprof", "callgrind"] {
        assert!(fs::metadata(job.export(format, &[])).unwrap().len() > 0);
    }
}

fn exports_overwrite_no_data() {
    let scratch = Scratch::new();
    scratch.hprun().args(["-o", "run", "true"]).run().success();
    scratch.hpprof().args(["merge", "run"]).run().success();
    let refusal = |format, output| {
        let arguments = ["export", "--format", format, "-o", output, "run.hpprof"];
        scratch.hpprof().args(arguments).run().exits_with(1).stderr
    };
    assert!(refusal("pprof", "run.hpprof").contains("would overwrite"));
    assert!(refusal("hpctoolkit", "run").contains("exists already"));
    assert!(refusal("hpctoolkit", "-").contains("is a directory"));
    fs::create_dir(scratch.join("empty")).unwrap();
    scratch
        .hpprof()
        .args(["export", "--format=hpctoolkit", "-o", "empty/", "run"])
        .run()
        .success();
    assert!(scratch.join("empty/meta.db").exists());
}
