//! From a linker's symbol to the name that its author wrote.

use cpp_demangle::{DemangleOptions, Symbol};

/// What a compiler appends to name a region that it outlined for OpenMP: GCC, Clang, Flang, Intel.
const REGION_MARKS: [&str; 5] = [
    "._omp_fn.",
    ".omp_outlined",
    ".omp_task_entry",
    "..omp_par",
    ".extracted",
];

/// What a compiler appends to name a copy or a part of a function.
const CLONE_MARKS: [&str; 10] = [
    ".cold",
    ".constprop",
    ".isra",
    ".part",
    ".lto_priv",
    ".llvm",
    ".localalias",
    ".specialized",
    ".__uniq",
    "@@",
];

/// Template arguments up to this length, such as `double` or `1, 0, 1`, say more than they cost.
const SHORT_ARGUMENTS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// Without parameters.
    pub bare: String,
    pub signature: String,
    /// For an OpenMP region, its parent's name; empty if the symbol does not hold it.
    pub region_of: Option<String>,
}

impl Name {
    pub fn plain(name: String) -> Self {
        Self {
            bare: name.clone(),
            signature: name,
            region_of: None,
        }
    }

    /// `fortran` says that the module may hold Fortran, whose external names end in an underscore.
    pub fn demangle(symbol: &str, fortran: bool) -> Self {
        let symbol = without_clone_marks(symbol);
        let Some(start) = REGION_MARKS
            .iter()
            .filter_map(|mark| symbol.find(mark))
            .min()
        else {
            return Self::of_function(symbol, fortran);
        };
        let (parent, mark) = symbol.split_at(start);
        let parent = Self::of_function(parent, fortran);
        Self {
            bare: format!("{}{mark}", parent.bare),
            signature: format!("{}{mark}", parent.signature),
            region_of: Some(parent.bare),
        }
    }

    /// Whether this, inlined into `outer`, is only the inner half of one OpenMP region or task.
    pub fn is_body_of(&self, outer: &Self) -> bool {
        self.region_of.is_some() && (self.bare.contains("_debug__") || outer.is_task_entry())
    }

    /// Whether it is a task of Clang's, whose name does not say where it was written.
    pub fn is_task_entry(&self) -> bool {
        self.bare.starts_with(".omp_task_entry")
    }

    fn of_function(symbol: &str, fortran: bool) -> Self {
        rust(symbol)
            .map(Self::plain)
            .or_else(|| cpp(symbol))
            .or_else(|| fortran_procedure(symbol, fortran).map(Self::plain))
            .unwrap_or_else(|| Self::plain(symbol.to_owned()))
    }
}

/// The name without parameters, of a symbol that may be of any language.
pub fn demangle(symbol: &str) -> String {
    Name::demangle(symbol, true).bare
}

fn without_clone_marks(symbol: &str) -> &str {
    let is_whole_word = |end: usize| symbol[end..].is_empty() || symbol[end..].starts_with('.');
    let start = CLONE_MARKS
        .iter()
        .filter_map(|mark| {
            let start = symbol.find(mark)?;
            (*mark == "@@" || is_whole_word(start + mark.len())).then_some(start)
        })
        .min();
    match start {
        Some(0) | None => symbol,
        Some(start) => &symbol[..start],
    }
}

fn rust(symbol: &str) -> Option<String> {
    // Rust's older scheme is C++'s with a hash at the end.
    let has_hash = symbol.len() > 20 && symbol.as_bytes()[symbol.len() - 20..].starts_with(b"17h");
    if !symbol.starts_with("_R") && !has_hash {
        return None;
    }
    Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?))
}

fn cpp(symbol: &str) -> Option<Name> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let parsed = Symbol::new(symbol).ok()?;
    let options = DemangleOptions::new().no_return_type();
    Some(Name {
        bare: parsed.demangle_with_options(&options.no_params()).ok()?,
        signature: parsed.demangle_with_options(&options).ok()?,
        region_of: None,
    })
}

fn fortran_procedure(symbol: &str, fortran: bool) -> Option<String> {
    if let Some((module, name)) = symbol
        .strip_prefix("__")
        .and_then(|rest| rest.split_once("_MOD_"))
    {
        return Some(format!("{module}::{name}"));
    }
    if let Some(name) = flang(symbol) {
        return Some(name);
    }
    if !fortran || symbol.starts_with('_') {
        return None;
    }
    // gfortran numbers a contained procedure.
    if let Some((name, number)) = symbol.split_once('.') {
        return number.parse::<u32>().ok().map(|_| name.to_owned());
    }
    let name = symbol
        .strip_suffix('_')
        .filter(|name| !name.ends_with('_'))?;
    // Intel's compilers join a module and its procedure with `_mp_`.
    Some(name.replacen("_mp_", "::", 1))
}

