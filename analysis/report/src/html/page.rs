//! The document: the job's summary, the tabs, and the scripts and data that fill them.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use hpprof_model::{Activity, Job, Unit, harmless};
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::clipped;
use super::evidence::Links;
use super::payload::Payload;
use crate::diagnosis::Diagnosis;
use crate::output::numbers::{amount, count, duration};
use crate::output::{Answer, Cell};
use crate::views::options::ViewOptions;
use crate::views::summary::{self, Summary};
use crate::views::{causes, modules, mpi, overview, programs};

/// The page may load nothing, and no text may become markup or code.
const POLICY: &str = "default-src 'none'; script-src data: 'unsafe-inline'; script-src-attr 'none'; \
    style-src 'unsafe-inline'; base-uri 'none'; require-trusted-types-for 'script'";
const STYLE: &str = concat!(
    include_str!("../../web/page.css"),
    include_str!("../../web/summary.css"),
    include_str!("../../web/tables.css"),
    include_str!("../../web/graphs.css")
);
/// For the hot path and the top functions together.
const OVERVIEW_ROWS: usize = 24;
pub const MOST_WARNINGS: usize = 50;

macro_rules! scripts {
    ($($name:literal),+) => {
        &[$((concat!("#", $name), include_str!(concat!("../../web/", $name, ".js")))),+]
    };
}

/// Each module under the name that others import it by.
const SCRIPTS: &[(&str, &str)] = scripts![
    "address",
    "bottom-up",
    "call-tree",
    "canvas",
    "colours",
    "data",
    "details",
    "dom",
    "flame",
    "flat",
    "format",
    "heat-map",
    "main",
    "messages",
    "rows",
    "scroller",
    "session",
    "source",
    "table",
    "timeline",
    "top-down",
    "trace",
    "zoom"
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tab {
    Flame,
    TopDown,
    BottomUp,
    Flat,
    Source,
    Ranks,
    Threads,
    Messages,
    Timeline,
}

impl Tab {
    pub(super) fn id(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Flame => ("flame", "Flame graph"),
            Self::TopDown => ("top-down", "Top-down"),
            Self::BottomUp => ("bottom-up", "Bottom-up"),
            Self::Flat => ("flat", "Flat"),
            Self::Source => ("source", "Source"),
            Self::Ranks => ("ranks", "Ranks"),
            Self::Threads => ("threads", "Threads"),
            Self::Messages => ("messages", "MPI messages"),
            Self::Timeline => ("timeline", "Timeline"),
        }
    }
}

pub struct Contents {
    pub tabs: Vec<Tab>,
    pub opening: Tab,
    pub are_ranks: bool,
    pub answers: Markup,
    pub parts: Vec<Payload>,
}

/// What the markup says of one event. The page shows that of the chosen one.
pub struct EventMarkup {
    pub summary: Summary,
    shares: Markup,
    answers: Markup,
}

impl EventMarkup {
    pub fn of(job: &Job, options: &ViewOptions) -> Result<Self> {
        let summary = Summary::of(job);
        let (shares, answers) = if summary.is_empty() {
            let name = clipped(&summary.event);
            (
                html! {},
                html! { p { "There are no samples of " (name) "." } },
            )
        } else {
            (shares(job, &summary), answers(job, options)?)
        };
        Ok(Self {
            summary,
            shares,
            answers,
        })
    }
}

pub fn answers_by_event(events: &[EventMarkup]) -> Markup {
    html! {
        @for (index, event) in events.iter().enumerate() {
            div.answers data-event=(index) hidden[index > 0] { (event.answers) }
        }
    }
}

pub fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="generator" content={ "hpprof " (env!("CARGO_PKG_VERSION")) };
                title { (harmless(title)) " – hpprof" }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

pub fn header(job: &Job, events: &[EventMarkup], diagnosis: &Diagnosis, links: &Links) -> Markup {
    let summary = &events[0].summary;
    let time = |seconds: f64| duration((seconds * 1e9) as u64);
    let size = |number: usize, one: &str, many: &str| {
        (
            count(number as u64),
            if number == 1 { one } else { many }.to_owned(),
        )
    };
    let mut facts = vec![(time(summary.wall_seconds), "wall time".to_owned())];
    facts.extend((summary.cpu_seconds).map(|it| (time(it), "CPU time".to_owned())));
    facts.extend((summary.ranks > 0).then(|| size(summary.ranks, "rank", "ranks")));
    facts.extend(
        (summary.processes != summary.ranks)
            .then(|| size(summary.processes, "process", "processes")),
    );
    facts.push(size(summary.threads, "thread", "threads"));
    facts.push(size(summary.hosts, "host", "hosts"));
    // A profile counts the samples of all its events together.
    let sampled = Some(summary.sampled()).filter(|it| !it.is_empty());
    let sampled = sampled.as_deref().unwrap_or(" of all events");
    facts.push((count(summary.samples), format!("samples{sampled}")));
    if summary.events.len() > 1 || summary.unit == "events" {
        facts.extend(
            summary
                .events
                .iter()
                .filter_map(|(name, total)| match *total {
                    Cell::Amount(value, unit) => Some((amount(value, unit), name.clone())),
                    _ => None,
                }),
        );
    }
    let started = std::time::UNIX_EPOCH + std::time::Duration::from_nanos(job.started_ns);
    html! {
        header {
            div.title {
                h1 { (clipped(&summary.command)) }
                time { (humantime::format_rfc3339_seconds(started).to_string().replace('T', " ").replace('Z', " UTC")) }
            }
            div.figures {
                dl.facts { @for (value, name) in facts { div { dt { (clipped(&name)) } dd { (value) } } } }
                @for (index, event) in events.iter().enumerate() {
                    div.shares data-event=(index) hidden[index > 0] { (event.shares) }
                }
            }
            (efficiency(diagnosis, links))
            ul.remarks {
                @for finding in &diagnosis.findings {
                    li.remark.finding { b { "Save up to " (finding.saving()) "." } " " (harmless(&finding.text)) (links.of_finding(finding)) }
                }
                @if let Some(text) = diagnosis.all_clear() { li.remark { (text) } }
                @if !summary.selection.is_empty() { li.remark { "Only " (clipped(&summary.selection.join(" "))) } }
                @for (index, event) in events.iter().enumerate() {
                    @for warning in event.summary.warnings.iter().take(MOST_WARNINGS) {
                        li.remark.doubt data-event=(index) hidden[index > 0] { (harmless(&warning.text)) }
                    }
                }
            }
        }
    }
}

