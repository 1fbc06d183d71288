//! From what a JIT compiler calls a piece of code to the function that its author wrote. A function
//! is one, however often it was compiled.

use hpprof_model::NamedFrame;
use hpprof_model::names::Name;

/// V8 follows these with a sign for the tier that compiled the code.
const V8_KINDS: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"];

/// `text` is the rest of a line of code names, after the numbers.
pub fn frame(text: &str) -> NamedFrame {
    let with_source = text.split_once('\t').and_then(|(name, source)| {
        let (line, file) = source.split_once('\t')?;
        Some((name, file, line.parse().ok()?))
    });
    let (name, file, first_line) = with_source.unwrap_or((text, "", 0));
    javascript(name).unwrap_or_else(|| NamedFrame {
        name: numba(name).unwrap_or_else(|| match name.split_once('_') {
            Some(("" | "julia" | "japi1" | "japi3" | "jfptr", _)) => {
                Name::demangle(name, false).bare
            }
            _ => name.to_owned(),
        }),
        file: file.to_owned(),
        first_line,
        is_python: false,
    })
}

/// `JS:*search /app/main.js:11:16`
fn javascript(text: &str) -> Option<NamedFrame> {
    let rest = V8_KINDS.iter().find_map(|kind| text.strip_prefix(kind))?;
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    let (rest, line) = rest.rsplit_once(':')?.0.rsplit_once(':')?;
    // Both a name and a path may hold spaces.
    let starts = [" /", " file://"].map(|start| rest.find(start));
    let space = starts.into_iter().flatten().min().or(rest.rfind(' '))?;
    let (name, file) = (&rest[..space], &rest[space + 1..]);
    Some(NamedFrame {
        name: if name.is_empty() { "(anonymous)" } else { name }.to_owned(),
        file: file.trim_start_matches("file://").to_owned(),
        first_line: line.parse().ok()?,
        is_python: false,
    })
}

/// Numba mangles `module.function` as C++ would, with a serial number and its options as tags:
/// `_ZN6module8functionB2v1B4c8tJE`, and then the types.
fn numba(symbol: &str) -> Option<String> {
    let (prefix, mut rest) = symbol.split_once("_ZN")?;
    let mut parts = Vec::from_iter(prefix.strip_suffix('.').map(str::to_owned));
    while let Some((part, after)) = identifier(rest) {
        parts.push(unescape(part));
        rest = after;
    }
    let serial = identifier(rest.strip_prefix('B')?)?.0.strip_prefix('v')?;
    let serial: u64 = serial.parse().ok()?;
    // The body of a parallel loop is named by an address, which differs from rank to rank.
    let name = parts.join(".");
    Some(match name.contains("__numba_parfor_gufunc_0x") {
        true => format!("[Numba parallel loop {serial}]"),
        false => name,
    })
}

fn identifier(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

/// `_3clocals_3e` stands for `<locals>`. Other escapes cannot be told from a name such as `sum_2d`.
fn unescape(part: &str) -> String {
    let inner = part
        .strip_prefix("_3c")
        .and_then(|it| it.strip_suffix("_3e"));
    inner.map_or_else(|| part.to_owned(), |inner| format!("<{inner}>"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compiler_s_names_become_its_language_s() {
        for (text, name, file, line) in [
            (
                "JS:*get area /my app/a.js:3:9",
                "get area",
                "/my app/a.js",
                3,
            ),
            ("JS:~ file:///a.mjs:1:1", "(anonymous)", "/a.mjs", 1),
            ("LazyCompile:^read node:fs:70:2", "read", "node:fs", 70),
            ("Builtin:ArrayMap", "Builtin:ArrayMap", "", 0),
            ("long Heat.sweep(int)", "long Heat.sweep(int)", "", 0),
            ("julia_sweep!_412\t7\t/heat.jl", "sweep!", "/heat.jl", 7),
            ("_ZN4heat8sweep_2dB2v1B4c8tJEx", "heat.sweep_2d", "", 0),
            (
                "cfunc._ZN1m12_3clocals_3e1fB3v12Ex",
                "cfunc.m.<locals>.f",
                "",
                0,
            ),
            ("_ZN4mesh6refineEi", "mesh::refine", "", 0),
            ("a\tb\tc", "a\tb\tc", "", 0),
        ] {
            let frame = frame(text);
            assert_eq!(
                (&*frame.name, &*frame.file, frame.first_line),
                (name, file, line)
            );
        }
    }
}
