//! What the presets count on each family of CPU, with the real libpfm's tables.

use super::*;

/// Each term's weight, type and `config`.
type Terms = &'static [(u8, u32, u64)];

const RAW: u32 = 4;
const CACHE: u32 = 3;
const REFUSED: Terms = &[];

fn cpu(family: Family, files: &[(&str, &str)], has_libpfm: bool) -> Machine {
    let mock = mock(files, 2, |_| None);
    Machine::new(Mock {
        family,
        has_libpfm,
        ..mock
    })
}

#[track_caller]
fn assert_terms(machine: &Machine, cases: &[(&str, Terms)]) {
    for (name, expected) in cases {
        if expected.is_empty() {
            assert!(run(machine, name).is_err(), "{name}");
            continue;
        }
        // libpfm also sets control bits, which the kernel ignores.
        let code = |it: &Counter| match it.perf_type {
            RAW => it.config & !0x53_0000,
            _ => it.config,
        };
        let found = counters(machine, name).into_iter();
        let found = Vec::from_iter(found.map(|it| (it.weight, it.perf_type, code(&it))));
        assert_eq!(found, *expected, "{name}: {found:x?}");
    }
}

#[test]
fn a_generic_event_serves_only_where_it_means_the_preset() {
    let intel = |name| {
        cpu(
            Family::Intel,
            &[SERVER[0], ("cpu/caps/pmu_name", name)],
            false,
        )
    };
    assert_terms(
        &intel("icelake"),
        &[
            ("PAPI_L3_TCM", &[(1, 0, 3)]),
            ("PAPI_LD_INS", &[(1, CACHE, 0)]),
            ("PAPI_L1_DCM", &[(1, CACHE, 0x1_0000)]),
            ("PAPI_TLB_DM", &[(1, CACHE, 0x1_0003), (1, CACHE, 0x1_0103)]),
        ],
    );
    assert_terms(&intel("sapphire_rapids"), &[("PAPI_L1_DCM", REFUSED)]);
    assert_terms(&intel("knights-landing"), &[("PAPI_L3_TCM", REFUSED)]);
    assert_terms(
        &cpu(Family::Zen, SERVER, false),
        &[
            ("PAPI_L2_TCM", &[(1, 0, 3)]),
            ("PAPI_L3_TCA", REFUSED),
            ("PAPI_L3_TCM", REFUSED),
            ("PAPI_LD_INS", REFUSED),
        ],
    );
    let arm = [
        ("armv8_pmuv3_0/type", "8"),
        ("armv8_pmuv3_0/cpus", "0-71"),
        ("armv8_pmuv3_0/format/event", "config:0-15"),
        ("armv8_pmuv3_0/events/l1d_cache", "event=0x0004"),
        ("armv8_pmuv3_0/events/l3d_cache", "event=0x002b"),
    ];
    assert_terms(
        &cpu(Family::Arm, &arm, false),
        &[
            ("PAPI_L1_DCA", &[(1, 8, 4)]),
            ("PAPI_L3_TCA", &[(1, 8, 0x2b)]),
            ("l1d_cache+VL*l3d_cache", &[(1, 8, 4), (4, 8, 0x2b)]),
            ("PAPI_L3_TCM", REFUSED),
            ("PAPI_LD_INS", REFUSED),
        ],
    );
}

