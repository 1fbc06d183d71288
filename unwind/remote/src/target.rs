//! Finds the processes of a job that was started without `hprun`, and their ranks.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use hprun_profile::{Rank, Stat};
use hprun_settings::{LAUNCHERS, Launch, base_name, is_launcher_daemon};

/// A process to be looked at from outside.
#[derive(Clone, Debug)]
pub struct Target {
    pub pid: u32,
    pub parent_pid: u32,
    pub start_ticks: u64,
    pub rank: Option<Rank>,
    pub executable: PathBuf,
    pub working_directory: PathBuf,
    pub arguments: Vec<Vec<u8>>,
}

/// Process ids, with commas or spaces between them.
pub fn parse_pids(text: &str) -> Result<Vec<u32>, String> {
    let words = text.split(|it: char| it == ',' || it.is_whitespace());
    let pids = words.filter(|word| !word.is_empty()).map(str::parse);
    (pids.collect::<Result<Vec<u32>, _>>().ok())
        .filter(|pids| !pids.is_empty())
        .ok_or_else(|| "write process ids, such as 4711 or 4711,4712".to_owned())
}

/// The ranks at or below each of `pids` and in the Slurm job, which is `JOB` or `JOB.STEP`. A
/// process with no rank below it stands for itself and its descendants.
///
/// Where other copies of the command look at other nodes, this one `may_find_none`.
pub fn find_targets(
    pids: &[u32],
    slurm_job: Option<&str>,
    may_find_none: bool,
) -> Result<Vec<Target>, String> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Target::read(entry.file_name().to_str()?.parse().ok()?));
    let all = Processes(all.map(|it| (it.pid, it)).collect());
    let mut found = BTreeMap::new();
    for &pid in pids {
        match all.at_or_below(pid) {
            Ok(targets) => found.extend(targets.into_iter().map(|it| (it.pid, it))),
            Err(_) if may_find_none => {}
            Err(why) => return Err(why),
        }
    }
    if let Some(job) = slurm_job.map(str::trim) {
        // A shell from `srun --overlap --pty`, in which we were typed, is a rank of another step.
        let own_family = all.0.get(&std::process::id()).map(|it| all.family(it));
        let members = (all.0.values()).filter(|it| it.is_in_slurm_job(job));
        let ranks = all.ranks(members.filter(|it| Some(all.family(it)) != own_family), 0);
        if ranks.is_empty() && !may_find_none {
            return Err(format!(
                "you have no rank of Slurm job {job:?} on this node; run this on the job's nodes, \
                 with srun --overlap --jobid JOB --ntasks-per-node=1"
            ));
        }
        found.extend(ranks.into_iter().map(|it| (it.pid, it)));
    }
    let mut seen = HashSet::new();
    let mut ranks = found.values().filter_map(|it| it.rank);
    match ranks.find(|it| !seen.insert((it.world, it.rank))) {
        Some(Rank { rank, .. }) => Err(format!(
            "several of these processes are rank {rank}, so they are of several launches; give the \
             pid of one launcher, or a Slurm step as JOB.STEP"
        )),
        None => Ok(found.into_values().cloned().collect()),
    }
}

/// Those that this user may look at.
struct Processes(BTreeMap<u32, Target>);

impl Processes {
    /// The process, then its parent, and so on.
    fn lineage<'a>(&'a self, process: &'a Target) -> impl Iterator<Item = &'a Target> {
        std::iter::successors(Some(process), |it| self.0.get(&it.parent_pid)).take(self.0.len())
    }

    /// The pid of its outermost ancestor with the same rank.
    fn family(&self, process: &Target) -> u32 {
        let relatives = self
            .lineage(process)
            .take_while(|it| it.rank == process.rank);
        relatives.last().map_or(process.pid, |it| it.pid)
    }

    fn at_or_below(&self, pid: u32) -> Result<Vec<&Target>, String> {
        let top = self.0.get(&pid).ok_or_else(|| why_hidden(pid))?;
        let is_below = |it: &&Target| self.lineage(it).any(|above| above.pid == pid);
        let family = self.0.values().filter(is_below);
        let ranks = self.ranks(family.clone(), pid);
        if ranks.is_empty() && top.is_launcher() {
            return Err(format!(
                "process {pid} is a launcher with no rank below it on this node; give the ranks' \
                 own pids on their node, or --slurm-job"
            ));
        }
        Ok(match ranks.is_empty() {
            true => family.filter(|it| it.pid == pid || !it.is_ours()).collect(),
            false => ranks,
        })
    }

