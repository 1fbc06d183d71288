//! The `hpprof` command.

fn main() -> std::process::ExitCode {
    hprun_analysis::cli::main()
}
