//! Requests, from the call that makes one to the call that completes it.
//!
//! Each open one is in the profile, where `hpprof status` finds what a rank waits for. The bytes of
//! a receive are known only from its status, and go to the call that started it.
//!
//! Once MPI has completed a request, another thread may get the same handle before we have looked.
//! So a call claims its requests beforehand. MPI also gives one handle to all sends that are complete
//! at once.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::mpi::{Operation, Presence, SharedOperation, SharedPeer};
use hprun_wrappers::runtime::{ChunkKind, Owner};
use hprun_wrappers::{Pages, Table};

use crate::call::{Call, SUCCESS};
use crate::counts::Counts;
use crate::functions::{Form, Which};
use crate::library::{Handle, Status};
use crate::shared::{self, Shared, Supply};

/// A call with more requests needs memory from the kernel.
const ON_STACK: usize = 16;
const WORDS_FOR_EACH: usize = 1 + size_of::<Status>() / size_of::<u64>();

/// What a call moves, now or whenever its request is started. All-zero bytes are a valid one.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub operation: Operation,
    pub bytes: Bytes,
    pub peer: Option<&'static SharedPeer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Bytes {
    /// It is no message, as with a barrier or `MPI_PROC_NULL`.
    None,
    Sent(u64),
    Fetched(u64),
    InStatus,
}

impl Transfer {
    pub const NONE: Self = Self {
        operation: Operation::NONE,
        bytes: Bytes::None,
        peer: None,
    };

    /// Where it has a peer or a request, the caller has `Shared`.
    #[inline(always)]
    pub fn count(&self, counts: Option<Counts>) {
        if let (Some(counts), Bytes::Sent(bytes) | Bytes::Fetched(bytes)) = (counts, self.bytes) {
            counts.add_message(bytes);
            let is_fetched = matches!(self.bytes, Bytes::Fetched(_));
            self.peer
                .inspect(|peer| peer.add_message(is_fetched, bytes));
        }
    }
}

/// All-zero bytes are a valid one.
#[derive(Clone, Copy)]
struct Request {
    handle: Handle,
    transfer: Transfer,
    /// Those of the call that started it.
    counts: Option<Counts>,
    record: Option<&'static SharedOperation>,
    next_free: usize,
    is_persistent: bool,
    is_active: bool,
    is_claimed: bool,
    /// Its handle has gone to another, while it was claimed.
    is_displaced: bool,
}

pub struct Requests {
    /// An index into `all`. Index 0 is not used.
    by_handle: Table<usize>,
    all: Pages<Request>,
    used: usize,
    first_free: usize,
    records: Supply<SharedOperation>,
    spare_room: Pages<u64>,
}

impl Request {
    #[inline(always)]
    fn set_active(&mut self, is_active: bool) {
        self.is_active = is_active;
        let operation = if is_active {
            self.transfer.operation
        } else {
            Operation::NONE
        };
        self.record.inspect(|record| record.set(operation));
    }
}

impl Requests {
    pub const fn new() -> Self {
        Self {
            by_handle: Table::new(),
            all: Pages::EMPTY,
            used: 0,
            first_free: 0,
            records: Supply::EMPTY,
            spare_room: Pages::EMPTY,
        }
    }

    #[cold]
    fn add_free(&mut self) -> Option<()> {
        let index = self.used + 1;
        if index >= self.all.len() {
            // SAFETY: zeros are a valid request.
            let mut larger = unsafe { Pages::zeroed((2 * index).max(64)) }.or_else(shared::miss)?;
            larger[..self.all.len()].copy_from_slice(&self.all);
            self.all = larger;
        }
        self.all[index].record = Some(self.records.take(ChunkKind::MpiOperations, Owner::Image)?);
        (self.used, self.first_free) = (index, index);
        Some(())
    }

    #[inline(always)]
    fn add(
        &mut self,
        handle: Handle,
        transfer: Transfer,
        is_persistent: bool,
    ) -> Option<&mut Request> {
        match self.by_handle.get(handle) {
            Some(old) if self.all[old].is_claimed => self.all[old].is_displaced = true,
            Some(old) => self.release(old),
            None => {}
        }
        if self.first_free == 0 {
            self.add_free()?;
        }
        let index = self.first_free;
        self.by_handle.insert(handle, index)?;
        let request = &mut self.all[index];
        self.first_free = request.next_free;
        (request.handle, request.transfer, request.is_persistent) =
            (handle, transfer, is_persistent);
        (request.is_claimed, request.is_displaced) = (false, false);
        Some(request)
    }

