//! On real machines, the derivation leaves the back end enough registers.

use rhocast_algebra::{DType, Dnf};
use rhocast_codegen::{InnerLoop, Isa, compile};
use rhocast_derive::{Options, Realization, derive};
use rhocast_testkit::{builtins, dnf, examples, shapes};

use crate::case::for_each;
use crate::{fields, kernels};

/// The inner loops of a kernel on a machine with AVX2 and on one with AVX-512, each with its assembly.
fn inner_loops(dnf: &Dnf, realization: &Realization) -> Vec<(InnerLoop, String)> {
    let machines = [(shapes::avx2(), Isa::Avx2), (shapes::avx512(), Isa::Avx512)];
    let of_machine = |(shape, isa)| {
        let options = Options { threads: 2, realization: realization.clone() };
        let program = compile(&derive(dnf, &shape, &options).unwrap().onf, isa);
        let listed =
            |inner: &InnerLoop| (inner.clone(), program.lines(inner.bytes.clone()).join("\n"));
        program.inner_loops().iter().map(listed).collect::<Vec<_>>()
    };
    machines.into_iter().flat_map(of_machine).collect()
}

#[test]
fn no_generated_kernel_spills_an_accumulator_in_an_inner_loop() {
    for generate in [kernels::generate, fields::generate] {
        for_each(generate, 1_400_000, 300, |case| {
            let loops = inner_loops(&case.dnf(), &case.options.realization);
            let spoilt = loops.iter().find(|(inner, _)| inner.spills.of_accumulators > 0);
            spoilt.map_or(Ok(()), |(inner, lines)| Err(format!("{inner:?}\n{lines}")))
        });
    }
}

#[test]
fn no_built_in_kernel_or_example_spills_an_accumulator_in_an_inner_loop() {
    for name in builtins().chain(examples()) {
        for dtype in [DType::F64, DType::F32, DType::F16] {
            for (inner, lines) in inner_loops(&dnf(&name, dtype, &[]), &Realization::Derived) {
                assert_eq!(
                    inner.spills.of_accumulators, 0,
                    "{name} in {dtype}: {inner:?}\n{lines}"
                );
            }
        }
    }
}
