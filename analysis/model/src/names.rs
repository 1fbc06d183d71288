//! From a linker's symbol to the name that its author wrote.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// What a compiler appends to name a region that it outlined for OpenMP: GCC, Clang, Flang, Intel.
const REGION_MARKS: [&str; 5] = [
    "._omp_fn.",
    ".omp_outlined",
    ".omp_task_entry",
    "..omp_par",
    ".extracted",
];

/// What compilers and BOLT append, after a dot, to name a copy or a part of a function.
const CLONE_MARKS: [&str; 7] = [
    "default",
    "cold",
    "warm",
    "localalias",
    "argprom",
    "argelim",
    "retelim",
];
/// These come with a number, which tells them from the names of Go's functions, such as `main.part`.
const NUMBERED_CLONE_MARKS: [&str; 10] = [
    "constprop",
    "isra",
    "part",
    "__part",
    "clone",
    "simdclone",
    "specialized",
    "memprof",
    "org",
    "_loopfn",
];
/// Beginnings of what `target_clones` appends for each kind of CPU.
const TARGET_MARKS: [&str; 6] = ["arch_", "avx", "sse2", "sse3", "sse4", "_M"];
/// Link-time optimisation appends these and a number, to keep static functions of one name apart.
const RENAMING_MARKS: [&str; 3] = ["lto_priv", "llvm", "__uniq"];

/// The demangler's own limit stops at a dozen nested templates.
const DEEPEST_RECURSION: u32 = 8192;
const DEEP_STACK_BYTES: usize = 256 << 20;
/// A symbol can refer to its own parts, so a short one can stand for gigabytes.
const LONGEST_NAME: usize = 64 << 10;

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
            .or_else(|| julia(symbol).map(Self::plain))
            .or_else(|| fortran_procedure(symbol, fortran).map(Self::plain))
            .unwrap_or_else(|| {
                // A nested function has a number, and so has a static one that clang has renamed.
                let numbered = symbol
                    .split_once('.')
                    .filter(|(name, number)| !name.is_empty() && is_number(number));
                Self::plain(numbered.map_or(symbol, |(name, _)| name).to_owned())
            })
    }
}

/// The name without parameters, of a symbol that may be of any language.
pub fn demangle(symbol: &str) -> String {
    Name::demangle(symbol, true).bare
}

/// The symbol of the function of which this names a part or a copy, or else itself.
pub fn original_symbol(symbol: &str) -> &str {
    let symbol = without_vector_prefix(symbol).unwrap_or(symbol);
    before_mark(symbol, |word, is_numbered| {
        CLONE_MARKS.contains(&word)
            || is_numbered && NUMBERED_CLONE_MARKS.contains(&word)
            || TARGET_MARKS.iter().any(|mark| word.starts_with(mark))
    })
}

fn without_clone_marks(symbol: &str) -> &str {
    let unversioned = symbol.split("@@").next().filter(|rest| !rest.is_empty());
    let symbol = original_symbol(unversioned.unwrap_or(symbol));
    before_mark(symbol, |word, is_numbered| {
        is_numbered && RENAMING_MARKS.contains(&word)
    })
}

