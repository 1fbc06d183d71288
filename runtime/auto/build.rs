fn main() {
    // A process that is handed over starts again, so no other constructor may have run.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    println!("cargo::rerun-if-changed=build.rs");
}
