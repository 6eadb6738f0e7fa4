//! Our own machine code, on the processor with guard pages around every array, and in an interpreter.

use std::time::Duration;

use rhocast_codegen::{Isa, Program, compile};
use rhocast_device::{Executable, isolated};
use rhocast_onf::{Onf, Space};
use rhocast_testkit::guarded::Guarded;
use rhocast_testkit::x86::Machine;

use crate::call::{Call, Stored};
use crate::case::{Kernels, for_each};
use crate::compiled::before;
use crate::{fields, kernels};

const BOTH: [Isa; 2] = [Isa::Avx2, Isa::Avx512];
/// What scratch holds before a call.
const STALE: u8 = 0xcd;

/// The phase and the worker of each call of the entry, in order.
fn turns(onf: &Onf) -> impl Iterator<Item = (i32, i32)> {
    (0..)
        .zip(&onf.phases)
        .flat_map(|(at, phase)| (0..phase.workers as i32).map(move |worker| (at, worker)))
}

/// The bytes of all arrays after a call, with a guard page at each one's end or at its start.
#[allow(unsafe_code, reason = "it calls the generated code")]
fn on_the_processor(
    program: &Program,
    onf: &Onf,
    call: &Call,
    at_end: bool,
) -> Result<Vec<u8>, String> {
    let code = Executable::new(program.bytes(), program.entry()).unwrap();
    let mut arrays: Vec<Guarded> =
        before(call).map(|array| Guarded::new(array.bytes(), at_end)).collect();
    let mut scratch = Guarded::new(&vec![STALE; onf.scratch().total as usize], at_end);
    let pointers: Vec<_> = arrays.iter_mut().map(|array| array.as_mut_ptr().cast()).collect();
    let run = || {
        for (phase, worker) in turns(onf) {
            // SAFETY: the arguments are those of the ONF, and a stray access ends only this child process.
            unsafe {
                code.entry()(
                    phase,
                    worker,
                    pointers.as_ptr(),
                    call.integers.as_ptr(),
                    scratch.as_mut_ptr().cast(),
                )
            }
        }
        arrays.iter().flat_map(Guarded::to_vec).collect()
    };
    isolated(Duration::from_secs(20), run).unwrap().map_err(|crash| format!("{crash:?}"))
}

/// The same from the interpreter, with each array so many elements past the start of a page.
fn interpreted(program: &Program, onf: &Onf, call: &Call, skew: u64) -> Result<Vec<u8>, String> {
    let mut machine = Machine::new(program.isa() == Isa::Avx512);
    let code = machine.map(program.bytes().into(), 0, false);
    let map = |(array, buffer): (Stored, &rhocast_onf::Buffer)| {
        let written = buffer.space == Space::Argument { written: true };
        machine.map(array.bytes().into(), skew * buffer.dtype.bytes() as u64, written)
    };
    let arrays: Vec<u64> = before(call).zip(&onf.buffers).map(map).collect();
    let pointers = machine.map(bytemuck::cast_slice(&arrays).into(), 0, false);
    let integers = machine.map(bytemuck::cast_slice(&call.integers).into(), 0, false);
    let scratch = machine.map(vec![STALE; onf.scratch().total as usize], 0, true);
    for (phase, worker) in turns(onf) {
        machine.call(
            code + program.entry() as u64,
            [phase as u64, worker as u64, pointers, integers, scratch],
        )?;
    }
    Ok(arrays.iter().flat_map(|array| machine.contents(*array)).copied().collect())
}

fn judge(who: &str, call: &Call, found: Result<Vec<u8>, String>) -> Result<(), String> {
    let bytes = found.map_err(|why| format!("{who}: {why}"))?;
    let mut rest = &bytes[..];
    let arrays = call.arrays().iter().map(|array| {
        let own = rest.split_off(..(array.elements() * array.dtype.bytes()) as usize);
        Stored::from_bytes(array.dtype, own.expect("every array comes back")).values()
    });
    call.compare(who, &arrays.collect::<Vec<_>>())
}

/// Runs the code for each instruction set that this processor has.
pub fn run(onf: &Onf, call: &Call) -> Result<(), String> {
    for isa in BOTH.into_iter().filter(|isa| Some(*isa) <= Isa::of_host()) {
        let program = compile(onf, isa);
        for at_end in [true, false] {
            judge(isa.name(), call, on_the_processor(&program, onf, call, at_end))?;
        }
    }
    Ok(())
}

/// Interprets the code for both instruction sets.
pub fn interpret(onf: &Onf, call: &Call, skew: u64) -> Result<(), String> {
    BOTH.into_iter().try_for_each(|isa| {
        judge(
            &format!("interpreted {}", isa.name()),
            call,
            interpreted(&compile(onf, isa), onf, call, skew),
        )
    })
}

fn run_each(kernels: Kernels, first: u64, count: u64) {
    if Isa::of_host().is_none() {
        return rhocast_testkit::skip("a processor with AVX2");
    }
    for_each(kernels, first, count, |case| {
        let call = case.call();
        run(&case.onf(&call.dnf)?, &call)
    });
}

fn interpret_each(kernels: Kernels, first: u64, count: u64) {
    for_each(kernels, first, count, |case| {
        let call = case.call();
        interpret(&case.onf(&call.dnf)?, &call, case.seed % 37)
    });
}

#[test]
fn generated_kernels_run_to_the_bits_of_the_dnf() {
    run_each(kernels::generate, 1_000_000, 1500);
}

#[test]
fn kernels_from_many_fields_run_to_the_bits_of_the_dnf() {
    run_each(fields::generate, 1_100_000, 400);
}

#[test]
fn generated_kernels_are_interpreted_to_the_bits_of_the_dnf() {
    interpret_each(kernels::generate, 1_200_000, 400);
}

#[test]
fn kernels_from_many_fields_are_interpreted_to_the_bits_of_the_dnf() {
    interpret_each(fields::generate, 1_300_000, 100);
}
