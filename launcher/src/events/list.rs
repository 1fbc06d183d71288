//! `hprun -L`: every event, and whether it works here.

use std::collections::BTreeSet;

use hprun_settings::COUNTED_EVENTS;

use super::catalog::{self, REFUSED};
use super::choice::Choice;
use super::counter::Machine;
use super::libpfm::VendorEvent;
use super::pmu::Scope;
use super::presets::PRESETS;
use super::{CPUTIME, DEFAULT_RATE, REALTIME};

const SYNTAX: &str = "\
Give an event as -e NAME, -e NAME@PERIOD or -e NAME@fRATE, in any letter case. PERIOD is in
microseconds for a timer and a count for a counter; RATE is samples a second.
A raw code is written r00c0, or cpu/event=0xc0,umask=0/, and a sum of events A+2*B.
";

pub fn table(machine: &Machine) -> String {
    let timers = [
        (CPUTIME, "time on a CPU, user and system (the default)"),
        (REALTIME, "elapsed time, split into on a CPU and waiting"),
    ];
    let timers = timers.map(|(name, meaning)| row(name, "yes", meaning));
    let counted = (COUNTED_EVENTS.iter()).map(|event| row(event.name, "yes", event.meaning));

    let generic = catalog::generic_events()
        .map(|event| counter_row(machine, &event.name, Ok(machine.generic(&event))));
    let presets =
        (PRESETS.iter()).map(|preset| counter_row(machine, preset.name, machine.preset(preset)));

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
        .map(|name| counter_row(machine, &name, machine.sum(&name)));
    let of_vendor = machine.libpfm().into_iter().flat_map(|it| it.events());
    let of_vendor = of_vendor.map(|event| vendor_row(machine, &event));

    let refused = REFUSED.iter().map(|(names, why)| row(names[0], "no", why));
    [
        row("EVENT", "WORKS", "NOTE"),
        section("Timers", timers),
        section("Counted events, which run beside a timer", counted),
        section("The kernel's events", generic),
        section("PAPI presets", presets),
        section("Events that sysfs names", native),
        section(
            "Events that libpfm names, with the masks of NAME:MASK",
            of_vendor,
        ),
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

fn vendor_row(machine: &Machine, VendorEvent { name, unit_masks }: &VendorEvent) -> String {
    let with_masks = unit_masks.iter().map(|mask| format!("{name}:{mask}"));
    let mut choices = with_masks
        .chain([name.clone()])
        .flat_map(|name| machine.sum(&name));
    let works = choices.any(|choice| machine.open(&choice, DEFAULT_RATE, 0).is_ok());
    row(
        name,
        if works { "yes" } else { "no" },
        &unit_masks.join(" "),
    )
}

fn counter_row(machine: &Machine, name: &str, choice: Result<Choice, String>) -> String {
    let choice = match choice {
        Ok(choice) => choice,
        // What follows the semicolon is advice.
        Err(why) => return row(name, "no", why.split(';').next().unwrap_or(&why)),
    };
    let mut notes = Vec::new();
    if choice.name != name {
        notes.push(format!("as {}", choice.name));
    }
    let works = match machine.open(&choice, DEFAULT_RATE, 0) {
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
