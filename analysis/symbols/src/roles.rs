//! Whose code a function is, judged by its name and its module's.

use hpprof_model::{ModuleKey, Role};

/// Libraries that define the MPI standard's functions.
const MPI_LIBRARIES: &[&str] = &[
    "libmpi",
    "libmpich",
    "libmpichfort",
    "libmpichcxx",
    "libmpifort",
    "libmpicxx",
    "libmpigf",
    "libxmpi",
];

/// Beginnings of the names of what MPI libraries are built on.
const COMMUNICATION_LIBRARIES: &[&str] = &[
    "libopen-pal",
    "libopen-rte",
    "libmca_",
    "mca_",
    "libpmi",
    "libucp.",
    "libucs.",
    "libuct",
    "libucm.",
    "libucc.",
    "libfabric.",
    "libpsm",
    "libhcoll.",
];

/// Beginnings of internal names, for an MPI that is linked into the program.
const MPI_INTERNAL_NAMES: &[&str] = &["MPIR_", "MPID", "MPIC_", "ompi_", "opal_"];

const OPENMP_LIBRARIES: &[&str] = &["libgomp", "libomp", "libiomp5", "libnvomp", "libcraymp"];
const OPENMP_NAMES: &[&str] = &["GOMP_", "gomp_", "__kmp"];

/// Beginnings of the OpenMP runtimes' entry points that never wait.
const OPENMP_SCHEDULING: &[&str] = &[
    "omp_get_",
    "GOMP_loop_",
    "GOMP_sections_",
    "GOMP_single_start",
    "gomp_iter_",
    "gomp_team_start",
    "__kmpc_dispatch_",
    "__kmpc_for_static_",
    "__kmpc_omp_task_alloc",
    "__kmpc_global_thread_num",
    "__kmpc_atomic_",
];

const SYSTEM_LIBRARIES: &[&str] = &[
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "libdl",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libgfortran",
    "libifcore",
    "libifcoremt",
    "ld",
    "linux",
    "[vdso]",
];

/// What runs before `main` from inside the executable.
const START_UP: &[&str] = &[
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "__libc_csu_init",
    "frame_dummy",
];

/// Compared without glibc's decorations, such as `__`, `_IO_`, `64` and `_chk`.
const IO_CALLS: &[&str] = &[
    "read",
    "write",
    "pread",
    "pwrite",
    "readv",
    "writev",
    "preadv",
    "pwritev",
    "preadv2",
    "pwritev2",
    "open",
    "openat",
    "creat",
    "close",
    "lseek",
    "fsync",
    "fdatasync",
    "sync",
    "syncfs",
    "msync",
    "stat",
    "fstat",
    "lstat",
    "fstatat",
    "statx",
    "xstat",
    "fxstat",
    "unlink",
    "rename",
    "mkdir",
    "ftruncate",
    "fallocate",
    "posix_fallocate",
    "sendfile",
    "copy_file_range",
    "opendir",
    "readdir",
    "fopen",
    "fclose",
    "fread",
    "fwrite",
    "fflush",
    "fseek",
    "fseeko",
    "fgets",
    "fgetc",
    "getc",
    "getchar",
    "getline",
    "getdelim",
    "fputs",
    "fputc",
    "putc",
    "putchar",
    "puts",
    "printf",
    "fprintf",
    "vprintf",
    "vfprintf",
    "dprintf",
    "scanf",
    "fscanf",
    "aio_read",
    "aio_write",
    "aio_suspend",
];

/// Beginnings of the names with which language runtimes read and write.
const IO_NAMES: &[&str] = &[
    "_gfortran_st_",
    "_gfortran_transfer_",
    "for_write_",
    "for_read_",
    "for_open",
    "for_close",
    "std::basic_filebuf",
    "std::__basic_file",
];

const IO_LIBRARIES: &[&str] = &[
    "libhdf5",
    "libnetcdf",
    "libnetcdff",
    "libpnetcdf",
    "libadios2",
    "libaio",
    "liburing",
];

/// What a module's name says about all its functions.
pub struct Classifier {
    role: Role,
    defines_mpi: bool,
}

impl Classifier {
    pub const MPI: Self = Self {
        role: Role::MpiInternal,
        defines_mpi: true,
    };
    pub const LIBC: Self = Self {
        role: Role::System,
        defines_mpi: false,
    };

    pub fn new(module: &ModuleKey) -> Self {
        let name = module.name();
        // `libmpi_mpifh.so.40`, `libc-2.17.so` and `libgomp-a34b3233.so.1` all begin with their family.
        let is_one_of = |families: &[&str]| {
            let rests = families
                .iter()
                .filter_map(|family| name.strip_prefix(family));
            rests.into_iter().any(|rest| {
                rest.is_empty() && name.starts_with('[')
                    || rest.starts_with(['.', '-', '_']) && rest.contains(".so")
            })
        };
        let defines_mpi = is_one_of(MPI_LIBRARIES);
        let role = if defines_mpi
            || starts_with_any(&name, COMMUNICATION_LIBRARIES) && name.contains(".so")
        {
            Role::MpiInternal
        } else if is_one_of(OPENMP_LIBRARIES) {
            Role::OpenMpRuntime
        } else if is_one_of(IO_LIBRARIES) {
            Role::Io
        } else if is_one_of(SYSTEM_LIBRARIES) {
            Role::System
        } else {
            Role::Program
        };
        Self { role, defines_mpi }
    }

