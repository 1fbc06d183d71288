//! Finds the codes that a name stands for on this machine.

use hprun_settings::MAX_EVENTS;
use perf_event_open_sys::bindings as perf;

use super::DEFAULT_RATE;
use super::catalog::{self, Generic, Known};
use super::choice::{Choice, Code, Term};
use super::counter::{Machine, PMU_TYPE_SHIFT};
use super::libpfm::Encoding;
use super::pmu::{Configs, Pmu, Scope};
use super::presets::{Family, Preset};
use super::refusal::Refusal;
use super::request::NO_KERNEL_MODE;

const INSTALL_LIBPFM: &str = "the names in the CPU's manual need libpfm, which is not installed \
    (its package is libpfm4 or libpfm)";

impl Machine {
    /// The first of the preset's definitions that can be sampled here, or else the first that has
    /// a code here, for `open` to say why not.
    pub fn preset(&self, preset: &Preset) -> Result<Choice, String> {
        let definitions = preset.definitions.iter();
        let definitions = definitions.filter(|(family, _)| self.is_of(*family));
        let mut refused = None;
        for mut choice in definitions.clone().flat_map(|(_, text)| self.sum(text)) {
            // Only a short definition makes a good name for a column.
            if choice.terms.len() > 1 || choice.name.matches(':').count() > 1 {
                choice.name = preset.name.to_owned();
            }
            if self.open(&choice, DEFAULT_RATE, 0).is_ok() {
                return Ok(choice);
            }
            refused = refused.or(Some(choice));
        }
        refused.ok_or_else(|| match definitions.count() {
            _ if self.cores().next().is_none() => Refusal::NoCounters.with_fix(),
            1.. if self.libpfm().is_none() => INSTALL_LIBPFM.to_owned(),
            _ => Refusal::NotOnThisCpu.with_fix(),
        })
    }

    fn is_of(&self, family: Family) -> bool {
        const WITHOUT_L3: &str = "bonnell silvermont goldmont goldmont_plus knights-landing";
        const OLDER: &str =
            "nehalem westmere sandybridge ivybridge haswell broadwell skylake icelake";
        // A kernel too old to name the generation is too old for any after these.
        let generation = || self.cores().find_map(Pmu::generation);
        let is_among = |names: &str| generation().map(|it| names.split(' ').any(|name| name == it));
        let is_intel = || self.kernel.family() == Family::Intel;
        match family {
            Family::Any => true,
            Family::Intel => is_intel() && is_among(WITHOUT_L3) != Some(true),
            Family::OlderIntel => is_intel() && is_among(OLDER) != Some(false),
            _ => self.kernel.family() == family,
        }
    }

    /// One event, or several with weights, as in `A+2*B`.
    pub fn sum(&self, text: &str) -> Result<Choice, String> {
        if text.split('+').count() > MAX_EVENTS {
            return Err(format!("a sum has at most {MAX_EVENTS} terms"));
        }
        let (mut names, mut terms) = (Vec::new(), Vec::new());
        for term in text.split('+') {
            let (weight, name) = term.split_once('*').unwrap_or(("1", term));
            let weight = self.weight(weight.trim())?;
            let choice = match catalog::find(name.trim()) {
                Some(Known::Generic(event)) => self.generic(&event),
                Some(Known::Refused(why)) => return Err(why.to_owned()),
                Some(_) => {
                    return Err(
                        "a sum cannot hold a timer or a preset, nor a counted event".to_owned()
                    );
                }
                None if name.trim().is_empty() => return Err("a sum lacks a term".to_owned()),
                None => self.native(name.trim())?,
            };
            names.push(match weight {
                1 => choice.name,
                _ => format!("{weight}*{}", choice.name),
            });
            terms.extend(choice.terms.into_iter().map(|term| Term { weight, ..term }));
        }
        let name = names.join("+");
        Ok(Choice { name, terms })
    }

