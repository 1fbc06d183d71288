//! Whether a job uses the machine well, and if not, why, and what mending that would gain.
//!
//! Each rank is read once, into the [`Evidence`]. Each of the [`RULES`] then looks for one kind of
//! loss in it. A saving is wall time, and the most that the fix could gain.

mod culprit;
mod efficiency;
mod evidence;
mod imbalance;
mod io;
mod io_patterns;
mod late_ranks;
mod messages;
mod noise;
mod placement;
mod rank_times;
mod waiting;

use anyhow::Result;
use hpprof_model::Job;
use serde::Serialize;

use crate::output::numbers::duration;
use crate::output::{Answer, Screen, Tone};
pub use efficiency::Efficiency;
use evidence::Evidence;
pub use noise::{Estimate, Excess};
pub use placement::{Placement, cpu_list};
pub use rank_times::most_at_once;

type Rule = fn(&Evidence) -> Result<Vec<Finding>>;

const RULES: &[Rule] = &[
    imbalance::among_ranks,
    imbalance::among_threads,
    imbalance::serial_code,
    io::find,
    io_patterns::find,
    messages::collective_waiting,
    messages::small_messages,
    placement::idle_cores,
    placement::oversubscription,
    waiting::find,
];

/// A finding saves at least this part of the time, and at least this long.
pub const LEAST_PART: f64 = 0.05;
const LEAST_SAVING_NS: f64 = 25e6;
const MOST_FINDINGS: usize = 5;
/// Of a larger job, a text report reads an even sample of ranks.
const MOST_RANKS_UNASKED: usize = 2048;

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub efficiency: Efficiency,
    /// The largest saving first.
    pub findings: Vec<Finding>,
    pub placement: Placement,
    /// The largest of any process.
    pub peak_rss_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    /// The evidence, and then the next thing to try.
    pub text: String,
    pub saving_seconds: f64,
}

impl Finding {
    pub fn new(kind: &'static str, saving_ns: f64, mut text: String) -> Self {
        if let Some(first) = text.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self {
            kind,
            text,
            saving_seconds: (saving_ns / 1e3).round() / 1e6,
        }
    }

    pub fn saving(&self) -> String {
        duration((self.saving_seconds * 1e9) as u64)
    }
}

impl Diagnosis {
    /// Reads every rank.
    pub fn of(job: &Job) -> Result<Self> {
        Self::from_ranks(job, usize::MAX)
    }

    /// Takes no longer for a very large job than for a large one.
    pub fn quick(job: &Job) -> Result<Self> {
        Self::from_ranks(job, MOST_RANKS_UNASKED)
    }

    fn from_ranks(job: &Job, most_ranks: usize) -> Result<Self> {
        let evidence = Evidence::of(job, most_ranks)?;
        let mut findings = Vec::new();
        if evidence.is_admissible {
            for rule in RULES {
                findings.extend(rule(&evidence)?);
            }
        }
        findings.retain(|finding| evidence.matters(finding.saving_seconds * 1e9));
        findings.sort_by(|a, b| b.saving_seconds.total_cmp(&a.saving_seconds));
        findings.truncate(MOST_FINDINGS);
        let peaks = job.processes.iter().map(|process| process.peak_rss_bytes);
        Ok(Self {
            efficiency: Efficiency::of(&evidence),
            findings,
            peak_rss_bytes: peaks.max().filter(|bytes| *bytes > 0),
            placement: evidence.placement,
        })
    }

    /// What to say of a parallel job that has no finding.
    pub fn all_clear(&self) -> Option<String> {
        let (balance, margin) = (self.efficiency.load_balance?, self.efficiency.margin?);
        let worst = 100.0 - balance + margin;
        self.findings.is_empty().then(|| {
            if worst > 200.0 * LEAST_PART {
                format!("No findings, but so few samples could hide a load imbalance that costs {worst:.0}%. Run longer.")
            } else {
                "No findings: no imbalance or waiting stands out.".to_owned()
            }
        })
    }

    /// Adds as many findings as keep the answer within `most_lines`, and always the first.
    pub fn write(&self, answer: &mut Answer, screen: &Screen, most_lines: usize) {
        let figures = [
            self.efficiency.describe(),
            self.placement.describe(self.peak_rss_bytes),
            self.all_clear(),
        ];
        for line in figures.into_iter().flatten() {
            answer.say(Tone::Plain, line);
        }
        if self.findings.is_empty() {
            return;
        }
        let width = (self.findings.iter().map(|it| it.saving().len())).fold(0, usize::max);
        let label = |finding: &Finding| format!("{:>width$}  ", finding.saving());
        let mut used = answer.lines(screen).count() + 2;
        let fitting = self.findings.iter().take_while(|finding| {
            used += (screen.paragraph_beside(Tone::Plain, &label(finding), &finding.text)).len();
            used <= most_lines
        });
        let shown = fitting.count().max(1);
        answer.section(match self.findings.len() - shown {
            0 => "Findings, with the wall time that each could save".to_owned(),
            more => format!(
                "Findings, with the wall time that each could save ({more} more with -f json)"
            ),
        });
        for finding in &self.findings[..shown] {
            answer.say_beside(Tone::Plain, label(finding), &finding.text);
        }
    }
}
