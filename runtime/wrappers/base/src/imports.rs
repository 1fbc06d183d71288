//! Redirects the calls that modules make to other modules, without exporting the callee's name.
//!
//! An exported wrapper is seen by a program that probes for the function, and takes the calls of
//! every private copy of its library. Writing the wrapper into each importer's own slot does
//! neither. The runtime tells of each module before its constructors run: see `new_modules`.

use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::{Module, Segments};

/// A module that the loader has relocated, and whose code has not run yet.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Importer {
    pub module: &'static Module,
    /// It came with a `dlopen`, which is still going on.
    pub is_late: bool,
}

/// A place from which a module takes the address of another's symbol.
pub struct Import {
    pub name: &'static CStr,
    slot: *mut usize,
    symbol: usize,
    importer: Importer,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub module: &'static Module,
    pub address: usize,
}

impl Importer {
    pub fn imports(self) -> impl Iterator<Item = Import> {
        self.module
            .imports()
            .map(move |(slot, name, symbol)| Import {
                name,
                symbol,
                slot,
                importer: self,
            })
    }
}

impl Import {
    /// The function that calls through this slot reach. `None` if there is none, if the slot has
    /// been redirected already, or if the loader's choice cannot be foreseen.
    pub fn definition(&self) -> Option<Definition> {
        let name = self.name.to_str().ok()?;
        let version = self.importer.module.needed_version(self.symbol);
        let definitions = || {
            Module::all().filter_map(|module| {
                let address = module.function_for(name, version)?;
                Some(Definition { module, address })
            })
        };
        let segments = Segments::around(self.slot as usize)?;
        let slot = Some(self.slot).filter(|slot| slot.is_aligned())?;
        // SAFETY: the slot is aligned, and lies in a segment.
        let target = unsafe { AtomicUsize::from_ptr(slot) }.load(Relaxed);
        // Until its first call, a lazily bound slot leads back into its own module.
        if !segments.contains(target) {
            return definitions().find(|it| it.address == target);
        }
        if !self.importer.is_late || definitions().nth(1).is_none() {
            return definitions().next();
        }
        let global = self.in_global_scope();
        let global = definitions().find(|it| it.address == global);
        let own = definitions().find(|it| self.importer.module.depends_on(it.module));
        match (global, own) {
            // RTLD_DEEPBIND decides between the two, and nothing tells whether it was given.
            (Some(global), Some(own)) if global.address != own.address => None,
            _ => global.or(own),
        }
    }

    /// Only the loader knows which libraries were opened with RTLD_GLOBAL. This thread holds its
    /// lock already, and the `dlopen` that is going on will overwrite what `dlerror` says.
    fn in_global_scope(&self) -> usize {
        Module::all().next().map_or(0, |program| {
            let handle = core::ptr::from_ref(program).cast_mut().cast::<c_void>();
            // SAFETY: the program's link map serves as its handle, and the name is a C string.
            unsafe { libc::dlsym(handle, self.name.as_ptr()) as usize }
        })
    }

    /// Returns whether the slot could be written.
    ///
    /// # Safety
    /// The function at `wrapper` does what the `definition` does.
    pub unsafe fn redirect(&self, wrapper: usize) -> bool {
        let segments = Segments::around(self.slot as usize);
        // SAFETY: the slot is in that module, and the caller vouches for the wrapper.
        segments.is_some_and(|segments| unsafe { segments.replace(self.slot, wrapper) })
    }
}
