//! The screen that text goes to: its size, its colours, and paragraphs that fit it.

use console::Style;
use hpprof_model::harmless;

use super::Tone;

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// `None` for a file or a pipe.
    pub width: Option<usize>,
    pub height: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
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
