//! The promise of `docs/harmlessness.md`: one small program for each hazard, in the folder of
//! `tests/programs/hazards` that has its module's name.

/// Registers a test for each C program that needs nothing but the driver.
macro_rules! plain_hazards {
    ($($name:ident),+ $(,)?) => {
        $(fn $name() {
            let kind = module_path!().rsplit("::").next().unwrap();
            Hazard::in_c(&format!("{kind}/{}", stringify!($name))).check();
        })+
        tests![$($name),+];
    };
}

mod descriptors;
mod driver;
mod endings;
mod libraries;
mod limits;
mod processes;
mod runtimes;
mod signals;
mod stacks;
mod system_calls;
mod threads;
