//! Asks the loader which libraries and symbols the program has.

use core::ffi::{CStr, c_int, c_void};
use core::slice;

use hprun_settings::base_name;
use libc::{Elf64_Phdr, dl_phdr_info};

/// The start of the loader's `struct r_debug`.
#[repr(C)]
struct LoaderState {
    version: c_int,
    program: *mut c_void,
}

unsafe extern "C" {
    static _r_debug: LoaderState;
}

/// The definition that the program gets. RTLD_DEFAULT would prefer ours, as we link with -Bsymbolic.
pub fn symbol_for_program(name: &CStr) -> *mut c_void {
    // SAFETY: the loader sets `program` before any of our code runs, and it serves as a handle.
    unsafe { libc::dlsym(_r_debug.program, name.as_ptr()) }
}

/// Whether a loaded library's name starts with any of these.
pub fn has_library(starts: &[&str]) -> bool {
    any_module(&|module| {
        // SAFETY: the loader gives a C string.
        let name = base_name(unsafe { CStr::from_ptr(module.dlpi_name) }.to_bytes());
        starts
            .iter()
            .any(|start| name.starts_with(start.as_bytes()))
    })
}

/// Whether the module with this address holds Go's runtime, by the mark that `go version` reads.
pub fn is_in_go_module(address: usize) -> bool {
    any_module(&|module| {
        // SAFETY: the loader gives so many headers.
        let headers = unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        let mut segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        let start = |segment: &Elf64_Phdr| module.dlpi_addr.wrapping_add(segment.p_vaddr);
        let holds_address = |it: &Elf64_Phdr| (address as u64).wrapping_sub(start(it)) < it.p_memsz;
        let has_mark = |it: &Elf64_Phdr| {
            // SAFETY: the segment is loaded, and writable memory can be read.
            let data = unsafe { slice::from_raw_parts(start(it) as *const u8, it.p_filesz as _) };
            let aligned = data
                .get(data.as_ptr().align_offset(16)..)
                .unwrap_or_default();
            aligned
                .chunks(16)
                .any(|it| it.starts_with(b"\xff Go buildinf:"))
        };
        segments.clone().any(holds_address)
            && segments.any(|it| it.p_flags & libc::PF_W != 0 && has_mark(it))
    })
}

/// It takes the loader's lock.
fn any_module(mut is_wanted: &dyn Fn(&dl_phdr_info) -> bool) -> bool {
    extern "C" fn visit(
        module: &dl_phdr_info,
        _: usize,
        is_wanted: &mut &dyn Fn(&dl_phdr_info) -> bool,
    ) -> c_int {
        is_wanted(module).into()
    }
    // SAFETY: `visit` takes what the loader passes, and `is_wanted` outlives the call.
    unsafe { next!(dl_iterate_phdr(visit as *const (), &raw mut is_wanted) -> c_int) != 0 }
}
