//! The `hprun` command on one process: what it refuses, what it passes on, and where it writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use crate::support::*;

tests![
    ls_is_unchanged_and_one_line_says_where_the_profile_goes,
    the_program_inherits_what_it_would_alone,
    a_closed_or_broken_stderr_stops_nothing,
    programs_that_cannot_run_end_as_in_a_shell,
    a_script_with_no_interpreter_line_runs,
    bad_requests_are_refused_before_the_program_starts,
    programs_that_cannot_be_measured_run_and_say_why,
    a_setuid_program_runs_and_says_why_it_is_not_measured,
    a_limit_on_file_size_costs_only_the_profile,
    the_output_name_is_expanded,
    an_earlier_run_stays_whole,
    hpcrun_lines_work,
    the_users_preloads_come_first,
    the_inner_of_two_hpruns_measures,
    an_installed_runtime_is_preferred,
    the_runtime_is_unpacked_elsewhere_when_tmp_is_noexec,
    verbose_logs_the_steps,
    report_prints_to_stderr_and_ends_as_the_program_did,
    report_passes_signals_on,
    the_program_dies_with_a_killed_reporter,
];

fn shell(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.command("bash");
    command.args(["-c", script]).env("HPRUN", hprun_path());
    command
}

#[track_caller]
fn assert_says(outcome: &Outcome, text: &str) {
    assert!(outcome.stderr.contains(text), "no {text:?} in {outcome}");
}

fn ls_is_unchanged_and_one_line_says_where_the_profile_goes() {
    let scratch = Scratch::new();
    let bare = scratch.command("ls").arg("/usr").run().success();
    let measured = scratch.hprun().args(["ls", "/usr"]).run().success();
    assert_eq!(measured.stdout, bare.stdout);
    let folder = format!("hprun-ls-{}", measured.pid);
    let line = format!(
        "hprun: sampling CPUTIME at 200 samples a second (falling to 8 in a long run) into {folder}\n"
    );
    assert_eq!(measured.stderr, line);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    let processes = Profile::at(scratch.join(folder)).info().processes;
    assert_eq!(processes.len(), 1);
    assert_eq!((processes[0].pid, processes[0].rank), (measured.pid, None));
}

fn the_program_inherits_what_it_would_alone() {
    let scratch = Scratch::new();
    scratch.copy(Fixture::new("launcher/inherited.c").build(), "app");
    for setup in ["", "exec 0<&- 7>&1; umask 27; trap '' PIPE XFSZ CHLD INT;"] {
        let run = |hprun| {
            let script = format!("{setup} PATH=:$PATH; exec {hprun} app -t '' -- $'\\xff a'");
            shell(&scratch, &script).run().success().stdout
        };
        let bare = run("");
        assert_eq!(bare.contains("ignored 13"), !bare.contains("open 0"));
        assert_eq!(run("$HPRUN"), bare);
        assert_eq!(run("$HPRUN --report"), bare);
    }
}

fn a_closed_or_broken_stderr_stops_nothing() {
    let scratch = Scratch::new();
    for stderr in ["exec 2>&-", "exec 2> >(:); wait $!"] {
        for options in ["", "--report"] {
            let script = format!("{stderr}; exec $HPRUN {options} echo ran");
            assert_eq!(shell(&scratch, &script).run().success().stdout, "ran\n");
        }
    }
    for profile in scratch.profiles() {
        assert_eq!(profile.info().processes.len(), 1);
    }
}

