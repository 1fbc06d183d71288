//! The start and end of a process, and the unloading of a library.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::{Local, Unloading};
use libc::{c_char, c_int, c_void, pid_t};

use crate::process;

type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

static MAIN: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: *mut (),
    count: c_int,
    arguments: *mut *mut c_char,
    init: usize,
    fini: usize,
    loader_fini: usize,
    stack_end: usize,
) -> c_int {
    MAIN.store(main, Relaxed);
    let main: Main = enter_main;
    // SAFETY: all is passed on as it came, but for `main`, which has the same signature.
    unsafe {
        next!(__libc_start_main(main, count, arguments, init, fini, loader_fini, stack_end) -> c_int)
    }
}

unsafe extern "C" fn enter_main(
    count: c_int,
    arguments: *mut *mut c_char,
    variables: *mut *mut c_char,
) -> c_int {
    process::reach_main();
    if let Some(thread) = Local::get().thread() {
        let main = MAIN.load(Relaxed).addr();
        thread.start_function.store(main as u64, Relaxed);
    }
    // SAFETY: this is the program's `main`, with the arguments meant for it.
    unsafe {
        core::mem::transmute::<*mut (), Main>(MAIN.load(Relaxed))(count, arguments, variables)
    }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    process::exit(status);
    // SAFETY: it takes no pointer.
    unsafe { next!(_exit(status) -> !) }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

#[unsafe(no_mangle)]
extern "C" fn quick_exit(status: c_int) -> ! {
    process::exit(status);
    // SAFETY: it takes no pointer.
    unsafe { next!(quick_exit(status) -> !) }
}

/// Unlike `fork`, it runs no `pthread_atfork` handler.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> pid_t {
    // SAFETY: it takes nothing, and `follow_fork` is for the child of a fork.
    unsafe {
        let child = next!(_Fork() -> pid_t);
        if child == 0 {
            process::follow_fork();
        }
        child
    }
}

/// Unlike `dlopen`, it does not care who its caller is.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let _unloading = Unloading::begin();
    // SAFETY: passed on as it came.
    unsafe { next!(dlclose(library) -> c_int) }
}

/// libc unloads the modules of character sets here, by an inner call that no wrapper sees.
#[unsafe(no_mangle)]
unsafe extern "C" fn iconv_close(conversion: *mut c_void) -> c_int {
    let _unloading = Unloading::begin();
    // SAFETY: passed on as it came.
    unsafe { next!(iconv_close(conversion) -> c_int) }
}
