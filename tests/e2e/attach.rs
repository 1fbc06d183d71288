//! Processes that are sampled from outside: `hprun -p`, `hpprof status --pid`, and static programs.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::status::{await_answer, require_ptrace, started};
use crate::support::*;

tests![
    new_threads_are_sampled_and_the_total_is_kept,
    a_stack_beyond_the_copy_is_partial,
    untouched_pages_do_not_cut_a_stack,
    system_time_is_in_the_total,
    realtime_places_a_wait_and_does_not_interrupt_it,
    a_counter_is_sampled,
    pythons_frames_are_not_joined_to_another_moments_calls,
    the_job_and_the_profile_outlive_us,
    a_deleted_program_keeps_its_names,
    a_deleted_library_is_unwound,
    a_library_has_the_name_that_the_loader_opened,
    a_container_keeps_its_names,
    pythons_frames_are_read_in_a_container,
    a_deadlock_is_found_in_a_container,
    a_finished_profile_is_whole_while_the_job_runs_on,
    refusals_name_the_cause,
    static_and_musl_programs_are_measured,
    a_static_program_hands_over_to_the_runtime,
    static_and_musl_programs_are_measured_behind_wrappers,
    a_failed_exec_of_a_static_program_fails_as_it_would,
    an_open_mpi_hang_is_found,
    an_mpich_hang_is_found,
    an_intel_mpi_hang_is_found,
    an_mpi4py_hang_is_found,
    copies_put_a_slurm_job_together,
    a_job_is_found_under_slurm,
];

fn work() -> Fixture {
    Fixture::new("attach/work.c").flag("-pthread")
}

fn job(scratch: &Scratch, way: &str) -> Running {
    started(scratch.command(work().build()).arg(way).unprivileged())
}

fn attach(scratch: &Scratch, job: &Running, options: &[&str]) -> Running {
    require_event("task-clock");
    require_ptrace();
    let mut hprun = scratch.hprun();
    hprun.args(["-p", &job.pid().to_string()]).args(options);
    let hprun = hprun.unprivileged().start();
    hprun.wait_for_output("sampling");
    hprun
}

/// Attaches before the job begins its work, and stays to its end.
fn profile_of(scratch: &Scratch, mut job: Running, options: &[&str]) -> Profile {
    let hprun = attach(scratch, &job, options);
    drop(job.take_stdin());
    job.finish().success();
    hprun.finish().success();
    scratch.profile()
}

/// On a loaded machine, samples may be lost, but time may not.
#[track_caller]
fn assert_has_the_work(stacks: &Folded) {
    let (heavy, light) = (stacks.seconds("main;heavy"), stacks.seconds("light"));
    assert!((0.2..0.6).contains(&heavy), "{stacks}");
    assert!(light < 0.25, "{stacks}");
    assert!((550_000..900_000).contains(&stacks.total()), "{stacks}");
}

fn new_threads_are_sampled_and_the_total_is_kept() {
    let scratch = Scratch::new();
    let profile = profile_of(&scratch, job(&scratch, "threads"), &["-t"]);
    let stacks = profile.folded();
    assert_has_the_work(&stacks);
    assert!(stacks.value("light") > 0, "{stacks}");
    assert_eq!(profile.info().threads().count(), 2);
    let merged = scratch.join("job.hpprof");
    profile.hpprof(&["merge", "-o", merged.to_str().unwrap()]);
    assert_eq!(Profile::at(merged).folded().total(), stacks.total());
    assert_has_the_work(&profile.folded_with(&["--from", "0"]));
}

fn a_stack_beyond_the_copy_is_partial() {
    let scratch = Scratch::new();
    let stacks = profile_of(&scratch, job(&scratch, "deep"), &[]).folded();
    let depth = |frames: &[String]| frames.iter().filter(|it| *it == "descend").count();
    let is_whole = |frames: &[String]| frames.iter().any(|it| it == "main");
    assert!(
        stacks.value_where(|it| is_whole(it) && depth(it) == 41) > 50_000,
        "{stacks}"
    );
    assert_eq!(stacks.value_where(|it| is_whole(it) && depth(it) > 70), 0);
    let is_partial = |frames: &[String]| frames[0].starts_with("[partial") && depth(frames) > 41;
    assert!(stacks.value_where(is_partial) > 50_000, "{stacks}");
}

