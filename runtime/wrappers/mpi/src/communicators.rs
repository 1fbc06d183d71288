//! Communicators and windows, and the world ranks that their ranks stand for.
//!
//! A rank is translated when it is first addressed, so memory grows with the peers that a process
//! has, and not with the size of the job.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::mpi::{SharedCommunicator, SharedPeer};
use hprun_wrappers::runtime::{ChunkKind, Owner};
use hprun_wrappers::{Table, mix};

use crate::library::{Handle, Library, Membership};
use crate::shared::{self, Supply};

const WORLD_GROUP: u32 = 1;
/// Translations for groups that are gone are dropped, with the rest, once there are so many.
const TRANSLATIONS_FOR_EACH_PEER: usize = 16;
const SPARE_TRANSLATIONS: usize = 4096;

/// A communicator or a window.
#[derive(Clone, Copy)]
pub struct Communicator {
    pub membership: Membership,
    /// Those with the same one number their ranks alike.
    group: u32,
    is_window: bool,
    /// A window has none.
    pub record: Option<&'static SharedCommunicator>,
}

/// How a communicator came to be.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The function that made it, or its own name.
    pub name: &'static [u8],
    /// What every member of its parent derives from that call, or zero.
    pub id: u64,
    pub copy_of: Option<Communicator>,
}

pub struct Communicators {
    by_handle: Table<Communicator>,
    /// By group and rank. `None` for a process of another world.
    translations: Table<Option<&'static SharedPeer>>,
    /// By `WORLD_GROUP` and rank.
    peers: Table<&'static SharedPeer>,
    own_rank: Option<u32>,
    made_count: u32,
    /// By their place in a stack, counted from 1.
    freed_records: Table<&'static SharedCommunicator>,
    records: Supply<SharedCommunicator>,
    peer_records: Supply<SharedPeer>,
}

#[inline]
fn key(group: u32, rank: u32) -> u64 {
    u64::from(group) << 32 | u64::from(rank)
}

impl Communicator {
    #[inline(always)]
    fn number(&self) -> u32 {
        self.record.map_or(0, |record| record.number.load(Relaxed))
    }
}

impl Communicators {
    pub const fn new() -> Self {
        Self {
            by_handle: Table::new(),
            translations: Table::new(),
            peers: Table::new(),
            own_rank: None,
            made_count: 0,
            freed_records: Table::new(),
            records: Supply::EMPTY,
            peer_records: Supply::EMPTY,
        }
    }

    /// The outer `None` says that MPI must be asked.
    #[inline(always)]
    fn peer(&mut self, of: &Communicator, rank: i32) -> Option<Option<&'static SharedPeer>> {
        if !(0..of.membership.peers).contains(&rank) || self.own_rank.is_none() {
            return Some(None);
        }
        match of.group {
            WORLD_GROUP => Some(self.world_peer(rank as u32)),
            group => self.translations.get(key(group, rank as u32)),
        }
    }

    #[inline(always)]
    fn world_peer(&mut self, rank: u32) -> Option<&'static SharedPeer> {
        self.peers
            .get(key(WORLD_GROUP, rank))
            .or_else(|| self.add_peer(rank))
    }

    #[cold]
    fn add_peer(&mut self, rank: u32) -> Option<&'static SharedPeer> {
        let record = self.peer_records.take(ChunkKind::MpiPeers, Owner::Image)?;
        record.own_rank.store(self.own_rank?, Relaxed);
        record.rank.store(rank, Relaxed);
        self.peers.insert(key(WORLD_GROUP, rank), record);
        Some(record)
    }

    fn add(
        &mut self,
        handle: Handle,
        membership: Membership,
        origin: Origin,
    ) -> Option<Communicator> {
        self.remove(handle);
        self.made_count = self.made_count.wrapping_add(1).max(WORLD_GROUP);
        let record = self.freed_records.remove(self.freed_records.count() as u64);
        let record =
            record.or_else(|| self.records.take(ChunkKind::MpiCommunicators, Owner::Image));
        record.inspect(|it| {
            it.reuse(
                self.made_count,
                origin.id,
                membership.peers as u32,
                origin.name,
            )
        });
        let group = origin
            .copy_of
            .map_or(self.made_count + WORLD_GROUP, |it| it.group);
        let communicator = Communicator {
            membership,
            group,
            is_window: false,
            record,
        };
        self.by_handle.insert(handle, communicator)?;
        Some(communicator)
    }

    fn remove(&mut self, handle: Handle) {
        if let Some(record) = self.by_handle.remove(handle).and_then(|it| it.record) {
            record.number.store(0, Relaxed);
            self.freed_records
                .insert(self.freed_records.count() as u64 + 1, record);
        }
    }
}

