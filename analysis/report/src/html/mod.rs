//! `hpprof report --format html`: one file that opens offline.
//!
//! The summary is plain markup. The rest is drawn by the scripts in `analysis/report/web` from a few
//! compressed [`payload`]s. Each part has a size to keep to, so the page has one too, whatever the job.

mod calls;
mod heat_map;
mod memory;
mod messages;
mod page;
mod palettes;
mod payload;
mod sources;
mod timeline;

use anyhow::Result;
use hpprof_model::{Job, harmless};

use crate::diagnosis::Diagnosis;
use crate::views::balance::Compared;
use crate::views::options::ViewOptions;
use calls::Calls;
use heat_map::HeatMap;
pub use page::Tab;
use payload::Payload;
use sources::Sources;
use timeline::Timeline;

const LONGEST_NAME: usize = 400;

/// The page, with `opening` in front if the job has such a tab.
pub fn report(job: &Job, options: &ViewOptions, opening: Tab, with_source: bool) -> Result<String> {
    let calls = Calls::of(job, options);
    let (profile, shown) = Payload::fit("profile", calls::SIZE, |most| calls.cut(most))?;
    let mut parts = vec![profile, Payload::of("palettes", &palettes::all())?];
    let mut tabs = vec![Tab::Flame, Tab::TopDown, Tab::BottomUp, Tab::Flat];

    let sources = Sources::of(job, options, &shown, with_source);
    parts.push(Payload::fit(Tab::Source.id(), sources::SIZE, |most| sources.cut(most))?.0);
    tabs.push(Tab::Source);

    for (tab, compared) in [
        (Tab::Ranks, Compared::Ranks),
        (Tab::Threads, Compared::Threads),
    ] {
        if let Some(map) = HeatMap::of(job, options, compared, &shown)? {
            parts.push(Payload::fit(tab.id(), heat_map::SIZE, |most| map.cut(most))?.0);
            tabs.push(tab);
        }
    }
    if let Some(messages) = messages::Messages::of(job)? {
        parts.push(Payload::of(Tab::Messages.id(), &messages)?);
        tabs.push(Tab::Messages);
    }
    if let Some(timeline) = Timeline::of(job, |node| shown.node(&calls, node))? {
        parts.push(
            Payload::fit(Tab::Timeline.id(), timeline::SIZE, |most| {
                timeline.cut(most)
            })?
            .0,
        );
        tabs.push(Tab::Timeline);
    }
    let contents = page::Contents {
        tabs,
        opening,
        diagnosis: Diagnosis::of(job)?,
        answers: page::answers(job, options)?,
        parts,
    };
    Ok(page::markup(job, &contents).into_string())
}

/// A name or a line from the user's program, at a length that a page can show.
fn clipped(text: &str) -> String {
    console::truncate_str(&harmless(text), LONGEST_NAME, "…").into_owned()
}

// Base64 makes four bytes of three. The rest is for the scripts and the markup.
const _: () = assert!(
    (calls::SIZE.bytes + sources::SIZE.bytes + 2 * heat_map::SIZE.bytes + timeline::SIZE.bytes) / 3
        * 4
        < 9_500_000
);
