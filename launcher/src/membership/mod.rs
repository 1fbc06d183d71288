//! This process's place in a job: its rank, and the key that it shares with the other ranks.

mod ancestors;

use std::os::unix::fs::MetadataExt;

use hprun_profile::Rank;
use hprun_settings::{LAUNCHERS, Launcher, StableHash, job_variable};

use crate::variables::{Variables, value_of};
use ancestors::{Ancestor, ancestors};

/// Batch systems' names for an allocation.
const ALLOCATION_IDS: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "COBALT_JOBID"];
const INTEL_KEY: &str = "I_MPI_HYDRA_UUID";

#[derive(Clone, Default)]
pub struct Membership {
    pub launcher: Option<&'static Launcher>,
    pub rank: Option<Rank>,
    /// Equal in all ranks of a job. `None` for a process that is a job of its own.
    pub key: Option<u64>,
    pub daemon: Option<Daemon>,
}

/// The launcher's process on this node, of which this rank is a descendant.
#[derive(Clone)]
pub struct Daemon {
    /// Tells it from every other daemon that has run on this host.
    pub identity: String,
    /// Tells it from the job's other daemons on this host, where the launcher numbers them.
    pub number: u32,
    pub starts_every_rank: bool,
    pub age_seconds: u64,
}

impl Membership {
    pub fn detect(variables: &Variables) -> Self {
        let env = variables.lookup();
        let ranked = |launcher: &&Launcher| launcher.rank(&env).is_some();
        let candidates: Vec<_> = LAUNCHERS.iter().filter(ranked).collect();
        let Some((launcher, daemon)) = innermost(&candidates, variables) else {
            // A shepherd has no rank until its library forks the ranks, but it has the job's key.
            let forks = |launcher: &&Launcher| launcher.forks_ranks && has_key(launcher, variables);
            let launcher = LAUNCHERS.iter().find(forks);
            return Self {
                launcher,
                key: launcher.map(|launcher| key(launcher, variables)),
                ..Self::default()
            };
        };
        let mut rank = launcher.rank(&env).expect("a candidate has a rank");
        let arguments = daemon.as_ref().map(Ancestor::arguments).unwrap_or_default();
        let option = |name| arguments.iter().skip_while(|word| *word != name).nth(1);
        let number = |name| option(name).and_then(|number| number.parse::<u32>().ok());
        // MPICH exports no key, but tells each of its proxies where to find mpiexec.
        let port = option("--control-port");
        let port_key = port.map(|port| StableHash::default().with(port.as_bytes()).value());
        rank.world = rank.world.max(number("--pgid").unwrap_or(0));
        Self {
            launcher: Some(launcher),
            rank: Some(rank),
            key: Some(port_key.unwrap_or_else(|| key(launcher, variables))),
            daemon: daemon.map(|process| Daemon {
                identity: identity(&process),
                number: number("--proxy-id").unwrap_or(0),
                starts_every_rank: rank.size.is_some() && launcher.local_size(&env) == rank.size,
                age_seconds: age_seconds(&process),
            }),
        }
    }

    /// Whether other ranks may be starting beside this one.
    pub fn has_peers(&self) -> bool {
        self.key.is_some() && self.size() != Some(1)
    }

    /// Whether two processes that agree on the key and the daemon are surely of one launch.
    pub fn tells_launches_apart(&self) -> bool {
        self.daemon.is_some() || self.launcher.is_some_and(|it| it.daemons.is_empty())
    }

    pub fn size(&self) -> Option<u32> {
        self.rank?.size
    }

    pub fn is_spawned(&self) -> bool {
        self.rank.is_some_and(|rank| rank.world > 0)
    }

    /// Equal in the ranks of this job that share a daemon.
    pub fn hash(&self) -> StableHash {
        let daemon = self.daemon.as_ref().map_or("", |daemon| &daemon.identity);
        let key = self.key.unwrap_or_else(|| std::process::id().into());
        let hash = StableHash::default().with(&key.to_le_bytes());
        hash.with(daemon.as_bytes())
    }
}

impl Daemon {
    /// Whether the daemon with that identity, on this host, still runs.
    pub fn is_running(identity_text: &str) -> bool {
        let pid = identity_text
            .split(':')
            .next()
            .and_then(|pid| pid.parse().ok());
        let process = pid.and_then(Ancestor::read);
        process.is_some_and(|process| identity(&process) == identity_text)
    }
}

