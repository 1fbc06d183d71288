//! Makes the measurement folder of a large job from that of a small one.
//!
//! Each rank starts as a copy of a real one. A part of its samples is dropped, and a part moves to
//! call paths that the real job never had, so that no two ranks have one tree and the merged tree
//! grows with the job, as a real one does.

mod paths;
mod rank;

use std::error::Error;
use std::path::Path;

use hprun_profile::{FILE_EXTENSION, Process};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [real, ranks, output] = &arguments[..] else {
        return Err("usage: generate-ranks REAL-FOLDER RANKS NEW-FOLDER".into());
    };
    let (models, ranks) = (&read_ranks(real.as_ref())?, ranks.parse::<u32>()?);
    std::fs::create_dir(output)?;
    let folder = &Path::new(output).canonicalize()?;
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let write_share = |core: usize| {
            let mut numbers = (core as u32..ranks).step_by(cores);
            scope.spawn(move || {
                numbers.try_for_each(|number| {
                    rank::write(
                        &models[number as usize % models.len()],
                        number,
                        ranks,
                        folder,
                    )
                })
            })
        };
        let workers: Vec<_> = (0..cores).map(write_share).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}

fn read_ranks(folder: &Path) -> Result<Vec<Process>> {
    let mut ranks = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == FILE_EXTENSION)
        {
            ranks.push(Process::read(&path)?);
        }
    }
    ranks.retain(|process| process.rank.is_some() && !process.images.is_empty());
    ranks.sort_by_key(|process| process.rank);
    if ranks.is_empty() {
        return Err(format!("{} holds no rank's profile", folder.display()).into());
    }
    Ok(ranks)
}
