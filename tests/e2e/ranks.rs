//! Jobs whose ranks are simulated by the variables that each launcher sets.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::*;

tests![
    a_rank_count_given_to_hprun_is_explained,
    every_launchers_variables_give_ranks_and_part_jobs,
    a_thousand_ranks_land_in_one_folder,
    a_repeated_key_never_overwrites,
    a_removed_folder_is_not_joined_again,
    an_emptied_folder_is_used_again,
    ranks_agree_on_a_name_with_a_pid_in_it,
    a_batch_script_is_no_rank,
    selections_measure_exactly_their_ranks,
    a_list_that_matches_no_rank_is_reported,
    a_warning_comes_once,
    missing_ranks_are_named,
    quick_ranks_get_one_report,
    a_ranks_start_is_a_few_operations_and_no_listing,
];

/// `$r` stands for the rank, `$n` for the job's size and `$job` for what differs between jobs.
const SLURM: &str = "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=$n SLURM_LOCALID=$((r % 2)) \
                     SLURM_JOB_ID=77 SLURM_STEP_ID=$job";
const OTHER_LAUNCHERS: [&str; 10] = [
    "PALS_RANKID=$r PALS_APID=a-$job",
    "ALPS_APP_PE=$r ALPS_APP_ID=$job",
    "MPT_MPI_RANK=$r MPI_ENVIRONMENT=secret$job",
    "MV2_COMM_WORLD_RANK=$r PMI_ID=$r MV2_COMM_WORLD_SIZE=$n MPIRUN_ID=$job",
    "FLUX_TASK_RANK=$r PMI_RANK=$r PMI_SIZE=$n FLUX_JOB_SIZE=$n FLUX_JOB_ID=ƒ$job",
    "FLUX_TASK_RANK=$r FLUX_JOB_ID=ƒ1 FLUX_JOB_ID_PATH=/ƒ$job/ƒ1",
    "FLUX_TASK_RANK=$r PMI_RANK=$r FLUX_JOB_ID=ƒ1 FLUX_JOB_ID_PATH=/ƒ$job/ƒ1",
    "JSM_NAMESPACE_RANK=$r JSM_NAMESPACE_SIZE=$n LSB_JOBID=$job",
    "RANK=$r WORLD_SIZE=$n TORCHELASTIC_RUN_ID=none MASTER_PORT=$job SLURM_PROCID=0 SLURM_STEP_ID=0",
    "PMIX_RANK=$r PMIX_NAMESPACE=slurm.pmix.77.$job",
];

/// Starts `hprun ARGUMENTS` for each of the ranks at once. The arguments go through the shell.
fn start_ranks(scratch: &Scratch, variables: &str, ranks: &str, arguments: &str) -> Command {
    let script = format!("for r in {ranks}; do {variables} \"$0\" {arguments} & done; wait");
    let mut shell = scratch.command("sh");
    shell.args(["-c", &script]).arg(hprun_path());
    shell.env("job", "1").env("n", "4");
    shell
}

fn slurm_job(scratch: &Scratch, size: u32, arguments: &str) -> Outcome {
    let mut ranks = start_ranks(scratch, SLURM, "$(seq 0 $((n - 1)))", arguments);
    ranks.env("n", size.to_string()).run().success()
}

fn ranks_of_each_folder(scratch: &Scratch) -> Vec<Vec<u32>> {
    let profiles = scratch.profiles();
    let mut ranks: Vec<_> = profiles
        .iter()
        .map(|folder| folder.info().ranks())
        .collect();
    ranks.sort();
    ranks
}

fn experiments(profile: &Profile) -> BTreeSet<[u8; 16]> {
    let files = fs::read_dir(profile.path()).unwrap();
    let processes =
        files.filter_map(|file| hprun_profile::Process::read(&file.unwrap().path()).ok());
    processes.map(|process| process.experiment).collect()
}

/// The two jobs have different ranks, so that only their keys can part them.
fn every_launchers_variables_give_ranks_and_part_jobs() {
    for variables in OTHER_LAUNCHERS.into_iter().chain([SLURM]) {
        let scratch = Scratch::new();
        for (job, ranks) in [("1", "0 1"), ("2", "2 3")] {
            let outcome = start_ranks(&scratch, variables, ranks, "true")
                .env("job", job)
                .run();
            assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
            assert!(!outcome.stderr.contains("secret"));
        }
        assert_eq!(
            ranks_of_each_folder(&scratch),
            [[0, 1], [2, 3]],
            "{variables}"
        );
    }
}

fn a_thousand_ranks_land_in_one_folder() {
    let scratch = Scratch::new();
    // Each rank waits to read from a pipe, and all are let go when the last has been forked.
    let script = format!(
        "mkfifo gate; exec 3<>gate 4<gate; for r in $(seq 0 999); do \
         (exec 3>&-; read _ <&4; {SLURM} exec \"$0\" true) & done; exec 3>&-; wait"
    );
    let mut shell = scratch.command("bash");
    shell.args(["-c", &script]).arg(hprun_path());
    let outcome = shell.env("job", "1").env("n", "1000").run().success();
    assert!(
        outcome.stderr.ends_with(" into hprun-true-77.1\n"),
        "{outcome}"
    );
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_eq!(scratch.profile().info().ranks(), Vec::from_iter(0..1000));
    assert_eq!(experiments(&scratch.profile()).len(), 1);
}

