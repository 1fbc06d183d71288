//! Follows every call and jump from the signal handler through the machine code of the library that
//! users get, and lists what it reaches in other libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use crate::support::*;

tests![
    the_handler_reaches_only_a_short_list_in_libc,
    the_check_sees_a_call_made_through_a_pointer,
    the_runtime_needs_only_libc_and_cannot_allocate,
    the_runtime_imports_nothing_that_a_sanitizer_replaces,
];

const RUNTIME: &str = concat!(env!("HPRUN_LIBRARY_DIR"), "/libhprun.so");

/// Each takes no lock, allocates nothing and leaves `errno` alone, as we call it.
const ALLOWED: [&str; 5] = [
    "_dl_find_object",
    // Only from a panic, which is a bug of ours.
    "abort",
    "getauxval",
    "pthread_self",
    // For the size of a page.
    "sysconf",
];

/// Finds the vDSO on the first read of a clock, which comes before the handler is installed.
const AT_START_ONLY: &str = "init_clock_gettime";

fn output(tool: &str, options: &[&str], library: &Path) -> String {
    Command::new(require(tool))
        .args(options)
        .arg(library)
        .run()
        .success()
        .stdout
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// aarch64 makes an address in two steps: `adrp` puts its page in a register, and a later
/// instruction adds the rest. These are the registers that hold a page.
#[derive(Default)]
struct Pages(BTreeMap<String, u64>);

impl Pages {
    /// The address that this line of disassembly completes.
    fn follow(&mut self, line: &str) -> Option<u64> {
        let words = line
            .split(['\t', ' ', ',', '[', ']'])
            .filter(|word| !word.is_empty());
        let [_, mnemonic, first, rest @ ..] = &Vec::from_iter(words)[..] else {
            return None;
        };
        let offset = |text: &str| match text.strip_prefix("#0x") {
            Some(digits) => hexadecimal(digits),
            None => text.strip_prefix('#')?.parse().ok(),
        };
        let address = match (*mnemonic, rest) {
            ("adrp", [page, ..]) => {
                self.0.insert(first.to_string(), hexadecimal(page)?);
                return None;
            }
            ("add" | "ldr", [base, rest]) => {
                (self.0.get(*base).zip(offset(rest))).map(|(a, b)| a + b)
            }
            ("ldr", [base]) => self.0.get(*base).copied(),
            _ => None,
        };
        // What an epilogue restores is still set in the code that lies after it.
        let keeps = ["st", "cm", "cb", "tb", "b", "ldp"];
        if !keeps.iter().any(|start| mnemonic.starts_with(start)) {
            self.0.remove(&first.replacen('w', "x", 1));
        }
        address
    }
}

/// The imported functions that the function `root` can reach. A function counts as reached once its
/// address is taken, in code or in a table of pointers that reached code refers to.
fn imports_reached(library: &Path, root: &str) -> BTreeSet<String> {
    // What each function, by its address, refers to.
    let mut references: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    let mut pending = Vec::new();
    let mut pages = Pages::default();
    for line in output("objdump", &["-d", "--no-show-raw-insn"], library).lines() {
        let named = || hexadecimal(line.split_once(" <")?.0.split_whitespace().last()?);
        let named = named().filter(|_| !line.contains("\tadrp"));
        let Some(address) = pages.follow(line).or(named) else {
            continue;
        };
        if line.ends_with(">:") {
            references.insert(address, Vec::new());
            pages = Pages::default();
            pending.extend(line.contains(root).then_some(address));
        } else if !line.contains(AT_START_ONLY) {
            references.last_entry().unwrap().get_mut().push(address);
        }
    }
    assert!(!pending.is_empty(), "no function is called {root}");

    let (mut pointers, mut imports) = (BTreeMap::new(), BTreeMap::new());
    let relocations = output("readelf", &["-rW"], library);
    for line in relocations.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [place, _, "R_X86_64_RELATIVE" | "R_AARCH64_RELATIVE", target] => {
                pointers.insert(hexadecimal(place).unwrap(), hexadecimal(target).unwrap());
            }
            [place, _, _, _, symbol, "+", _] => {
                imports.insert(
                    hexadecimal(place).unwrap(),
                    symbol.split('@').next().unwrap(),
                );
            }
            _ => {}
        }
    }
    // A table, such as a trait object's, runs up to the next place that anything refers to.
    let starts: BTreeSet<u64> = references
        .values()
        .flatten()
        .chain(pointers.values())
        .copied()
        .collect();
    let last_function = *references.keys().last().unwrap();

    let (mut seen, mut reached) = (BTreeSet::new(), BTreeSet::new());
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        if address <= last_function + 4096 {
            let function = references.range(..=address).next_back();
            pending.extend(function.iter().flat_map(|(_, targets)| *targets));
        }
        let end = starts
            .range(address + 1..)
            .next()
            .map_or(u64::MAX, |end| *end);
        pending.extend(pointers.range(address..end).map(|(_, target)| target));
        reached.extend(imports.get(&address).map(|name| name.to_string()));
    }
    reached
}

