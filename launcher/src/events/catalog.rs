//! The names that mean the same on every machine.

use hprun_settings::{COUNTED_EVENTS, CountedEvent};
use perf_event_open_sys::bindings as perf;

use super::presets::{self, PRESETS, Preset};

pub enum Known {
    CpuTime,
    RealTime,
    Counted(&'static CountedEvent),
    Generic(Generic),
    Preset(&'static Preset),
    /// What to tell someone who asks for it.
    Refused(&'static str),
}

/// An event that the kernel defines.
#[derive(Clone, Debug)]
pub struct Generic {
    /// As `perf list` spells it.
    pub name: String,
    pub perf_type: u32,
    pub config: u64,
}

/// perf's name first, then its other ones and the constant's. A row's place is its `config`.
const HARDWARE: &[&[&str]] = &[
    &["cycles", "cpu-cycles", "PERF_COUNT_HW_CPU_CYCLES"],
    &["instructions", "PERF_COUNT_HW_INSTRUCTIONS"],
    &["cache-references", "PERF_COUNT_HW_CACHE_REFERENCES"],
    &["cache-misses", "PERF_COUNT_HW_CACHE_MISSES"],
    &[
        "branches",
        "branch-instructions",
        "PERF_COUNT_HW_BRANCH_INSTRUCTIONS",
    ],
    &["branch-misses", "PERF_COUNT_HW_BRANCH_MISSES"],
    &["bus-cycles", "PERF_COUNT_HW_BUS_CYCLES"],
    &[
        "stalled-cycles-frontend",
        "idle-cycles-frontend",
        "PERF_COUNT_HW_STALLED_CYCLES_FRONTEND",
    ],
    &[
        "stalled-cycles-backend",
        "idle-cycles-backend",
        "PERF_COUNT_HW_STALLED_CYCLES_BACKEND",
    ],
    &["ref-cycles", "PERF_COUNT_HW_REF_CPU_CYCLES"],
];

const SOFTWARE: &[(u32, &[&str])] = &[
    (
        perf::PERF_COUNT_SW_CPU_CLOCK,
        &["cpu-clock", "PERF_COUNT_SW_CPU_CLOCK"],
    ),
    (
        perf::PERF_COUNT_SW_TASK_CLOCK,
        &["task-clock", "PERF_COUNT_SW_TASK_CLOCK"],
    ),
    (
        perf::PERF_COUNT_SW_PAGE_FAULTS,
        &["page-faults", "faults", "PERF_COUNT_SW_PAGE_FAULTS"],
    ),
    (
        perf::PERF_COUNT_SW_PAGE_FAULTS_MIN,
        &["minor-faults", "PERF_COUNT_SW_PAGE_FAULTS_MIN"],
    ),
    (
        perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ,
        &["major-faults", "PERF_COUNT_SW_PAGE_FAULTS_MAJ"],
    ),
    (
        perf::PERF_COUNT_SW_ALIGNMENT_FAULTS,
        &["alignment-faults", "PERF_COUNT_SW_ALIGNMENT_FAULTS"],
    ),
    (
        perf::PERF_COUNT_SW_EMULATION_FAULTS,
        &["emulation-faults", "PERF_COUNT_SW_EMULATION_FAULTS"],
    ),
];

/// In the order of the kernel's `perf_hw_cache_id`, with the operations that each has.
const CACHES: &[(&[&str], &[usize])] = &[
    (
        &[
            "L1-dcache",
            "l1-d",
            "l1d",
            "L1-data",
            "PERF_COUNT_HW_CACHE_L1D",
        ],
        &[0, 1, 2],
    ),
    (
        &[
            "L1-icache",
            "l1-i",
            "l1i",
            "L1-instruction",
            "PERF_COUNT_HW_CACHE_L1I",
        ],
        &[0, 2],
    ),
    (&["LLC", "PERF_COUNT_HW_CACHE_LL"], &[0, 1, 2]),
    (
        &["dTLB", "d-tlb", "Data-TLB", "PERF_COUNT_HW_CACHE_DTLB"],
        &[0, 1, 2],
    ),
    (
        &[
            "iTLB",
            "i-tlb",
            "Instruction-TLB",
            "PERF_COUNT_HW_CACHE_ITLB",
        ],
        &[0],
    ),
    (&["branch", "bpu", "btb", "PERF_COUNT_HW_CACHE_BPU"], &[0]),
    (&["node", "PERF_COUNT_HW_CACHE_NODE"], &[0, 1, 2]),
];
/// The singular, the plural, and other spellings.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches"],
];
const RESULTS: [&[&str]; 2] = [&["access", "refs", "ops"], &["misses", "miss"]];

/// Events of hpcrun and perf that we do not sample. The first name is the one that `-L` shows.
pub const REFUSED: &[(&[&str], &str)] = &[
    (
        &[
            "context-switches",
            "cs",
            "PERF_COUNT_SW_CONTEXT_SWITCHES",
            "cpu-migrations",
            "migrations",
            "PERF_COUNT_SW_CPU_MIGRATIONS",
            "cgroup-switches",
            "PERF_COUNT_SW_CGROUP_SWITCHES",
        ],
        "it happens only inside the scheduler, where a sample would wake a sleeping thread; \
         -e REALTIME shows where threads wait",
    ),
    (
        &[
            "dummy",
            "PERF_COUNT_SW_DUMMY",
            "bpf-output",
            "PERF_COUNT_SW_BPF_OUTPUT",
        ],
        "it counts nothing; hprun -L lists the events that do",
    ),
    (
        &["WALLCLOCK"],
        "the name is ambiguous; write REALTIME for elapsed time, or CPUTIME for time on a CPU",
    ),
    (
        &["gpu", "CPU_GPU_IDLE", "cuda", "rocm"],
        "hprun does not measure GPU events; -e REALTIME shows where the host waits for the GPU",
    ),
    (
        &[
            "BLOCKTIME",
            "PTHREAD_WAIT",
            "OMP_IDLE",
            "OMP_MUTEX",
            "OMP_TASK",
            "GA",
        ],
        "hprun does not have this event of hpcrun; -e REALTIME shows where threads wait",
    ),
    (
        &["RETCNT"],
        "hprun does not count returns, as that means rewriting the program's stack; leave it out",
    ),
];

/// Letter case and the choice among `-`, `_` and `:` never tell two events apart.
pub fn fold(name: &str) -> String {
    name.to_lowercase().replace(['_', ':'], "-")
}

/// Drops the name of the library that hpcrun would take the event from.
pub fn without_prefix(name: &str) -> &str {
    match name.split_once("::") {
        Some((prefix, rest)) if ["perf", "perf-raw", "papi"].contains(&&*fold(prefix)) => {
            rest.trim_start_matches(':')
        }
        _ => name,
    }
}

pub fn find(name: &str) -> Option<Known> {
    let name = without_prefix(name);
    let folded = fold(name);
    match &*folded.replace('-', "") {
        "cputime" => return Some(Known::CpuTime),
        "realtime" => return Some(Known::RealTime),
        _ => {}
    }
    let is_it = |it: &&CountedEvent| fold(it.name) == folded || is_among(it.synonyms, &folded);
    if let Some(event) = COUNTED_EVENTS.iter().find(is_it) {
        return Some(Known::Counted(event));
    }
    if let Some(preset) = presets::find(name) {
        return Some(Known::Preset(preset));
    }
    // GPU events are written `gpu=nvidia` and `cuda:::metric`.
    let family = fold(name.split(['=', ':']).next().unwrap_or(name));
    match REFUSED.iter().find(|(names, _)| is_among(names, &family)) {
        Some((_, why)) => Some(Known::Refused(why)),
        None => generic(name).map(Known::Generic),
    }
}

fn is_among(names: &[&str], folded: &str) -> bool {
    names.iter().any(|name| fold(name) == folded)
}

pub fn generic(name: &str) -> Option<Generic> {
    let folded = &fold(name);
    let named = named_events().find(|(names, _)| is_among(names, folded));
    named
        .map(|(_, event)| event)
        .or_else(|| parse_cache_event(folded))
}

fn named_events() -> impl Iterator<Item = (&'static [&'static str], Generic)> {
    let software = SOFTWARE
        .iter()
        .map(|(config, names)| (perf::PERF_TYPE_SOFTWARE, *config, names));
    let hardware = (0..)
        .zip(HARDWARE)
        .map(|(config, names)| (perf::PERF_TYPE_HARDWARE, config, names));
    software.chain(hardware).map(|(perf_type, config, names)| {
        let event = Generic {
            name: names[0].to_owned(),
            perf_type,
            config: config.into(),
        };
        (*names, event)
    })
}

/// A cache, then an operation and a result in either order. Left out, they are loads and accesses.
fn parse_cache_event(folded: &str) -> Option<Generic> {
    let (cache, rest) = CACHES.iter().enumerate().find_map(|(index, (names, _))| {
        let rest = names.iter().find_map(|name| {
            let rest = folded.strip_prefix(&fold(name))?;
            rest.strip_prefix('-').or(rest.is_empty().then_some(rest))
        });
        Some((index, rest?))
    })?;
    let (mut operation, mut result) = (None, None);
    for word in rest.split_terminator('-') {
        let place = |table: &[&[&str]]| table.iter().position(|words| words.contains(&word));
        let earlier = match place(&OPERATIONS) {
            Some(index) => operation.replace(index),
            None => result.replace(place(&RESULTS)?),
        };
        if earlier.is_some() {
            return None;
        }
    }
    Some(cache_event(
        cache,
        operation.unwrap_or(0),
        result == Some(1),
    ))
}

fn cache_event(cache: usize, operation: usize, is_miss: bool) -> Generic {
    let (cache_name, words) = (CACHES[cache].0[0], OPERATIONS[operation]);
    Generic {
        name: match is_miss {
            true => format!("{cache_name}-{}-misses", words[0]),
            false => format!("{cache_name}-{}", words[1]),
        },
        perf_type: perf::PERF_TYPE_HW_CACHE,
        config: (cache | operation << 8 | usize::from(is_miss) << 16) as u64,
    }
}

/// The software events, the hardware ones, then those of the caches.
pub fn generic_events() -> impl Iterator<Item = Generic> {
    let caches = CACHES
        .iter()
        .enumerate()
        .flat_map(|(cache, (_, operations))| {
            let both =
                move |&operation| [false, true].map(|miss| cache_event(cache, operation, miss));
            operations.iter().flat_map(both)
        });
    named_events().map(|(_, event)| event).chain(caches)
}

/// The known name that `name` is most likely a slip for.
pub fn suggest(name: &str, native: impl Iterator<Item = String>) -> Option<String> {
    let folded = fold(without_prefix(name));
    let aliases = named_events().flat_map(|(names, _)| names.iter().copied());
    let presets = PRESETS.iter().map(|preset| preset.name);
    let fixed = [super::CPUTIME, super::REALTIME]
        .into_iter()
        .chain(COUNTED_EVENTS.iter().map(|event| event.name))
        .chain(aliases)
        .chain(presets);
    let names = fixed
        .map(str::to_owned)
        .chain(generic_events().map(|event| event.name));
    names
        .chain(native)
        .map(|known| (strsim::damerau_levenshtein(&folded, &fold(&known)), known))
        .filter(|(distance, _)| *distance <= (folded.len() / 3).clamp(1, 3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, known)| known)
}
