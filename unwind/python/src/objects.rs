//! Reads the fields of the interpreter's objects.

use hprun_unwind::Memory;

use crate::layout::{Chain, Layout};

/// So many words of a line table go into a fingerprint.
const TABLE_WORDS: u64 = 4;
const LONGEST_STRING: u64 = 4096;
/// From 3.14 on, these bits of a pointer to code say who counts the reference.
const TAG_BITS: u64 = 7;

pub(crate) struct Objects<'m, M> {
    pub layout: &'static Layout,
    memory: &'m mut M,
    /// What is read next is known to be alive.
    pub is_live: bool,
}

/// The characters of a `str`.
struct Characters {
    address: u64,
    count: u64,
    width: u64,
}

#[inline]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<'m, M: Memory> Objects<'m, M> {
    pub fn new(layout: &'static Layout, memory: &'m mut M) -> Self {
        Self {
            layout,
            memory,
            is_live: false,
        }
    }

    /// Every object is aligned, so only whole words are read, and none crosses into another page.
    #[inline]
    pub fn word(&mut self, object: u64, offset: u64) -> Option<u64> {
        let address = object.wrapping_add(offset);
        match self.is_live {
            _ if object == 0 || !address.is_multiple_of(8) => None,
            true => self.memory.read_live_word(address),
            false => self.memory.read_word(address),
        }
    }

    /// The bytes from `offset` to the end of their word.
    #[inline]
    fn part(&mut self, object: u64, offset: u64) -> Option<u64> {
        Some(self.word(object, offset & !7)? >> (8 * (offset & 7)))
    }

    #[inline]
    pub fn int(&mut self, object: u64, offset: u64) -> Option<i32> {
        self.part(object, offset).map(|bytes| bytes as i32)
    }

    #[inline]
    pub fn byte(&mut self, object: u64, offset: u64) -> Option<u8> {
        self.part(object, offset).map(|bytes| bytes as u8)
    }

    /// Whether a thread's state has any frame.
    pub fn is_running(&mut self, state: u64) -> Option<bool> {
        let first = self.word(state, self.layout.thread_frame)?;
        Some(match self.layout.chain {
            // The record at the root has none outside it.
            Chain::CFrames(_, outer) => self.word(first, outer)? != 0,
            Chain::FrameObjects | Chain::EntryFrames => first != 0,
        })
    }

    #[inline]
    pub fn code_of(&mut self, frame: u64) -> Option<u64> {
        Some(self.word(frame, self.layout.frame_code)? & !TAG_BITS)
    }

    /// An index up to 3.10, and later an address.
    #[inline]
    pub fn instruction_of(&mut self, frame: u64) -> Option<u64> {
        match self.layout.chain {
            Chain::FrameObjects => Some(self.int(frame, self.layout.frame_instruction)? as u64),
            _ => self.word(frame, self.layout.frame_instruction),
        }
    }

    /// The frame at the top of a thread's data stack, where frames lie end to end.
    #[cold]
    pub fn last_pushed_frame(&mut self, state: u64) -> Option<u64> {
        let layout = self.layout;
        let top = self.word(state, layout.data_stack_top)?;
        let chunk = self.word(state, layout.data_stack_chunk)?;
        // The first chunk's first word is not used.
        let is_first = self.word(chunk, layout.chunk_previous)? == 0;
        let mut frame = chunk.checked_add(layout.chunk_data + 8 * u64::from(is_first))?;
        loop {
            let (code, mut words) = (self.code_of(frame)?, layout.other_frame_words);
            for field in layout.code_frame_words {
                words += u64::from(self.int(code, *field)? as u32);
            }
            match frame.checked_add(8 * words)? {
                next if next == top => return Some(frame),
                next => frame = (frame < next && next < top).then_some(next)?,
            }
        }
    }

    /// A program that names `PyCode_Type` may have been given a copy, which has the same name.
    #[inline]
    pub fn has_type(&mut self, object: u64, wanted: u64) -> Option<bool> {
        let (found, name) = (
            self.word(object, self.layout.object_type)?,
            self.layout.type_name,
        );
        let mut name_of = |kind: u64| self.memory.read_word(kind.wrapping_add(name) & !7);
        Some(found == wanted || name_of(found)? == name_of(wanted)?)
    }

    /// Tells a code object from another that had its address before. The allocator hands the
    /// addresses of their strings out again too, so those are read.
    #[inline]
    pub fn fingerprint(&mut self, code: u64) -> Option<u64> {
        let layout = self.layout;
        let name = self.word(code, layout.code_name)?;
        let file = self.word(code, layout.code_file)?;
        let table = self.word(code, layout.code_line_table)?;
        let first_line = self.int(code, layout.code_first_line)? as u64;
        let mut hash = [name, file, table, first_line].into_iter().fold(1, mix);
        if let Some(version) = (layout.code_version).and_then(|offset| self.int(code, offset))
            && version != 0
        {
            return Some(mix(hash, version as u64));
        }
        for string in [name, file] {
            let Characters {
                address,
                count,
                width,
            } = self.characters(string)?;
            hash = self.mix_in(hash, address, count * width)?;
        }
        let size = self.word(table, layout.object_size)?;
        let start = table.wrapping_add(layout.bytes_data);
        self.mix_in(mix(hash, size), start, size.min(8 * TABLE_WORDS))
    }

    #[inline]
    fn mix_in(&mut self, hash: u64, address: u64, bytes: u64) -> Option<u64> {
        (0..bytes.div_ceil(8)).try_fold(hash, |hash, index| {
            Some(mix(hash, self.word(address, 8 * index)?))
        })
    }

    #[inline]
    fn characters(&mut self, string: u64) -> Option<Characters> {
        let layout = self.layout;
        let state = self.int(string, layout.string_state)? as u64;
        let width = state >> layout.string_width_bit & 7;
        let is_set = |bit: u32| state >> bit & 1 != 0;
        let address = match (
            is_set(layout.string_compact_bit),
            is_set(layout.string_ascii_bit),
        ) {
            (true, true) => string.wrapping_add(layout.ascii_data),
            (true, false) => string.wrapping_add(layout.string_data),
            (false, _) => self.word(string, layout.string_data)?,
        };
        let count = self.word(string, layout.string_length)?.min(LONGEST_STRING);
        width.is_power_of_two().then_some(Characters {
            address,
            count,
            width,
        })
    }

    /// As much of a `str` as fits, in UTF-8.
    pub fn text<'b>(&mut self, string: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let Characters {
            address,
            count,
            width,
        } = self.characters(string)?;
        let mut length = 0;
        for index in 0..count {
            let point = self.part(address, index * width)? & ((1 << (8 * width)) - 1);
            let Some(place) = buffer.get_mut(length..length + 4) else {
                break;
            };
            length += match char::from_u32(point as u32) {
                Some(character) => character.encode_utf8(place).len(),
                // A surrogate stands for a byte of a file's name that is not UTF-8.
                None => {
                    place[0] = point as u8;
                    1
                }
            };
        }
        Some(&buffer[..length])
    }

    /// The contents of a `bytes`, as far as they can be read.
    pub fn bytes(&mut self, object: u64) -> Option<impl Iterator<Item = u8>> {
        let size = self.word(object, self.layout.object_size)?;
        let start = self.layout.bytes_data;
        let words =
            (0..size.div_ceil(8)).map_while(move |index| self.word(object, start + 8 * index));
        Some(words.flat_map(u64::to_le_bytes).take(size as usize))
    }
}
