//! The questions that resolving a counter puts to the kernel.

use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use hprun_job::{Counter, Rate};
use perf_event_open_sys::bindings as perf;

pub trait Kernel {
    /// The folder in which sysfs describes each performance monitoring unit.
    fn devices(&self) -> &Path;

    /// A number under `/proc/sys/kernel`.
    fn setting(&self, name: &str) -> Option<i64>;

    /// Whether this thread could sample the counter, on its first PMU.
    fn try_open(&self, counter: &Counter, rate: Rate) -> io::Result<()>;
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
        let mut attributes = perf::perf_event_attr::default();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.type_ = counter.perf_type;
        attributes.config = counter.config;
        attributes.__bindgen_anon_3.config1 = counter.config1;
        attributes.__bindgen_anon_4.config2 = counter.config2;
        attributes.sample_type = perf::PERF_SAMPLE_IP.into();
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(counter.exclude_kernel.into());
        attributes.set_exclude_hv(1);
        attributes.set_precise_ip(counter.precise_ip.into());
        let (Rate::Period(amount) | Rate::Frequency(amount)) = rate;
        attributes.__bindgen_anon_1.sample_period = amount;
        attributes.set_freq(matches!(rate, Rate::Frequency(_)).into());

        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised and state their own size.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, -1, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just given us this descriptor.
        drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
        Ok(())
    }
}
