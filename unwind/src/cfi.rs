//! Rows from DWARF call-frame information, in `.eh_frame` or `.debug_frame`.

use core::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CommonInformationEntry, DebugFrame, EhFrame, EhFrameOffset,
    FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

use crate::expression::{Bytes, Expression};
use crate::row::{Cfa, Location, Origin, Row};
use crate::{Module, arch, elf};

/// What a table says about one address.
pub(crate) struct Entry {
    pub row: Row,
    /// The run-time addresses for which `row` holds.
    pub range: Range<u64>,
    /// The run-time address at which the function starts.
    pub function_start: u64,
}

struct FixedStorage;

impl gimli::UnwindContextStorage<usize> for FixedStorage {
    // Vector registers have rules too.
    type Rules = [(gimli::Register, RegisterRule<usize>); arch::REGISTER_COUNT + 16];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// Looks `address` up through the module's `.eh_frame_hdr`.
pub(crate) fn search_index(module: &Module, address: u64) -> Option<Entry> {
    let index = module.index()?;
    let section = eh_frame(index.eh_frame);
    let bases = BaseAddresses::default().set_eh_frame(index.eh_frame.as_ptr() as u64);
    let local = module.local_address(address);
    let offset = EhFrameOffset(index.search(local)?);
    let function = section
        .fde_from_offset(&bases, offset, EhFrame::cie_from_offset)
        .ok()
        .filter(|function| function.contains(local))?;
    entry(
        &section,
        &bases,
        &function,
        local,
        module.run_time_address(0),
    )
}

/// The run-time addresses of the function that holds `address`.
pub(crate) fn function_around(module: &Module, address: u64) -> Option<Range<u64>> {
    let index = module.index()?;
    let bases = BaseAddresses::default().set_eh_frame(index.eh_frame.as_ptr() as u64);
    let local = module.local_address(address);
    let offset = EhFrameOffset(index.search(local)?);
    let function =
        eh_frame(index.eh_frame).fde_from_offset(&bases, offset, EhFrame::cie_from_offset);
    let function = function.ok().filter(|function| function.contains(local))?;
    let start = module.run_time_address(function.initial_address());
    Some(start..start.checked_add(function.len())?)
}

/// Looks `address` up in the tables of the module's `file` that have no index, entry by entry.
pub(crate) fn search_file(module: &Module, file: &[u8], address: u64) -> Option<Entry> {
    let is_indexed = module.index().is_some();
    if !is_indexed && let Some((section_address, bytes)) = elf::section(file, b".eh_frame") {
        let bases = BaseAddresses::default().set_eh_frame(section_address);
        if let Some(entry) = scan(&eh_frame(bytes), &bases, address, module.bias()) {
            return Some(entry);
        }
    }
    let mut section = DebugFrame::new(elf::section(file, b".debug_frame")?.1, LittleEndian);
    section.set_vendor(arch::DWARF_VENDOR);
    scan(&section, &BaseAddresses::default(), address, module.bias())
}

fn eh_frame(bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(arch::DWARF_VENDOR);
    section
}

fn scan<'a, Section: UnwindSection<Bytes<'a>>>(
    section: &Section,
    bases: &BaseAddresses,
    address: u64,
    bias: u64,
) -> Option<Entry> {
    let linked_address = address.wrapping_sub(bias);
    let mut entries = section.entries(bases);
    // Neighbours nearly always share their common entry, which is slow to parse.
    let mut latest: Option<CommonInformationEntry<Bytes<'a>>> = None;
    let mut common_entry =
        |section: &Section, bases: &BaseAddresses, offset: Section::Offset| match &latest {
            Some(common) if common.offset() == gimli::UnwindOffset::into(offset) => {
                Ok(common.clone())
            }
            _ => Ok(latest
                .insert(section.cie_from_offset(bases, offset)?)
                .clone()),
        };
    loop {
        if let gimli::CieOrFde::Fde(partial) = entries.next().ok()??
            && let Ok(function) = partial.parse(&mut common_entry)
            // The linker leaves the entries of functions that it discarded, at address 0.
            && function.initial_address() != 0
            && function.contains(linked_address)
        {
            return entry(section, bases, &function, linked_address, bias);
        }
    }
}

/// Runs the function's program up to `address`. Adding `bias` to its addresses gives run-time ones.
#[inline(never)]
fn entry<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    bases: &BaseAddresses,
    function: &FrameDescriptionEntry<Bytes<'a>>,
    address: u64,
    bias: u64,
) -> Option<Entry> {
    let mut context = UnwindContext::<usize, FixedStorage>::new_in();
    let found = function
        .unwind_info_for_address(section, bases, &mut context, address)
        .ok()?;
    let end = found.end_address().min(function.end_address());
    Some(Entry {
        row: convert_row(section, function, found)?,
        range: found.start_address().wrapping_add(bias)..end.wrapping_add(bias),
        function_start: function.initial_address().wrapping_add(bias),
    })
}

fn convert_row<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    function: &FrameDescriptionEntry<Bytes<'a>>,
    found: &UnwindTableRow<usize, FixedStorage>,
) -> Option<Row> {
    let mut row = Row::root();
    let return_register = function.cie().return_address_register();
    if found.register(return_register) == Some(RegisterRule::Undefined) {
        return Some(row);
    }
    if function.is_signal_trampoline() {
        row.origin = Origin::SignalFrame;
    }
    let mut copy = |expression: &UnwindExpression<usize>| {
        row.expressions.add(expression.get(section).ok()?.0.slice())
    };
    row.cfa = match found.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::RegisterPlus(arch::tracked_register(*register)?, narrow(*offset)?)
        }
        CfaRule::Expression(expression) => Cfa::Expression(copy(expression)?),
    };
    let mut return_address = arch::tracked_register(return_register).map(Location::unchanged);
    for (register, rule) in found.registers() {
        if *rule == RegisterRule::SameValue {
            continue;
        }
        if *register == return_register {
            return_address = convert_rule(rule, &mut copy);
        } else if let Some(tracked) = arch::tracked_register(*register) {
            let location = convert_rule(rule, &mut copy).unwrap_or(Location::Undefined);
            *row.registers.get_mut(usize::from(tracked))? = location;
        }
    }
    row.return_address = return_address?;
    // On aarch64, glibc's resolver of lazy binding leaves what the PLT pushed out of its frame.
    let sp = &mut row.registers[usize::from(arch::STACK_POINTER)];
    if let (Location::CfaPlus(0), Location::AtCfa(offset @ 0..)) = (*sp, row.return_address) {
        *sp = Location::CfaPlus(offset.checked_add(8)?);
    }
    Some(row)
}

fn convert_rule(
    rule: &RegisterRule<usize>,
    copy: &mut impl FnMut(&UnwindExpression<usize>) -> Option<Expression>,
) -> Option<Location> {
    Some(match rule {
        RegisterRule::Offset(offset) => Location::AtCfa(narrow(*offset)?),
        RegisterRule::ValOffset(offset) => Location::CfaPlus(narrow(*offset)?),
        RegisterRule::Register(other) => Location::unchanged(arch::tracked_register(*other)?),
        RegisterRule::Expression(expression) => Location::AtExpression(copy(expression)?),
        RegisterRule::ValExpression(expression) => Location::Expression(copy(expression)?),
        _ => return None,
    })
}

fn narrow(offset: i64) -> Option<i32> {
    offset.try_into().ok()
}
