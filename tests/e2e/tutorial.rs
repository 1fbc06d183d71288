//! The commands of `docs/tutorial.md` work, and say what the page says that they do.

use std::fs;

use crate::support::*;

tests![the_tutorial_finds_and_fixes_a_load_imbalance];

/// A command of the page, and the words of its output that do not depend on the machine.
const STABLE_WORDS: [(&str, &[&str]); 4] = [
    (
        "hpprof report before",
        &[
            "load balance",
            "Rank 1 lags",
            "more work than the mean, mostly in row_energy",
            "loop at energy.c:10-11",
        ],
    ),
    (
        "hpprof report --view ranks before",
        &["Work in function", "row_energy", "MPI_Allreduce"],
    ),
    ("hpprof annotate row_energy before", &["sum += 1 / sqrt"]),
    (
        "hpprof diff before after",
        &[
            "wall time went from",
            "less CPUTIME in all",
            "MPI_Allreduce",
        ],
    ),
];

/// The ranks share one CPU, so that other load slows them alike. The wall time still depends on
/// that load, so the verdict that is checked is the one on CPU time.
const PRELUDE: &str = r#"
mpicc() { "$MPICC" "$@"; }
mpiexec() { taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" "$MPIEXEC" "$@"; }
PATH=$COMMANDS:$PATH
"#;

fn the_tutorial_finds_and_fixes_a_load_imbalance() {
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let source = fs::read_to_string(program_source("tutorial/energy.c")).unwrap();
    assert!(page.contains(&source), "the page has another energy.c");

    require("taskset");
    let scratch = Scratch::new();
    scratch.write("energy.c", &source);
    let run = |command: &str| {
        let mut shell = scratch.command("sh");
        shell.env("MPICC", Mpi::Mpich.mpicc_path());
        shell.env("MPIEXEC", Mpi::Mpich.mpiexec_path());
        shell.env("COMMANDS", hprun_path().parent().unwrap());
        shell.env_remove("COLUMNS");
        shell.arg("-c").arg(format!("{PRELUDE}{command}"));
        shell.run().success().stdout
    };

    let mut checked = 0;
    for step in page.split("\n$ ").skip(1) {
        let (command, rest) = step.split_once('\n').unwrap_or((step, ""));
        let shown = rest.split("```").next().unwrap();
        let printed = run(command);
        for (_, stable) in STABLE_WORDS.iter().filter(|(name, _)| *name == command) {
            for &words in *stable {
                assert!(shown.contains(words), "{words:?} is not in\n{shown}");
                assert!(printed.contains(words), "{words:?} is not in\n{printed}");
            }
            checked += 1;
        }
    }
    assert_eq!(checked, STABLE_WORDS.len(), "the page lacks a command");

    let json = run("hpprof report --format json before");
    for text in [&page, &json] {
        assert!(text.contains("load_imbalance"), "{text}");
    }
}
