//! The variables by which each launcher tells a process its place in a job.

use hprun_profile::Rank;

use crate::{Environment, StableHash};

/// One family of launchers. In each list of alternatives, the first variable that is set counts.
#[derive(Debug, PartialEq, Eq)]
pub struct Launcher {
    pub name: &'static str,
    rank: &'static [&'static str],
    size: &'static [&'static str],
    local_rank: &'static [&'static str],
    local_size: &'static [&'static str],
    /// Without this variable, the others do not mean that this launcher started the process.
    proof: Option<&'static str>,
    /// Together, these are the same in every rank of a job and differ between jobs.
    pub key: &'static [&'static str],
    /// The processes that start this launcher's ranks, as the kernel abbreviates their names.
    pub daemons: &'static [&'static str],
    /// The MPI library may fork further ranks from the process that was started.
    pub forks_ranks: bool,
}

const BLANK: Launcher = Launcher {
    name: "",
    rank: &[],
    size: &[],
    local_rank: &[],
    local_size: &[],
    proof: None,
    key: &[],
    daemons: &[],
    forks_ranks: false,
};

/// A launcher passes on the variables of those around it, so the likely innermost comes first.
pub const LAUNCHERS: [Launcher; 11] = [
    Launcher {
        name: "torchrun",
        rank: &["RANK"],
        size: &["WORLD_SIZE"],
        local_rank: &["LOCAL_RANK"],
        proof: Some("TORCHELASTIC_RUN_ID"),
        key: &[
            "TORCHELASTIC_RUN_ID",
            "TORCHELASTIC_RESTART_COUNT",
            "MASTER_ADDR",
            "MASTER_PORT",
        ],
        daemons: &["torchrun", "pt_elastic"],
        ..BLANK
    },
    Launcher {
        name: "Open MPI",
        rank: &["OMPI_COMM_WORLD_RANK"],
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        key: &["OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE"],
        daemons: &[
            "orted",
            "orterun",
            "prted",
            "prte",
            "prterun",
            "mpiexec",
            "mpirun",
            "mpiexec.openmpi",
            "mpirun.openmpi",
        ],
        ..BLANK
    },
    Launcher {
        name: "MVAPICH",
        rank: &["MV2_COMM_WORLD_RANK"],
        size: &["MV2_COMM_WORLD_SIZE"],
        local_rank: &["MV2_COMM_WORLD_LOCAL_RANK"],
        key: &["MPIRUN_ID", "MPIRUN_HOST"],
        daemons: &["mpispawn"],
        ..BLANK
    },
    Launcher {
        name: "HPE MPT",
        rank: &["MPT_MPI_RANK"],
        local_rank: &["MPT_LRANK"],
        // This value can hold a secret. Keys are only ever hashed.
        key: &["MPI_ENVIRONMENT"],
        forks_ranks: true,
        ..BLANK
    },
    Launcher {
        name: "PMI (MPICH, Intel MPI and others)",
        rank: &["PMI_RANK", "PMI_ID"],
        size: &["PMI_SIZE"],
        local_rank: &[
            "MPI_LOCALRANKID",
            "PALS_LOCAL_RANKID",
            "FLUX_TASK_LOCAL_ID",
            "SLURM_LOCALID",
        ],
        local_size: &["MPI_LOCALNRANKS"],
        key: &[
            "I_MPI_HYDRA_UUID",
            "PALS_APID",
            "FLUX_JOB_ID",
            "FLUX_JOB_ID_PATH",
            "SLURM_STEP_ID",
        ],
        daemons: &["hydra_pmi_proxy"],
        ..BLANK
    },
    Launcher {
        name: "PMIx",
        rank: &["PMIX_RANK"],
        size: &[
            "JSM_NAMESPACE_SIZE",
            "FLUX_JOB_SIZE",
            "SLURM_STEP_NUM_TASKS",
        ],
        local_rank: &[
            "PALS_LOCAL_RANKID",
            "JSM_NAMESPACE_LOCAL_RANK",
            "FLUX_TASK_LOCAL_ID",
            "SLURM_LOCALID",
        ],
        key: &[
            "PMIX_NAMESPACE",
            "PALS_APID",
            "FLUX_JOB_ID",
            "FLUX_JOB_ID_PATH",
            "SLURM_STEP_ID",
        ],
        ..BLANK
    },
    Launcher {
        name: "HPE Cray PALS",
        rank: &["PALS_RANKID"],
        local_rank: &["PALS_LOCAL_RANKID"],
        key: &["PALS_APID"],
        ..BLANK
    },
    Launcher {
        name: "IBM jsrun",
        rank: &["JSM_NAMESPACE_RANK"],
        size: &["JSM_NAMESPACE_SIZE"],
        local_rank: &["JSM_NAMESPACE_LOCAL_RANK"],
        ..BLANK
    },
    Launcher {
        name: "Flux",
        rank: &["FLUX_TASK_RANK"],
        size: &["FLUX_JOB_SIZE"],
        local_rank: &["FLUX_TASK_LOCAL_ID"],
        // An id repeats between instances. The path, which older versions lack, names those too.
        key: &["FLUX_JOB_ID", "FLUX_JOB_ID_PATH"],
        daemons: &["flux-shell"],
        ..BLANK
    },
    Launcher {
        name: "Cray ALPS",
        rank: &["PMI_FORK_RANK", "ALPS_APP_PE"],
        key: &["ALPS_APP_ID"],
        forks_ranks: true,
        ..BLANK
    },
    Launcher {
        name: "Slurm",
        rank: &["SLURM_PROCID"],
        size: &["SLURM_STEP_NUM_TASKS"],
        local_rank: &["SLURM_LOCALID"],
        // A batch script has SLURM_PROCID=0, and no step or a special one.
        proof: Some("SLURM_STEP_ID"),
        key: &["SLURM_STEP_ID"],
        daemons: &["slurmstepd"],
        ..BLANK
    },
];

