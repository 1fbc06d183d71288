//! Names and lines from wherever a build left them, and never from the wrong build.

use std::fs;

use super::{Rows, assert_has, hpprof, line_of, measure_in, number};
use crate::support::*;

tests![
    from_a_debuglink,
    from_a_build_id_folder,
    from_compressed_sections,
    from_split_dwarf_and_its_package,
    a_stripped_function_is_known_by_its_start,
    a_stripped_main_matches_across_builds,
    a_rebuilt_binary_is_noticed,
    a_moved_build_is_found,
];

const SOURCE: &str = "reports/small.c";

fn shell(scratch: &Scratch, script: &str) -> String {
    scratch
        .command("sh")
        .args(["-ec", script])
        .run()
        .success()
        .stdout
}

/// Builds `build/app` with the flags, runs the script in that folder, and measures the program.
fn measure_build(flags: &str, script: &str) -> Scratch {
    require("gcc");
    let scratch = Scratch::new();
    scratch.copy(program_source(SOURCE), "build/small.c");
    scratch.copy(program_source("burn.h"), "build/burn.h");
    shell(
        &scratch,
        &format!("cd build; gcc -O2 -g {flags} -c small.c; gcc {flags} -o app small.o; {script}"),
    );
    measure_in(&scratch, "build/app");
    scratch
}

#[track_caller]
fn assert_lines_are_known(scratch: &Scratch, options: &str) {
    let lines = Rows::of(hpprof(
        scratch,
        &format!("report -v lines -f json {options} run"),
    ));
    assert!(
        lines.0[0]["function"] == "inner" && lines.0[0]["line"] == line_of(SOURCE, "hot line"),
        "{:#}",
        lines.0[0]
    );
}

fn hottest(scratch: &Scratch) -> String {
    Rows::of(hpprof(scratch, "report -v flat -f json run")).names()[0].to_owned()
}

fn from_a_debuglink() {
    let script = "objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app";
    for flags in ["", "-Wl,--build-id=none"] {
        assert_lines_are_known(&measure_build(flags, script), "");
    }
}

fn from_a_build_id_folder() {
    let script = r"file=../debug/.build-id/$(readelf -n app | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
        mkdir -p ${file%/*}; objcopy --only-keep-debug app $file; strip app";
    assert_lines_are_known(
        &measure_build("-Wl,--build-id", script),
        "--search-path debug",
    );
}

fn from_compressed_sections() {
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        assert_lines_are_known(
            &measure_build("", &format!("objcopy --compress-debug-sections={kind} app")),
            "",
        );
    }
}

fn from_split_dwarf_and_its_package() {
    assert_lines_are_known(&measure_build("-gsplit-dwarf", "test -f small.dwo"), "");
    require("dwp");
    assert_lines_are_known(
        &measure_build("-gsplit-dwarf -gdwarf-4", "dwp -e app; rm small.dwo"),
        "",
    );
}

fn a_stripped_function_is_known_by_its_start() {
    let scratch = measure_build("-rdynamic", "nm app >symbols; strip app");
    let start = shell(
        &scratch,
        "sed -n 's/^0*\\(.*\\) t outer$/\\1/p' build/symbols",
    );
    assert_eq!(hottest(&scratch), format!("app+0x{}", start.trim()));
    assert_has(&hpprof(&scratch, "report run").stdout, &["app is stripped"]);
    assert_has(
        &hpprof(&scratch, &format!("annotate app+0x{} run", start.trim()))
            .success()
            .stdout,
        &["instructions", "│ │ "],
    );
}

fn a_stripped_main_matches_across_builds() {
    let (named, stripped) = (measure_build("", ""), measure_build("", "strip app"));
    let mut diff = named.hpprof();
    diff.args(["diff", "-v", "top-down", "-f", "json", "run"]);
    let paths = Rows::of(diff.arg(stripped.join("run")).run());
    let main = paths.path_to(|row| row["name"].as_str().unwrap().ends_with("(main)"))[0];
    assert!(
        number(&main["a"]) > 0.0 && number(&main["b"]) > 0.0,
        "{main}"
    );
}

fn a_rebuilt_binary_is_noticed() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = measure_build(flags, "");
        shell(
            &scratch,
            &format!(
                "mkdir old; cd build; mv app ../old; gcc -O0 {flags} -Douter=impostor -o app small.c"
            ),
        );
        assert!(hottest(&scratch).starts_with("app+0x"));
        let tree = Rows::of(hpprof(&scratch, "report -v top-down -f json run"));
        assert!(tree.names()[0].ends_with("(main)"), "{:?}", tree.names());
        assert_has(
            &hpprof(&scratch, "report run").stdout,
            &["app changed since the run"],
        );
        assert_lines_are_known(&scratch, "--search-path old");
    }
}

fn a_moved_build_is_found() {
    let scratch = measure_build("", "mkdir ../sources; mv small.c ../sources");
    fs::rename(scratch.join("build"), scratch.join("moved")).unwrap();
    assert_has(
        &hpprof(&scratch, "report run").stdout,
        &["app cannot be found"],
    );
    assert_has(
        &hpprof(&scratch, "annotate inner --search-path moved run").stdout,
        &["small.c cannot be found"],
    );
    let mut annotate = scratch.hpprof();
    annotate.args([
        "annotate",
        "inner",
        "run",
        "--search-path",
        "moved",
        "--source-map",
    ]);
    let outcome = annotate
        .arg(format!("{}=sources", scratch.join("build").display()))
        .run()
        .success();
    assert_has(&outcome.stdout, &["/* hot line */"]);
}
