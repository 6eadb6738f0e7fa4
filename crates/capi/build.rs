//! Gives the shared library the name that it is installed under.

use std::env;

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    let flags = match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => format!("-install_name,@rpath/librhocast.{major}.dylib"),
        // The pool's threads outlive a `dlclose`, so their code must too.
        _ => format!("-soname,librhocast.so.{major},-z,nodelete"),
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{flags}");
    println!("cargo::rerun-if-changed=build.rs");
}
