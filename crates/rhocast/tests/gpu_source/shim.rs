//! The emitted CUDA and HIP themselves, on the host.

use rhocast_algebra::DType::{Bf16, F16, F32, F64};
use rhocast_emit::grid::Dialect::{self, Cuda, Hip};
use rhocast_machine::MatrixUnit;
use rhocast_onf::grid::Stmt;
use rhocast_testkit::dnf;

use crate::case::{self, Case, check_all};
use crate::host::{Host, quiet_output};
use crate::masked;

const SHIM: Host = Host::Shim(80);

fn run(case: &Case, source: &str) -> Result<(), String> {
    let call = case.call();
    let found = SHIM.run(source, &call)?;
    case.judge(call, found)
}

fn check(cases: &[Case]) {
    if SHIM.is_here() {
        check_all(cases, |case| run(case, &case.source()));
    }
}

#[test]
fn built_in_kernels_in_cuda_give_the_bits_of_the_dnf() {
    let cases = case::builtins(&[(F32, false), (F32, true), (F64, true)], Cuda);
    assert!(cases.iter().any(|case| case.has(|stmt| matches!(stmt, Stmt::Shuffle { .. }))));
    check(&cases);
}

#[test]
fn built_in_kernels_on_tensor_cores_are_within_the_bounds_of_the_oracle() {
    let cases = case::builtins(&[(F16, false), (F16, true), (Bf16, true)], Cuda);
    for name in ["matmul ", "bmm ", "conv ", "attention ", "causal "] {
        for case in cases.iter().filter(|case| case.name.starts_with(name)) {
            assert!(case.has(|stmt| matches!(stmt, Stmt::Mma { .. })), "{}", case.name);
        }
    }
    check(&cases);
}

#[test]
fn generated_products_on_tensor_cores_are_within_the_bounds_of_the_oracle() {
    check(&case::generated_products(1_700_000, 30, &case::small_gpu(Cuda)));
}

#[test]
fn masked_infinities_and_nans_reach_no_result_on_tensor_cores() {
    for call in masked::calls(F16).into_iter().filter(|_| SHIM.is_here()) {
        let case = Case::new(&call.dnf.name, call.dnf.clone(), &case::small_gpu(Cuda), Cuda, true);
        assert!(case.has(|stmt| matches!(stmt, Stmt::Mma { .. })), "{}", case.name);
        let outcome = SHIM.run(&case.source(), &call).and_then(|found| case.judge(call, found));
        assert_eq!(outcome, Ok(()), "{}", case.name);
    }
}

#[test]
fn examples_in_cuda_give_the_bits_of_the_dnf() {
    check(&case::examples(Cuda));
}

#[test]
fn generated_kernels_in_cuda_give_the_bits_of_the_dnf() {
    check(&case::generated(1_000_000, 40, Cuda, None));
}

#[test]
fn programs_give_the_bits_of_the_dnf() {
    check(&[case::steered(Cuda), case::programs(5_200_000, 18, Cuda)].concat());
    check(&case::programs(5_300_000, 6, Hip));
}

#[test]
fn fused_kernels_are_within_the_bounds_of_the_oracle_on_each_matrix_unit() {
    let mut gpu = case::small_gpu(Cuda);
    check(&case::fused(5_400_000, 8, &gpu));
    (gpu.features.matrix, gpu.features.async_copy) = (Some(MatrixUnit::ALL[1]), false);
    check(&case::fused(5_500_000, 3, &gpu));
}

#[test]
fn hip_gives_the_bits_of_the_dnf() {
    check(&case::builtins(&[(F32, false), (F16, true)], Hip));
    check(&[case::builtin_case("softmax", F64, true, Hip)]);
    check(&case::generated(1_100_000, 10, Hip, None));
}

#[test]
fn conversions_round_once_to_even_on_every_architecture() {
    for (dialect, host) in [(Cuda, SHIM), (Cuda, Host::Shim(70)), (Hip, SHIM)] {
        for (case, call) in case::conversions(dialect).into_iter().filter(|_| host.is_here()) {
            let outcome = host.run(&case.source(), &call).and_then(|found| case.judge(call, found));
            assert_eq!(outcome, Ok(()), "{}", case.name);
        }
    }
}

#[test]
fn the_shim_finds_planted_faults() {
    let case = case::builtin_case("matmul", F16, true, Cuda);
    let source = case.source();
    for (right, wrong) in [
        ("{%4, %5, %6, %7}", "{%4, %6, %5, %7}"),
        ("{%8, %9}", "{%9, %8}"),
        (".trans.", "."),
        ("\"f\"(high), \"f\"(low)", "\"f\"(low), \"f\"(high)"),
        ("\"n\"(left)", "\"n\"(left + 1)"),
        ("inside ? 16 : 0", "16"),
        ("__syncthreads();", ""),
        ("__syncthreads();", "if (threadIdx.x) __syncthreads();"),
    ] {
        assert!(source.contains(right), "{right}");
        let outcome = SHIM.is_here().then(|| run(&case, &source.replace(right, wrong)));
        let found = |outcome: Result<(), String>| outcome.is_err_and(|why| !why.contains("error:"));
        assert!(outcome.is_none_or(found), "{wrong:?} in place of {right:?} is not found");
    }
}

/// Only the pages that are touched take memory.
#[test]
fn arrays_of_more_than_four_billion_elements_are_read_at_the_right_place() {
    let text = "kernel far(X: f32[5000000000]) -> y: f32[500] {
        y[i] = sum(k < 40: X[4999999999 - 10000019*i - (i*50000017 + k) % 4001])
    }";
    let main = "
        int main() {
          float *X = (float *)shim_allocate(4 * 5000000000), *y = (float *)shim_allocate(4 * 500);
          void *scratch = shim_allocate(rhocast_far_scratch_bytes());
          if (!X) return 2;
          for (long long i = 0; i < 500; i++)
            for (int k = 0; k < 40; k++) X[4999999999 - 10000019 * i - (i * 50000017 + k) % 4001] = i + k;
          if (rhocast_far_device(X + 1, y, scratch, 0) != -2 || rhocast_far_device(X, y, scratch, 0)) return 3;
          for (int i = 0; i < 500; i++)
            if (y[i] != 40 * i + 780) return 1;
        }";
    if SHIM.is_here() {
        let shape = case::small_gpu(Dialect::Cuda);
        let source = Case::new("far", dnf(text, F32, &[]), &shape, Cuda, false).source();
        quiet_output(&mut SHIM.build(&(source + main)).unwrap().command()).unwrap();
    }
}
