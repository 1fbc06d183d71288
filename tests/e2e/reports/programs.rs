//! The questions that people ask, on compiled programs.

use serde_json::{Value, json};

use super::{Rows, assert_has, assert_near, hpprof, json, line_of, measure, number};
use crate::support::*;

tests![
    gcc_code_shows_its_loops_and_lines,
    clang_code_shows_its_loops_and_lines,
    cpp_library_code_is_charged_to_its_caller,
    rust_library_code_is_charged_to_its_caller,
    libgomp_regions_are_under_their_openers,
    libomp_regions_are_under_their_openers,
    a_shared_out_loop_holds_its_inner_loop,
    open_mpi_calls_have_their_lines,
    mpich_calls_have_their_lines,
    fortran_calls_mpi_by_the_same_names,
    a_run_with_no_samples_says_so,
];

fn gcc_code_shows_its_loops_and_lines() {
    check_grid("g++");
}

fn clang_code_shows_its_loops_and_lines() {
    check_grid("clang++");
}

fn check_grid(compiler: &str) {
    let line = |mark| line_of("reports/grid.cpp", mark);
    let scratch = measure(Fixture::new("reports/grid.cpp").compiler(compiler).build());

    let tree = Rows::of(hpprof(&scratch, "report -v top-down -f json run"));
    let path = tree.path_to(|row| row["function"] == "mix" && row["kind"] == "loop");
    let steps: Vec<Value> = path
        .iter()
        .map(|row| json!([row["function"], row["inlined"], row["kind"]]))
        .collect();
    let relax = "Grid<...>::relax";
    let expected = json!([
        ["main", false, "function"],
        [relax, false, "function"],
        [relax, false, "loop"],
        ["mix", true, "function"],
        ["mix", false, "loop"]
    ]);
    assert_eq!(json!(steps), expected);
    assert_eq!(
        json!([path[2]["line"], path[2]["last_line"], path[4]["line"]]),
        json!([line("outer loop"), line("inlined call"), line("inner loop")])
    );
    assert_near(&path[4]["total_percent"], 74.0, 8.0);
    assert_has(
        &hpprof(&scratch, "report run").stdout,
        &[
            "mix [inlined]",
            &format!("loop at grid.cpp:{}", line("inner loop")),
        ],
    );
    assert_has(
        &hpprof(&scratch, "report --full-names run").stdout,
        &["Grid<std::map<", "relax(double, long)"],
    );
    assert_eq!(
        Rows::of(hpprof(&scratch, "report -v flat -f json --no-inline run")).names()[0],
        relax
    );

    let lines = Rows::of(hpprof(
        &scratch,
        "report -v lines -f json --function mix run",
    ));
    let hottest = number(&lines.0[0]["line"]) as usize;
    assert!(
        [line("inner loop"), line("hot line")].contains(&hottest),
        "{lines:?}"
    );
    assert_has(
        lines.0[0]["code"].as_str().unwrap(),
        &[if hottest == line("hot line") {
            "hot line"
        } else {
            "inner loop"
        }],
    );

    let source = Rows::of(hpprof(&scratch, "annotate relax -f json run"));
    assert_near(
        &source.with("line", line("inlined call"))["total_percent"],
        74.0,
        8.0,
    );
    assert_has(
        &hpprof(&scratch, "annotate run descend").stderr,
        &["hpprof annotate descend run"],
    );
    assert_has(
        &hpprof(&scratch, "annotate _Z7descendi run").stdout,
        &["recursive call"],
    );
    let source = Rows::of(hpprof(&scratch, "annotate descend -f json run"));
    assert_near(
        &source.with("line", line("recursive call"))["total_percent"],
        25.0,
        8.0,
    );
    let code = Rows::of(hpprof(
        &scratch,
        "annotate relax --instructions -f json run",
    ));
    let innermost = code
        .0
        .iter()
        .filter(|row| row["loop_depth"] == 2)
        .map(|row| number(&row["self_percent"]));
    assert_near(&json!(innermost.sum::<f64>()), 74.0, 8.0);
}

