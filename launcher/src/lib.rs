//! The `hprun` command: it checks the request, finds the job's directory, and execs the program with
//! the runtime preloaded.

mod always_on;
mod attach;
mod claim;
mod copier;
mod doctor;
pub mod events;
mod exec;
mod file_system;
mod folder;
mod hpcrun;
mod launch;
mod libraries;
mod membership;
mod message;
mod options;
mod program;
mod report;
mod request;
mod steps;
mod variables;
mod watcher;

use std::ffi::{CStr, OsStr, c_char};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

pub use libraries::Libraries;
pub use options::command;

use exec::Exec;
use libraries::Reach;
use membership::Membership;
use message::{Refusal, shown};
use options::{Options, Parsed};
use request::Request;
use variables::Variables;

/// What the binary knows of its own making.
pub struct Build {
    pub commit: &'static str,
    pub target: &'static str,
    pub libraries: Libraries,
}

/// Returns an exit status, unless it execs the program.
///
/// # Safety
/// Both lists end in a null pointer, and they and their strings last as long as the process.
pub unsafe fn main(build: &Build, argv: *const *const c_char, envp: *const *const c_char) -> i32 {
    // SAFETY: the caller vouches for both lists.
    let (arguments, variables) = unsafe { (strings(argv), Variables::new(strings(envp))) };
    if arguments.first() == Some(&hprun_settings::copier::PROGRAM_NAME) {
        return copier::run(&variables);
    }
    let exec = Exec::prepare(&variables);
    if let [name, target] = &arguments[..]
        && *name == hprun_settings::WATCHER_NAME
    {
        return i32::from(watcher::follow_exec(target, &variables).is_none());
    }
    if let [name, path, words @ ..] = &arguments[..]
        && *name == hprun_settings::always_on::PROGRAM_NAME
    {
        return always_on::take_over(&build.libraries, path, words, &variables, &exec);
    }
    let place = Membership::detect(&variables);
    run(build, &arguments, &variables, &place, &exec).unwrap_or_else(|refusal| refusal.tell(&place))
}

fn run(
    build: &Build,
    arguments: &[&CStr],
    variables: &Variables,
    place: &Membership,
    exec: &Exec,
) -> Result<i32, Refusal> {
    let arguments = (arguments.iter()).map(|word| OsStr::from_bytes(word.to_bytes()));
    let options = match Options::read(arguments.clone())? {
        Parsed::Options(options) => options,
        Parsed::Help(text) => return print(text),
    };
    if options.version {
        return print(version(build));
    }
    if options.list_events {
        return print(events::list());
    }
    if options.doctor {
        let output = options.output.as_deref();
        let diagnosis = doctor::examine(&build.libraries, output, variables, place);
        print(diagnosis.to_string())?;
        return Ok(i32::from(!diagnosis.is_healthy()));
    }
    if options.doctor_workload {
        return Ok(doctor::run_workload());
    }
    if options.install_runtime {
        return print(format!("{}\n", shown(build.libraries.install()?)));
    }
    if options.env {
        return print(always_on::exports(
            &options,
            arguments,
            &build.libraries,
            variables,
        )?);
    }
    if !options.pid.is_empty() || options.slurm_job.is_some() {
        return attach::run(&options, variables, place);
    }
    let request = Request::check(&options, variables, place)?;
    match options.report {
        true => report::run(&request, &build.libraries, exec),
        false => Err(launch::launch(&request, &build.libraries, exec, None)),
    }
}

fn version(build: &Build) -> String {
    let runtime = match build.libraries.locate(Reach::ThisNode) {
        Ok(folder) => shown(folder.join(hprun_settings::RUNTIME_LIBRARY)),
        Err(why) => format!("none: {why}"),
    };
    let version = env!("CARGO_PKG_VERSION");
    let Build { commit, target, .. } = build;
    format!("hprun {version}\ncommit  {commit}\ntarget  {target}\nruntime {runtime}\n")
}

fn print(text: impl AsRef<[u8]>) -> Result<i32, Refusal> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to stdout: {error}").into())
        }
        _ => Ok(0),
    }
}

/// # Safety
/// `list` ends in a null pointer, and it and its strings last as long as the process.
unsafe fn strings(list: *const *const c_char) -> Vec<&'static CStr> {
    // SAFETY: nothing is read beyond the null pointer.
    let pointers = (0..).map(|index| unsafe { *list.add(index) });
    let pointers = pointers.take_while(|pointer| !pointer.is_null());
    // SAFETY: each pointer before it is a lasting string.
    let strings = pointers.map(|pointer| unsafe { CStr::from_ptr(pointer) });
    strings.collect()
}
