//! The table of MPI's functions. Arguments are named by their position, counted from 0.
//!
//! A row also stands for the nonblocking, persistent and large-count forms of its function, which
//! have the same arguments and then a request. Functions that only ask or set something locally,
//! such as `MPI_Comm_rank`, are left alone.

use Action::*;
use Volume::*;

pub struct Function {
    /// Without `MPI_`.
    name: &'static str,
    /// How many arguments come before its status or request.
    pub arity: usize,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy)]
pub enum Action {
    /// It is counted and timed, and no more.
    Time,
    /// The same, for one that a program repeats in order to wait.
    Poll,
    Send,
    /// It returns while its message may still be on the way.
    BufferedSend,
    Receive,
    /// Of a message that `MPI_Mprobe` has found.
    ReceiveMatched,
    Probe,
    /// A send, and a receive whose source and tag come just before the communicator.
    SendReceive,
    Partitioned {
        is_send: bool,
    },
    /// Its last argument is the communicator.
    Collective(Volume),
    /// Its last argument is the window. With no count, it moves one element.
    OneSided {
        target: usize,
        count: Option<usize>,
        datatype: usize,
        fetches: bool,
    },
    /// It ends with a count and a datatype.
    ReadOrWrite,
    /// Its last argument gets a communicator. All of the `parent`, if there is one, take part.
    Create {
        parent: Option<usize>,
    },
    Duplicate,
    /// It is collective, and what it makes is of no interest or not ready yet.
    Open,
    CreateWindow {
        communicator: usize,
    },
    /// Of a communicator or a window.
    Free,
    Start,
    StartAll,
    Complete {
        which: Which,
        waits: bool,
    },
    FreeRequest,
    Init,
    InitSession,
    Finalize,
    // These four are followed, but not counted: Fortran's bindings make such calls of their own.
    Rename,
    SetAttribute,
    /// Its last argument gets a datatype that is ready for use.
    DefineType,
    FreeType,
}

/// Which requests a call completes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    One,
    Any,
    Some,
    All,
}

/// What a collective's arguments say of its bytes. A datatype follows each count, or its
/// displacements.
#[derive(Clone, Copy)]
pub enum Volume {
    Nothing,
    Elements { count: usize, has_root: bool },
    Gather { layout: Layout, has_root: bool },
    Scatter(Layout),
    AllToAll(Layout),
    ToNeighbors(Layout),
    ReduceScatter(Layout),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Uniform,
    /// Each block has its own count.
    Vector,
    /// And its own datatype.
    Typed,
}

const fn elements(count: usize, has_root: bool) -> Action {
    Collective(Elements { count, has_root })
}

const fn gather(layout: Layout, has_root: bool) -> Action {
    Collective(Gather { layout, has_root })
}

const fn one_sided(target: usize, count: Option<usize>, datatype: usize, fetches: bool) -> Action {
    OneSided {
        target,
        count,
        datatype,
        fetches,
    }
}

const fn create(parent: usize) -> Action {
    Create {
        parent: Some(parent),
    }
}

const fn complete(which: Which, waits: bool) -> Action {
    Complete { which, waits }
}

macro_rules! table {
    ($($action:expr => $($name:ident $arity:literal),+;)+) => {
        &[$($(Function { name: stringify!($name), arity: $arity, action: $action },)+)+]
    };
}

