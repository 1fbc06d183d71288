//! Bounds on a profile's bytes, and on a job's files.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

tests![
    recursion_is_folded_near_the_limit,
    new_paths_go_to_their_callers_at_the_limit,
    threads_past_the_limit_keep_their_time,
    a_trace_is_thinned_and_reaches_the_end,
    brief_processes_share_a_mapped_file,
    brief_processes_share_a_copied_file,
    a_damaged_pack_loses_only_what_is_damaged,
];

const LIMIT_BYTES: u64 = 200_000;

fn files_in(profile: &Profile) -> Vec<PathBuf> {
    let entries = fs::read_dir(profile.path()).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Runs under a small limit. All the CPU time must be there, and the report must say `what`.
fn run_limited(scratch: &Scratch, words: &[&str], most_bytes: u64, what: &str) -> Profile {
    let mut hprun = scratch.hprun();
    let outcome = hprun.args(["--size-limit", "0.2MB"]).args(words).run();
    let profile = scratch.profile();
    let bytes: u64 = (files_in(&profile)
        .iter()
        .map(|it| it.metadata().unwrap().len()))
    .sum();
    assert!(bytes < most_bytes, "{bytes}");
    let (folded, report) = (profile.folded(), profile.hpprof(&["report"]));
    assert!(report.stdout.replace('\n', " ").contains(what), "{report}");
    let kept = folded.total() as f64 / 1e6 / outcome.cpu_time.as_secs_f64();
    assert!(kept > 0.9, "{kept} of the time is in\n{folded}");
    profile
}

fn paths() -> String {
    Fixture::new("always_on/paths.c")
        .build()
        .display()
        .to_string()
}

fn recursion_is_folded_near_the_limit() {
    let scratch = Scratch::new();
    let words = ["-e", "CPUTIME@f2000", &paths(), "0.6", "2"];
    let folded = run_limited(&scratch, &words, LIMIT_BYTES, "recursion is folded").folded();
    assert!(
        folded.share("main;early;search;[elided frames];leaf") > 20.0,
        "{folded}"
    );
    folded.assert_share("main;late", 20.0, 4.0);
}

fn new_paths_go_to_their_callers_at_the_limit() {
    let scratch = Scratch::new();
    let words = ["-e", "CPUTIME@f2000", &paths(), "0.8", "12"];
    let folded = run_limited(&scratch, &words, LIMIT_BYTES, "nearest known caller").folded();
    folded.assert_share("main;early", 80.0, 4.0);
    assert!(folded.share("main;late") > 5.0, "{folded}");
    assert!(folded.share("[hprun]") < 2.0, "{folded}");
}

fn threads_past_the_limit_keep_their_time() {
    let scratch = Scratch::new();
    let program = Fixture::new("always_on/threads.c").build();
    let words = ["-t", "-e", "CPUTIME@f5000", program.to_str().unwrap()];
    let folded = run_limited(&scratch, &words, 2 * LIMIT_BYTES, "new threads").folded();
    assert!(folded.seconds("solve") > 0.2, "{folded}");
}

fn a_trace_is_thinned_and_reaches_the_end() {
    require_event("page-faults");
    let scratch = Scratch::new();
    let program = Fixture::new("always_on/faults.c").build();
    let words = ["-te", "CPUTIME,page-faults@1", program.to_str().unwrap()];
    let profile = run_limited(&scratch, &words, LIMIT_BYTES, "thinned");
    let traced = profile.folded_with(&["--event", "page-faults", "--from", "1us"]);
    for (phase, faults) in [("early", 60_000), ("late", 20_000)] {
        assert!(
            traced.value(phase).abs_diff(faults) < faults / 10,
            "{traced}"
        );
    }
}

const COMMANDS: usize = 150;

fn run_many_commands(scratch: &Scratch, storage: &str) -> Profile {
    let script = format!("for i in $(seq {COMMANDS}); do /bin/true & /bin/true $i; done; wait");
    let mut hprun = scratch.hprun();
    hprun
        .args(["--storage", storage, "sh", "-c", &script])
        .run()
        .success();
    scratch.profile()
}

fn check_sharing(storage: &str) {
    let scratch = Scratch::new();
    let profile = run_many_commands(&scratch, storage);
    // With the shell and `seq`.
    assert_eq!(profile.info().processes.len(), 2 * COMMANDS + 2);
    assert!(files_in(&profile).len() <= 50, "{:?}", files_in(&profile));
    let merged = scratch.join("merged");
    profile.hpprof(&["merge", "-o", merged.to_str().unwrap()]);
    assert_eq!(
        Profile::at(merged).folded().total(),
        profile.folded().total()
    );
    profile.hpprof(&["status"]);
}

fn brief_processes_share_a_mapped_file() {
    check_sharing("mapped");
}

fn brief_processes_share_a_copied_file() {
    check_sharing("buffered");
}

fn a_damaged_pack_loses_only_what_is_damaged() {
    let scratch = Scratch::new();
    let profile = run_many_commands(&scratch, "mapped");
    let is_pack = |path: &PathBuf| hprun_profile::is_pack(path);
    let pack = files_in(&profile).into_iter().find(is_pack).unwrap();
    let members = hprun_profile::pack_members(&pack).unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[members[5] as usize..][..100].fill(0xff);
    bytes.truncate(bytes.len() - 200);
    fs::write(&pack, bytes).unwrap();

    assert_eq!(profile.info().processes.len(), 2 * COMMANDS + 1);
    let report = profile.hpprof(&["report"]);
    for damaged in [members[5], *members.last().unwrap()] {
        assert!(
            report.stderr.contains(&format!(".pack.hprun/{damaged}")),
            "{report}"
        );
    }
}
