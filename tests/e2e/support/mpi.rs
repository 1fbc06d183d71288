//! The real MPIs. A test that asks for a missing one is skipped.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use super::paths::venv;
use super::{Fixture, Scratch, require};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mpi {
    Open,
    Mpich,
    Intel,
}

impl Mpi {
    pub fn mpicc_path(self) -> PathBuf {
        match self {
            Self::Open => require("mpicc.openmpi"),
            Self::Mpich => require("mpicc.mpich"),
            Self::Intel => require(venv("intel-mpi").join("bin/mpigcc")),
        }
    }

    pub fn mpiexec_path(self) -> PathBuf {
        match self {
            Self::Open => require("mpiexec.openmpi"),
            Self::Mpich => require("mpiexec.mpich"),
            Self::Intel => require(venv("intel-mpi").join("bin/mpiexec")),
        }
    }

    /// What it needs to run as any user, with more ranks than cores and no fast network.
    pub fn environment(self) -> Vec<(&'static str, OsString)> {
        match self {
            Self::Open => vec![
                ("OMPI_ALLOW_RUN_AS_ROOT", "1".into()),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1".into()),
                ("OMPI_MCA_rmaps_base_oversubscribe", "1".into()),
            ],
            Self::Mpich => Vec::new(),
            Self::Intel => vec![
                ("I_MPI_ROOT", venv("intel-mpi").into()),
                ("I_MPI_FABRICS", "shm:ofi".into()),
                ("FI_PROVIDER", "tcp".into()),
            ],
        }
    }

    /// A C program from `tests/programs`, to be built with this MPI.
    pub fn fixture(self, relative_source: &str) -> Fixture {
        let mut fixture = Fixture::new(relative_source).compiler(self.mpicc_path());
        for (name, value) in self.environment() {
            fixture = fixture.env(name, value);
        }
        fixture
    }

    /// `mpiexec` with its environment and no argument yet.
    pub fn mpiexec(self, scratch: &Scratch) -> Command {
        let mut command = scratch.command(self.mpiexec_path());
        command.envs(self.environment());
        command
    }
}
