//! Follows a thread's chain of frames.
//!
//! A signal may come while the interpreter links a frame in or out. The head of the chain can then
//! be a stale pointer, or lead to memory that has just been unmapped. So:
//!
//! - A frame is read with checks, unless it is an object that the frame before it holds.
//! - Its code object is too, unless two sound frames have led here, and the same code was found at
//!   the same instruction before.
//! - A frame must lie below the top of the thread's data stack, and its instruction inside its code.
//! - The frames of one native call count only once they have joined up with those of the next.
//!
//! The frames of a native call that fails these checks are replaced by a frame that says so.

use hprun_unwind::{Memory, NativeFrame};

use crate::layout::Chain;
use crate::objects::{Objects, mix};
use crate::{Bookmark, Interpreter, Thread, lines};

/// The outer frames of a deeper chain are not read.
pub const MOST_FRAMES: usize = 8192;
/// So many frames at the head of the chain may be half built, or freed.
const UNSETTLED_FRAMES: usize = 2;
/// How deep the native calls go that the evaluation function makes while it has no frame.
const HELPER_DEPTH: usize = 2;
const CACHED_LINES: usize = 2048;
/// From 3.12 on, the owners from this one up are those of frames on the native stack.
const NATIVE_OWNER: u8 = 3;
/// The id of a frame that is not shown.
const HIDDEN: u32 = u32::MAX;

const NOT_READ: &str = "[Python frames not read]";
const GARBAGE_COLLECTION: &str = "[garbage collection]";

/// What a frame runs. With no file, it is a phase of the interpreter, named in brackets.
pub struct Function<'a> {
    /// Qualified from 3.11 on.
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub first_line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Native(u64),
    /// `function` is the id that it was given.
    Python {
        function: u32,
        line: u32,
    },
}

#[derive(Clone, Copy)]
pub struct NativeStack<'a> {
    pub thread: Thread,
    /// Innermost first.
    pub frames: &'a [NativeFrame],
    pub is_whole: bool,
}

/// One thread's reader. All-zero bytes are a valid, empty one.
#[repr(C)]
pub struct Reader {
    thread_state: u64,
    cache: [CachedLine; CACHED_LINES],
    found: [Found; MOST_FRAMES + 1],
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct CachedLine {
    code: u64,
    instruction: u64,
    fingerprint: u64,
    function: u32,
    line: u32,
}

#[derive(Clone, Copy)]
struct Found {
    /// The index of the native frame that runs it. Past the last, if the native stack broke.
    native: u32,
    function: u32,
    line: u32,
}

/// One reading of a chain.
struct Pass<'a, M, N> {
    reader: &'a mut Reader,
    interpreter: &'a Interpreter,
    native: NativeStack<'a>,
    objects: Objects<'a, M>,
    identify: N,
    /// How many frames have been found, and how many of those have their native frame.
    count: usize,
    placed: usize,
    sound_frames: usize,
    unsound_frames: usize,
}

impl Reader {
    /// Call it once the ids of functions no longer hold.
    pub fn forget(&mut self) {
        self.cache.fill(CachedLine::default());
    }

    /// For the thread that was last read.
    pub fn bookmark(&self, interpreter: &Interpreter) -> Bookmark {
        Bookmark::new(interpreter.layout, self.thread_state)
    }

    /// Hands `sink` the native frames and Python's, innermost first. A Python frame stands just
    /// outside the native one that runs it, whose address changes far more often. `identify` gives
    /// a function an id, which is cached.
    pub fn read(
        &mut self,
        interpreter: &Interpreter,
        native: NativeStack,
        memory: &mut impl Memory,
        identify: impl FnMut(&Function) -> Option<u32>,
        sink: impl FnMut(Frame),
    ) {
        let mut pass = Pass {
            reader: self,
            interpreter,
            native,
            objects: Objects::new(interpreter.layout, memory),
            identify,
            count: 0,
            placed: 0,
            sound_frames: 0,
            unsound_frames: 0,
        };
        let is_complete = pass.follow().is_some();
        pass.interleave(is_complete, sink);
    }
}

