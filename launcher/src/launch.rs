//! Carries out a request: joins the job's directory, and execs the program with the runtime.

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hprun_profile::{Identity, NewImage};
use hprun_settings::copier::{self, Address, Copier};
use hprun_settings::{Launch, LaunchedProfile, Settings, StableHash};

use crate::always_on;
use crate::claim::{Claim, Host};
use crate::exec::Exec;
use crate::folder::{self, Destination, Folder};
use crate::libraries::{Libraries, Reach, preload_list};
use crate::message::{Refusal, cause, quoted, say, say_once_on_node};
use crate::report::RunningRanks;
use crate::request::Request;
use crate::steps::Steps;
use crate::watcher::{self, Watcher};

/// Returns only if the program could not be started.
pub fn launch(
    request: &Request,
    libraries: &Libraries,
    exec: &Exec,
    running_ranks: Option<&RunningRanks>,
) -> Refusal {
    for warning in request.selection_warnings() {
        say(&warning);
    }
    let run =
        |measurement: &[CString]| exec.run(&request.program, &request.options.command, measurement);
    if !request.needs_runtime() {
        return run(&[]);
    }
    let run_unmeasured = |why: &str| {
        say_once_on_node(
            &request.place,
            &format!("the program runs unmeasured: {why}"),
        );
        run(&[])
    };

    let mut steps = Steps::new(request.options.verbose);
    let launcher = request
        .place
        .launcher
        .map_or("none", |launcher| launcher.name);
    steps.record(format_args!(
        "MPI launcher {launcher}, {:?}",
        request.rank()
    ));
    let reach = match request.program.is_launcher() {
        true => Reach::OtherNodes,
        false => Reach::ThisNode,
    };
    let library_folder = match libraries.locate(reach) {
        Ok(folder) => folder,
        Err(why) => return run_unmeasured(&why),
    };
    steps.record(format_args!("found the runtime in {library_folder:?}"));

    let host = Host::of_this_process();
    let is_unattended = request.options.env;
    let joined = match is_unattended {
        true => always_on::join(request, |destination| {
            join(request, destination, &host, None)
        }),
        false => join(request, &request.destination, &host, running_ranks),
    };
    let (folder, claim) = match joined {
        Ok(joined) => joined,
        Err(error) if is_shortage(&error) => return run_unmeasured(&unwritable(request, &error)),
        Err(error) => return unwritable(request, &error).into(),
    };
    steps.record(format_args!("joined the directory {:?}", folder.path));

    let here = std::env::current_dir().unwrap_or_default();
    let absolute = |path: &Path| std::path::absolute(here.join(path)).unwrap_or(path.into());
    let hprun = claim.is_buffered.then(std::env::current_exe);
    let hprun = hprun.map(Result::unwrap_or_default);
    let copier = hprun.as_ref().map(|hprun| Copier {
        program: hprun.as_os_str().as_bytes(),
        address: Address::of(&folder.record, Identity::of_this_process().pid_namespace),
        interval_ms: request.options.write_interval.unwrap_or(0),
    });
    let withdraw = || {
        if let Some(copier) = &copier {
            let _ = (copier.address).ask(copier::Request::Withdraw, [b"", b""], &mut []);
        }
        // From here on, such a job never waits for its directory.
        if is_unattended {
            return;
        }
        claim.withdraw();
        if let Some(running_ranks) = running_ranks {
            running_ranks.withdraw(&folder);
        }
        if !request.place.has_peers() {
            folder.abandon(&request.destination);
        }
    };
    let mut measurement = settings(request, &absolute(&folder.path), &folder, &claim, copier);
    if let Some(copier) = &copier {
        if let Err(error) = claim.join(copier, &measurement, &folder, &host) {
            withdraw();
            return run_unmeasured(&error.to_string());
        }
        steps.record(format_args!("joined the node's copier"));
    }
    if !request.is_silent() {
        announce(request, &folder);
    }
    let executable = absolute(&request.program.path);
    let image = NewImage {
        executable: executable.as_os_str().as_bytes(),
        working_directory: here.as_os_str().as_bytes(),
        arguments: request.options.command.iter().map(|word| word.as_bytes()),
        settings: measurement.iter().map(CString::as_bytes),
        from_launcher: true,
        traced: request.options.trace,
    };
    claim.describe(image, request.why_unmeasured().as_deref());
    match request.program.obstacle {
        Some(obstacle) if obstacle.forbids_preload() => measurement.clear(),
        _ => measurement.push(preload(request, &library_folder)),
    }

    steps.record(format_args!("exec {executable:?}"));
    if let Err(error) = steps.write(&folder.path, &host.process_name()) {
        warn(
            &folder,
            &format!("cannot write the --verbose log: {}", cause(&error)),
        );
    }
    let watcher = (request.is_watched).then(|| Watcher::start(request, &folder, &executable));
    if let Some(Err(error)) = &watcher {
        warn(
            &folder,
            &format!("the program runs unmeasured: {}", cause(error)),
        );
    }
    let refusal = run(&measurement);
    watcher.iter().flatten().for_each(Watcher::withdraw);
    withdraw();
    refusal
}

