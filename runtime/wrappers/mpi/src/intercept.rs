//! What is done around a call, for each kind in the table of functions.
//!
//! All `unsafe` here rests on one fact: the table says what each argument is, and the program has
//! passed what MPI asks for. Before the call only null pointers are feared, as MPI itself would
//! crash on any other bad one.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::mpi::{ANY, Operation, OperationKind, Presence, SharedPeer, UNKNOWN_PEER};
use hprun_wrappers::{mix, runtime};

use crate::call::{Call, SUCCESS};
use crate::communicators::{self, Communicator, Origin};
use crate::counts::Counts;
use crate::entries::{self, Entry};
use crate::functions::{Action, Form, Volume};
use crate::library::{Handle, Status};
use crate::requests::{self, Bytes, Transfer};
use crate::shared::{self, Shared};
use crate::stubs::{Arguments, StubFrame};
use crate::{datatypes, thread, volume};

/// `MPI_Finalize` will begin with the callback that deletes an attribute, which may communicate.
static HAS_LAST_CALLBACK: AtomicBool = AtomicBool::new(false);

/// Every stub leads here.
///
/// # Safety
/// The frame is that of the stub with this number.
pub unsafe extern "C" fn intercept(frame: *mut StubFrame, stub: u32) -> i32 {
    let (entry, thread) = (entries::of_stub(stub), thread::own());
    let action = entry.variant.function.action;
    // SAFETY: see the top of the file.
    unsafe {
        let arguments = Arguments::new(frame);
        if !runtime::is_active()
            || matches!(
                action,
                Action::Rename | Action::SetAttribute | Action::DefineType | Action::FreeType
            )
            || !thread.enter(frame)
        {
            return pass_on(entry, arguments);
        }
        let mut call = Call {
            entry,
            arguments,
            thread,
            record: thread.record(),
            counts: Counts::begin(&entry.frame),
            freed_types: datatypes::freed_count(),
        };
        call.record.begin();
        let result = act(&mut call, action);
        thread.leave();
        result
    }
}

/// For a call that is not counted. It may still make or free a handle.
#[inline(never)]
unsafe fn pass_on(entry: &Entry, arguments: Arguments) -> i32 {
    let (library, function) = (entry.library, entry.variant.function);
    // SAFETY: see the top of the file.
    unsafe {
        let handle_at = |address: usize| (address != 0).then(|| library.abi.handle_in(address, 0));
        match function.action {
            _ if !runtime::is_active() => return arguments.pass_to(entry.original),
            Action::Free => {
                handle_at(arguments[0]).map_or((), |it| communicators::remove(library, it))
            }
            Action::FreeType => handle_at(arguments[0]).map_or((), datatypes::free),
            _ => {}
        }
        let result = arguments.pass_to(entry.original);
        match function.action {
            _ if result != SUCCESS => {}
            Action::DefineType => {
                handle_at(arguments[function.arity - 1]).map(|it| datatypes::define(library, it));
            }
            Action::SetAttribute => {
                let abi = &library.abi;
                let is_predefined = [abi.own, abi.world].contains(&abi.handle(arguments[0]));
                HAS_LAST_CALLBACK.fetch_or(is_predefined, Relaxed);
            }
            Action::Rename => {
                let renamed = communicators::find(library.abi.handle(arguments[0]));
                let name = CStr::from_ptr(arguments[1] as *const c_char).to_bytes();
                renamed
                    .and_then(|it| it.record)
                    .inspect(|record| record.set_name(name));
            }
            _ => {}
        }
        result
    }
}

#[inline(always)]
unsafe fn act(call: &mut Call, action: Action) -> i32 {
    // SAFETY: see the top of the file.
    unsafe {
        match action {
            Action::Send => send(call),
            Action::Receive => {
                let source = Envelope::of(call, OperationKind::Receive, 3, 5);
                receive(call, source)
            }
            Action::Complete { which, waits } => requests::complete(call, which, waits),
            Action::Collective(volume) => collective(call, volume),
            _ => act_rarely(&mut { *call }, action),
        }
    }
}