/// `is_mark` gets each word after a dot, and whether a number follows.
fn before_mark(symbol: &str, is_mark: impl Fn(&str, bool) -> bool) -> &str {
    let mut dots = symbol.match_indices('.').map(|(dot, _)| dot);
    let start = dots.find(|&dot| {
        let mut words = symbol[dot + 1..].split('.');
        let word = words.next().unwrap_or_default();
        // Rust's older symbols write `::` as two dots.
        dot > 0
            && !symbol[..dot].ends_with('.')
            && is_mark(word, words.next().is_some_and(is_number))
    });
    &symbol[..start.unwrap_or(symbol.len())]
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// `omp declare simd` makes `_ZGVdN4v_f` of `f`: an instruction set, a mask, a length and parameters.
fn without_vector_prefix(symbol: &str) -> Option<&str> {
    let (shape, function) = symbol.strip_prefix("_ZGV")?.split_once('_')?;
    let is_vector = matches!(
        shape.as_bytes(),
        [b'a'..=b'z', b'M' | b'N', b'0'..=b'9' | b'x', ..]
    );
    is_vector.then_some(function)
}

/// `julia_sweep_412` is a method of `sweep`, and `jfptr_sweep_413` unboxes its arguments.
fn julia(symbol: &str) -> Option<String> {
    let (kind, rest) = symbol.split_once('_')?;
    let (name, serial) = rest.rsplit_once('_')?;
    serial.split('.').all(is_number).then_some(())?;
    match kind {
        "julia" | "japi1" | "japi3" => Some(name.to_owned()),
        "jfptr" => Some(format!("jfptr_{name}")),
        _ => None,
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
    // No mangled name has a dot, so what follows one is a compiler's mark, as for a coroutine's parts.
    let symbol = symbol.split('.').next()?;
    let within = |recursion: u32| {
        let limit = ParseOptions::default().recursion_limit(recursion);
        let parsed = Symbol::new_with_options(symbol, &limit).ok()?;
        let options = DemangleOptions::new()
            .no_return_type()
            .recursion_limit(recursion);
        let [bare, signature] = [options.no_params(), options].map(|options| {
            let mut name = BoundedName::default();
            let is_whole = parsed.structured_demangle(&mut name, &options).is_ok();
            (is_whole || name.is_cut).then_some(name.text)
        });
        Some(Name {
            bare: without_lambda_parameters(&bare?),
            signature: signature?,
            region_of: None,
        })
    };
    within(128).or_else(|| {
        std::thread::scope(|scope| {
            let deep = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES);
            deep.spawn_scoped(scope, || within(DEEPEST_RECURSION))
                .ok()?
                .join()
                .ok()?
        })
    })
}

#[derive(Default)]
struct BoundedName {
    text: String,
    is_cut: bool,
}

impl fmt::Write for BoundedName {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if self.text.len() < LONGEST_NAME {
            self.text.push_str(part);
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_cut, true) {
            self.text.push('…');
        }
        Err(fmt::Error)
    }
}

/// `solve::{lambda#1}` for `solve(int) const::{lambda(int)#1}`, as DWARF lets an inlined one be named.
fn without_lambda_parameters(name: &str) -> String {
    /// The length of the brackets that `text` starts with.
    fn group_length(mut text: impl Iterator<Item = u8>, [open, close]: [u8; 2]) -> Option<usize> {
        let mut depth = 0;
        let last = text.position(|byte| {
            depth += i32::from(byte == open) - i32::from(byte == close);
            depth == 0
        });
        Some(last? + 1)
    }
    let (mut short, mut rest) = (String::new(), name);
    while let Some(start) = rest.find("::{lambda(") {
        short.push_str(&rest[..start]);
        let scope = short.trim_end_matches(" const");
        if scope.ends_with(')') && !scope.ends_with("(anonymous namespace)") {
            let length = group_length(scope.bytes().rev(), *b")(").unwrap_or(0);
            let function = &scope[..scope.len() - length];
            short.truncate(
                if function.ends_with("operator") {
                    scope
                } else {
                    function
                }
                .len(),
            );
        }
        short.push_str("::{lambda");
        rest = &rest[start + "::{lambda".len()..];
        rest = &rest[group_length(rest.bytes(), *b"()").unwrap_or(0)..];
    }
    match short.is_empty() {
        true => rest.to_owned(),
        false => short + rest.trim_end_matches(" const"),
    }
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
            ("main.part", false, "main.part"),
            ("solve.lto_priv.0.cold", false, "solve"),
            ("solve.__uniq.2207.llvm.913", false, "solve"),
            ("solve.arch_haswell.0", false, "solve"),
            ("solve.default", false, "solve"),
            ("solve.__part.2", false, "solve"),
            ("nested.0", false, "nested"),
            ("_ZGVdN4v__Z5forced", false, "force"),
            ("_Z5solvei.resume", false, "solve"),
            (
                "_ZZ5solveiENKUliE0_clEi",
                false,
                "solve::{lambda#2}::operator()",
            ),
            (
                "_ZZNK1A1fEiENKUlPFviEE_clES1_",
                false,
                "A::f::{lambda#1}::operator()",
            ),
            ("julia_sweep_412.1", false, "sweep"),
        ] {
            assert_eq!(Name::demangle(symbol, fortran).bare, expected);
        }
    }

    #[test]
    fn a_symbol_that_stands_for_a_vast_name_is_cut() {
        let digits = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let doublings = digits[1..]
            .iter()
            .map(|&it| format!("S0_IS{0}_S{0}_E", it as char));
        let name = Name::demangle(
            &format!("_Z1fI1PIiiE{}Evv", String::from_iter(doublings)),
            false,
        );
        assert!(name.bare.starts_with("f<P<int, int>, P<P<int") && name.bare.ends_with('…'));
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
