//! What the unwinder's tests, fuzz targets and benchmark share.

mod framehop_walker;
mod image;
mod process;

pub use framehop_walker::Framehop;
pub use image::walk_in_image;
pub use process::{Process, load_count, name_of, on_signal, with_loader_locked};

use hprun_unwind::Unwinder;

/// An unwinder that has nothing cached.
pub fn new_unwinder() -> Box<Unwinder> {
    // SAFETY: all-zero bytes are a valid unwinder.
    unsafe { Box::new_zeroed().assume_init() }
}
