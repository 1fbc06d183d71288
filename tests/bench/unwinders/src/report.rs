//! The figures for one program.

use std::collections::HashMap;

use hprun_unwind_testbed::name_of;

use crate::contest::{NAMES, Sample};

const PLACES_SHOWN: usize = 3;

pub fn report(samples: &[Sample]) -> String {
    let count = samples.len().max(1) as f64;
    let percent = |part: usize| 100.0 * part as f64 / count;
    let breaks: Vec<u64> = samples
        .iter()
        .filter_map(|sample| sample.broken_at)
        .collect();
    let mut lines = vec![
        format!(
            "{} samples, {:.2}% complete",
            samples.len(),
            percent(samples.len() - breaks.len())
        ),
        "  unwinder   frames  mean µs  median µs  warm ns/frame  same stack".to_owned(),
    ];
    let mut notes = commonest("hprun broke at", &breaks);
    for (index, name) in NAMES.into_iter().enumerate() {
        let walks = || samples.iter().map(|sample| sample.walks[index]);
        let frames = walks().map(|walk| walk.frames).sum::<usize>() as f64;
        let partings: Vec<u64> = walks().filter_map(|walk| walk.parting).collect();
        lines.push(format!(
            "  {name:<9} {:7.1} {:8.2} {:10.2} {:14.1} {:10.2}%",
            frames / count,
            walks().map(|walk| walk.ns).sum::<u64>() as f64 / count / 1e3,
            median(walks().map(|walk| walk.ns as f64 / 1e3)),
            median(walks().map(|walk| walk.repeat_ns as f64 / walk.frames.max(1) as f64)),
            percent(samples.len() - partings.len()),
        ));
        notes.extend(commonest(&format!("{name} differs after"), &partings));
    }
    [lines, notes].concat().join("\n") + "\n"
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// A line for each of the pages of code that hold most of `addresses`.
fn commonest(label: &str, addresses: &[u64]) -> Vec<String> {
    let mut pages: HashMap<u64, (usize, u64)> = HashMap::new();
    for &address in addresses {
        pages.entry(address / 4096).or_insert((0, address)).0 += 1;
    }
    let mut pages: Vec<(usize, u64)> = pages.into_values().collect();
    pages.sort_by(|a, b| b.cmp(a));
    let line = |&(count, address): &(usize, u64)| {
        format!(
            "  {label} {}: {count} samples near there",
            name_of(address).trim_end()
        )
    };
    pages.iter().take(PLACES_SHOWN).map(line).collect()
}
