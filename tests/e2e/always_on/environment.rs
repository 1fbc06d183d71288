//! `hprun --env`

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{always_on, directory_of, launch, make_root, rank, rows};
use crate::storage::file_systems::{Kind, Mount};
use crate::support::*;

tests![
    each_launch_of_open_mpi_is_a_job,
    each_launch_of_mpich_is_a_job,
    each_launch_of_intel_mpi_is_a_job,
    the_program_cannot_tell,
    sanitized_and_musl_programs_run,
    the_user_opts_out_or_runs_hprun,
    the_job_runs_whatever_is_wrong_with_the_root,
    the_job_runs_while_the_root_hangs,
    users_cannot_read_replace_or_block_each_others_profiles,
    the_modulefile_turns_it_on_and_off,
    the_prolog_measures_each_step,
    a_bad_request_is_refused_at_once,
];

fn check_launches(mpi: Mpi) {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    scratch.script("wrapper", "hostname >/dev/null; $rank 0.02; $rank 0.1");
    let script = "$mpiexec -n 2 $rank 0.1; echo 'int x;' | cc -c -x c -; $rank 0
                  $mpiexec -n 2 ./wrapper";
    let mut shell = always_on(&scratch, &root, script);
    shell
        .envs(mpi.environment())
        .env("mpiexec", mpi.mpiexec_path());
    let outcome = shell.run().success();
    assert_eq!(outcome.stderr, "");

    let jobs = rows(&scratch, &root, &[]);
    let mut ranks: Vec<_> = (jobs
        .iter()
        .map(|job| directory_of(&root, job).info().ranks()))
    .collect();
    ranks.sort();
    assert_eq!(ranks, [vec![0, 0, 1, 1], vec![0, 1]], "{jobs:?}");
    for job in jobs {
        assert_eq!(
            (&job["program"], &job["ending"]),
            (&"rank".into(), &"completed".into())
        );
        let folded = directory_of(&root, &job).folded();
        assert!(folded.seconds("main;work") > 0.1, "{folded}");
    }
}

fn each_launch_of_open_mpi_is_a_job() {
    check_launches(Mpi::Open);
}

fn each_launch_of_mpich_is_a_job() {
    check_launches(Mpi::Mpich);
}

fn each_launch_of_intel_mpi_is_a_job() {
    check_launches(Mpi::Intel);
}

/// Returns how many jobs were measured.
#[track_caller]
fn assert_runs_as_bare(scratch: &Scratch, root: &Path, script: &str) -> usize {
    let mut bare = scratch.command("sh");
    let bare = bare.args(["-ec", script]).env("rank", rank().build()).run();
    let measured = always_on(scratch, root, script).run();
    assert_eq!(
        (measured.status, &measured.stdout, &measured.stderr),
        (bare.status, &bare.stdout, &bare.stderr)
    );
    assert!(bare.stdout.contains("constructed"), "{bare}");
    match root.is_dir() {
        true => rows(scratch, root, &[]).len(),
        false => 0,
    }
}

fn the_program_cannot_tell() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let program = rank().build();
    symlink(&program, scratch.join("alias")).unwrap();
    let text = scratch.write("text", format!("#!{} 0\n", program.display()));
    scratch.copy(text, "script");
    let script = format!(
        "{} ./alias; {} ./script; {} bash -c 'exec -a other $rank'; {} $rank 0 3",
        launch("a"),
        launch("b"),
        launch("c"),
        launch("d")
    );
    assert_eq!(assert_runs_as_bare(&scratch, &root, &script), 4);
}

fn sanitized_and_musl_programs_run() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let sanitized = || rank().flag("-fsanitize=address");
    for program in [
        sanitized().flag("-DOWN_SANITIZER_OPTIONS").build(),
        rank().compiler("musl-gcc").build(),
        rank().flag("-static").build(),
    ] {
        let (program, launch) = (program.display(), launch("a"));
        assert_runs_as_bare(&scratch, &root, &format!("{program}; {launch} {program}"));
    }
}

fn the_user_opts_out_or_runs_hprun() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let launch = launch("a");
    let script = format!(
        "HPRUN_DISABLE=1 {launch} $rank
         {launch} env $hprun -o own $rank 0.1
         {launch} $hprun -o none --ranks 1 $rank"
    );
    always_on(&scratch, &root, &script).run().success();
    assert_eq!(fs::read_dir(root).unwrap().count(), 0);
    assert_eq!(Profile::at(scratch.join("own")).info().ranks(), [0]);
}

fn the_job_runs_whatever_is_wrong_with_the_root() {
    let mount = Mount::new(Kind::Btrfs);
    let scratch = &mount.scratch;
    let script = format!("{} $rank 0.05", launch("a"));
    assert_eq!(
        assert_runs_as_bare(scratch, &scratch.join("new/root"), &script),
        1
    );
    for root in [scratch.write("file", "").join("root"), "/proc/none".into()] {
        assert_eq!(assert_runs_as_bare(scratch, &root, &script), 0);
    }
    let mut fill = scratch.command("dd");
    fill.args(["if=/dev/zero", "of=mount/full", "conv=fsync"])
        .run();
    assert_runs_as_bare(scratch, &mount.path(), &script);

    let gone = scratch.copy(hprun_path(), "gone");
    let mut shell = always_on(scratch, &mount.path(), &format!("rm $hprun; {script}"));
    assert_eq!(shell.env("hprun", gone).run().success().stderr, "");
}

