use std::path::PathBuf;

use super::driver::{Hazard, Measured, fixture, hprun_words};
use crate::support::*;

plain_hazards![dlerror_kept];

tests![
    dlopen_storm,
    same_address,
    runpath_and_origin,
    loaded_oddly,
    exceptions,
    eager_constructor,
    own_libc_functions,
    jemalloc,
    address_sanitizer_of_gcc,
    address_sanitizer_linked_statically,
    address_sanitizer_with_own_options,
    address_sanitizer_preloaded,
    thread_sanitizer,
    sanitizers_of_clang,
    deep_binding,
    other_preload,
    auditor,
    hprun_under_hprun,
];

fn library(name: &str) -> Fixture {
    fixture(&format!("libraries/{name}.c")).shared_library()
}

fn two_plugins() -> [PathBuf; 2] {
    [
        ["-DNAME=in_first", "-DFRAME_BYTES=200"],
        ["-DNAME=in_second", "-DFRAME_BYTES=3000"],
    ]
    .map(|flags| library("plugin").flags(flags).build())
}

fn dlopen_storm() {
    let hazard = Hazard::in_c("libraries/dlopen_storm");
    hazard.args(two_plugins()).check();
}

fn same_address() {
    let hazard = Hazard::in_c("libraries/same_address");
    hazard.args(two_plugins()).check();
}

fn runpath_and_origin() {
    let runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins";
    let installation = Scratch::new();
    installation.copy(library("plugin").build(), "plugins/libplugin.so");
    let program = fixture("libraries/origin.c").flag(runpath).build();
    Hazard::new(installation.copy(program, "origin")).check();
}

fn loaded_oddly() {
    let hazard = Hazard::in_c("libraries/loaded_oddly");
    hazard.args([library("plugin").build()]).check();
}

fn exceptions() {
    Hazard::new(fixture("libraries/exceptions.cpp").build()).check();
}

fn eager_constructor() {
    let program = fixture("libraries/eager_constructor.c");
    Hazard::new(program.flag(library("eager_library").build()).build()).check();
}

fn own_libc_functions() {
    let program = fixture("libraries/own_libc_functions.c").flag("-rdynamic");
    Hazard::new(program.build()).check();
}

fn jemalloc() {
    let architecture = std::env::consts::ARCH;
    let jemalloc = require(format!(
        "/usr/lib/{architecture}-linux-gnu/libjemalloc.so.2"
    ));
    let hazard = Hazard::in_c("libraries/allocations").args(["mallctl"]);
    let hazard = hazard.env("MALLOC_CONF", "background_thread:true");
    hazard.env("LD_PRELOAD", jemalloc).check();
}

fn check_sanitizer(compiler: &str, flags: &[&str], symbol: &str) {
    let program = fixture("libraries/allocations.c").compiler(compiler);
    let hazard = Hazard::new(program.flags(flags).build()).args([symbol]);
    // Older sanitizers crash by themselves where the kernel randomises more address bits.
    hazard.under(["setarch", "-R"]).check();
}

/// Its shared library insists on being the first one loaded.
fn address_sanitizer_of_gcc() {
    check_sanitizer("gcc", &["-fsanitize=address"], "__asan_init");
}

fn address_sanitizer_linked_statically() {
    let flags = ["-fsanitize=address", "-static-libasan", "-rdynamic"];
    check_sanitizer("gcc", &flags, "__asan_init");
}

fn thread_sanitizer() {
    check_sanitizer("gcc", &["-fsanitize=thread"], "__tsan_init");
    let flags = ["-fsanitize=thread", "-static-libtsan", "-rdynamic"];
    check_sanitizer("gcc", &flags, "__tsan_init");
}

fn sanitizers_of_clang() {
    check_sanitizer("clang", &["-fsanitize=thread"], "__tsan_init");
    check_sanitizer("clang", &["-fsanitize=memory"], "__msan_init");
    check_sanitizer("clang", &["-fsanitize=address"], "__asan_init");
}

fn address_sanitizer_with_own_options() {
    let program = fixture("libraries/own_sanitizer_options.c").flag("-fsanitize=address");
    let program = program.build();
    let hazard = || {
        Hazard::new(&program)
            .args(["word"])
            .under(["setarch", "-R"])
    };
    assert!(hazard().check().outcome.stdout.starts_with("7 word"));
    let overridden = hazard().env("ASAN_OPTIONS", "malloc_fill_byte=9").check();
    assert!(overridden.outcome.stdout.starts_with("9 word"));
}

/// It comes first then, and so needs no option from us.
fn address_sanitizer_preloaded() {
    let found = Scratch::new()
        .command("gcc")
        .arg("-print-file-name=libasan.so")
        .run();
    let hazard = Hazard::new("printenv")
        .args(["ASAN_OPTIONS"])
        .under(["setarch", "-R"]);
    let hazard = hazard.env("ASAN_OPTIONS", "detect_leaks=0");
    hazard
        .env("LD_PRELOAD", require(found.stdout.trim()))
        .check_unharmed();
}

/// Its threads cannot be followed, and so the user is told how much is missing.
fn deep_binding() {
    let hazard = Hazard::in_c("libraries/deep_binding").may_warn();
    let measured = hazard.args([library("threaded_plugin").build()]).check();
    let report = measured.scratch.profile().hpprof(&["report"]).stdout;
    for text in [&measured.outcome.stderr, &report] {
        assert!(
            text.contains("0% of a process's CPU time is [unsampled]"),
            "{text}"
        );
    }
}

fn other_preload() {
    let hazard = Hazard::in_c("libraries/allocations").args(["other_tool_is_here"]);
    let other = library("other_preload").build();
    let outcome = hazard.env("LD_PRELOAD", other).check().outcome;
    assert!(outcome.stdout.contains("saw pthread_create"), "{outcome}");
}

fn auditor() {
    let program = fixture("libraries/audited.c").flag("-Wl,-z,lazy");
    let hazard = Hazard::new(program.build());
    hazard.env("LD_AUDIT", library("auditor").build()).check();
}

/// The inner one measures the program, once.
fn hprun_under_hprun() {
    let outer = Scratch::new();
    let hazard = Hazard::in_c("limits/growing").under(hprun_words());
    let hazard = hazard.under(["-o"]).under([outer.join("outer")]);
    let scratch = Scratch::new();
    let outcome = hazard.measured_command(&scratch).run().success();
    Measured { scratch, outcome }.assert_time_landed();
    let folded = Profile::at(outer.join("outer")).folded();
    assert_eq!(folded.value("work"), 0, "{folded}");
}
