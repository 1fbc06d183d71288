//! Threads, collections, formatting and panics in flight, for the seconds given.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

fn work(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        let map: BTreeMap<String, u64> = (0..2000)
            .map(|n| (format!("{n:x}"), n * 7919 % 1009))
            .collect();
        let mut values: Vec<_> = map.values().collect();
        values.sort();
        std::hint::black_box(values);
        let _ = std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(())));
    }
}

fn main() {
    let time = Duration::from_secs_f64(std::env::args().nth(1).unwrap().parse().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| work(time));
        work(time);
    });
}