#[inline(always)]
pub fn find(handle: Handle) -> Option<Communicator> {
    shared::with(
        #[inline(always)]
        |shared| shared.communicators.by_handle.get(handle),
    )?
}

/// The number of a known communicator or window, and the peer that has a rank in it. The rank may be
/// any number.
#[inline(always)]
pub fn find_peer(
    library: &Library,
    handle: Handle,
    rank: i32,
) -> Option<(u32, Option<&'static SharedPeer>)> {
    let (number, peer) = shared::with(
        #[inline(always)]
        |shared| {
            let found = shared.communicators.by_handle.get(handle)?;
            Some((found.number(), shared.communicators.peer(&found, rank)))
        },
    )??;
    Some((
        number,
        peer.unwrap_or_else(|| translate(library, handle, rank)),
    ))
}

#[cold]
fn translate(library: &Library, handle: Handle, rank: i32) -> Option<&'static SharedPeer> {
    let of = find(handle)?;
    // SAFETY: we have seen it in use and not seen it freed, and know our rank only while there is a world.
    let world_rank = unsafe { library.world_rank(handle, of.is_window, rank) };
    shared::with(|shared| {
        let all = &mut shared.communicators;
        if all.translations.count()
            > SPARE_TRANSLATIONS + TRANSLATIONS_FOR_EACH_PEER * all.peers.count()
        {
            all.translations = Table::new();
        }
        let peer = world_rank.and_then(|rank| all.world_peer(rank));
        all.translations.insert(key(of.group, rank as u32), peer);
        peer
    })?
}

/// Learns of the two communicators that `MPI_Init` makes, if it has been called.
pub fn add_predefined(library: &Library) {
    if find(library.abi.world).is_some() || !library.has_world() {
        return;
    }
    // SAFETY: there is a world.
    let (world, own, at_once) = unsafe {
        let membership = |handle| library.membership(handle);
        (
            membership(library.abi.world),
            membership(library.abi.own),
            library.lets_threads_call_at_once(),
        )
    };
    shared::with(|shared| {
        let all = &mut shared.communicators;
        let model = Communicator {
            membership: world,
            group: WORLD_GROUP,
            is_window: false,
            record: None,
        };
        all.add(
            library.abi.world,
            world,
            Origin {
                name: b"MPI_COMM_WORLD",
                id: 1,
                copy_of: Some(model),
            },
        );
        all.add(
            library.abi.own,
            own,
            Origin {
                name: b"MPI_COMM_SELF",
                id: 0,
                copy_of: None,
            },
        );
        all.own_rank = Some(world.rank as u32);
        shared.set_threads_call_at_once(at_once);
    });
}

/// # Safety
/// The communicator is valid.
pub unsafe fn add(library: &Library, handle: Handle, mut origin: Origin) -> Option<Communicator> {
    // SAFETY: the caller's promise.
    let membership = unsafe { library.membership(handle) };
    if membership.is_inter || find(library.abi.world).is_none() {
        origin.id = 0;
    } else if origin.id != 0 && origin.copy_of.is_none() {
        // One call may make several communicators, which differ in their first member.
        // SAFETY: it is valid, and there is a world.
        let first = unsafe { library.world_rank(handle, false, 0) };
        origin.id = first.map_or(0, |rank| mix(origin.id ^ u64::from(rank)));
    }
    shared::with(|shared| shared.communicators.add(handle, membership, origin))?
}

/// For one whose making was not seen, as that of `MPI_Comm_idup` or `MPI_Comm_get_parent`.
///
/// # Safety
/// The communicator is valid.
#[cold]
pub unsafe fn adopt(library: &Library, handle: Handle) -> Option<Communicator> {
    add_predefined(library);
    let origin = Origin {
        name: b"",
        id: 0,
        copy_of: None,
    };
    // SAFETY: the caller's promise.
    find(handle).or_else(|| unsafe { add(library, handle, origin) })
}

pub fn add_window(handle: Handle, of: Communicator) {
    let window = Communicator {
        is_window: true,
        record: None,
        ..of
    };
    shared::with(|shared| shared.communicators.by_handle.insert(handle, window));
}

pub fn remove(library: &Library, handle: Handle) {
    // MPI refuses to free these.
    if ![library.abi.world, library.abi.own].contains(&handle) {
        shared::with(|shared| shared.communicators.remove(handle));
    }
}

/// After `MPI_Finalize`, no handle is valid.
pub fn forget_all() {
    shared::with(|shared| {
        shared.communicators.by_handle = Table::new();
        shared.communicators.own_rank = None;
    });
}
