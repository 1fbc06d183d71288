//! `hpprof status` on jobs that hang, work, or have been killed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

tests![
    open_mpi_ranks_fall_into_two_groups,
    mpich_ranks_fall_into_two_groups,
    intel_mpi_ranks_fall_into_two_groups,
    ranks_that_poll_fall_together,
    a_stream_of_messages_is_not_called_a_deadlock_outright,
    an_earlier_wait_is_not_added_to_the_present_one,
    a_mutex_deadlock_is_certain,
    the_thread_that_holds_up_a_team_is_shown,
    a_hang_before_main_is_found,
    work_is_told_from_spinning,
    stacks_are_read_through_frame_pointers_and_signals,
    a_stub_counts_as_the_call_that_it_leads_to,
    looking_does_not_interrupt_a_blocked_call,
    a_script_waits_for_its_child,
    stopping_replaces_a_guess,
    a_refusal_leaves_the_last_sample,
    a_stale_file_is_not_called_a_hang,
    one_copy_on_each_node_shows_the_whole_job,
    a_thread_inside_the_handler_blames_the_profiler,
    a_death_inside_the_handler_blames_the_profiler,
    ten_thousand_ranks_are_grouped,
    watching_ends_with_the_job,
];

/// Offsets in a profile's header.
const BOOT_ID: usize = 24;
const RANK: usize = 112;

/// Skips the test where Yama lets no sibling look at a process.
pub fn require_ptrace() {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if !matches!(scope.trim(), "" | "0") {
        skip("kernel.yama.ptrace_scope is set");
    }
}

fn status(scratch: &Scratch, options: &[&str]) -> Command {
    let mut command = scratch.hpprof();
    command.args(["status", "out"]).args(options);
    command
}

fn text(scratch: &Scratch, options: &[&str]) -> String {
    status(scratch, options).run().success().stdout
}

fn parsed(command: &mut Command) -> Value {
    serde_json::from_str(&command.run().success().stdout).unwrap()
}

/// Asks until the answer is the one awaited. A failure shows the last answer.
#[track_caller]
pub fn await_answer(command: &mut Command, is_awaited: impl Fn(&Value) -> bool) -> Value {
    const TRIES: usize = 40;
    let mut answer = Value::Null;
    for _ in 0..TRIES {
        answer = parsed(command);
        if is_awaited(&answer) {
            return answer;
        }
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    panic!("the answer is still {answer:#}");
}

#[track_caller]
fn await_verdict(scratch: &Scratch, verdict: &str) -> Value {
    await_answer(&mut status(scratch, &["--json", "--threads"]), |answer| {
        let groups = answer["groups"].as_array().unwrap();
        groups.iter().all(|group| group["verdict"] == verdict)
    })
}

/// Each group's ranks and frames.
fn places(answer: &Value) -> Value {
    let groups = answer["groups"].as_array().unwrap().iter();
    groups
        .map(|it| json!([it["ranks"], it["frames"]]))
        .collect()
}

pub fn started(command: &mut Command) -> Running {
    let job = command.stdin(Stdio::piped()).start();
    job.wait_for_output("ready");
    job
}

fn measured(scratch: &Scratch, program: &Path) -> Command {
    let mut command = scratch.hprun();
    command.args(["-o", "out"]).arg(program);
    command
}

fn ways() -> PathBuf {
    Fixture::new("status/ways.c").build()
}

pub fn gather(mpi: Mpi, scratch: &Scratch, options: &[&str]) -> Command {
    let mut job = mpi.mpiexec(scratch);
    job.args(["-n", "4"]).arg(hprun_path()).args(["-o", "out"]);
    job.args(options)
        .arg(mpi.fixture("status/gather.c").build());
    job
}

fn ranks_fall_into_two_groups(mpi: Mpi) {
    let scratch = Scratch::new();
    let job = started(&mut gather(mpi, &scratch, &[]));
    let expected = json!([
        [[0], ["main", "lonely_step", "MPI_Gather"]],
        [[1, 2, 3], ["main", "next_step", "MPI_Recv"]],
    ]);
    let answer = await_answer(&mut status(&scratch, &["--json"]), |answer| {
        places(answer) == expected
            && answer["conclusion"]
                .as_str()
                .is_some_and(|it| it.contains("deadlock"))
    });
    assert_eq!(answer["groups"][0]["verdict"], "stuck");
    assert_eq!(answer["groups"][0]["lines"][1], "gather.c:9");
    assert_eq!(answer["profiler"]["cause"], "no");

    drop(job);
    assert_eq!(places(&await_verdict(&scratch, "ended")), expected);
    let text = text(&scratch, &[]);
    assert!(
        text.contains("ranks 1-3   main > next_step > MPI_Recv"),
        "{text}"
    );
    assert!(text.contains("dead with no recorded end"), "{text}");

    let hpprof = |words: &str| scratch.hpprof().args(words.split(' ')).run().success();
    hpprof("merge -o job.hpprof out");
    let merged = serde_json::from_str(&hpprof("status --json job.hpprof").stdout).unwrap();
    assert_eq!(places(&merged), expected);
}

fn open_mpi_ranks_fall_into_two_groups() {
    ranks_fall_into_two_groups(Mpi::Open);
}

fn mpich_ranks_fall_into_two_groups() {
    ranks_fall_into_two_groups(Mpi::Mpich);
}

fn intel_mpi_ranks_fall_into_two_groups() {
    ranks_fall_into_two_groups(Mpi::Intel);
}

fn ranks_that_poll_fall_together() {
    let scratch = Scratch::new();
    let _job = started(gather(Mpi::Mpich, &scratch, &[]).arg("poll"));
    let answer = await_verdict(&scratch, "stuck");
    let polling = json!([[1, 2, 3], ["main", "poll_for_work", "MPI_Iprobe"]]);
    assert_eq!(places(&answer)[1], polling, "{answer:#}");
    let text = text(&scratch, &[]);
    let attach = format!("attach: gdb -p {} ", answer["groups"][0]["pids"][0]);
    assert!(text.contains(&attach), "{text}");
}

fn a_stream_of_messages_is_not_called_a_deadlock_outright() {
    let scratch = Scratch::new();
    let mut job = Mpi::Mpich.mpiexec(&scratch);
    job.args(["-n", "2"]).arg(hprun_path()).args(["-o", "out"]);
    let _job = started(job.arg(Mpi::Mpich.fixture("status/stream.c").build()));
    await_answer(&mut status(&scratch, &["--json"]), |answer| {
        (answer["conclusion"].as_str()).is_some_and(|it| it.contains("a long run of transfers"))
    });
}

fn an_earlier_wait_is_not_added_to_the_present_one() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    // So rarely that no sample falls between the two calls.
    hprun.args(["-e", "CPUTIME@10s", "-o", "out"]);
    let job = started(hprun.arg(ways()).arg("doze"));
    job.wait_for_output("awake");
    let answer = await_verdict(&scratch, "stuck");
    let seconds = |key| answer["groups"][0][key].as_f64().unwrap();
    assert!(
        seconds("seconds_at_most") - seconds("seconds") > 1.5,
        "{answer:#}"
    );
}

