//! One call that the program is making, and its arguments.

use hprun_profile::mpi::{Presence, SharedCall};

use crate::counts::Counts;
use crate::datatypes;
use crate::entries::Entry;
use crate::functions::Form;
use crate::library::{Abi, Handle, Library};
use crate::stubs::Arguments;
use crate::thread::Thread;

pub const SUCCESS: i32 = 0;

#[derive(Clone, Copy)]
pub struct Call {
    pub entry: &'static Entry,
    pub arguments: Arguments,
    pub thread: &'static Thread,
    pub record: &'static SharedCall,
    /// `None` while sampling is paused.
    pub counts: Option<Counts>,
    /// `datatypes::freed_count` as it was before the call.
    pub freed_types: u64,
}

impl Call {
    /// Makes the call, and times it. A thread that only polls has no `presence` in it.
    #[inline(always)]
    pub fn run(&self, presence: Option<Presence>) -> i32 {
        let start_ns = self.thread.now_ns();
        presence.inspect(|it| {
            self.record
                .enter(*it, start_ns, self.counts.map_or(0, Counts::node))
        });
        // SAFETY: they are the program's own, but perhaps for a status that it does not want.
        let result = unsafe { self.arguments.pass_to(self.entry.original) };
        let end_ns = self.thread.now_ns();
        self.record.leave();
        if let Some(counts) = self.counts {
            let is_traced = self.thread.trace(start_ns, end_ns, counts.node());
            counts.add_time(end_ns - start_ns, is_traced);
        }
        result
    }

    #[inline(always)]
    pub fn library(&self) -> &'static Library {
        self.entry.library
    }

    #[inline(always)]
    pub fn abi(&self) -> &'static Abi {
        &self.entry.library.abi
    }

    #[inline(always)]
    pub fn arity(&self) -> usize {
        self.entry.variant.function.arity
    }

    #[inline(always)]
    pub fn form(&self) -> Form {
        self.entry.variant.form
    }

    #[inline(always)]
    pub fn int(&self, position: usize) -> i32 {
        self.arguments[position] as i32
    }

    #[inline(always)]
    pub fn handle(&self, position: usize) -> Handle {
        self.abi().handle(self.arguments[position])
    }

    /// # Safety
    /// The argument is null or points to a handle.
    #[inline(always)]
    pub unsafe fn handle_at(&self, position: usize) -> Option<Handle> {
        let address = Some(self.arguments[position]).filter(|address| *address != 0)?;
        // SAFETY: the caller's promise.
        Some(unsafe { self.abi().handle_in(address, 0) })
    }

    #[inline(always)]
    pub fn count(&self, position: usize) -> i64 {
        match self.entry.variant.is_large {
            true => self.arguments[position] as i64,
            false => self.int(position).into(),
        }
    }

    /// # Safety
    /// The argument points to more than `index` counts.
    #[inline(always)]
    pub unsafe fn count_in(&self, position: usize, index: usize) -> i64 {
        let array = self.arguments[position];
        // SAFETY: the caller's promise.
        unsafe {
            match self.entry.variant.is_large {
                true => (array as *const i64).add(index).read_unaligned(),
                false => (array as *const i32).add(index).read_unaligned().into(),
            }
        }
    }

    /// # Safety
    /// The call has succeeded, and has used this datatype if the count is positive.
    #[inline(always)]
    pub unsafe fn bytes(&self, count: i64, datatype: Handle) -> u64 {
        if count <= 0 || datatype == self.abi().null_datatype {
            return 0;
        }
        // SAFETY: the caller's promise.
        let size = unsafe { datatypes::size(self.library(), datatype, self.freed_types) };
        size.saturating_mul(count as u64)
    }

    /// # Safety
    /// As for `bytes`, with the count at this position and the datatype at the next.
    #[inline(always)]
    pub unsafe fn buffer_bytes(&self, position: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.bytes(self.count(position), self.handle(position + 1)) }
    }
}
