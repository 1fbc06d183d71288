//! Follows OpenMP regions, tasks, barriers and locks, in GCC's, LLVM's and Intel's runtimes.
//!
//! Each module's imports of a runtime's entry points are redirected, so every copy of a runtime
//! keeps its own callers, whatever its name. OMPT would serve only two of the three, and would
//! displace a tool that the program uses.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod entry_points;
mod routes;
mod wrappers;

use core::ptr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::Measurement;
use hprun_wrappers::{Definition, Importer};

use entry_points::Kind;
use routes::Target;

static HAS_RUNTIME: AtomicBool = AtomicBool::new(false);

/// Until a runtime is loaded, this costs one look into each module's hash table.
pub fn redirect<I: Iterator<Item = Importer>>(importers: impl Fn() -> I) {
    let is_runtime = |it: Importer| it.module.function("omp_set_lock").is_some();
    if !HAS_RUNTIME.load(Relaxed) && !importers().any(is_runtime) {
        return;
    }
    HAS_RUNTIME.store(true, Relaxed);
    let Some(measurement) = Measurement::of_this_process() else {
        return;
    };
    for import in importers().flat_map(Importer::imports) {
        if let Some(kind) = Kind::of(import.name.to_bytes())
            && let Some(definition) = import.definition()
            && let Some(stub) = stub_for(kind, definition, measurement.places_waits())
        {
            // SAFETY: the stub leads to a wrapper of this kind of function, and on to the definition.
            unsafe { import.redirect(stub) };
        }
    }
}

fn stub_for(kind: Kind, definition: Definition, places_waits: bool) -> Option<usize> {
    // The other runtimes sleep in libc, whose waits are wrapped. libgomp makes its own futex calls.
    let sleeps_unseen = places_waits && definition.module.function("__kmpc_barrier").is_none();
    let mut target = Target {
        function: definition.address,
        runtime: ptr::from_ref(definition.module) as usize,
        kind,
        sleeps_unseen,
    };
    if sleeps_unseen && kind.may_sleep() {
        let kind = Kind::Sleep;
        target.function = Target { kind, ..target }.stub()?;
    }
    target.stub()
}
