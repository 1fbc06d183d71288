fn main() {
    // Start ahead of other libraries' constructors, so that their time and their hangs are seen.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst");
    // Calls between our own exported functions must not reach another library's wrappers.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    println!("cargo::rerun-if-changed=build.rs");
}
