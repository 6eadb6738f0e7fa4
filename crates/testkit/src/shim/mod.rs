//! Runs CUDA and HIP source on the host, as it is emitted.
//!
//! `device.h` stands in for the language, `threads.cpp` runs each thread as a fiber, `ptx.cpp`
//! interprets inline PTX, and `runtime.h` stands in for the vendors' runtimes. What is undefined
//! on a device ends the program: a misaligned or stray access, an integer that overflows, or a
//! barrier that only some threads reach. Memory that was never written reads as NaN.

pub mod driver;
mod rewrite;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The first of these that compiles the shim is used. It needs clang 15 or later, for `_Float16`.
const COMPILERS: [&str; 2] = ["clang-19", "clang"];
const FLAGS: [&str; 6] = [
    "-std=c++17",
    "-fPIC",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
    "-ffp-contract=off",
    "-U_FORTIFY_SOURCE",
];
const CHECKS: [&str; 2] =
    ["-fsanitize=alignment,signed-integer-overflow,shift", "-fsanitize-trap=all"];

/// What a test lacks if there is no shim, for [`skip`](crate::skip).
pub const NEEDS: &str = "clang 15 or later";

/// The shim, compiled.
pub struct Shim {
    compiler: &'static str,
    object: PathBuf,
}

impl Shim {
    /// Compiles the shim into `folder`, unless there is no compiler for it.
    pub fn new(folder: &Path) -> Option<Shim> {
        let (source, object) = (folder.join("shim.cpp"), folder.join("shim.o"));
        let text = [include_str!("shim.h"), include_str!("threads.cpp"), include_str!("ptx.cpp")];
        fs::write(&source, text.concat()).unwrap();
        let compiler = COMPILERS.into_iter().find(|compiler| {
            let mut command = Command::new(compiler);
            command.args(FLAGS).args(["-O1", "-c", "-o"]).args([&object, &source]);
            command.status().is_ok_and(|status| status.success())
        });
        Some(Shim { compiler: compiler?, object })
    }

    /// Builds `source` for a device like `sm_{architecture}`, or gives the compiler's complaints.
    ///
    /// It needs a `main`, unless `arguments` has `-shared`. Either way it exports
    /// `int shim_launch(const char *name, int blocks, int threads, int shared_bytes, void **parameters)`,
    /// which gives 0 when that kernel has run, and 1 if there is none or the launch is too large.
    pub fn build(
        &self,
        source: &str,
        architecture: u32,
        output: &Path,
        arguments: &[&str],
    ) -> Result<(), String> {
        let runtime = include_str!("runtime.h");
        let text = [
            include_str!("shim.h"),
            include_str!("device.h"),
            runtime,
            &runtime.replace("cudaDeviceProp", "hipDeviceProp_t").replace("cuda", "hip"),
            "#line 1\n",
            &rewrite::for_host(source, architecture),
        ];
        let file = output.with_extension("cpp");
        fs::write(&file, text.concat()).unwrap();
        let mut command = Command::new(self.compiler);
        command.args(FLAGS).args(CHECKS).arg("-o").args([output, &file, &self.object]);
        let ran = command.args(arguments).args(["-lm", "-pthread"]).output().unwrap();
        let complaints = String::from_utf8_lossy(&ran.stderr);
        if ran.status.success() && complaints.is_empty() { Ok(()) } else { Err(complaints.into()) }
    }
}
