//! What a call instruction says of where it leads.
//!
//! A function that ends by jumping to another leaves no frame. That would hide an MPI call, or the
//! function that opened an OpenMP region, so for those two the missing frames are read from the code.

use itertools::Itertools;

use super::elf::Text;
use super::extents::{Extent, Extents};
use super::roles::is_runtime_entry;
use crate::code::Flow;

/// A function that only passes a call on is small.
const LARGEST_SEARCHED: u64 = 16 << 10;

#[derive(Default)]
pub struct Callee<'a> {
    /// The function of another module that is called, or jumped to from `passed`.
    pub import: Option<String>,
    /// A function of this module that ends by jumping into MPI or OpenMP, and where, if only once.
    pub passed: Option<(Extent<'a>, Option<u64>)>,
}

impl<'a> Callee<'a> {
    pub fn at(target: u64, extents: &Extents<'a>, text: &Text) -> Option<Self> {
        let extent = extents.find(target)?;
        if extent.is_stub {
            return Some(Self {
                import: Some(extent.name()?.into_owned()),
                passed: None,
            });
        }
        if !extents.imports_a_runtime
            || extent.addresses.end - extent.addresses.start > LARGEST_SEARCHED
        {
            return None;
        }
        let instructions = crate::code::decode(
            text.architecture,
            extent.addresses.start,
            text.get(&extent.addresses)?,
        );
        let jumps = instructions.iter().filter_map(|instruction| {
            let (Flow::Jump(target) | Flow::Branch(target)) = instruction.flow else {
                return None;
            };
            let stub = extents.find(target).filter(|found| found.is_stub)?;
            Some((
                instruction.address,
                stub.name()
                    .filter(|name| is_runtime_entry(name))?
                    .into_owned(),
            ))
        });
        let (addresses, imports): (Vec<u64>, Vec<String>) = jumps.unzip();
        (!addresses.is_empty()).then(|| Self {
            import: imports.into_iter().all_equal_value().ok(),
            passed: Some((extent, addresses.into_iter().exactly_one().ok())),
        })
    }
}
