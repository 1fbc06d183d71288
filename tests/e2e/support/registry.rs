//! Collects and runs the tests. Unlike Rust's own harness, this one lets a test find out that the
//! machine cannot run it, and reports that as "ignored" with the reason.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

/// A source of tests. A table of cases submits one with `inventory::submit!`.
pub struct Registration(pub fn() -> Vec<Trial>);

inventory::collect!(Registration);

/// Registers functions as tests. One that is left out is dead code, which the compiler reports.
macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        inventory::submit!($crate::support::Registration(|| {
            vec![$($crate::support::trial(module_path!(), stringify!($test), $test)),+]
        }));
    };
}

struct Skipped(String);

thread_local! {
    /// On a thread that runs tests, the message and place of the latest panic.
    static LAST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Ends the current test because this machine cannot run it.
pub fn skip(reason: impl Into<String>) -> ! {
    panic::resume_unwind(Box::new(Skipped(reason.into())))
}

/// Where the machine is known, `ALLOWED_SKIPS` names a file of the tests that it cannot run: one
/// name a line, or a module's with `::` at its end.
fn may_skip(test: &str) -> bool {
    let Some(list) = std::env::var_os("ALLOWED_SKIPS") else {
        return true;
    };
    let names_it = |line: &str| line == test || (line.ends_with("::") && test.starts_with(line));
    std::fs::read_to_string(list).unwrap().lines().any(names_it)
}

/// The test `name` of `module`, which fails by panicking.
pub fn trial(module: &str, name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    let name = format!("{}::{name}", module.trim_start_matches("e2e::"));
    Trial::ignorable_test(name.clone(), move || {
        LAST_PANIC.set(Some(String::new()));
        let Err(payload) = panic::catch_unwind(AssertUnwindSafe(test)) else {
            return Ok(Completion::Completed);
        };
        match payload.downcast::<Skipped>() {
            Ok(skipped) if !may_skip(&name) => {
                Err(format!("skipped, which ALLOWED_SKIPS does not allow: {}", skipped.0).into())
            }
            Ok(skipped) => Ok(Completion::ignored_with(skipped.0)),
            Err(_) => {
                let message = LAST_PANIC.take().unwrap_or_default();
                if super::is_guest() {
                    // The summary is minutes away, and never comes if a later test hangs the guest.
                    println!("{message}");
                }
                Err(message.into())
            }
        }
    })
}

pub fn run_tests() -> ExitCode {
    // Another user must be able to read what the tests make.
    // SAFETY: umask takes no pointer and cannot fail.
    unsafe { libc::umask(0o022) };
    // Some systems name a server by default, and no test may reach one that is not its own.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var("DEBUGINFOD_URLS") };
    // Programs under test must start with the standard streams alone, whatever started us.
    for descriptor in 3..2048 {
        // SAFETY: this takes no pointer, and fails harmlessly on a descriptor that is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    panic::set_hook(Box::new(|panic| {
        LAST_PANIC.with_borrow_mut(|last| match last {
            Some(message) => *message = panic.to_string(),
            None => eprintln!("{panic}"),
        });
    }));

    let mut trials: Vec<Trial> = inventory::iter::<Registration>()
        .flat_map(|registration| registration.0())
        .collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    let (arguments, filters) = arguments_and_filters();
    let matches = |name: &str, filter: &str| match arguments.exact {
        true => name == filter,
        false => name.contains(filter),
    };
    if std::env::var_os("ALLOWED_SKIPS").is_some() {
        for filter in &filters {
            let is_used = trials.iter().any(|trial| matches(trial.name(), filter));
            assert!(is_used, "no test matches {filter}");
        }
    }
    trials.retain(|trial| filters.is_empty() || filters.iter().any(|f| matches(trial.name(), f)));
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// libtest-mimic takes one filter, where `cargo test` takes any number.
fn arguments_and_filters() -> (Arguments, Vec<String>) {
    const WITH_VALUE: &str = "--color --format --logfile --skip --test-threads -Z";
    let (mut options, mut filters) = (Vec::new(), Vec::new());
    // The first word is the program's name.
    let mut is_value = true;
    for word in std::env::args() {
        let is_filter = !is_value && !word.starts_with('-');
        is_value = WITH_VALUE.split(' ').any(|option| option == word);
        match is_filter {
            true => filters.push(word),
            false => options.push(word),
        }
    }
    (Arguments::from_iter(options), filters)
}
