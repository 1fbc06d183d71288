//! `hprun --debug` and `--verbose`, `hpprof resume`, and the real gdb on measured processes.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::status::{await_answer, gather, require_ptrace, started};
use crate::support::*;

tests![
    held_ranks_are_released_one_by_one,
    a_held_process_sleeps_and_dies_of_sigterm,
    the_program_is_held_and_not_its_wrapper,
    the_printed_gdb_command_releases_a_process,
    gdb_steps_through_a_hung_rank,
    a_backtrace_inside_the_handler_reaches_the_program,
    gdb_runs_under_hprun_and_hprun_under_gdb,
    the_verbose_log_has_each_step_with_its_time,
];

fn ways() -> PathBuf {
    Fixture::new("status/ways.c").build()
}

fn gdb(scratch: &Scratch, commands: &[&str]) -> Command {
    let mut gdb = scratch.command(require("gdb"));
    gdb.args(gdb_options(commands));
    gdb
}

fn gdb_options<'a>(commands: &[&'a str]) -> Vec<&'a str> {
    let mut options = vec!["-batch", "-nx", "-iex", "set debuginfod enabled off"];
    // The system's debug files would cost each test seconds.
    options.extend(["-iex", "set debug-file-directory /nonexistent"]);
    options.extend(commands.iter().flat_map(|command| ["-ex", command]));
    options
}

#[track_caller]
fn assert_shows(outcome: &Outcome, texts: &[&str]) {
    let output = format!("{}{}", outcome.stdout, outcome.stderr);
    let is_whole = texts.iter().all(|text| output.contains(text));
    assert!(
        is_whole && !output.contains("SIGURG"),
        "wanted {texts:?} of {outcome}"
    );
}

fn held(scratch: &Scratch, program: &Path) -> Running {
    let job = scratch
        .hprun()
        .args(["-d", "-o", "out"])
        .arg(program)
        .unprivileged()
        .start();
    job.wait_for_output("waits before main");
    job
}

fn held_ranks_are_released_one_by_one() {
    let scratch = Scratch::new();
    let job = gather(Mpi::Mpich, &scratch, &["--debug=1-3"]).start();
    let await_held = |ranks| {
        await_answer(
            scratch.hpprof().args(["status", "--json", "out"]),
            |answer| {
                let mut groups = answer["groups"].as_array().unwrap().iter();
                groups.any(|group| group["verdict"] == "held" && group["ranks"] == ranks)
            },
        )
    };
    for rank in 1..=3 {
        job.wait_for_output(&format!("rank {rank} on "));
    }
    await_held(json!([1, 2, 3]));
    let resume = |options: &[&str]| scratch.hpprof().args(["resume", "out"]).args(options).run();
    assert_eq!(
        resume(&["--ranks", "2"]).success().stdout,
        "released rank 2\n"
    );
    assert_eq!(await_held(json!([1, 3]))["profiler"]["cause"], "on_request");
    assert_eq!(resume(&[]).success().stdout, "released ranks 1,3\n");
    job.wait_for_output("ready");
    assert!(!job.stderr().contains("rank 0 on "), "{job}");
}

fn a_held_process_sleeps_and_dies_of_sigterm() {
    let scratch = Scratch::new();
    // An emptied folder holds the next run too.
    for _ in 0..2 {
        let job = held(&scratch, &ways());
        let status = format!("/proc/{}/status", job.pid());
        let naps = || {
            let status = fs::read_to_string(&status).unwrap();
            let count = status
                .lines()
                .find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
            count.unwrap().trim().parse::<u64>().unwrap()
        };
        let before = naps();
        wait_until("five naps", || naps() >= before + 5);
        job.signal(libc::SIGTERM);
        let outcome = job.finish();
        assert_eq!(outcome.status.signal(), Some(libc::SIGTERM));
        assert!(
            outcome.stdout.is_empty() && outcome.cpu_time.as_millis() < 250,
            "{outcome}"
        );

        let late = scratch.hpprof().args(["resume", "out"]).run().exits_with(1);
        assert!(late.stderr.contains("nothing in out is held"), "{late}");
        scratch
            .command("sh")
            .args(["-c", "rm out/*"])
            .run()
            .success();
    }
}

fn the_program_is_held_and_not_its_wrapper() {
    for start in ["exec", "env A=1"] {
        let scratch = Scratch::new();
        let body = format!("uname >/dev/null\n{start} {}\ntrue", ways().display());
        let job = held(&scratch, &scratch.script("bind.sh", &body));
        let message = job.stderr();
        let pid = message.split("gdb -p ").nth(1).unwrap().split(' ').next();
        let command = fs::read_to_string(format!("/proc/{}/cmdline", pid.unwrap())).unwrap();
        assert_eq!(command, format!("{}\0", ways().display()));
        scratch.hpprof().args(["resume", "out"]).run().success();
        assert!(!job.finish().success().stderr.contains("--debug found"));
    }
    let scratch = Scratch::new();
    let outcome = scratch
        .hprun()
        .args(["-d", "sh", "-c", "uname; true"])
        .run();
    assert_shows(&outcome, &["--debug found only shells"]);
}

