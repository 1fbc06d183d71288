//! The values that writer and reader share, with their numbers on disk.

/// Declares an enum whose discriminants are stored in the file.
macro_rules! stored_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u32)]
        pub enum $name { $($(#[$doc])* $variant = $code,)* }

        impl $name {
            #[cfg_attr(not(feature = "std"), allow(dead_code))]
            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use stored_enum;

stored_enum! {
    /// How far a process has got.
    Phase {
        /// `hprun` is about to exec the program, or has, and the runtime has not started in it.
        Launched = 0,
        RuntimeStarting = 1,
        BeforeMain = 2,
        WaitingForDebugger = 3,
        Running = 4,
        /// It called exec, and the runtime has not started in the new program.
        Replaced = 5,
        Exited = 6,
    }
}

stored_enum! {
    /// Why a walk of the stack did not reach the thread's first frame.
    Break {
        Unknown = 0,
        NoModule = 1,
        NoUnwindInfo = 2,
        BadUnwindInfo = 3,
        UnreadableStack = 4,
        NoProgress = 5,
        BadReturnAddress = 6,
    }
}

impl Break {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unknown => "unknown reason",
            Self::NoModule => "code outside any module",
            Self::NoUnwindInfo => "no unwind information",
            Self::BadUnwindInfo => "unusable unwind information",
            Self::UnreadableStack => "unreadable stack",
            Self::NoProgress => "the stack loops",
            Self::BadReturnAddress => "implausible return address",
        }
    }
}

stored_enum! {
    /// What a metric's values measure.
    Quantity {
        /// Nanoseconds on a CPU, user and system: CPUTIME.
        CpuTime = 0,
        /// Nanoseconds on a CPU, as one half of REALTIME.
        OnCpuTime = 1,
        /// Nanoseconds off any CPU, as the other half.
        OffCpuTime = 2,
        /// Events counted by perf_event.
        Events = 3,
        /// What wrappers count, such as calls or bytes. Its metric has values only at some nodes.
        Counted = 4,
    }
}

impl Quantity {
    /// A counted metric names its own.
    pub fn unit(self) -> Unit {
        match self {
            Self::CpuTime | Self::OnCpuTime | Self::OffCpuTime => Unit::Nanoseconds,
            Self::Events | Self::Counted => Unit::Events,
        }
    }
}

stored_enum! {
    Unit {
        Nanoseconds = 1,
        /// Events, calls, or anything else that is counted one by one.
        Events = 2,
        Bytes = 3,
    }
}

stored_enum! {
    /// How the values that different threads have for one call path become one.
    Combine {
        Sum = 0,
        Peak = 1,
    }
}

impl Combine {
    pub fn of(self, first: u64, second: u64) -> u64 {
        match self {
            Self::Sum => first + second,
            Self::Peak => first.max(second),
        }
    }
}

stored_enum! {
    /// What a note is about.
    NoteKind {
        Other = 0,
        /// The program could not be measured at all.
        NotMeasured = 1,
        /// A lesser source of samples served in place of the best one.
        Degraded = 2,
        /// Samples were lost.
        Loss = 3,
    }
}

/// A process's place in an MPI job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    /// 0 for the ranks that the launcher started; another number for each MPI_Comm_spawn.
    pub world: u32,
    pub rank: u32,
    pub size: Option<u32>,
    pub local_rank: Option<u32>,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rate {
    /// One sample for so many units. In a profile, those are the metric's.
    Period(u64),
    /// So many samples a second.
    Frequency(u64),
}

/// As it follows the `@` of an event.
impl core::fmt::Display for Rate {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        match self {
            Self::Period(period) => write!(out, "{period}"),
            Self::Frequency(frequency) => write!(out, "f{frequency}"),
        }
    }
}

/// What a node of the calling-context tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// The root of a thread's tree.
    Root,
    /// A link-time address inside the interrupted instruction or the call.
    Code { module: u32, address: u64 },
    /// A run-time address outside every module, such as generated code.
    Unmapped { address: u64 },
    /// A line of a function that the profile itself names, such as an interpreter's. Zero for no line.
    Named { frame: u32, line: u32 },
    /// Stands in for the path to a node of another thread, which this thread's path continues.
    Link { thread: u32, node: u32 },
    /// Stands in for the outer frames of a stack that broke.
    Partial(Break),
    /// Stands in for the middle of a stack that was past the depth limit.
    Elided,
    /// Time or events that passed while the thread could take no sample.
    Unsampled,
    /// System time on a kernel that cannot harmlessly say where it was spent.
    UnplacedSystemTime,
    /// Time off the CPU outside every wrapped call.
    UnplacedWait,
    /// CPU time of the kernel, the loader and hprun, in starting and ending processes and threads.
    StartAndExit,
}

