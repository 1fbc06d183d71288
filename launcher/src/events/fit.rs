//! Chooses the precision of the events as a set. The highest one confines an event to a single
//! counter on recent Intel cores, where several would then take turns on it.

use std::collections::BTreeMap;

use hprun_settings::Counter;
use perf_event_open_sys::bindings as perf;

use super::counter::{Machine, PMU_TYPE_SHIFT};
use super::request::MOST_PRECISE;

/// Lowers the precision until the CPU can count all at once. If none does that, they multiplex.
pub fn fit_together(machine: &Machine, counters: &mut [&mut Counter]) -> Result<(), String> {
    if counters.len() < 2 {
        return Ok(());
    }
    let fits = |precision: &u8| {
        let groups = groups(machine, counters, *precision);
        (groups.values()).all(|group| group.len() < 2 || machine.kernel.can_count_together(group))
    };
    let precision = (0..=MOST_PRECISE).rev().find(fits);
    if precision.is_none() && counters.iter().any(|counter| counter.misses_some_cores) {
        return Err(
            "these events need more counters than the CPU has, and one that only some of its \
             cores count cannot then be estimated; spread them over several runs"
                .to_owned(),
        );
    }
    for counter in counters {
        counter.precise_ip = (counter.precise_ip).min(precision.unwrap_or(MOST_PRECISE - 1));
    }
    Ok(())
}

/// The counters that each kind of core must hold.
fn groups(machine: &Machine, counters: &[&mut Counter], most: u8) -> BTreeMap<u32, Vec<Counter>> {
    let mut groups = BTreeMap::<u32, Vec<Counter>>::new();
    let counters = counters.iter().flat_map(|it| it.on_each_kind_of_core());
    for mut counter in counters {
        let pmu = match counter.perf_type {
            perf::PERF_TYPE_HARDWARE | perf::PERF_TYPE_HW_CACHE => {
                (counter.config >> PMU_TYPE_SHIFT) as u32
            }
            perf::PERF_TYPE_SOFTWARE => continue,
            own if own == perf::PERF_TYPE_RAW || machine.core_of_type(own).is_some() => own,
            _ => continue,
        };
        counter.precise_ip = counter.precise_ip.min(most);
        let pmu = if machine.is_hybrid() { pmu } else { 0 };
        groups.entry(pmu).or_default().push(counter);
    }
    // The kernel's watchdog keeps a counter of cycles, which a trial of the group overlooks.
    if !groups.is_empty() && machine.kernel.setting("nmi_watchdog") == Some(1) {
        for (pmu, group) in groups.iter_mut().filter(|(_, group)| group.len() > 1) {
            group.push(Counter {
                config: u64::from(*pmu) << PMU_TYPE_SHIFT,
                exclude_kernel: true,
                ..Counter::default()
            });
        }
    }
    groups
}
