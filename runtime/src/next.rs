//! The functions that our wrappers replace: libc's, or those of a library preloaded after us.

use core::ffi::{CStr, c_void};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

pub struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    const fn new(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else {
            panic!("a name ends in its only NUL");
        };
        let address = AtomicPtr::new(ptr::null_mut());
        Self { name, address }
    }

    #[inline]
    pub fn address(&self) -> *mut c_void {
        match self.address.load(Relaxed) {
            unknown if unknown.is_null() => self.find(),
            address => address,
        }
    }

    #[cold]
    #[inline(never)]
    fn find(&self) -> *mut c_void {
        extern "C" fn not_implemented() -> libc::c_int {
            crate::wrappers::fail(libc::ENOSYS)
        }
        // SAFETY: the name is a C string.
        let address = match unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) } {
            missing if missing.is_null() => not_implemented as *mut c_void,
            address => self.current_version(address),
        };
        self.address.store(address, Relaxed);
        address
    }

    /// Before glibc 2.36, `dlsym(RTLD_NEXT)` finds libc's first version of a function. On x86-64,
    /// that of `posix_spawn` hands a file that is no program to the shell, where today's fails.
    fn current_version(&self, found: *mut c_void) -> *mut c_void {
        let name = self.name;
        if !cfg!(target_arch = "x86_64") || !name.to_bytes().starts_with(b"posix_spawn") {
            return found;
        }
        // SAFETY: both are C strings.
        let of_version = |version: &CStr| unsafe {
            libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr())
        };
        match found == of_version(c"GLIBC_2.2.5") {
            true => of_version(c"GLIBC_2.15"),
            false => found,
        }
    }
}

macro_rules! functions {
    (in_every_glibc: $($common:ident)*; found_on_first_use: $($other:ident)*;) => {
        #[allow(non_upper_case_globals)]
        pub mod table {
            use super::Next;
            $(pub static $common: Next = Next::new(concat!(stringify!($common), "\0"));)*
            $(pub static $other: Next = Next::new(concat!(stringify!($other), "\0"));)*
        }

        /// `dlsym` takes the loader's lock, which a signal handler or a vfork child must not, and
        /// clears the error that the program may be about to ask `dlerror` for.
        pub fn find_all() {
            $(table::$common.address();)*
        }
    };
}

functions! {
    in_every_glibc:
        __libc_start_main __ppoll_chk __read_chk _exit dlclose epoll_pwait execve execvpe fexecve
        iconv_close popen posix_spawn posix_spawnp ppoll pselect pthread_create pthread_kill
        pthread_sigmask quick_exit raise read sigaction sigaltstack siginterrupt signal signalfd
        sigprocmask sigsuspend sigtimedwait sigwait system;
    found_on_first_use:
        _Fork epoll_pwait2 execveat thrd_create;
}

/// Calls the next definition of a function. The arguments must have its parameters' types.
macro_rules! next {
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        let address = $crate::next::table::$name.address();
        let function: unsafe extern "C" fn($(next!(@any $argument)),*) -> $result =
            core::mem::transmute(address);
        function($($argument),*)
    }};
    (@any $argument:expr) => { _ };
}