fn programs_that_cannot_run_end_as_in_a_shell() {
    let scratch = Scratch::new();
    scratch.write("plain", "");
    scratch.copy(scratch.write("text", "#!/bin/sh\r\n"), "windows");
    scratch.copy(scratch.write("bytes", "\0\x01\x02"), "junk");
    for (program, status, why) in [
        ("no-such-program", 127, "command not found"),
        ("", 127, "command not found"),
        ("./absent", 127, "no such file"),
        ("plain", 127, "write ./plain"),
        ("./windows", 127, "Windows line ends"),
        ("./plain", 126, "chmod +x ./plain"),
        ("/usr", 126, "it is a directory"),
        ("./junk", 126, "no program for this machine"),
    ] {
        for options in [&[][..], &["--report"]] {
            let outcome = scratch.hprun().args(options).arg(program).run();
            assert_says(&outcome.exits_with(status), why);
            assert!(scratch.profiles().is_empty(), "{program} left a folder");
        }
    }
}

fn a_script_with_no_interpreter_line_runs() {
    let scratch = Scratch::new();
    let script = scratch.copy(scratch.write("text", "echo $1; exit 5\n"), "script");
    let outcome = scratch.hprun().arg(script).arg("word").run().exits_with(5);
    assert_eq!(outcome.stdout, "word\n");
}

fn bad_requests_are_refused_before_the_program_starts() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    for (options, why) in [
        (&["-e", "CPUTYME"][..], "CPUTIME"),
        (&["-e", "CPUTIME@f0"], "CPUTIME@f0"),
        (&["-e", "IO@5"], "no rate"),
        (&["--rank", "0"], "--ranks"),
        (&["--ranks", "3-1"], "runs backwards"),
        (&["--ranks", "-1"], "expected a rank number"),
        (&["--debug=x"], "expected a rank number"),
        (&["-f", "1.5"], "from 0 to 1"),
        (&["-nu"], "--view flat"),
        (&["--storage=mapped", "--write-interval=1"], "leave out one"),
        (&["-o", "run-${NOT_SET}"], "NOT_SET is not set"),
        (&["-o", "file"], "not a directory; choose another directory"),
        (&["-o", "file/below"], "not a directory; choose another"),
        (&["-o", "/usr"], "permission denied; choose another"),
        (&["-o", "/usr/new"], "permission denied; choose another"),
        (&["-o", "/proc/new"], "cannot write a profile in /proc/new"),
    ] {
        let mut hprun = scratch.hprun();
        let outcome = hprun
            .unprivileged()
            .args(options)
            .args(["echo", "ran"])
            .run();
        assert_eq!(outcome.stdout, "");
        assert_says(&outcome.exits_with(2), why);
    }
    assert_says(&scratch.hprun().run().exits_with(2), "no program");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}

/// The one line on stderr is ours, so the program's loader has not complained.
fn assert_runs_unmeasured(scratch: &Scratch, wrapper: &Path, program: &Path, why: &str) {
    let mut hprun = scratch.command(wrapper);
    let outcome = hprun.args([hprun_path(), program]).unprivileged().run();
    assert_eq!(outcome.stdout, "hello\n");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_says(&outcome.exits_with(7), &format!("is not measured: {why}"));
    let info = scratch.profile().hpprof(&["info"]);
    assert!(info.to_string().contains(why), "{info}");
}

/// With perf events, static and musl programs would be sampled from outside.
fn programs_that_cannot_be_measured_run_and_say_why() {
    let hello = || Fixture::new("launcher/hello.c");
    let deny = Fixture::new("deny_perf_event.c").build();
    let mut cases = vec![
        (hello().flag("-static"), "it is statically linked"),
        (hello().flag("-static-pie"), "it is statically linked"),
        (hello().compiler("musl-gcc"), "it is linked with musl"),
    ];
    if cfg!(target_arch = "x86_64") {
        cases.push((hello().flag("-m32"), "it is a 32-bit program"));
    }
    for (fixture, why) in cases {
        let program = fixture.build();
        if Command::new(&program).output().is_err() {
            skip(format!("this kernel cannot run a program where {why}"));
        }
        assert_runs_unmeasured(&Scratch::new(), &deny, &program, why);
        let scratch = Scratch::new();
        let text = scratch.write("text", format!("#! {} -x\n", program.display()));
        assert_runs_unmeasured(&scratch, &deny, &scratch.copy(text, "script"), why);
    }
}

