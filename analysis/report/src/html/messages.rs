//! The matrix of traffic between ranks, and the histogram of sizes. `data.js` describes the fields.

use std::cmp::Reverse;

use anyhow::Result;
use hpprof_model::Job;
use hpprof_model::mpi::{self, SIZE_CLASSES};
use itertools::Itertools;
use serde::Serialize;

use super::clipped;
use crate::views::mpi_counts::{MpiCounts, class_label};
use crate::views::peers;

/// In a larger job, a cell stands for several ranks. This also bounds the part's size.
const MOST_SIDE: u32 = 128;

#[derive(Serialize)]
pub struct Messages {
    ranks: u32,
    group: u32,
    cells: Vec<(u32, u32, u64, u64)>,
    classes: Vec<String>,
    functions: Vec<Sizes>,
}

#[derive(Serialize)]
struct Sizes {
    name: String,
    messages: [u64; SIZE_CLASSES.len()],
}

impl Messages {
    /// `None` if no message was counted.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        let nodes = MpiCounts::of_nodes(job)
            .into_iter()
            .filter(|(_, it)| it.messages() > 0);
        let by_name = nodes
            .map(|(node, counts)| (&job.function_at(node).name, counts))
            .into_group_map();
        let functions = by_name
            .into_iter()
            .map(|(name, counts)| (name, counts.into_iter().sum::<MpiCounts>()));
        let functions =
            functions.sorted_by_key(|(name, counts)| (Reverse(counts.messages()), *name));
        let functions = functions
            .map(|(name, counts)| Sizes {
                name: clipped(name),
                messages: counts.sizes,
            })
            .collect_vec();
        if functions.is_empty() || !job.has_counted(mpi::EVENT) {
            return Ok(None);
        }
        let processes = peers::processes(job);
        let sizes = processes.iter().flat_map(|it| {
            [
                it.world_size,
                it.rank.map(|rank| rank.number.saturating_add(1)),
            ]
        });
        // A launcher may tell neither a rank nor the job's size.
        let mut ranks = sizes
            .flatten()
            .max()
            .unwrap_or(processes.len() as u32)
            .max(1);
        loop {
            let group = ranks.div_ceil(MOST_SIDE);
            let traffic = peers::traffic(job, group)?;
            match traffic.iter().map(|it| it.from.max(it.to)).max() {
                Some(last) if last >= ranks && ranks < u32::MAX => {
                    ranks = last.saturating_add(group)
                }
                _ => {
                    let cells = traffic
                        .iter()
                        .map(|it| (it.from / group, it.to / group, it.messages, it.bytes));
                    let classes = (0..SIZE_CLASSES.len()).map(class_label).collect();
                    return Ok(Some(Self {
                        ranks,
                        group,
                        cells: cells.collect(),
                        classes,
                        functions,
                    }));
                }
            }
        }
    }
}
