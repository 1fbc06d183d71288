//! The analysis against the compiler's own tables, all through real libraries.

extern crate std;

use std::ffi::CStr;
use std::vec::Vec;

use crate::describe::ANALYSIS_BUDGET;
use crate::real_libraries::{load, places};
use crate::row::{Cfa, Row};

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
