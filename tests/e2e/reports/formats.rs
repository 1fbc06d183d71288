//! Text, CSV and JSON as terminals, spreadsheets and pipes meet them.

use super::made_up::{MadeUp, Stack, read, serial};
use super::{Rows, assert_has};
use crate::support::*;

tests![
    csv_and_json_agree_in_every_view,
    a_file_name_chooses_the_format,
    names_stay_text,
    text_fits_the_width,
    colour_is_for_terminals,
    a_closed_pipe_ends_quietly
];

const COMMANDS: [&str; 14] = [
    "report run",
    "report -v flat run",
    "report -v top-down run",
    "report -v bottom-up run",
    "report -v lines run",
    "report -v modules run",
    "report -v mpi run",
    "report -v ranks run",
    "report -v threads run",
    "report -v ranks --each run",
    "diff run run",
    "diff run run run",
    "diff -v flat run run",
    "diff -v top-down run run",
];

const ODD_NAMES: &[Stack] = &[
    ("main;=HYPERLINK(\"x\",\"y\")", &[500]),
    ("main;\x1b[2Jclear\x07", &[300]),
    (
        "main;a::rather::long::name::of::a::function::that::needs::more::than::a::screen::to::be::shown::whole",
        &[200],
    ),
];

fn two_ranks() -> Scratch {
    let scratch = Scratch::new();
    (0..2).for_each(|rank| {
        MadeUp::new("run")
            .rank(rank, 2)
            .write(&scratch, &[&ODD_NAMES[rank as usize..]])
    });
    scratch
}

fn csv_and_json_agree_in_every_view() {
    let scratch = two_ranks();
    for command in COMMANDS {
        let rows = Rows::of(read(&scratch, &format!("{command} -f json")));
        let text = read(&scratch, &format!("{command} -f CSV"))
            .success()
            .stdout;
        let mut csv = csv::Reader::from_reader(text.as_bytes());
        let keys = csv.headers().unwrap().clone();
        // The reader refuses a row of another length.
        let records: Vec<_> = csv.records().map(Result::unwrap).collect();
        assert_eq!(records.len(), rows.0.len(), "{command}");
        assert_eq!(records.is_empty(), command.contains("mpi"), "{command}");
        for (record, row) in records.iter().zip(&rows.0) {
            for (key, field) in keys.iter().zip(record) {
                assert_eq!(
                    field.parse::<f64>().ok(),
                    row[key].as_f64(),
                    "{key} of {command}"
                );
            }
        }
    }
}

fn a_file_name_chooses_the_format() {
    let scratch = two_ranks();
    for (command, file, start) in [
        ("report", "a.html", "<!DOCTYPE"),
        ("report", "a.CSV", "name,"),
        ("diff run", "a.json", "{"),
        ("diff run -f text", "a.json", "A: "),
        ("diff run", "a.txt", "A: "),
    ] {
        read(&scratch, &format!("{command} -o {file} run")).success();
        let text = std::fs::read_to_string(scratch.join(file)).unwrap();
        assert!(text.starts_with(start), "{command} -o {file}: {text}");
    }
}

fn names_stay_text() {
    let scratch = two_ranks();
    for command in COMMANDS {
        for format in ["text", "csv"] {
            let text = read(&scratch, &format!("{command} -f {format}"))
                .success()
                .stdout;
            assert!(
                !text.contains(['\x1b', '\x07']) && !text.contains("\"=HYPER"),
                "{text}"
            );
        }
    }
    assert_has(
        &read(&scratch, "report -v flat -f csv run").stdout,
        &["\"'=HYPERLINK(\"\"x"],
    );
    assert_has(&read(&scratch, "report run").stdout, &[r"\u{1b}[2Jclear"]);
    Rows::of(read(&scratch, "report -f json run")).named("\x1b[2Jclear\x07");
}

fn text_fits_the_width() {
    let scratch = two_ranks();
    for width in [40, 80] {
        for command in COMMANDS.into_iter().chain(["info run"]) {
            let mut hpprof = scratch.hpprof();
            hpprof
                .env("COLUMNS", width.to_string())
                .args(command.split(' '))
                .args(["--search-path", "."]);
            let text = hpprof.run().success().stdout;
            assert!(
                text.lines().all(|line| line.chars().count() <= width),
                "{text}"
            );
        }
    }
    assert_has(
        &read(&scratch, "report run").stdout,
        &[&ODD_NAMES[2].0["main;".len()..]],
    );
}

fn colour_is_for_terminals() {
    let scratch = two_ranks();
    let on_terminal = |no_color: &str| {
        let mut script = scratch.command(require("script"));
        script
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .env("SHELL", "/bin/sh")
            .env("HPPROF", hpprof_path());
        script
            .args([
                "-qec",
                "stty cols 60 rows 24; \"$HPPROF\" report --search-path . run",
                "/dev/null",
            ])
            .run()
            .success()
            .stdout
    };
    assert!(on_terminal("").contains("\x1b["));
    let plain = on_terminal("1");
    assert!(
        !plain.contains('\x1b')
            && plain.lines().count() <= 24
            && plain.lines().all(|line| line.chars().count() <= 60),
        "{plain}"
    );
}

fn a_closed_pipe_ends_quietly() {
    let scratch = serial(ODD_NAMES);
    for command in [
        "report run",
        "report -f csv run",
        "report -f json run",
        "info --json run",
        "export -f folded run",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch
            .hpprof()
            .args(command.split(' '))
            .stdout(writer)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{command}: {output:?}"
        );
    }
}