fn a_mutex_deadlock_is_certain() {
    require_ptrace();
    for level in ["-O2", "-O0"] {
        let scratch = Scratch::new();
        let program = Fixture::new("status/deadlock.c").flag(level).build();
        let job = started(measured(&scratch, &program).unprivileged());
        let mut look = status(&scratch, &["--json", "--threads"]);
        let answer = await_answer(look.unprivileged(), |it| {
            it["groups"][0]["confidence"] == "certain"
        });
        assert_eq!(places(&answer), json!([[[], ["main", "pthread_join"]]]));
        let threads = &answer["processes"][0]["threads"];
        for (one, other, name) in [(1, 2, "deposit"), (2, 1, "withdraw")] {
            assert_eq!(
                threads[one]["frames"],
                json!([name, "take_both", "pthread_mutex_lock"])
            );
            assert_eq!(threads[one]["waits_for_tid"], threads[other]["tid"]);
        }
        // No thread was ever sampled, so what follows comes from the look above.
        drop(job);
        let text = text(&scratch, &[]);
        assert!(
            text.contains("deposit > take_both > pthread_mutex_lock"),
            "{text}"
        );
    }
}

fn the_thread_that_holds_up_a_team_is_shown() {
    require_ptrace();
    let scratch = Scratch::new();
    let program = Fixture::new("status/team.c").flag("-fopenmp").build();
    let _job = started(measured(&scratch, &program).env("OMP_WAIT_POLICY", "passive"));
    let answer = await_verdict(&scratch, "stuck");
    assert_eq!(places(&answer), json!([[[], ["main", "GOMP_parallel"]]]));
    let text = text(&scratch, &[]);
    assert!(text.contains("update_total > omp_set_lock"), "{text}");
}

