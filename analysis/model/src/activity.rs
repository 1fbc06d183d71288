//! What a stack was doing, in the broadest terms.

use hprun_profile::MetricFlags;

use super::{Job, Marker, MetricId, ModuleKind, NodeId, Place, Quantity, Role, spin_waits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Computing,
    Mpi,
    OpenMpWaiting,
    /// With MPI-IO, and the MPI calls that an I/O library makes.
    Io,
    /// Off the CPU or in a known spin-wait, and in none of the above.
    OtherWaiting,
    /// Ready to run, but kept off the CPU.
    CpuWaiting,
    /// On the CPU at a place that is not known.
    Unplaced,
}

impl Activity {
    pub const ALL: [Self; 7] = [
        Self::Computing,
        Self::Mpi,
        Self::OpenMpWaiting,
        Self::Io,
        Self::OtherWaiting,
        Self::CpuWaiting,
        Self::Unplaced,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Computing => "computing",
            Self::Mpi => "MPI",
            Self::OpenMpWaiting => "OpenMP waiting",
            Self::Io => "I/O",
            Self::OtherWaiting => "other waiting",
            Self::CpuWaiting => "waiting for a CPU",
            Self::Unplaced => "unplaced",
        }
    }

    /// Its name in CSV and JSON.
    pub fn key(self) -> String {
        self.name()
            .to_lowercase()
            .replace('/', "")
            .replace(' ', "_")
    }

    /// Whether it is work of the thread's own, as against waiting for others.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Computing | Self::Io | Self::Unplaced)
    }

    /// The activity of one metric's value at a node that has this one.
    pub fn of_cost(self, job: &Job, node: NodeId, metric: MetricId) -> Self {
        let metric = &job.metrics[metric.index()];
        let samples_waits = metric.flags.contains(MetricFlags::SAMPLED_WAITS);
        match (self, metric.quantity) {
            (Self::Computing, Quantity::OffCpuTime)
                if !samples_waits && is_sampled_code(job, node) =>
            {
                Self::CpuWaiting
            }
            (Self::Computing | Self::Unplaced, Quantity::OffCpuTime) => Self::OtherWaiting,
            _ => self,
        }
    }

    /// For each node of the job's tree.
    pub fn of_nodes(job: &Job) -> Vec<Self> {
        // The second part says that the OpenMP runtime was entered to hand out work.
        let states = job
            .tree
            .descend((Self::Computing, false), |(outer, schedules), node| match (
                outer,
                job.function_at(node).role,
            ) {
                (Self::Mpi, _) => (Self::Mpi, false),
                (Self::Io, _) | (Self::Computing, Role::Io) => (Self::Io, false),
                (_, role) if role.is_mpi() && is_mpi_io(job, node) => (Self::Io, false),
                (_, Role::MpiCall | Role::MpiInternal) => (Self::Mpi, false),
                (_, Role::OpenMpScheduling) => (Self::Computing, true),
                (_, Role::OpenMpRuntime) if !schedules => (Self::OpenMpWaiting, false),
                (_, Role::Program) => (Self::Computing, false),
                _ => match job.site(node).place {
                    Place::Marker(
                        Marker::Unsampled
                        | Marker::UnplacedSystemTime
                        | Marker::StartAndExit
                        | Marker::UnmeasuredChildren,
                    ) => (Self::Unplaced, false),
                    _ => (outer, schedules),
                },
            });
        let states = states.into_iter().zip(spin_waits::of_nodes(job));
        let activities = states.map(|((activity, _), waits)| match activity {
            Self::Computing if waits => Self::OtherWaiting,
            activity => activity,
        });
        activities.collect()
    }
}

/// An MPI function may have left the stack by jumping to an internal one, but its call names it.
fn is_mpi_io(job: &Job, node: NodeId) -> bool {
    let called = job.site(job.tree[node].parent).mpi_call;
    let function = called.map_or(job.function_at(node), |called| &job.symbols[called]);
    function.name.starts_with("MPI_File_")
}

/// Time off the CPU goes to a wrapped call or a marker if the thread blocked, and otherwise to its
/// latest sample.
fn is_sampled_code(job: &Job, node: NodeId) -> bool {
    let Place::Code { module, .. } = job.site(node).place else {
        return false;
    };
    job.symbols[module].key.kind != ModuleKind::Runtime && job.totals.samples[node.index()] > 0
}
