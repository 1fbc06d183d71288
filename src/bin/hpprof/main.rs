//! `hpprof`: reads the profiles that `hprun` writes.

#[cfg(feature = "mpi")]
mod communicator;
#[cfg(not(feature = "mpi"))]
mod communicator {
    pub const START: Option<hpprof_cli::StartMpi> = None;
}

const LIBRARIES: &[&[u8]] = &[
    include_bytes!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libhprun.so")),
    include_bytes!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libhprun-waits.so")),
];

fn main() -> std::process::ExitCode {
    hpprof_cli::main(hpprof_cli::Build {
        runtime_libraries: LIBRARIES,
        start_mpi: communicator::START,
    })
}
