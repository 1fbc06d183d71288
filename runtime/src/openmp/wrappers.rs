//! What is done around each kind of call. On a thread that is not measured, that is nothing.
//!
//! Each wrapper is reached through the stub of its `Route`, with the program's arguments for the
//! route's target.

use core::mem::transmute;

use hprun_sampler::openmp::{Assignment, Member, Region, State};
use hprun_unwind::Registers;

use super::arch::{Call, forward};
use super::entry_points::{ATOMIC, Form, Kind, Lock, UNNAMED_CRITICAL};
use super::routes::{Route, Target, stub_of_body};
use crate::wrappers::control::{begin_wait, end_wait};

type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;

pub enum Wrapper {
    /// For at most five arguments. It costs hardly more than a call.
    Short(unsafe extern "C" fn(usize, usize, usize, usize, usize, &Route) -> usize),
    Full(unsafe extern "C" fn(&mut Call, &Route) -> Outcome),
}

/// Comes back in two registers.
#[repr(C)]
pub struct Outcome {
    result: usize,
    /// If not zero, the call is still to be made: by a jump here, with no frame of ours left.
    jump_to: usize,
}

impl Outcome {
    fn returned(result: usize) -> Self {
        Self { result, jump_to: 0 }
    }

    fn not_followed(target: &Target) -> Self {
        Self {
            result: 0,
            jump_to: target.function,
        }
    }
}

pub fn of(kind: Kind) -> Wrapper {
    use Wrapper::{Full, Short};
    match kind {
        Kind::Region { .. } | Kind::Fork { .. } => Full(open_region),
        Kind::RegionEnd => Short(end_region),
        Kind::Microtask => Full(run_microtask),
        Kind::NewTask { .. } => Full(make_task),
        Kind::Task => Short(run_task),
        Kind::Wait => Short(wait),
        Kind::LongWait => Full(wait_with_many_arguments),
        Kind::Acquire(_) => Short(acquire),
        Kind::TryToAcquire => Short(try_to_acquire),
        Kind::Release(_) => Short(release),
        Kind::Sleep => Full(sleep),
    }
}

/// Defines a `Wrapper::Short` that is given the thread, the route's target, the arguments and the call.
macro_rules! short {
    ($name:ident($member:ident, $target:pat, $arguments:pat, $call:ident) $body:block) => {
        unsafe extern "C" fn $name(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            route: &Route,
        ) -> usize {
            // SAFETY: the call came through the route's stub.
            let target = unsafe { route.target() };
            // SAFETY: these are the program's arguments for that function.
            let $call = || unsafe { transmute::<usize, Function>(target.function)(a, b, c, d, e) };
            let (Some($member), $target, $arguments) = (Member::current(), target, [a, b, c])
            else {
                return $call();
            };
            $body
        }
    };
}

#[inline(always)]
fn in_state(member: Option<&Member>, state: State, call: impl FnOnce() -> usize) -> usize {
    let before = member.map(|member| (member, member.set_state(state)));
    let result = call();
    before.map(|(member, before)| member.set_state(before));
    result
}

short!(wait(member, _, _, call) {
    if !member.follows_tasks() {
        return call();
    }
    in_state(Some(member), State::WAITING, call)
});

short!(run_task(member, _, _, call) {
    if !member.follows_tasks() {
        return call();
    }
    member.in_task(|| in_state(Some(member), State::WORKING, call))
});

short!(acquire(member, target, arguments, call) {
    let lock = lock_of(target, arguments);
    let result = in_state(Some(member), State::awaiting(lock), call);
    member.hold(lock);
    result
});

short!(try_to_acquire(member, _, [lock, ..], call) {
    let result = call();
    if result as libc::c_int != 0 {
        member.hold(lock);
    }
    result
});

short!(release(member, target, arguments, call) {
    member.release(lock_of(target, arguments));
    call()
});

short!(end_region(member, _, _, call) {
    let result = in_state(Some(member), State::FINISHED, call);
    member.close();
    result
});

#[inline(always)]
fn lock_of(target: &Target, arguments: [usize; 3]) -> usize {
    match target.kind {
        Kind::Acquire(lock) | Kind::Release(lock) => match lock {
            Lock::FirstArgument => arguments[0],
            Lock::ThirdArgument => arguments[2],
            Lock::UnnamedCritical => UNNAMED_CRITICAL,
            Lock::Atomic => ATOMIC,
        },
        _ => arguments[0],
    }
}

unsafe extern "C" fn wait_with_many_arguments(call: &mut Call, route: &Route) -> Outcome {
    // SAFETY: the call came through the route's stub.
    let target = unsafe { route.target() };
    let Some(member) = Member::current().filter(|it| it.follows_tasks()) else {
        return Outcome::not_followed(target);
    };
    // SAFETY: it is passed on as it is.
    let call = || unsafe { forward(call, target.function, 7) };
    Outcome::returned(in_state(Some(member), State::WAITING, call))
}

