//! `hprun -e MPI` under the real MPIs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::status::{await_answer, started};
use crate::support::*;

inventory::submit!(Registration(|| {
    let mut trials = Vec::new();
    let mut add = |name: &str, test: fn(Mpi), mpis: &[Mpi]| {
        for &mpi in mpis {
            trials.push(trial(
                module_path!(),
                &format!("{name}::{mpi:?}"),
                move || test(mpi),
            ));
        }
    };
    let all = [Mpi::Open, Mpi::Mpich, Mpi::Intel];
    add(
        "every_family_is_counted_exactly",
        every_family_is_counted_exactly,
        &all,
    );
    add(
        "awkward_calls_behave_as_bare",
        awkward_calls_behave_as_bare,
        &all[..2],
    );
    add(
        "threads_may_call_at_once",
        threads_may_call_at_once,
        &all[..2],
    );
    add(
        "fortran_gets_its_own_lines",
        fortran_gets_its_own_lines,
        &all[..2],
    );
    trials
}));

tests![
    the_standard_abi_is_counted_exactly,
    mpi4py_is_counted,
    a_plug_in_is_counted_and_its_host_sees_no_mpi,
    another_tool_sees_what_it_would_alone,
    an_unknown_mpi_is_named_and_sampled,
    a_ring_is_a_certain_deadlock_and_survives_a_kill,
    different_collectives_are_a_certain_deadlock,
    a_slow_rank_is_no_deadlock,
    a_large_message_may_still_be_unpacked,
    a_callback_in_finalize_may_still_send,
    a_rank_that_is_held_in_the_kernel_may_have_a_message,
    many_calls_are_not_one_endless_call,
    waiting_in_a_collective_is_found_and_traced,
    small_messages_are_found_and_their_trace_is_bounded,
    the_page_shows_the_matrix_the_sizes_and_the_calls,
];

/// Calls or messages, and their bytes.
type Sums<K> = BTreeMap<K, (u64, u64)>;

/// Without optimisation, so that no two lines share a call.
fn build(mpi: Mpi, name: &str) -> PathBuf {
    mpi.fixture(&format!("mpi_calls/{name}.c"))
        .flags(["-O0", "-w"])
        .build()
}

fn job(mpi: Mpi, scratch: &Scratch, ranks: u32) -> Command {
    let mut job = mpi.mpiexec(scratch);
    job.env("OMPI_MCA_mpi_yield_when_idle", "1");
    job.args(["-n", &ranks.to_string()]).arg(hprun_path());
    job.args(["-e", "MPI", "-o", "out"]);
    job
}

fn pattern(scratch: &Scratch, ranks: u32, options: &[&str], name: &str) -> Command {
    let mut job = job(Mpi::Mpich, scratch, ranks);
    job.args(options)
        .arg(build(Mpi::Mpich, "patterns"))
        .arg(name);
    job
}

fn hpprof(scratch: &Scratch, words: &str) -> String {
    scratch
        .hpprof()
        .args(words.split(' '))
        .run()
        .success()
        .stdout
}

fn parsed(scratch: &Scratch, words: &str) -> Value {
    serde_json::from_str(&hpprof(scratch, words)).unwrap()
}

fn view(scratch: &Scratch, input: &str) -> Value {
    parsed(scratch, &format!("report --view mpi -f json {input}"))
}

fn number(row: &Value, key: &str) -> u64 {
    row[key]
        .as_u64()
        .unwrap_or_else(|| panic!("no {key} in {row}"))
}

fn own_row<'a>(view: &'a Value, function: &str) -> &'a Value {
    let mut rows = view["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["function"] == function && row["caller"].is_null());
    row.unwrap_or_else(|| panic!("no {function} in {view:#}"))
}

fn calls_and_bytes(view: &Value, function: &str) -> (u64, u64) {
    let row = own_row(view, function);
    (number(row, "calls"), number(row, "bytes"))
}

