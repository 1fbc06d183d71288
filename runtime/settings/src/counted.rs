//! Events that wrappers count, where the others are sampled. Each has a library in `LIBRARIES`.

pub struct CountedEvent {
    pub name: &'static str,
    pub synonyms: &'static [&'static str],
    /// For `hprun -L`.
    pub meaning: &'static str,
    /// The default number of bytes between samples, if it does not count everything.
    pub period: Option<u64>,
}

pub const COUNTED_EVENTS: &[CountedEvent] = &[
    CountedEvent {
        name: "MPI",
        synonyms: &[],
        meaning: "every MPI call, with its bytes, time and peer",
        period: None,
    },
    CountedEvent {
        name: "MEMORY",
        synonyms: &["MEMLEAK"],
        meaning: "bytes allocated, live at the peak and not freed (also MEMLEAK)",
        period: Some(512 << 10),
    },
    CountedEvent {
        name: "IO",
        synonyms: &[],
        meaning: "bytes, calls and time for each file",
        period: None,
    },
];
