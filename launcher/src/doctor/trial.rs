//! Profiles the workload as a user would, and compares the profile with the known answer.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use hprun_profile::{FILE_EXTENSION, Image, Location, MetricFlags, Process, Quantity, Thread};
use tempfile::TempDir;

use super::Finding;
use super::workload::{COMPUTER, CPU_TIME, DEPTH, SLEEP, SLEEPER};
use crate::message::{cause, quoted};
use crate::report::find_hpprof;
use crate::variables::Variables;

const PATIENCE: Duration = Duration::from_secs(20);
/// Room for sampling's own noise over so short a run.
const TOLERANCE: f64 = 0.2;

pub fn check(mut scratch: TempDir, variables: &Variables) -> Vec<Finding> {
    let mut findings = Vec::new();
    let folder = scratch.path().to_owned();
    let mut judge = |event, result: Result<String, String>| match result {
        Ok(fact) => Finding::good(event, fact),
        Err(fact) => {
            scratch.disable_cleanup(true);
            let fix = format!(
                "attend to the notes above; if none applies, report this with {}",
                quoted(&folder)
            );
            Finding::broken(event, fact, fix)
        }
    };
    let computed = profile(&folder, "CPUTIME");
    if let Ok((process, image)) = &computed {
        findings.extend([storage_mode(process), timer(image)]);
    }
    let was_written = computed.is_ok();
    findings.push(judge(
        "CPUTIME",
        computed.and_then(|(_, image)| check_computing(&image)),
    ));
    if was_written {
        let waited = profile(&folder, "REALTIME");
        findings.push(judge(
            "REALTIME",
            waited.and_then(|(_, image)| check_sleeping(&image)),
        ));
        findings.push(match find_hpprof(variables) {
            Some(hpprof) => judge("hpprof", check_report(&hpprof, &folder)),
            None => Finding::limited(
                "hpprof",
                "it is neither beside hprun nor on PATH, so --report cannot work",
                "install it beside hprun",
            ),
        });
    }
    findings
}

/// The process, and apart from it the image in which the runtime ran.
fn profile(scratch: &Path, event: &str) -> Result<(Process, Image), String> {
    let hprun = std::env::current_exe().map_err(|error| cause(&error))?;
    let mut command = Command::new(&hprun);
    command.args([
        "--quiet",
        "--verbose",
        "-e",
        &format!("{event}@f1000"),
        "-o",
        event,
        "--",
    ]);
    command.arg(&hprun).arg("--doctor-workload");
    let said = run(&mut command, scratch, &format!("{event}.log"))?;

    let files = fs::read_dir(scratch.join(event))
        .into_iter()
        .flatten()
        .flatten();
    let mut paths = files.map(|file| file.path());
    let path = paths.find(|path| path.extension() == Some(FILE_EXTENSION.as_ref()));
    let process = Process::read(&path.ok_or(format!("no profile was written; {said}"))?);
    let mut process = process.map_err(|error| format!("the profile is unreadable: {error}"))?;
    let image = process.images.pop().filter(|image| !image.from_launcher);
    Ok((
        process,
        image.ok_or(format!("the runtime did not start; {said}"))?,
    ))
}

/// Returns what the command printed, which also stays in `log`.
fn run(command: &mut Command, scratch: &Path, log: &str) -> Result<String, String> {
    let log = scratch.join(log);
    let status = wait_patiently(command.current_dir(scratch), &log);
    let said = fs::read_to_string(&log)
        .unwrap_or_default()
        .trim()
        .replace('\n', "; ");
    match status {
        Ok(Some(status)) if status.success() => Ok(said),
        Ok(Some(status)) => Err(format!("it ended with {status}; {said}")),
        Ok(None) => Err(format!("it hung for {PATIENCE:?}; {said}")),
        Err(error) => Err(format!("it did not start: {}", cause(&error))),
    }
}

fn wait_patiently(command: &mut Command, log: &Path) -> std::io::Result<Option<ExitStatus>> {
    let log = fs::File::create(log)?;
    // An inherited SIG_IGN would have the kernel discard the child's status.
    // SAFETY: the default disposition runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().map(|()| None)
}

