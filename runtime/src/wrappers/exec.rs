//! The calls that start another program. It inherits the mask and the disposition that the program
//! asked for, and an environment in which it is measured too.

use core::ffi::CStr;

use hprun_sampler::list_function;
use hprun_sampler::signal::disposition::{self, Action};
use hprun_sampler::signal::{SIGNAL, SIGNAL_SET, delivery, mask};
use hprun_sampler::sys::{self, SignalSet, SignalsBlocked};
use libc::{c_char, c_int, c_void};
use rustix::fd::BorrowedFd;
use rustix::fs::CWD;

use super::control::waiting;
use crate::child_program::Program;
use crate::environment::Strings;
use crate::{child_environment, process};

type Array = *const *const c_char;

/// The state of the signal that we keep, while the program's own is in the kernel.
#[derive(Default)]
struct OurSignalState {
    mask: Option<SignalSet>,
    action: Option<Action>,
}

impl OurSignalState {
    fn set_aside(is_exec: bool) -> Self {
        let mut ours = Self::default();
        if !disposition::is_installed() {
            return ours;
        }
        let mut blocked = SignalsBlocked::begin();
        let of_program = mask::for_program(blocked.mask_after);
        if of_program != blocked.mask_after {
            ours.mask = Some(core::mem::replace(&mut blocked.mask_after, of_program));
        }
        // What is pending and blocked survives exec.
        if is_exec && of_program & SIGNAL_SET != 0 && process::is_followed() {
            delivery::park(&blocked);
        }
        // The kernel resets a handler to the default, but passes on SIG_IGN.
        if disposition::get().handler == libc::SIG_IGN {
            ours.action = Some(Action::of_kernel(SIGNAL)).filter(Action::is_ours);
        }
        if ours.action.is_some() {
            let ignore = Action {
                handler: libc::SIG_IGN,
                ..Action::default()
            };
            // SAFETY: it has no handler.
            unsafe { ignore.give_to_kernel(SIGNAL) };
        }
        ours
    }

    fn restore(self) {
        // SAFETY: the kernel reported this handler.
        self.action
            .inspect(|action| unsafe { action.give_to_kernel(SIGNAL) });
        delivery::unpark();
        self.mask
            .inspect(|mask| _ = sys::change_mask(libc::SIG_SETMASK, *mask));
    }
}

/// # Safety
/// `variables` is null or an array of C strings.
unsafe fn replace_program(
    program: Option<Program>,
    variables: Array,
    exec: impl FnOnce(Array) -> c_int,
) -> c_int {
    process::begin_exec();
    // SAFETY: the caller's promise.
    let result = unsafe { start(program, variables, true, exec) };
    process::fail_exec();
    result
}

/// # Safety
/// As for `replace_program`.
unsafe fn start(
    program: Option<Program>,
    variables: Array,
    is_exec: bool,
    call: impl FnOnce(Array) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let given = unsafe { Strings::new(variables) };
    let variables = program.map_or(given, |program| {
        child_environment::prepare(given, program, is_exec)
    });
    let ours = OurSignalState::set_aside(is_exec);
    let result = call(variables.as_ptr());
    ours.restore();
    child_environment::release();
    result
}

/// # Safety
/// `text` is null or a C string that outlives the result.
unsafe fn string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

fn at(descriptor: c_int, path: &CStr) -> Option<Program<'_>> {
    let is_valid = descriptor >= 0 || descriptor == libc::AT_FDCWD;
    // SAFETY: the number goes only to system calls, which refuse it if it is closed.
    is_valid.then(|| Program::At(unsafe { BorrowedFd::borrow_raw(descriptor) }, path))
}

fn at_path(path: &CStr) -> Program<'_> {
    Program::At(CWD, path)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Array, variables: Array) -> c_int {
    // SAFETY: passed on as they came, but for the variables, which are as good.
    unsafe {
        let exec = |variables: Array| next!(execve(path, arguments, variables) -> c_int);
        replace_program(string(path).map(at_path), variables, exec)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: *const c_char, arguments: Array, variables: Array) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let exec = |variables: Array| next!(execvpe(name, arguments, variables) -> c_int);
        replace_program(string(name).map(Program::Named), variables, exec)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(file: c_int, arguments: Array, variables: Array) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let exec = |variables: Array| next!(fexecve(file, arguments, variables) -> c_int);
        replace_program(at(file, c""), variables, exec)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: Array,
    variables: Array,
    flags: c_int,
) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let exec =
            |variables: Array| next!(execveat(folder, path, arguments, variables, flags) -> c_int);
        replace_program(
            string(path).and_then(|path| at(folder, path)),
            variables,
            exec,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Array) -> c_int {
    // SAFETY: passed on as they came, with the process's variables.
    unsafe { execve(path, arguments, Strings::variables().as_ptr()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Array) -> c_int {
    // SAFETY: as in `execv`.
    unsafe { execvpe(name, arguments, Strings::variables().as_ptr()) }
}

unsafe extern "C" fn execv_then_variables(path: *const c_char, arguments: Array) -> c_int {
    // SAFETY: in a call of `execle`, the variables follow the null that ends the arguments.
    unsafe {
        let count = Strings::new(arguments).pointers().count();
        execve(path, arguments, *arguments.add(count + 1).cast())
    }
}

list_function!(execl, execv);
list_function!(execlp, execvp);
list_function!(execle, execv_then_variables);

macro_rules! spawning {
    ($($name:ident: $program:path,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut libc::pid_t,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Array,
            variables: Array,
        ) -> c_int {
            // SAFETY: as in `execve`.
            unsafe {
                start(string(path).map($program), variables, false, |variables: Array| {
                    next!($name(pid, path, actions, attributes, arguments, variables) -> c_int)
                })
            }
        }
    )*};
}

spawning! {
    posix_spawn: at_path,
    posix_spawnp: Program::Named,
}

fn with_shell<T>(call: impl FnOnce() -> T) -> T {
    child_environment::for_shell(|| {
        let ours = OurSignalState::set_aside(false);
        let result = call();
        ours.restore();
        result
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: *const c_char) -> c_int {
    // SAFETY: passed on as it came.
    with_shell(|| waiting(|| unsafe { next!(system(command) -> c_int) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: passed on as they came.
    with_shell(|| unsafe { next!(popen(command, mode) -> *mut libc::FILE) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wordexp(words: *const c_char, result: *mut c_void, flags: c_int) -> c_int {
    // SAFETY: passed on as they came.
    unsafe {
        let text = string(words).unwrap_or_default().to_bytes();
        let call = || next!(wordexp(words, result, flags) -> c_int);
        match text.contains(&b'`') || text.windows(2).any(|pair| pair == b"$(") {
            true => with_shell(call),
            false => call(),
        }
    }
}
