//! The promise on file systems that can stall or go stale, where profiles go through the copier.

pub mod file_systems;
mod launchers;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::status::{await_answer, require_ptrace};
use crate::support::*;
use file_systems::{Kind, Mount};

tests![
    every_ending_leaves_every_sample_on_btrfs,
    every_ending_leaves_every_sample_on_fuse,
    a_frozen_btrfs_does_not_pause_the_program,
    a_stopped_fuse_server_does_not_pause_the_program,
    an_exit_waits_for_a_stalled_file_system_only_so_long,
    a_removed_directory_is_a_warning,
    a_full_disk_is_a_warning,
    a_read_only_file_system_is_named_once,
    refused_mappings_fall_back_to_the_copier,
    a_kill_of_the_copier_too_loses_only_the_stated_interval,
    a_signal_to_the_copier_makes_it_copy,
    another_node_sees_a_healthy_job_move,
    another_node_sees_where_a_job_blocks,
    the_program_sees_nothing_of_the_copier,
    an_orphan_that_outlives_the_copier_is_measured,
    profiles_are_private_whatever_the_umask,
    a_second_copy_of_a_profile_is_not_counted,
];

/// So long that only the copy at a process's end can hold its samples.
const NO_ROUNDS: &str = "--write-interval=3600";

fn job() -> PathBuf {
    Fixture::new("storage/job.c").build()
}

/// The copiers that write to `out`.
fn copiers(out: &Path) -> Vec<i32> {
    let variable = format!("HPRUN_FOLDER={}\0", out.display());
    let is_ours = |pid: &i32| {
        let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        read("cmdline") == "hprun-copier\0" && read("environ").contains(&variable)
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(is_ours).collect()
}

fn signal_copier(out: &Path, signal: i32) {
    let found = copiers(out);
    assert_eq!(found.len(), 1, "{found:?}");
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(found[0], signal) };
}

/// The profile as it stays, with no copier left for `hpprof` to ask.
fn final_profile(out: &Path) -> Profile {
    wait_until("the copier to end", || copiers(out).is_empty());
    Profile::at(out)
}

/// `hpprof` in a pid namespace of its own, from which the job and its copier are out of reach.
fn on_another_node(scratch: &Scratch, arguments: &[&str], out: &Path) -> Command {
    let mut command = scratch.command(require("unshare"));
    command.args(["--pid", "--net", "--fork", "--mount-proc"]);
    command.arg(hpprof_path()).args(arguments).arg(out);
    command
}

#[track_caller]
fn assert_has_the_work(folded: &Folded) {
    let seconds = folded.seconds("main;work");
    assert!((0.25..0.36).contains(&seconds), "{folded}");
}

fn check_endings(mount: &Mount) {
    for ending in ["look", "abort", "9", "15", "11"] {
        let mut hprun = mount.hprun();
        hprun.arg(NO_ROUNDS).arg(job()).args(["work", ending]).run();
        let profile = final_profile(&mount.out());
        assert_has_the_work(&profile.folded());
        let mut report = on_another_node(&mount.scratch, &["report"], &mount.out());
        let report = report.run().success();
        let is_called_whole = report.stdout.contains("Every sample until then is here");
        assert_eq!(is_called_whole, ending != "look", "{report}");
        fs::remove_dir_all(mount.out()).unwrap();
    }
}

fn every_ending_leaves_every_sample_on_btrfs() {
    check_endings(&Mount::new(Kind::Btrfs));
}

fn every_ending_leaves_every_sample_on_fuse() {
    check_endings(&Mount::new(Kind::Fuse));
}

/// Starts the job, and leaves it blocked until a line comes on the returned pipe.
fn start_blocked(hprun: &mut Command, then: &[&str]) -> (Running, impl Write + use<>) {
    hprun.arg(job()).args(["work", "block"]).args(then);
    let mut running = hprun.stdin(Stdio::piped()).start();
    running.wait_for_output("did work");
    let input = running.take_stdin();
    (running, input)
}

fn check_stall(mount: &Mount) {
    let mut hprun = mount.hprun();
    let (running, mut input) = start_blocked(hprun.args(["-t", "-v"]), &["busy", "block"]);
    assert!(mount.set_stalled(true));
    writeln!(input).unwrap();
    running.wait_for_output("did busy");
    assert!(mount.set_stalled(false));
    writeln!(input).unwrap();
    assert_eq!(running.finish().success().stderr, "");

    let profile = final_profile(&mount.out());
    assert_eq!(profile.info().processes.len(), 21);
    let folded = profile.folded();
    assert!(folded.seconds("descend") > 0.25, "{folded}");
}

fn a_frozen_btrfs_does_not_pause_the_program() {
    check_stall(&Mount::new(Kind::Btrfs));
}

