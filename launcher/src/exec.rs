//! Becomes the program, with everything but the environment as `hprun` found it.

use std::ffi::{CStr, CString, OsString, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use hprun_settings::always_on::{COMMAND_VARIABLE, OPT_OUT_VARIABLE};

use crate::message::Refusal;
use crate::program::Program;
use crate::variables::Variables;

/// What a write of ours would raise at a closed pipe or at the limit on file size.
const WRITE_SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

pub struct Exec<'a> {
    variables: &'a Variables,
    dispositions: [libc::sighandler_t; 2],
}

impl<'a> Exec<'a> {
    /// From here until the exec, a write that fails does not kill the process.
    pub fn prepare(variables: &'a Variables) -> Self {
        let dispositions = WRITE_SIGNALS.map(|signal| set_disposition(signal, libc::SIG_IGN));
        Self {
            variables,
            dispositions,
        }
    }

    /// `measurement` holds the variables to add or replace.
    /// Returns only if the exec fails.
    pub fn run(&self, program: &Program, words: &[OsString], measurement: &[CString]) -> Refusal {
        // The user's own `hprun` wins, even for the ranks that it leaves unmeasured.
        let is_always_on = self.variables.get(COMMAND_VARIABLE).is_some();
        let opt_out = is_always_on.then(|| c_string(format!("{OPT_OUT_VARIABLE}=1")));
        let measurement = &[measurement, opt_out.as_slice()].concat();
        let is_replaced = |entry: &&CStr| {
            let name = name_of(entry.to_bytes());
            measurement
                .iter()
                .any(|new| name_of(new.as_bytes()) == name)
        };
        let mut entries: Vec<&CStr> = self.variables.entries().collect();
        entries.retain(|entry| !is_replaced(entry));
        entries.extend(measurement.iter().map(CString::as_c_str));
        let envp = pointers(entries.into_iter());
        let words: Vec<_> = words.iter().map(c_string).collect();
        let argv = pointers(words.iter().map(CString::as_c_str));
        let path = c_string(&program.path);
        // execvpe hands a file that the kernel does not know to /bin/sh, as a shell does.
        let execute = match program.is_text {
            true => libc::execvpe,
            false => libc::execve as unsafe extern "C" fn(_, _, _) -> _,
        };

        for (signal, disposition) in WRITE_SIGNALS.into_iter().zip(self.dispositions) {
            set_disposition(signal, disposition);
        }
        // SAFETY: both lists end in a null pointer, and their strings outlive the call.
        unsafe { execute(path.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
        program.refusal(&io::Error::last_os_error())
    }
}

/// Returns the disposition that the signal had.
pub fn set_disposition(signal: i32, disposition: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: callers pass SIG_IGN, SIG_DFL, or what this function returned for the same signal.
    unsafe { libc::signal(signal, disposition) }
}

pub fn c_string(text: impl AsRef<Path>) -> CString {
    let bytes = text.as_ref().as_os_str().as_bytes();
    CString::new(bytes).expect("it is made of arguments and variables, which hold no NUL")
}

fn name_of(entry: &[u8]) -> Option<&[u8]> {
    entry.split(|byte| *byte == b'=').next()
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
    strings.map(CStr::as_ptr).chain([ptr::null()]).collect()
}