fn efficiency(diagnosis: &Diagnosis, links: &Links) -> Markup {
    let Diagnosis {
        efficiency,
        placement,
        peak_rss_bytes,
        ..
    } = diagnosis;
    let percent = |value: Option<f64>| value.map(|value| format!("{value:.0}%"));
    let levels = efficiency.mpi.zip(efficiency.openmp);
    let used = |given: usize| format!("{:.1} of {}", placement.cores_used, count(given as u64));
    let facts = [
        ("parallel efficiency", percent(efficiency.parallel)),
        ("load balance", percent(efficiency.load_balance)),
        (
            "communication efficiency",
            percent(efficiency.communication),
        ),
        ("MPI efficiency", percent(levels.map(|it| it.0.parallel))),
        ("thread efficiency", percent(levels.map(|it| it.1.parallel))),
        ("cores used", placement.cores_given.map(used)),
        ("waiting for a CPU", placement.queued_share()),
        (
            "peak memory of a process",
            peak_rss_bytes.map(|bytes| amount(bytes as f64, Unit::Bytes)),
        ),
    ];
    html! {
        dl.facts.efficiency {
            @for (name, value) in facts {
                @if let Some(value) = value {
                    div { dt { a href=[links.of_figure(name)] { (name) } } dd { (value) } }
                }
            }
        }
    }
}

fn shares(job: &Job, summary: &Summary) -> Markup {
    let values = summary::activities(job);
    let whole = values.iter().sum::<u64>() as f64;
    let shares = Activity::ALL
        .into_iter()
        .zip(values)
        .filter(|&(_, value)| value > 0);
    let shares = shares
        .map(|(activity, value)| (activity, 100.0 * value as f64 / whole))
        .collect_vec();
    html! {
        div.stack {
            @for (activity, share) in &shares {
                span class=(activity.key()) style={ "flex-grow:" (share) } {}
            }
        }
        ul.legend {
            @if summary.events.len() > 1 { li { b { (clipped(&summary.event)) ":" } } }
            @for (activity, share) in &shares {
                li { i class=(activity.key()) {} (activity.name()) " " b { (format!("{share:.1}%")) } }
            }
        }
    }
}

pub fn views(contents: &Contents) -> Markup {
    let modules = SCRIPTS.iter().map(|(name, code)| {
        let address = format!(
            "data:text/javascript;base64,{}",
            BASE64_STANDARD.encode(code)
        );
        (name.to_string(), address.into())
    });
    let import_map = serde_json::json!({ "imports": serde_json::Map::from_iter(modules) });
    html! {
        nav id="tabs" {
            @for &tab in &contents.tabs {
                a href={ "#" (tab.id()) } data-opening[tab == contents.opening] {
                    @if tab == Tab::Ranks && !contents.are_ranks { "Processes" } @else { (tab.names().1) }
                }
            }
            output id="found" {}
            select id="event" aria-label="Event" hidden {}
            input id="search" type="search" placeholder="Search functions  ( / )" aria-label="Search functions" spellcheck="false";
        }
        main {
            p.message id="fallback" {
                "The graphs need JavaScript, in Chrome 120, Firefox 119, Safari 17.2 or later."
            }
            @for &tab in &contents.tabs {
                section id={ "panel-" (tab.id()) } hidden[tab != Tab::Flame] {
                    @if tab == Tab::Flame { (contents.answers) }
                }
            }
        }
        footer id="details" {}
        @for part in &contents.parts {
            script type="application/gzip" id={ "part-" (part.name) } { (PreEscaped(&part.base64)) }
        }
        script type="importmap" { (PreEscaped(import_map.to_string())) }
        script type="module" { (PreEscaped("import '#main';")) }
    }
}

/// The short answers of the text report.
fn answers(job: &Job, options: &ViewOptions) -> Result<Markup> {
    let options = ViewOptions {
        is_text: true,
        ..options.clone()
    };
    let mut answer = Answer::default();
    programs::list(job, &mut answer);
    if job.has_counted("MEMORY") {
        crate::views::memory::answer(job, &options, false, &mut answer)?;
    }
    if job.has_counted("IO") {
        crate::views::io::answer(job, &options, false, &mut answer)?;
    }
    overview::tables(job, &options, OVERVIEW_ROWS, &mut answer);
    if summary::activities(job)[Activity::Mpi as usize] > 0
        || job.has_counted(hpprof_model::mpi::EVENT)
    {
        mpi::answer(job, &options, &mut answer);
    }
    if job.programs.is_empty() {
        causes::answer(job, &options, &mut answer)?;
    }
    modules::answer(job, &options, &mut answer);
    let graph = super::memory::graph(job).unwrap_or_default();
    Ok(html! { (graph) (answer.markup(clipped)) })
}