unsafe extern "C" fn sleep(call: &mut Call, route: &Route) -> Outcome {
    // SAFETY: the call came through the route's stub.
    let target = unsafe { route.target() };
    if Member::current().is_some_and(|it| !it.follows_tasks()) {
        return Outcome::not_followed(target);
    }
    let function = target.function;
    let registers = call.entering(function);
    let token = begin_wait(function, &registers);
    // SAFETY: it is passed on as it is.
    let result = unsafe { forward(call, function, 5) };
    end_wait(token, &registers);
    Outcome::returned(result)
}

unsafe extern "C" fn make_task(call: &mut Call, route: &Route) -> Outcome {
    // SAFETY: the call came through the route's stub.
    let target = unsafe { route.target() };
    let Kind::NewTask {
        arguments,
        body,
        waits,
    } = target.kind
    else {
        unreachable!()
    };
    let Some(member) = Member::current().filter(|it| it.follows_tasks()) else {
        return Outcome::not_followed(target);
    };
    let body = &mut call.arguments[usize::from(body)];
    if *body != 0 {
        *body = stub_of_body(*body, Kind::Task).unwrap_or(*body);
    }
    // SAFETY: the task's stub leads to its function.
    let call = || unsafe { forward(call, target.function, arguments.into()) };
    Outcome::returned(in_state(waits.then_some(member), State::WAITING, call))
}

/// Has the runtime run our function in place of the body, with an `Assignment` in place of its data.
unsafe extern "C" fn open_region(call: &mut Call, route: &Route) -> Outcome {
    // SAFETY: the call came through the route's stub.
    let target = unsafe { route.target() };
    let mut work = Assignment::EMPTY;
    let (body, data, count, stand_in, form) = match target.kind {
        Kind::Region { arguments, form } => {
            let stand_in = omp_implicit_barrier as *const () as usize;
            (0, 1, arguments.into(), Some(stand_in), form)
        }
        Kind::Fork { first_variable } => {
            let variables = (call.arguments[1] as i32).max(1) as usize;
            work.argument_count = 2 + variables;
            let (data, stand_in) = (
                usize::from(first_variable),
                stub_of_body(0, Kind::Microtask),
            );
            (2, data, data + variables, stand_in, Form::Whole)
        }
        _ => unreachable!(),
    };
    let Some((member, stand_in)) = Member::current_or_new().zip(stand_in) else {
        // SAFETY: the call is passed on as it is.
        return Outcome::returned(unsafe { forward(call, target.function, count) });
    };
    (work.body, work.data) = (call.arguments[body], call.arguments[data]);
    work.runtime = target.runtime;
    work.sleeps_in = usize::from(target.sleeps_unseen) * target.function;
    if form == Form::WithTaskReductions {
        // SAFETY: the runtime would read it too.
        work.first_word = unsafe { *(work.data as *const usize) };
    }
    let region = Region {
        caller: call.caller(),
        opening_function: target.function,
        body: work.body,
    };
    if let Some(assignment) = member.open(region, work) {
        (call.arguments[body], call.arguments[data]) = (stand_in, assignment as usize);
        if work.argument_count != 0 {
            call.arguments[1] = work.argument_count - 2;
        }
    }
    // SAFETY: the runtime hands the assignment, which lasts until `close`, to the stand-in.
    let result = unsafe { forward(call, target.function, count) };
    if form != Form::Start {
        if let Some(token) = member.innermost().and_then(|it| it.closing_wait.take()) {
            end_closing_wait(token, call, target.function);
        }
        member.close();
    }
    Outcome::returned(result)
}

#[cold]
#[inline(never)]
fn end_closing_wait(token: u64, call: &Call, function: usize) {
    end_wait(token, &call.entering(function));
}

/// Runs the body of a `Kind::Region`. Reports show this name for the wait that follows.
unsafe extern "C" fn omp_implicit_barrier(work: &Assignment) {
    // SAFETY: the program gave this function for this data.
    run_body(work, || unsafe {
        transmute::<usize, unsafe extern "C" fn(usize)>(work.body)(work.data);
    });
}

unsafe extern "C" fn run_microtask(call: &mut Call, _: &Route) -> Outcome {
    // SAFETY: after two numbers of the thread comes the first variable, which `open_region` replaced.
    let work = unsafe { &*(call.arguments[2] as *const Assignment) };
    call.arguments[2] = work.data;
    run_body(work, || {
        // SAFETY: these are now the arguments that the body would have been given.
        unsafe { forward(call, work.body, work.argument_count) };
    });
    Outcome::returned(0)
}

#[inline(always)]
fn run_body(work: &Assignment, body: impl FnOnce()) {
    let member = Member::current_or_new();
    let own_team = member.and_then(|member| member.begin(work));
    body();
    // The thread may have stopped being measured meanwhile.
    Member::current().map(|member| member.set_state(State::FINISHED));
    if work.sleeps_in != 0 {
        // A worker's wait goes on until it is next found outside the runtime.
        let token = begin_closing_wait(work.sleeps_in);
        own_team.inspect(|team| team.closing_wait.set(Some(token)));
    }
}

#[cold]
#[inline(never)]
fn begin_closing_wait(callee: usize) -> u64 {
    begin_wait(callee, &Registers::current())
}