const FUNCTIONS: &[Function] = table! {
    Init => Init 2, Init_thread 4;
    InitSession => Session_init 3;
    Finalize => Finalize 0;

    Send => Send 6, Ssend 6, Rsend 6;
    BufferedSend => Bsend 6;
    Receive => Recv 6;
    ReceiveMatched => Mrecv 4;
    Probe => Probe 3, Mprobe 4;
    SendReceive => Sendrecv 11, Sendrecv_replace 8;
    Partitioned { is_send: true } => Psend 8;
    Partitioned { is_send: false } => Precv 8;
    Poll => Iprobe 4, Improbe 5, Parrived 3, Request_get_status 2, Win_test 2;
    Time => Cancel 1, Pready 2, Pready_range 3, Pready_list 3, Buffer_detach 2;

    Start => Start 1;
    StartAll => Startall 2;
    complete(Which::One, true) => Wait 1;
    complete(Which::Any, true) => Waitany 3;
    complete(Which::Some, true) => Waitsome 4;
    complete(Which::All, true) => Waitall 2;
    complete(Which::One, false) => Test 2;
    complete(Which::Any, false) => Testany 4;
    complete(Which::Some, false) => Testsome 4;
    complete(Which::All, false) => Testall 3;
    FreeRequest => Request_free 1;

    Collective(Nothing) => Barrier 1;
    elements(1, true) => Bcast 5;
    elements(2, true) => Reduce 7;
    elements(2, false) => Allreduce 6, Scan 6, Exscan 6;
    elements(1, false) => Neighbor_allgather 7, Neighbor_allgatherv 8;
    gather(Layout::Uniform, true) => Gather 8;
    gather(Layout::Vector, true) => Gatherv 9;
    gather(Layout::Uniform, false) => Allgather 7;
    gather(Layout::Vector, false) => Allgatherv 8;
    Collective(Scatter(Layout::Uniform)) => Scatter 8;
    Collective(Scatter(Layout::Vector)) => Scatterv 9;
    Collective(AllToAll(Layout::Uniform)) => Alltoall 7;
    Collective(AllToAll(Layout::Vector)) => Alltoallv 9;
    Collective(AllToAll(Layout::Typed)) => Alltoallw 9;
    Collective(ToNeighbors(Layout::Uniform)) => Neighbor_alltoall 7;
    Collective(ToNeighbors(Layout::Vector)) => Neighbor_alltoallv 9;
    Collective(ToNeighbors(Layout::Typed)) => Neighbor_alltoallw 9;
    Collective(ReduceScatter(Layout::Uniform)) => Reduce_scatter_block 6;
    Collective(ReduceScatter(Layout::Vector)) => Reduce_scatter 6;

    one_sided(3, Some(5), 6, false) => Put 8, Accumulate 9;
    one_sided(3, Some(5), 6, true) => Get 8;
    one_sided(6, Some(8), 9, false) => Get_accumulate 12;
    one_sided(3, None, 2, false) => Fetch_and_op 7;
    one_sided(4, None, 3, false) => Compare_and_swap 7;
    CreateWindow { communicator: 4 } => Win_create 6;
    CreateWindow { communicator: 3 } => Win_allocate 6, Win_allocate_shared 6;
    CreateWindow { communicator: 1 } => Win_create_dynamic 3;
    Time =>
        Win_fence 2, Win_post 3, Win_start 3, Win_complete 1, Win_wait 1, Win_sync 1,
        Win_lock 4, Win_lock_all 2, Win_unlock 2, Win_unlock_all 1,
        Win_flush 2, Win_flush_all 1, Win_flush_local 2, Win_flush_local_all 1;

    Open => File_open 5, Comm_idup 2, Comm_idup_with_info 3;
    ReadOrWrite =>
        File_read 4, File_read_all 4, File_read_shared 4, File_read_ordered 4,
        File_read_all_begin 4, File_read_ordered_begin 4,
        File_read_at 5, File_read_at_all 5, File_read_at_all_begin 5,
        File_write 4, File_write_all 4, File_write_shared 4, File_write_ordered 4,
        File_write_all_begin 4, File_write_ordered_begin 4,
        File_write_at 5, File_write_at_all 5, File_write_at_all_begin 5;
    Time =>
        File_read_all_end 2, File_read_at_all_end 2, File_read_ordered_end 2,
        File_write_all_end 2, File_write_at_all_end 2, File_write_ordered_end 2,
        File_close 1, File_delete 2, File_sync 1, File_seek 3, File_seek_shared 3,
        File_set_view 6, File_set_size 2, File_preallocate 2, File_set_info 2, File_set_atomicity 2;

    Duplicate => Comm_dup 2, Comm_dup_with_info 3;
    create(0) =>
        Comm_create 3, Comm_split 4, Comm_split_type 5, Cart_create 6, Cart_sub 3, Graph_create 6,
        Dist_graph_create 9, Dist_graph_create_adjacent 10, Intercomm_create 6, Intercomm_merge 3;
    create(3) => Comm_accept 5, Comm_connect 5;
    Create { parent: None } =>
        Comm_create_group 4, Comm_create_from_group 5, Intercomm_create_from_groups 8, Comm_join 2;
    Time => Comm_spawn 8, Comm_spawn_multiple 9, Session_finalize 1;
    Free => Comm_free 1, Comm_disconnect 1, Win_free 1;
    Rename => Comm_set_name 2;
    SetAttribute => Comm_set_attr 3, Attr_put 3;
    DefineType => Type_commit 1, Type_dup 2;
    FreeType => Type_free 1;
};

/// One form of a function of the table.
#[derive(Clone, Copy)]
pub struct Variant {
    pub function: &'static Function,
    pub form: Form,
    /// Its counts are `MPI_Count`.
    pub is_large: bool,
    /// The same for calls that can match each other as collectives, and never zero.
    pub code: u8,
}

const _: () = assert!(FUNCTIONS.len() < u8::MAX as usize);

impl Variant {
    /// `name` has no `MPI_`.
    pub fn named(name: &str) -> Option<Self> {
        let (name, is_large) = name
            .strip_suffix("_c")
            .map_or((name, false), |it| (it, true));
        let of_form = |form, is_it: &dyn Fn(&Function) -> bool| {
            let index = FUNCTIONS.iter().position(is_it)?;
            Some(Self {
                function: &FUNCTIONS[index],
                form,
                is_large,
                code: index as u8 + 1,
            })
        };
        let is_nonblocking = |it: &Function| {
            let (prefix, rest) = match it.action {
                ReadOrWrite => ("File_i", &it.name["File_".len()..]),
                OneSided { .. } => ("R", it.name),
                _ => ("I", it.name),
            };
            (name.strip_prefix(prefix)).is_some_and(|name| name.eq_ignore_ascii_case(rest))
        };
        of_form(Form::Blocking, &|it| it.name == name)
            .or_else(|| of_form(Form::Nonblocking, &is_nonblocking))
            .or_else(|| {
                of_form(Form::Persistent, &|it| {
                    name.strip_suffix("_init") == Some(it.name)
                })
            })
    }

    /// The position of the request that it makes.
    pub fn request(&self) -> Option<usize> {
        match (self.form, self.function.action) {
            (Form::Blocking, _) => None,
            // An `MPI_Info` comes between.
            (Form::Persistent, Collective(_)) => Some(self.function.arity + 1),
            _ => Some(self.function.arity),
        }
    }
}
