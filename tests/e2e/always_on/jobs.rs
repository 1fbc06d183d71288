//! `hpprof jobs`

use std::fs;
use std::path::PathBuf;

use super::{always_on, directory_of, launch, make_root, rank, rows};
use crate::support::*;

tests![
    jobs_are_listed_and_summed_and_outlast_their_measurements,
    a_damaged_job_is_named_and_skipped,
    a_running_job_is_listed_and_read_again,
    a_run_in_the_root_itself_hides_no_job,
    a_script_is_one_small_job_that_ends_as_its_last_program,
    a_job_that_is_partly_measured_is_scaled_up,
];

const ODD_NAME: &str = "=<b>odd";

/// Two jobs of `rank`, of which one fails, and one of a program with an odd name.
fn three_jobs(scratch: &Scratch) -> PathBuf {
    let root = make_root(scratch);
    scratch.copy(rank().build(), ODD_NAME);
    let script = format!(
        "{} $rank 0.2 0 secret; {} './{ODD_NAME}' 0.1; {} $rank 0.2 3",
        launch("a"),
        launch("b"),
        launch("c")
    );
    always_on(scratch, &root, &script).run().exits_with(3);
    root
}

fn jobs_are_listed_and_summed_and_outlast_their_measurements() {
    let scratch = Scratch::new();
    let root = three_jobs(&scratch);
    let jobs = rows(&scratch, &root, &[]);
    let mut endings: Vec<_> = jobs.iter().map(|job| job["ending"].as_str()).collect();
    endings.sort();
    assert_eq!(endings, ["completed", "completed", "exit 3"].map(Some));
    assert!(
        jobs.iter()
            .all(|job| job["peak_rss_bytes"].as_u64() > Some(1 << 19))
    );

    let programs = rows(&scratch, &root, &["--by", "Program"]);
    let program = programs.iter().find(|row| row["name"] == "rank").unwrap();
    assert_eq!((programs.len(), &program["jobs"]), (2, &2.into()));
    assert!(program["core_seconds"].as_f64() >= Some(0.39), "{program}");
    let library = &rows(&scratch, &root, &["--by", "library"])[0];
    let seconds = library["core_seconds"].as_f64().unwrap();
    assert!(
        library["name"] == "rank" && (0.3..0.5).contains(&seconds),
        "{library}"
    );

    let today = jobs[0]["started"]
        .as_str()
        .unwrap()
        .split('T')
        .next()
        .unwrap();
    for (options, count) in [(["--since", "1h"], 3), (["--until", "2001-01-01"], 0)] {
        assert_eq!(rows(&scratch, &root, &options).len(), count);
    }
    assert!(!rows(&scratch, &root, &["--since", today, "--until", today]).is_empty());

    let written = |format| {
        let mut hpprof = scratch.hpprof();
        hpprof
            .args(["jobs", "-f", format])
            .arg(&root)
            .run()
            .success()
            .stdout
    };
    assert!(written("csv").contains(",'=<b>odd,"));
    let page = written("html");
    assert!(
        page.contains("=&lt;b&gt;odd") && !page.contains("<b>"),
        "{page}"
    );

    fs::remove_file(scratch.join(ODD_NAME)).unwrap();
    fs::remove_file(directory_of(&root, &jobs[0]).path().join("rank-0.hprun")).unwrap();
    fs::remove_dir_all(directory_of(&root, &jobs[1]).path()).unwrap();
    fs::rename(&root, scratch.join("moved")).unwrap();
    assert_eq!(rows(&scratch, &scratch.join("moved"), &[]), jobs);
    let mut grep = scratch.command("grep");
    grep.args(["-r", "secret", "--include=*.jsonl", "moved"])
        .run()
        .exits_with(1);
}

fn a_damaged_job_is_named_and_skipped() {
    let scratch = Scratch::new();
    let root = three_jobs(&scratch);
    let damage =
        "cd \"$0\"/*/*odd*; echo rubbish >rank-0.hprun; mkdir ../pipe; mkfifo ../pipe/job.id";
    scratch
        .command("sh")
        .args(["-ec", damage])
        .arg(&root)
        .run()
        .success();
    let outcome = scratch.hpprof().arg("jobs").arg(&root).run().success();
    assert!(outcome.stdout.starts_with("2 jobs"), "{outcome}");
    assert!(
        outcome.stderr.contains("odd") && outcome.stderr.contains("rank-0.hprun"),
        "{outcome}"
    );

    let cut = "truncate -s -40 \"$0\"/summaries-*";
    scratch
        .command("sh")
        .args(["-ec", cut])
        .arg(&root)
        .run()
        .success();
    let outcome = scratch.hpprof().arg("jobs").arg(&root).run().success();
    assert!(
        outcome.stdout.starts_with("2 jobs") && outcome.stderr.contains("damaged"),
        "{outcome}"
    );
}

fn a_running_job_is_listed_and_read_again() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let script = format!("export {}; exec $rank 600", launch("a"));
    let job = always_on(&scratch, &root, &script).start();
    job.wait_for_output("descriptor");
    assert_eq!(rows(&scratch, &root, &[])[0]["ending"], "running");
    job.signal(libc::SIGKILL);
    job.finish();
    wait_until("the job to end", || {
        rows(&scratch, &root, &[])[0]["ending"] == "killed"
    });
}

fn a_run_in_the_root_itself_hides_no_job() {
    let scratch = Scratch::new();
    let root = three_jobs(&scratch);
    scratch
        .hprun()
        .arg("-o")
        .arg(&root)
        .arg("true")
        .run()
        .success();
    assert_eq!(rows(&scratch, &root, &[]).len(), 3);
}

fn a_script_is_one_small_job_that_ends_as_its_last_program() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let script = "$rank 0.1; for i in $(seq 60); do $rank; done; $rank 0 3";
    let script = format!("export {}; {script}", launch("a"));
    always_on(&scratch, &root, &script).run().exits_with(3);
    let jobs = rows(&scratch, &root, &[]);
    assert_eq!((jobs.len(), &jobs[0]["ending"]), (1, &"exit 3".into()));
    let job = directory_of(&root, &jobs[0]);
    assert_eq!(job.info().processes.len(), 62);
    assert!(fs::read_dir(job.path()).unwrap().count() <= 50);
}

fn a_job_that_is_partly_measured_is_scaled_up() {
    let scratch = Scratch::new();
    let root = make_root(&scratch);
    let mut mpiexec = Mpi::Mpich.mpiexec(&scratch);
    mpiexec.args(["-n", "3"]).arg(hprun_path());
    mpiexec.args(["--ranks", "0", "-o"]).arg(root.join("job"));
    mpiexec.arg(rank().build()).arg("0.1").run().success();
    let job = &rows(&scratch, &root, &[])[0];
    assert_eq!(
        (&job["ranks"], &job["measured_ranks"]),
        (&3.into(), &1.into())
    );
    assert!(job["cpu_seconds"].as_f64() > Some(0.29), "{job}");
}
