//! How the shared library is linked.

fn main() {
    // A sampler's threads and the handlers for `fork` and `exit` run its code after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // install.sh sets it. Without one, programs run against the file in `target` under its own name.
    println!("cargo::rerun-if-env-changed=SMITAP_SONAME");
    if let Ok(soname) = std::env::var("SMITAP_SONAME") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    }
}
