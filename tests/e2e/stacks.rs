//! Stacks reach their thread's first frame, with the right frames on the way.
//!
//! `STACKS_SCALE=10` makes the real programs run ten times as long, and requires 99.9% of their
//! stacks to be complete with no room for chance. With `--nocapture`, they print their figures.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use crate::support::*;

tests![
    with_outer_frames_that_change_unseen,
    through_a_signal_handler,
    through_a_handler_on_an_alternate_stack,
    from_the_vdso,
    from_the_plt_and_lazy_binding,
    from_a_coroutine,
    from_c_into_a_goroutine,
    before_and_after_main,
    from_a_library_constructor,
    past_a_call_that_never_returns,
    past_a_wrong_table,
    never_wrong_while_an_exception_is_handed_over,
    with_no_tables,
    with_only_debug_frame,
    with_no_eh_frame_hdr,
    through_generated_code_that_is_rewritten,
    after_another_library_takes_the_same_address,
    after_libc_unloads_a_module_by_itself,
    lammps,
    hpcc,
    python_with_numpy,
    openblas,
    openblas_haswell,
    openssl,
    clang,
    fortran_openmp,
    rust,
    stripped_rust,
];

const NO_TABLES: [&str; 2] = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];

fn hprun(scratch: &Scratch, program: impl AsRef<OsStr>) -> Command {
    let mut hprun = scratch.hprun();
    hprun.args(["-e", "CPUTIME@f2000"]).arg(program);
    hprun
        .env("OPENBLAS_NUM_THREADS", "1")
        .env("OMP_NUM_THREADS", "2");
    hprun
}

/// Requires that nearly all the time is in stacks that have `frames`, with none between them.
#[track_caller]
fn assert_mostly(folded: &Folded, frames: &str, percent: f64) {
    let wanted: Vec<&str> = frames.split(';').collect();
    let value = folded.value_where(|stack| {
        stack[0] != "[partial]" && stack.windows(wanted.len()).any(|window| window == wanted)
    });
    let share = 100.0 * value as f64 / folded.total() as f64;
    assert!(share >= percent, "{frames} has {share:.1}% of\n{folded}");
    assert!(
        folded.share("[partial]") < 1.0,
        "too many are partial in\n{folded}"
    );
}

fn profile_place(program: Fixture, place: &str) -> Folded {
    let scratch = Scratch::new();
    // Each call through the PLT is then bound afresh.
    hprun(&scratch, program.flag("-Wl,-z,lazy").build())
        .arg(place)
        .env("LD_BIND_NOT", "1")
        .run()
        .success();
    scratch.profile().folded()
}

fn places() -> Fixture {
    Fixture::new("stacks/places.c")
}

fn check_handler(place: &str) {
    let folded = profile_place(places(), place);
    assert_mostly(&folded, "handler;work", 90.0);
    folded.assert_share("_start;main;in_handler;handler;work", 100.0, 10.0);
}

fn through_a_signal_handler() {
    check_handler("handler");
}

fn through_a_handler_on_an_alternate_stack() {
    check_handler("alternate-stack");
}

fn with_outer_frames_that_change_unseen() {
    for flag in ["-O2", "-DWITH_ALLOCA"] {
        let scratch = Scratch::new();
        let program = Fixture::new("stacks/same_shape.c").flag(flag).build();
        hprun(&scratch, program).run().success();
        let folded = scratch.profile().folded();
        for side in ["left", "right"] {
            let leaf = format!("in_{side}");
            let whole = format!("main;{side};{}{leaf}", "descend;".repeat(101));
            assert_eq!(folded.value(&whole), folded.value(&leaf), "{folded}");
            assert!(folded.share(&leaf) > 25.0, "{folded}");
        }
    }
}

fn from_the_vdso() {
    assert_mostly(
        &profile_place(places().flag("-fno-plt"), "vdso"),
        "main;in_vdso",
        90.0,
    );
}

fn from_the_plt_and_lazy_binding() {
    let folded = profile_place(places(), "plt");
    assert_mostly(&folded, "main;through_plt", 90.0);
    assert!(
        folded.self_value("through_plt") < folded.total() / 2,
        "{folded}"
    );
}

fn never_wrong_while_an_exception_is_handed_over() {
    if !cfg!(target_arch = "x86_64") {
        skip("the hand-over is recognised on x86-64 only");
    }
    let scratch = Scratch::new();
    // With frame pointers, the overwritten frame leads to a whole stack that lacks the thrower.
    let program = Fixture::new("stacks/throwing.cpp").flag("-O0").build();
    hprun(&scratch, program).run().success();
    let folded = scratch.profile().folded();
    let wrong = folded.value_where(|stack| {
        let raise = stack.iter().position(|it| *it == "_Unwind_RaiseException");
        let has_callee = raise.is_some_and(|index| index + 1 < stack.len());
        has_callee && stack[0] != "[partial]" && !stack.iter().any(|it| it == "thrower")
    });
    assert_eq!(wrong, 0, "{folded}");
    assert!(
        folded.share("main;catcher;middle;thrower") > 80.0,
        "{folded}"
    );
}

