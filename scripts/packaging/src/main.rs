//! The last step of `scripts/install`.

use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [built, prefix] = &arguments[..] else {
        bail!("give the directory that holds hprun and hpprof, and then the prefix");
    };
    hprun_packaging::install(Path::new(built), Path::new(prefix))
}
