//! The jobs as a table: each by itself, or summed by program, library or user.

use hpprof_model::Unit;
use hpprof_report::output::numbers::{counted, date, percent};
use hpprof_report::output::{Answer, Cell, Columns, Table, Tone};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{JobSummary, Jobs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Job,
    Program,
    Library,
    User,
}

/// Adds the first `most_rows` of a table: those that waste most, or of sums the largest.
pub fn answer(jobs: &Jobs, grouping: Grouping, most_rows: usize, answer: &mut Answer) {
    let summaries = &jobs.summaries;
    let users = UserNames::of(summaries);
    let (title, (table, row_count)) = match grouping {
        Grouping::Job => (
            "Jobs, those that waste most first",
            each_job(summaries, &users, most_rows),
        ),
        Grouping::Program => (
            "Programs",
            sums(summaries, "Program", most_rows, |job| &job.program),
        ),
        Grouping::User => (
            "Users",
            sums(summaries, "User", most_rows, |job| users.get(job)),
        ),
        Grouping::Library => (
            "Libraries, by the CPU time in their own code",
            libraries(summaries, most_rows),
        ),
    };
    answer.section(match row_count > most_rows {
        true => format!("{title} ({most_rows} of {row_count})"),
        false => title.to_owned(),
    });
    answer.rows(table);
}

impl Jobs {
    /// `12 jobs, 3.40 core-hours, of which 9% are wasted`
    pub fn headline(&self) -> String {
        let whole = Sum::of("", self.summaries.iter());
        format!(
            "{}, {:.2} core-hours, of which {:.0}% are wasted",
            counted(whole.jobs, "job"),
            whole.core_seconds / 3600.0,
            percent(whole.wasted_seconds, whole.core_seconds)
        )
    }

    /// Opens an answer.
    pub fn write(&self, answer: &mut Answer) {
        let whole = Sum::of("", self.summaries.iter());
        let summary = serde_json::json!({
            "jobs": whole.jobs,
            "core_seconds": seconds(whole.core_seconds),
            "wasted_core_seconds": seconds(whole.wasted_seconds),
        });
        answer.fact("summary", summary);
        answer.fact("skipped", &self.skipped);
        answer.say(Tone::Heading, self.headline());
    }
}

struct UserNames(FxHashMap<u32, String>);

impl UserNames {
    fn of(jobs: &[JobSummary]) -> Self {
        let name = |number: u32| match uzers::get_user_by_uid(number) {
            Some(user) => user.name().to_string_lossy().into_owned(),
            None => number.to_string(),
        };
        let numbers = jobs.iter().map(|job| job.user).unique();
        Self(numbers.map(|number| (number, name(number))).collect())
    }

    fn get(&self, job: &JobSummary) -> &str {
        &self.0[&job.user]
    }
}

fn seconds(seconds: f64) -> Cell {
    Cell::Amount(seconds * 1e9, Unit::Nanoseconds)
}

fn hours(seconds: f64) -> Cell {
    Cell::Decimal(seconds / 3600.0)
}

fn memory(bytes: Option<u64>) -> Option<Cell> {
    bytes.map(|bytes| Cell::Amount(bytes as f64, Unit::Bytes))
}

fn each_job(jobs: &[JobSummary], users: &UserNames, most_rows: usize) -> (Table, usize) {
    let mut rows = jobs.iter().collect_vec();
    rows.sort_by(|a, b| (b.wasted_core_seconds()).total_cmp(&a.wasted_core_seconds()));
    rows.truncate(most_rows);
    let instant = |job: &&JobSummary| {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_nanos(job.started_ns);
        humantime::format_rfc3339_seconds(time).to_string()
    };
    let table = Columns::of(&rows)
        .data("name", |job| job.directory.as_str())
        .both("program", "Program", |job| job.program.as_str())
        .both("user", "User", |job| users.get(job))
        .data("started", instant)
        .text("Started", |job| date(job.started_ns))
        .minor()
        .both("ranks", "Ranks", |job| Cell::Count(job.ranks as u64))
        .data("measured_ranks", |job| {
            Cell::Count(job.measured_ranks as u64)
        })
        .text("Measured", |job| {
            (job.measured_ranks < job.ranks).then_some(Cell::Count(job.measured_ranks as u64))
        })
        .data("hosts", |job| Cell::Count(job.hosts as u64))
        .data("wall_seconds", |job| seconds(job.wall_seconds))
        .data("cpu_seconds", |job| seconds(job.cpu_seconds))
        .data("core_seconds", |job| seconds(job.core_seconds))
        .text("Core-h", |job| hours(job.core_seconds))
        .data("wasted_core_seconds", |job| {
            seconds(job.wasted_core_seconds())
        })
        .text("Wasted", |job| hours(job.wasted_core_seconds()))
        .both("efficiency_percent", "Effic.", |job| {
            job.efficiency_percent.map(Cell::Percent)
        })
        .both("mpi_percent", "MPI", |job| Cell::Percent(job.mpi_percent))
        .both("io_percent", "I/O", |job| Cell::Percent(job.io_percent))
        .both("peak_rss_bytes", "Memory", |job| memory(job.peak_rss_bytes))
        .both("ending", "Ending", |job| job.ending.as_str())
        .text("Directory", |job| job.directory.as_str())
        .data("finding_kind", |job| {
            job.finding.as_ref().map(|it| it.kind.as_str())
        })
        .both("finding", "Top finding", |job| {
            job.finding.as_ref().map(|it| it.text.as_str())
        })
        .prose()
        .data("saving_seconds", |job| {
            job.finding.as_ref().map(|it| seconds(it.saving_seconds))
        });
    (table.finish(), jobs.len())
}