/// By function and line, without the start and the end of MPI.
fn counted_calls(view: &Value) -> Sums<(String, u64)> {
    let rows = view["rows"].as_array().unwrap().iter();
    let sites = rows.filter(|row| row["kind"] == "call_site" && !row["calls"].is_null());
    let sites = sites.map(|row| (row["function"].as_str().unwrap().to_owned(), row));
    let sites = sites.filter(|(name, _)| !name.starts_with("MPI_Init") && name != "MPI_Finalize");
    let entry = |(name, row)| {
        (
            (name, number(row, "line")),
            (number(row, "calls"), number(row, "bytes")),
        )
    };
    sites.map(entry).collect()
}

/// What the program wrote in its files `expected-RANK`, on the lines of one kind.
fn expected(scratch: &Scratch, ranks: &[u32], kind: &str) -> Sums<(String, u64)> {
    let mut sums = Sums::new();
    for rank in ranks {
        let text = fs::read_to_string(scratch.join(format!("expected-{rank}"))).unwrap();
        for line in text.lines().filter_map(|line| line.strip_prefix(kind)) {
            let words: Vec<&str> = line.split_whitespace().collect();
            let sum = sums
                .entry((words[0].to_owned(), words[1].parse().unwrap()))
                .or_default();
            *sum = (sum.0 + 1, sum.1 + words[2].parse::<u64>().unwrap());
        }
    }
    assert!(!sums.is_empty());
    sums
}

#[track_caller]
fn assert_same(found: Sums<(String, u64)>, expected: Sums<(String, u64)>) {
    let keys = found.keys().chain(expected.keys());
    let wrong = keys.filter(|key| found.get(key) != expected.get(key));
    let wrong: Vec<_> = wrong
        .map(|key| (key, found.get(key), expected.get(key)))
        .collect();
    assert!(wrong.is_empty(), "what, found, expected: {wrong:?}");
}

#[track_caller]
fn assert_as_expected(scratch: &Scratch, input: &str, ranks: &[u32]) {
    let view = view(scratch, input);
    assert_same(counted_calls(&view), expected(scratch, ranks, "call"));
    let pairs = view["peers"].as_array().unwrap().iter();
    let pair = |it: &Value| {
        (
            (it["from"].to_string(), number(it, "to")),
            (number(it, "messages"), number(it, "bytes")),
        )
    };
    assert_same(
        pairs.map(pair).collect(),
        expected(scratch, ranks, "message"),
    );
}

fn every_family_is_counted_exactly(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut job = job(mpi, &scratch, 2);
    // This plug-in makes MPI calls of its own.
    job.env("OMPI_MCA_io", "^ompio");
    // Intel's is installed in its user's home.
    if mpi != Mpi::Intel {
        job.unprivileged();
    }
    job.arg(build(mpi, "every_family")).run().success();
    assert_as_expected(&scratch, "out", &[0, 1]);
    assert_as_expected(&scratch, "--ranks 1 out", &[1]);
    hpprof(&scratch, "merge -o job.hpprof out");
    assert_as_expected(&scratch, "job.hpprof", &[0, 1]);

    let view = view(&scratch, "out");
    let send = own_row(&view, "MPI_Send");
    let sizes =
        ["messages_empty", "messages_to_16B", "messages_to_128B"].map(|key| number(send, key));
    assert_eq!((sizes, send["mean_bytes"].as_f64()), ([4, 4, 0], Some(6.0)));
    let csv = hpprof(&scratch, "report --view mpi -f csv out");
    let rows: Result<Vec<_>, _> = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .collect();
    assert_eq!(rows.unwrap().len(), view["rows"].as_array().unwrap().len());
}

