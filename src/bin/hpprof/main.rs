//! `hpprof`: reads the profiles that `hprun` writes.

#[cfg(feature = "mpi")]
mod team;
#[cfg(not(feature = "mpi"))]
mod team {
    pub const JOIN: Option<hprun_analysis::merge::JoinTeam> = None;
}

fn main() -> std::process::ExitCode {
    hprun_analysis::cli::main(team::JOIN)
}
