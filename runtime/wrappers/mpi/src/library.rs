//! The program's MPI library: which ABI it has, and the few local questions that it is asked.

use core::ffi::c_char;
use core::mem::transmute;

use hprun_wrappers::Module;

use crate::call::SUCCESS;

/// An `int` in MPICH's family and a pointer in the others, widened with zeros. Never zero if valid.
pub type Handle = u64;

/// Room for the `MPI_Status` of any ABI.
pub type Status = [u64; 4];

/// Every MPI library defines it, and no tool has cause to.
const MARK: &str = "PMPI_Comm_size";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Mpich,
    OpenMpi,
    Standard,
}

#[derive(Clone, Copy)]
pub struct Abi {
    family: Family,
    pub world: Handle,
    pub own: Handle,
    pub null_communicator: Handle,
    pub null_datatype: Handle,
    pub null_request: Handle,
    pub null_rank: i32,
    pub any_source: i32,
    pub in_place: usize,
    pub ignored_status: usize,
    pub status_bytes: usize,
    serialized_threads: i32,
    cartesian: i32,
    graph: i32,
    distributed_graph: i32,
}

const MPICH: Abi = Abi {
    family: Family::Mpich,
    world: 0x4400_0000,
    own: 0x4400_0001,
    null_communicator: 0x0400_0000,
    null_datatype: 0x0c00_0000,
    null_request: 0x2c00_0000,
    null_rank: -1,
    any_source: -2,
    in_place: usize::MAX,
    ignored_status: 1,
    status_bytes: 20,
    serialized_threads: 2,
    cartesian: 2,
    graph: 1,
    distributed_graph: 3,
};

const STANDARD: Abi = Abi {
    family: Family::Standard,
    world: 0x101,
    own: 0x102,
    null_communicator: 0x100,
    null_datatype: 0x200,
    null_request: 0x180,
    null_rank: -3,
    any_source: -1,
    in_place: 1,
    ignored_status: 0,
    status_bytes: 32,
    serialized_threads: 2048,
    cartesian: 211,
    graph: 212,
    distributed_graph: 213,
};
const STANDARD_BYTE: Handle = 0x247;

impl Abi {
    fn of(module: &Module) -> Option<Self> {
        // The other libraries of such an MPI define the standard ABI's own functions too.
        if module.file_name().starts_with(b"libmpi_abi") {
            return Some(STANDARD);
        }
        if module.function("ompi_mpi_comm_world").is_none() {
            // `MPI_DUP_FN` stands for it, so all that keep MPICH's ABI export it.
            return module.function("MPIR_Dup_fn").map(|_| MPICH);
        }
        // The loader may have copied these objects into the executable.
        let object = |name| {
            let copy = Module::all()
                .next()
                .and_then(|program| program.function(name));
            copy.or_else(|| module.function(name))
                .map(|address| address as Handle)
        };
        Some(Self {
            family: Family::OpenMpi,
            world: object("ompi_mpi_comm_world")?,
            own: object("ompi_mpi_comm_self")?,
            null_communicator: object("ompi_mpi_comm_null")?,
            null_datatype: object("ompi_mpi_datatype_null")?,
            null_request: object("ompi_request_null")?,
            null_rank: -2,
            status_bytes: 24,
            serialized_threads: 2,
            cartesian: 1,
            graph: 2,
            distributed_graph: 3,
            ..STANDARD
        })
    }

    #[inline]
    pub fn handle(&self, argument: usize) -> Handle {
        match self.family {
            Family::Mpich => (argument as u32).into(),
            _ => argument as Handle,
        }
    }

    /// # Safety
    /// `array` holds more than `index` handles.
    #[inline]
    pub unsafe fn handle_in(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller's promise. Fortran's arrays may be aligned only as integers.
        unsafe {
            match self.family {
                Family::Mpich => (array as *const u32).add(index).read_unaligned().into(),
                _ => (array as *const Handle).add(index).read_unaligned(),
            }
        }
    }
}

