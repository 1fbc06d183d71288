//! The row at a place, from what happens between there and a return.
//!
//! The one danger is a call that never returns: the instructions after it belong to another frame.

use super::machine::{Machine, Symbol, Value};
use super::path::{Reader, Router};
use crate::arch::{self, STACK_POINTER};
use crate::code::Text;
use crate::describe::CodeAddress;
use crate::expression::Expressions;
use crate::instruction::Flow;
use crate::row::{Cfa, Location, Origin, Row};

const MAX_PATHS: u32 = 16;
/// How deep callees are followed to see that they return.
const MAX_CALL_DEPTH: u32 = 3;

/// The row at `place`, if a return can be reached by decoding at most `budget` instructions.
#[inline(never)]
pub(crate) fn row_from_return(text: &mut dyn Text, place: CodeAddress, budget: u32) -> Option<Row> {
    let mut reader = Reader { text, budget };
    let pc = place.pc();
    let call = (!place.interrupted).then(|| Call {
        sp: Value::initial(STACK_POINTER),
        callee: direct_callee(&mut reader, pc),
    });
    search(&mut reader, pc, call, 0)
}

fn direct_callee(reader: &mut Reader, return_address: u64) -> Option<u64> {
    let call = reader.decode(return_address.wrapping_sub(arch::DIRECT_CALL_BYTES))?;
    match call.flow {
        Flow::Call(callee) if call.next == return_address => callee,
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Call {
    sp: Value,
    callee: Option<u64>,
}

/// The latest call on a path at each of a few depths of the stack.
struct Calls([Option<Call>; 6]);

impl Calls {
    fn record(&mut self, call: Call) {
        let mut slots = self.0.iter_mut();
        if let Some(slot) = slots.find(|slot| slot.is_none_or(|earlier| earlier.sp == call.sp)) {
            *slot = Some(call);
        }
    }
}

/// Tries paths from `start`, to which `call` returns if there is one.
fn search(reader: &mut Reader, start: u64, call: Option<Call>, depth: u32) -> Option<Row> {
    let mut router = Router::towards(u64::MAX);
    (0..MAX_PATHS)
        .map_while(|_| {
            router
                .start_path()
                .then(|| try_path(reader, &mut router, start, call, depth))
        })
        .flatten()
        .next()
}

fn try_path(
    reader: &mut Reader,
    router: &mut Router,
    start: u64,
    call: Option<Call>,
    depth: u32,
) -> Option<Row> {
    let mut machine = Machine::new();
    let mut calls = Calls([None; _]);
    if let Some(call) = call {
        calls.record(call);
        machine.return_from_call();
    }
    let mut address = start;
    // Whether the stack pointer has risen since the last branch or call, as in an epilogue.
    let mut has_popped = false;
    loop {
        let instruction = reader.decode(address)?;
        let sp = machine.sp();
        machine.execute(&instruction);
        match instruction.flow {
            Flow::Return => break,
            // A callee must be seen to return.
            Flow::TailCall if depth == 0 => break,
            Flow::ComputedJump if depth == 0 && has_popped => break,
            Flow::Call(callee) => calls.record(Call { sp, callee }),
            _ => {}
        }
        has_popped = match machine.sp().above(sp) {
            _ if instruction.flow != Flow::Next => false,
            Some(0) => has_popped,
            rise => rise.is_some_and(|bytes| bytes > 0),
        };
        address = router.follow(&instruction)?;
    }
    let row = row_at_return(&mut machine)?;
    let mut calls = calls.0.into_iter().flatten();
    calls
        .all(|call| returned(reader, call, machine.sp(), depth))
        .then_some(row)
}

/// Whether a path that made `call`, and then came to a return with the stack pointer at `sp`, is
/// real. After a call that never returns, the next function seems to return with nothing popped.
/// A compiler calls with nothing pushed only what it can see to need no aligned stack, and so to
/// make no ordinary call itself.
fn returned(reader: &mut Reader, call: Call, sp: Value, depth: u32) -> bool {
    match (sp.above(call.sp), call.callee) {
        (None | Some(1..), _) => depth == 0,
        (Some(0), Some(callee)) if depth < MAX_CALL_DEPTH => {
            search(reader, callee, None, depth + 1).is_some()
        }
        _ => false,
    }
}

fn row_at_return(machine: &mut Machine) -> Option<Row> {
    let return_address = match arch::LINK_REGISTER {
        Some(link_register) => machine.get(link_register),
        None => machine.load(machine.sp()),
    };
    let caller_sp = machine.sp().plus(arch::CALL_PUSHES_BYTES);
    let mut expressions = Expressions::EMPTY;
    let cfa = match caller_sp.symbol {
        Symbol::Initial(STACK_POINTER) if caller_sp.offset < 0 => return None,
        Symbol::Initial(base) => Cfa::RegisterPlus(base, caller_sp.offset),
        Symbol::Loaded(base, offset) => Cfa::Loaded(base, offset, caller_sp.offset),
        Symbol::OtherStack(switch) => {
            Cfa::Expression(switch.plus(caller_sp.offset, &mut expressions)?)
        }
        _ => return None,
    };
    let saved = |register| locate(machine.get(register), caller_sp).unwrap_or(Location::Undefined);
    let return_address = locate(return_address, caller_sp)?;
    Some(Row {
        expressions,
        ..Row::with_saved(Origin::Instructions, cfa, return_address, saved)
    })
}

fn locate(value: Value, caller_sp: Value) -> Option<Location> {
    if let Symbol::Initial(register) = value.symbol {
        return Some(Location::RegisterPlus(register, value.offset));
    }
    let address = value.source()?;
    match (address.above(caller_sp), address.symbol) {
        (Some(offset), _) => Some(Location::AtCfa(offset)),
        (None, Symbol::Initial(base)) => Some(Location::AtRegister(base, address.offset)),
        _ => None,
    }
}