fn untouched_pages_do_not_cut_a_stack() {
    let scratch = Scratch::new();
    let stacks = profile_of(&scratch, job(&scratch, "holes"), &[]).folded();
    let whole = stacks.seconds("on_new_stack;with_unused_array;heavy");
    assert!(whole > 0.1, "{stacks}");
}

fn system_time_is_in_the_total() {
    let scratch = Scratch::new();
    let stacks = profile_of(&scratch, job(&scratch, "system"), &[]).folded();
    assert!((380_000..700_000).contains(&stacks.total()), "{stacks}");
}

fn realtime_places_a_wait_and_does_not_interrupt_it() {
    let scratch = Scratch::new();
    let profile = profile_of(&scratch, job(&scratch, "nap"), &["-e", "REALTIME"]);
    let report = profile.hpprof(&["report"]).stdout;
    let computing = report.lines().find(|it| it.starts_with("Computing"));
    assert!(
        !computing.unwrap().contains("waiting for a CPU"),
        "{report}"
    );
    let stacks = profile.folded();
    assert!(stacks.seconds("nap;poll") > 0.2, "{stacks}");
    assert!(stacks.value("main;light") > 0, "{stacks}");
    assert!(stacks.total() > 740_000, "{stacks}");
}

fn a_counter_is_sampled() {
    let scratch = Scratch::new();
    let stacks = profile_of(
        &scratch,
        job(&scratch, "faults"),
        &["-e", "page-faults@100"],
    )
    .folded();
    assert!((2000..2200).contains(&stacks.total()), "{stacks}");
    assert!(stacks.value("main;touch_pages") >= 1000, "{stacks}");
}

fn pythons_frames_are_not_joined_to_another_moments_calls() {
    let scratch = Scratch::new();
    let script = scratch.copy(program_source("attach/work.py"), "work.py");
    let mut python = scratch.command(require("/usr/bin/python3"));
    let stacks = profile_of(&scratch, started(python.arg(script).unprivileged()), &[]).folded();
    assert!(
        stacks.value("count") > 0 && stacks.value("pack") > 0,
        "{stacks}"
    );
    assert_eq!(stacks.value("count;deflate"), 0, "{stacks}");
}

fn the_job_and_the_profile_outlive_us() {
    for signal in [libc::SIGKILL, libc::SIGINT] {
        let scratch = Scratch::new();
        let mut job = job(&scratch, "threads");
        let hprun = attach(&scratch, &job, &["--report"]);
        let mut input = job.take_stdin();
        writeln!(input).unwrap();
        let profile = scratch.profile();
        wait_until("samples", || profile.info().samples() > 20);
        hprun.signal(signal);
        let outcome = hprun.finish();
        assert_eq!(
            outcome.stderr.contains("heavy"),
            signal == libc::SIGINT,
            "{outcome}"
        );
        drop(input);
        job.finish().success();
        assert!(profile.folded().value("main;heavy") > 0);
    }
}

fn a_deleted_program_keeps_its_names() {
    let scratch = Scratch::new();
    let program = scratch.copy(work().build(), "app");
    let mut job = started(scratch.command(&program).unprivileged());
    fs::remove_file(program).unwrap();
    let hprun = attach(&scratch, &job, &[]);
    drop(job.take_stdin());
    hprun.finish().success();
    assert_has_the_work(&scratch.profile().folded());
}

