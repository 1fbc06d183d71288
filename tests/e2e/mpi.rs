//! Jobs under the real Intel MPI, MPICH and Open MPI, on one node and on two simulated ones.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

inventory::submit!(Registration(|| {
    macro_rules! under {
        ($($mpis:expr => [$($test:ident),+ $(,)?],)+) => {{
            let mut trials = Vec::new();
            $(for mpi in $mpis {$(
                let name = format!("{}::{mpi:?}", stringify!($test));
                trials.push(trial(module_path!(), &name, move || $test(mpi)));
            )+})+
            trials
        }};
    }
    under! {
        [Mpi::Open, Mpi::Mpich, Mpi::Intel] => [
            two_nodes_share_one_folder,
            only_the_chosen_ranks_are_measured,
            ranks_are_right_behind_wrappers_with_stale_variables,
            jobs_stay_apart,
            hprun_before_the_launcher_measures_the_ranks,
            a_script_that_runs_the_launcher_is_told_the_order,
            a_program_with_no_launcher_is_measured,
            a_job_that_fails_keeps_every_ranks_samples,
            a_job_gets_one_report,
        ],
        // Spawning fails in Debian's MPICH.
        [Mpi::Open, Mpi::Intel] => [spawned_ranks_are_worlds_of_their_own],
        [Mpi::Mpich] => [jobs_stay_apart_when_the_key_repeats, null_types_are_still_accepted],
        [Mpi::Intel] => [spawned_ranks_join_their_own_job_when_the_key_repeats],
        [Mpi::Open] => [ranks_that_fail_still_get_their_report, a_refusal_is_not_repeated_by_every_rank],
    }
}));

tests![
    ranks_forked_before_main_are_ranks,
    the_runtime_has_no_mpi_symbol
];

fn program(mpi: Mpi) -> PathBuf {
    mpi.fixture("mpi/ranks.c").build()
}

/// `mpiexec -n RANKS hprun`.
fn job(mpi: Mpi, scratch: &Scratch, ranks: u32) -> Command {
    let mut mpiexec = mpi.mpiexec(scratch);
    mpiexec.args(["-n", &ranks.to_string()]).arg(hprun_path());
    mpiexec
}

/// The same, with half of the ranks on `nodea` and half on `nodeb`.
pub fn job_on_two_nodes(mpi: Mpi, scratch: &Scratch, ranks: u32) -> Command {
    let cluster = scratch.copy(program_source("mpi/cluster.sh"), "cluster");
    let shell = scratch.copy(program_source("mpi/remote-shell.sh"), "remote-shell");
    let probe = scratch.command(&cluster).arg("true").run();
    if !probe.status.success() {
        skip(format!("no private network can be made: {}", probe.stderr));
    }
    let half = ranks / 2;
    let options = match mpi {
        Mpi::Mpich => format!("-hosts nodea,nodeb -ppn {half} -launcher ssh -launcher-exec"),
        Mpi::Intel => format!("-hosts nodea,nodeb -perhost {half} -bootstrap ssh -bootstrap-exec"),
        Mpi::Open => format!("--host nodea:{half},nodeb:{half} --mca plm_rsh_agent"),
    };
    let mut command = scratch.command(cluster);
    command.envs(mpi.environment()).arg(mpi.mpiexec_path());
    // The nodes share one /tmp and /dev/shm, which real ones would not.
    command
        .env("OMPI_MCA_btl", "self,tcp")
        .env("OMPI_MCA_mpi_yield_when_idle", "1");
    command.args(options.split(' ')).arg(shell);
    command.args(["-n", &ranks.to_string()]).arg(hprun_path());
    command
}

fn our_lines(outcome: &Outcome) -> Vec<&str> {
    let lines = outcome.stderr.lines();
    lines.filter(|line| line.starts_with("hprun:")).collect()
}