fn the_standard_abi_is_counted_exactly() {
    let scratch = Scratch::new();
    let program = Mpi::Intel
        .fixture("mpi_calls/every_family.c")
        .flags(["-O0", "-w", "-mpi-abi"])
        .build();
    let libraries = scratch
        .command(require("readelf"))
        .arg("-d")
        .arg(&program)
        .run()
        .stdout;
    assert!(libraries.contains("libmpi_abi"), "{libraries}");
    job(Mpi::Intel, &scratch, 2).arg(program).run().success();
    assert_as_expected(&scratch, "out", &[0, 1]);
}

fn awkward_calls_behave_as_bare(mpi: Mpi) {
    let (scratch, program) = (Scratch::new(), build(mpi, "awkward"));
    let bare = mpi
        .mpiexec(&scratch)
        .args(["-n", "2"])
        .arg(&program)
        .run()
        .success();
    let counted = job(mpi, &scratch, 2).arg(program).run().success();
    assert!(bare.stdout.contains("calls failed"), "{bare}");
    assert_eq!(counted.stdout, bare.stdout);
    assert_as_expected(&scratch, "out", &[0, 1]);
}

fn threads_may_call_at_once(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut job = job(mpi, &scratch, 1);
    job.env("OMPI_MCA_hwloc_base_binding_policy", "none");
    job.arg(build(mpi, "threads")).run().success();
    assert_as_expected(&scratch, "out", &[0]);
}

fn fortran_gets_its_own_lines(mpi: Mpi) {
    let scratch = Scratch::new();
    let compiler = mpi
        .mpicc_path()
        .to_string_lossy()
        .replace("mpicc", "mpifort");
    let program = Fixture::new("mpi_calls/bindings.f90")
        .compiler(compiler)
        .build();
    job(mpi, &scratch, 1).arg(program).run().success();
    let source = fs::read_to_string(program_source("mpi_calls/bindings.f90")).unwrap();
    let calls = source
        .lines()
        .zip(1..)
        .filter(|(text, _)| text.to_lowercase().contains("call mpi_allreduce"));
    let expected = calls
        .zip(1..)
        .map(|((_, line), count)| (("MPI_Allreduce".to_owned(), line), (10, 40 * count)));
    assert_same(counted_calls(&view(&scratch, "out")), expected.collect());
}

fn mpi4py_is_counted() {
    let (scratch, python) = (Scratch::new(), require("/usr/bin/python3"));
    if !scratch
        .command(&python)
        .args(["-c", "import mpi4py"])
        .run()
        .status
        .success()
    {
        skip("mpi4py is not installed");
    }
    let script = "from mpi4py.MPI import COMM_WORLD as world\n\
        for _ in range(7): world.Send(bytes(24), 1) if world.rank == 0 else world.Recv(bytearray(99))";
    job(Mpi::Open, &scratch, 2)
        .arg(python)
        .args(["-c", script])
        .run()
        .success();
    let view = view(&scratch, "out");
    assert_eq!(calls_and_bytes(&view, "MPI_Send"), (7, 168));
    assert_eq!(calls_and_bytes(&view, "MPI_Recv"), (7, 168));
}

fn a_plug_in_is_counted_and_its_host_sees_no_mpi() {
    let (scratch, host) = (Scratch::new(), Fixture::new("mpi_calls/host.c").build());
    let alone = scratch
        .hprun()
        .args(["-e", "mpi", "-o", "alone"])
        .arg(&host)
        .run()
        .success();
    assert_eq!(alone.stdout, "no MPI\n");
    assert!(!alone.stderr.contains("MPI calls"), "{alone}");

    let plug_in = Mpi::Mpich
        .fixture("mpi_calls/reduce.c")
        .shared_library()
        .build();
    let late = job(Mpi::Mpich, &scratch, 1)
        .args([host, plug_in])
        .run()
        .success();
    assert_eq!(late.stdout, "no MPI\n");
    assert_eq!(
        calls_and_bytes(&view(&scratch, "out"), "MPI_Allreduce"),
        (7, 84)
    );
}