impl<M: Memory, N: FnMut(&Function) -> Option<u32>> Pass<'_, M, N> {
    fn follow(&mut self) -> Option<()> {
        let followed = self.follow_from_head();
        if self.placed == 0
            && let Chain::CFrames(innermost, outer) = self.objects.layout.chain
            && let Some(record) = self.second_record()
        {
            (self.count, self.sound_frames, self.unsound_frames) = (0, 0, 0);
            return self.follow_records(record, innermost, outer);
        }
        followed
    }

    /// A call may publish its record before it links that to the next. But every call keeps its
    /// record at one place in its native frame.
    #[cold]
    fn second_record(&mut self) -> Option<u64> {
        let (layout, state) = (self.objects.layout, self.reader.thread_state);
        let first = self.objects.word(state, layout.thread_frame)?;
        let is_evaluating = |frame: &&NativeFrame| self.interpreter.is_evaluating(frame.address);
        let (innermost, callers) = self.native.frames.split_first()?;
        let is_its = (innermost.sp..callers.first()?.sp).contains(&first);
        let second = callers.iter().find(is_evaluating)?;
        (is_its && is_evaluating(&innermost)).then(|| second.sp.wrapping_add(first - innermost.sp))
    }

    fn follow_from_head(&mut self) -> Option<()> {
        let (thread, last) = (self.native.thread, self.reader.thread_state);
        let Some(state) = self
            .interpreter
            .thread_state(thread, last, &mut self.objects)
        else {
            return Some(());
        };
        self.reader.thread_state = state;
        let first = self.objects.word(state, self.objects.layout.thread_frame)?;
        match self.objects.layout.chain {
            Chain::FrameObjects => self.follow_objects(first),
            Chain::CFrames(innermost, outer) => self.follow_records(first, innermost, outer),
            Chain::EntryFrames => self.follow_entries(first),
        }
    }

    /// Frames are paired from the innermost, since a greenlet's chain lacks the outer ones.
    fn follow_objects(&mut self, mut frame: u64) -> Option<()> {
        while frame != 0 && self.count < MOST_FRAMES {
            frame = self.visit(frame)?;
        }
        let evaluating = |index: &usize| {
            self.interpreter
                .is_evaluating(self.native.frames[*index].address)
        };
        let mut calls = (0..self.native.frames.len()).filter(evaluating).peekable();
        // The innermost call may not have linked its frame in yet, or have taken it out.
        if self.native.is_whole && calls.clone().count() == self.count + 1 {
            calls.next_if(|index| *index <= HELPER_DEPTH);
        }
        let beyond = self.beyond();
        for found in &mut self.reader.found[..self.count] {
            found.native = calls.next().unwrap_or(beyond) as u32;
        }
        self.placed = self.count;
        (frame == 0).then_some(())
    }

    fn follow_records(&mut self, first: u64, innermost: u64, outer: u64) -> Option<()> {
        let mut record = first;
        loop {
            let next = self.objects.word(record, outer)?;
            if next == 0 {
                return Some(());
            }
            let (start, end) = (
                self.objects.word(record, innermost)?,
                self.objects.word(next, innermost)?,
            );
            match self.follow_between(start, end) {
                Some(()) => self.place(record)?,
                // A call publishes its record before it fills it in.
                None if record == first && self.count < MOST_FRAMES => {
                    (self.count, self.sound_frames, self.unsound_frames) = (0, 0, 0);
                }
                None => return None,
            }
            record = next;
        }
    }

    fn follow_between(&mut self, mut frame: u64, end: u64) -> Option<()> {
        while frame != end {
            frame = self.visit(frame)?;
        }
        Some(())
    }

    fn follow_entries(&mut self, mut frame: u64) -> Option<()> {
        while frame != 0 {
            let is_entry = self.is_entry(frame)?;
            let previous = self.visit(frame)?;
            if is_entry {
                self.place(frame)?;
            }
            frame = previous;
        }
        (self.placed == self.count).then_some(())
    }

    fn is_entry(&mut self, frame: u64) -> Option<bool> {
        let layout = self.objects.layout;
        Some(
            layout.minor_version >= 12
                && self.objects.byte(frame, layout.frame_owner)? >= NATIVE_OWNER,
        )
    }

    /// Adds a frame, and returns the one before it.
    #[inline]
    fn visit(&mut self, frame: u64) -> Option<u64> {
        let layout = self.objects.layout;
        let is_settled = self.sound_frames >= UNSETTLED_FRAMES;
        let is_object = layout.chain == Chain::FrameObjects;
        self.objects.is_live = is_object && is_settled;
        let Some(previous) = self.objects.word(frame, layout.frame_previous) else {
            // A generator's first frame is still the head while its chunk is being unmapped.
            let is_head = self.count == 0 && !is_object;
            let state = self.reader.thread_state;
            return is_head
                .then(|| self.objects.last_pushed_frame(state))?
                .filter(|it| *it != frame);
        };
        let mut found = Found {
            native: 0,
            function: HIDDEN,
            line: 0,
        };
        if !self.is_entry(frame)? {
            let is_popped = !is_settled && !is_object && self.is_popped(frame)?;
            match (!is_popped)
                .then(|| self.line_of(frame, is_settled))
                .flatten()
            {
                Some(cached) => {
                    (found.function, found.line) = (cached.function, cached.line);
                    self.sound_frames += 1;
                }
                None if is_settled || self.unsound_frames == UNSETTLED_FRAMES => return None,
                None => self.unsound_frames += 1,
            }
        }
        self.objects.is_live = false;
        *self.reader.found[..MOST_FRAMES].get_mut(self.count)? = found;
        self.count += 1;
        Some(previous)
    }

    fn is_popped(&mut self, frame: u64) -> Option<bool> {
        let (layout, state) = (self.objects.layout, self.reader.thread_state);
        let top = self.objects.word(state, layout.data_stack_top)?;
        Some((top..self.objects.word(state, layout.data_stack_limit)?).contains(&frame))
    }

    #[inline]
    fn line_of(&mut self, frame: u64, is_settled: bool) -> Option<CachedLine> {
        let code = self.objects.code_of(frame)?;
        let instruction = self.objects.instruction_of(frame)?;
        let slot = (mix(mix(0, code), instruction) >> (u64::BITS - CACHED_LINES.ilog2())) as usize;
        let cached = self.reader.cache[slot];
        let was_seen = (cached.code, cached.instruction) == (code, instruction);
        self.objects.is_live = is_settled && was_seen;
        let is_code = self.objects.has_type(code, self.interpreter.code_type);
        let fingerprint = is_code
            .filter(|it| *it)
            .and_then(|_| self.objects.fingerprint(code));
        self.objects.is_live = false;
        if was_seen && cached.fingerprint == fingerprint? {
            return Some(cached);
        }
        let fingerprint = fingerprint?;
        let (function, line) = self.describe(frame, code, instruction)?;
        self.reader.cache[slot] = CachedLine {
            code,
            instruction,
            fingerprint,
            function,
            line,
        };
        Some(self.reader.cache[slot])
    }

    /// A frame's function and line.
    #[inline(never)]
    fn describe(&mut self, frame: u64, code: u64, instruction: u64) -> Option<(u32, u32)> {
        let (objects, layout) = (&mut self.objects, self.interpreter.layout);
        let offset = match layout.minor_version {
            9 => instruction as i64,
            10 => 2 * instruction as i64,
            _ => {
                let bytecode = match layout.frame_bytecode_copy.map(|it| objects.int(frame, it)) {
                    None | Some(Some(0)) => code.wrapping_add(layout.code_bytecode),
                    Some(copy) => {
                        let copies = objects.word(code, layout.code_bytecode_copies)?;
                        objects.word(copies, 8 + 8 * u64::from(copy? as u32))?
                    }
                };
                let index = instruction.wrapping_sub(bytecode) as i64 / 2;
                // As in Python's own tracebacks, a frame counts once it has reached its own code.
                // The frames that the interpreter makes for itself never do.
                if (-1..objects.int(code, layout.code_first_traceable)?.into()).contains(&index) {
                    return Some((HIDDEN, 0));
                }
                let length = objects.word(code, layout.object_size)? as i64;
                (0..length).contains(&index).then_some(2 * index)?
            }
        };
        let first_line = objects.int(code, layout.code_first_line)?;
        let table = objects.word(code, layout.code_line_table)?;
        let line = match offset {
            ..0 => 0,
            _ => lines::line_offset(layout.minor_version, objects.bytes(table)?, offset),
        };
        let (mut name, mut file) = ([0; 512], [0; 4096]);
        let strings = [layout.code_name, layout.code_file].map(|it| objects.word(code, it));
        let function = (self.identify)(&Function {
            name: objects.text(strings[0]?, &mut name)?,
            file: objects.text(strings[1]?, &mut file)?,
            first_line: first_line as u32,
        })?;
        Some((function, first_line.saturating_add(line).max(1) as u32))
    }

    /// Gives the frames found since the last call to the native frame that holds `address`.
    fn place(&mut self, address: u64) -> Option<()> {
        if self.placed == self.count {
            let empty = Found {
                native: 0,
                function: HIDDEN,
                line: 0,
            };
            *self.reader.found[..MOST_FRAMES].get_mut(self.count)? = empty;
            self.count += 1;
        }
        let frames = self.native.frames;
        let holds = |&index: &usize| {
            let end = frames.get(index + 1).map(|caller| caller.sp);
            frames[index].sp != 0
                && end.is_some_and(|end| (frames[index].sp..end).contains(&address))
        };
        let first = self.first_unplaced_native();
        let native = (first.saturating_sub(1)..frames.len()).find(holds);
        self.place_at(native.unwrap_or_else(|| self.next_evaluating(first)));
        Some(())
    }

    fn place_at(&mut self, native: usize) {
        for found in &mut self.reader.found[self.placed..self.count] {
            found.native = native as u32;
        }
        self.placed = self.count;
    }

    fn first_unplaced_native(&self) -> usize {
        let last = self.reader.found[..self.placed].last();
        last.map_or(0, |found| found.native as usize + 1)
    }

    fn next_evaluating(&self, first: usize) -> usize {
        let frames = self.native.frames;
        let found =
            (first..frames.len()).find(|&it| self.interpreter.is_evaluating(frames[it].address));
        found.unwrap_or_else(|| self.beyond().max(first.saturating_sub(1)))
    }

    /// Where the frames go for which no native frame is left.
    fn beyond(&self) -> usize {
        let frames = self.native.frames;
        let outermost = frames
            .iter()
            .rposition(|it| self.interpreter.is_evaluating(it.address));
        outermost
            .filter(|_| self.native.is_whole)
            .unwrap_or(frames.len())
    }

    fn interleave(mut self, is_complete: bool, mut sink: impl FnMut(Frame)) {
        let phase = |name: &str, identify: &mut N| {
            let function = identify(&Function {
                name: name.as_bytes(),
                file: b"",
                first_line: 0,
            })?;
            Some(Frame::Python { function, line: 0 })
        };
        if self.count == MOST_FRAMES {
            let function = match phase(NOT_READ, &mut self.identify) {
                Some(Frame::Python { function, .. }) => function,
                _ => HIDDEN,
            };
            let native = self.reader.found[MOST_FRAMES - 1].native;
            self.reader.found[MOST_FRAMES] = Found {
                native,
                function,
                line: 0,
            };
            self.count += 1;
            self.place_at(self.next_evaluating(self.first_unplaced_native()));
        }
        let mut found = self.reader.found[..self.placed].iter().peekable();
        let mut has_said_so = self.count > MOST_FRAMES;
        for index in 0..=self.native.frames.len() {
            let address = self.native.frames.get(index).map(|frame| frame.address);
            address.inspect(|address| sink(Frame::Native(*address)));
            let mut is_paired = false;
            while let Some(&Found { function, line, .. }) =
                found.next_if(|it| it.native as usize <= index)
            {
                is_paired = true;
                if function != HIDDEN {
                    sink(Frame::Python { function, line });
                }
            }
            let Some(address) = address else { break };
            let name = if self.interpreter.collector.contains(address) {
                GARBAGE_COLLECTION
            } else if is_paired || has_said_so || !self.interpreter.is_evaluating(address) {
                continue;
            } else if index <= HELPER_DEPTH && is_complete {
                // It has yet to link its frame in, or has taken it out.
                continue;
            } else {
                has_said_so = true;
                NOT_READ
            };
            phase(name, &mut self.identify)
                .into_iter()
                .for_each(&mut sink);
        }
    }
}
