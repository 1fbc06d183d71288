//! For tests: places all through this machine's libraries, with what gimli finds in their tables.

extern crate std;

use std::ffi::CStr;
use std::vec::Vec;

use crate::describe::CodeAddress;
use crate::instruction::Flow;
use crate::row::Row;
use crate::{Module, arch, cfi};

/// Only one instruction in so many is tried, to save time.
const STRIDE: usize = 23;

/// The library called `name`, and the address of its `function`.
pub fn load(name: &CStr, function: &CStr) -> (Module, u64) {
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
pub fn places(module: &Module, address: u64) -> impl Iterator<Item = (CodeAddress, Row)> {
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
            places.push(CodeAddress {
                address,
                interrupted: true,
            });
        }
        if let Flow::Call(_) = instruction.flow {
            places.push(CodeAddress {
                address: instruction.next - 1,
                interrupted: false,
            });
        }
        may_be_padding |= !matches!(instruction.flow, Flow::Next | Flow::Branch(_));
        address = instruction.next;
    }
    let with_row =
        |place: CodeAddress| Some((place, cfi::search_index(module, place.address)?.row));
    places.into_iter().step_by(STRIDE).filter_map(with_row)
}
