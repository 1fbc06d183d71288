//! Counted events, whose values lie on the tree like any other but have no trace.

use anyhow::{Result, ensure};

use super::{Job, MetricId};

impl Job {
    /// The metric of a name such as `IO.read`.
    pub fn counted(&self, name: &str) -> Option<MetricId> {
        let mut metrics = self.metrics.iter();
        let index = metrics.position(|it| it.counted.is_some() && it.name == name);
        index.map(MetricId::new)
    }

    pub fn has_counted(&self, event: &str) -> bool {
        let mut metrics = self.metrics.iter();
        self.window.is_none() && metrics.any(|it| it.counted.is_some() && it.event() == event)
    }

    /// Says why not.
    pub fn require_counted(&self, event: &str) -> Result<()> {
        ensure!(
            self.window.is_none(),
            "{event} is counted for the whole run, so --from and --to cannot narrow it; leave them out"
        );
        ensure!(
            self.has_counted(event),
            "this profile has no counts of {event}; measure again with hprun -e {event}"
        );
        Ok(())
    }

    /// Makes the event's first part the measure, unless another of its parts is.
    pub fn choose_counted(&mut self, event: &str) -> Result<()> {
        self.require_counted(event)?;
        if self.measure.counted_event(&self.metrics) != Some(event) {
            self.measure = self.find_measure(event)?;
        }
        Ok(())
    }

    pub fn is_measure_counted(&self) -> bool {
        self.measure.counted_event(&self.metrics).is_some()
    }
}