fn a_stopped_fuse_server_does_not_pause_the_program() {
    check_stall(&Mount::new(Kind::Fuse));
}

fn an_exit_waits_for_a_stalled_file_system_only_so_long() {
    let mount = Mount::new(Kind::Btrfs);
    let (running, mut input) = start_blocked(mount.hprun().arg(NO_ROUNDS), &["work"]);
    assert!(mount.set_stalled(true));
    writeln!(input).unwrap();
    let outcome = running.finish().success();
    assert!(
        outcome.stderr.contains("has not taken the profile"),
        "{outcome}"
    );
    assert!(mount.set_stalled(false));
    let folded = final_profile(&mount.out()).folded();
    assert!(folded.seconds("main;work") > 0.5, "{folded}");
}

/// The job must end well, and warn once.
fn check_mishap(mut hprun: Command, mishap: impl FnOnce(), cause: &str) {
    let (running, mut input) = start_blocked(&mut hprun, &["busy"]);
    mishap();
    writeln!(input).unwrap();
    let outcome = running.finish().success();
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(lines.len() == 1 && lines[0].contains(cause), "{outcome}");
}

fn a_removed_directory_is_a_warning() {
    let mount = Mount::new(Kind::Btrfs);
    let remove = || wait_until("the removal", || fs::remove_dir_all(mount.out()).is_ok());
    check_mishap(mount.hprun(), remove, "was deleted");
}

fn a_full_disk_is_a_warning() {
    let mount = Mount::new(Kind::Btrfs);
    let fill = || {
        let mut filler = fs::File::create(mount.path().join("filler")).unwrap();
        for size in [1 << 20, 1 << 12] {
            while filler.write_all(&vec![1; size]).is_ok() {}
            let _ = filler.sync_all();
        }
    };
    let mut hprun = mount.hprun();
    hprun.args(["-t", "-e", "CPUTIME@f5000"]);
    check_mishap(hprun, fill, "is full");
}

fn a_read_only_file_system_is_named_once() {
    for storage in ["--storage=mapped", "--storage=buffered"] {
        let mount = Mount::new(Kind::Btrfs);
        let mut hprun = mount.hprun();
        hprun.arg(storage);
        // An open file keeps a mount from becoming read-only, so another mount covers it.
        let mut cover = mount.scratch.command("mount");
        cover.args(["--bind", "-r", "mount", "mount"]);
        check_mishap(hprun, || drop(cover.run().success()), "read-only");
    }
}

fn refused_mappings_fall_back_to_the_copier() {
    let mount = Mount::new(Kind::Fuse);
    let mut hprun = mount.hprun();
    hprun
        .arg("--storage=mapped")
        .arg(job())
        .args(["work", "9"])
        .run();
    assert_has_the_work(&final_profile(&mount.out()).folded());
}

fn a_kill_of_the_copier_too_loses_only_the_stated_interval() {
    let mount = Mount::new(Kind::Btrfs);
    let (running, _input) = start_blocked(&mut mount.hprun(), &[]);
    let mut export = on_another_node(&mount.scratch, &["export", "--format=folded"], &mount.out());
    let mut copied = || Folded::parse(&export.run().stdout).seconds("main;work");
    wait_until("a round of copies", || copied() > 0.25);
    signal_copier(&mount.out(), libc::SIGKILL);
    running.signal(libc::SIGKILL);
    running.finish();

    let here = final_profile(&mount.out()).hpprof(&["report"]);
    let elsewhere = on_another_node(&mount.scratch, &["report"], &mount.out()).run();
    for report in [here, elsewhere] {
        assert!(report.stdout.contains("s may be missing"), "{report}");
    }
}

fn a_signal_to_the_copier_makes_it_copy() {
    let mount = Mount::new(Kind::Btrfs);
    let (_running, _input) = start_blocked(mount.hprun().arg(NO_ROUNDS), &[]);
    let mut export = on_another_node(&mount.scratch, &["export", "--format=folded"], &mount.out());
    let mut copied = || Folded::parse(&export.run().stdout).seconds("main;work");
    assert!(copied() < 0.25);
    signal_copier(&mount.out(), libc::SIGTERM);
    wait_until("the copy", || copied() > 0.25);
    assert_eq!(copiers(&mount.out()).len(), 1);
}

fn another_node_sees_a_healthy_job_move() {
    let mount = Mount::new(Kind::Btrfs);
    let mut hprun = mount.hprun();
    let running = hprun
        .arg(NO_ROUNDS)
        .arg(job())
        .args(["work", "forever"])
        .start();
    running.wait_for_output("did work");
    let mut status = on_another_node(&mount.scratch, &["status", "--json"], &mount.out());
    await_answer(&mut status, |answer| {
        assert_eq!(answer["processes"][0]["stale"], false, "{answer:#}");
        answer["groups"][0]["verdict"] == "moving"
    });
}