fn storage_mode(process: &Process) -> Finding {
    let mut settings = process.images.iter().flat_map(|image| &image.settings);
    let fact = match settings.any(|setting| setting == "HPRUN_COPIER=none") {
        true => "a shared mapping, so a kill loses nothing",
        false => "the node's memory, from which hprun-copier copies it, after a kill too",
    };
    Finding::good("storage", fact)
}

fn timer(image: &Image) -> Finding {
    let has = |flag| {
        image
            .metrics
            .iter()
            .any(|metric| metric.flags.contains(flag))
    };
    let mut nodes = image.threads.iter().flat_map(|thread| &thread.nodes);
    if !has(MetricFlags::PERF_EVENT) {
        let fact = "the POSIX timer alone, which samples at most once a kernel tick";
        Finding::limited(
            "timer",
            fact,
            "for higher rates, allow perf_event and raise ulimit -l",
        )
    } else if !has(MetricFlags::POSIX_TIMER) {
        let fact = "perf's task clock alone, so system time is not placed";
        Finding::limited("timer", fact, "raise ulimit -i")
    } else if nodes.any(|node| node.location == Location::UnplacedSystemTime) {
        let fact = "perf's task clock; on this kernel system time is counted but not placed";
        Finding::limited("timer", fact, "use -e REALTIME, or a newer kernel")
    } else {
        Finding::good(
            "timer",
            "perf's task clock for user time, and a POSIX timer for system time",
        )
    }
}

fn check_computing(image: &Image) -> Result<String, String> {
    let thread = thread_named(image, COMPUTER)?;
    let is_deep = |node: usize| thread.path_to_root(node as u32).count() > DEPTH;
    let found = time_where(image, thread, Quantity::CpuTime, is_deep);
    let (samples, partial) = (thread.samples, thread.partial);
    let fact = format!(
        "{} of {} ms found {DEPTH} calls deep, in {samples} samples of which {partial} are partial",
        found.as_millis(),
        CPU_TIME.as_millis()
    );
    let is_right = (found.div_duration_f64(CPU_TIME) - 1.0).abs() <= TOLERANCE;
    if is_right && partial <= samples / 20 {
        Ok(fact)
    } else {
        Err(fact)
    }
}

fn check_sleeping(image: &Image) -> Result<String, String> {
    let thread = thread_named(image, SLEEPER)?;
    let is_placed = |node: usize| matches!(thread.nodes[node].location, Location::Code { .. });
    let found = time_where(image, thread, Quantity::OffCpuTime, is_placed);
    let fact = format!(
        "{} ms found in a sleep of {} ms, which was not interrupted",
        found.as_millis(),
        SLEEP.as_millis()
    );
    // A busy machine makes the sleep longer.
    if found >= SLEEP.mul_f64(1.0 - TOLERANCE) {
        Ok(fact)
    } else {
        Err(fact)
    }
}

fn check_report(hpprof: &Path, scratch: &Path) -> Result<String, String> {
    let mut command = Command::new(hpprof);
    run(command.args(["report", "CPUTIME"]), scratch, "hpprof.log")?;
    Ok(format!("{} reports the profile", quoted(hpprof)))
}

fn thread_named<'a>(image: &'a Image, name: &str) -> Result<&'a Thread, String> {
    let thread = image.threads.iter().find(|thread| thread.name == name);
    thread.ok_or(format!("the profile lacks the thread {name:?}"))
}

fn time_where(
    image: &Image,
    thread: &Thread,
    quantity: Quantity,
    is_wanted: impl Fn(usize) -> bool,
) -> Duration {
    let column = image
        .metrics
        .iter()
        .position(|metric| metric.quantity == quantity);
    let nodes = (0..thread.nodes.len()).filter(|node| is_wanted(*node));
    Duration::from_nanos(
        nodes
            .filter_map(|node| Some(thread.values(node)[column?]))
            .sum(),
    )
}
