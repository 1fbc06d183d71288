//! The arrays of C strings that hold arguments and variables.

use core::ffi::{CStr, c_char};

use hprun_sampler::sys;

unsafe extern "C" {
    static mut environ: *const *const c_char;
    /// Where the kernel left the argument count, the arguments and the variables.
    static __libc_stack_end: *const usize;
}

/// An array that ends in a null pointer. A null array is an empty one.
#[derive(Clone, Copy)]
pub struct Strings(*const *const c_char);

impl Strings {
    /// # Safety
    /// The array and its strings stay valid while the value, or a string from it, is used.
    pub unsafe fn new(array: *const *const c_char) -> Self {
        Self(array)
    }

    /// A constructor is told these, but a wrapper that is called before ours has run is not.
    pub fn arguments() -> Self {
        // SAFETY: the loader sets this before any of our code runs.
        Self(unsafe { __libc_stack_end }.wrapping_add(1).cast())
    }

    pub fn variables() -> Self {
        // SAFETY: this only copies the pointer.
        Self(unsafe { environ })
    }

    /// # Safety
    /// The array stays valid until another replaces it.
    pub unsafe fn make_current(self) {
        // SAFETY: the caller's promise.
        unsafe { environ = self.0 };
    }

    /// The variables even before libc's constructor has set `environ`.
    pub fn variables_at_load() -> Self {
        let after_arguments = || {
            let arguments = Self::arguments();
            Self(arguments.0.wrapping_add(arguments.pointers().count() + 1))
        };
        Some(Self::variables())
            .filter(|set| !set.0.is_null())
            .unwrap_or_else(after_arguments)
    }

    pub fn as_ptr(self) -> *const *const c_char {
        self.0
    }

    pub fn pointers(self) -> impl Iterator<Item = *const c_char> + Clone {
        // SAFETY: the array is read no further than its null pointer.
        let read = move |index| (!self.0.is_null()).then(|| unsafe { *self.0.add(index) });
        (0..).map_while(read).take_while(|string| !string.is_null())
    }

    pub fn iter<'a>(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        // SAFETY: each is a C string that outlives its use.
        self.pointers()
            .map(|string| unsafe { CStr::from_ptr(string) }.to_bytes())
    }

    pub fn value<'a>(self, name: &[u8]) -> Option<&'a [u8]> {
        self.pointers().find_map(|entry| {
            // SAFETY: the comparison stops at the string's end, since a name holds no NUL.
            unsafe {
                let mut expected = name.iter().chain(b"=").enumerate();
                let is_match =
                    expected.all(|(index, byte)| *entry.add(index).cast::<u8>() == *byte);
                is_match.then(|| CStr::from_ptr(entry.add(name.len() + 1)).to_bytes())
            }
        })
    }

    /// A program that gave `putenv` memory that has since gone is fine as long as nobody looks.
    pub fn is_readable(self) -> bool {
        let mut known_page = 0;
        let mut is_readable = |address: usize| {
            let page = address & !4095;
            core::mem::replace(&mut known_page, page) == page || sys::is_readable(page as u64)
        };
        is_readable(self.0.addr()) && self.pointers().all(|string| is_readable(string.addr()))
    }
}