fn the_handler_reaches_only_a_short_list_in_libc() {
    let mut reached = imports_reached(Path::new(RUNTIME), "hprun_signal_handler");
    assert!(
        reached.contains("_dl_find_object"),
        "the check stopped early: {reached:?}"
    );
    reached.retain(|name| !ALLOWED.contains(&name.as_str()));
    assert!(reached.is_empty(), "the handler can call {reached:?}");
}

fn the_check_sees_a_call_made_through_a_pointer() {
    let library = Fixture::new("signal_safety/unsafe_handler.c")
        .shared_library()
        .build();
    let reached = imports_reached(&library, "careless_handler");
    assert!(
        reached.contains("malloc") && !reached.contains("getenv"),
        "{reached:?}"
    );
}

fn the_runtime_needs_only_libc_and_cannot_allocate() {
    let imports = output(
        "nm",
        &["-D", "--undefined-only", "--without-symbol-versions", "-j"],
        Path::new(RUNTIME),
    );
    let is_forbidden = |name: &&str| {
        ["alloc", "memalign", "mmap", "tls_get_addr", "mutex"]
            .iter()
            .any(|part| name.contains(part))
    };
    assert_eq!(imports.lines().find(is_forbidden), None);
    let dynamic = output("readelf", &["-d"], Path::new(RUNTIME));
    let needed: Vec<_> = dynamic
        .lines()
        .filter(|line| line.contains("(NEEDED)"))
        .collect();
    assert!(
        needed.iter().any(|line| line.contains("[libc.so.6]")),
        "{needed:?}"
    );
    let is_of_glibc = |line: &&str| {
        ["[libc.", "[ld-", "[libdl.", "[libpthread."]
            .iter()
            .any(|name| line.contains(name))
    };
    assert!(needed.iter().all(is_of_glibc), "{needed:?}");
}

/// A sanitizer's versions crash until it is set up, and the runtime starts before it.
fn the_runtime_imports_nothing_that_a_sanitizer_replaces() {
    let symbols = |kind, library: &Path| {
        let options = ["-D", kind, "--without-symbol-versions", "-j"];
        let names = output("nm", &options, library);
        names.lines().map(String::from).collect::<BTreeSet<_>>()
    };
    let mut imports = symbols("--undefined-only", Path::new(RUNTIME));
    // Only from a panic, which is a bug of ours.
    assert!(imports.remove("abort"), "{imports:?}");
    for name in ["libasan.so", "libtsan.so", "liblsan.so"] {
        let option = format!("-print-file-name={name}");
        let found = Command::new(require("gcc")).arg(option).run().stdout;
        let replaced = symbols("--defined-only", &require(found.trim()));
        let both: Vec<_> = imports.intersection(&replaced).collect();
        assert!(both.is_empty(), "{name} replaces {both:?}");
    }
}
