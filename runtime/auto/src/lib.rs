//! `libhprun-auto.so`, which `hprun --env` has every process preload.
//!
//! It wraps nothing. Before any other code runs, it sees whether the process is a rank, and if so
//! execs `hprun`, which execs the program again. At the least doubt it does nothing. It calls no
//! function that a sanitizer replaces, and needs none that musl lacks.

#![no_std]

// Only the `preload` profile makes the real library. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

#[cfg(panic = "abort")]
#[path = "../../wrappers/base/src/memory_functions.rs"]
mod memory_functions;
mod process;

use core::ffi::{CStr, c_char};
use core::ptr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_settings::always_on::{COMMAND_VARIABLE, PROGRAM_NAME};
use hprun_settings::always_on::{is_application, is_in_wanted_launch};
use hprun_settings::{AUTO_LIBRARY, base_name, preload_entries, syscall};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use process::Process;

/// A process would escape these tools by an exec, or is being measured already.
const TOOL_LIBRARIES: &[&str] = &["vgpreload", "libhpcrun", "libhprun.so"];
/// With options of its own, such a program refuses to start behind any preloaded library.
const SANITIZER_LIBRARIES: &[&str] = &["libasan.so", "libclang_rt.asan"];

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

/// Each library calls this ahead of its own constructors, which before glibc 2.34 precede ours.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    start();
}

/// There AddressSanitizer is earlier still, and asks for these before it checks the libraries.
#[unsafe(no_mangle)]
extern "C" fn __lsan_default_options() -> *const c_char {
    start();
    c"".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

extern "C" fn start() {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if !HAS_STARTED.load(Relaxed) {
        HAS_STARTED.store(true, Relaxed);
        Process::as_started()
            .filter(is_for_hprun)
            .and_then(hand_over);
    }
}

fn is_for_hprun(process: &Process) -> bool {
    let is_wanted = || {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let executable = process.executable(&mut buffer);
        executable.is_some_and(|path| is_application(path, process.links(&["libmpi"])))
    };
    let must_lose_us = || {
        let preload = process.variable("LD_PRELOAD").map(CStr::to_bytes);
        let is_us = |entry| base_name(entry) == AUTO_LIBRARY.as_bytes();
        process.links(SANITIZER_LIBRARIES) && preload_entries(preload.unwrap_or(b"")).any(is_us)
    };
    let lookup = |name: &str| process.variable(name).map(CStr::to_bytes);
    (is_in_wanted_launch(&lookup) && is_wanted() || must_lose_us())
        && !process.links(TOOL_LIBRARIES)
        && !process.is_traced()
}

/// Returns only if the process is to run on as it is.
fn hand_over(process: Process) -> Option<()> {
    let hprun = process.variable(COMMAND_VARIABLE)?;
    let (path, arguments) = process.exec_call()?;
    if process.is_named(PROGRAM_NAME) {
        return None;
    }
    let words = [PROGRAM_NAME.as_ptr(), path.as_ptr()].into_iter();
    let words = words.chain(arguments.iter().copied());
    let bytes = (arguments.len() + 3) * size_of::<usize>();
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the pages are new and zero, with room for the words and a null pointer. The other
    // pointers are to a C string and to the kernel's array of them.
    unsafe {
        let list = mmap_anonymous(ptr::null_mut(), bytes, access, MapFlags::PRIVATE).ok()?;
        for (index, word) in words.enumerate() {
            *list.cast::<*const c_char>().add(index) = word;
        }
        let variables = process.variables.as_ptr() as usize;
        syscall(
            libc::SYS_execve,
            [hprun.as_ptr() as usize, list as usize, variables],
        );
        munmap(list, bytes).ok()
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort takes nothing.
    unsafe { libc::abort() }
}

#[cfg(panic = "abort")]
#[path = "../../wrappers/base/src/personality.rs"]
mod personality;
