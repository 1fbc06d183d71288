//! What the kernel and the loader tell a process as it starts.

use core::ffi::{CStr, c_char};
use core::slice;

use hprun_settings::base_name;
use rustix::fs::{CWD, Mode, OFlags};

const EXECUTABLE: &CStr = c"/proc/self/exe";

// Only glibc's loader has these, and musl's would refuse a library that needs them.
core::arch::global_asm!(
    ".weak __libc_stack_end, _r_debug",
    ".pushsection .data.rel.ro, \"aw\"",
    ".balign 8",
    ".globl hprun_loader",
    ".hidden hprun_loader",
    "hprun_loader: .quad __libc_stack_end, _r_debug",
    ".popsection",
);

unsafe extern "C" {
    static hprun_loader: Loader;
}

#[repr(C)]
struct Loader {
    /// Where the argument count lies, ahead of the arguments, variables and auxiliary vector.
    stack: Option<&'static *const usize>,
    state: Option<&'static LoaderState>,
}

#[repr(C)]
struct LoaderState {
    version: libc::c_int,
    first: Option<&'static Library>,
}

/// The public part of glibc's `struct link_map`.
#[repr(C)]
struct Library {
    bias: usize,
    path: *const c_char,
    dynamic: usize,
    next: Option<&'static Library>,
}

type Strings = &'static [*const c_char];

pub struct Process {
    arguments: Strings,
    /// A null pointer follows it.
    pub variables: Strings,
    first_library: Option<&'static Library>,
}

impl Process {
    /// `None` under another libc than glibc.
    pub fn as_started() -> Option<Self> {
        // SAFETY: the loader has set all this, and none of the program's code has run.
        unsafe {
            let arguments = until_null(hprun_loader.stack?.add(1).cast());
            Some(Self {
                arguments,
                variables: until_null(arguments.as_ptr_range().end.add(1)),
                first_library: hprun_loader.state?.first,
            })
        }
    }

    pub fn variable(&self, name: &str) -> Option<&'static CStr> {
        self.variables.iter().find_map(|entry| {
            let mut expected = name.bytes().chain([b'=']).enumerate();
            // SAFETY: the comparison stops at the string's end, since a name holds no NUL.
            unsafe {
                let is_match = expected.all(|(at, byte)| *entry.add(at).cast::<u8>() == byte);
                is_match.then(|| CStr::from_ptr(entry.add(name.len() + 1)))
            }
        })
    }

    pub fn is_named(&self, name: &CStr) -> bool {
        self.arguments().next() == Some(name)
    }

    fn arguments(&self) -> impl Iterator<Item = &'static CStr> {
        // SAFETY: each is a C string on the first stack.
        self.arguments
            .iter()
            .map(|it| unsafe { CStr::from_ptr(*it) })
    }

    /// Whether the name of a loaded library starts with one of these.
    pub fn links(&self, prefixes: &[&str]) -> bool {
        core::iter::successors(self.first_library, |library| library.next).any(|library| {
            // SAFETY: the loader names every module, the program with an empty string.
            let name = base_name(unsafe { CStr::from_ptr(library.path) }.to_bytes());
            prefixes.iter().any(|it| name.starts_with(it.as_bytes()))
        })
    }

    pub fn executable<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let length = rustix::fs::readlinkat_raw(CWD, EXECUTABLE, &mut *buffer).ok()?;
        buffer.get(..length)
    }

    pub fn is_traced(&self) -> bool {
        const UNTRACED: &[u8] = b"\nTracerPid:\t0\n";
        let mut status = [0; 512];
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(c"/proc/self/status", flags, Mode::empty());
        let _ = file.and_then(|file| rustix::io::read(file, &mut status));
        !status.windows(UNTRACED.len()).any(|line| line == UNTRACED)
    }

    /// The path and the arguments that exec was given, if they would start this program again.
    pub fn exec_call(&self) -> Option<(&'static CStr, Strings)> {
        // A loader that was run by name has changed the arguments.
        self.auxiliary(libc::AT_BASE).filter(|base| *base != 0)?;
        // SAFETY: the kernel puts a C string there.
        let path = unsafe { CStr::from_ptr(self.auxiliary(libc::AT_EXECFN)? as *const c_char) };
        if path.to_bytes().starts_with(b"/proc/") {
            return None;
        }
        let file_at = |path| rustix::fs::stat(path).map(|file| (file.st_dev, file.st_ino));
        // For a script, the kernel has put its interpreter's words in front of its path.
        let first = match file_at(path).ok()? == file_at(EXECUTABLE).ok()? {
            true => 0,
            false => 1 + self.arguments().skip(1).position(|word| word == path)?,
        };
        let arguments = self.arguments.get(first..);
        Some((path, arguments.filter(|words| !words.is_empty())?))
    }

    fn auxiliary(&self, wanted: u64) -> Option<u64> {
        let vector = self.variables.as_ptr_range().end.wrapping_add(1);
        // SAFETY: pairs of a tag and a value follow the variables, up to the tag 0.
        let pairs = (0..).map(|index| unsafe { *vector.cast::<[u64; 2]>().add(index) });
        let mut pairs = pairs.take_while(|[tag, _]| *tag != 0);
        pairs.find_map(|[tag, value]| (tag == wanted).then_some(value))
    }
}

/// # Safety
/// The list ends in a null pointer, and lasts as long as the process.
unsafe fn until_null(list: *const *const c_char) -> Strings {
    // SAFETY: nothing is read beyond the null pointer.
    unsafe {
        let count = (0..).take_while(|at| !(*list.add(*at)).is_null()).count();
        slice::from_raw_parts(list, count)
    }
}
