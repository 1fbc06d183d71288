//! The environment that `hprun` started with, in its order and with any oddities.

use std::ffi::CStr;

use hprun_settings::Environment;

pub struct Variables(Vec<&'static CStr>);

impl Variables {
    pub fn new(entries: Vec<&'static CStr>) -> Self {
        Self(entries)
    }

    pub fn entries(&self) -> impl Iterator<Item = &'static CStr> {
        self.0.iter().copied()
    }

    pub fn get(&self, name: &str) -> Option<&'static [u8]> {
        self.entries()
            .find_map(|entry| value_of(entry.to_bytes(), name))
    }

    pub fn lookup(&self) -> impl Environment<'static> {
        |name: &str| self.get(name)
    }
}

/// The value in `NAME=value`, if that is the entry's name.
pub fn value_of<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, value) = entry.split_at_checked(name.len() + 1)?;
    (start.strip_suffix(b"=")? == name.as_bytes()).then_some(value)
}
