//! The row in a function that never returns, from what happened since it started.
//!
//! Nothing says where that was, so the result is a guess: the nearest address that looks like the
//! start of a function, and from which a path builds a proper frame on its way to the place.

use super::machine::{Machine, Value};
use super::path::{Reader, Router};
use super::straight_line;
use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::code::Code;
use crate::describe::{ANALYSIS_BUDGET, CodeAddress};
use crate::instruction::{Effect, Flow, Instruction};
use crate::row::{Cfa, Location, Origin, Register, Row};

const MAX_FUNCTION_BYTES: u64 = 8192;
const MAX_PATHS: u32 = 4;
/// A start that builds no frame within this many instructions is taken for a label in a body.
const MAX_PROLOGUE_DELAY: u32 = 16;
const STACK_ALIGNMENT: i32 = 16;

/// Where the function that holds `place` may start, nearest first.
pub(crate) fn possible_starts(code: Code, place: CodeAddress) -> impl Iterator<Item = u64> {
    let lowest = place
        .address
        .saturating_sub(MAX_FUNCTION_BYTES)
        .max(code.start);
    (lowest..=place.address)
        .rev()
        .filter(move |&start| arch::may_start_function(code, start))
}

/// A guess at the row at `place`, in a function that has one of `starts`.
#[inline(never)]
pub(crate) fn row_from_start(
    mut code: Code,
    place: CodeAddress,
    starts: &mut dyn Iterator<Item = u64>,
) -> Option<Row> {
    let pc = place.pc();
    let mut reader = Reader {
        text: &mut code,
        budget: ANALYSIS_BUDGET,
    };
    let mut frameless = None;
    for start in starts {
        let mut router = Router::towards(pc);
        let Some(mut machine) = arrive(&mut reader, &mut router, start, pc) else {
            continue;
        };
        let is_frameless = machine.sp() == Value::initial(STACK_POINTER);
        let row = row_since_entry(&machine);
        if has_proper_frame(&machine) {
            return row;
        }
        if place.interrupted {
            // The place may be in a prologue, which shows in what comes next.
            let is_call = |_, flow| matches!(flow, Flow::Call(_));
            if run(&mut reader, &mut router, &mut machine, pc, is_call).is_some()
                && has_proper_frame(&machine)
            {
                return row;
            }
            frameless = frameless.or(row.filter(|_| is_frameless));
        }
    }
    frameless
}

/// Whether a function that starts at `start` can come to `pc`.
pub(crate) fn reaches(code: Code, start: u64, pc: u64) -> bool {
    machine_at(code, start, pc).is_some()
}

/// How far above the stack pointer the function at `start` has its frame pointer at `pc`, if its
/// frame has a fixed size.
pub(crate) fn frame_pointer_offset(code: Code, start: u64, pc: u64) -> Option<i32> {
    // The path that is followed may go round an `alloca` that the thread went through.
    let takes_any_amount = |instruction: Instruction| {
        let is_sum = |effect| {
            matches!(
                effect,
                Effect::Sum {
                    to: STACK_POINTER,
                    ..
                } | Effect::SubtractLoaded {
                    to: STACK_POINTER,
                    ..
                }
            )
        };
        instruction.clobbered & 1 << STACK_POINTER != 0 || instruction.effects().any(is_sum)
    };
    let mut before = straight_line(code, start).take_while(|instruction| instruction.next <= pc);
    let machine = machine_at(code, start, pc).filter(|_| !before.any(takes_any_amount))?;
    machine.get(FRAME_POINTER).above(machine.sp())
}

fn machine_at(mut code: Code, start: u64, pc: u64) -> Option<Machine> {
    let mut reader = Reader {
        text: &mut code,
        budget: ANALYSIS_BUDGET,
    };
    arrive(&mut reader, &mut Router::towards(pc), start, pc)
}

/// The state at `pc`, on the first path that leads there from `start`.
#[inline(always)]
fn arrive(reader: &mut Reader, router: &mut Router, start: u64, pc: u64) -> Option<Machine> {
    let mut paths = (0..MAX_PATHS).map_while(|_| {
        router.start_path().then(|| {
            let mut machine = Machine::new();
            run(reader, router, &mut machine, start, |address, _| {
                address == pc
            })
            .map(|()| machine)
        })
    });
    paths.find_map(|machine| machine)
}

/// Runs `machine` from `address` up to a goal, as long as it behaves as a whole function would.
fn run(
    reader: &mut Reader,
    router: &mut Router,
    machine: &mut Machine,
    mut address: u64,
    is_goal: impl Fn(u64, Flow) -> bool,
) -> Option<()> {
    let mut frameless_instructions = 0;
    loop {
        let instruction = reader.decode(address)?;
        if is_goal(address, instruction.flow) {
            return Some(());
        }
        machine.execute(&instruction);
        let depth = Value::initial(STACK_POINTER).above(machine.sp());
        frameless_instructions += u32::from(depth == Some(0));
        let is_bad_call = matches!(instruction.flow, Flow::Call(_)) && !has_proper_frame(machine);
        if is_bad_call
            || depth.is_some_and(|bytes| bytes < 0)
            || frameless_instructions > MAX_PROLOGUE_DELAY
        {
            return None;
        }
        address = router.follow(&instruction)?;
    }
}

/// Whether the function could make a call.
fn has_proper_frame(machine: &Machine) -> bool {
    let entry_sp = Value::initial(STACK_POINTER);
    match entry_sp.above(machine.sp()) {
        Some(bytes) => {
            bytes > 0 && bytes.wrapping_add(arch::CALL_PUSHES_BYTES) % STACK_ALIGNMENT == 0
        }
        None => entry_sp.above(machine.get(FRAME_POINTER)).is_some(),
    }
}

fn row_since_entry(machine: &Machine) -> Option<Row> {
    let caller_sp = Value::initial(STACK_POINTER).plus(arch::CALL_PUSHES_BYTES);
    let from = |base| Some(Cfa::RegisterPlus(base, caller_sp.above(machine.get(base))?));
    let locate = |register: Register| {
        let initial = Value::initial(register);
        let saved = machine
            .address_of(initial)
            .and_then(|address| address.above(caller_sp));
        let unchanged = (machine.get(register) == initial).then_some(Location::unchanged(register));
        saved.map(Location::AtCfa).or(unchanged)
    };
    let has_record = matches!(locate(FRAME_POINTER), Some(Location::AtCfa(_)));
    // A frame pointer stays right if the stack pointer moves on another path.
    let cfa = from(FRAME_POINTER)
        .filter(|_| has_record)
        .or(from(STACK_POINTER))?;
    let return_address = match arch::LINK_REGISTER {
        Some(link_register) => locate(link_register)?,
        None => Location::AtCfa(-arch::CALL_PUSHES_BYTES),
    };
    let saved = |register| locate(register).unwrap_or(Location::Undefined);
    Some(Row::with_saved(
        Origin::GuessInModule,
        cfa,
        return_address,
        saved,
    ))
}
