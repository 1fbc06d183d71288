//! Any bytes as a profile: the reader must not panic, hang or allocate without bound.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = hprun_profile::Process::parse(bytes);
});