fn a_deleted_library_is_unwound() {
    let scratch = Scratch::new();
    let libc = format!("/usr/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH);
    let copy = scratch.copy(require(&libc), "libc.so.6");
    let mut command = scratch.command(work().build());
    let job = started(
        command
            .env("LD_LIBRARY_PATH", scratch.path())
            .unprivileged(),
    );
    fs::remove_file(&copy).unwrap();
    let profile = profile_of(&scratch, job, &[]);
    let info = profile.info();
    assert!(info.partial_samples() * 10 < info.samples(), "{info:?}");
    assert!(module_paths(&profile).contains(&copy), "{info:?}");
}

fn module_paths(profile: &Profile) -> Vec<PathBuf> {
    let info: Value = serde_json::from_str(&profile.hpprof(&["info", "--json"]).stdout).unwrap();
    let modules = info["modules"].as_array().unwrap().iter();
    modules
        .map(|it| it["path"].as_str().unwrap().into())
        .collect()
}

fn a_library_has_the_name_that_the_loader_opened() {
    let scratch = Scratch::new();
    let libc = format!("/usr/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH);
    let link = scratch.join("libc.so.6");
    std::os::unix::fs::symlink(scratch.copy(require(&libc), "libc.so.6.1.2"), &link).unwrap();
    let mut command = scratch.command(work().build());
    let job = started(
        command
            .env("LD_LIBRARY_PATH", scratch.path())
            .unprivileged(),
    );
    let paths = module_paths(&profile_of(&scratch, job, &[]));
    assert!(paths.contains(&link), "{paths:?}");
}

/// It has its own users, pids and mounts, and the program is on a file system that only it sees.
fn in_container(scratch: &Scratch, program: impl AsRef<OsStr>) -> Command {
    let script = r#"mkdir own && mount -t tmpfs none own && cp "$0" own/app && exec own/app "$@""#;
    let mut unshare = scratch.command("unshare");
    unshare.args(["-rpf", "--mount-proc", "--kill-child", "sh", "-c", script]);
    unshare.arg(program).unprivileged();
    unshare
}

fn a_container_keeps_its_names() {
    let scratch = Scratch::new();
    let job = started(&mut in_container(&scratch, work().build()));
    let profile = profile_of(&scratch, job, &[]);
    assert_has_the_work(&profile.folded());
    // What the container shares with us needs no copy.
    let mut copies = module_paths(&profile);
    copies.retain(|path| path.starts_with(profile.path()));
    assert!(
        matches!(&copies[..], [it] if it.ends_with("app")),
        "{copies:?}"
    );
}

fn pythons_frames_are_read_in_a_container() {
    let scratch = Scratch::new();
    let script = scratch.copy(program_source("attach/work.py"), "work.py");
    let job = started(in_container(&scratch, require("/usr/bin/python3")).arg(script));
    let stacks = profile_of(&scratch, job, &[]).folded();
    assert!(stacks.value("count") > 0, "{stacks}");
}

fn a_deadlock_is_found_in_a_container() {
    let scratch = Scratch::new();
    let program = Fixture::new("status/deadlock.c").build();
    let job = started(&mut in_container(&scratch, program));
    await_answer(status_of(&scratch, &job).unprivileged(), |answer| {
        (answer.to_string()).contains("each wait for a mutex that the next holds")
    });
}

/// The report, as on another node, from which the job's processes cannot be seen.
fn report_from_afar(scratch: &Scratch, profile: &Profile) -> String {
    let mut unshare = scratch.command("unshare");
    unshare.args(["-pf", "--mount-proc"]);
    unshare.args((!is_root()).then_some("-r"));
    unshare.arg(hpprof_path()).arg("report").arg(profile.path());
    unshare.run().success().stdout
}

fn a_finished_profile_is_whole_while_the_job_runs_on() {
    let scratch = Scratch::new();
    let mut job = job(&scratch, "threads");
    let hprun = attach(&scratch, &job, &[]);
    let mut input = job.take_stdin();
    writeln!(input).unwrap();
    job.wait_for_output("done");
    let profile = scratch.profile();
    let report = |profile: &Profile| profile.hpprof(&["report"]).stdout;
    assert!(report(&profile).contains("Still running"));
    hprun.signal(libc::SIGINT);
    hprun.finish().success();

    let merged = scratch.join("job.hpprof");
    profile.hpprof(&["merge", "-o", merged.to_str().unwrap()]);
    let afar = report_from_afar(&scratch, &profile);
    for text in [report(&profile), report(&Profile::at(merged)), afar] {
        assert!(text.contains("heavy"), "{text}");
        assert!(
            !text.contains("running") && !text.contains("signal"),
            "{text}"
        );
    }
    for command in ["info", "status"] {
        let text = profile.hpprof(&[command]).stdout;
        assert!(
            text.contains("no signals") && !text.contains("handler"),
            "{text}"
        );
    }
}

fn refusals_name_the_cause() {
    require_event("task-clock");
    let scratch = Scratch::new();
    let job = job(&scratch, "threads");
    let pid = job.pid().to_string();
    let refuses = |command: &mut Command, cause: &str| {
        let outcome = command.unprivileged().run();
        assert!(
            !outcome.status.success() && outcome.stderr.contains(cause),
            "{outcome}"
        );
    };
    for (pid, cause) in [
        ("1", "another user's"),
        ("99999999", "no process"),
        ("x", "process ids"),
    ] {
        refuses(scratch.hprun().args(["-p", pid]), cause);
        refuses(scratch.hpprof().args(["status", "--pid", pid]), cause);
    }
    refuses(scratch.hpprof().args(["status", &pid]), "--pid");
    refuses(
        scratch.hprun().args(["-p", &pid, "true"]),
        "no program is started",
    );
    refuses(scratch.hprun().args(["--duration", "1", "true"]), "--pid");
    let mut denied = scratch.command(Fixture::new("deny_perf_event.c").build());
    refuses(
        denied.arg(hprun_path()).args(["-p", &pid]),
        "needs perf events",
    );
    assert!(scratch.profiles().is_empty());
}

fn static_and_musl_programs_are_measured() {
    require_event("task-clock");
    for fixture in [work().flag("-static"), work().compiler("musl-gcc")] {
        let scratch = Scratch::new();
        let mut hprun = scratch.hprun();
        let mut job = started(hprun.arg(fixture.build()).unprivileged());
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.pid()));
        assert_eq!(children.unwrap_or_default(), "");
        drop(job.take_stdin());
        let outcome = job.finish().success();
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        let profile = scratch.profile();
        wait_until("the last samples", || profile.folded().total() >= 550_000);
        assert_has_the_work(&profile.folded());
        wait_until("a recorded end", || {
            !report_from_afar(&scratch, &profile).contains("No end is recorded")
        });
    }
}

