//! What a view has to say, before a format is chosen.

use std::io::Write;

use anyhow::Result;
use hpprof_model::harmless;
use maud::{Markup, html};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Screen, Table};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Warning,
    Hint,
}

enum Block {
    /// In text and HTML.
    Paragraph(Tone, String),
    /// In text alone: a paragraph that hangs to the right of a label.
    Beside(Tone, String, String),
    /// In JSON alone.
    Fact(&'static str, serde_json::Value),
    Table(&'static str, Table),
    /// In text and JSON.
    Parts(&'static str, Vec<Answer>),
}

#[derive(Default)]
pub struct Answer {
    blocks: Vec<Block>,
}

/// The key of the table that CSV holds.
const MAIN_TABLE: &str = "rows";

impl Answer {
    pub fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(tone, text.into()));
    }

    pub fn say_beside(&mut self, tone: Tone, label: String, text: impl Into<String>) {
        self.blocks.push(Block::Beside(tone, label, text.into()));
    }

    /// A heading after an empty line.
    pub fn section(&mut self, title: impl Into<String>) {
        self.gap();
        self.say(Tone::Heading, title);
    }

    pub fn gap(&mut self) {
        self.say(Tone::Plain, "");
    }

    pub fn fact(&mut self, key: &'static str, value: impl Serialize) {
        let value = serde_json::to_value(value).expect("facts are plain data");
        self.blocks.push(Block::Fact(key, value));
    }

    /// The table that every format has.
    pub fn rows(&mut self, table: Table) {
        self.side_table(MAIN_TABLE, table);
    }

    /// A table that CSV leaves out.
    pub fn side_table(&mut self, key: &'static str, table: Table) {
        self.blocks.push(Block::Table(key, table));
    }

    /// Whole answers about parts of the job, which CSV leaves out.
    pub fn parts(&mut self, key: &'static str, parts: Vec<Answer>) {
        self.blocks.push(Block::Parts(key, parts));
    }

    pub fn write(&self, format: Format, screen: &Screen, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Text => self.write_text(screen, out),
            Format::Csv => self.blocks.iter().try_for_each(|block| match block {
                Block::Table(MAIN_TABLE, table) => table.write_csv(out),
                _ => Ok(()),
            }),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, self)?;
                Ok(writeln!(out)?)
            }
        }
    }

    fn write_text(&self, screen: &Screen, out: &mut dyn Write) -> Result<()> {
        for line in self.lines(screen) {
            writeln!(out, "{line}")?;
        }
        Ok(())
    }

    /// An HTML article for each section that has a table, with what the text says before and after
    /// the table. What comes before the first section is left to the page's own header.
    pub fn markup(&self, clip: impl Fn(&str) -> String) -> Markup {
        let is_gap = |block: &Block| matches!(block, Block::Paragraph(_, text) if text.is_empty());
        let (mut articles, mut blocks) = (Vec::new(), Vec::new());
        for section in self.blocks.split(is_gap).skip(1) {
            blocks.extend(section);
            if section.iter().any(|it| matches!(it, Block::Table(..))) {
                articles.push(article(&std::mem::take(&mut blocks), &clip));
            }
        }
        articles.push(article(&blocks, &clip));
        html! { @for article in articles { (article) } }
    }

    pub fn lines(&self, screen: &Screen) -> impl Iterator<Item = String> {
        self.blocks.iter().flat_map(|block| match block {
            Block::Paragraph(tone, text) => screen.paragraph(*tone, text),
            Block::Table(_, table) => super::layout::lines(table, screen),
            Block::Beside(tone, label, text) => screen.paragraph_beside(*tone, label, text),
            Block::Parts(_, parts) => parts.iter().flat_map(|it| it.lines(screen)).collect(),
            Block::Fact(..) => Vec::new(),
        })
    }
}

/// Nothing, if there is only a heading.
fn article(blocks: &[&Block], clip: &impl Fn(&str) -> String) -> Markup {
    let (mut heading, mut parts) = ("", Vec::new());
    for block in blocks {
        match block {
            Block::Paragraph(Tone::Heading, text) => heading = text,
            Block::Paragraph(tone, text) => parts.push(html! {
                p.hint[*tone == Tone::Hint].remark[*tone == Tone::Warning].doubt[*tone == Tone::Warning] { (harmless(text)) }
            }),
            Block::Table(_, table) if !table.is_empty() => {
                parts.push(super::markup::table(table, clip));
            }
            _ => {}
        }
    }
    html! {
        @if !parts.is_empty() { article { h2 { (clip(heading)) } @for part in parts { (part) } } }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        for block in &self.blocks {
            match block {
                Block::Fact(key, value) => map.serialize_entry(key, value)?,
                Block::Table(key, table) => map.serialize_entry(key, table)?,
                Block::Parts(key, parts) => map.serialize_entry(key, parts)?,
                Block::Paragraph(..) | Block::Beside(..) => {}
            }
        }
        map.end()
    }
}
