//! Compiles an ONF into a program of its own and runs it, so that a crash fails only its case.

use std::fs::{self, File};
use std::process::Command;

use rhocast_device::Compiler;
use rhocast_onf::Onf;

use crate::call::{Call, Stored};

/// What a result holds before the call. No kernel computes it by chance.
const STALE: f64 = -12288.0;

/// The caller's arrays before a call.
pub fn before(call: &Call) -> impl Iterator<Item = Stored> {
    call.arrays().iter().enumerate().map(|(at, array)| {
        let stale = vec![STALE; array.elements() as usize];
        Stored::new(array.dtype, call.inputs.get(at).unwrap_or(&stale))
    })
}

/// A compiler with its flags.
pub struct Toolchain {
    compiler: Compiler,
    /// Whether arrays start one element past the start of their blocks.
    misaligns: bool,
}

impl Toolchain {
    /// The compiler `name`, unless it is missing or cannot build with `flags`.
    pub fn find(name: &str, flags: &[&str]) -> Option<Toolchain> {
        let folder = tempfile::tempdir().unwrap();
        let compiler = Compiler::first_of(&[name]).ok().map(|found| found.with_flags(flags));
        let compiler = compiler.filter(|compiler| {
            compiler
                .executable("int main(void) { return 0; }", &folder.path().join("probe"))
                .is_ok()
        });
        if compiler.is_none() {
            rhocast_testkit::skip(&format!("{name} {flags:?}"));
        }
        let misaligns = !flags.iter().any(|flag| flag.contains("address"));
        Some(Toolchain { compiler: compiler?, misaligns })
    }

    /// The caller's arrays after `call` has gone through the compiled `onf`.
    pub fn run(&self, onf: &Onf, call: &Call) -> Result<Vec<Vec<f64>>, String> {
        let folder = tempfile::tempdir().unwrap();
        let [program, input] = ["case", "input"].map(|name| folder.path().join(name));
        let source = rhocast_emit::c::module(onf, Default::default()) + include_str!("driver.c");
        self.compiler.executable(&source, &program).map_err(|error| error.to_string())?;
        fs::write(&input, self.input(onf, call)).unwrap();
        let mut command = Command::new(program);
        command.stdin(File::open(input).unwrap()).env("ASAN_OPTIONS", "detect_leaks=0");
        let ran = command.output().unwrap();
        if !ran.status.success() {
            return Err(format!("{}: {}", ran.status, String::from_utf8_lossy(&ran.stderr)));
        }
        call.unpack("the C", &ran.stdout)
    }

    /// What driver.c reads.
    fn input(&self, onf: &Onf, call: &Call) -> Vec<u8> {
        let words = |values: &[i64]| bytemuck::cast_slice::<_, u8>(values).to_vec();
        let counted = |values: &[i64]| [words(&[values.len() as i64]), words(values)].concat();
        let mut input = [counted(&call.integers), words(&[call.arrays().len() as i64])].concat();
        for (array, stored) in call.arrays().iter().zip(before(call)) {
            let misalignment = if self.misaligns { array.dtype.bytes() } else { 0 };
            input.extend(words(&[misalignment, stored.bytes().len() as i64]));
            input.extend(stored.bytes());
        }
        input.extend(words(&[onf.scratch().total, onf.status.is_some().into()]));
        input.extend(counted(
            &onf.flattened().phases.iter().map(|phase| phase.workers).collect::<Vec<_>>(),
        ));
        input
    }
}
