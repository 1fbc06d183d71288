//! `hpprof report --format html`: one file that opens offline.
//!
//! The summary is plain markup. The rest is drawn by the scripts in `analysis/report/web` from a few
//! compressed [`payload`]s. Each part has a size to keep to, so the page has one too, whatever the job.

mod calls;
mod comparison;
mod evidence;
mod heat_map;
mod memory;
mod messages;
mod page;
mod palettes;
mod payload;
mod sources;
mod timeline;

use std::borrow::Cow;

use anyhow::Result;
use hpprof_model::{Job, harmless};

use crate::diagnosis::Diagnosis;
use crate::views::balance::Compared;
use crate::views::options::ViewOptions;
use crate::views::summary::why_empty;
use calls::Calls;
pub use comparison::comparison;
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

    let measures = calls.measures();
    let mut events = Vec::new();
    let mut by_event = Cow::Borrowed(job);
    for (event, measure) in measures.iter().enumerate() {
        if event > 0 {
            by_event.to_mut().measure = measure.clone();
        }
        let job = &*by_event;
        events.push(page::EventMarkup::of(job, options)?);
        if events[event].summary.is_empty() {
            continue;
        }
        for (tab, compared) in [
            (Tab::Ranks, Compared::Ranks),
            (Tab::Threads, Compared::Threads),
        ] {
            if let Some(map) = HeatMap::of(job, options, compared, &shown)? {
                let size = heat_map::SIZE.share(event, measures.len());
                let (part, _) = Payload::fit(tab.id(), size, |most| map.cut(most))?;
                parts.push(part.of_event(event));
                tabs.push(tab);
            }
        }
        if let Some(timeline) = Timeline::of(job, |node| shown.node(&calls, node))? {
            let size = timeline::SIZE.share(event, measures.len());
            let (part, _) = Payload::fit(Tab::Timeline.id(), size, |most| timeline.cut(most))?;
            parts.push(part.of_event(event));
            tabs.push(Tab::Timeline);
        }
    }
    if let Some(messages) = messages::Messages::of(job)? {
        parts.push(Payload::of(Tab::Messages.id(), &messages)?);
        tabs.push(Tab::Messages);
    }
    tabs.sort();
    tabs.dedup();

    let links = evidence::Links {
        job,
        tabs: &tabs,
        measures,
    };
    let header = page::header(job, &events, &Diagnosis::of(job)?, &links);
    let contents = page::Contents {
        tabs,
        opening,
        are_ranks: events[0].summary.ranks > 0,
        answers: page::answers_by_event(&events),
        parts,
    };
    let summary = &events[0].summary;
    let body = maud::html! {
        (header)
        @if summary.is_empty() { p.message { (why_empty(job)) } } @else { (page::views(&contents)) }
    };
    Ok(page::document(&summary.short_command(), body))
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
