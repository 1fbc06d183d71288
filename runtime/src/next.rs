//! The functions that our wrappers replace: libc's, or those of a library preloaded after us.
//!
//! Those that the runtime calls for itself are libc's own. A sanitizer replaces them too, and its
//! versions crash in a process or a thread that it has not yet set up, as when we start.

use core::ffi::{CStr, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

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

/// Only glibc defines its functions under this version.
const FIRST_VERSION: &CStr = match cfg!(target_arch = "x86_64") {
    true => c"GLIBC_2.2.5",
    false => c"GLIBC_2.17",
};

pub struct Next {
    name: &'static CStr,
    must_be_libcs: bool,
    address: AtomicPtr<c_void>,
}

impl Next {
    const fn new(name_with_nul: &'static str, must_be_libcs: bool) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else {
            panic!("a name ends in its only NUL");
        };
        let address = AtomicPtr::new(ptr::null_mut());
        Self {
            name,
            must_be_libcs,
            address,
        }
    }

    #[inline]
    pub fn address(&self) -> *mut c_void {
        match self.address.load(Relaxed) {
            unknown if unknown.is_null() => self.find(),
            address => address,
        }
    }

    #[inline]
    pub fn if_found(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Relaxed))
    }

    #[cold]
    #[inline(never)]
    fn find(&self) -> *mut c_void {
        extern "C" fn not_implemented() -> libc::c_int {
            crate::wrappers::fail(libc::ENOSYS)
        }
        let found = match self.must_be_libcs {
            true => self.of_version(FIRST_VERSION),
            // SAFETY: the name is a C string.
            false => unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) },
        };
        let address = match found.is_null() {
            true => NonNull::new(self.in_librt()).map_or(not_implemented as _, NonNull::as_ptr),
            false => self.current_version(found),
        };
        self.address.store(address, Relaxed);
        address
    }

    /// Before glibc 2.36, `dlsym(RTLD_NEXT)` finds libc's first version of a function. On x86-64,
    /// that of `posix_spawn` hands a file that is no program to the shell, where today's fails.
    fn current_version(&self, found: *mut c_void) -> *mut c_void {
        let current = match self.name.to_bytes() {
            _ if !cfg!(target_arch = "x86_64") => return found,
            b"posix_spawn" | b"posix_spawnp" => c"GLIBC_2.15",
            b"timer_create" => c"GLIBC_2.3.3",
            _ => return found,
        };
        match found == self.of_version(FIRST_VERSION) {
            true => self.of_version(current),
            false => found,
        }
    }

    /// Before glibc 2.34 it is a library of its own, which only a plug-in may have asked for.
    fn in_librt(&self) -> *mut c_void {
        if !matches!(self.name.to_bytes(), b"timer_create" | b"mq_notify") {
            return ptr::null_mut();
        }
        // SAFETY: both are C strings.
        unsafe {
            let librt = next!(dlopen(c"librt.so.1".as_ptr(), libc::RTLD_LAZY) -> *mut c_void);
            if librt.is_null() {
                librt
            } else {
                libc::dlsym(librt, self.name.as_ptr())
            }
        }
    }

    fn of_version(&self, version: &CStr) -> *mut c_void {
        // SAFETY: both are C strings.
        unsafe { libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr()) }
    }
}

macro_rules! functions {
    (in_every_glibc: $($common:ident)*; found_on_first_use: $($other:ident)*; libcs_own: $($own:ident)*;) => {
        #[allow(non_upper_case_globals)]
        pub mod table {
            use super::Next;
            $(pub static $common: Next = Next::new(concat!(stringify!($common), "\0"), false);)*
            $(pub static $other: Next = Next::new(concat!(stringify!($other), "\0"), false);)*
            $(pub static $own: Next = Next::new(concat!(stringify!($own), "\0"), true);)*
        }

        /// `dlsym` takes the loader's lock, which a signal handler or a vfork child must not, and
        /// clears the error that the program may be about to ask `dlerror` for.
        pub fn find_all() {
            $(table::$common.address();)*
            $(table::$own.address();)*
        }
    };
}

functions! {
    in_every_glibc:
        __libc_start_main __ppoll_chk __read_chk _exit dlclose epoll_pwait execve execvpe fexecve
        iconv_close popen posix_spawn posix_spawnp ppoll prctl pselect pthread_create pthread_kill
        pthread_sigmask quick_exit raise read sigaction sigaltstack siginterrupt signal signalfd
        sigprocmask sigsuspend sigtimedwait sigwait syscall system wordexp;
    found_on_first_use:
        _Fork dlopen epoll_pwait2 execveat mq_notify thrd_create timer_create;
    libcs_own:
        dl_iterate_phdr on_exit pthread_attr_getstacksize pthread_key_create;
}