fn a_hang_before_main_is_found() {
    require_ptrace();
    let ahead = "before main, runtime not started";
    // The usual start files would start the runtime, through `__gmon_start__`.
    let (first, alone) = ("-Wl,-z,initfirst", "-nostartfiles");
    for (flags, phase) in [
        (&[][..], "before main"),
        (&[first, alone], ahead),
        (&[first, alone, "-DSPINS"], ahead),
    ] {
        let scratch = Scratch::new();
        let library = Fixture::new("status/constructor.c")
            .flags(flags)
            .shared_library()
            .build();
        let program = Fixture::new("status/ways.c")
            .flag("-Wl,--no-as-needed")
            .flag(library);
        let _job = started(
            scratch
                .hprun()
                .args(["--verbose", "-o", "out"])
                .arg(program.build()),
        );
        let answer = await_answer(&mut status(&scratch, &["--json", "--stop"]), |answer| {
            answer["groups"][0]["verdict"] == "stuck"
                && answer["groups"][0]["frames"][1] == "await_licence"
        });
        assert_eq!(answer["processes"][0]["phase"], phase, "{answer:#}");
        assert_eq!(answer["profiler"]["cause"], "no");
        let text = text(&scratch, &["--stop"]);
        assert!(
            text.contains("libconstructor.so") && text.contains("--verbose log"),
            "{text}"
        );
    }
}

fn work_is_told_from_spinning() {
    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg("iterate"));
    let answer = await_answer(&mut status(&scratch, &["--json"]), |answer| {
        answer["processes"][0]["samples"].as_u64() > Some(120)
            && answer["groups"][0]["verdict"] == "moving"
    });
    assert_eq!(answer["groups"][0]["frames"][1], "iterate");
    drop(_job);

    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg("crunch"));
    assert_eq!(
        places(&await_verdict(&scratch, "busy")),
        json!([[[], ["main", "crunch"]]])
    );
    drop(_job);

    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    if !paranoia.trim().parse().is_ok_and(|level: i32| level <= 2) {
        skip("perf events are denied, so registers cannot be compared");
    }
    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg("spin"));
    assert_eq!(
        places(&await_verdict(&scratch, "stuck")),
        json!([[[], ["main", "await_flag"]]])
    );
}

fn stacks_are_read_through_frame_pointers_and_signals() {
    for (way, frames) in [
        ("read", json!(["main", "await_input", "read"])),
        (
            "handler",
            json!([
                "main",
                "cause_signal",
                "handle_signal",
                "await_input",
                "read"
            ]),
        ),
    ] {
        let scratch = Scratch::new();
        let _job = started(measured(&scratch, &ways()).arg(way));
        assert_eq!(
            await_verdict(&scratch, "stuck")["groups"][0]["frames"],
            frames
        );
    }
}

fn a_stub_counts_as_the_call_that_it_leads_to() {
    let source = || Fixture::new("status/stubs.c");
    let library = source().flag("-DLIBRARY").shared_library().build();
    let program = source().flags(["-fno-pic", "-no-pie", "-Wl,-z,lazy"]);
    let program = program.flag(library).build();
    for (symbol, call, mpi_percent) in [
        ("MPI_Iprobe", "MPI_Iprobe", 100.0),
        ("mpi_test_", "MPI_Test", 100.0),
        ("library_call", "library_call", 0.0),
    ] {
        let scratch = Scratch::new();
        let job = started(measured(&scratch, &program).arg(symbol));
        let answer = await_answer(&mut status(&scratch, &["--json"]), |answer| {
            answer["processes"][0]["samples"].as_u64() > Some(30)
        });
        drop(job);
        assert_eq!(answer["groups"][0]["frames"], json!(["main", call]));
        let report = scratch.hpprof().args(["report", "out"]).run().success();
        let (_, share) = report.stdout.split_once(", MPI ").unwrap();
        let share: f64 = share.split_once('%').unwrap().0.parse().unwrap();
        assert!((share - mpi_percent).abs() < 40.0, "{}", report.stdout);
    }
}

fn looking_does_not_interrupt_a_blocked_call() {
    let scratch = Scratch::new();
    let mut job = started(measured(&scratch, &ways()).arg("epoll"));
    let frames = json!(["main", "await_event", "epoll_wait"]);
    assert_eq!(
        await_verdict(&scratch, "stuck")["groups"][0]["frames"],
        frames
    );
    job.take_stdin().write_all(b"\n").unwrap();
    job.finish().success();
    let answer = await_verdict(&scratch, "ended");
    assert_eq!(answer["processes"][0]["phase"], "exited");
}

fn a_script_waits_for_its_child() {
    require_ptrace();
    let scratch = Scratch::new();
    let script = scratch.script("wrapper", "\"$@\"; true");
    let _job = started(measured(&scratch, &script).arg(ways()).arg("read"));
    let answer = await_answer(&mut status(&scratch, &["--json"]), |it| {
        it["groups"][1]["verdict"] == "stuck"
    });
    assert_eq!(answer["groups"][0]["verdict"], "waiting");
}

