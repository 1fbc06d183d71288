//! The runtimes' functions that are followed. Each takes only integers and pointers.

/// A lock for `critical` with no name, and one for `atomic` where the processor has no instruction.
pub const UNNAMED_CRITICAL: usize = 8;
pub const ATOMIC: usize = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Runs a region whose body and data are the first two arguments, as GCC's code calls for.
    Region {
        arguments: u8,
        form: Form,
    },
    /// Closes a region of `Form::Start`.
    RegionEnd,
    /// Runs a region for Clang's or Intel's code. The second argument counts the body's variables,
    /// the third is the body, and the variables start at this one.
    Fork {
        first_variable: u8,
    },
    /// The body of such a region.
    Microtask,
    /// Makes tasks from the function in one argument, and may wait for them.
    NewTask {
        arguments: u8,
        body: u8,
        waits: bool,
    },
    Task,
    /// Takes at most five arguments.
    Wait,
    /// Takes at most seven.
    LongWait,
    Acquire(Lock),
    TryToAcquire,
    Release(Lock),
    /// Measures the time that another kind of function spends off the CPU.
    Sleep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// The runtime finds them through the data's first word.
    WithTaskReductions,
    /// Before GCC 4.9, it returns at once and the opener calls the body itself.
    Start,
}

/// What tells one lock from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    FirstArgument,
    ThirdArgument,
    UnnamedCritical,
    Atomic,
}

impl Kind {
    pub fn of(name: &[u8]) -> Option<Self> {
        let text = |prefix: &[u8]| core::str::from_utf8(name.strip_prefix(prefix)?).ok();
        match name.first()? {
            b'G' => Self::of_gnu(text(b"GOMP_")?),
            b'_' => Self::of_llvm(text(b"__kmpc_")?),
            // Fortran's names end in an underscore.
            b'o' => Self::of_standard(text(b"omp_")?.trim_end_matches('_')),
            _ => None,
        }
    }

    fn of_gnu(name: &str) -> Option<Self> {
        let region = |arguments, form| Self::Region { arguments, form };
        let tasks = |arguments, waits| Self::NewTask {
            arguments,
            body: 0,
            waits,
        };
        if let Some(schedule) = name.strip_prefix("parallel_loop_") {
            return match schedule
                .trim_start_matches("maybe_")
                .trim_start_matches("nonmonotonic_")
            {
                "static" | "dynamic" | "guided" | "runtime" => Some(region(8, Form::Whole)),
                "static_start" | "dynamic_start" | "guided_start" | "runtime_start" => {
                    Some(region(7, Form::Start))
                }
                _ => None,
            };
        }
        Some(match name {
            "parallel" | "parallel_sections" | "teams_reg" => region(5, Form::Whole),
            "parallel_reductions" => region(4, Form::WithTaskReductions),
            "parallel_start" | "parallel_sections_start" => region(4, Form::Start),
            "parallel_end" => Self::RegionEnd,
            "task" => tasks(10, false),
            "taskloop" | "taskloop_ull" => tasks(11, true),
            "barrier" | "barrier_cancel" | "loop_end" | "loop_end_cancel" => Self::Wait,
            "sections_end" | "sections_end_cancel" | "single_copy_start" => Self::Wait,
            "ordered_start" | "taskwait" | "taskwait_depend" | "taskgroup_end" => Self::Wait,
            "critical_start" => Self::Acquire(Lock::UnnamedCritical),
            "critical_end" => Self::Release(Lock::UnnamedCritical),
            "critical_name_start" => Self::Acquire(Lock::FirstArgument),
            "critical_name_end" => Self::Release(Lock::FirstArgument),
            "atomic_start" => Self::Acquire(Lock::Atomic),
            "atomic_end" => Self::Release(Lock::Atomic),
            _ => return None,
        })
    }

    fn of_llvm(name: &str) -> Option<Self> {
        Some(match name {
            "fork_call" | "fork_teams" => Self::Fork { first_variable: 3 },
            "fork_call_if" => Self::Fork { first_variable: 4 },
            "omp_task_alloc" => Self::NewTask {
                arguments: 6,
                body: 5,
                waits: false,
            },
            "barrier" | "cancel_barrier" | "end_reduce" | "ordered" | "doacross_wait" => Self::Wait,
            "omp_taskwait" | "end_taskgroup" => Self::Wait,
            "reduce" | "reduce_nowait" | "copyprivate" => Self::LongWait,
            "omp_wait_deps" | "omp_taskwait_deps_51" => Self::LongWait,
            "critical" | "critical_with_hint" => Self::Acquire(Lock::ThirdArgument),
            "end_critical" => Self::Release(Lock::ThirdArgument),
            _ => return None,
        })
    }

    fn of_standard(name: &str) -> Option<Self> {
        Some(match name {
            "set_lock" | "set_nest_lock" => Self::Acquire(Lock::FirstArgument),
            "test_lock" | "test_nest_lock" => Self::TryToAcquire,
            "unset_lock" | "unset_nest_lock" => Self::Release(Lock::FirstArgument),
            _ => return None,
        })
    }

    /// Whether a call may sleep, and takes so few arguments that `Kind::Sleep` passes all on.
    pub fn may_sleep(self) -> bool {
        matches!(self, Self::Wait | Self::Acquire(_) | Self::RegionEnd)
    }
}
