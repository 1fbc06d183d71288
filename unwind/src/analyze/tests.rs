//! The analysis against the compiler's own tables, all through real libraries.

extern crate std;

use std::ffi::CStr;
use std::vec::Vec;

use crate::describe::{ANALYSIS_BUDGET, Place};
use crate::instruction::Flow;
use crate::row::{Cfa, Row};
use crate::{Module, arch, cfi};

/// Only one instruction in so many is tried, to save time.
const STRIDE: usize = 23;

#[derive(Debug, Default)]
struct Tally {
    right: usize,
    /// Each names a different register, such as the frame pointer and the stack pointer.
    incomparable: usize,
    wrong: Vec<u64>,
}

impl Tally {
    fn add(&mut self, found: &Row, expected: &Row, offset: u64) {
        match (found.cfa, expected.cfa) {
            (Cfa::RegisterPlus(base, size), Cfa::RegisterPlus(expected_base, expected_size))
                if base == expected_base =>
            {
                if size == expected_size {
                    self.right += 1;
                } else {
                    self.wrong.push(offset);
                }
            }
            _ => self.incomparable += 1,
        }
    }
}

/// The library called `name`, and the address of its `function`.
fn load(name: &CStr, function: &CStr) -> (Module, u64) {
    // SAFETY: the names are C strings, and the library is never unloaded.
    unsafe {
        let address = libc::dlsym(
            libc::dlopen(name.as_ptr(), libc::RTLD_LAZY),
            function.as_ptr(),
        );
        let mut info = std::mem::zeroed();
        assert_ne!(libc::dladdr(address, &mut info), 0, "{name:?} is missing");
        (
            Module::loaded_at(info.dli_fbase as u64, |_| true).unwrap(),
            address as u64,
        )
    }
}

/// Places in the functions of `module` that can run, with what the table says of them.
fn places(module: &Module, address: u64) -> impl Iterator<Item = (Place, Row)> {
    let code = module.code_around(address).unwrap();
    let mut places = Vec::new();
    let (mut address, mut covered_until, mut may_be_padding) = (code.start, 0, false);
    while !code.from(address).is_empty() {
        if address >= covered_until {
            covered_until = cfi::search_index(module, address).map_or(0, |entry| entry.range.end);
        }
        let Some(instruction) = arch::decode(code, address).filter(|_| address < covered_until)
        else {
            address = covered_until.max(address + 1);
            continue;
        };
        may_be_padding &= instruction.flow == Flow::Next
            && instruction.effects().count() == 0
            && instruction.clobbered == 0;
        if !may_be_padding {
            places.push(Place {
                address,
                interrupted: true,
            });
        }
        if let Flow::Call(_) = instruction.flow {
            places.push(Place {
                address: instruction.next - 1,
                interrupted: false,
            });
        }
        may_be_padding |= !matches!(instruction.flow, Flow::Next | Flow::Branch(_));
        address = instruction.next;
    }
    let with_row = |place: Place| Some((place, cfi::search_index(module, place.address)?.row));
    places.into_iter().step_by(STRIDE).filter_map(with_row)
}

/// Requires an answer for most places, and that no more than `wrong_percent` be wrong.
fn check_library(name: &CStr, function: &CStr, wrong_percent: f64) {
    let (module, address) = load(name, function);
    let mut code = module.code_around(address).unwrap();
    let (mut tally, mut total) = (Tally::default(), 0);
    for (place, expected) in places(&module, address) {
        total += 1;
        if let Some(row) = super::row_from_return(&mut code, place, ANALYSIS_BUDGET) {
            tally.add(&row, &expected, place.pc() - module.bias());
        }
    }
    let Tally {
        right,
        incomparable,
        wrong,
    } = tally;
    let answered = right + incomparable + wrong.len();
    std::println!(
        "{name:?}: {total} places, {answered} answered, {right} right, {} wrong",
        wrong.len()
    );
    assert!(total > 1000 && answered > total * 85 / 100 && right > total / 2);
    assert!(
        wrong.len() as f64 <= total as f64 * wrong_percent / 100.0,
        "wrong at {wrong:x?}"
    );
}

/// Some of its assembly has a wrong table.
#[test]
fn agrees_with_the_tables_of_libc() {
    check_library(c"libc.so.6", c"qsort", 0.5);
}

#[test]
fn agrees_with_the_tables_of_libm() {
    check_library(c"libm.so.6", c"lgamma", 0.5);
}

/// Its handlers of exceptions lie end to end, and each ends with a call that never returns.
#[test]
fn agrees_with_the_tables_of_the_cpp_library() {
    check_library(c"libstdc++.so.6", c"__cxa_demangle", 2.0);
}
