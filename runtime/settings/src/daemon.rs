//! The programs that start ranks and are not ranks themselves.

use crate::base_name;

/// What users type. `flux` is left out: simulations have that name too, and it runs `flux-job`.
const COMMANDS: &[&str] = &[
    "aprun",
    "flux-job",
    "jsrun",
    "mpiexec",
    "mpiexec_mpt",
    "mpirun",
    "mpirun_rsh",
    "orterun",
    "prterun",
    "prun",
    "srun",
];

/// What those start, and what starts ranks on its own node only.
const LOCAL_DAEMONS: &[&str] = &[
    "flux-shell",
    "hydra_bstrap_proxy",
    "hydra_nameserver",
    "hydra_pmi_proxy",
    "mpispawn",
    "orted",
    "palsd",
    "prte",
    "prted",
    "slurmstepd",
    "torchrun",
];

/// Whether an executable, given by its name or path, starts ranks and is not one itself.
pub fn is_launcher_daemon(executable: &[u8]) -> bool {
    is_launcher_command(executable) || is_among(LOCAL_DAEMONS, executable)
}

/// Whether it is one that may start them on other nodes, so that `hprun` belongs after it.
pub fn is_launcher_command(executable: &[u8]) -> bool {
    let name = base_name(executable);
    // Distributions add a suffix for each MPI: mpiexec.hydra, mpirun.openmpi, mpiexec-mpich-mp.
    let has_suffix = |stem: &[u8]| matches!(name.strip_prefix(stem), Some([b'.' | b'-', ..]));
    is_among(COMMANDS, executable) || has_suffix(b"mpiexec") || has_suffix(b"mpirun")
}

fn is_among(names: &[&str], executable: &[u8]) -> bool {
    names
        .iter()
        .any(|name| name.as_bytes() == base_name(executable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn daemons_are_known_by_their_whole_name() {
        for name in ["/usr/bin/orted", "mpiexec.hydra", "./mpirun-mpich", "srun"] {
            assert!(is_launcher_daemon(name.as_bytes()), "{name}");
        }
        for name in ["sorted", "prune", "/srun/app", "./flux", "mpirunner", ""] {
            assert!(!is_launcher_daemon(name.as_bytes()), "{name}");
        }
    }
}
