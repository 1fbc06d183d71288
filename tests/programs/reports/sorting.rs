//! A thread that spends its time in the standard library's generic code.

use std::hint::black_box;

#[inline(never)]
fn order(values: &mut [u32]) {
    values.sort_unstable(); // the sort
    black_box(values);
}

#[inline(never)]
fn work() {
    let shuffled: Vec<u32> = (0..20_000u32)
        .map(|index| index.wrapping_mul(2_654_435_761))
        .collect();
    for _ in 0..800 {
        order(&mut shuffled.clone());
    }
}

fn main() {
    std::thread::spawn(work).join().unwrap();
}
