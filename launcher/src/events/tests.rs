//! Resolves events on machines made of a mock sysfs tree and a rule for what the kernel opens.

use std::path::Path;
use std::{fs, io};

use hprun_settings::{Counter, PmuEvent};
use tempfile::TempDir;

use super::kernel::Kernel;
use super::libpfm::Libpfm;
use super::presets::Family;
use super::*;

mod presets;

struct Mock {
    devices: TempDir,
    paranoid: i64,
    /// The error number with which a counter fails, if it does.
    refuses: fn(&Counter) -> Option<i32>,
    family: Family,
    has_libpfm: bool,
}

impl Kernel for Mock {
    fn devices(&self) -> &Path {
        self.devices.path()
    }

    fn setting(&self, name: &str) -> Option<i64> {
        Some(match name {
            "perf_event_paranoid" => self.paranoid,
            "nmi_watchdog" => 1,
            _ => 1000,
        })
    }

    fn try_open(&self, counter: &Counter, rate: Rate) -> io::Result<()> {
        let too_fast = matches!(rate, Rate::Frequency(1001..)).then_some(libc::EINVAL);
        let error = too_fast.or((self.refuses)(counter));
        error.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    /// Five counters. As on Sapphire Rapids, one serves the highest precision, but for instructions.
    fn can_count_together(&self, counters: &[Counter]) -> bool {
        let is_confined = |it: &&Counter| it.precise_ip == 3 && it.config as u32 != 1;
        counters.len() <= 5 && counters.iter().filter(is_confined).count() <= 1
    }

    fn family(&self) -> Family {
        self.family
    }

    fn vector_bits(&self) -> Option<u32> {
        Some(512)
    }

    fn libpfm(&self) -> Option<Libpfm> {
        let load = || Libpfm::load().expect("libpfm is missing; run scripts/setup");
        self.has_libpfm.then(load)
    }
}

fn machine(files: &[(&str, &str)], paranoid: i64, refuses: fn(&Counter) -> Option<i32>) -> Machine {
    Machine::new(mock(files, paranoid, refuses))
}

fn mock(files: &[(&str, &str)], paranoid: i64, refuses: fn(&Counter) -> Option<i32>) -> Mock {
    let devices = TempDir::new().unwrap();
    for (name, text) in files {
        let path = devices.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    Mock {
        devices,
        paranoid,
        refuses,
        family: Family::Intel,
        has_libpfm: false,
    }
}

const SERVER: &[(&str, &str)] = &[
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7,32-35"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/edge", "config:18"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu/events/mem-loads.scale", "2"),
    ("cpu/events/needs-mask", "event=0x10,umask=?"),
    ("power/type", "12"),
    ("power/cpumask", "0"),
    ("power/events/energy-pkg", "event=0x02"),
];

/// Precise to level 2, with no bus cycles.
fn server() -> Machine {
    machine(SERVER, 2, |counter| match counter {
        Counter { precise_ip: 3, .. } => Some(libc::EOPNOTSUPP),
        Counter {
            perf_type: 0,
            config: 6,
            ..
        } => Some(libc::ENOENT),
        _ => None,
    })
}

fn virtual_machine() -> Machine {
    machine(&[("software/type", "1")], 2, |counter| {
        (counter.perf_type != 1).then_some(libc::ENOENT)
    })
}

const HYBRID: &[(&str, &str)] = &[
    ("cpu_atom/type", "10"),
    ("cpu_atom/cpus", "16-23"),
    ("cpu_atom/format/event", "config:0-7"),
    ("cpu_atom/events/mem-stores", "event=0xd0"),
    ("cpu_core/type", "4"),
    ("cpu_core/cpus", "0-15"),
    ("cpu_core/format/event", "config:0-7"),
    ("cpu_core/events/mem-stores", "event=0xcd"),
];

/// Its small cores are precise to level 1 and have no ref-cycles.
fn hybrid() -> Machine {
    machine(HYBRID, 2, |counter| {
        let is_atom = counter.config >> 32 == 10;
        (is_atom && (counter.precise_ip > 1 || counter.config as u32 == 9)).then_some(libc::ENOENT)
    })
}

fn run(machine: &Machine, text: &str) -> Result<Resolved, String> {
    resolve_on(machine, &[text.to_owned()], None)
}

fn phrase(machine: &Machine, text: &str) -> String {
    run(machine, text).unwrap().to_string()
}

fn counter(machine: &Machine, text: &str) -> Counter {
    match run(machine, text).unwrap().chosen[0].kinds[0] {
        EventKind::Counter(counter) => counter,
        other => panic!("{text} is {other:?}"),
    }
}

#[test]
fn timers_ask_the_kernel_nothing() {
    let machine = machine(&[], 2, |_| panic!("opened a counter"));
    let default = resolve_on(&machine, &[], None).unwrap();
    assert_eq!(
        default.to_string(),
        "CPUTIME at 200 samples a second (falling to 8 in a long run)"
    );
    for text in [
        "realtime@5000",
        " RealTime @ 5ms ",
        "REAL_TIME@5e3,",
        "REALTIME@5_000us",
    ] {
        assert_eq!(phrase(&machine, text), "REALTIME every 5000 microseconds");
    }
    for text in [
        "cputime@f1000",
        "CPUTIME@F1k",
        "CPUTIME@1kHz",
        "CPUTIME;CPUTIME@f1000",
    ] {
        assert_eq!(phrase(&machine, text), "CPUTIME at 1000 samples a second");
    }
}

#[test]
fn every_spelling_gives_the_kernels_code() {
    let cases: &[(&[&str], u32, u64)] = &[
        (
            &[
                "cycles",
                "CPU-CYCLES",
                "perf::CYCLES",
                "PERF_COUNT_HW_CPU_CYCLES",
            ],
            0,
            0,
        ),
        (
            &["papi_tot_cyc", "papi::PAPI_TOT_CYC", "cycles:u", "cycles:P"],
            0,
            0,
        ),
        (&["PAPI_TOT_INS", "perf::perf_count_hw_instructions"], 0, 1),
        (&["PAPI_BR_MSP", "branch_misses"], 0, 5),
        (&["ref-cycles"], 0, 9),
        (
            &["faults", "perf::PAGE-FAULTS", "PERF_COUNT_SW_PAGE_FAULTS"],
            1,
            2,
        ),
        (&["major-faults"], 1, 6),
        (
            &[
                "PAPI_L1_DCM",
                "l1d-miss",
                "PERF_COUNT_HW_CACHE_L1D:READ:MISS",
            ],
            3,
            0x1_0000,
        ),
        (
            &["LLC-stores", "perf::PERF_COUNT_HW_CACHE_LL:WRITE"],
            3,
            0x102,
        ),
        (&["dtlb-prefetch-misses"], 3, 0x1_0203),
        (
            &[
                "r01c2",
                "R0x1C2",
                "perf_raw::r1c2",
                "cpu/event=0xc2, umask=1/u",
            ],
            4,
            0x1c2,
        ),
        (&["CPU/event=0x1c2,edge/"], 4, 0x1_0004_00c2),
        (&["mem-loads", "MEM_LOADS", "cpu/mem-loads/"], 4, 0x1cd),
        (&["cpu/needs-mask,umask=2/"], 4, 0x210),
    ];
    let server = server();
    for (texts, perf_type, config) in cases {
        for text in *texts {
            let found = counter(&server, text);
            assert_eq!(
                (found.perf_type, found.config),
                (*perf_type, *config),
                "{text}"
            );
            assert!(found.exclude_kernel);
        }
    }
    assert_eq!(counter(&server, "mem-loads").config1, 3);
    assert_eq!(counter(&server, "cpu/ldlat=30,mem-loads/").config1, 30);
}

#[test]
fn every_listed_name_resolves_to_itself() {
    let server = machine(SERVER, 2, |_| None);
    for event in catalog::generic_events() {
        assert_eq!(counter(&server, &event.name).config, event.config);
    }
}

#[test]
fn skid_is_the_least_that_the_cpu_offers() {
    assert_eq!(counter(&server(), "cycles").precise_ip, 2);
    assert_eq!(counter(&server(), "cycles:p").precise_ip, 1);
    assert_eq!(counter(&server(), "page-faults").precise_ip, 0);
    assert_eq!(counter(&hybrid(), "cycles").precise_ip, 1);
}

/// What the runtime is told of each counter.
fn counters(machine: &Machine, text: &str) -> Vec<Counter> {
    let resolved = run(machine, text).unwrap();
    let kinds = resolved.chosen.iter().flat_map(|chosen| &chosen.kinds);
    let counter = |kind: &EventKind| match kind {
        EventKind::Counter(counter) => Some(*counter),
        _ => None,
    };
    kinds.filter_map(counter).collect()
}

#[test]
fn precision_is_chosen_for_the_set() {
    let precise = machine(SERVER, 2, |_| None);
    let hybrid = machine(HYBRID, 2, |_| None);
    for (text, expected) in [
        ("cycles CPUTIME faults", &[3, 0][..]),
        ("cycles instructions", &[3, 3]),
        ("cycles branch-misses:p", &[3, 1]),
        ("cycles branch-misses instructions", &[2, 2, 2]),
        ("r2+r3", &[2, 2]),
        ("r2 r3 r4 r5 r6 r7", &[2; 6]),
    ] {
        for machine in [&precise, &hybrid] {
            let found = counters(machine, text).into_iter().map(|it| it.precise_ip);
            assert_eq!(Vec::from_iter(found), expected, "{text}");
        }
    }
}

#[test]
fn an_event_of_one_kind_of_core_is_never_multiplexed() {
    let found = counters(&hybrid(), "ref-cycles r2 r3 r4");
    let misses = Vec::from_iter(found.iter().map(|it| it.misses_some_cores));
    assert_eq!(misses, [true, false, false, false]);
    // With the watchdog's, these are six.
    let message = run(&hybrid(), "ref-cycles r2 r3 r4 r5").unwrap_err();
    assert!(
        message.contains("more counters than the CPU has"),
        "{message}"
    );
}

#[test]
fn a_sum_is_one_column_of_weighted_counters() {
    assert_eq!(counters(&server(), "r1@50000,2*r2 3 * r3").len(), 3);
    for text in ["r10+4*branch_misses@f100", "R10 + 4 * branch-misses @f100"] {
        let expected = "r10+4*branch-misses at 100 samples a second";
        assert_eq!(phrase(&server(), text), expected);
        let found = counters(&server(), text).into_iter();
        let found = Vec::from_iter(found.map(|it| (it.weight, it.config)));
        assert_eq!(found, [(1, 0x10), (4, 5)]);
    }
}

#[test]
fn a_hybrid_cpu_counts_on_both_kinds_of_core() {
    let hybrid = hybrid();
    for (text, first, second) in [
        ("instructions", (0, 4 << 32 | 1), (0, 10 << 32 | 1)),
        ("LLC-loads", (3, 4 << 32 | 2), (3, 10 << 32 | 2)),
        ("rc0", (4, 0xc0), (10, 0xc0)),
        ("cpu/event=0xc0/", (4, 0xc0), (10, 0xc0)),
        ("mem-stores", (4, 0xcd), (10, 0xd0)),
    ] {
        let found = counter(&hybrid, text);
        let (perf_type, config) = second;
        assert_eq!((found.perf_type, found.config), first, "{text}");
        assert_eq!(found.second_pmu, Some(PmuEvent { perf_type, config }));
        assert_eq!(run(&hybrid, text).unwrap().warnings, [""; 0]);
    }
    assert_eq!(counter(&hybrid, "page-faults").second_pmu, None);
    for text in ["ref-cycles", "cpu_core/mem-stores/"] {
        let warnings = run(&hybrid, text).unwrap().warnings;
        assert!(matches!(&warnings[..], [one] if one.contains("not counted on the cpu_atom")));
    }
}

#[test]
fn cycles_fall_back_to_cputime_with_one_warning() {
    for (text, expected) in [
        (
            "cycles@4000000",
            "CPUTIME (for cycles) at 200 samples a second (falling to 8 in a long run)",
        ),
        (
            "PAPI_TOT_CYC@f500 cycles",
            "CPUTIME (for PAPI_TOT_CYC) at 500 samples a second",
        ),
        ("cycles,CPUTIME@100", "CPUTIME every 100 microseconds"),
    ] {
        let resolved = run(&virtual_machine(), text).unwrap();
        assert_eq!(resolved.to_string(), expected);
        assert!(matches!(&resolved.warnings[..], [one] if one.contains("no hardware counters")));
    }
}

#[test]
fn a_counted_event_runs_beside_a_timer() {
    let names = |text: &str| {
        let resolved = resolve_on(&server(), &[text.to_owned()], Some("f50")).unwrap();
        let events = resolved.events();
        Vec::from_iter(events.iter().map(|it| format!("{}@{}", it.name, it.rate))).join(" ")
    };
    assert_eq!(names("memleak, io"), "CPUTIME@f50 MEMORY@524288 IO@1");
    assert_eq!(
        names("Memory@64k MEMLEAK realtime"),
        "REALTIME@f50 MEMORY@64000"
    );
    assert_eq!(names("IO faults"), "page-faults@f50 CPUTIME@f50 IO@1");
}

#[test]
fn the_default_count_is_for_counters() {
    let texts = ["CPUTIME faults cycles@90000".to_owned()];
    let with = |rate| {
        resolve_on(&server(), &texts, Some(rate))
            .unwrap()
            .events()
            .to_string()
    };
    let rates = |rate| {
        Vec::from_iter(
            with(rate)
                .split(';')
                .map(|e| e.split('|').nth(2).unwrap().to_owned()),
        )
    };
    let alone = resolve_on(&server(), &[], Some("700")).unwrap();
    assert_eq!(alone.to_string(), "CPUTIME every 700 microseconds");
    assert_eq!(rates("7"), ["f200-", "7", "90000"]);
    assert_eq!(rates("f50"), ["f50", "f50", "90000"]);
}

#[test]
fn a_period_shorter_than_the_handler_is_raised() {
    let resolved = run(&server(), "instructions@500,faults@1").unwrap();
    let expected = "instructions every 10000 events, page-faults at every event";
    assert_eq!(
        (&*resolved.to_string(), resolved.warnings.len()),
        (expected, 1)
    );
}

#[test]
fn refusals_give_the_cause() {
    let denied = |paranoid| machine(SERVER, paranoid, |_| Some(libc::EACCES));
    for (machine, text, cause) in [
        (virtual_machine(), "instructions", "no hardware counters"),
        (virtual_machine(), "cpu/event=1/", "no hardware counters"),
        (denied(4), "page-faults", "perf_event_paranoid is 4"),
        (denied(2), "page-faults", "seccomp"),
    ] {
        let message = run(&machine, text).unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
    let server = server();
    for (text, cause) in [
        ("bus-cycles", "does not count it"),
        ("cycles@f2000", "max_sample_rate is 1000"),
        ("cylces", "did you mean cycles?"),
        ("CPUTIM", "did you mean CPUTIME?"),
        ("mem-lods", "did you mean mem-loads?"),
        ("PAPI_TOT_CYCLES", "did you mean PAPI_TOT_CYC?"),
        ("PAPI_CA_SNP", "no PAPI preset"),
        ("PAPI_DP_OPS", "need libpfm"),
        ("fp_arith_inst_retired.scalar_double", "need libpfm"),
        ("cycles+", "lacks a term"),
        ("cycles+0*r1", "from 1 to 255"),
        ("cycles+CPUTIME", "cannot hold a timer"),
        ("r1+r2+r3+r4+r5 r6+r7+r8+r9", "at most 8"),
        ("gpu=nvidia,pc", "GPU events"),
        ("memleak@5ms", "bytes between samples"),
        ("IO@3", "no rate"),
        ("cs", "REALTIME"),
        ("cycles:k", "inside the kernel"),
        ("energy-pkg", "whole socket"),
        ("cpu/umask=0x100/", "too large for umask"),
        ("cpu/mask=1/", "fields are edge, event, ldlat, umask"),
        ("needs-mask", "give umask a number"),
        (" , ", "names no event"),
        ("CPUTIME@", "above zero"),
        ("CPUTIME@0", "above zero"),
        ("CPUTIME@-5", "above zero"),
        ("CPUTIME@1,000", "above zero"),
        ("CPUTIME@fnan", "above zero"),
        ("cycles@1e19", "above zero"),
        ("CPUTIME@1", "from 50 to"),
        ("CPUTIME@f1000000", "highest is f20000"),
        ("task-clock@1000", "nanoseconds, from 50000"),
        ("cycles@5ms", "not a time"),
        ("cycles@5m cpu-cycles@6m", "given twice"),
        ("r1 r2 r3 r4 r5 r6 r7 r8 r9", "at most 8"),
    ] {
        let message = run(&server, text).unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn the_list_says_what_works() {
    let table = list::table(&server());
    let verdict = |name: &str| {
        let row = table
            .lines()
            .find(|row| row.split_whitespace().next() == Some(name));
        row.and_then(|row| row.split_whitespace().nth(1))
    };
    for name in ["CPUTIME", "cycles", "PAPI_L1_DCM", "mem-loads"] {
        assert_eq!(verdict(name), Some("yes"), "{name}");
    }
    assert_eq!(verdict("bus-cycles"), Some("no"));
    assert_eq!(verdict("mem-loads.scale"), None);
}
