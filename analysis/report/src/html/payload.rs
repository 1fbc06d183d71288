//! Data for the page's scripts: JSON, gzipped, in base64. No text of the user's is left in that for
//! an HTML parser to misread, and the browser unpacks a part only when its tab is opened.

use std::io::{BufWriter, IntoInnerError};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

/// On tables of numbers the default level takes several times as long, and saves little.
const COMPRESSION: Compression = Compression::new(3);

pub struct Payload {
    pub name: String,
    pub base64: String,
}

/// How large a part may be.
#[derive(Clone, Copy)]
pub struct Size {
    /// Once compressed.
    pub bytes: usize,
    /// What a browser handles without a pause, in whatever the part is made of.
    pub items: usize,
}

impl Size {
    /// Of several events, the one that the page opens with gets half the bytes.
    pub fn share(self, event: usize, events: usize) -> Self {
        let parts = match event {
            0 => events.min(2),
            _ => 2 * (events - 1),
        };
        Self {
            bytes: self.bytes / parts,
            ..self
        }
    }
}

impl Payload {
    /// Names a part of which each event has its own.
    pub fn of_event(self, event: usize) -> Self {
        Self {
            name: format!("{}-{event}", self.name),
            ..self
        }
    }

    pub fn of(name: &'static str, data: &impl Serialize) -> Result<Self> {
        let mut out = BufWriter::new(GzEncoder::new(Vec::new(), COMPRESSION));
        serde_json::to_writer(&mut out, data)?;
        let gzip = out.into_inner().map_err(IntoInnerError::into_error)?;
        let base64 = BASE64_STANDARD.encode(gzip.finish()?);
        let name = name.to_owned();
        Ok(Self { name, base64 })
    }

    /// Asks `cut` for ever fewer items until they fit.
    pub fn fit<D: Serialize>(
        name: &'static str,
        size: Size,
        cut: impl Fn(usize) -> D,
    ) -> Result<(Self, D)> {
        let mut most = size.items;
        loop {
            let data = cut(most);
            let part = Self::of(name, &data)?;
            let bytes = part.base64.len() / 4 * 3;
            if bytes <= size.bytes || most == 1 {
                return Ok((part, data));
            }
            most = (most * size.bytes / bytes * 3 / 4).max(1);
        }
    }
}
