//! An installation as a cluster has it: moved after it was made, read-only, and used with no HOME.
//! `scripts/test-package` runs these on the tarball too.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

tests![
    the_main_job_runs_from_a_path_with_a_space,
    the_installed_runtime_is_used_where_it_lies,
    nodes_may_have_their_own_noexec_tmp,
    the_loop_suite_checks_its_own_installation,
    man_pages_are_valid_and_list_every_option,
    completions_work,
    the_modulefile_loads_through_a_link_and_unloads,
    the_manuals_links_lead_somewhere,
    cargo_install_finds_one_package_with_commands,
];

const WITH_A_SPACE: &str = "site software";
const SYSTEM_PATH: &str = "/usr/bin:/bin";

struct Installation {
    scratch: Scratch,
    prefix: PathBuf,
}

impl Installation {
    fn named(name: &str) -> Self {
        let scratch = Scratch::new();
        let (first, prefix) = (scratch.join("first"), scratch.join(name));
        match std::env::var_os("INSTALLED_IN") {
            Some(given) => {
                let mut copy = scratch.command("cp");
                copy.arg("-R").arg(given).arg(&first).run().success();
            }
            None => hprun_packaging::install(hprun_path().parent().unwrap(), &first).unwrap(),
        }
        fs::rename(first, &prefix).unwrap();
        let installation = Self { scratch, prefix };
        installation.change_mode("a-w");
        installation
    }

    fn change_mode(&self, mode: &str) {
        let mut chmod = Command::new("chmod");
        chmod.args(["-R", mode]).arg(&self.prefix).run().success();
    }

    /// Run by a user who is not root, and whose only variable is a PATH without the installation.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.scratch.command(program);
        command.unprivileged().env_clear().env("PATH", SYSTEM_PATH);
        command
    }

    /// The script has the prefix as `$1`.
    fn bash(&self, script: &str) -> Command {
        let mut bash = self.command("bash");
        bash.args(["-ec", script, "bash"]).arg(&self.prefix);
        bash
    }

    fn bin(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    #[track_caller]
    fn hpprof(&self, arguments: &[&str]) -> Outcome {
        let mut hpprof = self.command(self.bin("hpprof"));
        hpprof.args(arguments).run().success()
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        self.change_mode("u+w");
    }
}

fn the_main_job_runs_from_a_path_with_a_space() {
    let program = Mpi::Mpich.fixture("mpi/ranks.c").build();
    let site = Installation::named(WITH_A_SPACE);
    let mut job = site.command(Mpi::Mpich.mpiexec_path());
    job.args(["-n", "2"]).arg(site.bin("hprun"));
    job.args(["-e", "CPUTIME", "-o", "out"]).arg(program);
    let outcome = job.run().success();
    assert_eq!(outcome.stdout, "all have worked\n");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    let report = site.hpprof(&["report", "out"]);
    for expected in ["2 ranks", "rank_0", "rank_1"] {
        assert!(report.stdout.contains(expected), "{report}");
    }
}

fn the_installed_runtime_is_used_where_it_lies() {
    let site = Installation::named("software");
    let mut hprun = site.command(site.bin("hprun"));
    let maps = hprun.args(["cat", "/proc/self/maps"]).run().success();
    let folder = format!("{}/lib/hprun/", site.prefix.display());
    assert!(maps.stdout.contains(&folder), "{maps}");
}

/// The space makes each node unpack the runtime, in a place that `hpprof` never sees.
fn nodes_may_have_their_own_noexec_tmp() {
    let site = Installation::named(WITH_A_SPACE);
    let copy = |source: &str, name| site.scratch.copy(program_source(source), name);
    let cluster = copy("mpi/cluster.sh", "cluster");
    copy("mpi/remote-shell.sh", "remote-shell");
    copy("install/private-tmp.sh", "private-tmp");
    let shell = (site.scratch).script("ssh", "exec ./private-tmp ./remote-shell \"$@\"");
    let program = Mpi::Mpich.fixture("mpi/ranks.c").build();
    site.scratch.copy(program, "ranks");
    let probe = site.command(&cluster).args(["./private-tmp", "true"]).run();
    if !probe.status.success() {
        skip(format!("no private node can be made: {}", probe.stderr));
    }

    let mut job = site.command(cluster);
    // The nodes share no /dev/shm, and over TCP this MPICH sometimes hangs in MPI_Finalize.
    job.env("UCX_TLS", "self,sysv");
    job.arg(Mpi::Mpich.mpiexec_path());
    job.args("-n 2 -hosts nodea,nodeb -launcher ssh -launcher-exec".split(' '));
    job.args([shell, site.bin("hprun")]);
    job.args(["-e", "REALTIME", "-o", "out", "sh", "-c"]);
    job.arg("echo $LD_PRELOAD; sleep 0.1; exec ./ranks");
    let outcome = job.run().success();
    let preloaded = outcome.stdout.split([':', '\n']).next().unwrap();
    let is_private = preloaded.starts_with("/var/tmp/") && !Path::new(preloaded).exists();
    assert!(is_private, "{outcome}");

    for rank in ["0", "1"] {
        let export = site.hpprof(&["export", "--format", "folded", "--ranks", rank, "out"]);
        let folded = Folded::parse(&export.stdout);
        assert!(folded.value(&format!("rank_{rank}")) > 0, "{folded}");
        assert!(folded.seconds("nanosleep") > 0.05, "{folded}");
    }
}

