//! The ONF and the emitted code of a few kernels on a few machines, as files beside this one.
//!
//! A refactor must leave them as they are. After a change that is meant to alter them, run
//! `UPDATE_EXPECT=1 cargo test -p rhocast --test snapshots`, and read the difference.

use expect_test::expect_file;
use rhocast::{DType, Kernel, Machine, Options, Target};

const AVX2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machine.toml");

/// Between them they have packing, edges, a fused softmax, a transpose, a stencil and a split sum.
const KERNELS: [(&str, &[(&str, i64)]); 5] = [
    ("matmul", &[("M", 500), ("N", 520), ("K", 700)]),
    ("causal", &[("N", 256), ("T", 256)]),
    ("transpose", &[("M", 2048), ("N", 1030)]),
    ("stencil", &[]),
    ("dot", &[("N", 3_000_001)]),
];

fn changed(base: &str, fields: &[(&str, &str)]) -> Machine {
    let mut machine = Machine::open(base).unwrap();
    fields.iter().for_each(|(path, value)| machine.set(path, value).unwrap());
    machine
}

fn check(folder: &str, machine: Machine, target: Target, dtype: DType, kernels: usize) {
    for (name, sizes) in &KERNELS[..kernels] {
        let options = Options::new().machine(machine.clone()).target(target).dtype(dtype);
        let options = sizes.iter().fold(options, |all, (size, value)| all.size(*size, *value));
        let derivation = Kernel::new(name).unwrap().derive(&options).unwrap();
        let explanation = derivation.explain();
        let onf = explanation.split_once("\nONF: ").unwrap().1.split_once("\nWhy: ").unwrap().0;
        let code = derivation.emit(target, false).unwrap();
        expect_file![format!("{folder}/{name}.onf.txt")].assert_eq(onf);
        expect_file![format!("{folder}/{name}.code.txt")].assert_eq(&code);
    }
}

#[test]
fn c_for_avx2() {
    check("avx2", changed(AVX2, &[("isa", "avx2")]), Target::C, DType::F32, 5);
}

#[test]
fn c_for_avx512() {
    let wide = [("isa", "avx512"), ("vector.width", "64B"), ("vector.registers", "32")];
    check("avx512", changed(AVX2, &wide), Target::C, DType::Bf16, 3);
}

#[test]
fn cuda_for_an_h100() {
    check("h100-cuda", changed("h100", &[]), Target::Cuda, DType::F16, 5);
}

#[test]
fn triton_for_an_a100() {
    check("a100-triton", changed("a100", &[]), Target::Triton, DType::F16, 2);
}

#[test]
fn hip_for_an_mi100() {
    check("mi100-hip", changed("mi100", &[]), Target::Hip, DType::F32, 1);
}

#[test]
fn opencl_and_openmp_for_a_v100() {
    check("v100-opencl", changed("v100", &[]), Target::OpenCl, DType::F32, 1);
    check("v100-openmp", changed("v100", &[]), Target::OpenMp, DType::F64, 1);
}
