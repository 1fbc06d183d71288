//! The promises of `docs/storage.md` on NFS, which a guest of `scripts/test-kernels` serves to itself.
//! These tests stall the server and change the kernel's settings, so they run one at a time.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Once;
use std::time::Duration;

use serde_json::{Value, json};

use crate::status::await_answer;
use crate::support::*;

tests![
    a_killed_program_leaves_its_whole_profile,
    a_stalled_server_does_not_pause_the_program,
    a_directory_removed_by_another_client_gives_a_warning,
    status_on_another_client_sees_a_job_move,
    status_on_another_client_shows_where_a_job_waits,
    status_shows_the_wait_under_yama,
];

/// A job that writes through one client, and is looked at through the other.
struct Job {
    scratch: Scratch,
    running: Running,
    here: PathBuf,
    there: PathBuf,
}

impl Job {
    fn start(version: u8, way: &str) -> Self {
        static SERVER: Once = Once::new();
        require_guest();
        SERVER.call_once(|| drop(Command::new(program_source("nfs/serve.sh")).run().success()));
        let scratch = Scratch::new();
        let name = scratch.path().file_name().unwrap();
        let on = |client| PathBuf::from(format!("/nfs/{version}/{client}")).join(name);
        fs::create_dir(on("a")).unwrap();
        fs::set_permissions(on("a"), fs::Permissions::from_mode(0o777)).unwrap();
        let (here, there) = (on("a").join("out"), on("b").join("out"));

        let mut hprun = scratch.hprun();
        hprun.unprivileged().stdin(Stdio::piped());
        hprun.arg("-o").arg(&here);
        let program = Fixture::new("nfs/job.c").build();
        let running = hprun.arg(program).arg(way).start();
        running.wait_for_output("ready");
        Self {
            scratch,
            running,
            here,
            there,
        }
    }

    /// Asks from a pid namespace in which the job cannot be seen, as on a login node.
    #[track_caller]
    fn await_verdict(&self, verdict: &str) -> Value {
        let mut status = self.scratch.command("unshare");
        status.args(["--map-root-user", "--pid", "--fork", "--mount-proc"]);
        status.arg(hpprof_path()).args(["status", "--json"]);
        let status = status.arg(&self.there).unprivileged();
        await_answer(status, |it| it["groups"][0]["verdict"] == verdict)
    }

    fn finish(mut self) -> Outcome {
        drop(self.running.take_stdin());
        self.running.finish().success()
    }
}

/// Runs one shell command now and another when dropped, so that a failure spoils no later test.
struct Until(&'static str);

impl Until {
    fn new(now: &str, undo: &'static str) -> Self {
        shell(now);
        Self(undo)
    }
}

impl Drop for Until {
    fn drop(&mut self) {
        shell(self.0);
    }
}

fn shell(command: &str) {
    Command::new("sh").args(["-c", command]).run().success();
}

fn a_killed_program_leaves_its_whole_profile() {
    for (version, signal) in [(3, libc::SIGKILL), (4, libc::SIGKILL), (4, libc::SIGTERM)] {
        let job = Job::start(version, "wait");
        // The whole process group, as a launcher does it.
        shell(&format!("kill -{signal} -{}", job.running.pid()));
        job.running.finish();
        let profile = Profile::at(job.there);
        wait_until("the last copy", || {
            profile.info().processes.iter().any(|it| it.state == "dead")
        });
        let folded = profile.folded();
        let seconds = folded.seconds("main;prepare");
        assert!((seconds - 0.6).abs() < 0.03, "NFSv{version}:\n{folded}");
    }
}

fn a_stalled_server_does_not_pause_the_program() {
    let job = Job::start(3, "iterate");
    let there = job.there.clone();
    let stall = Until::new("ip link set lo down", "ip link set lo up");
    let mut touch = job.scratch.command("sh");
    touch.args(["-c", r#"touch "$0.other" && echo done"#]);
    let touch = touch.arg(&job.here).start();
    std::thread::sleep(Duration::from_secs(4));
    assert_eq!(touch.stdout(), "", "the server did not stall");
    drop(stall);
    touch.finish().success();

    let outcome = job.finish();
    let longest_step: f64 = outcome.stdout.trim().parse().unwrap();
    assert!(longest_step < 1.0, "{outcome}");
    let folded = Profile::at(there).folded();
    let share = folded.total() as f64 / outcome.cpu_time.as_micros() as f64;
    assert!(share > 0.9, "of {:?}:\n{folded}", outcome.cpu_time);
}

/// Were the profile mapped, its pages could not be read again, which is SIGBUS.
fn a_directory_removed_by_another_client_gives_a_warning() {
    let job = Job::start(3, "iterate");
    wait_until("the directory's removal", || {
        fs::remove_dir_all(&job.there).is_ok()
    });
    for _ in 0..3 {
        shell("sync; echo 3 >/proc/sys/vm/drop_caches");
        std::thread::sleep(Duration::from_secs(1));
    }
    let outcome = job.finish();
    let is_warning = |line: &&str| line.starts_with("hprun: ") && line.contains("lost");
    assert_eq!(
        outcome.stderr.lines().filter(is_warning).count(),
        1,
        "{outcome}"
    );
}

fn status_on_another_client_sees_a_job_move() {
    for version in [3, 4] {
        let job = Job::start(version, "iterate");
        let answer = job.await_verdict("moving");
        assert_eq!(answer["groups"][0]["frames"][1], "iterate", "{answer:#}");
        job.finish();
    }
}

fn status_shows_the_wait(version: u8) {
    let job = Job::start(version, "wait");
    let answer = job.await_verdict("stuck");
    let expected = json!(["main", "await_input", "read"]);
    assert_eq!(answer["groups"][0]["frames"], expected, "{answer:#}");
    job.finish();
}

fn status_on_another_client_shows_where_a_job_waits() {
    status_shows_the_wait(3);
    status_shows_the_wait(4);
}

/// Only a process's ancestors may then look at it, unless it names another.
fn status_shows_the_wait_under_yama() {
    require_guest();
    let _yama = Until::new(
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope",
        "echo 0 >/proc/sys/kernel/yama/ptrace_scope",
    );
    status_shows_the_wait(4);
}