/// Exactly these ranks are there, and each has the work of the process that MPI gave its number.
#[track_caller]
fn assert_ranks(profile: &Profile, ranks: &[u32]) {
    let folded = profile.folded_with(&["--per", "rank"]);
    let mut found = BTreeSet::new();
    for (frames, _) in &folded.stacks {
        let rank = (frames[0].strip_prefix("rank ")).and_then(|label| label.split(',').next());
        let work = frames.iter().find_map(|name| name.strip_prefix("rank_"));
        assert!(work.is_none() || work == rank, "{frames:?}");
        found.extend(rank.map(|rank| rank.parse::<u32>().unwrap()));
    }
    assert_eq!(Vec::from_iter(found), ranks, "{folded}");
    for rank in ranks {
        assert!(folded.seconds(&format!("rank_{rank}")) > 0.02, "{folded}");
    }
}

fn two_nodes_share_one_folder(mpi: Mpi) {
    let scratch = Scratch::new();
    let outcome = job_on_two_nodes(mpi, &scratch, 4)
        .arg(program(mpi))
        .run()
        .success();
    assert_eq!(outcome.stdout, "all have worked\n");
    assert_eq!(our_lines(&outcome).len(), 1, "{outcome}");
    assert_ranks(&scratch.profile(), &[0, 1, 2, 3]);
    for process in scratch.profile().info().processes {
        assert_eq!(
            process.host,
            ["nodea", "nodeb"][process.rank.unwrap() as usize / 2]
        );
    }
}

fn only_the_chosen_ranks_are_measured(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut job = job_on_two_nodes(mpi, &scratch, 8);
    let script = "echo ${PMI_RANK:-$PMIX_RANK}${HPRUN_FOLDER:+ measured}";
    let outcome = job
        .args(["--ranks", "1,5", "sh", "-c", script])
        .run()
        .success();
    let mut lines: Vec<_> = outcome.stdout.lines().collect();
    lines.sort();
    assert_eq!(lines.join(","), "0,1 measured,2,3,4,5 measured,6,7");
    assert_eq!(our_lines(&outcome).len(), 1, "{outcome}");
    assert_eq!(scratch.profile().info().ranks(), [1, 5]);
}

/// Also an MPMD launch: its two parts run programs of different names.
fn ranks_are_right_behind_wrappers_with_stale_variables(mpi: Mpi) {
    let scratch = Scratch::new();
    let inner = scratch.script("bind.sh", "hostname >/dev/null; \"$@\"; true");
    let outer = scratch.script("outer.sh", "SLURM_STEP_ID=1 \"$@\"; true");
    let mut job = job(mpi, &scratch, 1);
    job.arg(inner).arg(program(mpi)).args([":", "-n", "2"]);
    job.arg(outer).arg(hprun_path()).arg(program(mpi));
    job.env("SLURM_PROCID", "0").env("SLURM_STEP_ID", "0");
    job.env(
        if mpi == Mpi::Open {
            "PMI_RANK"
        } else {
            "OMPI_COMM_WORLD_RANK"
        },
        "0",
    );
    let outcome = job.run().success();
    assert_eq!(our_lines(&outcome).len(), 1, "{outcome}");
    assert_ranks(&scratch.profile(), &[0, 1, 2]);
    let info = scratch.profile().hpprof(&["info"]).stdout;
    assert!(info.contains("3 ranks"), "{info}");
}

fn jobs_stay_apart(mpi: Mpi) {
    let scratch = Scratch::new();
    let start = |label: &str, options: &[&str]| {
        // Open MPI's launchers race to make their session folder when they share one.
        let own_tmp = scratch.join(format!("tmp-{label}"));
        fs::create_dir(&own_tmp).unwrap();
        let mut job = job(mpi, &scratch, 2);
        job.env("TMPDIR", own_tmp)
            .args(options)
            .args(["true", label])
            .start()
    };
    let at_once = [
        start("a", &[]),
        start("b", &[]),
        start("c", &["-o", "out"]),
        start("d", &["-o", "out"]),
    ];
    for running in at_once {
        running.finish().success();
    }
    start("e", &[]).finish().success();
    let mut profiles = scratch.profiles();
    assert_eq!(profiles.len(), 3);
    profiles.extend(["out", "out-2"].map(|name| Profile::at(scratch.join(name))));
    for profile in profiles {
        let info = profile.info();
        assert_eq!(info.ranks(), [0, 1]);
        assert_eq!(info.processes[0].command, info.processes[1].command);
    }
}