fn from_c_into_a_goroutine() {
    let scratch = Scratch::new();
    hprun(&scratch, Fixture::new("stacks/cgo.go").build())
        .run()
        .success();
    let folded = scratch.profile().folded();
    let has = |stack: &[String], name: &str| stack.iter().any(|frame| frame == name);
    let in_c = folded.value_where(|stack| has(stack, "in_c"));
    let whole = folded.value_where(|stack| {
        let callers = ["main.main", "main.callC", "runtime.cgocall", "in_c"];
        stack[0] != "[partial]" && callers.iter().all(|name| has(stack, name))
    });
    assert!(in_c > folded.total() / 2 && whole == in_c, "{folded}");
}

fn from_a_coroutine() {
    let folded = profile_place(places(), "coroutine");
    assert_mostly(&folded, "coroutine;work", 90.0);
    assert_eq!(folded.value("main;coroutine"), 0);
}

fn before_and_after_main() {
    assert_mostly(
        &profile_place(places(), "constructor"),
        "constructor;work",
        90.0,
    );
    assert_mostly(&profile_place(places(), "exit-handler"), "work", 90.0);
}

fn from_a_library_constructor() {
    let library = Fixture::new("stacks/early.c").shared_library().build();
    let scratch = Scratch::new();
    // The loader starts preloaded libraries from the last, so this one starts after the runtime.
    hprun(&scratch, places().build())
        .env("LD_PRELOAD", library)
        .run()
        .success();
    assert_mostly(&scratch.profile().folded(), "early_work", 90.0);
}

fn check_noreturn(program: Fixture) {
    let folded = profile_place(program, "noreturn");
    assert_mostly(&folded, "main;never_returns;work", 90.0);
    folded.assert_share("_start;main", 100.0, 10.0);
}

fn past_a_call_that_never_returns() {
    check_noreturn(places());
}

fn past_a_wrong_table() {
    assert_mostly(
        &profile_place(places(), "wrong-table"),
        "main;past_wrong_table;with_wrong_table",
        90.0,
    );
}

fn with_no_tables() {
    for compiler in ["gcc", "clang"] {
        check_noreturn(places().compiler(compiler).flag("-g0").flags(NO_TABLES));
    }
}

fn with_only_debug_frame() {
    check_noreturn(places().flags(NO_TABLES));
}

fn with_no_eh_frame_hdr() {
    check_noreturn(places().flag("-Wl,--no-eh-frame-hdr"));
}

fn through_generated_code_that_is_rewritten() {
    let scratch = Scratch::new();
    hprun(&scratch, Fixture::new("stacks/generated.c").build())
        .run()
        .success();
    let folded = scratch.profile().folded();
    assert_mostly(&folded, "main;run", 90.0);
    folded.assert_share("run;first_work", 50.0, 10.0);
    folded.assert_share("run;second_work", 50.0, 10.0);
}

fn after_libc_unloads_a_module_by_itself() {
    let scratch = Scratch::new();
    let sets = [
        "ISO8859-2",
        "ISO8859-4",
        "KOI8-R",
        "CP1251",
        "CP1250",
        "CP1252",
    ];
    let program = Fixture::new("stacks/conversions.c").build();
    hprun(&scratch, program).args(sets).run().success();
    let report = [
        "report",
        "--view",
        "flat",
        "--format",
        "json",
        "--internals",
    ];
    let report = scratch.profile().hpprof(&report);
    for set in sets {
        assert!(report.stdout.contains(&format!("{set}.so")), "{report}");
    }
}

fn after_another_library_takes_the_same_address() {
    let scratch = Scratch::new();
    let mut command = hprun(&scratch, Fixture::new("stacks/reload.c").build());
    for (name, size) in [("plugin_a", 16), ("plugin_b", 96)] {
        let flags = [format!("-DNAME={name}"), format!("-DSIZE={size}")];
        command
            .arg(
                Fixture::new("stacks/plugin.c")
                    .flags(flags)
                    .shared_library()
                    .build(),
            )
            .arg(name);
    }
    let addresses = command.run().success().stdout;
    let (first, second) = addresses.trim().split_once('\n').unwrap();
    assert_eq!(first, second, "the second library was loaded elsewhere");
    let folded = scratch.profile().folded();
    assert_mostly(&folded, "main;plugin_a;work", 40.0);
    assert_mostly(&folded, "main;plugin_b;work", 40.0);
}

fn scale() -> u32 {
    std::env::var("STACKS_SCALE").map_or(1, |text| text.parse().unwrap())
}

fn seconds() -> String {
    (0.7 * f64::from(scale())).to_string()
}