fn stopping_replaces_a_guess() {
    require_ptrace();
    let scratch = Scratch::new();
    let mut job = started(&mut measured(
        &scratch,
        &Fixture::new("status/unsized.c").build(),
    ));
    assert_eq!(
        places(&await_verdict(&scratch, "stuck")),
        json!([[[], ["main", "read"]]])
    );
    // On aarch64 `read` saves the frame pointer, which leaves nothing to guess.
    let is_guessed = text(&scratch, &[]).contains("guessed");
    assert_eq!(is_guessed, cfg!(target_arch = "x86_64"));
    let exact = text(&scratch, &["--stop"]);
    assert!(
        exact.contains("main > read") && !exact.contains("guessed"),
        "{exact}"
    );
    drop(job.take_stdin());
    job.finish().success();
}

fn a_refusal_leaves_the_last_sample() {
    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg("private").unprivileged());
    let mut look = status(&scratch, &["--json", "--threads"]);
    let answer = await_answer(look.unprivileged(), |it| {
        it["groups"][0]["verdict"] == "stuck"
    });
    assert_eq!(
        answer["processes"][0]["threads"][0]["source"],
        "last_sample"
    );
    let text = status(&scratch, &["--stop"])
        .unprivileged()
        .run()
        .success()
        .stdout;
    assert!(
        text.contains("ptrace_scope") && text.contains("REALTIME"),
        "{text}"
    );
}

/// The profile of a process that has been in one place for a while.
fn profile_of(way: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg(way));
    await_answer(&mut status(&scratch, &["--json"]), |it| {
        it["groups"][0]["seconds"].as_f64() > Some(0.6)
    });
    fs::read(only_profile(&scratch)).unwrap()
}

fn only_profile(scratch: &Scratch) -> PathBuf {
    let mut paths = fs::read_dir(scratch.join("out"))
        .unwrap()
        .map(|it| it.unwrap().path());
    paths
        .find(|path| path.extension().is_some_and(|it| it == "hprun"))
        .unwrap()
}

/// Writes `profile` as that of a rank on another host, which writes no more.
fn plant(scratch: &Scratch, profile: &[u8], rank: u32, size: u32) {
    const EXPERIMENT: usize = 64;
    let mut bytes = profile.to_vec();
    bytes[BOOT_ID..][..4].copy_from_slice(&(rank / 100).to_le_bytes());
    bytes[EXPERIMENT..][..16].fill(1);
    bytes[RANK..][..8].copy_from_slice([rank, size].map(u32::to_le_bytes).as_flattened());
    fs::create_dir_all(scratch.join("out")).unwrap();
    scratch.write(&format!("out/rank-{rank}.hprun"), bytes);
}

fn a_stale_file_is_not_called_a_hang() {
    let scratch = Scratch::new();
    plant(&scratch, &profile_of("spin"), 0, 2);
    let answer = await_verdict(&scratch, "unknown");
    assert_eq!(places(&answer), json!([[[0], ["main", "await_flag"]]]));
    assert_eq!(answer["missing_ranks"], json!([1]));
    assert_eq!(answer["profiler"]["cause"], "unknown");
    let text = text(&scratch, &[]);
    assert!(text.contains("stale") && !text.contains("stuck"), "{text}");
}

fn ten_thousand_ranks_are_grouped() {
    let scratch = Scratch::new();
    let (usual, odd) = (profile_of("spin"), profile_of("crunch"));
    for rank in 0..10_000 {
        plant(
            &scratch,
            if rank == 7777 { &odd } else { &usual },
            rank,
            10_000,
        );
    }
    let others: Vec<u32> = (0..10_000).filter(|&rank| rank != 7777).collect();
    assert_eq!(
        places(&parsed(&mut status(&scratch, &["--json"]))),
        json!([
            [[7777], ["main", "crunch"]],
            [others, ["main", "await_flag"]]
        ])
    );
    let text = text(&scratch, &[]);
    assert!(
        text.contains("ranks 0-7776,7778-9999") && text.lines().count() < 60,
        "{text}"
    );
}