    /// `VL` is the length of a scalable vector, in units of 128 bits.
    fn weight(&self, text: &str) -> Result<u8, String> {
        let weight = match text {
            "VL" => Some((self.kernel.vector_bits().unwrap_or(128) / 128) as u8),
            _ => text.parse().ok().filter(|weight| *weight > 0),
        };
        weight.ok_or_else(|| "a weight is a whole number from 1 to 255, as in A+2*B".to_owned())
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
        Choice::single(event.name.clone(), codes)
    }

    /// A raw code, `PMU/TERMS/`, or a name from sysfs or libpfm.
    fn native(&self, name: &str) -> Result<Choice, String> {
        let name = catalog::without_prefix(name);
        if let Some(config) = raw_code(name) {
            let code = |pmu: &Pmu| self.code_on(pmu, pmu.perf_type, [config, 0, 0]);
            let codes = match self.is_hybrid() {
                true => self.cores().map(code).collect(),
                false => vec![Code::anywhere(perf::PERF_TYPE_RAW, config)],
            };
            return Ok(Choice::single(format!("r{config:x}"), codes));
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
            None => self.of_vendor(name),
        }
    }

    fn of_vendor(&self, name: &str) -> Result<Choice, String> {
        let encodings = self.libpfm().map(|libpfm| libpfm.encodings(name));
        let mut codes = Vec::new();
        for encoding in encodings.transpose()?.unwrap_or_default() {
            let Encoding {
                perf_type,
                configs,
                counts_kernel,
            } = encoding;
            match self.pmus().iter().find(|pmu| pmu.perf_type == perf_type) {
                Some(pmu) if pmu.scope == Scope::Shared => return Err(knows_no_thread(pmu)),
                _ if counts_kernel => return Err(NO_KERNEL_MODE.to_owned()),
                Some(pmu) if pmu.scope == Scope::Core => {
                    codes.push(self.code_on(pmu, perf_type, configs));
                }
                _ if perf_type == perf::PERF_TYPE_RAW => codes.push(Code {
                    core_kind: None,
                    perf_type,
                    configs,
                }),
                // libpfm also names the kernel's tracepoints and the like.
                _ => {}
            }
        }
        match codes.is_empty() {
            true => Err(self.explain_unknown(name)),
            false => Ok(Choice::single(name.to_uppercase().replace('.', ":"), codes)),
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
            Scope::Shared => Err(knows_no_thread(pmu)),
            _ => Ok(self.code_on(pmu, pmu.perf_type, pmu.encode(terms)?)),
        };
        let codes = pmus.iter().map(code).collect::<Result<_, String>>()?;
        Ok(Choice::single(name, codes))
    }

    fn explain_unknown(&self, name: &str) -> String {
        let of_vendor = self.libpfm().into_iter().flat_map(|libpfm| libpfm.events());
        let native = self.cores().flat_map(Pmu::event_names);
        let suggestion = catalog::suggest(name, native.chain(of_vendor.map(|event| event.name)))
            .map_or_else(String::new, |known| format!(" (did you mean {known}?)"));
        let (kind, advice) = match catalog::fold(name).starts_with("papi-") {
            true => ("PAPI preset", ""),
            false if !suggestion.is_empty() => ("event", ""),
            false if self.cores().next().is_none() => {
                ("event", "this machine has no hardware counters")
            }
            false if self.libpfm().is_none() => ("event", INSTALL_LIBPFM),
            false => ("event", "any other is given by its code, such as r00c0"),
        };
        let joint = if advice.is_empty() { "" } else { ", and " };
        format!(
            "hprun knows no {kind} of this name{suggestion}; hprun -L lists them{joint}{advice}"
        )
    }
}

fn knows_no_thread(pmu: &Pmu) -> String {
    let name = &pmu.name;
    format!("{name} counts for a whole socket or device, not for a thread; use perf stat -a")
}

/// `r00c0` or `r0xc0`.
fn raw_code(name: &str) -> Option<u64> {
    let name = name.to_lowercase();
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok()
}