/// Runs `command`, and requires that 99.9% of its stacks are complete and that `hot` is in some.
#[track_caller]
fn assert_complete(scratch: &Scratch, command: &mut Command, hot: &str) {
    command.run().success();
    let profile = scratch.profile();
    let (info, folded) = (profile.info(), profile.folded());
    let (samples, partial) = (info.samples(), info.partial_samples());
    println!("{hot}: {partial} of {samples} samples are partial");
    // With it, a true rate of 0.1% fails about one short run in 1,000.
    let room_for_chance = if scale() == 1 { 6 } else { 0 };
    let is_hot = |stack: &[String]| stack.iter().any(|frame| frame.contains(hot));
    assert!(samples > 50 && folded.value_where(is_hot) > 0, "{folded}");
    assert!(
        partial <= samples / 1000 + room_for_chance,
        "{partial} of {samples} are partial:\n{}",
        profile.hpprof(&["info"]).stdout
    );
}

/// The contents of a file that a package installs.
fn installed(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|_| skip(format!("{path} is missing")))
}

fn without_mpi_daemon(command: &mut Command) -> &mut Command {
    command.env("OMPI_MCA_ess_singleton_isolated", "1")
}

fn lammps() {
    let scratch = Scratch::new();
    let input = installed("/usr/share/lammps/examples/melt/in.melt");
    scratch.write("in", input + &"run 250\n".repeat(scale() as usize - 1));
    let mut command = hprun(&scratch, require("lmp"));
    assert_complete(
        &scratch,
        without_mpi_daemon(command.args(["-in", "in"])),
        "PairLJCut",
    );
}

fn hpcc() {
    let scratch = Scratch::new();
    let size = 400 * scale().isqrt();
    let example = installed("/usr/share/doc/hpcc/examples/_hpccinf.txt");
    let lines = example
        .lines()
        .map(|line| match line.split_whitespace().nth(1) {
            Some("Ns") => format!("{size} Ns\n"),
            Some(name @ ("Ps" | "Qs")) => format!("1 {name}\n"),
            _ => format!("{line}\n"),
        });
    scratch.write("hpccinf.txt", lines.collect::<String>());
    assert_complete(
        &scratch,
        without_mpi_daemon(&mut hprun(&scratch, require("hpcc"))),
        "dgemm",
    );
}

fn python_with_numpy() {
    let scratch = Scratch::new();
    let python = require("/usr/bin/python3");
    if !Path::new("/usr/lib/python3/dist-packages/numpy").exists() {
        skip("NumPy is missing");
    }
    let mut command = hprun(&scratch, python);
    command
        .arg(program_source("stacks/numeric.py"))
        .arg(seconds());
    assert_complete(&scratch, &mut command, "PyEval_EvalCode");
}

fn check_dgemm(core: Option<&str>, hot: &str) {
    let scratch = Scratch::new();
    if Command::new(require("pkg-config"))
        .arg("openblas")
        .status()
        .is_ok_and(|status| !status.success())
    {
        skip("OpenBLAS is missing");
    }
    let mut command = hprun(
        &scratch,
        Fixture::new("stacks/dgemm.c").flag("-lopenblas").build(),
    );
    command
        .arg(seconds())
        .envs(core.map(|core| ("OPENBLAS_CORETYPE", core)));
    assert_complete(&scratch, &mut command, hot);
    scratch
        .profile()
        .folded()
        .assert_share("main;cblas_dgemm", 100.0, 15.0);
}

fn openblas() {
    check_dgemm(None, "dgemm_kernel");
}

fn openblas_haswell() {
    if !installed("/proc/cpuinfo").contains(" avx2 ") {
        skip("the processor has no AVX2");
    }
    check_dgemm(Some("Haswell"), "dgemm_kernel_HASWELL");
}

fn openssl() {
    let scratch = Scratch::new();
    let mut command = hprun(&scratch, require("openssl"));
    command.args([
        "speed", "-seconds", "1", "-bytes", "4096", "sha256", "rsa2048",
    ]);
    if scale() > 1 {
        command.args([
            "md5",
            "sha1",
            "sha512",
            "aes-128-cbc",
            "ghash",
            "ecdsap256",
            "ecdhx25519",
        ]);
    }
    assert_complete(&scratch, &mut command, "BN_mod_exp");
}

fn clang() {
    let scratch = Scratch::new();
    let mut command = hprun(&scratch, require("clang++"));
    command
        .args([if scale() == 1 { "-O0" } else { "-O3" }, "-c"])
        .arg(program_source("stacks/compile_me.cpp"));
    assert_complete(&scratch, &mut command, "clang::Sema");
}

fn check_program(program: Fixture, hot: &str) {
    let scratch = Scratch::new();
    assert_complete(
        &scratch,
        hprun(&scratch, program.build()).arg(seconds()),
        hot,
    );
}

fn fortran_openmp() {
    check_program(
        Fixture::new("stacks/stencil.f90").flag("-fopenmp"),
        "GOMP_parallel",
    );
}

fn rust() {
    check_program(Fixture::new("stacks/collections.rs"), "collections::work");
}

fn stripped_rust() {
    check_program(
        Fixture::new("stacks/collections.rs").flag("-Cstrip=symbols"),
        "collections+0x",
    );
}
