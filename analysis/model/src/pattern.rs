//! Patterns for names, as people type them.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use super::{FunctionId, Symbols};

/// Matches a name that holds its text, or that it matches as a wildcard or a regular expression.
/// Letter case does not count.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    expression: Regex,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            return Err(
                "give a part of a name, a wildcard such as 'MPI_*' or a regular expression"
                    .to_owned(),
            );
        }
        let compile = |source: &str| RegexBuilder::new(source).case_insensitive(true).build();
        let literal = regex_lite::escape(text);
        let is_wildcard = !text.contains(['^', '$', '|', '\\', '['])
            && !text.contains(".*")
            && !text.contains(".+");
        let source = match compile(text) {
            _ if is_wildcard => literal.replace(r"\*", ".*").replace(r"\?", "."),
            // Brackets alone are part of a name, as in `[partial]` and `operator[]`.
            Ok(_) if !(text.starts_with('[') && text.ends_with(']')) => format!("{literal}|{text}"),
            _ => literal,
        };
        let expression = compile(&source).map_err(|error| error.to_string())?;
        Ok(Self {
            text: text.to_owned(),
            expression,
        })
    }
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.expression.is_match(name)
    }

    /// For each function, whether any of its names matches, or the text is its linker symbol.
    pub fn functions(&self, symbols: &Symbols) -> Vec<bool> {
        let demangled = crate::names::demangle(&self.text);
        let matches = |(index, function): (usize, &super::Function)| {
            self.matches(&function.name)
                || function.name.eq_ignore_ascii_case(&demangled)
                || self.text.contains('(') && self.matches(&function.signature)
                || function
                    .region_of
                    .as_ref()
                    .is_some_and(|parent| self.matches(parent))
                || self.matches(&symbols.function_label(FunctionId::new(index), false))
        };
        symbols.functions.iter().enumerate().map(matches).collect()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_wildcards_and_expressions_all_match() {
        for (pattern, yes, no) in [
            ("pairlj", "LAMMPS_NS::PairLJCut::compute", "Pair::init"),
            ("MPI_*", "MPI_Send", "compile"),
            ("*Pair*compute", "NS::PairLJCut::compute", "compute"),
            ("^main$", "main", "domain"),
            ("send|recv", "MPI_Recv", "MPI_Wait"),
            ("libstdc++", "libstdc++.so.6", "libstdc.so"),
            ("operator[]", "Grid::operator[]", "operator+"),
            ("[partial]", "[partial]", "pair"),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            assert!(parsed.matches(yes) && !parsed.matches(no), "{pattern}");
        }
    }
}
