//! Our preloaded libraries. The root package's build script includes this file, to build and embed
//! them, so it uses nothing else of the crate.

pub struct Library {
    /// As it appears in LD_PRELOAD.
    pub file_name: &'static str,
    pub package: &'static str,
    /// It is preloaded only for this event or option, or else always.
    pub event: Option<&'static str>,
    /// It goes ahead of the user's own preloads, which may replace what it wraps.
    pub is_first: bool,
}

pub const RUNTIME_LIBRARY: &str = "libhprun.so";
/// It is in every process of an environment, and hands the ranks among them over to `hprun`.
pub const AUTO_LIBRARY: &str = "libhprun-auto.so";

/// In the order in which they are preloaded.
pub const LIBRARIES: &[Library] = &[
    Library {
        file_name: RUNTIME_LIBRARY,
        package: "hprun-runtime",
        event: None,
        is_first: false,
    },
    Library {
        file_name: "libhprun-memory.so",
        package: "hprun-memory",
        event: Some("MEMORY"),
        is_first: true,
    },
    // Ahead of the waits, which expect to call libc directly.
    Library {
        file_name: "libhprun-io.so",
        package: "hprun-io",
        event: Some("IO"),
        is_first: false,
    },
    Library {
        file_name: "libhprun-waits.so",
        package: "hprun-waits",
        event: Some("REALTIME"),
        is_first: false,
    },
    Library {
        file_name: "libhprun-mpi.so",
        package: "hprun-mpi",
        event: Some("MPI"),
        is_first: false,
    },
    Library {
        file_name: AUTO_LIBRARY,
        package: "hprun-auto",
        event: Some("--env"),
        is_first: false,
    },
];

/// The loader splits LD_PRELOAD at these.
pub const PRELOAD_SEPARATORS: &[u8] = b" :";

pub fn preload_entries(list: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let entries = list.split(|byte| PRELOAD_SEPARATORS.contains(byte));
    entries.filter(|entry| !entry.is_empty())
}

/// Whether a path names one of them, of any version.
pub fn is_runtime_library(path: &[u8]) -> bool {
    library_at(path).is_some()
}

pub fn is_preloaded_first(path: &[u8]) -> bool {
    library_at(path).is_some_and(|library| library.is_first)
}

fn library_at(path: &[u8]) -> Option<&'static Library> {
    let name = path.rsplit(|byte| *byte == b'/').next();
    (LIBRARIES.iter()).find(|ours| name == Some(ours.file_name.as_bytes()))
}
