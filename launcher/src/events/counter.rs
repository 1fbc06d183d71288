//! This machine's counters, and the best way that the kernel will open each.

use std::cell::OnceCell;
use std::io;

use hprun_settings::{Counter, PmuEvent, Rate};
use perf_event_open_sys::bindings as perf;

use super::choice::{Choice, Code, Term};
use super::kernel::Kernel;
use super::libpfm::Libpfm;
use super::pmu::{Pmu, Scope};
use super::refusal::Refusal;

/// Where a generic event's `config` names the PMU of a hybrid CPU.
pub const PMU_TYPE_SHIFT: u32 = 32;

pub struct Machine {
    pub kernel: Box<dyn Kernel>,
    pmus: OnceCell<Vec<Pmu>>,
    libpfm: OnceCell<Option<Libpfm>>,
}

impl Machine {
    pub fn new(kernel: impl Kernel + 'static) -> Self {
        Self {
            kernel: Box::new(kernel),
            pmus: OnceCell::new(),
            libpfm: OnceCell::new(),
        }
    }

    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(self.kernel.devices()))
    }

    pub fn libpfm(&self) -> Option<&Libpfm> {
        self.libpfm.get_or_init(|| self.kernel.libpfm()).as_ref()
    }

    pub fn core_of_type(&self, perf_type: u32) -> Option<&Pmu> {
        self.cores().find(|pmu| pmu.perf_type == perf_type)
    }

    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.scope == Scope::Core)
    }

    pub fn is_hybrid(&self) -> bool {
        self.cores().count() > 1
    }

    /// A counter for each term, and a warning for each kind of core on which one will not count.
    pub fn open(
        &self,
        choice: &Choice,
        rate: Rate,
        precision: u8,
    ) -> Result<(Vec<Counter>, Vec<String>), Refusal> {
        let (mut counters, mut warnings) = (Vec::new(), Vec::new());
        for term in &choice.terms {
            let (counter, left_out) = self.open_term(term, rate, precision)?;
            counters.push(counter);
            for kind in left_out {
                let event = &choice.name;
                let warning = format!(
                    "{event} is not counted on the {kind} cores; bind the program to the others"
                );
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
        }
        Ok((counters, warnings))
    }

    fn open_term(
        &self,
        term: &Term,
        rate: Rate,
        precision: u8,
    ) -> Result<(Counter, Vec<&str>), Refusal> {
        let mut usable = Vec::new();
        let mut failure = None;
        for code in &term.codes {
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
        let levels = (1..=precision).filter(|_| !first.is_software());
        let mut counter = first.counter(levels.rev().find(opens).unwrap_or(0));
        counter.second_pmu = usable.get(1).map(|code| PmuEvent {
            perf_type: code.perf_type,
            config: code.configs[0],
        });

        let is_left_out = |pmu: &&Pmu| {
            let misses = |code: &&Code| code.core_kind.as_ref().is_some_and(|on| *on != pmu.name);
            usable.iter().all(misses)
        };
        let left_out = self.cores().filter(is_left_out).map(|pmu| &*pmu.name);
        let left_out = Vec::from_iter(left_out);
        (counter.weight, counter.misses_some_cores) = (term.weight, !left_out.is_empty());
        Ok((counter, left_out))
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
