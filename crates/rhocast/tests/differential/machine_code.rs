//! Our own machine code, on the processor with guard pages around every array, and in an interpreter.

use std::collections::BTreeSet;
use std::time::Duration;

use rhocast_algebra::{BUILTINS, Bindings, DType, Kernel};
use rhocast_codegen::{Isa, Program, compile};
use rhocast_device::{Executable, isolated};
use rhocast_onf::{Onf, Space};
use rhocast_testkit::guarded::Guarded;
use rhocast_testkit::x86::Machine;
use rhocast_testkit::{dnf, shapes};

use crate::builtins::{TYPES, derived, small};
use crate::call::{Call, Stored};
use crate::case::{Kernels, for_each, is_usual_run};
use crate::compiled::before;
use crate::{fields, kernels, masked};

const BOTH: [Isa; 2] = [Isa::Avx2, Isa::Avx512];
/// What scratch holds before a call.
const STALE: u8 = 0xcd;
/// Instructions that few kernels need, and that the generated ones must reach.
const SELDOM: &str = "cmovg shr kandnw vmaskmovps vmovdqu16 vblendvpd vfixupimmps vpermt2ps vperm2f128 \
vshuff32x4 vinsertps vpinsrw vpextrw vmovhps vcvtpd2ps vpmovdw vpackusdw vmovntps movnti prefetcht1";

/// Runs the phases as a caller does, and gives the status. `turn` runs one worker, if it is given one,
/// and else exchanges the words of the status for others.
fn turns(
    onf: &Onf,
    mut turn: impl FnMut(Result<(i32, i32), [i64; 4]>) -> Result<[i64; 4], String>,
) -> Result<Vec<u8>, String> {
    let (onf, mut status) = (onf.flattened(), [0; 4]);
    while let Some(phase) = onf.phases.get(status[0] as usize).filter(|_| status[1] == 0) {
        let at = status[0];
        status[0] += 1;
        if onf.status.is_some() {
            turn(Err(status))?;
        }
        (0..phase.workers as i32).try_for_each(|worker| turn(Ok((at as i32, worker))).map(drop))?;
        if onf.status.is_some() {
            status = turn(Err([0; 4]))?;
        }
    }
    Ok(bytemuck::cast_slice(&status).into())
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
        let scratch = scratch.as_mut_ptr();
        // SAFETY: the arguments are those of the ONF, and a stray access ends only this child process.
        let status = turns(onf, |turn| unsafe {
            turn.map(|(phase, worker)| {
                code.entry()(
                    phase,
                    worker,
                    pointers.as_ptr(),
                    call.integers.as_ptr(),
                    scratch.cast(),
                )
            })
            .map_or_else(|words| Ok(scratch.cast::<[i64; 4]>().replace(words)), |()| Ok([0; 4]))
        });
        arrays.iter().flat_map(Guarded::to_vec).chain(status.unwrap()).collect()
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
    let status = turns(onf, |turn| match turn {
        Ok((phase, worker)) => machine
            .call(
                code + program.entry() as u64,
                [phase as u64, worker as u64, pointers, integers, scratch],
            )
            .map(|()| [0; 4]),
        Err(mut words) => {
            machine
                .memory(scratch, size_of_val(&words), true)?
                .swap_with_slice(bytemuck::cast_slice_mut(&mut words));
            Ok(words)
        }
    })?;
    Ok(arrays.iter().flat_map(|array| machine.contents(*array)).copied().chain(status).collect())
}

fn judge(who: &str, call: &Call, found: Result<Vec<u8>, String>) -> Result<(), String> {
    call.compare(who, &call.unpack(who, &found.map_err(|why| format!("{who}: {why}"))?)?)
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

pub fn run_each(kernels: Kernels, first: u64, count: u64) {
    if Isa::of_host().is_none() {
        return rhocast_testkit::skip("a processor with AVX2");
    }
    for_each(kernels, first, count, |case| {
        let call = case.call();
        run(&case.onf(&call.dnf)?, &call)
    });
}

/// Gives the words of all the assembly.
pub fn interpret_each(kernels: Kernels, first: u64, count: u64) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for_each(kernels, first, count, |case| {
        let call = case.call();
        let onf = case.onf(&call.dnf)?;
        for isa in BOTH {
            words.extend(compile(&onf, isa).assembly(&[]).split_whitespace().map(String::from));
        }
        interpret(&onf, &call, case.seed % 37)
    });
    words
}

#[test]
fn generated_kernels_run_to_the_bits_of_the_dnf() {
    run_each(kernels::generate, 1_000_000, 800);
}

#[test]
fn kernels_from_many_fields_run_to_the_bits_of_the_dnf() {
    run_each(fields::generate, 1_100_000, 300);
}

#[test]
fn kernels_in_many_styles_run_to_the_bits_of_the_dnf() {
    run_each(crate::needs::drafts, 3_500_000, 200);
    run_each(crate::needs::passes, 3_600_000, 40);
}

#[test]
fn generated_kernels_are_interpreted_to_the_bits_of_the_dnf() {
    let words = interpret_each(kernels::generate, 1_200_000, 400);
    let missing: Vec<&str> = SELDOM.split(' ').filter(|word| !words.contains(*word)).collect();
    assert!(missing.is_empty() || !is_usual_run(), "no case has {missing:?}");
}

#[test]
fn kernels_from_many_fields_are_interpreted_to_the_bits_of_the_dnf() {
    interpret_each(fields::generate, 1_300_000, 100);
}

