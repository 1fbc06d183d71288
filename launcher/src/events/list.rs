//! `hprun -L`: every event, and whether it works here.

use std::collections::BTreeSet;

use super::catalog::{self, PRESETS, REFUSED};
use super::counter::{Choice, Machine};
use super::pmu::Scope;
use super::{CPUTIME, DEFAULT_RATE, REALTIME};

const SYNTAX: &str = "\
Give an event as -e NAME, -e NAME@PERIOD or -e NAME@fRATE, in any letter case. PERIOD is in
microseconds for a timer and a count for a counter; RATE is samples a second.
A raw code is written r00c0, or cpu/event=0xc0,umask=0/.
";

pub fn table(machine: &Machine) -> String {
    let timers = [
        (CPUTIME, "time on a CPU, user and system (the default)"),
        (REALTIME, "elapsed time, split into on a CPU and waiting"),
    ];
    let timers = timers.map(|(name, meaning)| row(name, "yes", meaning));

    let generic = catalog::generic_events()
        .map(|event| counter_row(machine, &event.name, &machine.generic(&event)));
    let presets = PRESETS.iter().filter_map(|(preset, name)| {
        let event = catalog::generic(name)?;
        Some(counter_row(machine, preset, &machine.generic(&event)))
    });

    let pmus = machine
        .pmus()
        .iter()
        .filter(|pmu| pmu.scope != Scope::Shared);
    let native = pmus.flat_map(|pmu| {
        let names = pmu.event_names().into_iter();
        names.filter_map(|name| match pmu.scope {
            Scope::Core => catalog::find(&name).is_none().then_some(name),
            _ => Some(format!("{}/{name}/", pmu.name)),
        })
    });
    let native = BTreeSet::from_iter(native)
        .into_iter()
        .map(|name| match machine.native(&name) {
            Ok(choice) => counter_row(machine, &name, &choice),
            Err(why) => row(&name, "no", &why),
        });

    let refused = REFUSED.iter().map(|(names, why)| row(names[0], "no", why));
    [
        row("EVENT", "WORKS", "NOTE"),
        section("Timers", timers),
        section("The kernel's events", generic),
        section("PAPI presets", presets),
        section("Events that sysfs names", native),
        section("Not offered", refused),
        format!("\n{SYNTAX}"),
    ]
    .concat()
}

fn section(title: &str, rows: impl IntoIterator<Item = String>) -> String {
    match String::from_iter(rows) {
        rows if rows.is_empty() => rows,
        rows => format!("\n{title}\n{rows}"),
    }
}

fn counter_row(machine: &Machine, name: &str, choice: &Choice) -> String {
    let mut notes = Vec::new();
    if choice.name != name {
        notes.push(format!("as {}", choice.name));
    }
    let works = match machine.open(choice, DEFAULT_RATE, 0) {
        Ok((_, caveats)) => {
            notes.extend(caveats);
            "yes"
        }
        Err(refusal) => {
            notes.push(refusal.to_string());
            if choice.name == "cycles" {
                notes.push(format!("falls back to {CPUTIME}"));
            }
            "no"
        }
    };
    row(name, works, &notes.join("; "))
}

fn row(name: &str, works: &str, note: &str) -> String {
    format!("  {name:<26} {works:<5} {note}")
        .trim_end()
        .to_owned()
        + "\n"
}
