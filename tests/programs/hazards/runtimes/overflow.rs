//! Rust gives each thread a small alternate stack, if it finds none, to report an overflow from.

use std::hint::black_box;

#[inline(never)]
fn compute() -> u64 {
    (0..60_000_000).fold(0, |total, i| black_box(total ^ i))
}

fn descend(depth: u64) -> u64 {
    let frame = black_box([depth; 32]);
    if frame[0] == u64::MAX {
        return 0;
    }
    descend(depth + 1) + black_box(frame)[1]
}

fn main() {
    println!("{}", std::thread::spawn(compute).join().unwrap());
    println!("sampled overflow::compute");
    println!("{}", descend(0));
}