/// Slurm numbers its batch, external and interactive steps from here. None of them runs ranks.
const FIRST_SPECIAL_SLURM_STEP: u32 = 0xffff_fff0;

/// A variable, unless it names a special step of Slurm. Version 26.05 writes those as negative.
pub fn job_variable<'a>(name: &str, env: &impl Environment<'a>) -> Option<&'a [u8]> {
    let is_special = |step| number(step).is_none_or(|step| step >= FIRST_SPECIAL_SLURM_STEP);
    env(name).filter(|value| name != "SLURM_STEP_ID" || !is_special(value))
}

impl Launcher {
    /// The rank that this launcher's variables give, if they are set.
    pub fn rank<'a>(&self, env: &impl Environment<'a>) -> Option<Rank> {
        if let Some(proof) = self.proof {
            job_variable(proof, env)?;
        }
        let rank = first_number(self.rank, env)?;
        Some(Rank {
            rank,
            size: first_number(self.size, env).filter(|size| rank < *size),
            local_rank: first_number(self.local_rank, env),
            world: spawned_world(env),
        })
    }

    /// How many of the job's ranks share this process's daemon.
    pub fn local_size<'a>(&self, env: &impl Environment<'a>) -> Option<u32> {
        first_number(self.local_size, env)
    }

    /// A hash of the key variables. It is the same in the worlds that the job spawns.
    pub fn key_hash<'a>(&self, env: &impl Environment<'a>) -> StableHash {
        let mut hash = StableHash::default();
        for name in self.key {
            let value = job_variable(name, env).unwrap_or_default();
            hash = match Namespace::parse(value).filter(|_| *name == "PMIX_NAMESPACE") {
                Some(Namespace { family, job }) => {
                    let first_job = if spawned_world(env) == 0 { job } else { 1 };
                    hash.with(&family.to_le_bytes())
                        .with(&first_job.to_le_bytes())
                }
                None => hash.with(value),
            };
        }
        hash
    }
}

/// Open MPI's name for a job: which `mpiexec` started it, and its number there, from 1.
struct Namespace {
    family: u64,
    job: u32,
}

impl Namespace {
    /// Version 5 writes `prterun-HOST-PID@JOB`. Version 4 packs both halves into one number.
    fn parse(name: &[u8]) -> Option<Self> {
        Some(match name.iter().rposition(|byte| *byte == b'@') {
            Some(at) => Self {
                family: StableHash::default().with(&name[..at]).value(),
                job: number(&name[at + 1..])?,
            },
            None => Self {
                family: u64::from(number(name)? >> 16),
                job: number(name)? & 0xffff,
            },
        })
    }
}

/// 0 for the ranks that the launcher started, and higher for those from `MPI_Comm_spawn`.
fn spawned_world<'a>(env: &impl Environment<'a>) -> u32 {
    if env("OMPI_PARENT_PORT").is_some() {
        let namespace = env("PMIX_NAMESPACE").and_then(Namespace::parse);
        return namespace.map_or(1, |namespace| namespace.job.max(2) - 1);
    }
    u32::from(env("PMI_SPAWNED").and_then(number) == Some(1))
}

fn first_number<'a>(names: &[&str], env: &impl Environment<'a>) -> Option<u32> {
    names.iter().find_map(|name| number(env(name)?))
}

fn number(text: &[u8]) -> Option<u32> {
    core::str::from_utf8(text).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment_of;

    fn open_mpi(variables: &[(&str, &str)]) -> (u32, u64) {
        let variables = [&[("OMPI_COMM_WORLD_RANK", "0")], variables].concat();
        let env = environment_of(&variables);
        let launcher = &LAUNCHERS[1];
        let world = launcher.rank(&env).unwrap().world;
        (world, launcher.key_hash(&env).value())
    }

    #[test]
    fn spawned_worlds_are_numbered_and_keep_the_key() {
        for [first, third] in [
            ["2819031041", "2819031043"],
            ["prterun-node-77@1", "prterun-node-77@3"],
        ] {
            let (world, key) = open_mpi(&[("PMIX_NAMESPACE", first)]);
            assert_eq!(world, 0);
            let spawned = open_mpi(&[("PMIX_NAMESPACE", third), ("OMPI_PARENT_PORT", "x")]);
            assert_eq!(spawned, (2, key));
            let (world, later_key) = open_mpi(&[("PMIX_NAMESPACE", third)]);
            assert_eq!(world, 0);
            assert_ne!(later_key, key, "a later job of a lasting daemon");
        }
    }

    fn keys(variables: &[(&str, &str)]) -> [u64; LAUNCHERS.len()] {
        LAUNCHERS.map(|launcher| launcher.key_hash(&environment_of(variables)).value())
    }

    /// Ranks that start through ssh lack the batch script's variables.
    #[test]
    fn the_batch_step_is_no_part_of_a_key() {
        assert_eq!(keys(&[("SLURM_STEP_ID", "-5")]), keys(&[]));
        assert_ne!(keys(&[("SLURM_STEP_ID", "5")]), keys(&[]));
    }

    #[test]
    fn slurm_scripts_and_shells_are_not_ranks() {
        for step in [
            ("SLURM_JOB_ID", "7"),
            ("SLURM_STEP_ID", "4294967290"),
            ("SLURM_STEP_ID", "-5"),
            ("RANK", "3"),
        ] {
            let variables = [("SLURM_PROCID", "0"), step];
            let env = environment_of(&variables);
            assert!(LAUNCHERS.iter().all(|row| row.rank(&env).is_none()));
        }
    }
}
