//! What `hprun --env` puts in the environment, and which processes it then measures.

use core::ffi::CStr;

use crate::{Environment, LAUNCHERS, base_name, is_launcher_daemon};

/// The path of `hprun`.
pub const COMMAND_VARIABLE: &str = "HPRUN_AUTO";
pub const ROOT_VARIABLE: &str = "HPRUN_AUTO_ROOT";
/// The command line that `hprun --env` had, quoted as for a shell.
pub const OPTIONS_VARIABLE: &str = "HPRUN_AUTO_OPTIONS";
/// The user's way out. `hprun` sets it too, so that nothing is measured twice.
pub const OPT_OUT_VARIABLE: &str = "HPRUN_DISABLE";

/// `hprun` runs under this name when a process hands itself over. The next argument is the
/// program's path, and the program's own arguments follow.
pub const PROGRAM_NAME: &CStr = c"hprun-auto";

/// Wherever they are installed, these only build or start the program that matters.
#[rustfmt::skip]
const TOOLS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish",
    "cc", "c++", "gcc", "g++", "gfortran", "cc1", "cc1plus", "f951", "lto1", "collect2", "as", "ld",
    "clang", "clang++", "flang", "lld", "icc", "icpc", "icx", "icpx", "ifort", "ifx", "nvc", "nvc++",
    "nvcc", "nvfortran", "opal_wrapper", "rustc", "cargo", "make", "cmake", "ninja",
    "gdb", "valgrind", "hpcrun", "apptainer", "singularity",
];
const OURS: &[&str] = &["hprun", "hpprof"];
const SYSTEM_DIRECTORIES: &[&str] = &["/bin/", "/sbin/", "/usr/"];
/// These load MPI later, if at all.
const INTERPRETERS: &[&str] = &["python", "pypy", "julia", "java", "R", "octave", "perl"];

/// Whether a launcher started this process or an ancestor, and the user has not opted out.
pub fn is_in_wanted_launch<'a>(env: &impl Environment<'a>) -> bool {
    let means_no = |value: &[u8]| {
        let is = |word: &&str| value.trim_ascii().eq_ignore_ascii_case(word.as_bytes());
        ["", "0", "no", "false", "off"].iter().any(is)
    };
    env(OPT_OUT_VARIABLE).is_none_or(means_no) && LAUNCHERS.iter().any(|it| it.rank(env).is_some())
}

/// Whether an executable in a launch is worth measuring, given its path without symbolic links.
pub fn is_application(path: &[u8], links_mpi: bool) -> bool {
    let name = base_name(path);
    let is_among = |names: &[&str], name: &[u8]| names.iter().any(|it| it.as_bytes() == name);
    let is_under = |directory: &&str| path.starts_with(directory.as_bytes());
    let is_the_systems = SYSTEM_DIRECTORIES.iter().any(is_under) && !is_under(&"/usr/local/");
    let is_tool = || {
        let name = without_target(name);
        is_among(TOOLS, name)
            || is_among(TOOLS, without_version(name))
            || is_the_systems && !is_among(INTERPRETERS, without_version(name))
    };
    !is_launcher_daemon(name) && !is_among(OURS, name) && (links_mpi || !is_tool())
}

/// `gcc` for `gcc-12`, and `python` for `python3.13t`.
fn without_version(name: &[u8]) -> &[u8] {
    let is_of_version = |byte: &&u8| byte.is_ascii_digit() || b".-".contains(byte);
    let free_threaded = name
        .strip_suffix(b"t")
        .filter(|_| name.starts_with(b"python"));
    let name = free_threaded.unwrap_or(name);
    let version_bytes = name.iter().rev().take_while(is_of_version).count();
    name.get(..name.len() - version_bytes).unwrap_or(name)
}

/// `gcc` for `x86_64-conda-linux-gnu-gcc`.
fn without_target(name: &[u8]) -> &[u8] {
    let end = name.windows(5).position(|part| part == b"-gnu-");
    end.and_then(|at| name.get(at + 5..)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment_of;

    #[test]
    fn tools_are_left_alone_and_applications_are_not() {
        for tool in [
            "/usr/bin/hostname",
            "/opt/conda/bin/bash",
            "/opt/gcc/libexec/cc1plus",
            "/opt/llvm/bin/clang-18",
            "/opt/conda/bin/x86_64-conda-linux-gnu-gcc",
            "/opt/mpich/bin/hydra_pmi_proxy",
        ] {
            assert!(!is_application(tool.as_bytes(), false), "{tool}");
        }
        for program in [
            "/home/a/solver-gcc",
            "/usr/bin/python3.11",
            "/usr/local/bin/x",
        ] {
            assert!(is_application(program.as_bytes(), false), "{program}");
        }
        assert!(is_application(b"/usr/bin/lmp", true));
        assert!(!is_application(b"/opt/bin/hpprof", true));
    }

    #[test]
    fn only_a_rank_whose_user_has_not_opted_out_is_wanted() {
        let rank = ("PMI_RANK", "0");
        assert!(is_in_wanted_launch(&environment_of(&[rank])));
        assert!(!is_in_wanted_launch(&environment_of(&[(
            "SLURM_PROCID",
            "0"
        )])));
        for (value, is_wanted) in [("1", false), ("Yes", false), ("", true), (" No", true)] {
            let variables = [rank, (OPT_OUT_VARIABLE, value)];
            assert_eq!(is_in_wanted_launch(&environment_of(&variables)), is_wanted);
        }
    }
}
