//! The emitted OpenCL, on PoCL and under Oclgrind.

use rhocast_algebra::DType::{Bf16, F16, F32, F64};
use rhocast_algebra::dnf::Role;
use rhocast_algebra::program::Failure;
use rhocast_device::gpu::{Api, Entry, Gpu, Module, Placed, Program};
use rhocast_device::{Arg, ArrayParameter, Cache, Error, IntegerParameter, Signature};
use rhocast_emit::grid::Dialect::OpenCl;
use rhocast_emit::grid::module;
use rhocast_onf::grid::Stmt;

use crate::call::Call;
use crate::case::{self, Case, check_all};
use crate::host::{Host, stored};

/// The cases in one module. PoCL takes long to start on each, and longer for each kernel of a large one.
const BATCH: usize = 8;

fn launch(
    module: &Module,
    prefix: &str,
    case: &Case,
    call: &Call,
) -> Result<Vec<Vec<f64>>, String> {
    let entries = case.grid.launches.iter().enumerate().map(|(number, launch)| Entry {
        name: format!("{prefix}{number}"),
        blocks: launch.blocks as _,
        threads: launch.threads as _,
        shared_bytes: case.grid.shared_bytes(launch) as _,
    });
    let mut bytes: Vec<Vec<u8>> = stored(call).iter().map(|array| array.bytes().into()).collect();
    let arrays = call.arrays().iter().zip(&bytes).map(|(array, bytes)| ArrayParameter {
        name: array.name.clone(),
        bytes: bytes.len(),
        align: 1,
        written: array.role != Role::Input,
    });
    let integer = |value: &i64| IntegerParameter { name: "n".into(), range: *value..=*value };
    let signature = Signature {
        arrays: arrays.collect(),
        integers: call.integers.iter().map(integer).collect(),
        scratch_bytes: case.grid.scratch_bytes() as usize,
        jumps: case.grid.status.is_some(),
        ..Signature::default()
    };
    let program = Program::new(module, entries.collect(), signature).unwrap();
    let program =
        program.with_steps(rhocast_core::backend::gpu::steps(&case.grid, &case.grid.steps));
    let mut arguments: Vec<_> =
        bytes.iter_mut().map(|bytes| Placed::Host(Arg::write(bytes))).collect();
    match program.launch_placed(&mut arguments, |_| true, &call.integers) {
        Err(Error::OutOfRange { check, position, value }) => {
            call.outcome("PoCL", Err(Failure { check, position, value }))
        }
        other => {
            other.unwrap();
            drop(arguments);
            call.compare_failure("PoCL", None).and(call.unpack("PoCL", &bytes.concat()))
        }
    }
}

fn on_pocl(calls: Vec<(Case, Call)>) {
    if !Host::Pocl.is_here() {
        return;
    }
    let (gpu, home) = (Gpu::open(Api::OpenCl, 0).unwrap(), tempfile::tempdir().unwrap());
    let mut faults = Vec::new();
    for batch in calls.chunks(BATCH) {
        let sources = batch.iter().enumerate().map(|(at, (case, _))| {
            let source = module(&case.grid, OpenCl).unwrap();
            source.replace("rc_", &format!("rc{at}_")).replace("rhocast_", &format!("case{at}_"))
        });
        let loaded = gpu.load(&Cache::under(home.path()), &sources.collect::<String>());
        let loaded = loaded.unwrap_or_else(|error| panic!("{error}"));
        for (at, (case, call)) in batch.iter().enumerate() {
            let found = launch(&loaded, &format!("case{at}_"), case, call);
            faults.extend(
                found
                    .and_then(|found| call.compare("PoCL", &found))
                    .err()
                    .map(|why| case.name.clone() + &why),
            );
        }
    }
    assert!(!calls.is_empty() && faults.is_empty(), "{}", faults.join("\n\n"));
}

fn with_calls(cases: Vec<Case>) -> Vec<(Case, Call)> {
    cases.into_iter().map(|case| (case.clone(), case.call())).collect()
}

#[test]
fn built_in_kernels_give_the_bits_of_the_dnf_on_pocl() {
    let mut cases = case::builtins(&[(F32, false)], OpenCl);
    let others = [("matmul", F16), ("layernorm", Bf16), ("softmax", F64), ("transpose", F32)];
    cases.extend(others.map(|(name, dtype)| case::builtin_case(name, dtype, true, OpenCl)));
    on_pocl(with_calls(cases));
}

#[test]
fn examples_give_the_bits_of_the_dnf_on_pocl() {
    on_pocl(with_calls(case::examples(OpenCl)));
}

#[test]
fn generated_kernels_give_the_bits_of_the_dnf_on_pocl() {
    on_pocl(with_calls(case::generated(1_200_000, 24, OpenCl, None)));
}

#[test]
fn programs_give_the_bits_of_the_dnf_on_pocl() {
    on_pocl(with_calls([case::steered(OpenCl), case::programs(5_000_000, 4, OpenCl)].concat()));
}

#[test]
fn conversions_round_once_to_even_on_pocl() {
    on_pocl(case::conversions(OpenCl));
}

/// Oclgrind reports on standard error, which fails the run.
fn under_oclgrind(case: &Case, source: &str) -> Result<(), String> {
    let call = case.call();
    let found = Host::Oclgrind.run(source, &call)?;
    case.judge(call, found)
}

#[test]
fn oclgrind_finds_no_race_and_no_stray_access() {
    let mut cases = case::builtins(&[(F32, false)], OpenCl);
    cases.extend(case::generated(1_300_000, 12, OpenCl, None));
    cases.extend(case::programs(5_100_000, 8, OpenCl));
    if Host::Oclgrind.is_here() {
        check_all(&cases, |case| under_oclgrind(case, &case.source()));
    }
}

#[test]
fn oclgrind_finds_a_planted_race_and_a_planted_stray_access() {
    if !Host::Oclgrind.is_here() {
        return;
    }
    let case = case::builtin_case("transpose", F32, false, OpenCl);
    assert!(case.has(|stmt| *stmt == Stmt::Barrier));
    let source = case.source();
    let racing = source.replace("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);", "");
    let report = under_oclgrind(&case, &racing).unwrap_err();
    assert!(report.contains("data race"), "{report}");
    let report = under_oclgrind(&case, &source.replace("X[", "X[1 + ")).unwrap_err();
    assert!(report.contains("Invalid read"), "{report}");
}
