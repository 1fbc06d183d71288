//! The least, mean and greatest of a value over ranks or threads, gathered as they stream past.

/// Members are numbered in order, and one that is never mentioned has the value zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    members: usize,
    /// Each with the first member that has it.
    pub least: (u64, usize),
    pub greatest: (u64, usize),
    pub sum: u64,
}

/// A value's spread as sums over each member's threads, and as the wall time that those take.
#[derive(Clone, Debug, Default)]
pub struct Uneven {
    pub total: Spread,
    pub wall: Spread,
}

impl Default for Spread {
    fn default() -> Self {
        Self {
            members: 0,
            least: (u64::MAX, 0),
            greatest: (0, 0),
            sum: 0,
        }
    }
}

impl Spread {
    /// Members must come in rising order.
    pub fn add(&mut self, member: usize, value: u64) {
        self.append(
            member,
            &Self {
                members: 1,
                least: (value, 0),
                greatest: (value, 0),
                sum: value,
            },
        );
    }

    /// Adds later members, whose numbers in `other` are less by `offset`.
    pub fn append(&mut self, offset: usize, other: &Self) {
        self.extend_to(offset);
        self.members = offset + other.members;
        self.least = self.least.min((other.least.0, offset + other.least.1));
        if other.greatest.0 > self.greatest.0 {
            self.greatest = (other.greatest.0, offset + other.greatest.1);
        }
        self.sum += other.sum;
    }

    /// Counts the members up to `count` that were not mentioned.
    pub fn extend_to(&mut self, count: usize) {
        if self.members < count {
            self.least = self.least.min((0, self.members));
            self.members = count;
        }
    }

    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.members.max(1) as f64
    }

    /// How much sooner the slowest member would be done if all had the mean.
    pub fn excess(&self) -> f64 {
        self.greatest.0 as f64 - self.mean()
    }

    /// Whether sampling alone could make the greatest stand so far out, with samples of this weight.
    pub fn is_noise(&self, sample: f64) -> bool {
        let count = self.members.max(2) as f64;
        let deviation = (self.mean().max(sample) * sample * (1.0 - 1.0 / count)).sqrt();
        self.excess() <= deviation * ((2.0 * count.ln()).sqrt() + 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silent_members_count_as_zero_wherever_the_list_is_split() {
        for values in [
            [5, 9, 0, 9, 2],
            [0, 3, 3, 8, 1],
            [4, 4, 7, 2, 0],
            [6, 2, 7, 2, 3],
        ] {
            for split in 0..=values.len() {
                let part = |values: &[u64]| {
                    let mut spread = Spread::default();
                    values
                        .iter()
                        .enumerate()
                        .filter(|(_, value)| **value > 0)
                        .for_each(|(member, &value)| spread.add(member, value));
                    spread
                };
                let mut whole = part(&values[..split]);
                whole.append(split, &part(&values[split..]));
                whole.extend_to(values.len());
                let first = |wanted: Option<&u64>| {
                    (
                        *wanted.unwrap(),
                        values
                            .iter()
                            .position(|value| Some(value) == wanted)
                            .unwrap(),
                    )
                };
                assert_eq!(
                    (whole.least, whole.greatest),
                    (first(values.iter().min()), first(values.iter().max()))
                );
                assert_eq!(whole.mean(), values.iter().sum::<u64>() as f64 / 5.0);
            }
        }
    }
}