/// Flang writes each scope as a capital letter and a name in lower case: `_QMgridPsweep`.
fn flang(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Q")?;
    let is_procedure = rest.starts_with(['M', 'F', 'P']) && rest.contains('P');
    is_procedure.then(|| {
        rest[1..]
            .replace(['M', 'S', 'F', 'P'], "::")
            .trim_start_matches(':')
            .to_owned()
    })
}

/// `std::vector<...>::push_back` for `std::vector<Atom, std::allocator<Atom> >::push_back`.
pub fn shorten_templates(name: &str) -> String {
    let mut short = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(open) = rest.find('<') {
        short.push_str(&rest[..=open]);
        rest = &rest[open + 1..];
        let before = &short[..short.len() - 1];
        // `operator<<`, Rust's `<Type as Trait>::method` and `<a><b>` open no argument list.
        let is_operator = before.ends_with("operator") || before.ends_with("operator<");
        let follows_list = before.ends_with('>') && !before.contains("operator");
        if before.is_empty() || is_operator || follows_list {
            continue;
        }
        let Some(length) = arguments_length(rest) else {
            break;
        };
        let arguments = rest[..length].trim_end();
        short.push_str(if arguments.len() <= SHORT_ARGUMENTS {
            arguments
        } else {
            "..."
        });
        rest = &rest[length..];
    }
    short + rest
}

/// The distance to the `>` that closes an open list.
fn arguments_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        match character {
            '<' => depth += 1,
            '>' if text[..index].ends_with('-') => {}
            '>' if depth == 0 => return Some(index),
            '>' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_each_language() {
        for (symbol, fortran, expected) in [
            (
                "_ZN9LAMMPS_NS9PairLJCut7computeEii",
                false,
                "LAMMPS_NS::PairLJCut::compute",
            ),
            ("_ZN4mesh6refineEi.isra.0.cold", false, "mesh::refine"),
            ("_Z3sumIdET_S0_", false, "sum<double>"),
            (
                "_ZN4core3fmt5write17h0123456789abcdefE",
                false,
                "core::fmt::write",
            ),
            ("_RNvCs1234_4heat5sweep", false, "heat::sweep"),
            ("__grid_MOD_sweep", false, "grid::sweep"),
            ("grid_mp_sweep_", true, "grid::sweep"),
            ("_QMgridPsweep", false, "grid::sweep"),
            ("sweep_", true, "sweep"),
            ("sweep_", false, "sweep_"),
            ("contained.3", true, "contained"),
            ("MAIN__", true, "MAIN__"),
            ("f", false, "f"),
            ("solve.constprop.0", false, "solve"),
            ("main.partition", false, "main.partition"),
        ] {
            assert_eq!(Name::demangle(symbol, fortran).bare, expected);
        }
    }

    #[test]
    fn a_region_knows_its_parent() {
        for (symbol, bare, parent) in [
            ("solve._omp_fn.1", "solve._omp_fn.1", "solve"),
            ("_Z5solvei._omp_fn.0.cold", "solve._omp_fn.0", "solve"),
            (
                "__grid_MOD_sweep._omp_fn.0",
                "grid::sweep._omp_fn.0",
                "grid::sweep",
            ),
            ("solve.omp_outlined", "solve.omp_outlined", "solve"),
            (".omp_outlined..2", ".omp_outlined..2", ""),
        ] {
            let name = Name::demangle(symbol, false);
            assert_eq!(
                (name.bare.as_str(), name.region_of.as_deref()),
                (bare, Some(parent))
            );
        }
    }

    #[test]
    fn shortens_long_template_arguments_only() {
        for (name, expected) in [
            (
                "std::vector<Atom, std::allocator<Atom> >::push_back",
                "std::vector<...>::push_back",
            ),
            ("Pair::eval<1, 0, 1>", "Pair::eval<1, 0, 1>"),
            (
                "std::operator<< <std::char_traits<char> >",
                "std::operator<< <...>",
            ),
            ("Cell<long, long, long>::operator<", "Cell<...>::operator<"),
            (
                "Handle<long, long, long>::operator->",
                "Handle<...>::operator->",
            ),
            (
                "<alloc::vec::Vec<Atom, Allocator> as Drop>::drop",
                "<alloc::vec::Vec<...> as Drop>::drop",
            ),
            ("never<closed", "never<closed"),
        ] {
            assert_eq!(shorten_templates(name), expected);
        }
    }
}
