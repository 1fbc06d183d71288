//! Finds a counter's code on each kind of core, and the best way that the kernel will open it.

use std::cell::OnceCell;
use std::io;

use hprun_settings::{Counter, PmuEvent, Rate};
use perf_event_open_sys::bindings as perf;

use super::DEFAULT_RATE;
use super::catalog::{self, Generic};
use super::kernel::Kernel;
use super::pmu::{Configs, Pmu, Scope};
use super::rate::Scale;
use super::refusal::Refusal;

/// Where a generic event's `config` names the PMU of a hybrid CPU.
const PMU_TYPE_SHIFT: u32 = 32;

pub struct Machine {
    kernel: Box<dyn Kernel>,
    pmus: OnceCell<Vec<Pmu>>,
}

/// An event, with its code on each PMU that may have it.
pub struct Choice {
    pub name: String,
    codes: Vec<Code>,
}

struct Code {
    /// Set where the CPU has several kinds of core and this code serves one.
    core_kind: Option<String>,
    perf_type: u32,
    configs: Configs,
}

impl Machine {
    pub fn new(kernel: impl Kernel + 'static) -> Self {
        Self {
            kernel: Box::new(kernel),
            pmus: OnceCell::new(),
        }
    }

    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(self.kernel.devices()))
    }

    fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.scope == Scope::Core)
    }

    fn is_hybrid(&self) -> bool {
        self.cores().count() > 1
    }

    fn code_on(&self, pmu: &Pmu, perf_type: u32, configs: Configs) -> Code {
        let is_one_kind = pmu.scope == Scope::Core && self.is_hybrid();
        Code {
            core_kind: is_one_kind.then(|| pmu.name.clone()),
            perf_type,
            configs,
        }
    }

    pub fn generic(&self, event: &Generic) -> Choice {
        let codes = if event.perf_type != perf::PERF_TYPE_SOFTWARE && self.is_hybrid() {
            let code = |pmu: &Pmu| {
                let config = u64::from(pmu.perf_type) << PMU_TYPE_SHIFT | event.config;
                self.code_on(pmu, event.perf_type, [config, 0, 0])
            };
            self.cores().map(code).collect()
        } else {
            vec![Code::anywhere(event.perf_type, event.config)]
        };
        let name = event.name.clone();
        Choice { name, codes }
    }

    /// A raw code, `PMU/TERMS/`, or a name from sysfs.
    pub fn native(&self, name: &str) -> Result<Choice, String> {
        let name = catalog::without_prefix(name);
        if let Some(config) = raw_code(name) {
            let code = |pmu: &Pmu| self.code_on(pmu, pmu.perf_type, [config, 0, 0]);
            let codes = match self.is_hybrid() {
                true => self.cores().map(code).collect(),
                false => vec![Code::anywhere(perf::PERF_TYPE_RAW, config)],
            };
            let name = format!("r{config:x}");
            return Ok(Choice { name, codes });
        }
        if let Some((pmu, terms)) = name.split_once('/') {
            let terms = terms.strip_suffix('/').unwrap_or(terms);
            let name = format!("{pmu}/{terms}/").to_lowercase().replace(' ', "");
            return self.encode(name, &self.pmus_named(pmu)?, terms);
        }
        let has_it = |pmu: &&Pmu| pmu.find_event(name).is_some();
        let mut pmus: Vec<&Pmu> = self.cores().filter(has_it).collect();
        if pmus.is_empty() {
            pmus.extend(self.pmus().iter().find(has_it));
        }
        match pmus.first().and_then(|pmu| pmu.find_event(name)) {
            Some(event) => self.encode(event, &pmus, name),
            None => Err(self.explain_unknown(name)),
        }
    }

    /// `cpu` stands for every kind of core.
    fn pmus_named(&self, name: &str) -> Result<Vec<&Pmu>, String> {
        let is_cpu = name.eq_ignore_ascii_case("cpu");
        let is_named = |pmu: &&Pmu| {
            pmu.name.eq_ignore_ascii_case(name) || (is_cpu && pmu.scope == Scope::Core)
        };
        let pmus: Vec<&Pmu> = self.pmus().iter().filter(is_named).collect();
        match pmus.is_empty() {
            false => Ok(pmus),
            true if is_cpu => Err(Refusal::NoCounters.with_fix()),
            true => Err(format!(
                "this machine has no PMU {name:?}; hprun -L lists its events"
            )),
        }
    }

    fn encode(&self, name: String, pmus: &[&Pmu], terms: &str) -> Result<Choice, String> {
        let code = |pmu: &&Pmu| match pmu.scope {
            Scope::Shared => Err(format!(
                "{} counts for a whole socket or device, not for a thread; use perf stat -a",
                pmu.name
            )),
            _ => Ok(self.code_on(pmu, pmu.perf_type, pmu.encode(terms)?)),
        };
        let codes = pmus.iter().map(code).collect::<Result<_, String>>()?;
        Ok(Choice { name, codes })
    }

    fn explain_unknown(&self, name: &str) -> String {
        let native = self.cores().flat_map(Pmu::event_names);
        let suggestion = catalog::suggest(name, native)
            .map_or_else(String::new, |known| format!(" (did you mean {known}?)"));
        let problem = if catalog::fold(name).starts_with("papi-") {
            "no event of the kernel stands for a PAPI preset of this name"
        } else {
            "there is no event of this name"
        };
        format!(
            "{problem}{suggestion}; hprun -L lists the events, and one from the CPU's manual is \
             given by its code, such as r00c0"
        )
    }

    /// The counter to arm, and a warning for each kind of core on which it will not count.
    pub fn open(
        &self,
        choice: &Choice,
        rate: Rate,
        precision: u8,
    ) -> Result<(Counter, Vec<String>), Refusal> {
        let mut usable = Vec::new();
        let mut failure = None;
        for code in &choice.codes {
            match self.kernel.try_open(&code.counter(0), rate) {
                Ok(()) => usable.push(code),
                Err(error) => failure = failure.or(Some(self.explain(error, code, rate))),
            }
        }
        let Some(&first) = usable.first() else {
            return Err(failure.unwrap_or(Refusal::NoCounters));
        };
        // The runtime arms two kinds of core, which share all but the type and `config`.
        usable.retain(|code| code.configs[1..] == first.configs[1..]);
        usable.truncate(2);

        let opens = |level: &u8| {
            let opens_on = |code: &&Code| self.kernel.try_open(&code.counter(*level), rate).is_ok();
            usable.iter().all(opens_on)
        };
        // The kernel accepts any precision for a software event, which has no skid to begin with.
        let levels = (1..=precision).filter(|_| choice.software_event().is_none());
        let mut counter = first.counter(levels.rev().find(opens).unwrap_or(0));
        counter.second_pmu = usable.get(1).map(|code| PmuEvent {
            perf_type: code.perf_type,
            config: code.configs[0],
        });

        let is_left_out = |pmu: &&Pmu| {
            let misses = |code: &&Code| code.core_kind.as_ref().is_some_and(|on| *on != pmu.name);
            usable.iter().all(misses)
        };
        let warn = |pmu: &Pmu| {
            let (event, kind) = (&choice.name, &pmu.name);
            format!("{event} is not counted on the {kind} cores; bind the program to the others")
        };
        Ok((
            counter,
            self.cores().filter(is_left_out).map(warn).collect(),
        ))
    }

    fn explain(&self, error: io::Error, code: &Code, rate: Rate) -> Refusal {
        let is_of_cpu = [
            perf::PERF_TYPE_HARDWARE,
            perf::PERF_TYPE_HW_CACHE,
            perf::PERF_TYPE_RAW,
        ]
        .contains(&code.perf_type);
        let limit = || {
            let limit = self.kernel.setting("perf_event_max_sample_rate")?;
            matches!(rate, Rate::Frequency(asked) if asked as i64 > limit).then_some(limit)
        };
        let has_no_counters = is_of_cpu && self.cores().next().is_none();
        match error.raw_os_error().unwrap_or_default() {
            _ if has_no_counters => Refusal::NoCounters,
            libc::ENOSYS => Refusal::NoPerfEvent,
            libc::EACCES | libc::EPERM => match self.kernel.setting("perf_event_paranoid") {
                Some(level @ 3..) => Refusal::Paranoid(level),
                _ => Refusal::Filtered,
            },
            libc::EINVAL => match limit() {
                Some(limit) => Refusal::TooFrequent(limit),
                None if is_of_cpu => Refusal::NotOnThisCpu,
                None => Refusal::CannotSample,
            },
            libc::EOPNOTSUPP => Refusal::CannotSample,
            libc::ENOENT | libc::ENODEV => Refusal::NotOnThisCpu,
            _ => Refusal::Other(error),
        }
    }
}

