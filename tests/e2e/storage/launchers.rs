//! Jobs that their launcher kills, on a file system that needs the copier.

use std::process::Command;

use super::file_systems::{Kind, Mount};
use super::{NO_ROUNDS, assert_has_the_work, copiers, final_profile, signal_copier};
use crate::support::*;

tests![
    mpi_abort_under_open_mpi,
    mpi_abort_under_mpich,
    mpi_abort_under_intel_mpi,
    mpi_abort_under_srun,
    no_verdict_rests_on_a_rank_that_is_cut_short,
    lammps_killed_in_mid_run,
];

fn add_hprun<'c>(launcher: &'c mut Command, mount: &Mount) -> &'c mut Command {
    launcher.args(["-n", "2"]).arg(hprun_path());
    launcher.args(["-q", "-o"]).arg(mount.out())
}

fn mpi_job(mpi: Mpi) -> std::path::PathBuf {
    mpi.fixture("storage/job.c").flag("-DWITH_MPI").build()
}

/// That the launcher returns shows that the copier holds none of its pipes.
fn check_abort(mount: &Mount, mut launcher: Command, mpi: Mpi) {
    add_hprun(&mut launcher, mount)
        .arg(NO_ROUNDS)
        .arg(mpi_job(mpi));
    let outcome = launcher.args(["init", "work", "MPI_Abort"]).run();
    assert!(outcome.stdout.contains("did work"), "{outcome}");
    let profile = final_profile(&mount.out());
    for rank in ["0", "1"] {
        assert_has_the_work(&profile.folded_with(&["--ranks", rank]));
    }
    let report = profile.hpprof(&["report"]);
    assert!(!report.stdout.contains("may be missing"), "{report}");
}

fn check_abort_under(mpi: Mpi) {
    let mount = Mount::new(Kind::Btrfs);
    check_abort(&mount, mpi.mpiexec(&mount.scratch), mpi);
}

fn mpi_abort_under_open_mpi() {
    check_abort_under(Mpi::Open);
}

fn mpi_abort_under_mpich() {
    check_abort_under(Mpi::Mpich);
}

fn mpi_abort_under_intel_mpi() {
    check_abort_under(Mpi::Intel);
}

fn mpi_abort_under_srun() {
    let mount = Mount::new(Kind::Btrfs);
    let mut srun = mount.scratch.command(program_source("mpi/cluster.sh"));
    // The simulated cluster's end kills all that is in it.
    let then_wait = r#""$@"; while pgrep -x hprun-copier; do sleep 0.05; done"#;
    srun.arg(program_source("storage/slurm.sh"))
        .args(["sh", "-c", then_wait, "sh"]);
    srun.arg(require("srun"))
        .args(["--mpi=pmi2", "--kill-on-bad-exit"]);
    check_abort(&mount, srun, Mpi::Mpich);
}

/// Two nodes do the same work, and one of them dies before its copier has written it.
fn no_verdict_rests_on_a_rank_that_is_cut_short() {
    let mount = Mount::new(Kind::Btrfs);
    let rank = |rank, steps: &[&str]| {
        let mut hprun = mount.hprun();
        hprun.envs([("PALS_APID", "job"), ("PALS_RANKID", rank)]);
        hprun.arg(NO_ROUNDS).arg(super::job()).args(steps).start()
    };
    rank("0", &["work", "work"]).finish().success();
    final_profile(&mount.out());
    let dying = rank("1", &["work", "work", "forever"]);
    dying.wait_for_output("did work\ndid work");
    signal_copier(&mount.out(), libc::SIGKILL);
    drop(dying);

    let profile = final_profile(&mount.out());
    for view in [&["report"][..], &["report", "--view", "ranks"]] {
        let report = profile.hpprof(view);
        assert!(report.stdout.contains("cut short"), "{report}");
        assert!(!report.stdout.contains("lags"), "{report}");
    }
    let report = profile.hpprof(&["report", "--format", "json"]).stdout;
    let summary = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["summary"];
    assert_eq!(summary["findings"], serde_json::json!([]));
    assert!(summary["efficiency"]["parallel"].is_null(), "{summary}");
}

fn lammps_killed_in_mid_run() {
    let mount = Mount::new(Kind::Btrfs);
    let melt = std::fs::read_to_string(require("/usr/share/lammps/examples/melt/in.melt")).unwrap();
    let endless = melt + "\nprint warm\nshell touch warm\nrun 1000000\n";
    let mut mpiexec = Mpi::Open.mpiexec(&mount.scratch);
    mpiexec.env("OMPI_MCA_mpi_yield_when_idle", "1");
    add_hprun(&mut mpiexec, &mount)
        .arg(require("lmp"))
        .arg("-in");
    let running = mpiexec.arg(mount.scratch.write("in", endless)).start();
    wait_until("LAMMPS to be under way", || {
        mount.scratch.join("warm").exists()
    });
    assert_eq!(copiers(&mount.out()).len(), 1);

    let mut ranks = Profile::at(mount.out()).info().processes;
    ranks.retain(|process| process.command.to_string().contains("-in"));
    assert_eq!(ranks.len(), 2);
    let cpu_seconds = || ranks.iter().map(|rank| cpu_seconds(rank.pid)).sum::<f64>();
    let at_the_last_read = cpu_seconds();
    wait_until("more work", || cpu_seconds() > at_the_last_read + 1.0);
    let cpu_seconds = cpu_seconds();
    for rank in ranks {
        // SAFETY: kill takes no pointer.
        unsafe { libc::kill(rank.pid, libc::SIGKILL) };
    }
    running.finish();

    let profile = final_profile(&mount.out());
    let report = profile.hpprof(&["report"]);
    assert!(
        report.stdout.contains("Every sample until then is here"),
        "{report}"
    );
    let folded = profile.folded();
    let kept = folded.total() as f64 / 1e6;
    assert!(
        kept > 0.95 * cpu_seconds - 0.1,
        "{cpu_seconds} s:\n{folded}"
    );
    assert!(
        folded.value("LAMMPS_NS::PairLJCut::compute") > 0,
        "{folded}"
    );
}

fn cpu_seconds(pid: i32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}
