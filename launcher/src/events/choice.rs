//! What a name stands for: a sum of one or more events, each with a code for every kind of core.

use hprun_settings::{Counter, Rate};
use perf_event_open_sys::bindings as perf;

use super::DEFAULT_RATE;
use super::pmu::Configs;
use super::rate::Scale;

pub struct Choice {
    pub name: String,
    pub terms: Vec<Term>,
}

pub struct Term {
    pub weight: u8,
    /// On each PMU that may have the event.
    pub codes: Vec<Code>,
}

pub struct Code {
    /// Set where the CPU has several kinds of core and this code serves one.
    pub core_kind: Option<String>,
    pub perf_type: u32,
    pub configs: Configs,
}

impl Choice {
    pub fn single(name: String, codes: Vec<Code>) -> Self {
        let terms = vec![Term { weight: 1, codes }];
        Self { name, terms }
    }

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
            None if self.name.to_lowercase().contains("miss") => 100,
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
        let mut codes = self.terms.iter().flat_map(|term| &term.codes);
        let first = codes.clone().next()?;
        (codes.all(Code::is_software)).then_some(first.configs[0] as u32)
    }
}

impl Code {
    pub fn anywhere(perf_type: u32, config: u64) -> Self {
        Self {
            core_kind: None,
            perf_type,
            configs: [config, 0, 0],
        }
    }

    pub fn is_software(&self) -> bool {
        self.perf_type == perf::PERF_TYPE_SOFTWARE
    }

    pub fn counter(&self, precise_ip: u8) -> Counter {
        let [config, config1, config2] = self.configs;
        Counter {
            perf_type: self.perf_type,
            config,
            config1,
            config2,
            precise_ip,
            // Even for root: an overflow in the kernel would make a system call fail with EINTR.
            exclude_kernel: true,
            ..Counter::default()
        }
    }
}