fn static_and_musl_programs_are_measured_behind_wrappers() {
    require_event("task-clock");
    // These start it by exec, by vfork and by fork.
    for (fixture, wrapper) in [
        (work().flag("-static"), &["env", "./app"][..]),
        (work().flag("-static"), &["sh", "-c", "./app; true"]),
        (work().compiler("musl-gcc"), &["bash", "-c", "./app; true"]),
    ] {
        let scratch = Scratch::new();
        scratch.copy(fixture.build(), "app");
        let mut hprun = scratch.hprun();
        hprun.envs([("PALS_APID", "job"), ("PALS_RANKID", "0")]);
        let mut job = started(hprun.args(wrapper).unprivileged());
        let profile = scratch.profile();
        let is_app = |it: &Process| it.command == "./app" && !it.threads.is_empty();
        let app = wait_for("the watcher", || {
            profile.info().processes.into_iter().find(is_app)
        });
        assert_eq!(app.rank, Some(0));
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", app.pid));
        assert_eq!(children.unwrap_or_default(), "");
        drop(job.take_stdin());
        let outcome = job.finish().success();
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        wait_until("a recorded end", || {
            !report_from_afar(&scratch, &profile).contains("No end is recorded")
        });
        assert_has_the_work(&profile.folded());
        let report = profile.hpprof(&["report"]).stdout;
        assert!(!report.contains("ot measured"), "{report}");
        assert!(!report.contains("__libc_start"), "{report}");
        let status = profile.hpprof(&["status"]).stdout;
        assert!(!status.contains("dead"), "{status}");
    }
}

fn a_failed_exec_of_a_static_program_fails_as_it_would() {
    require_event("task-clock");
    let scratch = Scratch::new();
    scratch.copy(work().flag("-static").build(), "app");
    let script = "chmod -x app; exec env ./app";
    let outcome = scratch.hprun().args(["sh", "-c", script]).run();
    assert!(outcome.exits_with(126).stderr.contains("Permission denied"));
    assert!(
        scratch
            .profile()
            .info()
            .processes
            .iter()
            .all(|it| it.command != "./app")
    );
}

fn a_static_program_hands_over_to_the_runtime() {
    require_event("task-clock");
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.arg(work().flag("-static").build()).arg("exec");
    hprun
        .arg(work().build())
        .stdin(Stdio::null())
        .run()
        .success();
    let stacks = scratch.profile().folded();
    assert!(
        (0.35..0.7).contains(&stacks.seconds("main;heavy")),
        "{stacks}"
    );
}

fn status_of(scratch: &Scratch, job: &Running) -> Command {
    require_event("task-clock");
    require_ptrace();
    let mut status = scratch.hpprof();
    status.args(["status", "--json", "--pid", &job.pid().to_string()]);
    status
}

fn groups(answer: &Value, describe: impl Fn(&Value) -> Value) -> Value {
    let groups = answer["groups"].as_array().unwrap();
    groups.iter().map(describe).collect()
}

