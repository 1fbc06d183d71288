//! Names of generated code, from the `perf-PID.map` files that JIT compilers write.

use std::fs;

use hpprof_model::names::Name;
use hpprof_model::{Found, ModuleKey, SearchPaths};

use super::described::{DescribedModule, DescribedRun};

const UNNAMED: &str = "[generated code]";

/// `addresses` is sorted.
pub fn describe(module: &ModuleKey, addresses: &[u64], search: &SearchPaths) -> DescribedModule {
    // A copy in a search folder goes before whatever now has the same pid in /tmp.
    let candidates = search.candidates(&module.path);
    let map = candidates
        .iter()
        .rev()
        .filter(|path| path.is_file())
        .find_map(|path| fs::read(path).ok());
    let found = if map.is_some() {
        Found::Names
    } else {
        Found::Missing
    };
    let map = String::from_utf8_lossy(map.as_deref().unwrap_or_default());

    let mut names = vec![UNNAMED; addresses.len()];
    // A later line replaces an earlier one, as the code did.
    for (start, size, name) in map.lines().filter_map(parse_line) {
        let first = addresses.partition_point(|&address| address < start);
        let after = addresses.partition_point(|&address| address < start.saturating_add(size));
        names[first..after].fill(name);
    }
    let runs = names
        .into_iter()
        .map(|name| DescribedRun::named(Name::plain(name.to_owned())));
    DescribedModule {
        found,
        runs: runs.collect(),
    }
}

/// `START SIZE NAME`, with the numbers in hexadecimal.
fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    Some((number(start)?, number(size)?, name.trim_start()))
}
