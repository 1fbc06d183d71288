//! The view's conclusion, in a sentence or two.

use anyhow::Result;
use itertools::Itertools;

use super::{Balance, Subject, Uneven};
use crate::diagnosis::{Diagnosis, Estimate, Excess, LEAST_PART};
use crate::output::numbers::{amount, percent};

impl Balance<'_> {
    pub fn verdict(&self) -> Result<String> {
        let Self {
            distribution, noun, ..
        } = self;
        if let Some(who) = self.cut_short() {
            return Ok(format!(
                "No verdict on load imbalance, since the profile of {who} is cut short. Compare the others with --ranks."
            ));
        }
        if distribution.members.len() < 2 {
            let other = if *noun == "thread" {
                ""
            } else {
                "; --view threads compares its threads"
            };
            return Ok(format!("There is only one {noun}{other}."));
        }
        let work = self.work_excess();
        let saving = |value: f64| {
            let share = percent(value, self.span);
            format!(
                "{}, or {share:.0}% of the time",
                amount(value, self.job.measure.unit)
            )
        };
        // Lags in different parts may cancel in the sum, and still each cost time.
        let hidden = self.worst_part(None).filter(|(_, part)| {
            !part.wall.is_noise(self.sample)
                && part.wall.excess() >= (LEAST_PART * self.span).max(2.0 * work.value)
        });
        if let Some((subject, Uneven { wall, .. })) = &hidden {
            return Ok(format!(
                "In {}, {} does {:.0}% more work than the mean. If the others wait for it there, balancing would save {}.",
                self.label(subject),
                distribution.name(wall.greatest.1),
                percent(wall.excess(), wall.mean()),
                saving(wall.excess())
            ));
        }
        let (slowest, more) = (distribution.name(work.holder), work.percent());
        let is_small = work.value + work.margin < LEAST_PART * self.span;
        if work.is_real() && !is_small {
            let cause = self.worst_part(Some(work.holder));
            let cause = cause.filter(|(_, part)| 2.0 * part.wall.excess() > work.value);
            let cause = cause.map(|(subject, _)| format!(", mostly in {}", self.label(&subject)));
            let mut verdict = format!(
                "{slowest} lags: it does {more:.0}% more work than the mean{}. Balancing would save {}.",
                cause.unwrap_or_default(),
                saving(work.value)
            );
            verdict[..1].make_ascii_uppercase();
            return Ok(verdict);
        }
        let margin = percent(work.margin, work.mean);
        let most =
            format!("{slowest} does most, {more:.1}% over the mean (±{margin:.1} by sampling)");
        // Equal totals say nothing of a load that moves.
        let mut findings = Diagnosis::quick(self.job)?.findings.into_iter();
        let waiting = findings.find(|it| ["unexplained_waiting", "blocked"].contains(&it.kind));
        Ok(match waiting {
            Some(waiting) => format!(
                "Uneven totals do not explain the {} that is lost: {most}. {}",
                waiting.saving(),
                waiting.text
            ),
            None if is_small => format!("Work is balanced: {most}."),
            None => format!(
                "Cannot tell whether the work is even: {most}. Run longer, or raise the rate."
            ),
        })
    }

    pub(super) fn work_excess(&self) -> Excess {
        let members = self.distribution.members.iter();
        let work = members
            .map(|it| Estimate::of_part(it.wall_work as f64, it.wall_total as f64, self.sample));
        Excess::of(&work.collect_vec(), self.distribution.members.len())
    }

    /// A rank whose last samples are missing would seem to have done less.
    fn cut_short(&self) -> Option<String> {
        let processes = self.job.processes.iter().filter(|it| it.is_cut_short());
        let processes: Vec<_> = processes.collect();
        (!processes.is_empty()).then(|| crate::views::warnings::who(&processes))
    }

    /// The function or region with the largest saving; if a member is given, of those where it is slowest.
    fn worst_part(&self, member: Option<usize>) -> Option<(Subject, &Uneven)> {
        let regions = self
            .distribution
            .regions
            .iter()
            .map(|(region, spread)| (Subject::Region(*region), spread));
        let functions = self
            .distribution
            .functions
            .iter()
            .filter(|((_, is_work), _)| *is_work);
        let parts = regions
            .chain(functions.map(|((function, _), spread)| (Subject::Function(*function), spread)));
        let parts =
            parts.filter(|(_, part)| member.is_none_or(|member| part.wall.greatest.1 == member));
        parts.max_by(|(_, a), (_, b)| a.wall.excess().total_cmp(&b.wall.excess()))
    }
}
