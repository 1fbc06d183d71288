//! Where a function was written, and in what scope.
//!
//! An instance of a function refers to its definition, and that to its declaration. They may be in
//! other units, after link-time optimisation, or in the file that `dwz` has made.

use std::cell::{OnceCell, RefCell};
use std::iter::successors;
use std::path::PathBuf;
use std::rc::Rc;

use gimli::{
    AttributeValue, DebugInfoOffset, DwAt, DwTag, Dwarf, DwarfFileType, Unit, UnitHeader,
    UnitOffset, UnitRef,
};
use hpprof_model::names::Name;
use rustc_hash::FxHashMap;

use super::dwarf::{Reader, path_of};

/// A definition refers to its declaration through at most a few other entries.
const MAX_REFERENCES: usize = 8;
const MAX_SCOPES: usize = 32;

#[derive(Clone, Copy)]
pub struct Entry<'u, 'a> {
    pub unit: UnitRef<'u, Reader<'a>>,
    pub offset: UnitOffset,
}

impl<'a> Entry<'_, 'a> {
    fn value(self, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.unit.entry(self.offset).ok()?.attr_value(name)
    }

    fn number(self, name: DwAt) -> Option<u64> {
        self.unit.entry(self.offset).ok()?.attr(name)?.udata_value()
    }

    fn text(self, name: DwAt) -> Option<String> {
        let text = self.unit.attr_string(self.value(name)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    fn file(self) -> Option<String> {
        let Self { unit, .. } = self;
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(self.number(gimli::DW_AT_decl_file)?)?;
        let mut path: PathBuf = unit.comp_dir.map(path_of).unwrap_or_default();
        // Directory 0 is the compilation directory, which the units that `dwz` makes need not name.
        if (file.directory_index() != 0 || unit.comp_dir.is_none())
            && let Some(directory) = file.directory(header)
        {
            path.push(path_of(unit.attr_string(directory).ok()?));
        }
        path.push(path_of(unit.attr_string(file.path_name()).ok()?));
        Some(path.to_string_lossy().into_owned())
    }

    fn at(self, offset: UnitOffset) -> Self {
        Self { offset, ..self }
    }
}

/// A function, a class or a namespace.
#[derive(Clone, Copy)]
struct Scope {
    offset: UnitOffset,
    /// Zero at the top of the unit.
    parent: UnitOffset,
    tag: DwTag,
}

impl Scope {
    fn is_class(self) -> bool {
        ![gimli::DW_TAG_subprogram, gimli::DW_TAG_namespace].contains(&self.tag)
    }
}

/// A file's units in order, each parsed when it is first needed.
type Units<'a> = Vec<(UnitHeader<Reader<'a>>, OnceCell<Option<Unit<Reader<'a>>>>)>;

#[derive(Default)]
pub struct Declarations<'a> {
    own_units: OnceCell<Units<'a>>,
    shared_units: OnceCell<Units<'a>>,
    /// By the address of the unit. DWARF has no link from an entry to its parent.
    scopes: RefCell<FxHashMap<usize, Rc<[Scope]>>>,
}