fn another_tool_sees_what_it_would_alone() {
    let program = build(Mpi::Mpich, "reduce");
    let run = |flag: &str| {
        let scratch = Scratch::new();
        let tool = Mpi::Mpich
            .fixture("mpi_calls/tool.c")
            .flag(flag)
            .shared_library()
            .build();
        let mut hprun = scratch.hprun();
        hprun
            .env("LD_PRELOAD", tool)
            .args(["-e", "MPI", "-o", "out"]);
        let said = hprun.arg(&program).run().success().stdout;
        let view = view(&scratch, "out");
        assert_eq!(calls_and_bytes(&view, "MPI_Allreduce"), (7, 84));
        assert_eq!(calls_and_bytes(&view, "MPI_Finalize"), (1, 0));
        let line = crate::reports::line_of("mpi_calls/reduce.c", "MPI_Allreduce") as u64;
        assert_same(
            counted_calls(&view),
            [(("MPI_Allreduce".to_owned(), line), (7, 84))].into(),
        );
        said
    };
    assert_eq!(
        run("-DBY_IMPORT"),
        format!("the tool saw 7 calls from {}\n", program.display())
    );
    assert!(run("-DBY_DLSYM").starts_with("the tool saw 7 calls"));
}

fn an_unknown_mpi_is_named_and_sampled() {
    let (scratch, source) = (Scratch::new(), || Fixture::new("mpi_calls/unknown_mpi.c"));
    let program = source()
        .flag("-DPROGRAM")
        .flag(source().shared_library().build())
        .build();
    let outcome = scratch
        .hprun()
        .args(["-e", "MPI"])
        .arg(program)
        .run()
        .success();
    assert_eq!(
        outcome.stderr.matches("none of the known ABIs").count(),
        1,
        "{outcome}"
    );
    assert!(scratch.profile().folded().value("main") > 0);
}

fn status(scratch: &Scratch, input: &str) -> Command {
    let mut command = scratch.hpprof();
    command.args(["status", "--json", input]);
    command
}

fn is_certain(answer: &Value) -> bool {
    (answer["conclusion"].as_str()).is_some_and(|text| text.contains("deadlock is certain"))
}

fn mpi_of(answer: &Value, rank: u32) -> &Value {
    let mut processes = answer["processes"].as_array().unwrap().iter();
    &processes.find(|process| process["rank"] == rank).unwrap()["mpi"]
}

fn a_ring_is_a_certain_deadlock_and_survives_a_kill() {
    let scratch = Scratch::new();
    let job = started(&mut pattern(&scratch, 2, &[], "ring"));
    let answer = await_answer(&mut status(&scratch, "out"), is_certain);
    assert_eq!(answer["groups"][0]["confidence"], "certain");
    let check = |answer: &Value| {
        let wait = |operation, peer, tag| json!([{"operation": operation, "peer": peer, "tag": tag, "communicator": "halo"}]);
        assert_eq!(
            mpi_of(answer, 0)["waits_for"],
            wait("send", 1, 7),
            "{answer:#}"
        );
        assert_eq!(
            mpi_of(answer, 1)["waits_for"],
            wait("receive", 0, 8),
            "{answer:#}"
        );
        assert!(is_certain(answer), "{answer:#}");
    };
    check(&answer);
    let text = hpprof(&scratch, "status out");
    assert!(
        text.contains("rank 1: waiting to receive from rank 0 with tag 8 on halo"),
        "{text}"
    );
    // A dead rank is known to have waited only until its last sample.
    await_answer(&mut status(&scratch, "out"), |answer| {
        (0..2).all(|rank| mpi_of(answer, rank)["seconds"].as_f64() > Some(1.5))
    });

    drop(job);
    check(&await_answer(&mut status(&scratch, "out"), |it| {
        it["groups"][0]["verdict"] == "ended"
    }));
    hpprof(&scratch, "merge -o job.hpprof out");
    check(&parsed(&scratch, "status --json job.hpprof"));
    let view = view(&scratch, "out");
    assert_eq!(calls_and_bytes(&view, "MPI_Allreduce"), (10, 40));
    assert_eq!(calls_and_bytes(&view, "MPI_Ssend"), (1, 0));
    assert!(own_row(&view, "MPI_Ssend")["seconds"].as_f64() > Some(1.0));
}