macro_rules! library {
    ($($query:ident: $($name:literal)|+,)+) => {
        #[derive(Clone, Copy)]
        pub struct Library {
            pub abi: Abi,
            /// The address of `MARK`, which tells this library from any other.
            mark: usize,
            /// Open MPI's own function that hands a failed request to its error handler.
            raise_failure: Option<usize>,
            $($query: usize,)+
        }

        impl Library {
            /// `None` unless the module is an MPI library of a known kind.
            pub fn of(module: &Module) -> Option<Self> {
                Some(Self {
                    mark: module.function(MARK)?,
                    abi: Abi::of(module)?,
                    raise_failure: module.function("ompi_errhandler_request_invoke"),
                    $($query: [$($name),+].into_iter().find_map(|it| module.function(it))?,)+
                })
            }
        }
    };
}

library! {
    initialized: "PMPI_Initialized",
    finalized: "PMPI_Finalized",
    query_thread: "PMPI_Query_thread",
    type_size: "PMPI_Type_size_c" | "PMPI_Type_size_x",
    get_elements: "PMPI_Get_elements_c" | "PMPI_Get_elements_x",
    comm_rank: "PMPI_Comm_rank",
    comm_size: "PMPI_Comm_size",
    comm_remote_size: "PMPI_Comm_remote_size",
    comm_test_inter: "PMPI_Comm_test_inter",
    comm_group: "PMPI_Comm_group",
    comm_remote_group: "PMPI_Comm_remote_group",
    win_get_group: "PMPI_Win_get_group",
    group_size: "PMPI_Group_size",
    group_translate_ranks: "PMPI_Group_translate_ranks",
    group_free: "PMPI_Group_free",
    topo_test: "PMPI_Topo_test",
    cartdim_get: "PMPI_Cartdim_get",
    cart_shift: "PMPI_Cart_shift",
    graph_neighbors_count: "PMPI_Graph_neighbors_count",
    dist_graph_neighbors_count: "PMPI_Dist_graph_neighbors_count",
}

/// Calls a function with these arguments and then the address of its answer, which starts as zero.
macro_rules! ask {
    ($function:expr $(, $argument:expr)* => $answer:ty) => {{
        let mut answer: $answer = 0;
        let function = transmute::<usize, unsafe extern "C" fn($(ask!(@any $argument),)* _) -> i32>;
        function($function)($($argument,)* &raw mut answer);
        answer
    }};
    (@any $argument:expr) => { _ };
}

pub fn is_mpi_library(module: &Module) -> bool {
    module.function(MARK).is_some()
}

/// The rank that the caller has in a communicator, and the sizes of its groups.
#[derive(Clone, Copy)]
pub struct Membership {
    pub rank: i32,
    pub size: i32,
    /// Of the group that its calls address: the remote one of an intercommunicator.
    pub peers: i32,
    pub is_inter: bool,
}

impl Library {
    pub fn is(&self, module: &Module) -> bool {
        module.function(MARK) == Some(self.mark)
    }

    /// False before `MPI_Init`, after `MPI_Finalize`, and in a program that uses only sessions.
    pub fn has_world(&self) -> bool {
        // SAFETY: both may be called at any time.
        unsafe { ask!(self.initialized => i32) != 0 && ask!(self.finalized => i32) == 0 }
    }

    /// # Safety
    /// It `has_world`.
    pub unsafe fn lets_threads_call_at_once(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { ask!(self.query_thread => i32) > self.abi.serialized_threads }
    }

