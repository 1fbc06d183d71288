//! Which ranks or threads lag, and in which functions.
//!
//! Ranks that wait for each other all take equally long, so it is their work that is compared:
//! their time outside MPI and outside OpenMP's waits.

mod distribution;
mod spread;
mod verdict;

use anyhow::Result;
use hpprof_model::{Activity, FunctionId, Job};
use itertools::Itertools;

use super::options::ViewOptions;
use crate::output::numbers::{counted, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
pub use distribution::{Distribution, Member};
use spread::Spread;

const TEXT_FUNCTIONS: usize = 8;
const TEXT_WAITS: usize = 4;
/// The default report looks for a lag only in a job small enough to read twice at once.
const MOST_RANKS_UNASKED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compared {
    Ranks,
    Threads,
}

/// Picks a spread's least or greatest value, with its member.
type Extreme = fn(&Spread) -> (u64, usize);

enum Subject {
    Total,
    Work,
    Activity(Activity),
    Function(FunctionId),
    /// An OpenMP region with all that it calls, or what is outside every one.
    Region(Option<FunctionId>),
    Wait(FunctionId),
}

pub struct Balance<'a> {
    job: &'a Job,
    options: &'a ViewOptions,
    pub distribution: Distribution<'a>,
    /// What the members are: `rank`, `thread` or `process`.
    pub noun: &'static str,
    /// The mean weight of a sample.
    sample: f64,
    /// The longest time of any member.
    span: f64,
}

pub fn answer(
    job: &Job,
    options: &ViewOptions,
    compared: Compared,
    each: bool,
    answer: &mut Answer,
) -> Result<()> {
    let balance = Balance::of(job, options, compared)?;
    if each {
        answer.gap();
        answer.rows(balance.members());
    } else {
        balance.write(answer);
    }
    if balance.distribution.idle > 0 {
        answer.say(
            Tone::Hint,
            format!(
                "Left out: {} that did no work.",
                counted(balance.distribution.idle, "thread")
            ),
        );
    }
    Ok(())
}

/// The verdict for the default report, if ranks or OpenMP threads lag enough to matter.
pub fn notable_lag(job: &Job, options: &ViewOptions) -> Result<Option<String>> {
    let compared = match super::summary::rank_count(job) {
        2..=MOST_RANKS_UNASKED => Compared::Ranks,
        0 | 1
            if job
                .symbols
                .functions
                .iter()
                .any(|function| function.role.is_openmp()) =>
        {
            Compared::Threads
        }
        _ => return Ok(None),
    };
    Ok(Balance::of(job, options, compared)?.notable_lag())
}

impl<'a> Balance<'a> {
    pub fn of(job: &'a Job, options: &'a ViewOptions, compared: Compared) -> Result<Self> {
        let distribution = Distribution::of(job, options, compared, &[])?;
        let noun = match compared {
            Compared::Threads => "thread",
            Compared::Ranks
                if distribution
                    .members
                    .iter()
                    .any(|member| member.process.rank.is_some()) =>
            {
                "rank"
            }
            Compared::Ranks => "process",
        };
        let span = distribution.spread(|member| member.total()).greatest.0 as f64;
        Ok(Self {
            job,
            options,
            sample: super::summary::sample_weight(job),
            distribution,
            noun,
            span,
        })
    }

    fn write(&self, answer: &mut Answer) {
        let Self {
            options,
            distribution,
            noun,
            ..
        } = self;
        let work = distribution.spread(|member| member.work());
        let mut totals = vec![
            (Subject::Total, distribution.spread(|member| member.total())),
            (Subject::Work, work.clone()),
        ];
        totals.extend(Activity::ALL.map(|activity| {
            (
                Subject::Activity(activity),
                distribution.spread(|member| member.activities[activity as usize]),
            )
        }));
        totals.retain(|(_, spread)| spread.sum > 0);

        let wanted = options.wanted(self.job);
        let ranked = |is_work: bool, subject: fn(FunctionId) -> Subject| {
            let chosen = distribution
                .functions
                .iter()
                .filter(|((function, works), _)| *works == is_work && wanted[function.index()]);
            let sorted = chosen.sorted_by(|(_, a), (_, b)| {
                b.excess().total_cmp(&a.excess()).then(b.sum.cmp(&a.sum))
            });
            let mut rows = sorted
                .map(|((function, _), spread)| (subject(*function), spread.clone()))
                .collect_vec();
            options.cut(&mut rows, self.span, |(_, spread)| spread.greatest.0 as f64);
            if options.is_text && options.limit.is_none() {
                rows.truncate(if is_work { TEXT_FUNCTIONS } else { TEXT_WAITS });
            }
            rows
        };
        let (functions, waits) = (
            ranked(true, Subject::Function),
            ranked(false, Subject::Wait),
        );

        let regions = distribution.regions.iter().filter(|(region, _)| {
            region.map_or(!options.is_filtered(), |region| wanted[region.index()])
        });
        let regions = regions
            .sorted_by(|(_, a), (_, b)| b.excess().total_cmp(&a.excess()))
            .take(if options.is_text {
                TEXT_FUNCTIONS
            } else {
                usize::MAX
            });
        let regions = regions
            .map(|(region, spread)| (Subject::Region(*region), spread.clone()))
            .collect_vec();

        let verdict = self.verdict();
        answer.fact("verdict", &verdict);
        answer.section(verdict);
        if !options.is_text {
            answer.rows(
                self.table(
                    &totals
                        .into_iter()
                        .chain(regions)
                        .chain(functions)
                        .chain(waits)
                        .collect_vec(),
                    "",
                ),
            );
            return;
        }
        totals.retain(|(subject, _)| !matches!(subject, Subject::Work));
        answer.gap();
        answer.rows(self.table(
            &totals,
            &format!("Over {}", counted(distribution.members.len(), noun)),
        ));
        for (rows, heading) in [
            (regions, "Work in OpenMP region"),
            (functions, "Work in function"),
            (waits, "Waiting in"),
        ] {
            if !rows.is_empty() && distribution.members.len() > 1 {
                answer.gap();
                answer.rows(self.table(&rows, heading));
            }
        }
        if distribution.members.len() > 1 {
            answer.say(Tone::Hint, format!("Saving is max less mean; ~ is within sampling noise. --each lists every {noun}."));
        }
    }

