//! What functions, loops and lines are called where people read them.

use super::{FunctionId, LineRange, Loop, SourceLine, Symbols};
use crate::names::shorten_templates;

impl Symbols {
    /// `file.c:12`
    pub fn line_label(&self, line: SourceLine) -> String {
        format!("{}:{}", self[line.file].name(), line.line)
    }

    /// `loop at file.c:12-19`, or `loop at 0x1a40` where there are no lines.
    pub fn loop_label(&self, found: Loop) -> String {
        let Some(LineRange { file, first, last }) = found.lines else {
            return format!("loop at {:#x}", found.address);
        };
        let file = self[file].name();
        if first == last {
            format!("loop at {file}:{first}")
        } else {
            format!("loop at {file}:{first}-{last}")
        }
    }

    /// The name for people to read: an OpenMP region is called after its parent and line.
    pub fn function_label(&self, id: FunctionId, full: bool) -> String {
        let function = &self[id];
        let Some(parent) = &function.region_of else {
            let hint = function
                .hint
                .iter()
                .map(|hint| format!(" ({})", shorten_templates(hint)));
            return function.bare_name(full) + &hint.collect::<String>();
        };
        let parent = if parent.is_empty() {
            "[unknown]".to_owned()
        } else if full {
            parent.clone()
        } else {
            shorten_templates(parent)
        };
        match function.source {
            Some(source) => format!("{parent} [OpenMP region at line {}]", source.line),
            None => match function.name.rsplit(['.', '+']).next() {
                Some(serial) if serial.starts_with(|c: char| c.is_ascii_digit()) => {
                    format!("{parent} [OpenMP region {serial}]")
                }
                _ => format!("{parent} [OpenMP region]"),
            },
        }
    }

    pub fn module_name(&self, function: FunctionId) -> Option<String> {
        self[function].module.map(|module| self[module].key.name())
    }
}
