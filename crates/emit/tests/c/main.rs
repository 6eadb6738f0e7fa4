//! What gcc and clang make of the emitted C. The differential tests in `rhocast` check its bits.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod flags;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod instructions;
mod standalone;

use std::process::Command;

use rhocast_algebra::Dnf;
use rhocast_derive::{Options, Realization, derive};
use rhocast_device::Compiler;
use rhocast_machine::Shape;
use rhocast_onf::Onf;

fn derived(dnf: &Dnf, shape: &Shape) -> Onf {
    let options = Options { threads: shape.cores, realization: Realization::Derived };
    derive(dnf, shape, &options).unwrap().onf
}

/// The compiler `name` or `name-NN`, unless it is missing.
fn compiler(name: &str) -> Option<Compiler> {
    Compiler::first_of(&[name]).inspect_err(|_| rhocast_testkit::skip(name)).ok()
}

/// What a command that succeeds prints.
#[track_caller]
fn output(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    let [stdout, stderr] = [ran.stdout, ran.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(ran.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout
}
