//! Our preloaded libraries, as they appear in LD_PRELOAD.

pub const RUNTIME_LIBRARY: &str = "libhprun.so";
pub const WAITS_LIBRARY: &str = "libhprun-waits.so";

/// The loader splits LD_PRELOAD at these.
pub const PRELOAD_SEPARATORS: &[u8] = b" :";

pub fn preload_entries(list: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let entries = list.split(|byte| PRELOAD_SEPARATORS.contains(byte));
    entries.filter(|entry| !entry.is_empty())
}

/// Whether a path names one of them, of any version.
pub fn is_runtime_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next();
    [RUNTIME_LIBRARY, WAITS_LIBRARY]
        .iter()
        .any(|ours| name == Some(ours.as_bytes()))
}