fn different_collectives_are_a_certain_deadlock() {
    let scratch = Scratch::new();
    let _job = started(&mut pattern(&scratch, 2, &[], "collectives"));
    let answer = await_answer(&mut status(&scratch, "out"), is_certain);
    let conclusion = answer["conclusion"].as_str().unwrap();
    for part in [
        "different collectives",
        "MPI_Barrier",
        "MPI_Allreduce",
        "from MPI_Comm_dup",
    ] {
        assert!(conclusion.contains(part), "{conclusion}");
    }
}

fn a_slow_rank_is_no_deadlock() {
    let scratch = Scratch::new();
    let _job = started(&mut pattern(&scratch, 3, &[], "false-ring"));
    let answer = await_answer(&mut status(&scratch, "out"), |answer| {
        (0..2).all(|rank| mpi_of(answer, rank)["seconds"].as_f64() > Some(1.2))
    });
    assert_eq!(mpi_of(&answer, 0)["waits_for"].as_array().unwrap().len(), 2);
    assert!(
        answer["conclusion"]
            .as_str()
            .unwrap()
            .contains("Look first at rank 2"),
        "{answer:#}"
    );
}

/// Returns once both ranks have waited for twice as long as a certain deadlock needs.
#[track_caller]
fn assert_never_certain(scratch: &Scratch, reason: &str) -> Running {
    let source = || Mpi::Mpich.fixture("mpi_calls/seems_stuck.c");
    let callbacks = source().flag("-DCALLBACKS").shared_library().build();
    let program = source().flags(["-O0", "-w"]).flag(callbacks).build();
    let job = started(job(Mpi::Mpich, scratch, 2).arg(program).arg(reason));
    let answer = await_answer(&mut status(scratch, "out"), |answer| {
        (0..2).all(|rank| mpi_of(answer, rank)["seconds"].as_f64() > Some(2.0))
    });
    assert!(!is_certain(&answer), "{answer:#}");
    job
}

fn a_large_message_may_still_be_unpacked() {
    let scratch = Scratch::new();
    drop(assert_never_certain(&scratch, "large"));
    await_answer(&mut status(&scratch, "out"), |it| {
        it["groups"][0]["verdict"] == "ended"
    });
    hpprof(&scratch, "merge -o job.hpprof out");
    let answer = parsed(&scratch, "status --json job.hpprof");
    assert!(!is_certain(&answer), "{answer:#}");
}

fn a_callback_in_finalize_may_still_send() {
    let scratch = Scratch::new();
    drop(assert_never_certain(&scratch, "callback"));
}

fn a_rank_that_is_held_in_the_kernel_may_have_a_message() {
    let scratch = Scratch::new();
    drop(assert_never_certain(&scratch, "held"));
}

fn many_calls_are_not_one_endless_call() {
    let scratch = Scratch::new();
    let _job = started(&mut pattern(&scratch, 2, &[], "stream"));
    let answer = await_answer(&mut status(&scratch, "out"), |answer| {
        let has_run = answer["processes"][0]["samples"].as_u64() > Some(150);
        let is_streaming = |group: &Value| {
            group["reason"]
                .to_string()
                .contains("one MPI call after another")
        };
        has_run
            && answer["groups"]
                .as_array()
                .unwrap()
                .iter()
                .all(is_streaming)
    });
    assert_eq!(answer["groups"][0]["verdict"], "moving");
    assert_eq!(answer["conclusion"], Value::Null);
}