    /// The standard's C spelling, if `name` is any spelling of an MPI function.
    ///
    /// Programs have functions of their own called `mpi_…`, so outside an MPI library only the
    /// `PMPI_` names count.
    pub fn mpi_call(&self, name: &str) -> Option<String> {
        let lower = name.to_ascii_lowercase();
        let rest = match lower.strip_prefix("pmpi_") {
            Some(rest) => rest,
            None if !self.defines_mpi => return None,
            None => lower
                .strip_prefix("mpi_")
                .or_else(|| lower.strip_prefix("ompi_")?.strip_suffix("_f"))?,
        };
        let rest = rest.trim_end_matches('_');
        let suffixes = ["_f08ts", "_f08", "_fts", "_f"];
        let rest = suffixes
            .iter()
            .find_map(|suffix| rest.strip_suffix(suffix))
            .unwrap_or(rest);
        let is_identifier = rest
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let (first, others) = rest.split_at_checked(1).filter(|_| is_identifier)?;
        Some(format!("MPI_{}{others}", first.to_ascii_uppercase()))
    }

    /// The role of a function that is not an MPI call.
    pub fn role(&self, name: &str) -> Role {
        let is_openmp = self.role == Role::OpenMpRuntime
            || self.role == Role::Program && starts_with_any(name, OPENMP_NAMES);
        match self.role {
            _ if is_openmp && schedules(name) => Role::OpenMpScheduling,
            _ if is_openmp => Role::OpenMpRuntime,
            Role::System if is_io_call(name) => Role::Io,
            Role::System | Role::Program if starts_with_any(name, IO_NAMES) => Role::Io,
            Role::Program if starts_with_any(name, MPI_INTERNAL_NAMES) => Role::MpiInternal,
            Role::Program if START_UP.contains(&name) => Role::System,
            role => role,
        }
    }
}

/// Whether an imported symbol is MPI's or an OpenMP runtime's.
pub fn is_runtime_entry(name: &str) -> bool {
    starts_with_any(name, OPENMP_NAMES) || Classifier::MPI.mpi_call(name).is_some()
}

fn starts_with_any(name: &str, beginnings: &[&str]) -> bool {
    beginnings
        .iter()
        .any(|beginning| name.starts_with(beginning))
}

fn schedules(name: &str) -> bool {
    let makes_task = ["GOMP_task", "__kmpc_omp_task"].contains(&name);
    // `GOMP_loop_end` and its kin hold the barrier that ends a loop.
    makes_task || starts_with_any(name, OPENMP_SCHEDULING) && !name.contains("_end")
}

fn is_io_call(name: &str) -> bool {
    let mut name = name.trim_start_matches('_');
    for prefix in ["IO_", "libc_", "isoc99_", "isoc23_"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    for suffix in ["_chk", "_unlocked", "_nocancel", "64"] {
        name = name.strip_suffix(suffix).unwrap_or(name);
    }
    IO_CALLS.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hpprof_model::ModuleKind;

    fn classifier(path: &str) -> Classifier {
        Classifier::new(&ModuleKey {
            path: path.into(),
            build_id: Vec::new(),
            kind: ModuleKind::Elf,
            stamp: None,
            loaded_hash: None,
            function: None,
        })
    }

    #[test]
    fn every_spelling_of_an_mpi_function_is_one() {
        let library = classifier("/lib/libmpi_mpifh.so.40");
        for spelling in [
            "MPI_Comm_rank",
            "PMPI_Comm_rank",
            "mpi_comm_rank_",
            "pmpi_comm_rank__",
            "MPI_COMM_RANK",
            "mpi_comm_rank_f08_",
            "mpi_comm_rank_f08ts_",
            "ompi_comm_rank_f",
        ] {
            assert_eq!(
                library.mpi_call(spelling).as_deref(),
                Some("MPI_Comm_rank"),
                "{spelling}"
            );
        }
        assert_eq!(library.mpi_call("ompi_request_wait"), None);
        assert_eq!(classifier("/bin/app").mpi_call("mpi_setup_"), None);
    }

    #[test]
    fn roles_follow_module_and_name() {
        for (module, name, role) in [
            ("libc.so.6", "__fprintf_chk", Role::Io),
            ("libc-2.17.so", "pread64", Role::Io),
            ("libc.so.6", "malloc", Role::System),
            ("libcool.so", "read", Role::Program),
            ("libmpiwrap.so", "step", Role::Program),
            ("ld-linux-x86-64.so.2", "_dl_relocate_object", Role::System),
            ("ld", "main", Role::Program),
            ("libgomp.so.1", "GOMP_loop_end", Role::OpenMpRuntime),
            (
                "libgomp.so.1",
                "GOMP_loop_dynamic_next",
                Role::OpenMpScheduling,
            ),
            ("mca_btl_vader.so", "progress", Role::MpiInternal),
            ("libgfortran.so.5", "_gfortran_st_write", Role::Io),
        ] {
            assert_eq!(classifier(module).role(name), role, "{name} in {module}");
        }
    }
}
