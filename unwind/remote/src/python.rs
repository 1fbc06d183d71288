//! Reads Python's frames from outside.

use std::collections::HashMap;

use hprun_python::{Frame, Function, Interpreter, NativeStack, Reader, Thread};
use hprun_unwind::{Module, NativeFrame};

use crate::PythonFrame;
use crate::binary::Mapping;
use crate::memory::{CodeMap, RemoteMemory};
use crate::task::Task;

#[derive(Default)]
pub struct Python {
    /// So many of the process's modules have been looked at.
    modules_seen: usize,
    found: Option<(Interpreter, Box<Reader>)>,
    /// By id, with no line or place.
    functions: Vec<PythonFrame>,
    own_tids: HashMap<u32, u32>,
}

fn interpreter_in(module: &Module, code: &mut CodeMap) -> Option<Interpreter> {
    Interpreter::landmark(module)?;
    Interpreter::of(module, &mut RemoteMemory::new(code, 0, &[])).ok()
}

/// Whether the process has a CPython that it has not started, as LAMMPS mostly has.
pub fn is_dormant(code: &mut CodeMap) -> bool {
    let is_library = |it: &&Mapping| it.path().to_string_lossy().contains("/libpython");
    let library = code.mappings.iter().find(is_library);
    let address = library.map(|it| it.addresses.start);
    let interpreter = (address.and_then(|it| code.load(it)))
        .map(|index| code.loaded[index].module)
        .and_then(|module| interpreter_in(&module, code));
    interpreter.is_some_and(|it| !it.has_started(&mut RemoteMemory::new(code, 0, &[])))
}

impl Python {
    pub fn frames(
        &mut self,
        code: &mut CodeMap,
        tid: u32,
        native: &[NativeFrame],
        is_whole: bool,
    ) -> Vec<PythonFrame> {
        while self.found.is_none()
            && let Some(loaded) = code.loaded.get(self.modules_seen)
        {
            let module = loaded.module;
            let interpreter = interpreter_in(&module, code);
            // SAFETY: all-zero bytes are an empty reader.
            self.found = interpreter.map(|it| (it, unsafe { Box::new_zeroed().assume_init() }));
            self.modules_seen += 1;
        }
        let Some((interpreter, reader)) = &mut self.found else {
            return Vec::new();
        };
        let own_tid = || Task::read(tid, tid).map_or(tid, |it| it.own_tid);
        let native = NativeStack {
            thread: Thread::Tid(*self.own_tids.entry(tid).or_insert_with(own_tid)),
            frames: native,
            is_whole,
        };
        let identify = |function: &Function| {
            self.functions.push(PythonFrame {
                outside: 0,
                name: String::from_utf8_lossy(function.name).into_owned(),
                file: String::from_utf8_lossy(function.file).into_owned(),
                first_line: function.first_line,
                line: 0,
            });
            u32::try_from(self.functions.len() - 1).ok()
        };
        let (mut found, mut passed) = (Vec::new(), 0usize);
        let mut memory = RemoteMemory::new(code, 0, &[]);
        reader.read(
            interpreter,
            native,
            &mut memory,
            identify,
            |frame| match frame {
                Frame::Native(_) => passed += 1,
                Frame::Python { function, line } => {
                    found.push((passed.saturating_sub(1), function, line))
                }
            },
        );
        let frame = |(outside, function, line): (usize, u32, u32)| PythonFrame {
            outside,
            line,
            ..self.functions[function as usize].clone()
        };
        found.into_iter().map(frame).collect()
    }
}