/// The codes are those of the makers' manuals. libpfm takes its CPU from the environment, once in a
/// process, so this test runs itself for each.
#[test]
#[cfg(target_arch = "x86_64")]
fn libpfm_gives_the_makers_codes() {
    const FORCE: &str = "LIBPFM_FORCE_PMU";
    const DOUBLE: Terms = &[
        (1, RAW, 0x1c7),
        (2, RAW, 0x4c7),
        (4, RAW, 0x10c7),
        (8, RAW, 0x40c7),
    ];
    const SINGLE: Terms = &[
        (1, RAW, 0x2c7),
        (4, RAW, 0x8c7),
        (8, RAW, 0x20c7),
        (16, RAW, 0x80c7),
    ];
    const BOTH: Terms = &[
        (1, RAW, 0x3c7),
        (2, RAW, 0x4c7),
        (4, RAW, 0x18c7),
        (8, RAW, 0x60c7),
        (16, RAW, 0x80c7),
    ];
    const NARROW_DOUBLE: Terms = DOUBLE.split_at(3).0;
    const NARROW_BOTH: Terms = &[BOTH[0], BOTH[1], BOTH[2], (8, RAW, 0x20c7)];
    let Ok(model) = std::env::var(FORCE) else {
        for model in "hsw bdw skx icx spr amd64_fam17h_zen1 amd64_fam19h_zen4".split(' ') {
            let mut test = std::process::Command::new(std::env::current_exe().unwrap());
            let output = test.env(FORCE, model).arg("libpfm_gives").output().unwrap();
            let said = String::from_utf8_lossy(&output.stdout);
            assert!(said.contains("ok. 1 passed"), "{model}: {said}");
        }
        return;
    };
    let (family, cases): (_, &[(&str, Terms)]) = match &*model {
        "hsw" => (Family::Intel, &[("PAPI_DP_OPS", REFUSED)]),
        "bdw" => (
            Family::Intel,
            &[("PAPI_DP_OPS", NARROW_DOUBLE), ("PAPI_FP_OPS", NARROW_BOTH)],
        ),
        "amd64_fam17h_zen1" => (
            Family::Zen,
            &[
                ("PAPI_DP_OPS", &[(1, RAW, 0xf003)]),
                ("PAPI_FP_OPS", &[(1, RAW, 0xff03)]),
            ],
        ),
        "amd64_fam19h_zen4" => (
            Family::Zen,
            &[
                ("PAPI_DP_OPS", REFUSED),
                ("PAPI_FP_OPS", &[(1, RAW, 0x1f03)]),
                ("PAPI_L1_DCA", &[(1, RAW, 0x729)]),
            ],
        ),
        _ => (
            Family::Intel,
            &[
                ("PAPI_DP_OPS", DOUBLE),
                ("PAPI_SP_OPS", SINGLE),
                ("PAPI_FP_OPS", BOTH),
                (
                    "PAPI_FP_INS",
                    if model == "skx" {
                        &[(1, RAW, 0xffc7)]
                    } else {
                        &[(1, RAW, 0x3c7), (1, RAW, 0xfcc7)]
                    },
                ),
                ("PAPI_VEC_INS", &[(1, RAW, 0xfcc7)]),
                ("PAPI_L1_DCM", &[(1, RAW, 0x151)]),
                ("PAPI_L1_ICM", &[(1, RAW, 0xe424)]),
                ("PAPI_L1_STM", &[(1, RAW, 0xe224)]),
                ("PAPI_L3_LDM", &[(1, RAW, 0x20d1)]),
                ("fp_arith_inst_retired.scalar_double", &[(1, RAW, 0x1c7)]),
                ("MEM_LOAD_RETIRED:L3_MISS:pp", &[(1, RAW, 0x20d1)]),
                ("MEM_LOAD_RETIRED:L3_MISS:k=1", REFUSED),
            ],
        ),
    };
    let machine = cpu(family, &[SERVER[0], ("cpu/caps/pmu_name", "any")], true);
    assert_terms(&machine, cases);
    if model == "skx" {
        let expected = "PAPI_DP_OPS at 200 samples a second";
        assert_eq!(phrase(&machine, "papi_dp_ops"), expected);
        for (name, advice) in [
            ("MEM_LOAD_RETIRED:L3_MISSES", "L2_MISS, L3_MISS"),
            ("MEM_LOAD_RETIRD", "did you mean MEM_LOAD_RETIRED?"),
        ] {
            let message = run(&machine, name).unwrap_err();
            assert!(message.contains(advice), "{message}");
        }
        let table = list::table(&machine);
        let row = table.lines().find(|row| row.contains(" MEM_LOAD_RETIRED "));
        assert!(row.is_some_and(|row| row.contains(" yes ") && row.contains("L3_MISS")));
    }
}