    fn label(&self, subject: &Subject) -> String {
        match *subject {
            Subject::Total => "total".to_owned(),
            Subject::Work => "work".to_owned(),
            Subject::Activity(activity) => activity.name().to_owned(),
            Subject::Region(None) => "[serial code]".to_owned(),
            Subject::Function(function)
            | Subject::Wait(function)
            | Subject::Region(Some(function)) => self
                .job
                .symbols
                .function_label(function, self.options.full_names),
        }
    }

    fn table(&self, rows: &[(Subject, Spread)], heading: &str) -> Table {
        let amount = |value: f64| Cell::Amount(value, self.job.measure.unit);
        let kind = |subject: &Subject| match subject {
            Subject::Total | Subject::Work => "total",
            Subject::Activity(_) => "activity",
            Subject::Function(_) => "function",
            Subject::Region(_) => "region",
            Subject::Wait(_) => "wait",
        };
        let saves = |(subject, _): &&(Subject, Spread)| {
            matches!(
                subject,
                Subject::Work | Subject::Function(_) | Subject::Region(_)
            )
        };
        let mut columns = Columns::of(rows)
            .data("name", |(subject, _)| self.label(subject))
            .data("kind", |(subject, _)| kind(subject));
        let extremes: [(&str, &str, Extreme); 2] = [
            ("min", "Min", |spread| spread.least),
            ("max", "Max", |spread| spread.greatest),
        ];
        for (key, heading, extreme) in extremes {
            let member = |row: &(Subject, Spread)| &self.distribution.members[extreme(&row.1).1];
            columns = columns
                .both(key, heading, |(_, spread)| amount(extreme(spread).0 as f64))
                .text(self.noun, |(_, spread)| {
                    self.distribution.short_name(extreme(spread).1)
                })
                .data(&format!("{key}_rank"), |row| {
                    member(row)
                        .process
                        .rank
                        .map(|rank| Cell::Id(rank.number.into()))
                })
                .data(&format!("{key}_pid"), |row| {
                    Cell::Id(member(row).process.pid.into())
                })
                .data(&format!("{key}_thread"), |row| {
                    member(row)
                        .thread
                        .map(|thread| Cell::Id(thread.number.into()))
                });
            if key == "min" {
                columns = columns.both("mean", "Mean", |(_, spread)| amount(spread.mean()));
            }
        }
        columns
            .both("saving", "Saving", |row| {
                Some(row)
                    .filter(saves)
                    .map(|(_, spread)| amount(spread.excess()))
            })
            .data("saving_percent", |row| {
                Some(row)
                    .filter(saves)
                    .map(|(_, spread)| Cell::Percent(percent(spread.excess(), self.span)))
            })
            .data("within_noise", |(_, spread)| {
                Cell::Flag(spread.is_noise(self.sample))
            })
            .text("", |row| {
                Some(row).filter(saves).map(|(_, spread)| {
                    if spread.is_noise(self.sample) {
                        "~"
                    } else {
                        ""
                    }
                })
            })
            .text(heading, |(subject, _)| self.label(subject))
            .finish()
    }

    fn members(&self) -> Table {
        let members = &self.distribution.members;
        let amount = |value: u64| Cell::Amount(value as f64, self.job.measure.unit);
        let mut columns = Columns::of(members)
            .both("rank", "Rank", |member| {
                member.process.rank.map(|rank| Cell::Id(rank.number.into()))
            })
            .data("world", |member| {
                member.process.rank.map(|rank| Cell::Id(rank.world.into()))
            })
            .both("pid", "Pid", |member| Cell::Id(member.process.pid.into()))
            .both("thread", "Thread", |member| {
                member.thread.map(|thread| Cell::Id(thread.number.into()))
            })
            .both("total", "Total", |member| amount(member.total()));
        for activity in Activity::ALL {
            let value = |member: &Member| member.activities[activity as usize];
            columns = columns.data(&activity.key(), |member| amount(value(member)));
            if members.iter().any(|member| value(member) > 0) {
                columns = columns.text(activity.name(), |member| amount(value(member)));
            }
        }
        columns
            .both("host", "Host", |member| member.process.host.as_str())
            .minor()
            .finish()
    }
}
