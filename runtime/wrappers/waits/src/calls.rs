//! The functions of libc that may block. The runtime itself wraps `system` and the signal waits.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use libc::c_int;

use hprun_wrappers::{Arguments, Module, Symbol};

use crate::hooks::{Wait, always, wait_in};

// Sleeps and polls. MPI libraries spin on polls with no timeout, which must stay cheap.
export! { wait_in:
    always => sleep usleep nanosleep clock_nanosleep thrd_sleep sched_yield thrd_yield pause;
    |a| a[2] as c_int != 0 => poll __poll_chk;
    |a| a[3] as c_int != 0 => epoll_wait epoll_pwait;
    always => ppoll __ppoll_chk select pselect epoll_pwait2;
}

// Files. On a parallel file system, a call that only touches metadata waits as long as any.
export! { wait_in:
    always => read __read_chk pread pread64 __pread_chk __pread64_chk
        readv preadv preadv64 preadv2 preadv64v2 eventfd_read
        write pwrite pwrite64 writev pwritev pwritev64 pwritev2 pwritev64v2
        sendfile sendfile64 splice copy_file_range aio_suspend aio_suspend64
        fsync fdatasync sync syncfs msync sync_file_range tcdrain ioctl
        open open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 creat creat64
        close fopen fopen64 fclose opendir unlink rename mkdir
        ftruncate ftruncate64 fallocate fallocate64 posix_fallocate posix_fallocate64
        flock lockf lockf64;
    |a| matches!(a[1] as c_int, libc::F_SETLKW | libc::F_OFD_SETLKW) => fcntl fcntl64;
}

// Sockets, and other processes.
export! { wait_in:
    always => accept accept4 connect getaddrinfo gethostbyname;
    |a| is_patient(a[2]) => recvmsg sendmsg;
    |a| is_patient(a[3]) => recv recvfrom recvmmsg send sendto sendmmsg;
    |a| is_patient(a[4]) => __recv_chk __recvfrom_chk;
    always => msgrcv msgsnd semop semtimedop mq_receive mq_timedreceive mq_send mq_timedsend
        wait waitpid waitid wait3 wait4 pclose;
}

// Other threads.
export! { wait_in:
    is_locked => pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock
        mtx_lock mtx_timedlock;
    is_exhausted => sem_wait sem_timedwait sem_clockwait;
    always => pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait
        pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock
        pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock
        pthread_barrier_wait pthread_join pthread_timedjoin_np pthread_clockjoin_np thrd_join;
}

// On x86-64, glibc keeps a second kind of condition variable under an older symbol version, and an
// unversioned wrapper catches calls to both. With these, a program that binds the old version gets
// the new kind throughout, never a mixture.
export! { wait_in:
    |_| false => pthread_cond_init pthread_cond_destroy pthread_cond_signal pthread_cond_broadcast;
}

fn is_patient(flags: usize) -> bool {
    flags as c_int & libc::MSG_DONTWAIT == 0
}

/// A look at glibc's lock word, unlike a try-lock, cannot change what a robust or error-checking
/// mutex returns. A wait that loses the race with it shows as unplaced.
///
/// # Safety
/// The first argument points to a mutex or a semaphore.
unsafe fn is_locked(arguments: Arguments) -> bool {
    // SAFETY: both begin with an aligned 32-bit word that is only accessed atomically.
    unsafe { AtomicU32::from_ptr(arguments[0] as *mut u32).load(Relaxed) != 0 }
}

/// # Safety
/// The first argument points to a semaphore, whose first word is its value.
unsafe fn is_exhausted(arguments: Arguments) -> bool {
    // SAFETY: as the caller promises.
    unsafe { !is_locked(arguments) }
}

/// A read-write lock's layout differs between versions of glibc, but trying one has no side effect.
macro_rules! export_after_trying {
    ($($name:ident after $try:ident;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(lock: usize) -> c_int {
            static TRY: Symbol = Symbol::new(stringify!($try));
            static NEXT: Symbol = Symbol::new(stringify!($name));
            let arguments = [lock, 0, 0, 0, 0, 0];
            // SAFETY: the program passed us its lock, for just this.
            unsafe {
                match wait_in(TRY.next(), arguments, false) as c_int {
                    0 => 0,
                    _ => wait_in(NEXT.next(), arguments, true) as c_int,
                }
            }
        }
    )+};
}

export_after_trying! {
    pthread_rwlock_rdlock after pthread_rwlock_tryrdlock;
    pthread_rwlock_wrlock after pthread_rwlock_trywrlock;
}

/// The locks of Rust, C++20, TBB and LLVM's OpenMP wait through this.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    type Syscall = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
    static NEXT: Symbol = Symbol::new("syscall");
    // SAFETY: libc's function reads all seven arguments, however many it was given.
    unsafe {
        let Some(next) = NEXT.find::<Syscall>(Module::after_ours) else {
            return usize::MAX;
        };
        if !system_call_may_block(number as libc::c_long, b as c_int) {
            return next(number, a, b, c, d, e, f);
        }
        let wait = Wait::begin(next as usize);
        let result = next(number, a, b, c, d, e, f);
        wait.end();
        result
    }
}

fn system_call_may_block(number: libc::c_long, futex_operation: c_int) -> bool {
    match number {
        libc::SYS_futex => matches!(
            futex_operation & libc::FUTEX_CMD_MASK,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI
        ),
        libc::SYS_futex_waitv | libc::SYS_io_getevents | libc::SYS_io_uring_enter => true,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_ppoll => true,
        libc::SYS_read | libc::SYS_write | libc::SYS_epoll_pwait | libc::SYS_wait4 => true,
        _ => false,
    }
}
