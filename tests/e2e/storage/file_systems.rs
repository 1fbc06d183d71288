//! Real file systems on which `hprun` must not map its profiles, mounted for one test.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

#[derive(Clone, Copy)]
pub enum Kind {
    Btrfs,
    /// Slow, and refuses shared mappings.
    Fuse,
}

pub struct Mount {
    server: Option<Running>,
    pub scratch: Scratch,
}

impl Mount {
    pub fn new(kind: Kind) -> Self {
        if !is_root() {
            skip("only root can mount a file system");
        }
        let scratch = Scratch::new();
        fs::create_dir(scratch.join("mount")).unwrap();
        let server = match kind {
            Kind::Btrfs => {
                require("/dev/loop-control");
                let image = File::create(scratch.join("image")).unwrap();
                image.set_len(32 << 20).unwrap();
                let mut make = scratch.command(require("/sbin/mkfs.btrfs"));
                make.args(["--mixed", "--quiet", "image"]).run().success();
                let mut mount = scratch.command("mount");
                mount.args(["-o", "loop", "image", "mount"]).run().success();
                None
            }
            Kind::Fuse => {
                require("/dev/fuse");
                require("/usr/include/fuse3/fuse.h");
                fs::create_dir(scratch.join("served")).unwrap();
                let server = Fixture::new("storage/slow_fs.c").flag("-lfuse3").build();
                let mut server = scratch.command(server);
                server.current_dir(scratch.join("served"));
                Some(server.arg(scratch.join("mount")).start())
            }
        };
        let mount = Self { server, scratch };
        let device = |name| mount.scratch.join(name).metadata().unwrap().dev();
        wait_until("the mount", || device("mount") != device("."));
        if let Kind::Btrfs = kind {
            fs::set_permissions(mount.path(), Permissions::from_mode(0o777)).unwrap();
        }
        mount
    }

    pub fn path(&self) -> PathBuf {
        self.scratch.join("mount")
    }

    pub fn out(&self) -> PathBuf {
        self.path().join("out")
    }

    /// `hprun`, writing to `out`.
    pub fn hprun(&self) -> Command {
        let mut hprun = self.scratch.hprun();
        hprun.args(["-q", "-o"]).arg(self.out());
        hprun
    }

    /// While it is stalled, every write waits.
    pub fn set_stalled(&self, is_stalled: bool) -> bool {
        let Some(server) = &self.server else {
            let mut freeze = self.scratch.command(require("/sbin/fsfreeze"));
            freeze.arg(if is_stalled { "-f" } else { "-u" });
            return freeze.arg(self.path()).run().status.success();
        };
        server.signal(if is_stalled {
            libc::SIGSTOP
        } else {
            libc::SIGCONT
        });
        true
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.set_stalled(false);
        let mut unmount = self.scratch.command("umount");
        unmount.arg("-l").arg(self.path());
        while unmount.run().status.success() {}
    }
}
