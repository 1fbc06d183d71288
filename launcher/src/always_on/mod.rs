//! `hprun --env`: measuring every launch from an environment. `docs/always-on.md` says what it promises.
//!
//! The environment preloads `libhprun-auto.so`, with which each rank hands itself over to `hprun`.
//! From there it is an ordinary launch, except that nothing may stop or delay the program.

mod proxy;
mod root;

use std::ffi::{CStr, OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hprun_settings::always_on::{COMMAND_VARIABLE, OPTIONS_VARIABLE, ROOT_VARIABLE};
use hprun_settings::{AUTO_LIBRARY, always_on, base_name};

use crate::claim::Claim;
use crate::events;
use crate::exec::Exec;
use crate::folder::{Destination, Folder};
use crate::launch::{entry, launch};
use crate::libraries::{Libraries, Reach, add_to_preload, preload_without};
use crate::membership::Membership;
use crate::message::{IS_SILENT, Refusal, cause, say};
use crate::options::{Options, Parsed};
use crate::program::Program;
use crate::request::Request;
use crate::variables::Variables;

/// The lines that `hprun --env` prints. It never looks at the root, which may hang.
pub fn exports<'a>(
    options: &Options,
    words: impl Iterator<Item = &'a OsStr>,
    libraries: &Libraries,
    variables: &Variables,
) -> Result<Vec<u8>, String> {
    events::resolve(&options.events, options.count.as_deref()).map_err(|it| it.to_string())?;
    let root = std::path::absolute(options.output.as_deref().unwrap_or(Path::new("")));
    let root = root.map_err(|error| format!("-o: {}", cause(&error)))?;
    let hprun = std::env::current_exe().map_err(|error| cause(&error))?;
    // Root's home is neither shared between nodes nor open to those who inherit its environment.
    let reach = match rustix::process::geteuid().is_root() {
        true => Reach::OtherUsers,
        false => Reach::OtherNodes,
    };
    let folder = libraries.locate(reach)?;
    let is_home = std::env::home_dir().is_some_and(|home| folder.starts_with(home));
    let is_installed = libraries.installed_folder().is_ok_and(|it| it == folder);
    if !is_home && !is_installed && io::stderr().is_terminal() {
        say(
            "the runtime is on this node alone; for other nodes, run hprun --install-runtime first",
        );
    }
    let mut preload = preload_without_auto(variables);
    add_to_preload(&mut preload, &folder.join(AUTO_LIBRARY));
    let quoter = shlex::bytes::Quoter::new().allow_nul(true);
    let words = quoter.join(words.skip(1).map(OsStr::as_bytes));
    let mut lines = Vec::new();
    for (name, value) in [
        (COMMAND_VARIABLE, hprun.as_os_str().as_bytes()),
        (ROOT_VARIABLE, root.as_os_str().as_bytes()),
        (OPTIONS_VARIABLE, &words.unwrap_or_default()),
        ("LD_PRELOAD", &preload),
    ] {
        let value = quoter.quote(value).unwrap_or_default();
        lines.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    Ok(lines)
}

fn preload_without_auto(variables: &Variables) -> Vec<u8> {
    let is_auto = |entry: &[u8]| base_name(entry) == AUTO_LIBRARY.as_bytes();
    preload_without(variables.get("LD_PRELOAD").unwrap_or_default(), is_auto)
}

/// Execs the program that has handed itself over: measured if all goes well, and else as it was.
pub fn take_over(
    libraries: &Libraries,
    path: &CStr,
    words: &[&CStr],
    variables: &Variables,
    exec: &Exec,
) -> i32 {
    IS_SILENT.store(true, Relaxed);
    panic::set_hook(Box::new(|panic| say(&panic.to_string())));
    let owned = |word: &&CStr| OsStr::from_bytes(word.to_bytes()).to_owned();
    let words: Vec<OsString> = words.iter().map(owned).collect();
    let path = match path.to_bytes().contains(&b'/') {
        true => owned(&path).into(),
        false => Path::new(".").join(owned(&path)),
    };
    if always_on::is_in_wanted_launch(&variables.lookup()) {
        let measure = || measure(libraries, &path, &words, variables, exec);
        if let Ok(Err(refusal)) = panic::catch_unwind(AssertUnwindSafe(measure)) {
            say(&format!("the program runs unmeasured: {}", refusal.text));
        }
    }
    let program = Program {
        path,
        is_text: false,
        obstacle: None,
    };
    let preload = entry("LD_PRELOAD", &preload_without_auto(variables));
    let refusal = exec.run(&program, &words, &[preload]);
    IS_SILENT.store(false, Relaxed);
    say(&refusal.text);
    refusal.status
}

/// Returns only if the program has not been started.
fn measure(
    libraries: &Libraries,
    path: &Path,
    words: &[OsString],
    variables: &Variables,
    exec: &Exec,
) -> Result<(), Refusal> {
    let damaged = || format!("{OPTIONS_VARIABLE} or {ROOT_VARIABLE} is missing or damaged");
    let typed = variables
        .get(OPTIONS_VARIABLE)
        .and_then(shlex::bytes::split);
    let (typed, root) = typed
        .zip(variables.get(ROOT_VARIABLE))
        .ok_or_else(damaged)?;
    let typed = typed.iter().map(|word| OsStr::from_bytes(word));
    let Parsed::Options(mut options) =
        Options::read([OsStr::new("hprun")].into_iter().chain(typed))?
    else {
        return Err(damaged().into());
    };
    options.env = true;
    options.output = Some(OsStr::from_bytes(root).into());
    options.program = Some(path.to_owned());
    options.command = words.to_vec();
    IS_SILENT.store(!options.verbose, Relaxed);
    let request = Request::check(&options, variables, &Membership::detect(variables))?;
    Err(launch(&request, libraries, exec, None))
}

/// Has `join` take this process's place in a directory of the user's own, and gives up if that hangs.
pub fn join(
    request: &Request,
    join: impl FnOnce(&Destination) -> io::Result<(Folder, Claim)>,
) -> io::Result<(Folder, Claim)> {
    // A server may need a second for each 5,000 files that are created at once.
    let ranks = request.place.size().unwrap_or(1);
    let patience = Duration::from_secs(5 + u64::from(ranks) / 5000);
    let root = request.destination.common_part();
    proxy::join_within(patience, root, request.place.rank, || {
        let own = root::users_directory(root, request.place.key)?;
        join(&request.destination.clone().under(Some(&own)))
    })
}