fn the_loop_suite_checks_its_own_installation() {
    let site = Installation::named(WITH_A_SPACE);
    let make = "make -C \"$1/share/hprun/loop-suite\" BUILD=\"$PWD/suite\" \
                PROGRAMS=script EVENTS=CPUTIME TRACE=no";
    let outcome = site.bash(make).run().success();
    assert!(outcome.stdout.contains("2 passed, 0 failed"), "{outcome}");
}

fn man_pages_are_valid_and_list_every_option() {
    let mandoc = require("mandoc");
    let site = Installation::named("software");
    let help = site.hpprof(&["--help"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let subcommands = listed
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let mut commands = vec![vec!["hprun"], vec!["hpprof"]];
    commands.extend(subcommands.map(|name| vec!["hpprof", name]));
    assert!(commands.contains(&vec!["hpprof", "report"]), "{help}");

    for words in commands {
        let page = (site.prefix).join(format!("share/man/man1/{}.1", words.join("-")));
        let format = |options: [&str; 2]| site.command(&mandoc).args(options).arg(&page).run();
        format(["-Tlint", "-Werror"]).success();
        let text = format(["-Thtml", "-Ofragment"]).success().stdout;
        let mut command = site.command(site.bin(words[0]));
        let help = command.args(&words[1..]).arg("--help").run().success();
        let options: Vec<_> = (help.stdout.lines())
            .filter(|line| line.trim_start().starts_with('-'))
            .filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--")))
            .collect();
        assert!(!options.is_empty(), "{help}");
        for option in options {
            assert!(text.contains(option), "{page:?} lacks {option}");
        }
    }
}

fn completions_work() {
    require("zsh");
    let site = Installation::named("software");
    for (line, expected) in [
        ("hprun --rep", "--report\n"),
        ("hpprof exp", "export\n"),
        ("hpprof export --format spe", "speedscope\n"),
    ] {
        let script = format!(
            "COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); name=$COMP_WORDS
             . \"$1/share/bash-completion/completions/$name\"
             _$name $name ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}
             echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(site.bash(&script).run().success().stdout, expected);
    }
    let parse = "for name in hprun hpprof; do zsh -n \"$1/share/zsh/site-functions/_$name\"; done";
    site.bash(parse).run().success();
}

fn the_modulefile_loads_through_a_link_and_unloads() {
    let modules = require("/usr/share/modules/init/bash");
    let site = Installation::named(WITH_A_SPACE);
    site.scratch
        .copy(program_source("control/phases.c"), "phases.c");
    site.scratch.copy(program_source("burn.h"), "burn.h");
    let session = |folder: &str, place: &str, commands: &str| {
        let script = format!(
            "mkdir -p {folder}/hprun; {place} \"$1\"/share/modulefiles/hprun/* {folder}/hprun
             . {}; module use \"$PWD/{folder}\"; module load hprun; {commands}",
            modules.display()
        );
        site.bash(&script).run()
    };
    let commands = "command -v hprun; cc -D_GNU_SOURCE -fsyntax-only phases.c
                    module unload hprun; echo $PATH$CPATH";
    let outcome = session("linked", "ln -s", commands).success();
    let expected = format!("{}\n{SYSTEM_PATH}\n", site.bin("hprun").display());
    assert_eq!(outcome.stdout, expected);

    let outcome = session("copied", "cp", "").exits_with(1);
    assert!(outcome.stderr.contains("symbolic link"), "{outcome}");
}

fn the_manuals_links_lead_somewhere() {
    let site = Installation::named("software");
    let mut grep = site.command("grep");
    grep.args(["-rEo", "--include=*.md", r"\]\([^)#:]+[)#]"]);
    let links = grep.arg(site.prefix.join("share/hprun")).run().success();
    let leads_nowhere = |line: &&str| {
        let (page, link) = line.split_once(":](").unwrap();
        let target = link.trim_end_matches([')', '#']);
        !Path::new(page).parent().unwrap().join(target).exists()
    };
    let broken: Vec<_> = links.stdout.lines().filter(leads_nowhere).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

/// With a second one, `cargo install --git URL` stops and asks for a package's name.
fn cargo_install_finds_one_package_with_commands() {
    let mut with_commands = Vec::new();
    for workspace in ["Cargo.toml", "tests/fuzz/Cargo.toml"] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args("metadata --no-deps --offline --format-version 1 --manifest-path".split(' '));
        let outcome = cargo.arg(repository().join(workspace)).run().success();
        let metadata: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        for package in metadata["packages"].as_array().unwrap() {
            let mut targets = package["targets"].as_array().unwrap().iter();
            if targets.any(|target| target["kind"][0] == "bin") {
                with_commands.push(package["name"].clone());
            }
        }
    }
    assert_eq!(with_commands, ["hprun"], "make the others [[example]]s");
}
