//! The screen that text goes to: its size, its colours, and paragraphs that fit it.

use std::env;

use console::{Style, Term};

use super::terminal::harmless;
use super::{Destination, Tone};

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// `None` for a file or a pipe.
    pub width: Option<usize>,
    pub height: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
    pub fn of(destination: &Destination) -> Self {
        let terminal = Some(Term::stdout())
            .filter(|terminal| destination.file().is_none() && terminal.is_term());
        let size = terminal.as_ref().and_then(Term::size_checked);
        let columns = env::var("COLUMNS")
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|&columns| columns > 0);
        let refuses_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            width: size
                .map(|size| size.1.into())
                .or(columns)
                .or(terminal.as_ref().map(|_| 80)),
            height: size.map(|size| size.0.into()),
            has_colour: terminal.is_some() && !refuses_colour,
        }
    }

    pub(super) fn paint(&self, style: Style, text: &str) -> String {
        style
            .force_styling(self.has_colour && !text.trim().is_empty())
            .apply_to(text)
            .to_string()
    }

    pub fn paragraph(&self, tone: Tone, text: &str) -> Vec<String> {
        self.paragraph_beside(tone, "", text)
    }

    pub fn paragraph_beside(&self, tone: Tone, label: &str, text: &str) -> Vec<String> {
        let (style, mark) = match tone {
            Tone::Plain => (Style::new(), ""),
            Tone::Heading => (Style::new().bold(), ""),
            Tone::Warning => (Style::new().yellow(), "! "),
            Tone::Hint => (Style::new().dim(), ""),
        };
        let first = format!("{}{mark}", harmless(label));
        let width = self.width.unwrap_or(usize::MAX);
        let later = " ".repeat((console::measure_text_width(label) + 2).min(width / 2));
        let options = textwrap::Options::new(width)
            .initial_indent(&first)
            .subsequent_indent(&later);
        let text = harmless(text);
        let lines = textwrap::wrap(
            &text,
            options.word_splitter(textwrap::WordSplitter::NoHyphenation),
        );
        lines
            .iter()
            .map(|line| self.paint(style.clone(), line))
            .collect()
    }
}