fn join(
    request: &Request,
    destination: &Destination,
    host: &Host,
    running_ranks: Option<&RunningRanks>,
) -> io::Result<(Folder, Claim)> {
    let place = &request.place;
    let storage = (request.storage, request.options.write_interval);
    // Each program that a rank's script runs comes here by itself.
    let shares_rank = request.options.env && place.tells_launches_apart();
    folder::join(destination, place, &host.plain_name(), |folder| {
        let claim = || {
            Claim::take(
                folder,
                place,
                host,
                request.is_selected() && !request.is_watched,
                storage,
                shares_rank,
            )
        };
        match running_ranks {
            Some(running_ranks) => running_ranks.enter(folder, claim),
            None => claim(),
        }
    })
}

/// A want of space is no fault in the request, and may strike one node of many.
fn is_shortage(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        StorageFull | QuotaExceeded | FileTooLarge | OutOfMemory
    )
}

fn unwritable(request: &Request, error: &io::Error) -> String {
    let folder = match request.destination.common_part() {
        path if path.as_os_str().is_empty() => "the working directory".to_owned(),
        path => quoted(path),
    };
    let fix = match error.kind() {
        ErrorKind::FileTooLarge => "raise ulimit -f",
        ErrorKind::OutOfMemory => "raise ulimit -v",
        _ => "choose another directory with -o",
    };
    format!(
        "cannot write a profile in {folder}: {}; {fix}",
        cause(error)
    )
}

fn announce(request: &Request, folder: &Folder) {
    let path = quoted(&folder.path);
    if let Destination::Given(wanted) = &request.destination
        && folder.is_founder
        && *wanted != folder.path
    {
        let wanted = quoted(wanted);
        say(&format!(
            "{wanted} holds another run's profile, so this one goes to {path}; read them with \
             hpprof report {wanted} and hpprof report {path}"
        ));
    }
    let unmeasured = request.why_unmeasured();
    if folder.is_founder && !request.options.quiet && unmeasured.is_none() {
        let traced = if request.options.trace {
            ", with a trace,"
        } else {
            ""
        };
        say(&format!("sampling {}{traced} into {path}", request.events));
    }
    for warning in request.warnings().iter().chain(&unmeasured) {
        warn(folder, warning);
    }
}

fn warn(folder: &Folder, text: &str) {
    let hash = StableHash::default().with(text.as_bytes()).value();
    if folder.markers.is_first_to(&format!("warned-{hash:016x}")) {
        say(text);
    }
}

/// The variables that tell the runtime what to do.
fn settings(
    request: &Request,
    absolute_folder: &Path,
    folder: &Folder,
    claim: &Claim,
    copier: Option<Copier>,
) -> Vec<CString> {
    let pid = std::process::id();
    let file_name = claim.file_name.as_deref();
    let hprun = watcher::is_allowed(request).then(std::env::current_exe);
    let hprun = hprun.and_then(Result::ok);
    let settings = Settings {
        folder: absolute_folder.as_os_str().as_bytes(),
        experiment: folder.experiment,
        profile: file_name.map(|file_name| LaunchedProfile { pid, file_name }),
        events: request.events.events(),
        trace: request.options.trace,
        start_paused: request.options.delay_sampling,
        verbose: request.options.verbose,
        silent: request.is_silent(),
        size_limit: request.options.size_limit,
        copier,
        watcher: hprun.as_ref().map(|it| it.as_os_str().as_bytes()),
        selection: request.selection,
        hold: request.options.hold(),
        launch: Launch::new(request.rank().and(claim.rank), &request.variables.lookup()),
    };
    let mut entries = Vec::new();
    settings.write(|name, bytes, text| {
        entries.push(entry(name, &[bytes, text.to_string().as_bytes()].concat()));
    });
    entries
}

fn preload(request: &Request, library_folder: &Path) -> CString {
    let events = request.events.events();
    let inherited = request.variables.get("LD_PRELOAD").unwrap_or_default();
    entry(
        "LD_PRELOAD",
        &preload_list(inherited, library_folder, &events),
    )
}

pub fn entry(name: &str, value: &[u8]) -> CString {
    let entry = [name.as_bytes(), b"=", value].concat();
    CString::new(entry).expect("it is made of arguments and variables, which hold no NUL")
}
