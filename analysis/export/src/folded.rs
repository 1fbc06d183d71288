//! Folded stacks: `outermost;…;innermost VALUE`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use hpprof_model::{Detail, Job, Marker, Unit, harmless};
use itertools::Itertools;

use super::portions::{Per, for_each_portion};
use super::stacks::Stacks;
use crate::Style;

pub fn write(job: &Job, per: Per, style: Style, out: &mut dyn Write) -> Result<()> {
    let stacks = Stacks::new(job, style);
    let names = job.symbols.functions.iter().map(|function| {
        // An offset says which function it is, where a name may not.
        let hint = function.hint.iter().filter(|_| !function.is_unnamed());
        let hint: String = hint.map(|hint| format!(" ({hint})")).collect();
        harmless(&(function.bare_name(style.full_names) + &hint)).replace(';', ":")
    });
    let names = names.chain([Marker::Root.name().to_owned()]).collect_vec();
    for_each_portion(job, per, Detail::Values, |portion| {
        let process = portion
            .process
            .map(|process| format!("{};", process.label()));
        let thread = portion
            .thread
            .map(|thread| format!("thread {};", thread.number));
        let prefix: String = process.into_iter().chain(thread).collect();
        // Two functions may have one name, and their stacks are then one line.
        let mut lines: BTreeMap<Vec<&str>, u64> = BTreeMap::new();
        for (stack, value) in stacks.weighed(job, &portion.profile) {
            let stack = stack.into_iter().map(|label| names[label].as_str());
            *lines.entry(stack.collect()).or_default() += value;
        }
        for (stack, value) in lines {
            let value = match job.measure.unit {
                Unit::Nanoseconds => (value + 500) / 1000,
                Unit::Events | Unit::Bytes => value,
            };
            if value > 0 {
                writeln!(out, "{prefix}{} {value}", stack.iter().format(";"))?;
            }
        }
        Ok(())
    })
}
