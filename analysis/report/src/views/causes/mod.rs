//! Causes of waiting: the code that ran while others waited for it.

mod ranks;
mod threads;
mod track;

use anyhow::Result;
use hpprof_model::{Activity, FunctionId, Job, Rank, SourceLine, Unit};

use super::options::ViewOptions;
use super::summary;
use crate::output::numbers::{amount, percent};
use crate::output::{Answer, Cell, Columns, Table, Tone};
pub use ranks::causes as of_ranks;

/// Text leaves out causes below this share of the waiting.
const TEXT_PERCENT: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// The program's own, with its calls into the system's libraries.
    Function(FunctionId),
    /// A rank had no sample, as a timer of CPU time takes none then.
    OffCpu,
    /// A rank ran something that the selection leaves out.
    LeftOut,
    /// No rank was outside MPI.
    Mpi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiters {
    Ranks,
    /// OpenMP's, while their opener is outside every region.
    Workers,
    /// The other threads of an OpenMP region.
    Team,
    /// Those who want an OpenMP lock or critical section.
    Lock,
}

impl Waiters {
    fn name(self) -> &'static str {
        match self {
            Self::Ranks => "ranks",
            Self::Workers => "workers",
            Self::Team => "team",
            Self::Lock => "lock",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub subject: Subject,
    pub waiters: Waiters,
    /// The waiting that it caused, summed over those who waited.
    pub total_ns: f64,
    /// The part of that in waits that were too long to meet it by chance.
    pub sure_ns: f64,
    /// The function and line that caused most; for [`Subject::OffCpu`], those last seen before.
    pub function: Option<FunctionId>,
    pub line: Option<SourceLine>,
    /// What was done there.
    pub activity: Option<Activity>,
    /// The rank that caused most of it, if one did.
    pub rank: Option<Rank>,
}

impl Cause {
    pub fn name(&self, job: &Job, options: &ViewOptions) -> String {
        match self.subject {
            Subject::Function(id) => job.symbols.function_label(id, options.full_names),
            Subject::OffCpu => "[off the CPU]".to_owned(),
            Subject::LeftOut => "[not selected]".to_owned(),
            Subject::Mpi => "[all ranks in MPI]".to_owned(),
        }
    }

    /// `solver.c:12`, or `after solve, solver.c:12` for a cause that is no function.
    pub fn whereabouts(&self, job: &Job) -> Option<String> {
        let line = self.line.map(|line| job.symbols.line_label(line));
        if matches!(self.subject, Subject::Function(_)) {
            return line;
        }
        let function = job.symbols.function_label(self.function?, false);
        let parts = [format!("after {function}")].into_iter().chain(line);
        Some(itertools::join(parts, ", "))
    }

    pub fn is_sure(&self) -> bool {
        2.0 * self.sure_ns >= self.total_ns
    }

    fn doing(&self) -> Option<&'static str> {
        self.activity.map(|activity| match activity {
            Activity::OtherWaiting => "waiting",
            activity => activity.name(),
        })
    }
}