/// Launchers pass on each other's variables, so the ancestors decide whose are fresh: those of the
/// nearest daemon, unless a launcher whose process we cannot recognise set its own below that.
fn innermost(
    candidates: &[&'static Launcher],
    variables: &Variables,
) -> Option<(&'static Launcher, Option<Ancestor>)> {
    let likeliest = *candidates.first()?;
    let mut freshest = None;
    for ancestor in ancestors() {
        let is_its_daemon = |launcher: &&Launcher| launcher.daemons.contains(&&*ancestor.name);
        if let Some(launcher) = candidates.iter().copied().find(is_its_daemon) {
            let is_inside = |inner: &&Launcher| {
                let mut likelier = candidates.iter().take_while(|other| **other != launcher);
                let could_hide = inner.daemons.is_empty() || likelier.any(|other| other == inner);
                could_hide && has_key(inner, variables)
            };
            return Some(match freshest.filter(is_inside) {
                Some(inner) => (inner, None),
                None => (launcher, Some(ancestor)),
            });
        }
        if candidates.len() > 1 && freshest.is_none() {
            freshest = set_below(&ancestor, candidates, variables);
        }
    }
    Some((freshest.unwrap_or(likeliest), None))
}

/// The first launcher whose variables are not as the ancestor had them.
fn set_below(
    ancestor: &Ancestor,
    candidates: &[&'static Launcher],
    variables: &Variables,
) -> Option<&'static Launcher> {
    let entries = ancestor.environment()?;
    let entries = || entries.split(|byte| *byte == 0);
    let above = |name: &str| entries().find_map(|entry| value_of(entry, name));
    let here = variables.lookup();
    candidates.iter().copied().find(|launcher| {
        launcher.rank(&above) != launcher.rank(&here)
            || launcher.key_hash(&above).value() != launcher.key_hash(&here).value()
    })
}

fn has_key(launcher: &Launcher, variables: &Variables) -> bool {
    let is_set = |name: &&str| job_variable(name, &variables.lookup()).is_some();
    launcher.key.iter().any(is_set)
}

fn key(launcher: &Launcher, variables: &Variables) -> u64 {
    // Intel MPI may start one job's proxies in several Slurm steps, so the step must not count.
    if let Some(uuid) = variables
        .get(INTEL_KEY)
        .filter(|_| launcher.key.contains(&INTEL_KEY))
    {
        return StableHash::default().with(uuid).value();
    }
    let mut hash = launcher.key_hash(&variables.lookup());
    // Ranks that start through ssh lack the allocation's variables, so these count only where the
    // launcher's own key is missing or is a step's number within the allocation.
    let is_own = |name: &&str| *name != "SLURM_STEP_ID" && variables.get(name).is_some();
    let step = job_variable("SLURM_STEP_ID", &variables.lookup());
    let in_step = launcher.key.contains(&"SLURM_STEP_ID") && step.is_some();
    if in_step || !launcher.key.iter().any(is_own) {
        for name in ALLOCATION_IDS.into_iter().chain(["SLURM_RESTART_COUNT"]) {
            hash = hash.with(variables.get(name).unwrap_or_default());
        }
    }
    hash.value()
}

/// The batch job, with its step, by which the user knows this run.
pub fn batch_label(variables: &Variables) -> Option<String> {
    let number = |name: &str| {
        let digits = variables.get(name)?.split(|byte| !byte.is_ascii_digit());
        str::from_utf8(digits.into_iter().next()?)
            .ok()?
            .parse::<u64>()
            .ok()
    };
    let job = ALLOCATION_IDS.into_iter().find_map(number)?;
    Some(
        match number("SLURM_STEP_ID").filter(|step| *step < 1 << 31) {
            Some(step) => format!("{job}.{step}"),
            None => job.to_string(),
        },
    )
}

fn identity(process: &Ancestor) -> String {
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
    format!("{}:{}:{namespace}", process.pid, process.start_ticks)
}

fn age_seconds(process: &Ancestor) -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec as u64;
    now.saturating_sub(process.start_ticks / rustix::param::clock_ticks_per_second())
}
