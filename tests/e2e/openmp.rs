//! Call paths through regions and tasks, and the causes of waiting, in each OpenMP runtime.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

tests![
    renamed_copies_of_libgomp_that_load_late_keep_their_callers,
    a_workers_stack_has_its_openers_python_functions,
    a_call_reaches_the_runtime_whose_version_it_names,
    a_static_runtimes_workers_are_not_guessed_at,
];

inventory::submit!(Registration(|| {
    let mut trials = Vec::new();
    for runtime in RUNTIMES {
        let mut add = |name: &str, check: fn(&Runtime)| {
            let name = format!("{}::{name}", runtime.name);
            trials.push(trial(module_path!(), &name, move || check(runtime)));
        };
        add("work_lies_under_the_path_that_opened_it", paths);
        add("waiting_is_charged_to_its_cause", causes);
        add("every_construct_gives_its_result", constructs);
    }
    trials
}));

struct Runtime {
    name: &'static str,
    compiler: &'static str,
    /// Takes the place of the compiler's own.
    library: fn() -> Option<PathBuf>,
}

const RUNTIMES: &[Runtime] = &[
    Runtime {
        name: "libgomp",
        compiler: "gcc",
        library: || None,
    },
    Runtime {
        name: "llvm",
        compiler: "clang",
        library: || None,
    },
    #[cfg(target_arch = "x86_64")]
    Runtime {
        name: "intel",
        compiler: "clang",
        library: || Some(intel_openmp()),
    },
    #[cfg(target_arch = "x86_64")]
    Runtime {
        name: "intel_under_gcc",
        compiler: "gcc",
        library: || Some(intel_openmp()),
    },
];

impl Runtime {
    fn build(&self, source: &str) -> PathBuf {
        let fixture = Fixture::new(source).compiler(self.compiler);
        let library = (self.library)().into_iter().flat_map(linked_with);
        (fixture.flags(library).flags(["-fopenmp", "-latomic"])).build()
    }
}

fn linked_with(library: PathBuf) -> [OsString; 3] {
    let folder = library.parent().unwrap().display();
    let search_path = format!("-Wl,-rpath,{folder}");
    ["-Wl,--as-needed".into(), search_path.into(), library.into()]
}

/// Threads that wait sleep, so that the CPU time is the work alone.
fn measured(scratch: &Scratch, event: &str, program: &Path) -> Command {
    let mut command = scratch.hprun();
    command.args(["-e", event]).arg(program);
    command.env("OMP_WAIT_POLICY", "passive");
    command
}

#[track_caller]
fn assert_seconds(folded: &Folded, path: &str, seconds: f64) {
    let found = folded.seconds(path);
    assert!(
        (found - seconds).abs() < 0.015 + 0.15 * seconds,
        "{path} has {found} s, not {seconds} s, of\n{folded}"
    );
}

/// The stacks that pass from `opener` straight into a region of its own, and then reach `function`.
fn seconds_in_region(folded: &Folded, opener: &str, function: &str) -> f64 {
    let is_region = |name: &str| name.contains("._omp_fn.") || name.contains(".omp_outlined");
    let value = folded.value_where(|frames| match frames {
        [main, first, second, rest @ ..] => {
            [main, first] == ["main", opener]
                && is_region(second)
                && rest.iter().any(|frame| frame == function)
        }
        _ => false,
    });
    value as f64 / 1e6
}

fn paths(runtime: &Runtime) {
    let scratch = Scratch::new();
    let program = runtime.build("openmp/paths.c");
    (measured(&scratch, "CPUTIME@f1000", &program).run()).success();
    let profile = scratch.profile();
    let folded = profile.call_paths(&[]);
    for (opener, function, seconds) in [
        ("even", "kernel", 0.2),
        ("skewed", "kernel", 0.255),
        ("tasks", "leaf", 0.16),
        ("deferred", "late_task", 0.1),
        ("nested", "kernel", 0.17),
    ] {
        let path = format!("main;{opener};{function}");
        assert_seconds(&folded, &path, seconds);
        let in_region = seconds_in_region(&folded, opener, function);
        assert_eq!(in_region, folded.seconds(&path), "{path} in\n{folded}");
    }
    assert_seconds(&folded, "main;nested;left;inner;kernel", 0.05);
    assert_seconds(&folded, "main;nested;right;inner;kernel", 0.12);
    for function in ["kernel", "leaf", "late_task"] {
        let under_main = folded.value(&format!("main;{function}"));
        assert_eq!(folded.value(function), under_main, "{folded}");
    }
    let flat = profile.hpprof(&["report", "--view", "flat", "--format", "csv"]);
    let has = |text| flat.stdout.contains(text);
    assert!(has("tree [OpenMP region at") && !has("[unknown]"), "{flat}");

    let merged = Profile::at(scratch.join("merged.hpprof"));
    profile.hpprof(&["merge", "-o", merged.path().to_str().unwrap()]);
    assert_eq!(merged.call_paths(&[]).stacks, folded.stacks);
}

