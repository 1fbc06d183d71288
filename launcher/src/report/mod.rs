//! `--report`: runs the program as a child, and has `hpprof` report when the whole job has ended.

mod running_ranks;
mod supervise;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use running_ranks::RunningRanks;

use crate::exec::Exec;
use crate::launch::launch;
use crate::libraries::Libraries;
use crate::message::{Refusal, cause, quoted, say};
use crate::request::Request;
use crate::variables::Variables;
use supervise::Supervisor;

/// Ends as the program did. In the child, it returns only if the program could not be started.
pub fn run(request: &Request, libraries: &Libraries, exec: &Exec) -> Result<i32, Refusal> {
    let missing = "--report needs hpprof, which is neither beside hprun nor on PATH";
    let hpprof = find_hpprof(request.variables).ok_or(missing.to_owned())?;
    if !request.needs_runtime() {
        return Err(launch(request, libraries, exec, None));
    }
    let cannot_start = |error| format!("cannot start the program: {}", cause(&error));
    let running_ranks = RunningRanks::new().map_err(cannot_start)?;
    let Some(supervisor) = Supervisor::fork().map_err(cannot_start)? else {
        return Err(launch(request, libraries, exec, Some(&running_ranks)));
    };
    let entry = running_ranks.receive();
    let ending = supervisor.wait();
    if let Some(entry) = entry {
        entry.leave(request, !ending.success(), |folder| {
            print_report(&hpprof, folder)
        });
    }
    Ok(supervise::end_like(ending))
}

pub fn find_hpprof(variables: &Variables) -> Option<PathBuf> {
    let beside = std::env::current_exe().map(|hprun| hprun.with_file_name("hpprof"));
    let on_path = || crate::program::Program::find("hpprof".as_ref(), variables.get("PATH"));
    let found = beside.ok().filter(|path| path.is_file());
    found.or_else(|| Some(on_path().ok()?.path))
}

pub fn print_report(hpprof: &Path, folder: &Path) {
    let mut report = Command::new(hpprof);
    report.args(["report", "--"]).arg(folder);
    report.stdin(Stdio::null()).stdout(io::stderr());
    if let Err(error) = report.status() {
        say(&format!("cannot run {}: {}", quoted(hpprof), cause(&error)));
    }
}
