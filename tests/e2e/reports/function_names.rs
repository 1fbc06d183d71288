//! Different functions are different rows, and one function is one row, whatever a compiler has made of it.

use super::{Rows, assert_has, assert_near, hpprof, line_of, measure, measure_in};
use crate::support::*;

tests![
    inlined_lambdas_are_named_by_where_they_stand,
    static_functions_of_one_name_are_told_apart_without_debug_information,
    contained_procedures_of_one_name_are_told_apart_too,
    parts_and_copies_are_one_function,
    folded_functions_say_so_and_aliases_do_not,
    deeply_nested_templates_are_demangled,
];

fn flat(scratch: &Scratch) -> Rows {
    Rows::of(hpprof(scratch, "report -v flat -f json --limit 0 run"))
}

fn names_with<'r>(rows: &'r Rows, part: &str) -> Vec<&'r str> {
    let mut names = rows.names();
    names.retain(|name| name.contains(part));
    names.sort_unstable();
    names
}

fn inlined_lambdas_are_named_by_where_they_stand() {
    const SOURCE: &str = "names/lambdas.cpp";
    for flags in [&[][..], &["-flto"], &["-gsplit-dwarf"]] {
        let rows = flat(&measure(Fixture::new(SOURCE).flags(flags).build()));
        for (name, mark, percent) in [
            (
                "mesh::assemble::{lambda#1}::operator()",
                "of assemble",
                20.0,
            ),
            (
                "mesh::solve::{lambda#1}::operator()",
                "first of solve",
                20.0,
            ),
            (
                "mesh::solve::{lambda#2}::operator()<int>",
                "second of solve",
                60.0,
            ),
            ("mesh::smooth", "void smooth", 20.0),
        ] {
            let row = rows.named(name);
            assert_eq!(row["line"], line_of(SOURCE, mark), "{flags:?} {row}");
            assert_near(&row["total_percent"], percent, 10.0);
        }
    }
}

fn static_functions_of_one_name_are_told_apart_without_debug_information() {
    let scratch = Scratch::new();
    for name in ["one.c", "two.c"] {
        scratch.copy(program_source("names/namesake.c"), name);
    }
    scratch.copy(program_source("burn.h"), "burn.h");
    let script = "gcc -O2 $0 -c one.c -DENTRY=entry -DSECONDS=0.02 -DMAIN
        gcc -O2 $0 -c two.c -DENTRY=other -DSECONDS=0.06
        gcc -O2 $0 -o app one.o two.o; rm -rf run";
    for flag in ["-g0", "-flto"] {
        require("gcc");
        scratch
            .command("sh")
            .args(["-ec", script, flag])
            .run()
            .success();
        measure_in(&scratch, "./app");
        let rows = flat(&scratch);
        assert_eq!(
            names_with(&rows, "step").len(),
            2,
            "{flag} {:?}",
            rows.names()
        );
        if flag == "-g0" {
            assert_near(&rows.named("step (one.c)")["total_percent"], 25.0, 10.0);
            let folded = Profile::at(scratch.join("run")).folded();
            folded.assert_share("other;step (two.c)", 75.0, 10.0);
        }
    }
}

fn contained_procedures_of_one_name_are_told_apart_too() {
    let program = Fixture::new("names/contained.f90").flags(["-g0", "-fno-inline"]);
    let rows = flat(&measure(program.build()));
    assert_eq!(
        names_with(&rows, "step (at 0x").len(),
        2,
        "{:?}",
        rows.names()
    );
}

fn parts_and_copies_are_one_function() {
    for debug in ["-g", "-g0"] {
        let program = Fixture::new("names/clones.c").flags(["-O3", debug]).build();
        let symbols = std::process::Command::new(require("nm"))
            .arg(&program)
            .run();
        assert_has(&symbols.stdout, &["split.part.", "specialised.constprop."]);
        let scratch = measure(program);
        let rows = flat(&scratch);
        for (name, percent) in [("split", 50.0), ("specialised", 25.0), ("dispatched", 25.0)] {
            assert_eq!(names_with(&rows, name), [name]);
            assert_near(&rows.named(name)["total_percent"], percent, 10.0);
        }
        let folded = Profile::at(scratch.join("run")).folded();
        assert_eq!(folded.value("split;split"), 0, "{folded}");
    }
}

fn folded_functions_say_so_and_aliases_do_not() {
    require("ld.lld");
    let flags = ["-fuse-ld=lld", "-ffunction-sections", "-Wl,--icf=all"];
    let program = Fixture::new("names/twins.c").compiler("clang").flags(flags);
    let scratch = measure(program.build());
    let folded = Profile::at(scratch.join("run")).folded();
    assert!(folded.share("alpha (or omega)") > 40.0, "{folded}");
    let rows = flat(&scratch);
    assert_eq!(names_with(&rows, "omega"), ["alpha (or omega)"]);
    assert_eq!(names_with(&rows, "solve"), ["solve"]);
}

fn deeply_nested_templates_are_demangled() {
    let scratch = measure(Fixture::new("names/deep.cpp").build());
    let rows = Rows::of(hpprof(&scratch, "report -v flat -f json --full-names run"));
    for depth in [12, 30, 200] {
        let start = format!("evaluate<{depth}, {}Leaf, Leaf>", "Sum<".repeat(depth));
        assert_eq!(names_with(&rows, &start).len(), 1, "{:?}", rows.names());
    }
}