fn a_hang_is_found(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut job = mpi.mpiexec(&scratch);
    // Each rank is behind a wrapper, which has its variables too.
    job.args(["-n", "2", "sh", "-c", "$0; true"]);
    let job = started(job.arg(mpi.fixture("status/gather.c").build()));
    let expected = json!([
        [[0], ["main", "lonely_step", "MPI_Gather"]],
        [[1], ["main", "next_step", "MPI_Recv"]],
    ]);
    await_answer(&mut status_of(&scratch, &job), |answer| {
        groups(answer, |it| json!([it["ranks"], it["frames"]])) == expected
            && answer["conclusion"].to_string().contains("deadlock")
    });
    let mut hprun = scratch.hprun();
    hprun.args(["-p", &job.pid().to_string(), "--duration", "200ms"]);
    hprun.run().success();
    assert_eq!(scratch.profile().info().ranks(), [0, 1]);
}

fn an_open_mpi_hang_is_found() {
    a_hang_is_found(Mpi::Open);
}

fn an_mpich_hang_is_found() {
    a_hang_is_found(Mpi::Mpich);
}

fn an_intel_mpi_hang_is_found() {
    a_hang_is_found(Mpi::Intel);
}

fn an_mpi4py_hang_is_found() {
    require("/usr/lib/python3/dist-packages/mpi4py");
    let scratch = Scratch::new();
    let mut job = Mpi::Open.mpiexec(&scratch);
    job.args(["-n", "2", "/usr/bin/python3"]);
    let job = started(job.arg(program_source("python/hung.py")));
    let expected = json!([[[0], "exchange", "MPI_Mprobe"], [[1], "exchange", "read"]]);
    await_answer(&mut status_of(&scratch, &job), |answer| {
        let found = groups(answer, |it| {
            json!([it["ranks"], it["frames"][1], it["frames"][2]])
        });
        let has = |group| found.as_array().unwrap().contains(group);
        expected.as_array().unwrap().iter().all(has)
    });
}

fn copies_put_a_slurm_job_together() {
    require_ptrace();
    let scratch = Scratch::new();
    let number = std::process::id().to_string();
    let in_step = |mut command: Command, step: &str, rank: &str| {
        command
            .env("SLURM_JOB_ID", &number)
            .env("SLURM_STEP_ID", step);
        command
            .env("SLURM_PROCID", rank)
            .env("SLURM_STEP_NUM_TASKS", "2");
        command
    };
    let rank = |rank| started(&mut in_step(scratch.command(work().build()), "0", rank));
    let ranks = [rank("0"), rank("1")];
    let ranks_in = |outcome: Outcome| {
        let answer = serde_json::from_str(&outcome.success().stdout).unwrap();
        groups(&answer, |it| it["ranks"].clone())
    };
    let mut alone = scratch.hpprof();
    alone.args(["status", "--json", "--slurm-job", &number]);
    assert_eq!(ranks_in(alone.run()), json!([[0, 1]]));

    // As if on two nodes, each copy sees one rank.
    let copy = |copy, job| in_step(status_of(&scratch, job), "1", copy).start();
    let (reporter, scout) = (copy("0", &ranks[0]), copy("1", &ranks[1]));
    assert_eq!(scout.finish().success().stdout, "");
    assert_eq!(ranks_in(reporter.finish()), json!([[0, 1]]));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

fn a_job_is_found_under_slurm() {
    require_event("task-clock");
    require_ptrace();
    require("sbatch");
    let scratch = Scratch::new();
    let mut cluster = scratch.command(program_source("mpi/cluster.sh"));
    cluster.args(["storage/slurm.sh", "attach/slurm_job.sh"].map(program_source));
    cluster.arg(hprun_path()).arg(hpprof_path());
    cluster.arg(Mpi::Mpich.fixture("status/gather.c").build());
    cluster.run().success();
    for way in ["array.json", "step.json", "shell.json"] {
        let answer: Value = serde_json::from_slice(&fs::read(scratch.join(way)).unwrap()).unwrap();
        assert_eq!(
            groups(&answer, |it| json!([it["ranks"], it["frames"][2]])),
            json!([[[0], "MPI_Gather"], [[1], "MPI_Recv"]]),
            "{answer}"
        );
    }
    assert_eq!(Profile::at(scratch.join("profile")).info().ranks(), [0, 1]);
}