    /// # Safety
    /// The datatype is valid.
    pub unsafe fn size_of(&self, datatype: Handle) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { ask!(self.type_size, datatype => i64) }.max(0) as u64
    }

    /// `None` if the receive was cancelled.
    ///
    /// # Safety
    /// A receive has succeeded, and filled in the status at this address.
    #[inline]
    pub unsafe fn received_bytes(&self, status: usize) -> Option<u64> {
        // SAFETY: the caller's promise. The layouts are part of each ABI.
        unsafe {
            let word = |index| u64::from((status as *const u32).add(index).read_unaligned());
            match self.abi.family {
                Family::Mpich => (word(1) & 1 == 0).then(|| word(1) >> 1 << 32 | word(0)),
                Family::OpenMpi => (word(3) == 0).then(|| word(5) << 32 | word(4)),
                Family::Standard => {
                    u64::try_from(ask!(self.get_elements, status, STANDARD_BYTE => i64)).ok()
                }
            }
        }
    }

    /// Open MPI 4's `MPI_Waitall` overlooks the failure of a persistent request if it is given
    /// statuses. This does what it would have done without ours, and returns its result.
    ///
    /// # Safety
    /// `MPI_Waitall` has succeeded with so many requests and statuses, at these addresses.
    #[inline]
    pub unsafe fn raise_overlooked(&self, count: usize, requests: usize, statuses: usize) -> i32 {
        const ERROR_OFFSET: usize = 8;
        const ERROR_IN_STATUS: i32 = 18;
        type Raise = unsafe extern "C" fn(i32, usize, *const c_char) -> i32;
        let Some(raise) = self
            .raise_failure
            .filter(|_| self.abi.family == Family::OpenMpi)
        else {
            return SUCCESS;
        };
        // SAFETY: the caller's promise. `MPI_Waitall` itself calls the function with these arguments.
        let has_raised = unsafe {
            let mut errors =
                (0..count).map(|it| statuses + it * self.abi.status_bytes + ERROR_OFFSET);
            errors.any(|it| *(it as *const i32) != SUCCESS)
                && transmute::<usize, Raise>(raise)(count as i32, requests, c"MPI_Waitall".as_ptr())
                    != SUCCESS
        };
        if has_raised { ERROR_IN_STATUS } else { SUCCESS }
    }

    /// # Safety
    /// The communicator is valid.
    pub unsafe fn membership(&self, communicator: Handle) -> Membership {
        // SAFETY: the caller's promise.
        unsafe {
            let is_inter = ask!(self.comm_test_inter, communicator => i32) != 0;
            let peers = if is_inter {
                self.comm_remote_size
            } else {
                self.comm_size
            };
            Membership {
                rank: ask!(self.comm_rank, communicator => i32),
                size: ask!(self.comm_size, communicator => i32),
                peers: ask!(peers, communicator => i32),
                is_inter,
            }
        }
    }

    /// Which blocks a neighborhood collective sends: none goes over the edge of a grid.
    ///
    /// # Safety
    /// The communicator is valid, and the caller has this rank in it.
    pub unsafe fn neighbors(&self, communicator: Handle, rank: i32) -> impl Iterator<Item = usize> {
        // SAFETY: the caller's promise, and each question fits the kind of topology.
        unsafe {
            let topology = ask!(self.topo_test, communicator => i32);
            let [mut sources, mut destinations] = [0i32; 2];
            if topology == self.abi.cartesian {
                destinations = 2 * ask!(self.cartdim_get, communicator => i32);
            } else if topology == self.abi.graph {
                destinations = ask!(self.graph_neighbors_count, communicator, rank => i32);
            } else if topology == self.abi.distributed_graph {
                let degrees = (&raw mut sources, &raw mut destinations);
                ask!(self.dist_graph_neighbors_count, communicator, degrees.0, degrees.1 => i32);
            }
            let is_there = move |block: &i32| {
                let (dimension, step) = (block / 2, block % 2 * 2 - 1);
                topology != self.abi.cartesian
                    || ask!(self.cart_shift, communicator, dimension, step, &raw mut sources => i32)
                        != self.abi.null_rank
            };
            (0..destinations).filter(is_there).map(|it| it as usize)
        }
    }

    /// `None` if there is no such rank, or it belongs to another world.
    ///
    /// # Safety
    /// The communicator or window is valid, and the library `has_world`.
    pub unsafe fn world_rank(&self, handle: Handle, is_window: bool, rank: i32) -> Option<u32> {
        // SAFETY: the caller's promise, and the rank is checked against the group. A handle that is
        // an `int` fills the low half of its zeroed word.
        unsafe {
            let group_of = match is_window {
                true => self.win_get_group,
                false if self.membership(handle).is_inter => self.comm_remote_group,
                false => self.comm_group,
            };
            let group = ask!(group_of, handle => Handle);
            let world = ask!(self.comm_group, self.abi.world => Handle);
            let translate =
                || ask!(self.group_translate_ranks, group, 1, &raw const rank, world => i32);
            let found = (0..ask!(self.group_size, group => i32))
                .contains(&rank)
                .then(translate);
            let free =
                transmute::<usize, unsafe extern "C" fn(*mut Handle) -> i32>(self.group_free);
            for mut group in [group, world] {
                free(&raw mut group);
            }
            u32::try_from(found?).ok()
        }
    }
}
