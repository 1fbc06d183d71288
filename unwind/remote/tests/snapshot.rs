//! Snapshots of a program whose threads stay in known places.

use std::fs;
use std::process::{Child, Command, Stdio};

use hprun_profile::ModuleFlags;
use hprun_remote::{Options, ProcessSnapshot, Sampler, TaskState, ThreadSnapshot, snapshot};
use object::{Object, ObjectSymbol};

/// Each blocked thread's frames in the program, innermost first.
const BLOCKED: [&[&str]; 5] = [
    &["bare_assembly", "call_bare_assembly"],
    &["framed_assembly", "call_framed_assembly"],
    &["fixed_frame", "call_fixed_frame"],
    &["sized_frame", "call_sized_frame"],
    &[
        "sized_frame",
        "handle_signal",
        "in_handler",
        "call_in_handler",
    ],
];

struct Program {
    child: Child,
    file: Vec<u8>,
}

impl Program {
    /// Its file is deleted once it runs, as by a rebuild.
    fn start(flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("threads");
        let mut compiler = Command::new("cc");
        compiler.args(["tests/programs/threads.c", "tests/programs/no_tables.S"]);
        compiler
            .args(flags)
            .args(["-w", "-pthread", "-o"])
            .arg(&path);
        assert!(compiler.status().unwrap().success());
        Self {
            file: fs::read(&path).unwrap(),
            child: Command::new(&path).stdin(Stdio::piped()).spawn().unwrap(),
        }
    }

    /// The first snapshot in which all threads but the one that spins are asleep.
    fn settled(&self, options: Options) -> ProcessSnapshot {
        let is_asleep = |it: &&ThreadSnapshot| it.activity.asleep_since_ns.is_some();
        (0..100)
            .map(|_| snapshot(&[self.child.id()], options).remove(0).unwrap())
            .filter(|it| it.threads.iter().any(|thread| thread.name == "spin"))
            .find(|it| it.threads.iter().filter(is_asleep).count() == BLOCKED.len() + 1)
            .unwrap()
    }

    /// The program's functions on a thread's stack, which must be whole and exact.
    fn functions(&self, snapshot: &ProcessSnapshot, name: &str) -> Vec<&str> {
        let thread = snapshot.threads.iter().find(|it| it.name == name).unwrap();
        let stack = thread.stack.as_ref().unwrap();
        assert!(stack.is_whole && !stack.is_guessed, "{name}: {stack:x?}");
        let object = object::File::parse(&self.file[..]).unwrap();
        let own = stack.frames.iter().filter(|frame| {
            let module = snapshot.modules[frame.module.unwrap() as usize].to_module();
            module.flags.contains(ModuleFlags::EXECUTABLE)
        });
        own.map(|frame| {
            let mut symbols = object.symbols();
            let symbol = symbols.find(|it| frame.address.wrapping_sub(it.address()) < it.size());
            symbol.unwrap().name().unwrap()
        })
        .collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn blocked_threads_are_whole_with_any_kind_of_frame() {
    for flags in [
        &["-O0"][..],
        &["-O2", "-no-pie"],
        &[
            "-O2",
            "-fno-omit-frame-pointer",
            "-fno-asynchronous-unwind-tables",
        ],
    ] {
        let program = Program::start(flags);
        let snapshot = program.settled(Options::default());
        for expected in BLOCKED {
            let name = expected.last().unwrap().strip_prefix("call_").unwrap();
            assert_eq!(program.functions(&snapshot, name), expected, "{flags:?}");
        }
        let running = snapshot
            .threads
            .iter()
            .find(|it| it.name == "spin")
            .unwrap();
        assert_eq!(
            (running.activity.state, &running.stack),
            (TaskState::Running, &None)
        );
        let stored = serde_json::to_string(&snapshot).unwrap();
        assert_eq!(
            serde_json::from_str::<ProcessSnapshot>(&stored).unwrap(),
            snapshot
        );
    }
}

#[test]
fn a_running_thread_is_read_by_perf_or_by_stopping() {
    let program = Program::start(&["-O2"]);
    let can_probe = Sampler::open(program.child.id(), 1_000_000).is_ok();
    for (probes_running, may_stop) in [(false, true), (can_probe, !can_probe)] {
        let options = Options {
            probes_running,
            may_stop,
        };
        // On a busy machine, the thread may get no CPU while it is watched.
        let is_seen = |it: &ThreadSnapshot| {
            it.name == "spin" && it.stack.is_some() && it.activity.repeats_itself == probes_running
        };
        let mut snapshots = (0..20).map(|_| program.settled(options));
        let snapshot = snapshots.find(|it| it.threads.iter().any(is_seen)).unwrap();
        assert_eq!(program.functions(&snapshot, "spin"), ["spin", "call_spin"]);
    }
}

#[test]
fn a_process_that_has_ended_has_no_snapshot() {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    assert_eq!(snapshot(&[child.id()], Options::default()), [None]);
}
