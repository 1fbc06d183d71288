//! `hpprof`: reads the profiles that `hprun` writes.

#[cfg(feature = "mpi")]
mod team;
#[cfg(not(feature = "mpi"))]
mod team {
    pub const JOIN: Option<hprun_analysis::merge::JoinTeam> = None;
}

const LIBRARIES: &[&[u8]] = &[
    include_bytes!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libhprun.so")),
    include_bytes!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libhprun-waits.so")),
];

fn main() -> std::process::ExitCode {
    hprun_analysis::symbols::RUNTIME_COPIES.get_or_init(|| LIBRARIES);
    hprun_analysis::cli::main(team::JOIN)
}