fn cpp_library_code_is_charged_to_its_caller() {
    check_sorting("reports/sorting.cpp");
}

fn rust_library_code_is_charged_to_its_caller() {
    check_sorting("reports/sorting.rs");
}

fn check_sorting(source: &str) {
    let scratch = measure(Fixture::new(source).build());
    let hottest_line = |options| {
        let command = format!("report -v lines -f json {options} run");
        Rows::of(hpprof(&scratch, &command)).0.swap_remove(0)
    };
    let sort = hottest_line("");
    assert_eq!(sort["line"], line_of(source, "the sort"));
    assert_near(&sort["self_percent"], 100.0, 20.0);
    assert_ne!(hottest_line("--internals")["file"], sort["file"]);

    let threads = Rows::of(hpprof(&scratch, "report -v threads -f json run"));
    let worst = threads.with("kind", "function");
    assert!(
        worst["name"].as_str().unwrap().ends_with("order"),
        "{worst}"
    );

    let tree = Rows::of(hpprof(&scratch, "report -v top-down -f json run"));
    assert!(tree.names()[0].ends_with("work"), "{:?}", tree.names());
    let functions = Rows::of(hpprof(&scratch, "report -v flat -f json run"));
    let function = functions.0[0]["name"].as_str().unwrap();
    assert_eq!(functions.0[0]["inlined"], false, "{function}");
    let annotated = scratch
        .hpprof()
        .args(["annotate", "-f", "json", function, "run"])
        .run();
    assert!(Rows::of(annotated).0[0]["line"].is_number());
}

fn libgomp_regions_are_under_their_openers() {
    check_regions(Fixture::new("reports/regions.c"));
}

fn libomp_regions_are_under_their_openers() {
    check_regions(Fixture::new("reports/regions.c").compiler("clang"));
}

fn check_regions(fixture: Fixture) {
    let scratch = measure(fixture.flag("-fopenmp").build());
    let region = format!(
        "sweep [OpenMP region at line {}]",
        line_of("reports/regions.c", "the sweep")
    );
    // By self time, since the scheduler decides how long a thread spins in the closing barrier.
    let tree = Rows::of(hpprof(
        &scratch,
        "report -v top-down -f json --no-loops run",
    ));
    let paths = [0.3, 0.1].map(|seconds| {
        tree.path_to(|row| row["name"] == *region && (number(&row["self"]) - seconds).abs() < 0.09)
    });
    let names = paths.map(|path| {
        path.iter()
            .map(|row| row["name"].clone())
            .collect::<Vec<_>>()
    });
    assert_eq!(
        json!(names),
        json!([
            ["main", "fine", "sweep", region],
            ["main", "coarse", "sweep", region]
        ])
    );
    assert_eq!(
        tree.path_to(|row| row["name"] == "alone")[0]["name"],
        "main"
    );

    let threads = Rows::of(hpprof(&scratch, "report -v threads -f json run"));
    let worst = threads.with("kind", "function");
    assert_eq!(
        json!([worst["name"], worst["max_thread"], worst["min_thread"]]),
        json!(["alone", 1, 0])
    );
    assert_near(&worst["saving"], 0.1, 0.02);
    assert_near(&threads.with("kind", "region")["saving"], 0.1, 0.02);
    // Spinning takes as much CPU time as the machine has to spare.
    assert!(number(&threads.named("[OpenMP waiting]")["max"]) > 0.0);
    assert_near(&threads.named("computing")["mean"], 0.3, 0.04);

    // A filter takes the names that only the views have.
    let has_waiting = |filter| {
        let options = [
            "-v",
            "flat",
            "-f",
            "json",
            filter,
            "[OpenMP waiting]",
            "run",
        ];
        let rows = Rows::of(scratch.hpprof().arg("report").args(options).run());
        ["[OpenMP waiting]", "alone"].map(|name| rows.names().contains(&name))
    };
    assert_eq!(has_waiting("--under"), [true, false]);
    assert_eq!(has_waiting("--exclude"), [false, true]);
}

