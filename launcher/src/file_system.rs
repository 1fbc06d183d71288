//! What is known of each kind of file system.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// Local, and overwrites in place, so that a store to a reserved block of a mapping cannot fail.
    Mappable,
    /// Local, but a store to a mapping needs a new block, and raises SIGBUS if the disk is full.
    CopyOnWrite,
    /// A store to a mapping can wait for a server, or raise SIGBUS when the file has gone stale.
    Shared,
}

/// By the number that `statfs` gives.
const KNOWN: [(u32, &str, Nature); 14] = [
    (0x0000_ef53, "ext4", Nature::Mappable),
    (0x5846_5342, "XFS", Nature::Mappable),
    (0x0102_1994, "tmpfs", Nature::Mappable),
    (0x8584_58f6, "ramfs", Nature::Mappable),
    (0x794c_7630, "overlayfs", Nature::Mappable),
    (0x9123_683e, "Btrfs", Nature::CopyOnWrite),
    (0x2fc1_2fc1, "ZFS", Nature::CopyOnWrite),
    (0x0000_6969, "NFS", Nature::Shared),
    (0x0bd0_0bd0, "Lustre", Nature::Shared),
    (0x4750_4653, "GPFS", Nature::Shared),
    (0x1983_0326, "BeeGFS", Nature::Shared),
    (0x00c3_6400, "CephFS", Nature::Shared),
    (0xaad7_aaea, "PanFS", Nature::Shared),
    (0x6573_5546, "FUSE", Nature::Shared),
];

pub fn identify(magic: u32) -> Option<(&'static str, Nature)> {
    let (_, name, nature) = KNOWN.iter().find(|(known, ..)| *known == magic)?;
    Some((name, *nature))
}

/// One that we do not know is taken for one that can stall.
pub fn is_mappable(folder: &Path) -> bool {
    let found = rustix::fs::statfs(folder).ok();
    let known = found.and_then(|system| identify(system.f_type as u32));
    matches!(known, Some((_, Nature::Mappable)))
}
