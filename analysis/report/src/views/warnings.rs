//! Reasons not to take a profile's figures at face value.

use hprun_profile::MetricFlags;
use itertools::Itertools;
use serde::Serialize;

use super::summary;
use crate::output::numbers::{count, counted, duration, percent};
use hpprof_model::{
    Found, Job, Marker, ModuleKind, Place, Process, Quantity, Role, State, rank_ranges,
};

/// Two standard deviations of a share are at most this with 400 samples.
const TOLERABLE_POINTS: f64 = 5.0;
/// A flaw that touches less of the profile is left to `hpprof info`.
const NOTABLE_PERCENT: f64 = 0.5;
/// Unnamed functions are mentioned once they have this much of the program's own time.
const UNNAMED_PERCENT: f64 = 20.0;
/// Or this much of all time, where we can say what would name them.
const NAMEABLE_PERCENT: f64 = 5.0;
/// By the name of a runtime's module, what makes it tell the names of the code that it generates.
const JIT_SWITCHES: [(&str, &str); 3] = [
    (
        "julia",
        "run Julia with ENABLE_JITPROFILING=1 in the environment",
    ),
    (
        "jvm",
        "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer, and let it exit",
    ),
    ("node", "run node with --perf-basic-prof"),
];
/// A run this long that is on a CPU for less than this share has spent its time elsewhere.
const LONG_RUN_NS: u64 = 1_000_000_000;
const BUSY_PERCENT: f64 = 50.0;
const MOST_LISTED: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub kind: &'static str,
    pub text: String,
}

struct Warnings<'a> {
    job: &'a Job,
    found: Vec<Warning>,
}

pub fn of(job: &Job) -> Vec<Warning> {
    let mut warnings = Warnings {
        job,
        found: Vec::new(),
    };
    warnings.files();
    warnings.ranks();
    warnings.endings();
    warnings.events();
    warnings.notes();
    warnings.samples();
    warnings.off_cpu();
    warnings.modules();
    warnings.found
}

/// `ranks 0-3`, `pid 4242` or `12 processes`.
pub fn who(processes: &[&Process]) -> String {
    let ranks = processes.iter().map(|process| {
        process
            .rank
            .filter(|rank| rank.world == 0 && !process.is_helper)
    });
    match (processes, ranks.collect::<Option<Vec<_>>>()) {
        ([only], _) => only.label(),
        (_, Some(ranks)) => format!(
            "ranks {}",
            rank_ranges(ranks.iter().map(|rank| rank.number), 8)
        ),
        _ => counted(processes.len(), "process"),
    }
}

/// Whether most samples were. A script that starts a static program has few of its own.
pub fn is_sampled_from_outside(job: &Job) -> bool {
    let most_sampled = job.processes.iter().max_by_key(|it| it.samples());
    most_sampled.is_some_and(|it| it.is_sampled_from_outside)
}

