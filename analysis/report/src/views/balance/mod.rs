//! Which ranks or threads lag, and in which functions.
//!
//! Ranks that wait for each other all take equally long, so it is their work that is compared:
//! their time outside MPI and outside OpenMP's waits.

mod distribution;
mod spread;
mod verdict;

use anyhow::Result;
use hpprof_model::{Activity, FunctionId, Job, Unit};
use itertools::Itertools;

use super::options::ViewOptions;
use crate::diagnosis::cpu_list;
use crate::output::numbers::{counted, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
pub use distribution::{Distribution, Member, authors, outermost_regions};
use spread::{Spread, Uneven};

const TEXT_FUNCTIONS: usize = 8;
const TEXT_WAITS: usize = 4;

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
        balance.write(answer)?;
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
        let span = distribution.spread(|member| member.wall_total).greatest.0 as f64;
        Ok(Self {
            job,
            options,
            sample: super::summary::sample_weight(job),
            distribution,
            noun,
            span,
        })
    }

    fn write(&self, answer: &mut Answer) -> Result<()> {
        let Self {
            options,
            distribution,
            noun,
            ..
        } = self;
        let uneven = |value: &dyn Fn(&Member) -> u64, wall: &dyn Fn(&Member) -> u64| Uneven {
            total: distribution.spread(value),
            wall: distribution.spread(wall),
        };
        let mut totals = vec![
            (
                Subject::Total,
                uneven(&|it| it.total(), &|it| it.wall_total),
            ),
            (Subject::Work, uneven(&|it| it.work(), &|it| it.wall_work)),
        ];
        totals.extend(Activity::ALL.map(|activity| {
            let value = |member: &Member| member.activities[activity as usize];
            (Subject::Activity(activity), uneven(&value, &value))
        }));
        totals.retain(|(_, spread)| spread.total.sum > 0);

        let wanted = options.wanted(self.job);
        let ranked = |is_work: bool, subject: fn(FunctionId) -> Subject| {
            let chosen = distribution
                .functions
                .iter()
                .filter(|((function, works), _)| *works == is_work && wanted[function.index()]);
            let sorted = chosen.sorted_by(|(_, a), (_, b)| {
                (b.wall.excess().total_cmp(&a.wall.excess())).then(b.total.sum.cmp(&a.total.sum))
            });
            let mut rows = sorted
                .map(|((function, _), spread)| (subject(*function), spread.clone()))
                .collect_vec();
            options.cut(&mut rows, self.span, |(_, spread)| {
                spread.wall.greatest.0 as f64
            });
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
            .sorted_by(|(_, a), (_, b)| b.wall.excess().total_cmp(&a.wall.excess()))
            .take(if options.is_text {
                TEXT_FUNCTIONS
            } else {
                usize::MAX
            });
        let regions = regions
            .map(|(region, spread)| (Subject::Region(*region), spread.clone()))
            .collect_vec();

        let verdict = self.verdict()?;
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
            return Ok(());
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
            answer.say(Tone::Hint, format!("Saving is max less mean, in wall time; ~ is within sampling noise. --each lists every {noun}."));
        }
        Ok(())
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

    fn table(&self, rows: &[(Subject, Uneven)], heading: &str) -> Table {
        let amount = |value: f64| Cell::Amount(value, self.job.measure.unit);
        let kind = |subject: &Subject| match subject {
            Subject::Total | Subject::Work => "total",
            Subject::Activity(_) => "activity",
            Subject::Function(_) => "function",
            Subject::Region(_) => "region",
            Subject::Wait(_) => "wait",
        };
        let saves = |(subject, _): &&(Subject, Uneven)| {
            matches!(
                subject,
                Subject::Work | Subject::Function(_) | Subject::Region(_)
            )
        };
        let is_noise = |(subject, spread): &(Subject, Uneven)| match subject {
            Subject::Work => !self.work_excess().is_real(),
            _ => spread.wall.is_noise(self.sample),
        };
        let mut columns = Columns::of(rows)
            .data("name", |(subject, _)| self.label(subject))
            .data("kind", |(subject, _)| kind(subject));
        let extremes: [(&str, &str, Extreme); 2] = [
            ("min", "Min", |spread| spread.least),
            ("max", "Max", |spread| spread.greatest),
        ];
        for (key, heading, extreme) in extremes {
            let member =
                |row: &(Subject, Uneven)| &self.distribution.members[extreme(&row.1.total).1];
            columns = columns
                .both(key, heading, |(_, spread)| {
                    amount(extreme(&spread.total).0 as f64)
                })
                .text(self.noun, |(_, spread)| {
                    self.distribution.short_name(extreme(&spread.total).1)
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
                columns = columns.both("mean", "Mean", |(_, spread)| amount(spread.total.mean()));
            }
        }
        columns
            .both("saving", "Saving", |row| {
                Some(row)
                    .filter(saves)
                    .map(|(_, spread)| amount(spread.wall.excess()))
            })
            .data("saving_percent", |row| {
                Some(row)
                    .filter(saves)
                    .map(|(_, spread)| Cell::Percent(percent(spread.wall.excess(), self.span)))
            })
            .data("within_noise", |row| Cell::Flag(is_noise(row)))
            .text("", |row| {
                let mark = |row| if is_noise(row) { "~" } else { "" };
                Some(row).filter(saves).map(mark)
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
            .both("run_queue", "Run queue", |member| {
                let queues = member
                    .threads()
                    .filter_map(|it| it.queued_ns(member.process));
                let sum = queues.reduce(|a, b| a + b);
                sum.map(|ns| Cell::Amount(ns as f64, Unit::Nanoseconds))
            })
            .both("peak_rss_bytes", "Peak memory", |member| {
                let bytes = Some(member.process.peak_rss_bytes);
                let bytes = bytes.filter(|bytes| *bytes > 0 && member.thread.is_none());
                bytes.map(|bytes| Cell::Amount(bytes as f64, Unit::Bytes))
            })
            .both("cpus", "CPUs", |member| cpu_list(member.threads()))
            .both("host", "Host", |member| member.process.host.as_str())
            .minor()
            .finish()
    }
}