    #[inline(always)]
    fn release(&mut self, index: usize) {
        let request = &mut self.all[index];
        request.set_active(false);
        request.next_free = core::mem::replace(&mut self.first_free, index);
        if !request.is_displaced {
            self.by_handle.remove(request.handle);
        }
    }
}

/// Counts what a call that has succeeded has moved, and follows its request if it made one.
#[inline(always)]
pub fn finish(call: &Call, transfer: Transfer) {
    let Some(position) = call.entry.variant.request() else {
        match transfer.peer {
            Some(_) => drop(shared::with(
                #[inline(always)]
                |_| transfer.count(call.counts),
            )),
            None => transfer.count(call.counts),
        }
        return;
    };
    // SAFETY: the call has stored a request there.
    let handle = unsafe { call.handle_at(position) }.unwrap_or(0);
    let is_persistent = call.form() == Form::Persistent;
    shared::with(
        #[inline(always)]
        |shared| {
            if !is_persistent {
                transfer.count(call.counts);
            }
            match shared.requests.add(handle, transfer, is_persistent) {
                Some(request) => {
                    request.counts = call.counts;
                    request.set_active(!is_persistent);
                }
                None => shared.lose_sight(),
            }
        },
    );
}

/// # Safety
/// The call has started so many persistent requests, whose handles are in the array.
pub unsafe fn start(call: &Call, array: usize, count: usize) {
    shared::with(|shared| {
        for place in 0..count {
            // SAFETY: the caller's promise.
            let handle = unsafe { call.abi().handle_in(array, place) };
            match shared.requests.by_handle.get(handle) {
                Some(index) => {
                    let request = &mut shared.requests.all[index];
                    request.counts = call.counts;
                    request.transfer.count(call.counts);
                    request.set_active(true);
                }
                None => shared.lose_sight(),
            }
        }
    });
}

pub fn free(handle: Handle) {
    shared::with(|shared| {
        let index = shared.requests.by_handle.get(handle)?;
        if shared.requests.all[index].is_active {
            shared.lose_sight();
        }
        if !shared.requests.all[index].is_claimed {
            shared.requests.release(index);
        }
        Some(())
    });
}

/// Runs a call of the families of `MPI_Wait` and `MPI_Test`.
///
/// # Safety
/// The call is such a one.
#[inline(always)]
pub unsafe fn complete(call: &mut Call, which: Which, waits: bool) -> i32 {
    let (count, array) = match which {
        Which::One => (1, call.arguments[0]),
        _ => (call.int(0).max(0) as usize, call.arguments[1]),
    };
    let count = if array == 0 { 0 } else { count };
    let mut on_stack = MaybeUninit::<[u64; ON_STACK * WORDS_FOR_EACH]>::uninit();
    // An exception may pass through here, and must find nothing to drop.
    let mut mapped = core::mem::ManuallyDrop::new((count > ON_STACK).then(|| take_room(count)));
    let room = match &mut *mapped {
        None => on_stack.as_mut_ptr().cast::<u64>(),
        Some(Some(pages)) => pages.as_mut_ptr(),
        Some(None) => return call.run(waits.then_some(Presence::Inside)),
    };
    // SAFETY: the room has a word for each request, which is filled before it is read, and then a
    // status for each. The array holds so many handles.
    let result = unsafe {
        match which {
            Which::One => room.write(0),
            _ => room.write_bytes(0, count),
        }
        let claims = core::slice::from_raw_parts_mut(room.cast::<usize>(), count);
        let claimed = shared::with(
            #[inline(always)]
            |shared| claim(shared, call, array, claims, waits),
        );
        let (presence, wants_statuses) = claimed.unwrap_or((Presence::Inside, false));
        let statuses = call.arity();
        let lends = wants_statuses && call.arguments[statuses] == call.abi().ignored_status;
        if lends {
            call.arguments[statuses] = room.add(count) as usize;
        }
        let mut result = call.run(waits.then_some(presence));
        if lends && waits && which == Which::All && result == SUCCESS {
            result = (call.library()).raise_overlooked(count, array, room.add(count) as usize);
        }
        shared::with(
            #[inline(always)]
            |shared| {
                if result == SUCCESS {
                    for_each_completed(
                        call,
                        which,
                        waits,
                        count,
                        #[inline(always)]
                        |place, status| {
                            let claim = claims.get_mut(place).map_or(0, core::mem::take);
                            settle(&mut shared.requests, call, claim, status);
                        },
                    );
                }
                give_up(&mut shared.requests, call, array, claims);
            },
        );
        result
    };
    if let Some(Some(pages)) = core::mem::ManuallyDrop::into_inner(mapped) {
        shared::with(|shared| shared.requests.spare_room = pages);
    }
    result
}

