//! Which ranks a job should have, and which it has.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::Process;

/// No job is larger, so a greater size comes from a damaged file.
const LARGEST_WORLD: u32 = 1 << 24;

/// The ranks of one launch or one MPI_Comm_spawn.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    pub number: u32,
    pub size: Option<u32>,
    /// Ranks with a profile, in order.
    pub present: Vec<u32>,
    /// Ranks that should have one and do not.
    pub missing: Vec<u32>,
    /// `hprun` was told to measure only some ranks.
    pub is_subset: bool,
}

impl World {
    pub fn survey(processes: &[Process]) -> Vec<Self> {
        let mut worlds: BTreeMap<u32, Vec<&Process>> = BTreeMap::new();
        for (rank, process) in processes
            .iter()
            .filter_map(|process| Some((process.rank?, process)))
        {
            worlds.entry(rank.world).or_default().push(process);
        }
        worlds
            .into_iter()
            .map(|(number, members)| Self::of(number, &members))
            .collect()
    }

    fn of(number: u32, members: &[&Process]) -> Self {
        let present = members
            .iter()
            .filter_map(|member| Some(member.rank?.number))
            .sorted()
            .dedup()
            .collect_vec();
        let sizes = members
            .iter()
            .filter_map(|member| member.world_size)
            .counts();
        let size = sizes
            .into_iter()
            .max_by_key(|&(size, votes)| (votes, size))
            .map(|(size, _)| size);
        let chosen = members
            .iter()
            .find_map(|member| hprun_settings::Selection::parse(member.measured_ranks.as_deref()?));
        let chosen = chosen.unwrap_or_default();
        // Which ranks were first on their nodes cannot be known from those that are present.
        let expected = match chosen.local_ranks {
            Some(_) => 0,
            None => size
                .or(present.last().copied())
                .filter(|&size| size <= LARGEST_WORLD)
                .unwrap_or(0),
        };
        let is_chosen = |&rank: &u32| {
            chosen.includes(Some(hprun_profile::Rank {
                world: number,
                rank,
                size,
                local_rank: None,
            }))
        };
        let missing = (0..expected)
            .filter(|rank| present.binary_search(rank).is_err())
            .filter(is_chosen)
            .collect();
        let is_subset =
            chosen.ranks.is_some() || chosen.local_ranks.is_some() || chosen.fraction.is_some();
        Self {
            number,
            size,
            present,
            missing,
            is_subset,
        }
    }
}

/// `0,5,8-11` for sorted ranks, cut short after `most` ranges.
pub fn rank_ranges(ranks: impl IntoIterator<Item = u32>, most: usize) -> String {
    let joined = |a: RangeInclusive<u32>, b: RangeInclusive<u32>| match a.end().checked_add(1) {
        Some(next) if next == *b.start() => Ok(*a.start()..=*b.end()),
        _ => Err((a, b)),
    };
    let ranges = ranks.into_iter().map(|rank| rank..=rank).coalesce(joined);
    let mut texts = ranges.map(|range| match range.into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    let shown = texts.by_ref().take(most).join(",");
    shown + if texts.next().is_some() { ",…" } else { "" }
}