#[inline(never)]
unsafe fn act_rarely(call: &mut Call, action: Action) -> i32 {
    let (library, arity) = (call.library(), call.arity());
    // SAFETY: see the top of the file.
    unsafe {
        match action {
            Action::Poll => call.run(None),
            Action::BufferedSend => {
                shared::with(Shared::lose_sight);
                send(call)
            }
            Action::ReceiveMatched => receive(call, Envelope::UNKNOWN_SOURCE),
            Action::Probe => {
                let source = Envelope::of(call, OperationKind::Receive, 0, 2);
                run_awaiting(call, [source.operation, Operation::NONE])
            }
            Action::SendReceive => send_receive(call),
            Action::Partitioned { is_send } => {
                shared::with(Shared::lose_sight);
                let mut to = Envelope::of(call, OperationKind::Send, 4, 6);
                run_then(call, || {
                    let count = (call.arguments[2] as i64).saturating_mul(call.int(1).into());
                    let transfer = to.sent(call, || call.bytes(count, call.handle(3)));
                    let peer = transfer.peer.filter(|_| is_send);
                    requests::finish(
                        call,
                        Transfer {
                            operation: Operation::UNKNOWN,
                            peer,
                            ..transfer
                        },
                    );
                })
            }
            Action::OneSided {
                target,
                count,
                datatype,
                fetches,
            } => {
                let found =
                    communicators::find_peer(library, call.handle(arity - 1), call.int(target));
                run_then(call, || {
                    let bytes =
                        || call.bytes(count.map_or(1, |at| call.count(at)), call.handle(datatype));
                    let bytes = match fetches {
                        _ if call.int(target) == call.abi().null_rank => Bytes::None,
                        true => Bytes::Fetched(bytes()),
                        false => Bytes::Sent(bytes()),
                    };
                    let peer = found.and_then(|(_, peer)| peer);
                    requests::finish(
                        call,
                        Transfer {
                            operation: Operation::UNKNOWN,
                            bytes,
                            peer,
                        },
                    );
                })
            }
            Action::ReadOrWrite => run_then(call, || {
                let bytes = Bytes::Sent(call.buffer_bytes(arity - 2));
                requests::finish(
                    call,
                    Transfer {
                        operation: Operation::UNKNOWN,
                        bytes,
                        peer: None,
                    },
                );
            }),
            Action::Create { parent } => create(call, parent.map(|at| call.handle(at)), false),
            Action::Duplicate => create(call, Some(call.handle(0)), true),
            Action::Open => run_collective(call, communicators::find(call.handle(0))).0,
            Action::CreateWindow { communicator } => {
                let known = communicators::find(call.handle(communicator));
                let (result, _) = run_collective(call, known);
                if result == SUCCESS
                    && let Some(of) =
                        known.or_else(|| communicators::adopt(library, call.handle(communicator)))
                    && let Some(window) = call.handle_at(arity - 1)
                {
                    communicators::add_window(window, of);
                }
                result
            }
            Action::Free => {
                // Its attributes' callbacks may still use it, but what they call is not counted.
                call.handle_at(0)
                    .inspect(|it| communicators::remove(library, *it));
                call.run(Some(Presence::Inside))
            }
            Action::FreeRequest => {
                call.handle_at(0).inspect(|it| requests::free(*it));
                call.run(Some(Presence::Inside))
            }
            Action::Start => run_then(call, || requests::start(call, call.arguments[0], 1)),
            Action::StartAll => run_then(call, || {
                requests::start(call, call.arguments[1], call.int(0).max(0) as usize);
            }),
            Action::Init => run_then(call, || communicators::add_predefined(library)),
            Action::InitSession => {
                shared::with(|shared| shared.set_threads_call_at_once(true));
                call.run(Some(Presence::Inside))
            }
            Action::Finalize => {
                let world = communicators::find(library.abi.world);
                let (result, _) =
                    run_collective(call, world.filter(|_| !HAS_LAST_CALLBACK.load(Relaxed)));
                communicators::forget_all();
                result
            }
            _ => call.run(Some(Presence::Inside)),
        }
    }
}