    /// A rank's wrappers and children have its variables too, so one of each such family is chosen.
    fn ranks<'a>(
        &'a self,
        processes: impl Iterator<Item = &'a Target>,
        named_pid: u32,
    ) -> Vec<&'a Target> {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for process in processes.filter(|it| it.rank.is_some() && !it.is_ours()) {
            families
                .entry(self.family(process))
                .or_default()
                .push(process);
        }
        let claim = |it: &&Target| (it.maps(b"/libmpi"), it.pid == named_pid, cpu_ns(it.pid));
        let families = families.into_values();
        families
            .filter_map(|family| family.into_iter().max_by_key(claim))
            .collect()
    }
}

fn why_hidden(pid: u32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let group = status.lines().find_map(|it| it.strip_prefix("Tgid:\t"));
    match (fs::read_link(format!("/proc/{pid}/exe")), group) {
        (Err(error), _) if error.kind() == ErrorKind::PermissionDenied => format!(
            "process {pid} is another user's, or is setuid; run this as its owner, or as root"
        ),
        (Ok(_), Some(group)) if group != pid.to_string() => {
            format!("{pid} is a thread; give its process, {group}")
        }
        _ => format!(
            "there is no process {pid} on this node; it has ended, or runs on another: see ps -u $USER"
        ),
    }
}

/// The CPU time of all the threads that a process has had.
pub fn cpu_ns(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: the pointer outlives the call.
    let error = unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) };
    (error == 0).then(|| clock_ns(clock))?
}

pub(crate) fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer outlives the call.
    let error = unsafe { libc::clock_gettime(clock, &mut time) };
    (error == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub(crate) fn tick_ns() -> u64 {
    // SAFETY: this takes no pointer.
    1_000_000_000 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) }.max(1) as u64
}

pub(crate) fn has_mapped(pid: u32, name: &[u8]) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.windows(name.len()).any(|it| it == name)
}

fn variable<'a>(environment: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

impl Target {
    /// `None` if it has ended, or is not this user's to look at.
    pub fn read(pid: u32) -> Option<Self> {
        let path = |name| format!("/proc/{pid}/{name}");
        let executable = fs::read_link(path("exe")).ok()?;
        let stat = fs::read(path("stat")).ok()?;
        let stat = Stat::parse(&stat)?;
        let line = fs::read(path("cmdline")).ok()?;
        let words = line.strip_suffix(b"\0").unwrap_or(&line);
        let mut target = Self {
            pid,
            parent_pid: stat.parent_pid,
            start_ticks: stat.start_ticks,
            rank: None,
            executable,
            working_directory: fs::read_link(path("cwd")).unwrap_or_default(),
            arguments: words.split(|&it| it == 0).map(Vec::from).collect(),
        };
        if !target.is_launcher() {
            let environment = target.environment();
            let lookup = |name: &str| variable(&environment, name);
            target.rank = LAUNCHERS.iter().find_map(|it| it.rank(&lookup));
        }
        Some(target)
    }

    /// Its rank in the job that `hprun` started.
    pub fn rank_in(&self, launch: &Launch) -> Option<Rank> {
        let environment = self.environment();
        launch.current_rank(&|name: &str| variable(&environment, name))
    }

    pub fn age_ns(&self) -> u64 {
        let now_ns = clock_ns(libc::CLOCK_BOOTTIME).unwrap_or(0);
        now_ns.saturating_sub(self.start_ticks * tick_ns())
    }

    /// Whether the kernel lets us read its memory, as a debugger would.
    pub fn is_readable(&self) -> bool {
        let memory = fs::File::open(format!("/proc/{}/mem", self.pid));
        !memory.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    fn environment(&self) -> Vec<u8> {
        fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default()
    }

    fn maps(&self, name: &[u8]) -> bool {
        has_mapped(self.pid, name)
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        let first = self.arguments.first().map(Vec::as_slice);
        first
            .into_iter()
            .chain([self.executable.as_os_str().as_bytes()])
    }

    fn is_launcher(&self) -> bool {
        self.names().any(is_launcher_daemon)
    }

    fn is_ours(&self) -> bool {
        self.pid == std::process::id()
            || (self.names()).any(|name| matches!(base_name(name), b"hprun" | b"hpprof"))
    }

    fn is_in_slurm_job(&self, wanted: &str) -> bool {
        let environment = self.environment();
        let has = |name, value: &str| variable(&environment, name) == Some(value.as_bytes());
        let is_job = |job: &str| match job.split_once('_') {
            Some((array, task)) => {
                has("SLURM_ARRAY_JOB_ID", array) && has("SLURM_ARRAY_TASK_ID", task)
            }
            None => has("SLURM_JOB_ID", job),
        };
        match wanted.split_once('.') {
            Some((job, step)) => is_job(job) && has("SLURM_STEP_ID", step),
            None => is_job(wanted),
        }
    }
}