impl<'a> Declarations<'a> {
    pub fn place<'u>(&'u self, entry: Entry<'u, 'a>) -> (Option<String>, Option<u32>) {
        // g++ gives a place only to the class of a lambda.
        let closure = std::iter::once_with(|| {
            let declaration = self.origins(entry).last()?;
            (declaration
                .text(gimli::DW_AT_name)?
                .starts_with("operator()"))
            .then_some(())?;
            let class = self.parent(declaration).filter(|scope| scope.is_class())?;
            Some(declaration.at(class.offset))
        });
        let entries = self.origins(entry).chain(closure.flatten());
        let line = (entries.clone()).find_map(|it| it.number(gimli::DW_AT_decl_line));
        let line = line.and_then(|line| line.try_into().ok());
        ({ entries }.find_map(Entry::file), line)
    }

    /// For C++ functions that no other file can call, g++ records only the last part of the name.
    pub fn qualified_name<'u>(&'u self, entry: Entry<'u, 'a>) -> Option<String> {
        let root = entry.at(entry.unit.entries_raw(None).ok()?.next_offset());
        let AttributeValue::Language(language) = root.value(gimli::DW_AT_language)? else {
            return None;
        };
        language
            .static_string()?
            .contains("C_plus_plus")
            .then_some(())?;
        let (mut parts, mut entry) = (Vec::new(), entry);
        for _ in 0..MAX_SCOPES {
            let origins = self.origins(entry);
            let text = |name| origins.clone().find_map(|it| it.text(name));
            let name = text(gimli::DW_AT_name);
            let declaration = origins.clone().last()?;
            let scope = self.scope(declaration)?;
            let symbol = text(gimli::DW_AT_linkage_name)
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name))
                .or_else(|| name.clone().filter(|name| name.contains("._omp_fn.")));
            if let Some(symbol) = symbol.filter(|_| scope.tag == gimli::DW_TAG_subprogram) {
                let name = Name::demangle(&symbol, false);
                parts.push(name.region_of.unwrap_or(name.bare));
                break;
            }
            parts.push(match name.filter(|name| !name.starts_with("<lambda")) {
                Some(name) => name,
                None if scope.is_class() => self.unnamed_class(declaration, scope, parts.last()),
                None => "(anonymous namespace)".to_owned(),
            });
            if scope.parent.0 == 0 {
                break;
            }
            entry = declaration.at(scope.parent);
        }
        parts.reverse();
        Some(parts.join("::"))
    }

    /// Numbered in the order of the source, as symbols number them.
    fn unnamed_class(&self, entry: Entry<'_, 'a>, class: Scope, member: Option<&String>) -> String {
        let scopes = self.scopes(entry);
        let inside = &scopes[scopes.partition_point(|scope| scope.offset <= class.parent)..];
        let place = |offset| {
            let numbers = [gimli::DW_AT_decl_line, gimli::DW_AT_decl_column];
            (numbers.map(|name| entry.at(offset).number(name)), offset)
        };
        let earlier = (inside.iter())
            .take_while(|scope| scope.parent >= class.parent)
            .filter(|scope| scope.parent == class.parent && scope.is_class())
            .filter(|scope| {
                let name = entry.at(scope.offset).text(gimli::DW_AT_name);
                name.is_none_or(|name| name.starts_with("<lambda"))
                    && place(scope.offset) < place(class.offset)
            });
        let is_lambda = member.is_some_and(|it| it.starts_with("operator()") || it == "_FUN");
        let kind = if is_lambda { "lambda" } else { "unnamed type" };
        format!("{{{kind}#{}}}", earlier.count() + 1)
    }

    /// The entry itself, and those that it refers to.
    fn origins<'u>(&'u self, entry: Entry<'u, 'a>) -> impl Iterator<Item = Entry<'u, 'a>> + Clone {
        let origin = move |entry: &Entry<'u, 'a>| {
            let reference = (entry.value(gimli::DW_AT_abstract_origin))
                .or_else(|| entry.value(gimli::DW_AT_specification))?;
            let dwarf = entry.unit.dwarf;
            match reference {
                AttributeValue::UnitRef(offset) => Some(entry.at(offset)),
                AttributeValue::DebugInfoRef(offset) => self.find(dwarf, offset),
                AttributeValue::DebugInfoRefSup(offset) => {
                    self.shared_units.get_or_init(|| units_of(dwarf.sup()));
                    self.find(dwarf.sup()?, offset)
                }
                _ => None,
            }
        };
        successors(Some(entry), origin).take(MAX_REFERENCES)
    }

    fn find<'u>(
        &'u self,
        dwarf: &'u Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<Entry<'u, 'a>> {
        // Of two files, the shared one is that which has no other behind it.
        let units = match self.shared_units.get() {
            _ if dwarf.file_type == DwarfFileType::Dwo => return None,
            Some(shared) if dwarf.sup().is_none() && !shared.is_empty() => shared,
            _ => self.own_units.get_or_init(|| units_of(Some(dwarf))),
        };
        let after = units.partition_point(|(header, _)| header.offset().0 <= offset.0);
        let (header, unit) = units[..after].last()?;
        let unit = unit.get_or_init(|| dwarf.unit(*header).ok()).as_ref()?;
        Some(Entry {
            unit: unit.unit_ref(dwarf),
            offset: offset.to_unit_offset(header)?,
        })
    }

    fn parent(&self, entry: Entry<'_, 'a>) -> Option<Scope> {
        self.scope(entry.at(self.scope(entry)?.parent))
    }

    fn scope(&self, entry: Entry<'_, 'a>) -> Option<Scope> {
        let scopes = self.scopes(entry);
        let index = scopes.binary_search_by_key(&entry.offset, |scope| scope.offset);
        Some(scopes[index.ok()?])
    }

    fn scopes(&self, entry: Entry<'_, 'a>) -> Rc<[Scope]> {
        let mut known = self.scopes.borrow_mut();
        let scopes = known.entry(std::ptr::from_ref(entry.unit.unit).addr());
        Rc::clone(scopes.or_insert_with(|| scopes_of(entry.unit).unwrap_or_default().into()))
    }
}

fn units_of<'a>(dwarf: Option<&Dwarf<Reader<'a>>>) -> Units<'a> {
    let headers = dwarf.into_iter().flat_map(|dwarf| dwarf.units());
    let headers = headers.map_while(Result::ok);
    headers.map(|header| (header, OnceCell::new())).collect()
}

/// In order of offset.
fn scopes_of(unit: UnitRef<Reader>) -> gimli::Result<Vec<Scope>> {
    let mut entries = unit.entries_raw(None)?;
    let (mut scopes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else {
            continue;
        };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|outer| outer.0 >= depth).is_some() {}
        if let tag @ (gimli::DW_TAG_subprogram
        | gimli::DW_TAG_namespace
        | gimli::DW_TAG_class_type
        | gimli::DW_TAG_structure_type
        | gimli::DW_TAG_union_type) = abbreviation.tag()
        {
            let parent = open.last().map_or(UnitOffset(0), |outer| outer.1);
            scopes.push(Scope {
                offset,
                parent,
                tag,
            });
            open.push((depth, offset));
        }
    }
    Ok(scopes)
}
