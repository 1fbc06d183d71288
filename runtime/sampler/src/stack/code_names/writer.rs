//! Gathers lines of names into chunks of the profile.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{ImageId, NoteKind};

use crate::{FILE, Text, warning};

pub const PART_BYTES: usize = 8 << 10;
/// For a name, and for a path. Longer ones are cut.
pub const NAME_BYTES: usize = 2 << 10;
/// Three numbers and what stands between the fields of a line.
const NUMBER_BYTES: usize = 64;
const MOST_BYTES: u64 = 32 << 20;

static KEPT_BYTES: AtomicU64 = AtomicU64::new(0);

pub fn forget_kept_bytes() {
    KEPT_BYTES.store(0, Relaxed);
}

#[derive(Clone, Copy)]
pub enum Owner {
    Image(ImageId),
    Module(u32),
}

pub struct NameWriter {
    owner: Owner,
    allowed_bytes: u64,
    text: Text<PART_BYTES>,
}

impl NameWriter {
    pub fn new(owner: Owner, allowed_bytes: u64) -> Self {
        Self {
            owner,
            allowed_bytes,
            text: Text::new(),
        }
    }

    /// The rest must wait for another sample.
    pub fn has_had_its_turn(&self) -> bool {
        self.allowed_bytes == 0
    }

    pub fn wants_more(&self) -> bool {
        !self.has_had_its_turn() && KEPT_BYTES.load(Relaxed) < MOST_BYTES
    }

    /// `source` is the line and the file where the function is defined.
    pub fn add(&mut self, start: u64, size: u64, name: &[u8], source: Option<(u32, &[u8])>) {
        let needed = NUMBER_BYTES + name.len() + source.map_or(0, |(_, file)| file.len());
        if self.text.as_bytes().len() + needed >= PART_BYTES {
            self.flush();
        }
        self.text.add(format_args!("{start:x} {size:x} "));
        self.push_field(name);
        if let Some((line, file)) = source {
            self.text.add(format_args!("\t{line}\t"));
            self.push_field(file);
        }
        self.text.push(b"\n");
    }

    fn push_field(&mut self, field: &[u8]) {
        for byte in field {
            self.text.push(&[(*byte).max(b' ')]);
        }
    }

    /// Text that has the form of a perf map already.
    pub fn add_lines(&mut self, lines: &[u8]) {
        self.flush();
        self.store(lines);
        if !lines.ends_with(b"\n") {
            self.text.push(b"\n");
        }
    }

    fn flush(&mut self) {
        if !self.text.as_bytes().is_empty() {
            let text = core::mem::take(&mut self.text);
            self.store(text.as_bytes());
        }
    }

    fn store(&mut self, text: &[u8]) {
        let bytes = text.len() as u64;
        self.allowed_bytes = self.allowed_bytes.saturating_sub(bytes);
        let kept_before = KEPT_BYTES.fetch_add(bytes, Relaxed);
        if kept_before >= MOST_BYTES {
            return;
        }
        let stored = match self.owner {
            Owner::Image(image) => FILE.add_code_names(image, text),
            Owner::Module(module) => FILE.add_module_names(module, text),
        };
        stored.unwrap_or_else(warning::cannot_write);
        if kept_before + bytes >= MOST_BYTES {
            let text = b"only the first 32 MB of names of generated code are kept, so later code may be misnamed";
            let _ = FILE.add_note(NoteKind::Loss, text);
        }
    }
}

impl Drop for NameWriter {
    fn drop(&mut self) {
        self.flush();
    }
}