fn the_printed_gdb_command_releases_a_process() {
    require("gdb");
    for source in ["status/ways.c", "status/steps.f90"] {
        let scratch = Scratch::new();
        let job = held(&scratch, &Fixture::new(source).build());
        let message = job.stderr();
        let (_, command) = message.split_once("Attach with: ").unwrap();
        let (command, _) = command.split_once(" (or ").unwrap();
        let mut shell = scratch.command("sh");
        shell
            .args(["-c", &format!("{command} \"$@\""), "gdb"])
            .args(gdb_options(&["bt"]));
        let outcome = shell.unprivileged().run().success();
        assert!(outcome.stdout.contains("wait_for_release"), "{outcome}");
        assert!(!outcome.stderr.contains("syntax error"), "{outcome}");
        assert!(job.finish().success().stdout.ends_with("done\n"));
    }
}

fn gdb_steps_through_a_hung_rank() {
    require_ptrace();
    let scratch = Scratch::new();
    let _job = started(
        gather(Mpi::Mpich, &scratch, &["-e", "CPUTIME@f2000"])
            .arg("poll")
            .unprivileged(),
    );
    let mut status = scratch.hpprof();
    status.args(["status", "--json", "--ranks=1", "out"]);
    let before = await_answer(&mut status, |it| {
        it["groups"][0]["frames"][1] == "poll_for_work"
    });
    let pid = before["groups"][0]["pids"][0].to_string();
    let commands = [
        "bt",
        "break MPI_Iprobe",
        "ignore 1 200",
        "continue",
        "delete",
        "finish",
        "step",
        "step",
        "next",
        "stepi 300",
        "bt",
        "detach",
    ];
    let outcome = gdb(&scratch, &commands)
        .args(["-p", &pid])
        .unprivileged()
        .run()
        .success();
    assert_shows(
        &outcome,
        &["Breakpoint 1,", "poll_for_work", "in main", "detached"],
    );
    // The attach itself may land in a sample, but no step may.
    let (_, steps) = outcome.stdout.split_once("Breakpoint 1,").unwrap();
    assert!(!steps.contains("libhprun"), "{outcome}");

    let samples = |answer: &serde_json::Value| answer["processes"][0]["samples"].as_u64();
    let after = await_answer(&mut status, |_| true);
    await_answer(&mut status, |answer| samples(answer) > samples(&after));
}

fn a_backtrace_inside_the_handler_reaches_the_program() {
    let scratch = Scratch::new();
    let job = started(scratch.hprun().arg(ways()).arg("crunch").unprivileged());
    // The handler reads the clock on its own stack, which is where a backtrace could get lost.
    let commands = [
        "rbreak hprun_signal_handler",
        "ignore 1 5",
        "continue",
        "bt",
        "delete",
        "break clock_gettime",
        "continue",
        "echo deeper\\n",
        "bt",
        "delete",
        "detach",
    ];
    let mut gdb = gdb(&scratch, &commands);
    let outcome = gdb
        .args(["-p", &job.pid().to_string()])
        .unprivileged()
        .run()
        .success();
    let (outer, deeper) = outcome.stdout.split_once("deeper").unwrap();
    for trace in [outer, deeper] {
        for frame in [
            "hprun_signal_handler",
            "<signal handler called>",
            "crunch",
            "in main",
        ] {
            assert!(trace.contains(frame), "no {frame} in {outcome}");
        }
    }
}

fn gdb_runs_under_hprun_and_hprun_under_gdb() {
    let commands = [
        "set breakpoint pending on",
        "break await_input",
        "run",
        "bt",
        "continue",
    ];
    for is_gdb_outside in [true, false] {
        let scratch = Scratch::new();
        let mut command = match is_gdb_outside {
            true => gdb(&scratch, &commands),
            false => scratch.hprun(),
        };
        match is_gdb_outside {
            true => command.arg("--args").arg(hprun_path()),
            false => command
                .arg(require("gdb"))
                .args(gdb_options(&commands))
                .arg("--args"),
        };
        let outcome = command
            .arg(ways())
            .arg("read")
            .unprivileged()
            .run()
            .success();
        assert_shows(
            &outcome,
            &["Breakpoint 1,", "in main", "done", "exited normally"],
        );
        let folded = scratch.profile().folded();
        assert!(folded.value("main") > 0, "{folded}");
        let info = scratch.profile().info();
        let mut commands = info.processes.iter().filter_map(|it| it.command.as_str());
        assert!(commands.any(|it| it.ends_with("ways read") && !it.contains("gdb")));
    }
}

fn the_verbose_log_has_each_step_with_its_time() {
    let scratch = Scratch::new();
    let outcome = scratch
        .hprun()
        .args(["--verbose", "-o", "out"])
        .arg(ways())
        .unprivileged()
        .run()
        .success();
    let ending = format!("-{}.log", outcome.pid);
    let mut paths = fs::read_dir(scratch.join("out"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let path = paths.find(|path| path.to_string_lossy().ends_with(&ending));
    let log = fs::read_to_string(path.unwrap()).unwrap();
    let (times, steps): (Vec<_>, Vec<_>) =
        log.lines().map(|it| it.split_once(' ').unwrap()).unzip();
    assert!(
        times
            .iter()
            .map(|time| time.parse::<f64>().unwrap())
            .is_sorted(),
        "{log}"
    );
    let mut steps = steps.into_iter();
    for expected in [
        "exec",
        "runtime is loaded",
        "sampling has started",
        "entering main",
        "exiting",
    ] {
        assert!(
            steps.any(|step| step.contains(expected)),
            "no {expected} in\n{log}"
        );
    }
}
