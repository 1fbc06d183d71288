use std::collections::HashMap;

use hprun_settings::*;

type Variables = HashMap<&'static str, Vec<u8>>;

fn written(settings: &Settings) -> Variables {
    let mut variables = Variables::new();
    settings.write(|name, bytes, text| {
        variables.insert(name, [bytes, text.to_string().as_bytes()].concat());
    });
    variables
}

fn read(variables: &Variables) -> Result<Option<Settings<'_>>, SettingsError> {
    Settings::read(&|name: &str| variables.get(name).map(Vec::as_slice))
}

fn plain() -> Settings<'static> {
    let mut events = Events::default();
    events.push(Event {
        name: "CPUTIME",
        requested: Some("cycles"),
        kind: EventKind::CpuTime,
        rate: Rate::Period(5000),
        slows_down: false,
    });
    Settings {
        folder: b"/scratch/a b;|\xff",
        experiment: *b"\0\x01experiment\0\0\0\xff",
        profile: None,
        events,
        trace: false,
        start_paused: false,
        silent: true,
        size_limit: 1 << 20,
        verbose: false,
        copier: None,
        watcher: None,
        selection: Selection::default(),
        hold: None,
        launch: Launch::default(),
    }
}

fn with_every_option() -> Settings<'static> {
    let mut events = plain().events;
    let counter = Counter {
        perf_type: 4,
        config: u64::MAX,
        config1: 1,
        config2: 2,
        precise_ip: 3,
        exclude_kernel: true,
        misses_some_cores: true,
        weight: 16,
        second_pmu: Some(PmuEvent {
            perf_type: 10,
            config: 0x3c,
        }),
    };
    for kind in [
        EventKind::RealTime,
        EventKind::Counter(counter),
        EventKind::Counter(Counter::default()),
    ] {
        events.push(Event {
            name: "cpu/event=0x3c,umask=1/",
            requested: None,
            kind,
            rate: Rate::Frequency(300),
            slows_down: kind == EventKind::RealTime,
        });
    }
    let env = |name: &str| (name == "PMI_RANK").then_some(&b"5"[..]);
    let rank = LAUNCHERS.iter().find_map(|launcher| launcher.rank(&env));
    Settings {
        profile: Some(LaunchedProfile {
            pid: 42,
            file_name: "rank-5.hprun",
        }),
        events,
        trace: true,
        start_paused: true,
        verbose: true,
        copier: Some(copier::Copier {
            program: b"/opt/a:b/hprun",
            address: copier::Address::of(b"job", 7),
            interval_ms: 250,
        }),
        watcher: Some(b"/opt/a:b/hprun"),
        selection: Selection {
            ranks: RankList::parse("0,5,8-:4").ok(),
            local_ranks: RankList::parse("1").ok(),
            fraction: Fraction::parse("0.5"),
            ranked_only: true,
        },
        hold: Some(RankList::ALL),
        launch: Launch::new(rank, &env),
        ..plain()
    }
}

#[test]
fn the_runtime_reads_what_the_launcher_wrote() {
    for settings in [plain(), with_every_option()] {
        let variables = written(&settings);
        assert!(variables.keys().all(|key| key.starts_with(VARIABLE_PREFIX)));
        assert_eq!(read(&variables), Ok(Some(settings)));
    }
    assert_eq!(read(&Variables::new()), Ok(None));
}

#[test]
fn a_damaged_variable_is_named() {
    let whole = written(&with_every_option());
    for name in whole.keys().filter(|name| **name != "HPRUN_FOLDER") {
        let mut damaged = whole.clone();
        damaged.insert(name, b"?".to_vec());
        assert_eq!(read(&damaged), Err(SettingsError(name)));
    }
}
