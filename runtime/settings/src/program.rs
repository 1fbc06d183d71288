//! What keeps the runtime out of a program. `hprun` looks at the one that it starts, and the runtime
//! at those that follow.

/// The kernel's limits on `#!` lines, one after another and in length.
pub const MOST_INTERPRETERS: usize = 4;
const SHEBANG_BYTES: usize = 256;
/// This much nearly always holds the program headers and the loader's name.
pub const START_BYTES: usize = 1024;

/// Why the runtime cannot be loaded into a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    Privileged,
    Narrow,
    OtherCpu,
    Musl,
}

impl Obstacle {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Static => "it is statically linked; link it dynamically",
            Self::Privileged => {
                "it is setuid, setgid or has file capabilities; measure a plain copy of it"
            }
            Self::Narrow => "it is a 32-bit program; build it for 64 bits",
            Self::OtherCpu => "it is built for another kind of CPU; use an hprun built for that",
            Self::Musl => "it is linked with musl; link it with glibc",
        }
    }

    /// Whether LD_PRELOAD would have the program's loader complain or fail. A static program has
    /// no loader, and the programs that it starts can be measured.
    pub fn forbids_preload(self) -> bool {
        self != Self::Static
    }
}

/// The interpreter that a file's `#!` line names.
pub fn shebang(start: &[u8]) -> Option<&[u8]> {
    let line = start[..start.len().min(SHEBANG_BYTES)].strip_prefix(b"#!")?;
    let line = line.split(|byte| b"\n\0".contains(byte)).next()?;
    let mut words = line.split(|byte| b" \t".contains(byte));
    words.find(|word| !word.is_empty())
}

/// A loader that is run by name has no loader of its own, and yet is not static.
pub fn is_loader(path: &[u8]) -> bool {
    let name = base_name(path);
    name.starts_with(b"ld-") || name.starts_with(b"ld.so")
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}