fn finding(scratch: &Scratch, kind: &str) -> Option<String> {
    let report = parsed(scratch, "report -f json out");
    let mut findings = report["summary"]["findings"].as_array().unwrap().iter();
    Some(
        findings.find(|it| it["kind"] == kind)?["text"]
            .as_str()?
            .to_owned(),
    )
}

/// Each slice's process, function and nanoseconds.
fn traced_calls(scratch: &Scratch, input: &str) -> Vec<(String, String, u64)> {
    hpprof(
        scratch,
        &format!("export --format perfetto -o calls.pftrace {input}"),
    );
    let mut reader = scratch.command(python_tool("python"));
    reader
        .arg(program_source("exports/read_perfetto.py"))
        .arg("calls.pftrace");
    let pieces = reader.run().success().stdout;
    fs::remove_file(scratch.join("calls.pftrace")).unwrap();
    let slices = pieces.lines().filter_map(|line| {
        let (process, rest) = line.split_once(";MPI calls of thread 0;")?;
        let (function, length) = rest.split_once(' ')?;
        Some((
            process.split(':').next()?.into(),
            function.into(),
            length.parse().ok()?,
        ))
    });
    slices
        .filter(|(_, function, _)| function != "[gap]")
        .collect()
}

fn waiting_in_a_collective_is_found_and_traced() {
    let scratch = Scratch::new();
    pattern(&scratch, 2, &["-t"], "late").run().success();
    let text = finding(&scratch, "collective_waiting").expect("a finding");
    assert!(
        text.contains("MPI_Allreduce from late (patterns.c:"),
        "{text}"
    );
    assert_eq!(finding(&scratch, "small_messages"), None);

    hpprof(&scratch, "merge -o job.hpprof out");
    let calls = traced_calls(&scratch, "--ranks 1 job.hpprof");
    assert!(
        calls.iter().all(|(process, ..)| process == "rank 1"),
        "{calls:?}"
    );
    let lengths: Vec<u64> = calls
        .iter()
        .filter(|it| it.1 == "MPI_Allreduce")
        .map(|it| it.2)
        .collect();
    assert_eq!(lengths.len(), 4);
    // Rank 1 waits in the first and the third.
    assert!(lengths[0] + lengths[2] > 200_000_000, "{lengths:?}");
    let seconds = own_row(&view(&scratch, "--ranks 1 out"), "MPI_Allreduce")["seconds"].as_f64();
    assert_eq!(seconds, Some(lengths.iter().sum::<u64>() as f64 / 1e9));
}

fn small_messages_are_found_and_their_trace_is_bounded() {
    let scratch = Scratch::new();
    pattern(&scratch, 1, &["-t"], "chatter").run().success();
    let text = finding(&scratch, "small_messages").expect("a finding");
    assert!(
        text.contains("1,000,000") && text.contains("MPI_Sendrecv from chatter"),
        "{text}"
    );
    assert_eq!(finding(&scratch, "collective_waiting"), None);
    let bytes = fs::metadata(scratch.join(Path::new("out/rank-0.hprun")))
        .unwrap()
        .len();
    assert!((1_200_000..2_000_000).contains(&bytes), "{bytes}");
    assert!(hpprof(&scratch, "report --view mpi out").contains("The trace lacks"));
}

fn the_page_shows_the_matrix_the_sizes_and_the_calls() {
    let scratch = Scratch::new();
    job(Mpi::Mpich, &scratch, 2)
        .arg("-t")
        .arg(build(Mpi::Mpich, "every_family"))
        .run()
        .success();
    hpprof(&scratch, "report -o report.html out");
    let pairs = expected(&scratch, &[0, 1], "message");
    let counts = [("0", 1), ("1", 0)].map(|(from, to)| pairs[&(from.to_owned(), to)].0.to_string());
    crate::html::browse(&scratch, "messages", &[&counts[0], &counts[1]]);
}
