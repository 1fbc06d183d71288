//! Tells our own instances of the sampling signal from the program's.

use libc::c_int;

use super::{OUR_VALUE, SIGNAL, disposition};
use crate::Local;
use crate::sys::{self, SignalInfo, SignalsBlocked};

const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;
const F_GETSIG: usize = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Timer,
    PerfEvent,
    /// We did, to make the thread look at the held signals.
    Nudge,
    Program,
}

impl Sender {
    #[inline]
    pub fn of(info: &SignalInfo, blocked: &SignalsBlocked) -> Self {
        match info.code {
            libc::SI_TIMER if info.value == OUR_VALUE => Self::Timer,
            libc::SI_QUEUE if info.value == OUR_VALUE => Self::Nudge,
            POLL_IN..=POLL_HUP if !is_from_programs_file(info, blocked) => Self::PerfEvent,
            _ => Self::Program,
        }
    }
}

/// A perf event's signal names a descriptor that was closed long ago, so the number proves nothing.
#[inline]
fn is_from_programs_file(info: &SignalInfo, blocked: &SignalsBlocked) -> bool {
    #[cold]
    fn check(descriptor: u32, blocked: &SignalsBlocked) -> bool {
        // SAFETY: the call takes no pointer, and changes nothing.
        let signal = || unsafe { sys::call(libc::SYS_fcntl, [descriptor as usize, F_GETSIG]) };
        !Local::get()
            .thread()
            .is_some_and(|thread| thread.has_records(blocked))
            && signal() == Ok(SIGNAL as usize)
    }
    disposition::may_be_handled() && check(info.value as u32, blocked)
}