/// In a private network, every job gets the first port of the range, and the same pids.
fn jobs_stay_apart_when_the_key_repeats(mpi: Mpi) {
    let scratch = Scratch::new();
    let choices: [(&str, &[u32]); 3] = [("0,2", &[0, 2]), ("1,3", &[1, 3]), ("all", &[0, 1, 2, 3])];
    for (list, _) in choices {
        let mut job = job_on_two_nodes(mpi, &scratch, 4);
        job.env("MPIEXEC_PORT_RANGE", "50000:50100");
        job.args(["-o", "out", "--ranks", list, "true"])
            .run()
            .success();
    }
    let key =
        |folder| fs::read_to_string(scratch.join(folder).join("job.id")).unwrap()[..12].to_owned();
    for (folder, (_, ranks)) in ["out", "out-2", "out-3"].into_iter().zip(choices) {
        assert_eq!(key(folder), key("out"));
        assert_eq!(Profile::at(scratch.join(folder)).info().ranks(), ranks);
    }
}

fn hprun_before_the_launcher_measures_the_ranks(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun.envs(mpi.environment()).arg(mpi.mpiexec_path());
    let outcome = hprun.args(["-n", "2"]).arg(program(mpi)).run().success();
    assert!(
        our_lines(&outcome)[1].contains("put hprun after the launcher"),
        "{outcome}"
    );
    assert_ranks(&scratch.profile(), &[0, 1]);
    assert_eq!(scratch.profile().info().processes.len(), 2);
}

fn a_script_that_runs_the_launcher_is_told_the_order(mpi: Mpi) {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    hprun
        .envs(mpi.environment())
        .args(["sh", "-c", "\"$0\" -n 2 \"$1\"; true"]);
    let outcome = hprun
        .arg(mpi.mpiexec_path())
        .arg(program(mpi))
        .run()
        .success();
    let lines = our_lines(&outcome);
    assert!(
        lines.len() == 2 && lines[1].contains("put hprun after the launcher"),
        "{outcome}"
    );
    assert_eq!(scratch.profile().info().ranks(), [0, 1]);
}

fn a_program_with_no_launcher_is_measured(mpi: Mpi) {
    let scratch = Scratch::new();
    let outcome = scratch
        .hprun()
        .envs(mpi.environment())
        .arg(program(mpi))
        .run()
        .success();
    assert_eq!(outcome.stdout, "all have worked\n");
    assert!(scratch.profile().folded().seconds("main;rank_0") > 0.02);
    let info = scratch.profile().info();
    assert_eq!(info.processes.len(), 1, "{info:?}");
}

fn a_job_that_fails_keeps_every_ranks_samples(mpi: Mpi) {
    for ending in ["abort", "crash", "hang"] {
        let scratch = Scratch::new();
        let running = job(mpi, &scratch, 2).arg(program(mpi)).arg(ending).start();
        if ending == "hang" {
            running.wait_for_output("all have worked");
            // As a scheduler does at the time limit, this kills every process of the job.
            drop(running);
        } else {
            assert!(!running.finish().status.success());
        }
        assert_ranks(&scratch.profile(), &[0, 1]);
    }
}

fn a_job_gets_one_report(mpi: Mpi) {
    let scratch = Scratch::new();
    let outcome = job(mpi, &scratch, 3)
        .arg("--report")
        .arg(program(mpi))
        .run()
        .success();
    let report = scratch.profile().hpprof(&["report"]).stdout;
    assert!(report.contains("3 ranks"), "{report}");
    assert_eq!(outcome.stderr.matches(&report).count(), 1, "{outcome}");
}

fn ranks_that_fail_still_get_their_report(mpi: Mpi) {
    let scratch = Scratch::new();
    let outcome = job(mpi, &scratch, 3)
        .args(["--report", "false"])
        .run()
        .exits_with(1);
    let report = scratch.profile().hpprof(&["report"]).stdout;
    assert_eq!(outcome.stderr.matches(&report).count(), 1, "{outcome}");
}

