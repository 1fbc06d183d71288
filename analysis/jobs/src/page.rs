//! One HTML page with every table. It has no script, and loads nothing.

use hpprof_model::harmless;
use hpprof_report::output::{Answer, MOST_MARKUP_ROWS};
use maud::{DOCTYPE, PreEscaped, html};

use crate::{Grouping, Jobs, answer};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn page(jobs: &Jobs, title: &str) -> String {
    let mut tables = Answer::default();
    for grouping in [
        Grouping::Program,
        Grouping::Library,
        Grouping::User,
        Grouping::Job,
    ] {
        answer(jobs, grouping, MOST_MARKUP_ROWS, &mut tables);
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Jobs in " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Jobs in " (title) }
                p { (jobs.headline()) "." }
                main { (tables.markup(|text| harmless(text).to_string())) }
                @if !jobs.skipped.is_empty() {
                    h2 { "Skipped" }
                    ul { @for job in &jobs.skipped { li { (job.directory) ": " (job.reason) } } }
                }
            }
        }
    };
    page.into_string()
}