fn a_shared_out_loop_holds_its_inner_loop() {
    let line = |mark| line_of("reports/nested.f90", mark);
    let scratch = measure(Fixture::new("reports/nested.f90").flag("-fopenmp").build());
    let tree = Rows::of(hpprof(&scratch, "report -v top-down -f json run"));
    let path = tree.path_to(|row| row["kind"] == "loop" && row["line"] == line("inner loop"));
    let outer = path[path.len() - 2];
    assert_eq!(outer["kind"], "loop");
    assert!((line("!$omp")..line("inner loop")).contains(&(number(&outer["line"]) as usize)));
}

fn open_mpi_calls_have_their_lines() {
    check_lagging(Mpi::Open);
}

fn mpich_calls_have_their_lines() {
    check_lagging(Mpi::Mpich);
}

pub fn measure_two_ranks(mpi: Mpi, fixture: Fixture) -> Scratch {
    let scratch = Scratch::new();
    let mut job = mpi.mpiexec(&scratch);
    job.args(["-n", "2"])
        .arg(hprun_path())
        .args(["-e", "CPUTIME@f1000", "-o", "run"]);
    job.arg(fixture.build()).run().success();
    scratch
}

#[track_caller]
fn check_barrier(scratch: &Scratch, source: &str, caller: &str) {
    let calls = Rows::of(hpprof(
        scratch,
        "report -v mpi -f json --function MPI_Barrier run",
    ));
    let rows: Vec<_> = calls
        .0
        .iter()
        .map(|row| json!([row["function"], row["caller"], row["line"]]))
        .collect();
    assert_eq!(
        json!(rows),
        json!([
            ["MPI_Barrier", null, null],
            ["MPI_Barrier", caller, line_of(source, "the barrier")]
        ])
    );
}

fn check_lagging(mpi: Mpi) {
    let scratch = measure_two_ranks(mpi, mpi.fixture("reports/lagging.c"));
    check_barrier(&scratch, "reports/lagging.c", "meet");
    let below = |options| {
        Rows::of(hpprof(
            &scratch,
            &format!("report -v top-down -f json --no-loops --function MPI_Barrier {options} run"),
        ))
    };
    assert_eq!(below("").names(), ["main", "meet", "MPI_Barrier"]);
    assert_ne!(below("--internals").names().last(), Some(&"MPI_Barrier"));

    let ranks = Rows::of(hpprof(&scratch, "report -v ranks -f json run"));
    let worst = ranks.with("kind", "function");
    assert_eq!(
        json!([
            worst["name"],
            worst["max_rank"],
            ranks.named("MPI_Barrier")["max_rank"]
        ]),
        json!(["work", 1, 0])
    );
    assert_near(&worst["saving"], 0.15, 0.03);
    let in_mpi = &json(hpprof(&scratch, "report -v mpi -f json run"));
    assert_eq!(in_mpi["mpi_percent"], in_mpi["summary"]["shares"]["mpi"]);
}

fn fortran_calls_mpi_by_the_same_names() {
    let fixture = Fixture::new("reports/lagging.f90").compiler("mpifort.openmpi");
    check_barrier(
        &measure_two_ranks(Mpi::Open, fixture),
        "reports/lagging.f90",
        "lagging",
    );
}

fn a_run_with_no_samples_says_so() {
    let scratch = Scratch::new();
    scratch
        .hprun()
        .args(["-ds", "-o", "run", "true"])
        .run()
        .success();
    assert_has(
        &hpprof(&scratch, "report run").success().stdout,
        &["no samples"],
    );
    assert!(
        Rows::of(hpprof(&scratch, "report -f json run"))
            .0
            .is_empty()
    );
}