fn a_setuid_program_runs_and_says_why_it_is_not_measured() {
    let scratch = Scratch::new();
    let mount = scratch.command("findmnt").args(["-T", "."]).run().stdout;
    if !is_root() || mount.contains("nosuid") {
        skip("only root can make a setuid program, and not on a nosuid mount");
    }
    let program = scratch.copy(Fixture::new("launcher/hello.c").build(), "hello");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    assert_runs_unmeasured(&scratch, Path::new("env"), &program, "it is setuid");
    let owner = scratch.hprun().arg(&program).run().exits_with(7);
    assert_says(&owner, "sampling CPUTIME");
}

fn a_limit_on_file_size_costs_only_the_profile() {
    let scratch = Scratch::new();
    let outcome = shell(&scratch, "ulimit -f 0; $HPRUN echo ran")
        .run()
        .success();
    assert_eq!(outcome.stdout, "ran\n");
    assert_says(&outcome, "the program runs unmeasured");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

fn the_output_name_is_expanded() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.args(["-o", "new/$JOB ${JOB}x.$$/", "true"]);
    let outcome = hprun.env("JOB", "7").run().success();
    let folder = format!("new/7 7x.{}", outcome.pid);
    assert_says(&outcome, &format!("into '{folder}'\n"));
    assert_eq!(Profile::at(scratch.join(folder)).info().processes.len(), 1);
}

fn an_earlier_run_stays_whole() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("out")).unwrap();
    let run = |folder| scratch.hprun().args(["-o", folder, "true"]).run().success();
    let runs = ["out", "out/", "out", ".", "."].map(run);
    assert_says(&runs[1], "hpprof report out and hpprof report out-2");
    for (run, folder) in runs.iter().zip(["out", "out-2", "out-3", ".", "run-2"]) {
        let processes = Profile::at(scratch.join(folder)).info().processes;
        assert_eq!(Vec::from_iter(processes.iter().map(|p| p.pid)), [run.pid]);
    }
}

fn hpcrun_lines_work() {
    let scratch = Scratch::new();
    let script = "$HPRUN --disable-auditor -ds -m 0 -fp 1/1 -t -c f50 --event CPUTIME -r echo -ds";
    let outcome = shell(&scratch, script).run().success();
    assert_eq!(outcome.stdout, "-ds\n");
    assert_says(&outcome, "CPUTIME at 50 samples a second, with a trace,");
}

fn the_users_preloads_come_first() {
    let scratch = Scratch::new();
    for (event, last) in [
        ("CPUTIME", "/libhprun.so"),
        ("REALTIME", "/libhprun-waits.so"),
    ] {
        let mut hprun = scratch.hprun();
        hprun.args(["-e", event, "printenv", "LD_PRELOAD"]);
        let list = hprun.env("LD_PRELOAD", "libm.so.6").run().success().stdout;
        assert!(
            list.starts_with("libm.so.6:") && list.trim().ends_with(last),
            "{list}"
        );
    }
}

