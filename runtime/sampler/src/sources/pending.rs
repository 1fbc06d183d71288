//! Time and events that have passed and are not yet in the tree.

use hprun_profile::MAX_METRICS;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Account {
    /// One bit for each metric that has a value.
    present: u32,
    values: [u64; MAX_METRICS],
}

impl Account {
    #[inline]
    pub fn add(&mut self, metric: usize, value: u64) {
        let metric = metric % MAX_METRICS;
        self.present |= u32::from(value != 0) << metric;
        self.values[metric] = self.values[metric].saturating_add(value);
    }

    pub fn get(&self, metric: usize) -> u64 {
        self.values[metric % MAX_METRICS]
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// Takes out one metric and its value.
    #[inline]
    pub fn pop(&mut self) -> Option<(usize, u64)> {
        let metric = self.present.trailing_zeros() as usize;
        let value = core::mem::take(self.values.get_mut(metric)?);
        self.present &= self.present - 1;
        Some((metric, value))
    }

    pub fn clear(&mut self) {
        while self.pop().is_some() {}
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Pending {
    /// Belongs to the next stack that is walked.
    pub here: Account,
    /// Passed while the thread could take no signal.
    pub unsampled: Account,
    pub unplaced_system_time: Account,
}