fn spawned_ranks_are_worlds_of_their_own(mpi: Mpi) {
    let scratch = Scratch::new();
    let program = mpi.fixture("mpi/spawn.c").build();
    let outcome = job(mpi, &scratch, 1)
        .arg(program)
        .arg(hprun_path())
        .run()
        .success();
    assert_eq!(our_lines(&outcome).len(), 1, "{outcome}");
    let profile = scratch.profile();
    assert_eq!(profile.info().ranks(), [0, 0, 0, 1, 1]);
    for name in ["1-rank-0", "1-rank-1", "2-rank-0", "2-rank-1"] {
        assert!(
            profile.path().join(format!("spawn-{name}.hprun")).exists(),
            "{name}"
        );
    }
    assert!(profile.folded().seconds("rank_3") > 0.04);
}

fn spawned_ranks_join_their_own_job_when_the_key_repeats(mpi: Mpi) {
    let scratch = Scratch::new();
    let key = ("I_MPI_HYDRA_UUID", "00000000-0000-0000-0000-000000000001");
    // The earlier job ran on other nodes, so no record of this node tells the two apart.
    job_on_two_nodes(mpi, &scratch, 2)
        .envs([key])
        .arg("true")
        .run()
        .success();
    let spawner = [mpi.fixture("mpi/spawn.c").build(), hprun_path().into()];
    job(mpi, &scratch, 1)
        .envs([key])
        .args(spawner)
        .run()
        .success();
    let profiles = scratch.profiles();
    let ranks: Vec<_> = profiles
        .iter()
        .map(|folder| folder.info().ranks())
        .collect();
    assert_eq!(ranks, [vec![0, 0, 0, 1, 1], vec![0, 1]]);
}

fn null_types_are_still_accepted(mpi: Mpi) {
    let scratch = Scratch::new();
    let program = mpi.fixture("mpi/null_types.c").build();
    let outcome = job(mpi, &scratch, 2).arg(program).run().success();
    assert_eq!(outcome.stdout, "result 0\nresult 0\n");
}

fn a_refusal_is_not_repeated_by_every_rank(mpi: Mpi) {
    let scratch = Scratch::new();
    let outcome = job(mpi, &scratch, 6)
        .args(["-e", "nothing", "true"])
        .run()
        .exits_with(2);
    // On a loaded machine, a rank may start after the one that spoke has gone.
    assert!((1..=3).contains(&our_lines(&outcome).len()), "{outcome}");
}

fn ranks_forked_before_main_are_ranks() {
    let library = Fixture::new("mpi/shepherd.c").shared_library().build();
    let program = Fixture::new("mpi/herded.c").flag(library).build();
    let auditor = Fixture::new("mpi/auditor.c").shared_library().build();
    let cases: [(_, _, &[u32]); 3] = [
        ("MPT_MPI_RANK", "all", &[0, 1, 2]),
        ("PMI_FORK_RANK", "all", &[0, 1, 2]),
        ("MPT_MPI_RANK", "2", &[2]),
    ];
    for (variable, list, ranks) in cases {
        for auditor in [None, Some(&auditor)] {
            let scratch = Scratch::new();
            let mut hprun = scratch.hprun();
            hprun
                .env("RANK_VARIABLE", variable)
                .envs(auditor.map(|path| ("LD_AUDIT", path)));
            if variable == "MPT_MPI_RANK" && list != "all" {
                hprun.env("MPI_ENVIRONMENT", "the job's key");
            }
            let outcome = hprun.args(["--ranks", list]).arg(&program).run().success();
            assert_eq!(our_lines(&outcome).len(), 1, "{outcome}");
            assert_ranks(&scratch.profile(), ranks);
        }
    }
}

fn the_runtime_has_no_mpi_symbol() {
    let scratch = Scratch::new();
    let mut hprun = scratch.hprun();
    let list = hprun
        .args(["-e", "REALTIME", "printenv", "LD_PRELOAD"])
        .run()
        .success()
        .stdout;
    for library in list.trim().split(':') {
        let mut readelf = scratch.command(require("readelf"));
        let table = readelf
            .args(["-W", "--dyn-syms", "--dynamic", library])
            .run()
            .success()
            .stdout;
        assert!(table.contains(" FUNC "), "{table}");
        let is_mpi = |word: &&str| {
            let word = word.trim_start_matches(['[', '_']).to_lowercase();
            ["mpi", "pmpi", "pmi", "ompi", "libmpi"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        assert_eq!(table.split_whitespace().find(is_mpi), None);
    }
}