/// `r00c0` or `r0xc0`.
fn raw_code(name: &str) -> Option<u64> {
    let name = name.to_lowercase();
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok()
}

impl Choice {
    pub fn scale(&self) -> Scale {
        let clocks = [
            perf::PERF_COUNT_SW_CPU_CLOCK,
            perf::PERF_COUNT_SW_TASK_CLOCK,
        ];
        match self
            .software_event()
            .is_some_and(|event| clocks.contains(&event))
        {
            true => Scale::Clock,
            false => Scale::Occurrences,
        }
    }

    /// The handler's own work is counted too. With a shorter period than this, each sample could
    /// cause the next, and the program would never run again.
    pub fn shortest_period(&self) -> u64 {
        match self.software_event() {
            Some(_) => 1,
            None if self.name.contains("miss") => 100,
            None => 10_000,
        }
    }

    /// Faults come in bursts, which the kernel's steering towards a frequency would smear over the
    /// functions that follow.
    pub fn default_rate(&self) -> Rate {
        match self.software_event() {
            None | Some(perf::PERF_COUNT_SW_CPU_CLOCK | perf::PERF_COUNT_SW_TASK_CLOCK) => {
                DEFAULT_RATE
            }
            Some(perf::PERF_COUNT_SW_PAGE_FAULTS | perf::PERF_COUNT_SW_PAGE_FAULTS_MIN) => {
                Rate::Period(101)
            }
            Some(_) => Rate::Period(1),
        }
    }

    fn software_event(&self) -> Option<u32> {
        let code = self.codes.first()?;
        (code.perf_type == perf::PERF_TYPE_SOFTWARE).then_some(code.configs[0] as u32)
    }
}

impl Code {
    fn anywhere(perf_type: u32, config: u64) -> Self {
        Self {
            core_kind: None,
            perf_type,
            configs: [config, 0, 0],
        }
    }

    fn counter(&self, precise_ip: u8) -> Counter {
        let [config, config1, config2] = self.configs;
        Counter {
            perf_type: self.perf_type,
            config,
            config1,
            config2,
            precise_ip,
            // Even for root: an overflow in the kernel would make a system call fail with EINTR.
            exclude_kernel: true,
            second_pmu: None,
        }
    }
}