fn the_inner_of_two_hpruns_measures() {
    let scratch = Scratch::new();
    let script = "exec $HPRUN -e REALTIME -o outer $HPRUN -o inner printenv LD_PRELOAD";
    let outcome = shell(&scratch, script).run().success();
    assert_eq!(outcome.stdout.matches("libhprun").count(), 1, "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    let inner = Profile::at(scratch.join("inner")).info().processes;
    assert_eq!((inner.len(), &*inner[0].state), (1, "exited"));
}

fn an_installed_runtime_is_preferred() {
    let scratch = Scratch::new();
    for (prefix, is_usable) in [("prefix", true), ("with space", false)] {
        let hprun = scratch.copy(hprun_path(), &format!("{prefix}/bin/hprun"));
        scratch
            .command(&hprun)
            .arg("--install-runtime")
            .run()
            .success();
        let run = |arguments: &[&str]| {
            let mut command = scratch.command(&hprun);
            command.unprivileged().env_remove("HOME");
            command.args(arguments).run().success()
        };
        let outcome = run(&["printenv", "LD_PRELOAD"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        let is_installed = Path::new(&outcome.stdout).starts_with(scratch.join(prefix));
        assert_eq!(is_installed, is_usable, "{outcome}");
        let version = run(&["--version"]).stdout;
        assert!(
            version.ends_with(&format!("runtime {}", outcome.stdout)),
            "{version}"
        );
    }
}

fn the_runtime_is_unpacked_elsewhere_when_tmp_is_noexec() {
    let scratch = Scratch::new();
    // The mounts hide /tmp, so hprun is started through a descriptor.
    let mounts = "for dir in /tmp /var/tmp; do mount -t tmpfs -o noexec none $dir; done; \
                  mount -t tmpfs none /dev/shm";
    let private = |script: String| {
        let mut unshare = scratch.command("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-ec", &script]);
        unshare
            .arg(hprun_path())
            .env_remove("HOME")
            .env_remove("TMPDIR")
            .run()
    };
    if !private(mounts.to_owned()).status.success() {
        skip("no private mounts can be made here");
    }
    let hprun = "/proc/self/fd/3 -o /tmp/out";
    let outcome = private(format!("exec 3<$0; {mounts}; {hprun} cat /proc/self/maps")).success();
    assert!(outcome.stdout.contains("/dev/shm/hprun-0/"), "{outcome}");
}

fn verbose_logs_the_steps() {
    let scratch = Scratch::new();
    let outcome = scratch
        .hprun()
        .args(["--verbose", "/bin/true"])
        .run()
        .success();
    let host = &scratch.profile().info().processes[0].host;
    let log = scratch
        .profile()
        .path()
        .join(format!("{host}-{}.log", outcome.pid));
    let log = fs::read_to_string(log).unwrap();
    let mut launchers = log.lines().filter(|line| line.contains(" launcher: "));
    assert!(
        launchers
            .next_back()
            .unwrap()
            .ends_with("exec \"/bin/true\""),
        "{log}"
    );
    assert!(
        !log.lines().last().unwrap().contains(" launcher: "),
        "{log}"
    );
}

fn report_prints_to_stderr_and_ends_as_the_program_did() {
    for (ending, code, signal) in [("exit 9", Some(9), None), ("kill -ABRT $$", None, Some(6))] {
        let scratch = Scratch::new();
        let script = format!("echo out; {ending}");
        let outcome = scratch
            .hprun()
            .args(["--report", "sh", "-c", &script])
            .run();
        assert_eq!(
            (outcome.status.code(), outcome.status.signal()),
            (code, signal)
        );
        assert_eq!(outcome.stdout, "out\n");
        let report = scratch.profile().hpprof(&["report"]).stdout;
        assert_says(&outcome, report.lines().next().unwrap());
    }
}

fn report_passes_signals_on() {
    let scratch = Scratch::new();
    let script = "trap 'echo got-usr1' USR1; trap 'exit 4' TERM; echo ready; \
                  while :; do sleep 0.02; done";
    let running = scratch
        .hprun()
        .args(["--report", "sh", "-c", script])
        .start();
    running.wait_for_output("ready");
    running.signal(libc::SIGUSR1);
    running.wait_for_output("got-usr1");
    running.signal(libc::SIGTERM);
    running.finish().exits_with(4);
}

fn the_program_dies_with_a_killed_reporter() {
    let scratch = Scratch::new();
    let script = "echo ready; exec sleep 1000";
    let running = scratch
        .hprun()
        .args(["--report", "sh", "-c", script])
        .start();
    running.wait_for_output("ready");
    running.signal(libc::SIGKILL);
    // This waits until the program has closed its stdout.
    assert_eq!(running.finish().status.signal(), Some(libc::SIGKILL));
}