const LINK: u32 = u32::MAX - 2;
const UNMAPPED: u32 = u32::MAX - 1;
const MARKER: u32 = u32::MAX;
const FIRST_PARTIAL: u64 = 256;

impl Location {
    /// Whether it stands for no code, but says why there is none.
    pub fn is_marker(self) -> bool {
        self.encode().0 == MARKER
    }

    /// The node's `module` and `address` fields.
    #[inline]
    pub fn encode(self) -> (u32, u64) {
        // In the handler, a jump through a table costs a tenth of a sample.
        match self {
            Self::Code { module, address } => (module, address),
            _ => self.encode_any(),
        }
    }

    #[cold]
    #[inline(never)]
    fn encode_any(self) -> (u32, u64) {
        match self {
            Self::Code { module, address } => (module, address),
            Self::Unmapped { address } => (UNMAPPED, address),
            Self::Named { frame, line } => (frame, line.into()),
            Self::Link { thread, node } => (LINK, u64::from(thread) << 32 | u64::from(node)),
            Self::Root => (MARKER, 0),
            Self::Elided => (MARKER, 1),
            Self::Unsampled => (MARKER, 2),
            Self::UnplacedSystemTime => (MARKER, 3),
            Self::UnplacedWait => (MARKER, 4),
            Self::StartAndExit => (MARKER, 5),
            Self::Partial(reason) => (MARKER, FIRST_PARTIAL + reason as u64),
        }
    }

    /// A named frame comes back as `Code`, since only its chunk tells the two apart.
    pub fn decode(module: u32, address: u64) -> Option<Self> {
        Some(match (module, address) {
            (UNMAPPED, _) => Self::Unmapped { address },
            (LINK, _) => Self::Link {
                thread: (address >> 32) as u32,
                node: address as u32,
            },
            (MARKER, 0) => Self::Root,
            (MARKER, 1) => Self::Elided,
            (MARKER, 2) => Self::Unsampled,
            (MARKER, 3) => Self::UnplacedSystemTime,
            (MARKER, 4) => Self::UnplacedWait,
            (MARKER, 5) => Self::StartAndExit,
            (MARKER, FIRST_PARTIAL..512) => Self::Partial(
                Break::from_code((address - FIRST_PARTIAL) as u32).unwrap_or(Break::Unknown),
            ),
            (MARKER, _) => return None,
            _ => Self::Code { module, address },
        })
    }
}

bitflags::bitflags! {
    /// Where a metric's values came from, and what the kernel did to them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MetricFlags: u32 {
        const PERF_EVENT = 1;
        const POSIX_TIMER = 1 << 1;
        const WRAPPERS = 1 << 2;
        const MULTIPLEXED = 1 << 8;
        const THROTTLED = 1 << 9;
        const PERIOD_CHANGED = 1 << 10;
        /// Events in the kernel are not counted.
        const USER_ONLY = 1 << 11;
        /// The rate fell as the run went on.
        const SLOWED = 1 << 12;
        /// A counted metric that serves one view, and is no event to choose or export.
        const AUXILIARY = 1 << 13;
        /// Waits are sampled, so time off the CPU at a sample's place was spent blocked.
        const SAMPLED_WAITS = 1 << 14;
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ModuleFlags: u32 {
        const EXECUTABLE = 1;
        const VDSO = 1 << 1;
        /// One of hprun's own preloaded libraries.
        const RUNTIME = 1 << 2;
    }
}

/// Whether a module with this path was loaded from memory or through a descriptor, so that the path
/// means nothing to another process.
pub fn is_pathless(path: &[u8]) -> bool {
    let is_descriptor = path.windows(4).any(|part| part == b"/fd/")
        && (path.starts_with(b"/proc/") || path.starts_with(b"/dev/fd/"));
    is_descriptor || path.starts_with(b"/memfd:")
}
