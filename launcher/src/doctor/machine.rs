//! What can be told from the machine's settings and the environment.

use std::ffi::CStr;
use std::fs;
use std::path::Path;

use super::Finding;
use crate::events::{kernel_setting, why_unavailable};
use crate::libraries::{Libraries, Reach};
use crate::membership::Membership;
use crate::message::shown;
use crate::variables::Variables;

const OLDEST_KERNEL: (u32, u32) = (3, 10);
const OLDEST_GLIBC: (u32, u32) = (2, 17);

/// Beginnings of the names of libraries that sample with signals of their own, or hide our work.
const RIVALS: [&str; 5] = [
    "libhpcrun",
    "libprofiler",
    "libTAU",
    "libmonitor",
    "libmap-sampler",
];

pub fn check(libraries: &Libraries, variables: &Variables, place: &Membership) -> Vec<Finding> {
    let system = rustix::system::uname();
    // SAFETY: glibc returns a string that it keeps for good.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    let preloads = [
        variables.get("LD_PRELOAD").unwrap_or_default(),
        &fs::read("/etc/ld.so.preload").unwrap_or_default(),
    ]
    .join(&b' ');
    vec![
        version("kernel", &system.release().to_string_lossy(), OLDEST_KERNEL),
        version("glibc", &glibc.to_string_lossy(), OLDEST_GLIBC),
        perf_event(),
        hardware_counters(),
        ptrace_scope(kernel_setting("yama/ptrace_scope")),
        launcher(place),
        other_libraries("other preloads", &preloads),
        other_libraries("auditors", variables.get("LD_AUDIT").unwrap_or_default()),
        runtime(libraries),
    ]
}

fn version(subject: &'static str, text: &str, oldest: (u32, u32)) -> Finding {
    let mut numbers = text
        .split(['.', '-'])
        .map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= oldest {
        return Finding::good(subject, text);
    }
    let fix = format!(
        "use a system with {subject} {}.{} or later",
        oldest.0, oldest.1
    );
    Finding::broken(subject, text, fix)
}

fn perf_event() -> Finding {
    const SUBJECT: &str = "perf_event_paranoid";
    let level = kernel_setting(SUBJECT).map_or("unknown".to_owned(), |level| level.to_string());
    match why_unavailable("task-clock") {
        None => Finding::good(
            SUBJECT,
            format!("{level}, and this user may use perf_event"),
        ),
        Some((why, fix)) => {
            Finding::limited(SUBJECT, format!("{level}; no perf_event: {why}"), fix)
        }
    }
}

fn hardware_counters() -> Finding {
    const SUBJECT: &str = "hardware counters";
    match why_unavailable("cycles") {
        None => Finding::good(SUBJECT, "available; hprun -L lists them"),
        Some((why, fix)) => Finding::limited(
            SUBJECT,
            format!("{why}, so cycles falls back to CPUTIME"),
            fix,
        ),
    }
}

fn ptrace_scope(level: Option<i64>) -> Finding {
    const SUBJECT: &str = "ptrace scope";
    const LOSS: &str = "hpprof status cannot read blocked threads";
    match level {
        None | Some(0) => Finding::good(SUBJECT, "gdb and hpprof status can look into your jobs"),
        Some(1) => Finding::limited(
            SUBJECT,
            format!("1, so gdb cannot attach and {LOSS}"),
            "run the job with hprun --debug, or ask for sysctl kernel.yama.ptrace_scope=0",
        ),
        Some(2) => Finding::limited(
            SUBJECT,
            format!("2, so except as root, gdb cannot attach and {LOSS}"),
            "ask for sysctl kernel.yama.ptrace_scope=0",
        ),
        Some(level) => Finding::limited(
            SUBJECT,
            format!("{level}, so gdb cannot attach and {LOSS}"),
            "ask for kernel.yama.ptrace_scope=0, which takes a reboot",
        ),
    }
}

fn launcher(place: &Membership) -> Finding {
    let fact = match (place.launcher, place.rank) {
        (None, _) => "none; to check yours, run mpiexec -n 1 hprun --doctor".to_owned(),
        (Some(launcher), None) => launcher.name.to_owned(),
        (Some(launcher), Some(rank)) => {
            let size = rank
                .size
                .map_or(String::new(), |size| format!(" of {size}"));
            format!("{}, rank {}{size}", launcher.name, rank.rank)
        }
    };
    Finding::good("launcher", fact)
}

fn other_libraries(subject: &'static str, list: &[u8]) -> Finding {
    let list = String::from_utf8_lossy(list);
    let entries = list.split([':', ' ', '\t', '\n']);
    let entries: Vec<&str> = entries.filter(|entry| !entry.is_empty()).collect();
    let is_rival = |entry: &&&str| {
        let name = entry.rsplit('/').next().unwrap_or(entry);
        RIVALS.iter().any(|rival| name.starts_with(rival))
    };
    // The loader searches for a bare name, and expands a `$`.
    let is_missing =
        |entry: &&&str| entry.contains('/') && !entry.contains('$') && !Path::new(entry).exists();
    if let Some(rival) = entries.iter().find(is_rival) {
        let fact = format!("{rival} is another profiler, and each would measure the other");
        Finding::limited(
            subject,
            fact,
            "take it out of the list, or unload its module",
        )
    } else if let Some(missing) = entries.iter().find(is_missing) {
        let fact = format!("{missing} does not exist, and every program will say so");
        Finding::limited(subject, fact, "take it out of the list")
    } else if entries.is_empty() {
        Finding::good(subject, "none")
    } else {
        Finding::good(subject, entries.join(" "))
    }
}

fn runtime(libraries: &Libraries) -> Finding {
    match libraries.locate(Reach::ThisNode) {
        Ok(folder) => Finding::good(
            "runtime",
            shown(folder.join(hprun_settings::RUNTIME_LIBRARY)),
        ),
        Err(why) => Finding::broken(
            "runtime",
            why,
            "have hprun's owner run hprun --install-runtime",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let verdict = |text| version("kernel", text, OLDEST_KERNEL).verdict;
        assert!(matches!(verdict("3.10.0-1160.el7.x86_64"), Verdict::Good));
        assert!(matches!(verdict("10.1-rc1"), Verdict::Good));
        assert!(matches!(verdict("3.9.11"), Verdict::Broken(_)));
    }
}
