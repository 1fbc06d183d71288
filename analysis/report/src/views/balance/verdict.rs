//! The view's finding, in a sentence or two.

use super::spread::Spread;
use super::{Balance, Member, Subject};
use crate::output::numbers::{amount, percent};

/// A saving of this share is worth a line of the default report.
const NOTABLE_PERCENT: f64 = 5.0;

impl Balance<'_> {
    /// The verdict, if somebody lags enough to matter.
    pub fn notable_lag(&self) -> Option<String> {
        if self.cut_short().is_some() {
            return None;
        }
        let in_a_part = self
            .worst_part(None)
            .is_some_and(|(_, part)| self.is_notable(part));
        (in_a_part || self.is_notable(&self.distribution.spread(Member::work)))
            .then(|| self.verdict())
    }

    pub fn verdict(&self) -> String {
        let Self {
            distribution, noun, ..
        } = self;
        if let Some(who) = self.cut_short() {
            return format!(
                "No verdict on load imbalance, since the profile of {who} is cut short. Compare the others with --ranks."
            );
        }
        if distribution.members.len() < 2 {
            let other = if *noun == "thread" {
                ""
            } else {
                "; --view threads compares its threads"
            };
            return format!("There is only one {noun}{other}.");
        }
        let work = distribution.spread(Member::work);
        // Lags in different parts may cancel in the sum, and still each cost time.
        let hidden = self
            .worst_part(None)
            .filter(|(_, part)| self.is_notable(part) && part.excess() > 2.0 * work.excess());
        let lagging = hidden.as_ref().map_or(&work, |(_, part)| part);
        let (slowest, more) = (
            distribution.name(lagging.greatest.1),
            percent(lagging.excess(), lagging.mean()),
        );
        let saving = format!(
            "{}, or {:.0}% of its time",
            amount(lagging.excess(), self.job.measure.unit),
            percent(
                lagging.excess(),
                distribution.members[lagging.greatest.1].total() as f64
            )
        );
        if let Some((part, _)) = &hidden {
            return format!(
                "In {}, {slowest} does {more:.0}% more work than the mean. If the others wait for it there, balancing would save {saving}.",
                self.label(part)
            );
        }
        if work.is_noise(self.sample) {
            return format!(
                "Work is balanced: {slowest} does most, {more:.1}% over the mean, which is within sampling noise."
            );
        }
        let cause = self
            .worst_part(Some(work.greatest.1))
            .filter(|(_, part)| 2.0 * part.excess() > work.excess());
        let cause = cause
            .map(|(part, _)| format!(", mostly in {}", self.label(&part)))
            .unwrap_or_default();
        let mut verdict = format!(
            "{slowest} lags: it does {more:.0}% more work than the mean{cause}. Balancing would save {saving}."
        );
        verdict[..1].make_ascii_uppercase();
        verdict
    }

    /// A rank whose last samples are missing would seem to have done less.
    fn cut_short(&self) -> Option<String> {
        let processes = self.job.processes.iter().filter(|it| it.is_cut_short());
        let processes: Vec<_> = processes.collect();
        (!processes.is_empty()).then(|| crate::views::warnings::who(&processes))
    }

    fn is_notable(&self, spread: &Spread) -> bool {
        !spread.is_noise(self.sample) && percent(spread.excess(), self.span) >= NOTABLE_PERCENT
    }

    /// The function or region with the largest saving; if a member is given, of those where it is slowest.
    fn worst_part(&self, member: Option<usize>) -> Option<(Subject, &Spread)> {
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
            parts.filter(|(_, spread)| member.is_none_or(|member| spread.greatest.1 == member));
        parts.max_by(|(_, a), (_, b)| a.excess().total_cmp(&b.excess()))
    }
}
