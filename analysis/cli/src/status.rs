//! `hpprof status`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hpprof_status::{JobView, LaunchRole, Options, Status, UnmeasuredJob};

use crate::destination::Destination;
use crate::input::{SearchArguments, only_path};
use crate::parsers::{duration, number_list};
use crate::{Build, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The measurement directory, or a merged file
    #[arg(value_name = "DIR", required_unless_present_any = ["pid", "slurm_job"])]
    paths: Vec<PathBuf>,

    /// Look at a job that was started without hprun: these processes, or the ranks below them
    #[arg(short, long, value_name = "PID[,PID]", value_parser = hpprof_status::parse_pids)]
    #[arg(conflicts_with_all = ["paths", "job", "event"])]
    pid: Vec<Pids>,

    /// Look at the ranks of this Slurm job, which was started without hprun
    #[arg(long, value_name = "JOB[.STEP]", conflicts_with_all = ["paths", "job", "event"])]
    slurm_job: Option<String>,

    /// Print JSON; with --watch, one line for each look
    #[arg(long)]
    json: bool,

    /// Show every thread, and not only the one that speaks for each process
    #[arg(long)]
    threads: bool,

    /// Look again at this interval until the job has ended
    #[arg(long, short, value_name = "SECONDS", num_args = 0..=1, require_equals = true,
          default_missing_value = "2", value_parser = interval)]
    watch: Option<Duration>,

    /// Stop a thread for a moment, with ptrace, if its stack cannot be read exactly otherwise
    ///
    /// A stop makes some calls, such as epoll_wait, return EINTR.
    #[arg(long)]
    stop: bool,

    /// List every process, group and frame, however many
    #[arg(long)]
    all: bool,

    /// Only these ranks and their descendants, such as 0,5,8-11
    #[arg(long, alias = "rank", value_name = "LIST", value_parser = number_list)]
    ranks: Option<String>,

    /// Check that this event was measured; places come from the samples of all events
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Of several jobs in one directory, show this one, counting from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    job: Option<usize>,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    search: SearchArguments,
}

/// Under this name, clap takes the list for one value.
type Pids = Vec<u32>;

fn interval(text: &str) -> Result<Duration, String> {
    (duration(text).ok())
        .filter(|interval| !interval.is_zero())
        .ok_or_else(|| "write a time between looks, such as 5 (seconds) or 500ms".to_owned())
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let is_interval = |path: &&PathBuf| !path.exists() && interval(&path.to_string_lossy()).is_ok();
    if arguments.watch.is_some()
        && let Some(seconds) = arguments.paths.iter().find(is_interval)
    {
        bail!("write --watch={}, with the equals sign", seconds.display());
    }
    let unmeasured = UnmeasuredJob {
        pids: arguments.pid.concat(),
        slurm_job: arguments.slurm_job.clone(),
    };
    let path = (!arguments.paths.is_empty()).then(|| only_path(&arguments.paths));
    let path = path.transpose()?;
    if let Some(path) = path {
        let name = path.display();
        ensure!(
            arguments.watch.is_none() || !hpprof_store::is_merged_file(path),
            "{name} is a merged file, which never changes; to --watch, give the job's directory"
        );
        ensure!(
            path.exists() || hpprof_status::parse_pids(&name.to_string()).is_err(),
            "there is no directory {name}; for a process, write hpprof status --pid {name}"
        );
    }
    let options = &Options {
        job: arguments.job,
        ranks: arguments.ranks.clone(),
        event: arguments.event.clone(),
        threads: arguments.threads,
        all: arguments.all,
        stop: arguments.stop,
        search: arguments.search.get(build),
        progress: terminal::progress,
    };
    let role = LaunchRole::of_this_process();
    let look = || match path {
        Some(path) => hpprof_status::look(path, options, role, terminal::say),
        None => unmeasured.look(options, role, terminal::say),
    };
    let mut job = look()?;
    let mut watch = |show: &mut dyn FnMut(&JobView) -> Result<()>| loop {
        show(&job)?;
        match arguments.watch {
            Some(interval) if !job.has_ended() => {
                std::thread::sleep(interval);
                job = look()?;
            }
            _ => return Ok(()),
        }
    };
    match role {
        LaunchRole::Scout => watch(&mut |_| Ok(())),
        LaunchRole::Alone | LaunchRole::Reporter { .. } => (arguments.destination)
            .write(|out| watch(&mut |job| write(&Status::of(options, job), arguments, out))),
    }
}

fn write(status: &Status, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let is_watching = arguments.watch.is_some();
    if arguments.json {
        status.write_json(out)?;
        return Ok(out.flush()?);
    }
    let screen = arguments.destination.screen();
    let refreshes = is_watching && screen.height.is_some();
    if refreshes {
        write!(out, "\x1b[H\x1b[2J")?;
    }
    for line in status.answer().lines(&screen) {
        writeln!(out, "{line}")?;
    }
    if is_watching && !refreshes {
        writeln!(out)?;
    }
    Ok(out.flush()?)
}