fn causes(runtime: &Runtime) {
    let scratch = Scratch::new();
    let program = runtime.build("openmp/causes.c");
    (measured(&scratch, "CPUTIME@f1000", &program).run()).success();
    let profile = scratch.profile();
    let idle = profile.call_paths(&["--event", "OPENMP.idle"]);
    assert_seconds(&idle, "main;straggler", 0.3);
    for function in ["holder", "in_critical", "shared_task"] {
        assert_seconds(&idle, function, 0.0);
    }
    let locked_out = profile.call_paths(&["--event", "OPENMP.lock"]);
    assert_seconds(&locked_out, "main;holder", 0.2);
    assert_seconds(&locked_out, "main;in_critical", 0.2);
    assert_seconds(&locked_out, "straggler", 0.0);

    let merged = Profile::at(scratch.join("merged.hpprof"));
    profile.hpprof(&["merge", "-o", merged.path().to_str().unwrap()]);
    let [view, after_merging] = [profile, merged].map(|it| {
        let view = it.hpprof(&["report", "--view", "causes", "--format", "json"]);
        serde_json::from_str::<serde_json::Value>(&view.stdout).unwrap()["rows"].take()
    });
    assert_eq!(view, after_merging);
    for (name, waiters, seconds) in [
        ("straggler", "team", 0.3),
        ("holder", "lock", 0.2),
        ("read_input", "workers", 0.2),
        ("write_output", "workers", 0.1),
    ] {
        let mut rows = view.as_array().unwrap().iter();
        let row = rows.find(|row| row["name"] == name).expect(name);
        let error = row["total"].as_f64().unwrap() / seconds - 1.0;
        assert!(row["waiters"] == waiters && error.abs() < 0.25, "{view}");
    }
}

fn constructs(runtime: &Runtime) {
    let program = runtime.build("openmp/constructs.c");
    for event in ["CPUTIME@f5000", "REALTIME@f5000"] {
        let scratch = Scratch::new();
        let mut job = measured(&scratch, event, &program);
        job.args((runtime.name == "libgomp").then_some("fork"));
        let outcome = job.run().success();
        assert_eq!(outcome.stdout, "all as expected\n");
        if runtime.compiler == "gcc" && event.starts_with("CPUTIME") {
            let folded = scratch.profile().call_paths(&[]);
            assert_seconds(&folded, "main;old_region;old_body", 0.04);
        }
    }
}

fn libgomp() -> PathBuf {
    let mut gcc = Command::new(require("gcc"));
    require(gcc.arg("-print-file-name=libgomp.so.1").run().stdout.trim())
}

/// Copies a file, with `name` for each mention of libgomp's, as the tools that build Python's wheels do.
fn rename_libgomp(scratch: &Scratch, from: &Path, to: &str, name: &str) -> PathBuf {
    let (mut bytes, old) = (fs::read(from).unwrap(), b"libgomp.so.1");
    while let Some(start) = bytes.windows(old.len()).position(|it| it == old) {
        bytes[start..][..old.len()].copy_from_slice(name.as_bytes());
    }
    scratch.write(to, bytes)
}

fn renamed_copies_of_libgomp_that_load_late_keep_their_callers() {
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let scratch = Scratch::new();
        let plugin = Fixture::new("openmp/plugin.c").flags(["-fopenmp", binding]);
        let plugin = plugin.shared_library().build();
        let names = ["libgomp-a.so", "libgomp-b.so"];
        let plugins = names.map(|it| rename_libgomp(&scratch, &plugin, &format!("with-{it}"), it));
        let runtimes = names.map(|it| rename_libgomp(&scratch, &libgomp(), it, it));
        let host = Fixture::new("openmp/host.c").flag("-ldl").build();
        let mut job = measured(&scratch, "CPUTIME@f5000", &host);
        job.args(plugins).args(runtimes);
        job.env("GOMP_SPINCOUNT", "20000").run().success();
        let folded = scratch.profile().call_paths(&[]);
        assert_seconds(&folded, "main;first;run;plugin_work", 0.06);
        assert_seconds(&folded, "main;second;run;plugin_work", 0.12);
    }
}

fn a_workers_stack_has_its_openers_python_functions() {
    let scratch = Scratch::new();
    let plugin = Fixture::new("openmp/plugin.c").flag("-fopenmp");
    let mut job = measured(&scratch, "CPUTIME@f1000", &require("/usr/bin/python3"));
    job.arg(program_source("openmp/caller.py"));
    job.arg(plugin.shared_library().build()).run().success();
    let folded = scratch.profile().call_paths(&[]);
    assert_seconds(&folded, "fit;run;plugin_work", 0.12);
    assert_seconds(&folded, "predict;run;plugin_work", 0.06);
}

/// Clang's code asks for LLVM's `omp_set_lock`, though libgomp comes first and has one too.
fn a_call_reaches_the_runtime_whose_version_it_names() {
    let scratch = Scratch::new();
    let program = RUNTIMES[1].build("openmp/causes.c");
    let mut job = measured(&scratch, "CPUTIME@f1000", &program);
    job.env("LD_PRELOAD", libgomp()).run().success();
    let locked_out = scratch.profile().call_paths(&["--event", "OPENMP.lock"]);
    assert_seconds(&locked_out, "main;holder", 0.2);
}

fn a_static_runtimes_workers_are_not_guessed_at() {
    let scratch = Scratch::new();
    let flags = ["-Wl,--as-needed", "-l:libgomp.a", "-fopenmp"];
    let program = Fixture::new("reports/regions.c").flags(flags).build();
    (measured(&scratch, "CPUTIME@f1000", &program).run()).success();
    let folded = scratch.profile().call_paths(&[]);
    assert_seconds(&folded, "main;fine", 0.15);
    assert_seconds(&folded, "alone", 0.2);
    assert_eq!(folded.value("main;alone"), 0, "{folded}");
}
