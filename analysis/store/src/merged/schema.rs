//! The order of every field and the code of every variant in a merged file.
//!
//! Files outlive releases. Add a field at the end of its list, where older files read as zero,
//! empty or `None`, and give a new variant a new code. Anything else needs a new `layout::VERSION`, and a
//! reader for the old one. Change `analysis/store/FORMAT.md` with this file.

use super::blocks::{TraceRows, ValueRows};
use super::encoding::{choice, record};
use super::layout::{Catalog, Entry, Group, Subset};
use super::write::Body;
use crate::Extent;
use crate::directory::{AddressTree, Gathered, JobsFound, ProfileFiles};
use hpprof_model::mpi::{
    Communicator, MpiState, MpiThread, Operation, OperationKind, Peer, Traffic,
};
use hpprof_model::*;

record! {
    Catalog { experiment, metrics, symbols, tree, totals, unread, other_jobs, groups, part }
    Group { block_bytes, list_bytes }
    Subset { extent, narrowed_by, event, window }
    Extent { worlds, started_ns, last_seen_ns }
    World { number, size, present, missing, is_subset }
    Window { from_ns, to_ns }
    Unread { file, reason }
    OtherJob { number, command, started_ns, processes }
    Metric { name, quantity, position, requested, rate, flags, counted }
    Tree { nodes }
    Node { parent, site }
    Totals { samples, columns }

    Symbols { modules, files, functions, sites, code }
    Module { key, found, obstacle }
    ModuleKey { path, build_id, kind, stamp, function, loaded_hash }
    NamedFrame { name, file, first_line, is_python }
    SourceFile { path, text, is_newer }
    SourceLine { file, line }
    Function { name, signature, module, source, role, region_of, hint }
    Site { place, frames, code, import, passed, mpi_call, is_pausing, stands_for }
    Frame { function, inlined, line, loops }
    Loop { address, lines }
    LineRange { file, first, last }
    Code { architecture, address, bytes }

    Entry { process, value_bytes, trace_bytes }
    Process {
        file, rank, world_size, is_helper, is_daemon, host, pid, parent_pid, command, state,
        phase_code, started_ns, last_seen_ns, traced, measured_ranks, write_interval_ms,
        threads_started, lost_samples, threads, notes, damage, unlisted_threads,
        children_cpu_ns, surplus_ns, shortfall_ns, peak_rss_bytes, allocated_cores,
        joins_regions, memory_trace, mpi, is_sampled_from_outside, is_detached; not slot
    }
    Rank { world, number }
    MemoryLevel { time_ns, live_bytes, resident_bytes }
    Note { time_ns, is_warning, text }
    Thread {
        number, tid, name, started_ns, ended_ns, cpu_ns, samples, partial, guessed, skipped, lost,
        signals, handler_ns, longest_handler_ns, in_handler_since_ns, waiting_since_ns,
        run_queue_ns, is_run_queue_partial, cpu_mask, openmp_workers
    }

    ValueRows { usual, rows, latest, traffic }
    Latest { node, time_ns, entered_ns }
    TraceRows { tick_ns, rows }

    Traffic { from, to, messages, bytes }
    MpiState { threads, open, communicators, threads_call_at_once, has_unseen_transfers, largest_send_mib }
    MpiThread { tid, calls, since_ns, is_inside, function, awaited, awaits_more }
    Operation { kind, communicator }
    Communicator { number, id, size, name, collectives, history }
}

choice! {
    Quantity { 0 CpuTime, 1 OnCpuTime, 2 OffCpuTime, 3 Events, 4 Counted }
    Unit { 1 Nanoseconds, 2 Events, 3 Bytes }
    Combine { 0 Sum, 1 Peak }
    Rate { 0 Period(period), 1 Frequency(frequency) }
    State { 0 Exited(status), 1 Running, 2 Dead, 3 Unmeasured, 4 Unknown }
    ModuleKind { 0 Elf, 1 Runtime, 2 Generated }
    Found { 0 Lines, 1 Names, 2 Changed, 3 Missing }
    Role {
        0 Program, 1 MpiCall, 2 MpiInternal, 3 OpenMpScheduling, 4 OpenMpRuntime, 5 Io, 6 System,
        7 Profiler, 8 Marker, 9 Interpreter
    }
    Place { 0 Marker(marker), 1 Code { module, address } }
    Marker {
        0 Root, 1 Partial(reason), 2 Elided, 3 Unsampled, 4 UnplacedSystemTime, 5 UnplacedWait,
        6 StartAndExit, 7 UnmeasuredChildren
    }
    OperationKind { 0 Send { peer, tag }, 1 Receive { peer, tag }, 2 Collective(place) }
    Peer { 0 WorldRank(rank), 1 Any, 2 Unknown }
    Architecture { 0 X86_64, 1 Aarch64 }
}

// What the ranks of a parallel merge send each other.
record! {
    ProfileFiles { folder, names }
    JobsFound { jobs, unread }
    Gathered { experiment, tree, outline; not totals, processes, snapshots }
    AddressTree { modules, metrics, nodes }
    Body { groups, totals, unread, processes, damaged }
}