fn another_node_sees_where_a_job_blocks() {
    require_ptrace();
    let mount = Mount::new(Kind::Btrfs);
    let (running, _input) = start_blocked(mount.hprun().unprivileged(), &[]);
    let is_saved = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        name.starts_with(".snapshots-") && !name.ends_with(".new")
    };
    wait_until("a look at the quiet process", || {
        fs::read_dir(mount.out()).unwrap().flatten().any(is_saved)
    });
    let mut status = on_another_node(&mount.scratch, &["status", "--json"], &mount.out());
    let is_placed = |answer: &serde_json::Value| {
        let frames = answer["groups"][0]["frames"].as_array();
        frames.is_some_and(|frames| frames.contains(&"await_input".into()))
    };
    await_answer(&mut status, |answer| {
        is_placed(answer) && answer["groups"][0]["verdict"] == "stuck"
    });
    running.signal(libc::SIGKILL);
    running.finish();
    assert_has_the_work(&final_profile(&mount.out()).folded());
    await_answer(&mut status, |answer| {
        is_placed(answer) && answer["groups"][0]["verdict"] == "ended"
    });
}

/// Also as a container's first process, which adopts every orphan.
fn the_program_sees_nothing_of_the_copier() {
    let scratch = Scratch::new();
    let mut prefixes = vec![vec!["env", "--block-signal=CHLD"]];
    if is_root() {
        prefixes.push(vec!["unshare", "--pid", "--fork", "--mount-proc"]);
    }
    for (number, prefix) in prefixes.into_iter().enumerate() {
        let out = scratch.join(number.to_string());
        let run = |hprun: &[&Path]| {
            let mut command = scratch.command(prefix[0]);
            command.args(&prefix[1..]).args(hprun).arg(job());
            command.args(["work", "look"]).run().success().stdout
        };
        let measured = run(&[hprun_path(), NO_ROUNDS.as_ref(), "-o".as_ref(), &out]);
        assert_eq!(measured, run(&[]));
        assert_has_the_work(&final_profile(&out).folded());
    }
}

fn an_orphan_that_outlives_the_copier_is_measured() {
    let scratch = Scratch::new();
    let out = scratch.join("out");
    let parent = Fixture::new("storage/orphan.c").flag("-static").build();
    let mut hprun = scratch.hprun();
    hprun
        .args([NO_ROUNDS, "-o"])
        .args([&out, &parent, &job()])
        .arg("work");
    let mut running = hprun.unprivileged().stdin(Stdio::piped()).start();
    running.wait_for_output("orphaned");
    final_profile(&out);
    writeln!(running.take_stdin()).unwrap();
    running.finish().success();
    assert_has_the_work(&final_profile(&out).folded());
}

fn profiles_are_private_whatever_the_umask() {
    let scratch = Scratch::new();
    for storage in ["mapped", "buffered"] {
        let out = scratch.join(storage);
        let mut hprun = scratch.command("sh");
        hprun
            .args(["-c", r#"umask 0; exec "$@""#, "sh"])
            .arg(hprun_path());
        hprun
            .args(["-v", "--storage", storage, "-o"])
            .arg(&out)
            .arg(job());
        hprun.args(["umask", "busy"]).run().success();
        let merged = scratch.join(format!("{storage}.hpprof"));
        final_profile(&out).hpprof(&["merge", "-o", merged.to_str().unwrap()]);

        let files = fs::read_dir(&out)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = files.filter(|path| !path.ends_with("job.id")).collect();
        assert!(paths.len() > 21, "{paths:?}");
        paths.extend([out, merged]);
        for path in paths {
            let mode = path.metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o077, 0, "{path:?}");
        }
    }
}

fn a_second_copy_of_a_profile_is_not_counted() {
    let scratch = Scratch::new();
    let out = scratch.join("out");
    let mut hprun = scratch.hprun();
    hprun
        .arg("-o")
        .arg(&out)
        .envs([("PMI_RANK", "0"), ("PMI_SIZE", "1")]);
    let (running, mut input) = start_blocked(&mut hprun, &["work"]);
    let copy = |name| fs::copy(out.join("rank-0.hprun"), out.join(name)).unwrap();
    copy("early.hprun");
    writeln!(input).unwrap();
    running.finish().success();
    copy("rank-1.hprun");

    let profile = Profile::at(&out);
    assert_eq!(profile.info().ranks(), [0]);
    let folded = profile.folded();
    assert!(
        (0.5..0.7).contains(&folded.seconds("main;work")),
        "{folded}"
    );
}