/// Largest first.
pub fn of(job: &Job, options: &ViewOptions) -> Result<Vec<Cause>> {
    let mut causes = ranks::causes(job, options)?;
    causes.extend(threads::causes(job, options)?);
    causes.sort_by(|a, b| (b.total_ns.total_cmp(&a.total_ns)).then(a.subject.cmp(&b.subject)));
    Ok(causes)
}

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) -> Result<()> {
    let mut causes = of(job, options)?;
    let whole_ns: f64 = causes.iter().map(|cause| cause.total_ns).sum();
    let has_ranks = causes.iter().any(|it| it.waiters == Waiters::Ranks);
    let has_threads = causes.iter().any(|it| it.waiters != Waiters::Ranks);
    let wanted = options.wanted(job);
    causes.retain(|cause| match cause.subject {
        Subject::Function(function) => wanted[function.index()],
        _ => !options.is_filtered(),
    });
    let is_brief = options.is_text && options.limit.is_none() && !options.is_filtered();
    let options = &ViewOptions {
        threshold: options.threshold.or(is_brief.then_some(TEXT_PERCENT)),
        ..options.clone()
    };
    let left_out = options.cut(&mut causes, whole_ns, |cause| cause.total_ns);

    answer.section(match whole_ns {
        0.0 => "No cause of waiting is known.".to_owned(),
        _ => format!(
            "Causes of {} of waiting: what ran while others waited",
            amount(whole_ns, Unit::Nanoseconds)
        ),
    });
    answer.rows(table(job, options, &causes, whole_ns));
    options.mention_cut(answer, left_out, "cause");

    let in_mpi = summary::activities(job)[Activity::Mpi as usize] as f64;
    let obstacle = ranks::obstacle(job).filter(|_| in_mpi > 0.0);
    let unexplained = Cell::Amount(obstacle.map_or(0.0, |_| in_mpi), job.measure.unit);
    answer.fact("unexplained", unexplained);
    if let Some(obstacle) = obstacle {
        let in_mpi = amount(in_mpi, job.measure.unit);
        answer.say(
            Tone::Plain,
            format!("The {in_mpi} in MPI is unexplained here: {obstacle}"),
        );
    }
    if has_ranks {
        explain_method(&causes, whole_ns, answer);
    }
    if has_threads {
        answer.say(
            Tone::Hint,
            "Waiting is summed over OpenMP threads: workers wait for serial code, a team for its slower threads, and a lock's waiters for its holder.",
        );
        if job.window.is_some() {
            answer.say(
                Tone::Hint,
                "Waiting inside regions is counted for the whole run, and is left out with --from or --to.",
            );
        }
    }
    Ok(())
}

fn explain_method(causes: &[Cause], whole_ns: f64, answer: &mut Answer) {
    let mut hint = |text: &str| answer.say(Tone::Hint, text);
    hint(
        "Time in MPI is shared among the ranks that were outside MPI at that instant. Samples do not show who sent to whom, so a rank that nobody awaited gets a share too.",
    );
    if causes.iter().any(|cause| !cause.is_sure()) {
        hint(
            "~ marks waits of only a few samples, which can meet any code by chance; --view ranks compares totals, and a higher rate such as -e REALTIME@f2000 resolves them.",
        );
    }
    let is_blocked = |it: &Cause| it.subject == Subject::OffCpu && it.total_ns >= 0.1 * whole_ns;
    if causes.iter().any(is_blocked) {
        hint("To name the call in which a rank is off the CPU, measure with hprun -t -e REALTIME.");
    }
}

fn table(job: &Job, options: &ViewOptions, causes: &[Cause], whole_ns: f64) -> Table {
    let time = |ns: f64| Cell::Amount(ns, Unit::Nanoseconds);
    let has_threads = causes.iter().any(|it| it.waiters != Waiters::Ranks);
    Columns::of(causes)
        .data("name", |cause| cause.name(job, options))
        .both("total", "Waiting", |cause| time(cause.total_ns))
        .both("waiting_percent", "%", |cause| {
            Cell::Percent(percent(cause.total_ns, whole_ns))
        })
        .data("within_noise", |cause| Cell::Flag(!cause.is_sure()))
        .text("", |cause| (!cause.is_sure()).then_some("~"))
        .data("waiters", |cause| cause.waiters.name())
        .text("Waiters", |cause| has_threads.then(|| cause.waiters.name()))
        .both("rank", "Rank", |cause| {
            cause.rank.map(|rank| Cell::Id(rank.number.into()))
        })
        .text("Cause", |cause| cause.name(job, options))
        .data("function", |cause| {
            (cause.function).map(|id| job.symbols.function_label(id, options.full_names))
        })
        .data("file", |cause| {
            cause.line.map(|line| job.symbols[line.file].path.as_str())
        })
        .data("line", |cause| {
            cause.line.map(|line| Cell::Id(line.line.into()))
        })
        .text("Mostly at", |cause| cause.whereabouts(job))
        .both("activity", "Doing", Cause::doing)
        .finish()
}