fn run_then(call: &Call, after_success: impl FnOnce()) -> i32 {
    let result = call.run(Some(Presence::Inside));
    if result == SUCCESS {
        after_success();
    }
    result
}

/// Runs a call that waits for these operations, if it is of the form that waits.
#[inline(always)]
fn run_awaiting(call: &Call, operations: [Operation; 2]) -> i32 {
    let mut presence = Presence::Inside;
    if call.form() == Form::Blocking {
        call.record.operations[0].set(operations[0]);
        call.record.operations[1].set(operations[1]);
        presence = Presence::Transferring;
    }
    call.run(Some(presence))
}

/// Whom a send or a receive addresses.
#[derive(Clone, Copy)]
struct Envelope {
    operation: Operation,
    peer: Option<&'static SharedPeer>,
    /// The positions of the rank and the communicator, if that was not known.
    unresolved: Option<(usize, usize)>,
}

impl Envelope {
    const UNKNOWN_SOURCE: Self = Self {
        operation: Operation::new(OperationKind::Receive, 0, UNKNOWN_PEER, ANY),
        peer: None,
        unresolved: None,
    };

    /// The tag follows the rank.
    #[inline(always)]
    fn of(call: &Call, kind: OperationKind, rank_at: usize, communicator_at: usize) -> Self {
        let rank = call.int(rank_at);
        if rank == call.abi().null_rank {
            return Self {
                operation: Operation::NONE,
                ..Self::UNKNOWN_SOURCE
            };
        }
        let found = communicators::find_peer(call.library(), call.handle(communicator_at), rank);
        let peer = found.and_then(|(_, peer)| peer);
        let world_rank = match peer {
            Some(peer) => peer.rank.load(Relaxed),
            None if rank == call.abi().any_source => ANY,
            None => UNKNOWN_PEER,
        };
        let tag = u32::try_from(call.int(rank_at + 1)).unwrap_or(ANY);
        Self {
            operation: Operation::new(kind, found.map_or(0, |(number, _)| number), world_rank, tag),
            peer,
            unresolved: found.is_none().then_some((rank_at, communicator_at)),
        }
    }

    /// # Safety
    /// The call has succeeded.
    #[inline(always)]
    unsafe fn resolve(&mut self, call: &Call) {
        #[cold]
        unsafe fn adopt(
            call: Call,
            kind: OperationKind,
            (rank_at, at): (usize, usize),
        ) -> Envelope {
            // SAFETY: the call has just used it.
            unsafe { communicators::adopt(call.library(), call.handle(at)) };
            Envelope::of(&call, kind, rank_at, at)
        }
        if let (Some(positions), Some(kind)) = (
            self.unresolved,
            OperationKind::from_code(self.operation.kind),
        ) {
            // SAFETY: the caller's promise.
            *self = unsafe { adopt(*call, kind, positions) };
        }
    }

    /// # Safety
    /// The call has succeeded.
    #[inline(always)]
    unsafe fn sent(&mut self, call: &Call, bytes: impl FnOnce() -> u64) -> Transfer {
        if self.operation == Operation::NONE {
            return Transfer::NONE;
        }
        // SAFETY: the caller's promise.
        unsafe { self.resolve(call) };
        let bytes = bytes();
        call.record.note_send(bytes);
        Transfer {
            operation: self.operation,
            bytes: Bytes::Sent(bytes),
            peer: self.peer,
        }
    }
}

#[inline(always)]
unsafe fn send(call: &Call) -> i32 {
    let mut to = Envelope::of(call, OperationKind::Send, 3, 5);
    let result = run_awaiting(call, [to.operation, Operation::NONE]);
    if result == SUCCESS {
        // SAFETY: see the top of the file.
        requests::finish(call, unsafe { to.sent(call, || call.buffer_bytes(1)) });
    }
    result
}

