//! Where the page shows the evidence for a finding, or for a figure of efficiency.

use hpprof_model::{Job, Measure, Quantity};
use maud::{Markup, html};

use super::page::Tab;
use crate::diagnosis::Finding;

/// Makes addresses, which `address.js` reads.
pub struct Links<'a> {
    pub job: &'a Job,
    pub tabs: &'a [Tab],
    /// The events of the page's menu.
    pub measures: &'a [Measure],
}

impl Links<'_> {
    pub fn of_finding(&self, finding: &Finding) -> Markup {
        let address = match finding.kind {
            "load_imbalance" if finding.text.contains("--view threads") => self.tab(Tab::Threads),
            "load_imbalance" | "oversubscribed" => self.balance(),
            "idle_cores" => self.tab(Tab::Threads).or_else(|| self.tab(Tab::Timeline)),
            "late_ranks" | "serial" | "lock_contention" | "unexplained_waiting" => {
                self.table("cause")
            }
            "communication" | "collective_waiting" | "small_messages" => self.table("MPI"),
            "io" if self.job.has_counted("IO") => self.table("I/O"),
            "io_small_requests" | "io_metadata" | "io_one_rank" => self.table("I/O"),
            "blocked" if finding.text.contains("--view io") => self.table("I/O"),
            "blocked" => self
                .event(|it| it == [Quantity::OffCpuTime])
                .map(|event| format!("#{}?event={event}", Tab::BottomUp.id())),
            _ => self.tab(Tab::BottomUp),
        };
        html! { @if let Some(address) = address { " " a href=(address) { "Show the evidence" } } }
    }

    pub fn of_figure(&self, name: &str) -> Option<String> {
        match name {
            "parallel efficiency" | "load balance" | "waiting for a CPU" => self.balance(),
            "communication efficiency" | "MPI efficiency" if !self.job.worlds.is_empty() => {
                self.table("MPI")
            }
            "thread efficiency" | "cores used" => self.tab(Tab::Threads),
            _ => None,
        }
    }

    fn balance(&self) -> Option<String> {
        self.tab(Tab::Ranks).or_else(|| self.tab(Tab::Threads))
    }

    /// The short table with this in its heading, in any letter case.
    fn table(&self, heading: &str) -> Option<String> {
        Some(format!("{}&table={heading}", self.tab(Tab::Flame)?))
    }

    /// Findings are about time, so the page turns to a timer if it has one.
    fn tab(&self, tab: Tab) -> Option<String> {
        let timer = self
            .event(|it| it == [Quantity::CpuTime] || it.len() > 1)
            .unwrap_or(0);
        (self.tabs.contains(&tab)).then(|| format!("#{}?event={timer}", tab.id()))
    }

    fn event(&self, is_wanted: impl Fn(&[Quantity]) -> bool) -> Option<usize> {
        self.measures.iter().position(|measure| {
            let metrics = measure.metrics.iter();
            let quantities = metrics.map(|id| self.job.metrics[id.index()].quantity);
            is_wanted(&quantities.collect::<Vec<_>>())
        })
    }
}