/// Both ways, on three machines. Gives the program for AVX-512.
pub fn check_everywhere(call: &Call) -> Program {
    let onfs = [shapes::tiny(), shapes::avx2(), shapes::avx512()]
        .map(|shape| derived(&call.dnf, &shape, 2));
    for onf in &onfs {
        let checked = run(onf, call).and_then(|()| interpret(onf, call, 3));
        checked.unwrap_or_else(|why| panic!("{why}\n{}\n{onf}", call.dnf));
    }
    compile(&onfs[2], Isa::Avx512)
}

fn of_text(text: &str) -> Call {
    Call::generate(Kernel::parse("case", text).unwrap().dnf(&Bindings::default()).unwrap(), 1)
}

#[test]
fn built_in_kernels_give_the_bits_of_the_dnf_in_every_type() {
    for ((name, _), dtype) in
        BUILTINS.iter().flat_map(|builtin| TYPES.map(|dtype| (builtin, dtype)))
    {
        check_everywhere(&Call::generate(small(name, dtype), 2));
    }
    masked::calls(DType::F32).iter().for_each(|call| drop(check_everywhere(call)));
}

/// Layers that differ in their weights. The last one also has a zero of the other sign.
fn network(layers: usize) -> Call {
    let layer = |l: usize| {
        let (next, zero) = (l + 1, if l + 1 == layers { "-0.0" } else { "0.0" });
        format!(
            "let a{l}[i,j] = sum(k: h{l}[i,k] * W[{l},k,j]) / 8
             let s{l}[i,t] = sum(d: a{l}[i,d] * (a{l}[t,d+1] else 1))
             let h{next}[i,j] = where(j < 3, {zero}, sum(t <= i: tanh(s{l}[i,t]) * a{l}[t,j]))\n"
        )
    };
    let body: String = (0..layers).map(layer).collect();
    of_text(&format!(
        "kernel net(X: f32[37,35], W: f32[{layers},35,35]) -> Y: f32[37,35] {{\nlet h0 = X\n{body}Y = h{layers}\n}}"
    ))
}

#[test]
fn layers_that_are_alike_share_their_code() {
    let [few, many] = [4, 12].map(|layers| check_everywhere(&network(layers)));
    assert!(many.symbols().iter().any(|symbol| symbol.callers >= Some(10)));
    let [few, many] = [few, many].map(|program| program.bytes().len());
    assert!(many < few + few / 2, "{few} bytes for 4 layers, and {many} for 12");
}

#[test]
fn quotients_of_large_and_negative_integers_are_exact() {
    let call = of_text(
        "kernel k(x: f64[7], n: 0..=4000000000000) -> y: f64[5,23] {
           y[i,j] = x[(1000003*n - 77777777777*j + i) % 7] + (n*5 - 900000000000*j - i) / 3000000019 % 1000
         }",
    );
    for n in [0, 1, 2_147_483_648, 3_999_999_999_999] {
        let program = check_everywhere(&Call::new(call.dnf.clone(), call.inputs.clone(), vec![n]));
        assert!(program.assembly(&[]).contains("mulx"));
    }
}

#[test]
fn f64_is_rounded_once_to_16_bits() {
    // Ties of each type, normal and subnormal, and their neighbours, which are ties once they are f32.
    let powers = [
        (0, -11),
        (0, -8),
        (-24, -25),
        (-133, -134),
        (-1100, -25),
        (-1100, -134),
        (15, 4),
        (127, 119),
    ];
    let ties = powers.map(|(high, low)| 2f64.powi(high) + 2f64.powi(low));
    let mut x: Vec<f64> = ties
        .iter()
        .flat_map(|tie| [tie.next_down(), *tie, tie.next_up(), -tie.next_up()])
        .collect();
    x.extend([
        f64::from_bits(0x7ff0_0000_0000_0001),
        f64::INFINITY,
        65520f64.next_down(),
        f64::MAX,
        5e-324,
    ]);
    for dtype in ["f16", "bf16"] {
        let text = format!("kernel k(x: f64[{0}]) -> y: {dtype}[{0}] {{ y = x }}", x.len());
        check_everywhere(&Call::new(of_text(&text).dnf, vec![x.clone()], Vec::new()));
    }
}

#[test]
fn streams_are_right_at_every_alignment() {
    let shape = rhocast_machine::Shape { caches: shapes::tiny().caches, ..shapes::avx512() };
    for dtype in TYPES {
        let call = Call::generate(dnf("stencil", dtype, &[("M", 7), ("N", 301)]), 1);
        let onf = derived(&call.dnf, &shape, 1);
        assert!(compile(&onf, Isa::Avx512).assembly(&[]).contains("vmovntps"), "{onf}");
        run(&onf, &call).unwrap();
        (0..32).for_each(|skew| interpret(&onf, &call, skew).unwrap());
    }
}

#[test]
fn windows_are_cut_from_loaded_vectors() {
    let window = "x[i+1] * x[i+7] - x[i] / x[i+8] + x[i+16]";
    for kernel in [
        format!("kernel k(x: f32[218]) -> y: f32[200] {{ y[i] = {window} }}"),
        format!("kernel k(x: f64[218]) -> y: f64[200] {{ y[i] = {window} }}"),
        "kernel k(x: f32[310], w: f32[11]) -> y: f32[300] { y[i] = sum(k: w[k] * x[i+k]) }".into(),
    ] {
        assert!(check_everywhere(&of_text(&kernel)).assembly(&[]).contains("valignd"), "{kernel}");
    }
}
