//! Which processes of a job an option applies to.

use core::fmt;

use hprun_profile::Rank;

use crate::RankList;

/// The processes that pass every test that is set. The default is all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selection<'a> {
    pub ranks: Option<RankList<'a>>,
    pub local_ranks: Option<RankList<'a>>,
    pub fraction: Option<Fraction>,
    /// Leave out processes that have no rank, such as the helpers of `hprun mpiexec`.
    pub ranked_only: bool,
}

impl<'a> Selection<'a> {
    /// A process outside MPI counts as rank 0, which is what `MPI_Init` would make it.
    pub fn includes(&self, rank: Option<Rank>) -> bool {
        let (global, local) = match rank {
            Some(rank) => (rank.rank, rank.local_rank.unwrap_or(rank.rank)),
            None if self.ranked_only => return false,
            None => (0, 0),
        };
        self.ranks.is_none_or(|list| list.contains(global))
            && self.local_ranks.is_none_or(|list| list.contains(local))
            && self.fraction.is_none_or(|share| share.includes(global))
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut selection = Self::default();
        for field in text.split(';').filter(|field| *field != "all") {
            match field.split_once('=')? {
                ("ranks", list) => selection.ranks = Some(RankList::parse(list).ok()?),
                ("local", list) => selection.local_ranks = Some(RankList::parse(list).ok()?),
                ("fraction", share) => selection.fraction = Some(Fraction::parse(share)?),
                ("only", "ranked") => selection.ranked_only = true,
                _ => return None,
            }
        }
        Some(selection)
    }
}

impl fmt::Display for Selection<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.ranks {
            Some(list) => write!(out, "ranks={list}")?,
            None => out.write_str("all")?,
        }
        if let Some(list) = self.local_ranks {
            write!(out, ";local={list}")?;
        }
        if let Some(share) = self.fraction {
            write!(out, ";fraction={share}")?;
        }
        if self.ranked_only {
            out.write_str(";only=ranked")?;
        }
        Ok(())
    }
}

/// A share of the ranks, evenly spaced from rank 0 and so the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fraction {
    numerator: u64,
    denominator: u64,
}

impl Fraction {
    /// Takes `0.1`, `1/10` or `10%`, from 0 to 1.
    pub fn parse(text: &str) -> Option<Self> {
        let (numerator, denominator) = match text.trim().strip_suffix('%') {
            Some(percent) => (percent, "100"),
            None => text.split_once('/').unwrap_or((text, "1")),
        };
        let (numerator, scale) = decimal(numerator.trim())?;
        let denominator = scale.checked_mul(denominator.trim().parse().ok()?)?;
        (denominator > 0 && numerator <= denominator).then_some(Self {
            numerator,
            denominator,
        })
    }

    fn includes(self, rank: u32) -> bool {
        let position = u128::from(rank) * u128::from(self.numerator);
        position % u128::from(self.denominator) < u128::from(self.numerator)
    }
}

/// A decimal number as its digits and the power of ten that divides them.
fn decimal(text: &str) -> Option<(u64, u64)> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = None;
    for digit in whole.chars().chain(decimals.chars()) {
        let shifted = u64::checked_mul(digits.unwrap_or(0), 10)?;
        digits = Some(shifted.checked_add(digit.to_digit(10)?.into())?);
    }
    Some((digits?, 10u64.checked_pow(decimals.len() as u32)?))
}

impl fmt::Display for Fraction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.numerator, self.denominator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(share: &str, size: u32) -> Vec<u32> {
        let share = Fraction::parse(share).unwrap();
        (0..size).filter(|rank| share.includes(*rank)).collect()
    }

    #[test]
    fn a_fraction_picks_its_share_however_it_is_written() {
        for share in ["0.25", ".250", "1/4", " 2 / 8 ", "25%"] {
            assert_eq!(chosen(share, 12), [0, 4, 8], "{share}");
        }
        assert_eq!(chosen("0.37", 1000).len(), 370);
        assert_eq!(chosen("1", 3), [0, 1, 2]);
        assert_eq!(chosen("0", 3), []);
        for bad in ["", ".", "2", "-0.1", "1/0", "0/0", "half", "101%", "0.1.2"] {
            assert_eq!(Fraction::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_process_outside_mpi_counts_as_rank_zero() {
        assert!(Selection::parse("ranks=0,5").unwrap().includes(None));
        assert!(!Selection::parse("ranks=5").unwrap().includes(None));
        assert!(!Selection::parse("all;only=ranked").unwrap().includes(None));
    }
}
