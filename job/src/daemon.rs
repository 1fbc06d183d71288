const DAEMONS: &[&str] = &[
    "aprun",
    "flux",
    "flux-job",
    "flux-shell",
    "hydra_bstrap_proxy",
    "hydra_nameserver",
    "hydra_pmi_proxy",
    "jsrun",
    "mpiexec",
    "mpiexec_mpt",
    "mpirun",
    "mpirun_rsh",
    "mpispawn",
    "orted",
    "orterun",
    "palsd",
    "prte",
    "prted",
    "prterun",
    "prun",
    "slurmstepd",
    "srun",
    "torchrun",
];

/// Whether an executable, given by its name or path, starts ranks and is not one itself.
pub fn is_launcher_daemon(executable: &[u8]) -> bool {
    let name = executable.rsplit(|byte| *byte == b'/').next();
    let name = name.unwrap_or(executable);
    // Distributions add a suffix for each MPI: mpiexec.hydra, mpirun.openmpi, mpiexec-mpich-mp.
    let has_suffix = |stem: &[u8]| matches!(name.strip_prefix(stem), Some([b'.' | b'-', ..]));
    DAEMONS.iter().any(|daemon| daemon.as_bytes() == name)
        || has_suffix(b"mpiexec")
        || has_suffix(b"mpirun")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn daemons_are_known_by_their_whole_name() {
        for name in ["/usr/bin/orted", "mpiexec.hydra", "./mpirun-mpich", "srun"] {
            assert!(is_launcher_daemon(name.as_bytes()), "{name}");
        }
        for name in ["sorted", "prune", "/srun/app", "flux.x", "mpirunner", ""] {
            assert!(!is_launcher_daemon(name.as_bytes()), "{name}");
        }
    }
}