fn take_room(count: usize) -> Option<Pages<u64>> {
    let spare =
        shared::with(|shared| core::mem::replace(&mut shared.requests.spare_room, Pages::EMPTY));
    let spare = spare.filter(|pages| pages.len() >= count * WORDS_FOR_EACH);
    spare.or_else(|| {
        // SAFETY: zero is a valid word.
        unsafe { Pages::zeroed(count.next_power_of_two() * WORDS_FOR_EACH) }.or_else(shared::miss)
    })
}

/// Also returns whether any of them is a receive.
///
/// # Safety
/// The array has a handle for each claim.
#[inline(always)]
unsafe fn claim(
    shared: &mut Shared,
    call: &Call,
    array: usize,
    claims: &mut [usize],
    waits: bool,
) -> (Presence, bool) {
    let (mut presence, mut has_receive) = (Presence::Awaiting, false);
    for (place, claim) in claims.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let handle = unsafe { call.abi().handle_in(array, place) };
        match shared
            .requests
            .by_handle
            .get(handle)
            .map(|index| (index, &mut shared.requests.all[index]))
        {
            Some((index, request)) if request.is_active && !request.is_claimed => {
                (*claim, request.is_claimed) = (index, true);
                has_receive |= request.transfer.bytes == Bytes::InStatus;
                if let Some(record) = request.record.filter(|_| waits) {
                    record
                        .awaiter
                        .store(call.record.call_id.load(Relaxed), Relaxed);
                }
            }
            None if handle != call.abi().null_request => presence = Presence::Inside,
            _ => {}
        }
    }
    (presence, has_receive)
}

/// Passes on the place of each request that is complete, and the address of its status.
///
/// # Safety
/// The call, with so many requests, has succeeded.
#[inline(always)]
unsafe fn for_each_completed(
    call: &Call,
    which: Which,
    waits: bool,
    count: usize,
    mut visit: impl FnMut(usize, usize),
) {
    // SAFETY: the call has stored these results. `MPI_UNDEFINED` is negative.
    let result = |position: usize, index| unsafe {
        (call.arguments[position] as *const i32)
            .add(index)
            .read_unaligned()
    };
    let status = |index: usize| call.arguments[call.arity()] + index * call.abi().status_bytes;
    match which {
        _ if count == 0 => {}
        Which::Some => {
            for index in 0..result(2, 0).max(0) as usize {
                visit(result(3, index) as usize, status(index));
            }
        }
        _ if !waits && result(call.arity() - 1, 0) == 0 => {}
        Which::Any => visit(result(2, 0) as usize, status(0)),
        Which::One | Which::All => (0..count).for_each(|place| visit(place, status(place))),
    }
}

/// # Safety
/// The request is complete, and its status is at this address if it is a receive.
#[inline(always)]
unsafe fn settle(requests: &mut Requests, call: &Call, claim: usize, status: usize) {
    let Some(request) = requests.all.get_mut(claim).filter(|_| claim != 0) else {
        return;
    };
    if let Some(counts) = request.counts.filter(|_| request.transfer.bytes == Bytes::InStatus)
        // SAFETY: the caller's promise. This takes no lock of MPI's, as it only reads the status.
        && let Some(bytes) = unsafe { call.library().received_bytes(status) }
    {
        counts.add_message(bytes);
    }
    request.is_claimed = false;
    match request.is_persistent && !request.is_displaced {
        true => request.set_active(false),
        false => requests.release(claim),
    }
}

/// Ends the claims that are left. A request may have ended in an error.
///
/// # Safety
/// The array has a handle for each claim.
#[inline(always)]
unsafe fn give_up(requests: &mut Requests, call: &Call, array: usize, claims: &[usize]) {
    for (place, &claim) in claims.iter().enumerate().filter(|(_, claim)| **claim != 0) {
        // After a fork, the claims are of requests that the child has forgotten.
        let Some(request) = requests.all.get_mut(claim) else {
            return;
        };
        request.is_claimed = false;
        // SAFETY: the caller's promise.
        if request.is_displaced || unsafe { call.abi().handle_in(array, place) } != request.handle {
            requests.release(claim);
        }
    }
}