/// Rank 1 lives in a pid namespace of its own, where nothing outside can tell what it does.
fn one_copy_on_each_node_shows_the_whole_job() {
    let scratch = Scratch::new();
    let isolate = [
        "--user",
        "--map-root-user",
        "--pid",
        "--mount-proc",
        "--fork",
        "--kill-child",
    ];
    let mut probe = scratch.command(require("unshare"));
    if !probe.args(isolate).arg("true").run().status.success() {
        skip("no pid namespace can be made");
    }
    let as_rank = |command: &mut Command, rank| {
        command.envs([
            ("PMI_RANK", rank),
            ("PMI_SIZE", "2"),
            ("I_MPI_HYDRA_UUID", "job"),
        ]);
    };
    let mut near = measured(&scratch, &ways());
    as_rank(near.arg("epoll"), "0");
    let mut far = scratch.command("unshare");
    as_rank(
        far.args(isolate)
            .arg(hprun_path())
            .args(["-o", "out"])
            .arg(ways())
            .arg("read"),
        "1",
    );
    let (_near, far) = (started(&mut near), started(&mut far));
    await_answer(&mut status(&scratch, &["--json"]), |it| {
        it["processes"][1]["stale"] == true
    });

    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", far.pid())).unwrap();
    let look = |launch: &mut Command| {
        launch
            .arg(hpprof_path())
            .args(["status", "--json"])
            .arg(scratch.join("out"));
    };
    let mut launch = Mpi::Mpich.mpiexec(&scratch);
    look(launch.args(["-n", "1"]));
    launch.args([
        ":",
        "-n",
        "1",
        "nsenter",
        "-U",
        "--preserve-credentials",
        "-p",
        "-m",
        "-t",
        children.trim(),
    ]);
    look(&mut launch);
    let answer = parsed(&mut launch);
    let expected = json!([
        [[0], ["main", "await_event", "epoll_wait"]],
        [[1], ["main", "await_input", "read"]],
    ]);
    assert_eq!(places(&answer), expected);
    assert_eq!(answer["groups"][1]["verdict"], "stuck");
}

/// Nothing makes the handler hang or crash, so this writes what the file would then hold.
fn enter_handler(scratch: &Scratch, entered_ns: u64) {
    use hprun_profile::ThreadRecord;
    use std::mem::offset_of;
    use std::os::unix::fs::FileExt;
    const THREAD_CHUNK: u32 = 5;
    let path = only_profile(scratch);
    let bytes = fs::read(&path).unwrap();
    let word = |offset: usize| u32::from_le_bytes(*bytes[offset..].first_chunk().unwrap());
    let first = size_of::<hprun_profile::Header>();
    let mut chunks = std::iter::successors(Some(first), |&at| Some(at + word(at + 4) as usize));
    let record = chunks.find(|&at| word(at) == THREAD_CHUNK).unwrap() + 16;
    let file = fs::File::options().write(true).open(path).unwrap();
    for (field, value) in [
        (offset_of!(ThreadRecord, in_handler_since_ns), entered_ns),
        (offset_of!(ThreadRecord, handler_ns), 1000),
    ] {
        file.write_all_at(&value.to_le_bytes(), (record + field) as u64)
            .unwrap();
    }
}

fn a_death_inside_the_handler_blames_the_profiler() {
    let scratch = Scratch::new();
    let job = started(measured(&scratch, &ways()).arg("read"));
    await_verdict(&scratch, "stuck");
    drop(job);
    assert_eq!(await_verdict(&scratch, "ended")["profiler"]["cause"], "no");
    enter_handler(&scratch, hprun_profile::wall_clock_ns());
    assert_eq!(
        await_verdict(&scratch, "ended")["profiler"]["cause"],
        "possibly"
    );
}

fn a_thread_inside_the_handler_blames_the_profiler() {
    let scratch = Scratch::new();
    let _job = started(measured(&scratch, &ways()).arg("read"));
    assert_eq!(await_verdict(&scratch, "stuck")["profiler"]["cause"], "no");
    enter_handler(&scratch, hprun_profile::wall_clock_ns() - 60_000_000_000);
    let text = text(&scratch, &[]);
    assert!(
        text.contains("The profiler may be the cause: its signal handler"),
        "{text}"
    );
}

fn watching_ends_with_the_job() {
    let scratch = Scratch::new();
    let mut job = started(measured(&scratch, &ways()).arg("read"));
    let watcher = status(&scratch, &["--json", "--watch=0.1"]).start();
    watcher.wait_for_output("await_input");
    drop(job.take_stdin());
    job.finish().success();
    let output = watcher.finish().success().stdout;
    let last: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    assert_eq!(last["processes"][0]["phase"], "exited");

    for (options, cause) in [
        (&["--watch=0"][..], "time between looks"),
        (&["--watch", "5"], "write --watch=5"),
        (&["--ranks=4"], "none of these"),
    ] {
        let outcome = status(&scratch, options).run();
        assert!(
            !outcome.status.success() && outcome.stderr.contains(cause),
            "{outcome}"
        );
    }
}
