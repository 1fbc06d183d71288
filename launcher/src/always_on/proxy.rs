//! Joins a directory by way of another process, which can be left behind if the file system hangs.
//! A thread could not: exec waits for every thread to end.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hprun_profile::Rank;
use hprun_settings::StableHash;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use crate::claim::Claim;
use crate::copier::peer_of;
use crate::folder::{Folder, Markers};
use crate::message::cause;

pub fn join_within(
    patience: Duration,
    root: &Path,
    rank: Option<Rank>,
    join: impl FnOnce() -> io::Result<(Folder, Claim)>,
) -> io::Result<(Folder, Claim)> {
    let hangs = || io::Error::new(ErrorKind::TimedOut, "it does not answer");
    let flag = HangFlag::new(root)?;
    if flag.is_raised() {
        return Err(hangs());
    }
    let (mut ours, mut theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(patience))?;
    in_orphan(
        [theirs.as_raw_fd(), flag.socket.as_raw_fd()],
        || match join() {
            Ok((folder, claim)) => {
                if theirs.write_all(&encode(&folder, &claim)).is_err() {
                    claim.withdraw();
                }
            }
            Err(error) => drop(theirs.write_all(cause(&error).as_bytes())),
        },
    );
    drop(theirs);
    let mut answer = Vec::new();
    if ours.read_to_end(&mut answer).is_err() {
        flag.raise();
        return Err(hangs());
    }
    decode(&answer, rank).ok_or_else(|| io::Error::other(String::from_utf8_lossy(&answer)))
}

/// Spares later programs the wait. It is a socket that the proxy shares, and that gets an abstract
/// name once the proxy has hung, so it is lowered when that ends.
struct HangFlag {
    socket: OwnedFd,
    name: SocketAddrUnix,
}

impl HangFlag {
    fn new(root: &Path) -> io::Result<Self> {
        let root = StableHash::default().with(root.as_os_str().as_bytes());
        let name = format!("hprun-hung-{}-{:x}", geteuid().as_raw(), root.value());
        Ok(Self {
            socket: Self::socket()?,
            name: SocketAddrUnix::new_abstract_name(name.as_bytes())?,
        })
    }

    fn socket() -> io::Result<OwnedFd> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        Ok(net::socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            flags,
            None,
        )?)
    }

    fn raise(&self) {
        let _ = net::bind(&self.socket, &self.name).and_then(|()| net::listen(&self.socket, 4096));
    }

    /// Anyone can take an abstract name, so only our own user is believed.
    fn is_raised(&self) -> bool {
        Self::socket().is_ok_and(|probe| {
            net::connect(&probe, &self.name).is_ok()
                && peer_of(probe.as_fd()).uid == geteuid().as_raw()
        })
    }
}

/// Runs `work` in a process that is not the program's child, and keeps no other descriptors,
/// since a launcher waits for every holder of its pipes.
fn in_orphan(kept: [RawFd; 2], work: impl FnOnce()) {
    // SAFETY: we have one thread, so a child may do anything. It never returns to the owners of
    // the descriptors that it closes.
    unsafe {
        let child = libc::fork();
        if child != 0 {
            if child > 0 {
                libc::waitpid(child, std::ptr::null_mut(), 0);
            }
            return;
        }
        if libc::fork() == 0 {
            libc::setsid();
            let open = std::fs::read_dir("/proc/self/fd")
                .into_iter()
                .flatten()
                .flatten();
            let open = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            for number in open.collect::<Vec<RawFd>>() {
                if !kept.contains(&number) {
                    libc::close(number);
                }
            }
            let _ = catch_unwind(AssertUnwindSafe(work));
        }
        libc::_exit(0);
    }
}

fn encode(folder: &Folder, claim: &Claim) -> Vec<u8> {
    let world = claim.rank.map_or(0, |rank| rank.world);
    let experiment = u128::from_be_bytes(folder.experiment);
    let (world, experiment) = (world.to_string(), experiment.to_string());
    [
        folder.path.as_os_str().as_bytes(),
        folder.markers.0.as_os_str().as_bytes(),
        &folder.record,
        experiment.as_bytes(),
        if folder.is_founder { b"founder" } else { b"" },
        claim.path.as_os_str().as_bytes(),
        claim.file_name.as_deref().unwrap_or_default().as_bytes(),
        world.as_bytes(),
    ]
    .join(&0)
}

fn decode(bytes: &[u8], rank: Option<Rank>) -> Option<(Folder, Claim)> {
    let fields: Vec<_> = bytes.split(|byte| *byte == 0).collect();
    let [
        folder,
        markers,
        record,
        experiment,
        founder,
        claim,
        name,
        world,
    ] = fields[..]
    else {
        return None;
    };
    let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
    let text = |bytes| str::from_utf8(bytes).ok();
    let world = text(world)?.parse().ok()?;
    let folder = Folder {
        path: path(folder),
        experiment: text(experiment)?.parse::<u128>().ok()?.to_be_bytes(),
        is_founder: !founder.is_empty(),
        markers: Markers(path(markers)),
        record: record.to_vec(),
    };
    let claim = Claim {
        path: path(claim),
        file_name: Some(text(name)?.to_owned()).filter(|name| !name.is_empty()),
        rank: rank.map(|rank| Rank { world, ..rank }),
        is_buffered: true,
    };
    Some((folder, claim))
}
