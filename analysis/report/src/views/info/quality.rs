//! What measuring cost, and where stacks broke.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hpprof_model::{FunctionId, Job, Place, Thread};
use itertools::Itertools;
use serde::Serialize;

use crate::output::numbers::{count, counted, duration, percent};
use crate::output::{Cell, Columns, Table};
use crate::views::warnings::is_sampled_from_outside;

fn sum(job: &Job, value: fn(&Thread) -> u64) -> u64 {
    job.processes
        .iter()
        .flat_map(|process| &process.threads)
        .map(value)
        .fold(0, u64::saturating_add)
}

/// The time inside our signal handler. The kernel's time to deliver the signal is not in it.
#[derive(Serialize)]
pub struct Handler {
    signals: u64,
    total_ns: u64,
    longest_ns: u64,
    percent_of_cpu: f64,
    skipped_samples: u64,
    #[serde(skip)]
    is_from_outside: bool,
}

impl Handler {
    pub fn of(job: &Job) -> Self {
        let total_ns = sum(job, |thread| thread.handler_ns);
        let threads = job.processes.iter().flat_map(|process| &process.threads);
        Self {
            signals: sum(job, |thread| thread.signals),
            total_ns,
            longest_ns: threads
                .map(|thread| thread.longest_handler_ns)
                .max()
                .unwrap_or(0),
            percent_of_cpu: percent(total_ns as f64, sum(job, |thread| thread.cpu_ns) as f64),
            skipped_samples: sum(job, |thread| thread.skipped),
            is_from_outside: is_sampled_from_outside(job),
        }
    }

    pub fn describe(&self) -> String {
        let Some(mean_ns) = self.total_ns.checked_div(self.signals) else {
            return match self.is_from_outside {
                true => "Samples were taken from outside, with no signals.".to_owned(),
                false => "The handler never ran.".to_owned(),
            };
        };
        let skipped = match self.skipped_samples {
            0 => String::new(),
            skipped => format!(
                " To bound that, it passed over {}; the slow stacks carry their weight.",
                counted(skipped, "sample")
            ),
        };
        format!(
            "The handler took {} ({:.3}% of CPU time): {} for each of {}, and at most {}.{skipped}",
            duration(self.total_ns),
            self.percent_of_cpu,
            duration(mean_ns),
            counted(self.signals, "signal"),
            duration(self.longest_ns),
        )
    }
}

pub struct Breaks {
    samples: u64,
    partial: u64,
    guessed: u64,
    /// The outermost function that a walk reached, why it got no further, and how often.
    places: Vec<((FunctionId, &'static str), u64)>,
}

impl Breaks {
    pub fn of(job: &Job) -> Self {
        let samples = job.tree.inclusive(job.totals.samples.clone());
        let mut places: BTreeMap<_, u64> = BTreeMap::new();
        for (id, node) in job.tree.iter().filter(|(id, _)| samples[id.index()] > 0) {
            if let Place::Marker(marker) = job.site(node.parent).place
                && let Some(reason) = marker.break_reason()
            {
                *places
                    .entry((job.site(id).outermost().function, reason))
                    .or_default() += samples[id.index()];
            }
        }
        Self {
            samples: sum(job, |thread| thread.samples),
            partial: sum(job, |thread| thread.partial),
            guessed: sum(job, |thread| thread.guessed),
            places: places
                .into_iter()
                .sorted_by_key(|&(_, samples)| Reverse(samples))
                .collect(),
        }
    }

    pub fn describe(&self) -> String {
        let guessed = match self.guessed {
            0 => String::new(),
            guessed => format!(
                " {} passed a frame by its frame pointer alone.",
                counted(guessed, "stack")
            ),
        };
        match self.partial {
            0 => format!(
                "None of {} is partial.{guessed}",
                counted(self.samples, "stack")
            ),
            partial => {
                let share = percent(partial as f64, self.samples as f64);
                format!(
                    "{} of {} ({share:.2}%) did not reach their thread's first frame.{guessed}",
                    count(partial),
                    counted(self.samples, "stack")
                )
            }
        }
    }

    pub fn table(&self, job: &Job, most: usize) -> Table {
        Columns::of(&self.places[..self.places.len().min(most)])
            .both("samples", "Stacks", |(_, samples)| Cell::Count(*samples))
            .both("function", "Broke in", |((function, _), _)| {
                job.symbols.function_label(*function, false)
            })
            .both("reason", "Reason", |((_, reason), _)| *reason)
            .both("module", "Module", |((function, _), _)| {
                job.symbols.module_name(*function)
            })
            .minor()
            .finish()
    }
}