fn the_job_runs_while_the_root_hangs() {
    let mount = Mount::new(Kind::Fuse);
    assert!(mount.set_stalled(true));
    // These would outlast the test if each waited for the root.
    let script = format!("for i in $(seq 100); do {} $rank; done", launch("a"));
    let outcome = always_on(&mount.scratch, &mount.out(), &script)
        .run()
        .success();
    assert_eq!(outcome.stdout.matches("child 0").count(), 100, "{outcome}");
    assert_eq!(outcome.stderr, "");
}

fn users_cannot_read_replace_or_block_each_others_profiles() {
    if !is_root() {
        skip("only root can be two users");
    }
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let as_other = |script: &str| {
        let mut shell = always_on(&scratch, &root, script);
        shell.unprivileged().run()
    };
    let script = format!("umask 0; {} $rank 0.05", launch("a"));
    as_other(&format!(
        "mkdir -m 777 trap; ln -s \"$PWD/trap\" \"$root/0\"; {script}"
    ))
    .success();
    always_on(&scratch, &root, &script).run().success();
    assert_eq!(fs::read_dir(scratch.join("trap")).unwrap().count(), 0);

    let jobs = rows(&scratch, &root, &[]);
    let users = rows(&scratch, &root, &["--by", "user"]);
    assert_eq!((jobs.len(), users.len()), (2, 2), "{jobs:?}");
    let ours = jobs.iter().find(|job| job["user"] == "root").unwrap();
    let own = directory_of(&root, ours)
        .path()
        .parent()
        .unwrap()
        .to_owned();
    assert_eq!(own.metadata().unwrap().mode() & 0o777, 0o700);
    assert!(
        !as_other(&format!("mv '{}' taken", own.display()))
            .status
            .success()
    );
    let hpprof = hpprof_path();
    let seen = as_other(&format!("{} jobs --by user \"$root\"", hpprof.display())).success();
    assert!(
        seen.stdout.starts_with("1 job,") && seen.stderr.is_empty(),
        "{seen}"
    );

    fs::set_permissions(&root, fs::Permissions::from_mode(0o777)).unwrap();
    as_other(&format!("{} $rank", launch("b"))).success();
    let listed = scratch.hpprof().arg("jobs").arg(&root).run().success();
    assert!(
        listed.stdout.starts_with("2 jobs") && listed.stderr.contains("sticky"),
        "{listed}"
    );
}

/// A shipped file, with its two lines set as the manual says.
fn site_copy(scratch: &Scratch, template: &str, name: &str) -> PathBuf {
    let text = fs::read_to_string(repository().join("scripts/packaging").join(template)).unwrap();
    let text = text.replace("/opt/hprun/bin/hprun", hprun_path().to_str().unwrap());
    let root = format!("\"{}\"", make_root(scratch).display());
    let text = scratch.write("text", text.replace("/scratch/hprun", &root));
    scratch.copy(text, name)
}

fn the_modulefile_turns_it_on_and_off() {
    let scratch = Scratch::new();
    site_copy(&scratch, "always-on.tcl", "modules/profiling");
    let script = format!(
        ". {}; module use $PWD/modules; export LD_PRELOAD=libm.so.6
         module load profiling; {} $0; module unload profiling; {} $0
         echo \"left: $LD_PRELOAD$HPRUN_AUTO\"",
        require("/usr/share/modules/init/bash").display(),
        launch("a"),
        launch("b")
    );
    let mut bash = scratch.command("bash");
    let outcome = bash
        .args(["-c", &script])
        .arg(rank().build())
        .run()
        .success();
    assert!(outcome.stdout.ends_with("left: libm.so.6\n"), "{outcome}");
    assert_eq!(outcome.stderr, "");
    assert_eq!(rows(&scratch, &scratch.join("all jobs"), &[]).len(), 1);
}

fn the_prolog_measures_each_step() {
    let scratch = Scratch::new();
    let prolog = site_copy(&scratch, "task-prolog.sh", "prolog");
    let program = rank().build();
    let steps = format!(
        "{0}; srun -n 2 {0} 0.1; srun hostname; srun -n 1 {0}",
        program.display()
    );
    let mut cluster = scratch.command(program_source("mpi/cluster.sh"));
    cluster.env(
        "MORE_SLURM_CONF",
        format!("TaskProlog={}", prolog.display()),
    );
    cluster.arg(program_source("storage/slurm.sh"));
    let batch = "$0 -n 2 -o out --wrap \"$1; touch done\"; until [ -e done ]; do sleep 0.1; done";
    cluster.args(["sh", "-c", batch]).arg(require("sbatch"));
    cluster.arg(steps).run().success();

    let output = fs::read_to_string(scratch.join("out")).unwrap();
    assert!(
        !output.contains("hprun:") && !output.contains("ld.so"),
        "{output}"
    );
    let jobs = rows(&scratch, &scratch.join("all jobs"), &[]);
    let mut ranks: Vec<_> = jobs.iter().map(|job| job["ranks"].as_u64()).collect();
    ranks.sort();
    assert_eq!(ranks, [Some(1), Some(2)], "{output}");
}

fn a_bad_request_is_refused_at_once() {
    let scratch = Scratch::new();
    for (words, named) in [
        (&["--env"][..], "--output"),
        (&["--env", "-o", "root", "-e", "CPUTIM"], "CPUTIME"),
        (&["--env", "-o", "root", "ls"], "COMMAND"),
    ] {
        let outcome = scratch.hprun().args(words).run().exits_with(2);
        assert!(
            outcome.stdout.is_empty() && outcome.stderr.contains(named),
            "{outcome}"
        );
    }
}
