//! Answers about a job: the [`views`], their [`output`] as text, CSV or JSON, and the [`html`] page.

pub mod html;
pub mod output;
pub mod views;
