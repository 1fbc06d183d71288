//! Where a thread waits on a CPU for other threads or for a GPU, outside MPI and OpenMP.
//!
//! Known functions are told by name. A stripped library still gives itself away by the call that
//! entered it, by yielding the CPU, or by the instruction with which it pauses.

use super::{Function, Job, NodeId, Role, STUB_SUFFIX};

/// Beginnings of the names of calls that do nothing but wait, without leading underscores.
const WAITING_CALLS: &[&str] = &[
    "sched_yield",
    "pthread_yield",
    "pthread_spin_lock",
    "exec_blas_async_wait",
    "mkl_serv_thread_yield",
    "mkl_barrier_wait",
    "mkl_lapack_busy_wait",
    "tMPI_Event_wait",
    "tMPI_Barrier_wait",
    "tMPI_Spinlock_barrier_wait",
    "tMPI_Wait_for_",
    "cudaDeviceSynchronize",
    "cudaThreadSynchronize",
    "cudaStreamSynchronize",
    "cudaEventSynchronize",
    "cuCtxSynchronize",
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "hipDeviceSynchronize",
    "hipCtxSynchronize",
    "hipStreamSynchronize",
    "hipEventSynchronize",
    "hsa_signal_wait_",
    "rocr::HSA::hsa_signal_wait_",
    "rocr::core::BusyWaitSignal::Wait",
    "rocr::core::InterruptSignal::Wait",
];

/// TBB's loop that looks for a task. Its class differs between versions.
const TBB_IDLE_LOOP: &str = "::receive_or_steal_task";

/// OpenBLAS's functions that spin, and leave all work to those that they call.
const OPENBLAS_SERVER: &str = "blas_thread_server";
const OPENBLAS_DRIVERS: &[&str] = &["inner_thread", "inner_advanced_thread"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    No,
    /// In its own code and in the system's.
    Itself,
    /// In all that it calls too.
    Throughout,
}

fn is_waiting_call(name: &str) -> bool {
    let name = name.trim_end_matches(STUB_SUFFIX).trim_start_matches('_');
    WAITING_CALLS.iter().any(|call| name.starts_with(call))
        || name.starts_with("tbb::") && name.contains(TBB_IDLE_LOOP)
}

/// For each node of the job's tree, whether it is in a known wait.
pub fn of_nodes(job: &Job) -> Vec<bool> {
    let symbols = &job.symbols;
    let [blas, libc] = [&["openblas"][..], &["libc.so", "libpthread"]].map(|parts| {
        let names = symbols.modules.iter().map(|module| module.key.name());
        let matches = names.map(|name| parts.iter().any(|part| name.contains(part)));
        matches.collect::<Vec<_>>()
    });
    let is_in = |function: &Function, modules: &[bool]| {
        (function.module).is_some_and(|module| modules[module.index()])
    };
    let of_function = |function: &Function| match function.name.as_str() {
        name if is_waiting_call(name) => Wait::Throughout,
        name if name == OPENBLAS_SERVER => Wait::Itself,
        name if OPENBLAS_DRIVERS.contains(&name) && is_in(function, &blas) => Wait::Itself,
        _ => Wait::No,
    };
    let of_functions: Vec<Wait> = symbols.functions.iter().map(of_function).collect();
    let calls_wait: Vec<bool> = (symbols.sites.iter())
        .map(|site| site.import.as_deref().is_some_and(is_waiting_call))
        .collect();

    let step = |outer: Wait, node: NodeId| {
        let (site, function) = (job.site(node), job.function_at(node));
        let caller = job.tree[node].parent;
        if outer == Wait::Throughout || calls_wait[job.tree[caller].site.index()] {
            return Wait::Throughout;
        }
        // The only threads that OpenBLAS starts run its server.
        let is_stripped_server = is_in(function, &blas)
            && is_in(job.function_at(caller), &libc)
            && function.is_unnamed();
        let unnamed = match function.role {
            _ if site.is_pausing || is_stripped_server => Wait::Itself,
            Role::Program => Wait::No,
            _ => outer,
        };
        let frames = site.frames.iter();
        frames.fold(unnamed, |wait, frame| {
            wait.max(of_functions[frame.function.index()])
        })
    };
    let waits = job.tree.descend(Wait::No, step);
    waits.into_iter().map(|wait| wait != Wait::No).collect()
}
