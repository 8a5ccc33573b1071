//! How the library is linked.

fn main() {
    // The recorder's thread and the handlers for `fork` and `exit` run its code after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
