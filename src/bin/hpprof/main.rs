//! `hpprof`: reads the profiles that `hprun` writes.

#[cfg(feature = "mpi")]
mod communicator;
#[cfg(not(feature = "mpi"))]
mod communicator {
    pub const START: Option<hpprof_cli::StartMpi> = None;
}

fn main() -> std::process::ExitCode {
    hpprof_cli::main(hpprof_cli::Build {
        runtime_libraries: include!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libraries.rs")),
        start_mpi: communicator::START,
    })
}
