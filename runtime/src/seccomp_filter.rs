//! Reads a seccomp filter that the program is about to install, to see whether we can live under it.

use libc::{c_long, sock_filter};

/// Samples do not survive an error from these.
const ESSENTIAL: [c_long; 2] = [libc::SYS_rt_sigreturn, libc::SYS_rt_sigprocmask];

/// The other calls that the runtime makes, here or after an exec. It never tries `perf_event_open`
/// under a filter that might kill for it.
#[rustfmt::skip]
const OTHERS: &[c_long] = {
    use libc::*;
    &[
        SYS_clock_gettime, SYS_clone, SYS_close, SYS_connect, SYS_faccessat, SYS_fallocate,
        SYS_fchmod, SYS_fcntl, SYS_fgetxattr, SYS_fstat, SYS_fstatfs, SYS_ftruncate, SYS_futex,
        SYS_getcwd, SYS_geteuid, SYS_getgid, SYS_getpid, SYS_getppid, SYS_getrusage,
        SYS_getsockopt, SYS_gettid, SYS_getuid, SYS_ioctl, SYS_linkat, SYS_madvise, SYS_mknodat,
        SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munlock, SYS_munmap, SYS_nanosleep, SYS_newfstatat, SYS_openat,
        SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_process_vm_readv,
        SYS_pwrite64, SYS_pwritev, SYS_read, SYS_readlinkat,
        SYS_recvmsg, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigtimedwait,
        SYS_rt_tgsigqueueinfo, SYS_sched_getaffinity, SYS_sched_yield, SYS_sendmsg, SYS_setsockopt,
        SYS_sigaltstack, SYS_socket, SYS_statfs, SYS_timer_create, SYS_timer_delete,
        SYS_timer_settime, SYS_uname, SYS_unlinkat, SYS_wait4, SYS_write,
        #[cfg(target_arch = "x86_64")] SYS_access,
        #[cfg(target_arch = "x86_64")] SYS_arch_prctl,
        #[cfg(target_arch = "x86_64")] SYS_open,
    ]
};

/// AUDIT_ARCH_X86_64 or AUDIT_ARCH_AARCH64.
const ARCHITECTURE: u32 = match cfg!(target_arch = "x86_64") {
    true => 0xc000_003e,
    false => 0xc000_00b7,
};
/// Past these, a filter is taken for deadly.
const MOST_STEPS: usize = 1 << 16;
const MOST_BRANCHES: usize = 64;

pub fn spares_us(filter: &[sock_filter]) -> bool {
    use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_LOG, SECCOMP_RET_TRACE};
    const SECCOMP_RET_USER_NOTIF: u32 = 0x7fc0_0000;
    let allowing = [SECCOMP_RET_ALLOW, SECCOMP_RET_LOG];
    let sparing = [
        SECCOMP_RET_ALLOW,
        SECCOMP_RET_LOG,
        SECCOMP_RET_ERRNO,
        SECCOMP_RET_TRACE,
        SECCOMP_RET_USER_NOTIF,
    ];
    let always = |calls: &[c_long], actions: &[u32]| {
        (calls.iter()).all(|call| always_answers(filter, *call as u32, actions).is_some())
    };
    always(&ESSENTIAL, &allowing) && always(OTHERS, &sparing)
}

/// `Some` if the filter answers the call with one of `actions`, whatever its arguments are. A jump
/// that depends on them is followed both ways.
fn always_answers(filter: &[sock_filter], call: u32, actions: &[u32]) -> Option<()> {
    use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
    const CLASS: u32 = 0x07;
    let (mut branches, mut branch_count) = ([0u16; MOST_BRANCHES], 0usize);
    let (mut next, mut value) = (0, None);
    for _ in 0..MOST_STEPS {
        let &sock_filter { code, jt, jf, k } = filter.get(next)?;
        next += 1;
        match (u32::from(code) & CLASS, u32::from(code) & !CLASS) {
            (BPF_RET, 0) if actions.contains(&(k & libc::SECCOMP_RET_ACTION_FULL)) => {
                let Some(left) = branch_count.checked_sub(1) else {
                    return Some(());
                };
                (next, value, branch_count) = (branches[left].into(), None, left);
            }
            (BPF_RET, _) => return None,
            (BPF_LD, BPF_ABS) => value = [call, ARCHITECTURE].get(k as usize / 4).copied(),
            (BPF_JMP, BPF_JA) => next += k as usize,
            (BPF_JMP, test) => {
                let is_taken = value.and_then(|value| match test {
                    BPF_JEQ => Some(value == k),
                    BPF_JGT => Some(value > k),
                    BPF_JGE => Some(value >= k),
                    BPF_JSET => Some(value & k != 0),
                    _ => None,
                });
                if is_taken.is_none() {
                    *branches.get_mut(branch_count)? = (next + usize::from(jt)) as u16;
                    branch_count += 1;
                }
                next += usize::from(if is_taken == Some(true) { jt } else { jf });
            }
            _ => value = None,
        }
    }
    None
}
