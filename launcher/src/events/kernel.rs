//! The questions that resolving a counter puts to the system.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io, ptr};

use hprun_settings::{Counter, Rate};
use perf_event_open_sys::bindings as perf;

use super::DEFAULT_RATE;
use super::libpfm::Libpfm;
use super::presets::Family;

pub trait Kernel {
    /// The directory in which sysfs describes each performance monitoring unit.
    fn devices(&self) -> &Path;

    /// A number under `/proc/sys/kernel`.
    fn setting(&self, name: &str) -> Option<i64>;

    /// Whether this thread could sample the counter, on its first PMU.
    fn try_open(&self, counter: &Counter, rate: Rate) -> io::Result<()>;

    /// Whether one kind of core has a counter for each of these at once.
    fn can_count_together(&self, counters: &[Counter]) -> bool;

    /// By the CPU's maker alone.
    fn family(&self) -> Family;

    /// The length of Arm's scalable vectors.
    fn vector_bits(&self) -> Option<u32>;

    fn libpfm(&self) -> Option<Libpfm>;
}

pub struct Linux;

impl Kernel for Linux {
    fn devices(&self) -> &Path {
        Path::new("/sys/bus/event_source/devices")
    }

    fn setting(&self, name: &str) -> Option<i64> {
        let text = fs::read_to_string(Path::new("/proc/sys/kernel").join(name));
        text.ok()?.trim().parse().ok()
    }

    fn try_open(&self, counter: &Counter, rate: Rate) -> io::Result<()> {
        open(counter, rate, None).map(drop)
    }

    /// The kernel refuses a member that a group has no room for.
    fn can_count_together(&self, counters: &[Counter]) -> bool {
        let mut group = Vec::new();
        counters.iter().all(|counter| {
            let member = open(counter, DEFAULT_RATE, group.first());
            member.map(|member| group.push(member)).is_ok()
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn family(&self) -> Family {
        use std::arch::x86_64::__cpuid;
        const FIRST_ZEN: u32 = 0x17;
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        match &__cpuid(0).ebx.to_le_bytes() {
            b"Genu" => Family::Intel,
            b"Auth" if family >= FIRST_ZEN => Family::Zen,
            _ => Family::Any,
        }
    }

    #[cfg(target_arch = "aarch64")]
    fn family(&self) -> Family {
        Family::Arm
    }

    fn vector_bits(&self) -> Option<u32> {
        const PR_SVE_GET_VL: libc::c_int = 51;
        // SAFETY: this takes no pointer, and fails on a CPU without SVE.
        let answer = unsafe { libc::prctl(PR_SVE_GET_VL) };
        (answer > 0).then_some((answer as u32 & 0xffff) * 8)
    }

    fn libpfm(&self) -> Option<Libpfm> {
        Libpfm::load()
    }
}

/// Opens a counter that never starts, alone or as a member of the leader's group.
fn open(counter: &Counter, rate: Rate, leader: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    static IS_FATAL: LazyLock<bool> = LazyLock::new(is_fatal_to_try);
    if *IS_FATAL {
        return Err(io::Error::from_raw_os_error(libc::EPERM));
    }
    let mut attributes = perf::perf_event_attr::default();
    attributes.size = size_of_val(&attributes) as u32;
    attributes.type_ = counter.perf_type;
    attributes.config = counter.config;
    attributes.__bindgen_anon_3.config1 = counter.config1;
    attributes.__bindgen_anon_4.config2 = counter.config2;
    attributes.sample_type = (perf::PERF_SAMPLE_IP | perf::PERF_SAMPLE_READ).into();
    // A member starts only with its leader. The kernel's check for room overlooks one that is
    // disabled, and on Arm a leader that would never be enabled.
    attributes.set_disabled(leader.is_none().into());
    attributes.set_enable_on_exec(leader.is_none().into());
    attributes.set_exclude_kernel(counter.exclude_kernel.into());
    attributes.set_exclude_hv(1);
    attributes.set_precise_ip(counter.precise_ip.into());
    let (Rate::Period(amount) | Rate::Frequency(amount)) = rate;
    attributes.__bindgen_anon_1.sample_period = amount;
    attributes.set_freq(matches!(rate, Rate::Frequency(_)).into());

    let leader = leader.map_or(-1, AsRawFd::as_raw_fd);
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are initialised and state their own size.
    match unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, leader, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the kernel has just given us this descriptor.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// A seccomp filter may answer the call by killing the caller, so under one a child goes first.
fn is_fatal_to_try() -> bool {
    let mut status = -1;
    // SAFETY: the child has its own copy of memory and only makes system calls. It sends no SIGCHLD,
    // which the program would inherit. The kernel refuses the null attributes.
    unsafe {
        if libc::prctl(libc::PR_GET_SECCOMP) <= 0 {
            return false;
        }
        let child = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize);
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
            perf_event_open_sys::perf_event_open(ptr::null_mut(), 0, -1, -1, 0);
            libc::_exit(0);
        }
        child > 0 && libc::waitpid(child as i32, &mut status, libc::__WCLONE) > 0 && status != 0
    }
}
