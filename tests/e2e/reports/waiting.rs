//! What counts as I/O and as waiting, and which library has the time.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::made_up::{read, serial};
use super::programs::measure_two_ranks;
use super::{Rows, assert_has, assert_near, hpprof, json, measure, number};
use crate::support::*;

tests![
    open_mpi_io_is_io,
    mpich_io_is_io,
    parallel_hdf5_is_io,
    stripped_openblas_spins,
    numpys_own_openblas_spins,
    tbb_spins,
    a_stripped_gpu_runtime_waits,
    waits_are_known_by_name,
    time_is_shared_among_libraries,
    mpi_callers_are_followed_past_wrappers,
];

fn shares(scratch: &Scratch, arguments: &str) -> Value {
    json(hpprof(scratch, &format!("report -f json {arguments}")))["summary"]["shares"].take()
}

fn open_mpi_io_is_io() {
    check_checkpoints(Mpi::Open, Mpi::Open.fixture("waiting/checkpoint.c"));
}

fn mpich_io_is_io() {
    check_checkpoints(Mpi::Mpich, Mpi::Mpich.fixture("waiting/checkpoint.c"));
}

fn parallel_hdf5_is_io() {
    require("h5pcc.openmpi");
    let flags = ["-DHDF5", "-I/usr/include/hdf5/openmpi", "-lhdf5_openmpi"];
    let fixture = Mpi::Open.fixture("waiting/checkpoint.c").flags(flags);
    check_checkpoints(Mpi::Open, fixture);
}

fn check_checkpoints(mpi: Mpi, fixture: Fixture) {
    let scratch = measure_two_ranks(mpi, fixture);
    let shares = shares(&scratch, "--under checkpoint run");
    assert_eq!(shares["mpi"], 0.0);
    assert_near(&shares["io"], 100.0, 5.0);
    let calls = hpprof(&scratch, "report -v mpi run").stdout;
    assert_has(&calls, &["MPI_File_write_at", "counts as I/O"]);
}

fn stripped_openblas_spins() {
    check_openblas(&require("/usr/bin/python3"));
}

fn numpys_own_openblas_spins() {
    check_openblas(&python_tool("python"));
}

fn check_openblas(python: &Path) {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        skip("OpenBLAS starts no thread on one CPU");
    }
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.env("OPENBLAS_NUM_THREADS", "2");
    // A thread that yields gets little of a busy CPU, and then waits for it at the same place.
    hprun.args(["-e", "REALTIME@f1000", "-o", "run"]);
    let script = program_source("waiting/blas.py");
    hprun.arg(python).arg(script).run().success();
    check_second_thread_spins(&scratch, 50.0);
}

#[track_caller]
fn check_second_thread_spins(scratch: &Scratch, least_percent: f64) {
    let of_thread = |thread| shares(scratch, &format!("-e on-cpu --threads {thread} run"));
    let (first, second) = (of_thread(0), of_thread(1));
    assert!(number(&first["computing"]) > 40.0, "{first}");
    let (waiting, computing) = (&second["other_waiting"], &second["computing"]);
    let placed = number(waiting) + number(computing);
    assert!(100.0 * number(waiting) > least_percent * placed, "{second}");
}

fn tbb_spins() {
    if !Path::new("/usr/include/tbb").exists() {
        skip("TBB is not installed");
    }
    let program = Fixture::new("waiting/tasks.cpp").flag("-ltbb").build();
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.args(["-e", "REALTIME@f2000", "-o", "run"]);
    hprun.arg(program).run().success();
    check_second_thread_spins(&scratch, 50.0);
}

fn host_and_device() -> PathBuf {
    let device = Fixture::new("waiting/device.c").shared_library().flag("-s");
    Fixture::new("waiting/host.c").flag(device.build()).build()
}

fn a_stripped_gpu_runtime_waits() {
    let scratch = measure(host_and_device());
    hpprof(&scratch, "merge run").success();
    for input in ["run", "run.hpprof"] {
        let waiting = |caller| shares(&scratch, &format!("--under ^{caller}$ {input}"));
        assert_eq!(waiting("await_cuda")["other_waiting"], 100.0);
        assert_eq!(waiting("await_hip")["other_waiting"], 100.0);
        assert_eq!(waiting("launch")["other_waiting"], 0.0);
        assert_near(&waiting("copy")["other_waiting"], 100.0, 50.0);
    }
}

fn waits_are_known_by_name() {
    let scratch = serial(&[
        ("main;tMPI_Waitall;tMPI_Event_wait", &[400]),
        ("main;mkl_lapack_dgetrf;mkl_serv_thread_yield", &[50]),
        ("blas_thread_server", &[20]),
        ("blas_thread_server;dgemm_kernel", &[230]),
        ("main;tMPI_Waitall;copy", &[200]),
        ("main;PMPI_File_write_all;PMPI_Allreduce", &[70]),
        ("main;PMPI_Barrier;sched_yield", &[30]),
    ]);
    let shares = shares(&scratch, "run");
    let found = ["other_waiting", "computing", "io", "mpi"].map(|key| &shares[key]);
    assert_eq!(json!(found), json!([47.0, 43.0, 7.0, 3.0]));
}

fn time_is_shared_among_libraries() {
    let scratch = measure(host_and_device());
    let report = json(hpprof(&scratch, "report -v modules -f json run"));
    let rows = Rows(report["rows"].as_array().unwrap().clone());
    assert_eq!(rows.names()[..2], ["libdevice.so", "host"]);
    let (device, host) = (rows.named("libdevice.so"), rows.named("host"));
    assert_near(&device["total"], 0.4, 0.05);
    assert_near(&device["waiting"], 0.27, 0.06);
    assert_near(&host["total"], 0.1, 0.03);
    assert_near(&host["inclusive"], 0.5, 0.05);
    assert_eq!(host["top_function"], "main");
    let sum = rows.0.iter().map(|row| number(&row["total"])).sum();
    assert_near(&report["summary"]["total"], sum, 1e-6);

    let chosen = hpprof(&scratch, "report -v modules --module device -f json run");
    assert_eq!(Rows::of(chosen).names(), ["libdevice.so"]);
    let page = hpprof(&scratch, "report -f html run").success().stdout;
    assert_has(&page, &["<h2>Libraries", ">libdevice.so</td>"]);
}

fn mpi_callers_are_followed_past_wrappers() {
    let scratch = serial(&[
        ("main;solve;sum;reduce;PMPI_Allreduce", &[300]),
        ("main;check;sum;reduce;PMPI_Allreduce", &[100]),
    ]);
    let callers = |options| {
        let rows = Rows::of(read(
            &scratch,
            &format!("report -v mpi -f json {options} run"),
        ));
        let sites = rows.0[1..].iter();
        let sites = sites.map(|row| json!([row["depth"], row["caller"], row["total"]]));
        sites.collect::<Value>()
    };
    assert_eq!(callers("--depth 1"), json!([]));
    assert_eq!(callers(""), json!([[1, "reduce", 0.4]]));
    let expected = json!([
        [1, "reduce", 0.4],
        [2, "sum", 0.4],
        [3, "solve", 0.3],
        [3, "check", 0.1]
    ]);
    assert_eq!(callers("--depth 4"), expected);
    assert_eq!(callers("--depth 99").as_array().unwrap().len(), 6);
}