#[derive(Default)]
struct Sum<'j> {
    name: &'j str,
    jobs: usize,
    core_seconds: f64,
    wasted_seconds: f64,
    /// Of the jobs that have an efficiency: their core time, and the useful part of it.
    parallel_seconds: f64,
    useful_seconds: f64,
    mpi_seconds: f64,
    io_seconds: f64,
    peak_rss_bytes: Option<u64>,
}

impl<'j> Sum<'j> {
    fn of(name: &'j str, jobs: impl Iterator<Item = &'j JobSummary>) -> Self {
        let mut sum = Self {
            name,
            ..Self::default()
        };
        for job in jobs {
            let part = |percent: f64| job.core_seconds * percent / 100.0;
            sum.jobs += 1;
            sum.core_seconds += job.core_seconds;
            sum.wasted_seconds += job.wasted_core_seconds();
            sum.parallel_seconds += job.efficiency_percent.map_or(0.0, |_| job.core_seconds);
            sum.useful_seconds += job.efficiency_percent.map_or(0.0, part);
            sum.mpi_seconds += part(job.mpi_percent);
            sum.io_seconds += part(job.io_percent);
            sum.peak_rss_bytes = sum.peak_rss_bytes.max(job.peak_rss_bytes);
        }
        sum
    }
}

/// The columns that every sum starts with, for the largest `most_rows`.
fn largest<'r, 'j>(
    rows: &'r mut [Sum<'j>],
    heading: &str,
    most_rows: usize,
) -> Columns<'r, Sum<'j>> {
    rows.sort_by(|a, b| (b.core_seconds.total_cmp(&a.core_seconds)).then(a.name.cmp(b.name)));
    let whole: f64 = rows.iter().map(|row| row.core_seconds).sum();
    Columns::of(&rows[..most_rows.min(rows.len())])
        .both("name", heading, |row| row.name)
        .both("jobs", "Jobs", |row| Cell::Count(row.jobs as u64))
        .data("core_seconds", |row| seconds(row.core_seconds))
        .text("Core-h", |row| hours(row.core_seconds))
        .both("core_percent", "%", move |row| {
            Cell::Percent(percent(row.core_seconds, whole))
        })
}

fn sums<'j>(
    jobs: &'j [JobSummary],
    heading: &str,
    most_rows: usize,
    name: impl Fn(&'j JobSummary) -> &'j str,
) -> (Table, usize) {
    let groups = jobs.iter().into_group_map_by(|job| name(job)).into_iter();
    let mut rows = (groups.map(|(name, jobs)| Sum::of(name, jobs.into_iter()))).collect_vec();
    let count = rows.len();
    let share = |part, whole| (whole > 0.0).then(|| Cell::Percent(percent(part, whole)));
    let table = largest(&mut rows, heading, most_rows)
        .data("wasted_core_seconds", |row| seconds(row.wasted_seconds))
        .text("Wasted", |row| hours(row.wasted_seconds))
        .both("efficiency_percent", "Effic.", |row| {
            share(row.useful_seconds, row.parallel_seconds)
        })
        .both("mpi_percent", "MPI", |row| {
            share(row.mpi_seconds, row.core_seconds)
        })
        .both("io_percent", "I/O", |row| {
            share(row.io_seconds, row.core_seconds)
        })
        .both("peak_rss_bytes", "Memory", |row| memory(row.peak_rss_bytes));
    (table.finish(), count)
}

fn libraries(jobs: &[JobSummary], most_rows: usize) -> (Table, usize) {
    let mut sums: FxHashMap<&str, Sum> = FxHashMap::default();
    for (name, seconds) in jobs.iter().flat_map(|job| &job.libraries) {
        let sum = sums.entry(name).or_default();
        (sum.name, sum.jobs) = (name, sum.jobs + 1);
        sum.core_seconds += seconds;
    }
    let mut rows = sums.into_values().collect_vec();
    let count = rows.len();
    (largest(&mut rows, "Library", most_rows).finish(), count)
}