fn a_repeated_key_never_overwrites() {
    let scratch = Scratch::new();
    for size in [2, 2, 3] {
        assert_eq!(slurm_job(&scratch, size, "true").stderr.lines().count(), 1);
    }
    assert_eq!(
        ranks_of_each_folder(&scratch),
        [vec![0, 1], vec![0, 1], vec![0, 1, 2]]
    );
    let ids: BTreeSet<_> = scratch.profiles().iter().flat_map(experiments).collect();
    assert_eq!(ids.len(), 3);
}

fn a_removed_folder_is_not_joined_again() {
    let scratch = Scratch::new();
    slurm_job(&scratch, 2, "echo");
    fs::remove_dir_all(scratch.profile().path()).unwrap();
    slurm_job(&scratch, 2, "true");
    assert_eq!(
        Profile::at(scratch.join("hprun-true-77.1")).info().ranks(),
        [0, 1]
    );
}

fn an_emptied_folder_is_used_again() {
    let scratch = Scratch::new();
    let program = Fixture::new("launcher/hello.c").flag("-static").build();
    let run = || slurm_job(&scratch, 2, &format!("-o out {}", program.display())).stderr;
    let first = run();
    scratch
        .command("sh")
        .args(["-c", "rm out/*"])
        .run()
        .success();
    assert_eq!(run(), first);
    assert_eq!(Profile::at(scratch.join("out")).info().ranks(), [0, 1]);
}

fn ranks_agree_on_a_name_with_a_pid_in_it() {
    let scratch = Scratch::new();
    slurm_job(&scratch, 3, "-o 'hprun-${SLURM_JOB_ID}-$$' true");
    assert_eq!(ranks_of_each_folder(&scratch), [[0, 1, 2]]);
}

fn a_batch_script_is_no_rank() {
    let scratch = Scratch::new();
    let variables = "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=77";
    start_ranks(&scratch, variables, "1 2", "true")
        .run()
        .success();
    assert_eq!(ranks_of_each_folder(&scratch), [[], []] as [[u32; 0]; 2]);
}

fn selections_measure_exactly_their_ranks() {
    for (options, ranks) in [
        ("--traced-ranks 5,1-4:3", &[1, 4, 5][..]),
        ("--traced-rank 7", &[7]),
        ("-f 1/4", &[0, 4]),
        ("--local-ranks 1 --ranks 4-", &[5, 7]),
    ] {
        let scratch = Scratch::new();
        let outcome = slurm_job(&scratch, 8, &format!("{options} true"));
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        assert_eq!(scratch.profile().info().ranks(), ranks);
        let files = fs::read_dir(scratch.profile().path()).unwrap();
        assert_eq!(files.count(), ranks.len() + 1);
    }
}

fn a_list_that_matches_no_rank_is_reported() {
    let scratch = Scratch::new();
    let outcome = slurm_job(&scratch, 4, "--ranks 4,9 echo ran");
    assert_eq!(outcome.stdout, "ran\n".repeat(4));
    let line = "hprun: --ranks 4,9 matches no rank: this job has ranks 0-3\n";
    assert_eq!(outcome.stderr, line);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    let outcome = slurm_job(&scratch, 4, "--ranks 1,9 true");
    assert!(outcome.stderr.contains("names rank 9"), "{outcome}");
}

fn a_warning_comes_once() {
    let scratch = Scratch::new();
    let program = Fixture::new("launcher/hello.c").flag("-static").build();
    // Such a program cannot turn sampling on, and so is not sampled from outside.
    let outcome = slurm_job(
        &scratch,
        8,
        &format!("--delay-sampling {}", program.display()),
    );
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(outcome.stderr.contains("statically linked"), "{outcome}");
}

fn missing_ranks_are_named() {
    let scratch = Scratch::new();
    start_ranks(&scratch, SLURM, "0 3", "true").run().success();
    let info = scratch.profile().hpprof(&["info"]).stdout;
    let names_them = |line: &str| line.to_lowercase().contains("missing") && line.contains("1-2");
    assert!(info.lines().any(names_them), "{info}");
}

fn quick_ranks_get_one_report() {
    let scratch = Scratch::new();
    let outcome = slurm_job(&scratch, 6, "--report true");
    let report = scratch.profile().hpprof(&["report"]).stdout;
    assert!(report.contains("6 ranks"), "{report}");
    assert_eq!(outcome.stderr.split_once('\n').unwrap().1, report);
}

fn a_ranks_start_is_a_few_operations_and_no_listing() {
    let scratch = Scratch::new();
    start_ranks(&scratch, SLURM, "0 1 2", "true")
        .run()
        .success();
    let strace = format!("{SLURM} {} -o calls", require("strace").display());
    let traced = start_ranks(&scratch, &strace, "3", "true").run();
    let calls = fs::read_to_string(scratch.join("calls")).unwrap_or_default();
    if !calls.contains("exited with 0") {
        skip(format!("strace does not work here: {}", traced.stderr));
    }
    assert_eq!(scratch.profile().info().ranks(), [0, 1, 2, 3]);
    assert!(!calls.contains("getdents"), "{calls}");
    let is_ours = |call: &&str| call.contains("hprun-true") || call.contains(".hprun-job");
    let by_path = calls
        .lines()
        .filter(is_ours)
        .filter(|call| !call.starts_with("read"));
    assert!((5..=14).contains(&by_path.count()), "{calls}");
}

fn a_rank_count_given_to_hprun_is_explained() {
    for option in ["-n", "-np"] {
        let outcome = Scratch::new()
            .hprun()
            .args([option, "4", "true"])
            .run()
            .exits_with(2);
        assert!(outcome.stderr.contains("mpiexec -n 4 hprun"), "{outcome}");
    }
}
