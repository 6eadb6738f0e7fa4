//! What the tests of several crates share: machine shapes, kernels, a shim for CUDA, an interpreter
//! of machine code, and the way to skip.

pub mod fuzz;
pub mod guarded;
pub mod orders;
pub mod ptxas;
pub mod shapes;
pub mod shim;
pub mod x86;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::{env, io, thread};

use rhocast_algebra::{Bindings, DType, Dnf, Kernel, builtin};

/// The DNF of a built-in kernel, a file of `examples/` without its extension, an einsum, or source
/// text. Sizes that are not given keep their defaults.
#[track_caller]
pub fn dnf(kernel: &str, dtype: DType, sizes: &[(&str, i64)]) -> Dnf {
    let parsed = match builtin(kernel) {
        Some(builtin) => Ok(builtin),
        None if kernel.contains('{') => Kernel::parse("test", kernel),
        None if kernel.contains("->") => Kernel::einsum(kernel),
        None => {
            let file = Path::new(EXAMPLES).join(kernel).with_extension("moa");
            Kernel::parse(kernel, &fs::read_to_string(file).expect("there is such an example"))
        }
    };
    let bindings = Bindings { dtype: Some(dtype), ..Bindings::of(sizes.iter().copied()) };
    parsed.and_then(|kernel| kernel.dnf(&bindings)).unwrap_or_else(|error| panic!("{error}"))
}

/// The folder of example kernels.
pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// The names of the kernels in [`EXAMPLES`], without their extension.
pub fn examples() -> Vec<String> {
    kernels_in(Path::new(EXAMPLES))
}

/// The same for the examples that are programs, each as `programs/NAME`.
pub fn programs() -> Vec<String> {
    let names = kernels_in(&Path::new(EXAMPLES).join("programs"));
    names.iter().map(|name| format!("programs/{name}")).collect()
}

fn kernels_in(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<String> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".moa")?.to_owned())).collect();
    names.sort();
    assert!(!names.is_empty());
    names
}

/// Says that a test lacks a tool, or fails it if `RHOCAST_NO_SKIP=1`.
///
/// `scripts/test` counts the skips in the file that `RHOCAST_SKIP_LOG` names. The test is known by
/// its thread's name, so each test calls this itself, even where several share one search.
#[track_caller]
pub fn skip(missing: &str) {
    if let Some(path) = env::var_os("RHOCAST_SKIP_LOG") {
        let (program, thread) = (env::current_exe().unwrap(), thread::current());
        let test = format!("{} {}", program.display(), thread.name().unwrap_or_default());
        // One write, so that the lines of tests that run at once stay whole.
        let line = format!("{test}\t{missing} is missing\n");
        let mut log = File::options().create(true).append(true).open(path).unwrap();
        log.write_all(line.as_bytes()).unwrap();
    }
    let required = env::var("RHOCAST_NO_SKIP").is_ok_and(|value| value == "1");
    assert!(!required, "{missing} is missing");
    // `eprintln!` is captured, and nobody would see it in a test that passes.
    let _ = io::stderr().write_all(format!("skipped: {missing} is missing\n").as_bytes());
}

/// The names of the built-in kernels.
pub fn builtins() -> impl Iterator<Item = String> {
    rhocast_algebra::BUILTINS.iter().map(|(name, _)| name.to_string())
}
