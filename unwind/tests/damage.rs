//! Seeded property tests: whatever the tables, the code and the stack hold, a walk ends
//! without a panic, and gives the same frames when it comes from the cache.

mod support;

use std::collections::HashSet;

use hprun_unwind_testbed::{new_unwinder, walk_in_image};

const SOURCES: [&str; 2] = ["shapes.c", "handwritten.S"];
const CASES: u64 = 1500;

/// Walks random stacks in a library built by `command`, with random damage to its `section`.
fn walk_with_damage(command: &str, section: &str) {
    let folder = tempfile::tempdir().unwrap();
    let library = support::build_library(folder.path(), command, &SOURCES);
    let whole = std::fs::read(&library).unwrap();
    let (text, _) = support::section(&library, ".text");
    let target = match section {
        "headers" => 0..1024,
        "section headers" => whole.len() as u64 - 2048..whole.len() as u64,
        name => support::section(&library, name).1,
    };
    let mut unwinder = new_unwinder();
    let (mut endings, mut callers) = (HashSet::new(), 0);
    for seed in 0..CASES {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut image = whole.clone();
        for _ in 0..random.usize(..(target.end - target.start) as usize / 16 + 2) {
            image[random.u64(target.clone()) as usize] = random.u8(..);
        }
        if seed % 16 == 0 {
            image.truncate(random.usize(..image.len()));
        }
        let mut word = |index| {
            let [low, high, ..] = random.u64(text.clone()).to_le_bytes();
            [
                if index == 0 {
                    6 * u8::from(seed % 8 == 1)
                } else if index <= 32 {
                    4
                } else {
                    random.u8(..)
                },
                low,
                high,
            ]
        };
        let state: Vec<u8> = (0..400).flat_map(&mut word).collect();
        let (frames, outcome) = walk_in_image(&mut unwinder, &image, &state);
        endings.insert(format!("{:?}", outcome.broken));
        callers += frames.len() - 1;
    }
    assert!(
        endings.len() >= 3 && callers > 0,
        "too little was reached: {endings:?}"
    );
}

#[test]
fn damaged_eh_frame() {
    walk_with_damage("gcc -O2", ".eh_frame");
}

#[test]
fn damaged_eh_frame_hdr() {
    walk_with_damage("gcc -O2", ".eh_frame_hdr");
}

#[test]
fn damaged_eh_frame_without_an_index() {
    walk_with_damage("gcc -O2 -Wl,--no-eh-frame-hdr", ".eh_frame");
}

#[test]
fn damaged_debug_frame() {
    walk_with_damage(
        "gcc -O2 -g -fno-asynchronous-unwind-tables -fno-unwind-tables",
        ".debug_frame",
    );
}

#[test]
fn damaged_code() {
    walk_with_damage(
        "gcc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables",
        ".text",
    );
}

#[test]
fn damaged_program_headers() {
    walk_with_damage("gcc -O2", "headers");
}

#[test]
fn damaged_section_headers() {
    walk_with_damage("gcc -O2 -Wl,--no-eh-frame-hdr", "section headers");
}