impl Warnings<'_> {
    fn add(&mut self, kind: &'static str, text: String) {
        self.found.push(Warning { kind, text });
    }

    fn processes(&self, test: impl Fn(&Process) -> bool) -> Option<String> {
        let matching = self
            .job
            .processes
            .iter()
            .filter(|process| test(process))
            .collect_vec();
        (!matching.is_empty()).then(|| who(&matching))
    }

    fn files(&mut self) {
        let job = self.job;
        if !job.other_jobs.is_empty() {
            let options = job
                .other_jobs
                .iter()
                .take(MOST_LISTED)
                .map(|other| format!("--job {}", other.number))
                .join(" or ");
            self.add(
                "other_jobs",
                format!(
                    "The directory holds {} jobs and this is only one; read another with {options}.",
                    job.other_jobs.len() + 1
                ),
            );
        }
        if !job.programs.is_empty() {
            let count = job.programs.len();
            self.add(
                "several_programs",
                format!(
                    "These figures add up {count} programs or launches; --program N chooses one."
                ),
            );
        }
        if let Some(first) = job.unread.first() {
            self.add(
                "unread_files",
                format!(
                    "{} could not be read, such as {}.",
                    counted(job.unread.len(), "file"),
                    first.file
                ),
            );
        }
        if let Some(who) = self.processes(|process| process.damage.is_some()) {
            self.add(
                "damaged_files",
                format!(
                    "The profile of {who} is damaged or cut short; only what is whole is counted."
                ),
            );
        }
    }

    fn ranks(&mut self) {
        for world in &self.job.worlds {
            let within = if world.number > 0 {
                format!(" in spawn {}", world.number)
            } else {
                String::new()
            };
            let of_size = world
                .size
                .map(|size| format!(" of {}", count(size.into())))
                .unwrap_or_default();
            if !world.missing.is_empty() {
                let (ranks, are) = if world.missing.len() == 1 {
                    ("Rank", "is")
                } else {
                    ("Ranks", "are")
                };
                self.add(
                    "missing_ranks",
                    format!(
                        "{ranks} {}{of_size}{within} {are} missing.",
                        rank_ranges(world.missing.iter().copied(), 12)
                    ),
                );
            }
            if world.is_subset && world.size != Some(world.present.len() as u32) {
                let ranks = rank_ranges(world.present.iter().copied(), 8);
                self.add(
                    "some_ranks",
                    format!("As asked, hprun measured only some ranks{within}: those numbered {ranks}{of_size}."),
                );
            }
        }
    }

    fn endings(&mut self) {
        if let Some(who) = self.processes(|it| it.state == State::Running && !it.is_detached) {
            self.add(
                "running",
                format!("Still running: {who}. These are the figures so far."),
            );
        }
        if let Some(who) = self.processes(|it| it.state == State::Unknown && !it.is_detached) {
            self.add(
                "no_end",
                format!("No end is recorded for {who}: still running elsewhere, or killed."),
            );
        }
        if let Some(who) =
            self.processes(|process| process.state == State::Dead && !process.is_helper)
        {
            let is_whole = !self.job.processes.iter().any(Process::is_cut_short);
            let kept = if is_whole {
                " Every sample until then is here."
            } else {
                ""
            };
            self.add("killed", format!("Killed or crashed: {who}.{kept}"));
        }
        let awaiting = (self.job.processes.iter())
            .filter(|process| process.is_cut_short() && process.write_interval_ms.is_some())
            .collect_vec();
        if let Some(ms) = awaiting.iter().filter_map(|it| it.write_interval_ms).max() {
            let (who, seconds) = (who(&awaiting), f64::from(ms) / 1e3);
            self.add("cut_short", format!("The profile of {who} is cut short at its last copy: up to {seconds} s may be missing, or more if writing failed."));
        }
    }

    fn events(&mut self) {
        for metric in self.job.metrics.iter().unique_by(|metric| &metric.name) {
            let name = &metric.name;
            // A counter that serves for a preset is what was asked for. Only a timer stands in.
            if let Some(requested) = &metric.requested
                && metric.quantity != Quantity::Events
            {
                self.add("substituted_event", format!("{requested} could not be counted on that machine; {name} was measured in its place."));
            }
            if metric.flags.contains(MetricFlags::MULTIPLEXED) {
                self.add("multiplexed", format!("{name} was multiplexed with other events, so its counts are scaled estimates."));
            }
            if metric.flags.contains(MetricFlags::THROTTLED) {
                self.add("throttled", format!("The kernel throttled {name}, so it has fewer samples than asked for; lower its rate."));
            }
            if metric.flags.contains(MetricFlags::PERIOD_CHANGED) {
                self.add("period_changed", format!("The kernel varied the period of {name}; each sample counts for its real period."));
            }
        }
    }

    fn notes(&mut self) {
        let job = self.job;
        let warnings = job.processes.iter().flat_map(|process| {
            process
                .notes
                .iter()
                .filter(|note| note.is_warning)
                .map(move |note| (&note.text, process))
        });
        let groups = warnings
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(text, processes)| (std::cmp::Reverse(processes.len()), *text));
        for (text, mut processes) in groups.take(MOST_LISTED) {
            processes.dedup_by_key(|process| process.slot);
            let is_everyone = processes.len() == job.processes.len();
            self.add(
                "note",
                if is_everyone {
                    text.clone()
                } else {
                    format!("{}: {text}", who(&processes))
                },
            );
        }
        if let Some(who) = self.processes(|process| {
            process.state == State::Unmeasured && !process.notes.iter().any(|note| note.is_warning)
        }) {
            self.add("not_measured", format!("Not measured to the end: {who} ran a program that did not load hprun's runtime."));
        }
    }

    fn samples(&mut self) {
        let job = self.job;
        let threads = || job.processes.iter().flat_map(|process| &process.threads);
        let lost = threads()
            .map(|thread| thread.lost)
            .chain(job.processes.iter().map(|process| process.lost_samples))
            .sum::<u64>();
        if lost > 0 {
            self.add(
                "lost_samples",
                format!(
                    "{} could not be stored, and their time is missing.",
                    counted(lost, "sample")
                ),
            );
        }
        let samples: u64 = job.totals.samples.iter().sum();
        // Waits are timed, so only the rest of the whole is uncertain.
        let [whole, waited] = [None, Some(Quantity::OffCpuTime)].map(|only| {
            let metrics = job.measure.metrics.iter().filter(|metric| {
                only.is_none_or(|only| job.metrics[metric.index()].quantity == only)
            });
            metrics
                .flat_map(|metric| &job.totals.columns[metric.index()])
                .sum::<u64>() as f64
        });
        let points = percent(whole - waited, whole) / (samples as f64).sqrt();
        if samples > 0 && points > TOLERABLE_POINTS {
            self.add("few_samples", format!("Few samples: shares may be off by {points:.0} points. Run longer, or raise the rate."));
        }
        let (counts, values) = (
            job.tree.inclusive(job.totals.samples.clone()),
            job.tree.inclusive(job.values()),
        );
        let share = |values: &[u64], test: fn(Marker) -> bool| {
            let marked = job.tree.iter().filter(
                |&(node, _)| matches!(job.site(node).place, Place::Marker(marker) if test(marker)),
            );
            percent(
                marked.map(|(node, _)| values[node.index()] as f64).sum(),
                values[0] as f64,
            )
        };
        if let share @ NOTABLE_PERCENT.. = share(&counts, |marker| marker.break_reason().is_some())
        {
            self.add("partial_stacks", format!("{share:.1}% of stacks are partial, so callers' totals are low; hpprof info says why."));
        }
        if let share @ NOTABLE_PERCENT.. = share(&values, |marker| marker == Marker::Unsampled) {
            let why = match is_sampled_from_outside(job) {
                true => {
                    "threads before they were found, and samples that hprun could not collect in time"
                }
                false => {
                    "threads that ended between samples, blocked our signal, or could not be sampled"
                }
            };
            self.add("unsampled", format!("{share:.1}% is [unsampled]: {why}."));
        }
        if let share @ NOTABLE_PERCENT.. =
            share(&values, |marker| marker == Marker::UnmeasuredChildren)
        {
            let time = duration((share / 100.0 * values[0] as f64) as u64);
            self.add("unmeasured_children", format!("{share:.1}% is [unmeasured children]: the kernel counted {time} of CPU time for child processes that no profile has."));
        }
    }

    /// Samples of CPU time say little about a job that mostly waits.
    fn off_cpu(&mut self) {
        let job = self.job;
        let threads = job.processes.iter().flat_map(|process| &process.threads);
        let (cpu_ns, wall_ns) = (
            threads.map(|thread| thread.cpu_ns).sum::<u64>(),
            summary::wall_ns(job),
        );
        let share = percent(
            cpu_ns as f64,
            wall_ns as f64 * summary::rank_count(job).max(1) as f64,
        );
        let sees_waits = job
            .metrics
            .iter()
            .any(|metric| metric.quantity == Quantity::OffCpuTime);
        if cpu_ns > 0
            && wall_ns >= LONG_RUN_NS
            && share < BUSY_PERCENT
            && !sees_waits
            && job.narrowed_by.is_empty()
        {
            self.add("off_cpu", format!("On a CPU for only {share:.0}% of the wall time; hprun -e REALTIME shows the rest."));
        }
    }

    fn modules(&mut self) {
        let (job, values) = (self.job, self.job.values());
        let mut is_used = vec![false; job.symbols.modules.len()];
        let mut unnamed = vec![0; job.symbols.modules.len()];
        let mut own = unnamed.clone();
        let inclusive = job.tree.inclusive(values.clone());
        let mut in_program = 0;
        for (node, _) in job.tree.iter() {
            let (Place::Code { module, .. }, function) =
                (job.site(node).place, job.function_at(node))
            else {
                continue;
            };
            is_used[module.index()] |= inclusive[node.index()] > 0;
            own[module.index()] += values[node.index()];
            if function.role == Role::Program {
                in_program += values[node.index()];
                unnamed[module.index()] += if function.is_unnamed() {
                    values[node.index()]
                } else {
                    0
                };
            }
        }
        let names = |test: &dyn Fn(usize, Found) -> bool| {
            let modules = job
                .symbols
                .modules
                .iter()
                .enumerate()
                .filter(|(index, module)| {
                    is_used[*index]
                        && module.key.kind == ModuleKind::Elf
                        && module.key.path.is_absolute()
                        && test(*index, module.found)
                });
            let names = modules
                .map(|(_, module)| module.key.name())
                .unique()
                .collect_vec();
            let more = if names.len() > MOST_LISTED {
                format!(" and {} more", names.len() - MOST_LISTED)
            } else {
                String::new()
            };
            (!names.is_empty()).then(|| names.iter().take(MOST_LISTED).join(", ") + &more)
        };
        let has_no_names = |module: &hpprof_model::Module| {
            module.key.kind == ModuleKind::Generated && module.found == Found::Missing
        };
        let nameless = job.tree.iter().filter(|&(node, _)| {
            matches!(job.site(node).place, Place::Code { module, .. } if has_no_names(&job.symbols[module]))
        });
        let nameless = nameless.map(|(node, _)| values[node.index()] as f64).sum();
        let modules = || job.symbols.modules.iter().map(|module| module.key.name());
        let switch = JIT_SWITCHES.iter().find(|(runtime, _)| {
            modules().any(|name| {
                name.trim_start_matches("lib").split(['.', '-']).next() == Some(runtime)
            })
        });
        let share = percent(nameless, inclusive[0] as f64);
        if share >= switch.map_or(UNNAMED_PERCENT, |_| NAMEABLE_PERCENT) {
            let advice =
                switch.map_or("have its compiler write a perf map or a jitdump", |it| it.1);
            self.add(
                "unnamed_generated_code",
                format!("{share:.0}% is generated code with no names; {advice}."),
            );
        }
        if let Some(names) = names(&|_, found| found == Found::Changed) {
            self.add("changed_binary", format!("{names} changed since the run, so functions have no names; give the old build's directory with --search-path."));
        }
        let obstacle = |index: usize| job.symbols.modules[index].obstacle.as_ref();
        for (is_hindered, verb) in [(false, "found"), (true, "read")] {
            if let Some(names) = names(&|index, found| {
                found == Found::Missing && obstacle(index).is_some() == is_hindered
            }) {
                self.add("missing_binary", format!("{names} cannot be {verb}, so functions have no names; give the directory with --search-path."));
            }
        }
        let matters = |index: usize, found| {
            matches!(found, Found::Missing | Found::Changed)
                || percent(own[index] as f64, inclusive[0] as f64) >= NAMEABLE_PERCENT
        };
        for reason in (0..own.len()).filter_map(obstacle).unique() {
            if let Some(names) =
                names(&|index, found| obstacle(index) == Some(reason) && matters(index, found))
            {
                self.add(
                    "unread_symbols",
                    format!("Names or lines are missing for {names}: {reason}."),
                );
            }
        }
        if let Some(names) = names(&|index, found| {
            found == Found::Names
                && percent(unnamed[index] as f64, in_program as f64) >= UNNAMED_PERCENT
        }) {
            self.add("stripped", format!("{names} is stripped: install its debug file for names, or give it with --search-path."));
        }
    }
}
