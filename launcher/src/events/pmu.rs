//! Performance monitoring units, as sysfs describes them.

use std::fs;
use std::path::{Path, PathBuf};

use super::catalog::fold;

pub struct Pmu {
    pub name: String,
    pub perf_type: u32,
    pub scope: Scope,
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The counters of one kind of core.
    Core,
    /// Those of a socket or a device, which know no thread.
    Shared,
    Other,
}

/// `config`, `config1` and `config2`.
pub type Configs = [u64; 3];

impl Pmu {
    /// In order of their types, which puts a hybrid CPU's performance cores first.
    pub fn all(devices: &Path) -> Vec<Self> {
        let mut pmus: Vec<Self> = file_names(devices)
            .filter_map(|name| {
                let folder = devices.join(&name);
                let scope = if name == "cpu" || folder.join("cpus").exists() {
                    Scope::Core
                } else if folder.join("cpumask").exists() {
                    Scope::Shared
                } else {
                    Scope::Other
                };
                let perf_type = fs::read_to_string(folder.join("type")).ok()?;
                Some(Self {
                    name,
                    perf_type: perf_type.trim().parse().ok()?,
                    scope,
                    folder,
                })
            })
            .collect();
        pmus.sort_by_key(|pmu| pmu.perf_type);
        pmus
    }

    pub fn event_names(&self) -> Vec<String> {
        let is_attribute = |name: &str| {
            [".scale", ".unit", ".per-pkg", ".snapshot"]
                .iter()
                .any(|end| name.ends_with(end))
        };
        let mut names: Vec<_> = file_names(&self.folder.join("events")).collect();
        names.retain(|name| !is_attribute(name));
        names.sort();
        names
    }

    /// What the kernel calls this generation of Intel's cores.
    pub fn generation(&self) -> Option<String> {
        self.read("caps", "pmu_name")
    }

    /// The event's name as sysfs spells it.
    pub fn find_event(&self, name: &str) -> Option<String> {
        let folded = fold(name);
        self.event_names()
            .into_iter()
            .find(|event| fold(event) == folded)
    }

    /// Encodes terms such as `event=0xcd,umask=1,edge`, any of which may be an event's name.
    pub fn encode(&self, terms: &str) -> Result<Configs, String> {
        let (mut defined, mut given) = (Vec::new(), Vec::new());
        for term in terms.split(',').map(str::trim) {
            match self
                .find_event(term)
                .and_then(|event| self.read("events", &event))
            {
                Some(definition) => defined.extend(definition.split(',').map(field_and_value)),
                None => given.push(field_and_value(term)),
            }
        }
        defined.retain(|(field, _)| given.iter().all(|(other, _)| other != field));
        let mut configs = Configs::default();
        for (field, value) in defined.iter().chain(&given) {
            self.set_field(&mut configs, field, value)?;
        }
        Ok(configs)
    }

    fn set_field(&self, configs: &mut Configs, field: &str, value: &str) -> Result<(), String> {
        let format = match field {
            "config" | "config1" | "config2" => Some(format!("{field}:0-63")),
            _ => self.read("format", field),
        };
        let Some(format) = format else {
            let mut fields: Vec<_> = file_names(&self.folder.join("format")).collect();
            fields.sort();
            let (pmu, fields) = (&self.name, fields.join(", "));
            return Err(format!(
                "{pmu} has no event or field {field:?}; its fields are {fields}"
            ));
        };
        let number = match value.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => value.parse(),
        };
        let mut rest = number.map_err(|_| format!("give {field} a number, as in {field}=0x1"))?;
        let (config, bits) = parse_format(&format)
            .ok_or_else(|| format!("hprun cannot set {field}, whose format is {format:?}"))?;
        for bit in bits {
            configs[config] = configs[config] & !(1 << bit) | (rest & 1) << bit;
            rest >>= 1;
        }
        match rest {
            0 => Ok(()),
            _ => Err(format!("{value} is too large for {field} ({format})")),
        }
    }

    fn read(&self, folder: &str, name: &str) -> Option<String> {
        let text = fs::read_to_string(self.folder.join(folder).join(name)).ok()?;
        Some(text.trim().to_owned())
    }
}

fn file_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// A field with no value is a flag.
fn field_and_value(term: &str) -> (String, String) {
    let (field, value) = term.split_once('=').unwrap_or((term, "1"));
    (field.trim().to_lowercase(), value.trim().to_lowercase())
}

/// Which config `config:0-7,32-35` lies in, and its bits from the lowest of the value up.
fn parse_format(format: &str) -> Option<(usize, Vec<u32>)> {
    let (config, ranges) = format.split_once(':')?;
    let config = ["config", "config1", "config2"]
        .iter()
        .position(|name| *name == config)?;
    let mut bits = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = last.parse().ok().filter(|last| *last < u64::BITS)?;
        bits.extend(first.parse::<u32>().ok()?..=last);
    }
    Some((config, bits))
}
