//! A preloaded library that samples a program's main thread, walks each stack with our unwinder,
//! framehop and libunwind, and compares them. `tests/bench/unwinders/run` drives it.
//!
//! `UNWINDERS_REPORT` names the file to which the report is added at exit, and `UNWINDERS_RATE`
//! gives the samples a second.

mod contest;
mod report;

use std::ffi::c_int;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, mem, ptr, thread};

use contest::Contest;
use hprun_unwind_testbed::{on_signal, with_loader_locked};

static CONTEST: Mutex<Option<Contest>> = Mutex::new(None);

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    // SAFETY: constructors run before the program can read its environment from another thread.
    unsafe { env::remove_var("LD_PRELOAD") };
    *CONTEST.lock().unwrap() = Some(Contest::new());
    // The handler may not allocate, so a thread tells the unwinders of new modules.
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_millis(20));

            if let Some(contest) = &mut *CONTEST.lock().unwrap() {
                with_loader_locked(|| contest.follow_modules());
            }
        }
    });
    on_signal(libc::SIGURG, on_sample);
    let rate: i64 = env::var("UNWINDERS_RATE").unwrap().parse().unwrap();
    let period = libc::timespec {
        tv_sec: 0,
        tv_nsec: 1_000_000_000 / rate,
    };
    let schedule = libc::itimerspec {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: each pointer is to a live value of the right type.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = libc::SIGURG;
        event.sigev_notify_thread_id = libc::gettid();
        let mut timer = ptr::null_mut();
        assert_eq!(
            libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer),
            0
        );
        libc::timer_settime(timer, 0, &schedule, ptr::null_mut());
        libc::atexit(finish);
    }
}

extern "C" fn on_sample(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if let Ok(Some(contest)) = CONTEST.try_lock().as_deref_mut() {
        contest.sample(context);
    }
}

extern "C" fn finish() {
    let Some(contest) = CONTEST.lock().unwrap().take() else {
        return;
    };
    let path = env::var("UNWINDERS_REPORT").unwrap();
    let mut file = fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    file.write_all(report::report(&contest.samples).as_bytes())
        .unwrap();
}