#[inline(always)]
unsafe fn receive(call: &mut Call, mut source: Envelope) -> i32 {
    let (is_blocking, position) = (call.form() == Form::Blocking, call.arity());
    let mut status = MaybeUninit::<Status>::uninit();
    if is_blocking && call.arguments[position] == call.abi().ignored_status {
        call.arguments[position] = status.as_mut_ptr() as usize;
    }
    let result = run_awaiting(call, [source.operation, Operation::NONE]);
    if result == SUCCESS {
        // SAFETY: see the top of the file.
        let bytes = unsafe {
            source.resolve(call);
            match is_blocking {
                _ if source.operation == Operation::NONE => Bytes::None,
                true => (call.library().received_bytes(call.arguments[position]))
                    .map_or(Bytes::None, Bytes::Fetched),
                false => Bytes::InStatus,
            }
        };
        requests::finish(
            call,
            Transfer {
                operation: source.operation,
                bytes,
                peer: None,
            },
        );
    }
    result
}

unsafe fn send_receive(call: &Call) -> i32 {
    let communicator_at = call.arity() - 1;
    let mut to = Envelope::of(call, OperationKind::Send, 3, communicator_at);
    let source = Envelope::of(
        call,
        OperationKind::Receive,
        communicator_at - 2,
        communicator_at,
    );
    if call.form() != Form::Blocking {
        // A request has room for one operation.
        shared::with(Shared::lose_sight);
    }
    let result = run_awaiting(call, [to.operation, source.operation]);
    if result == SUCCESS {
        // SAFETY: see the top of the file.
        requests::finish(call, unsafe { to.sent(call, || call.buffer_bytes(1)) });
    }
    result
}

/// Also returns the operation, whose tag says how many collectives the communicator has had.
#[inline(always)]
fn run_collective(call: &Call, on: Option<Communicator>) -> (i32, Operation) {
    // Persistent collectives may be started in any order.
    let record = on
        .and_then(|it| it.record)
        .filter(|_| call.form() != Form::Persistent);
    let operation = record.map_or(Operation::UNKNOWN, |record| {
        let place = record.enter_collective(call.entry.variant.code);
        Operation::new(
            OperationKind::Collective,
            record.number.load(Relaxed),
            ANY,
            place,
        )
    });
    let result = run_awaiting(call, [operation, Operation::NONE]);
    if let Some(record) = record.filter(|_| result != SUCCESS) {
        record.lose_count();
    }
    (result, operation)
}

#[inline(always)]
unsafe fn collective(call: &Call, volume: Volume) -> i32 {
    let handle = call.handle(call.arity() - 1);
    let known = communicators::find(handle);
    let (result, operation) = run_collective(call, known);
    // SAFETY: see the top of the file.
    unsafe {
        if result == SUCCESS
            && let Some(on) = known.or_else(|| communicators::adopt(call.library(), handle))
        {
            let bytes = match volume {
                Volume::Elements {
                    count,
                    has_root: false,
                } => Some(call.buffer_bytes(count)),
                _ => volume::bytes(&{ *call }, volume, on.membership),
            };
            let bytes = bytes.map_or(Bytes::None, Bytes::Sent);
            requests::finish(
                call,
                Transfer {
                    operation,
                    bytes,
                    peer: None,
                },
            );
        }
    }
    result
}

unsafe fn create(call: &Call, parent: Option<Handle>, is_copy: bool) -> i32 {
    let parent = parent.and_then(communicators::find);
    let parent_id = parent
        .and_then(|it| it.record)
        .map_or(0, |it| it.id.load(Relaxed));
    let (result, operation) = run_collective(call, parent);
    let origin = Origin {
        name: call.entry.frame.name,
        id: if parent_id == 0 {
            0
        } else {
            mix(mix(parent_id) ^ u64::from(operation.tag))
        },
        copy_of: parent.filter(|_| is_copy),
    };
    // SAFETY: see the top of the file.
    unsafe {
        if result == SUCCESS
            && let Some(handle) = call.handle_at(call.arity() - 1)
            && handle != call.abi().null_communicator
        {
            communicators::add(call.library(), handle, origin);
        }
    }
    result
}
