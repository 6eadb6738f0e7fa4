//! What the vendors' compilers make of the emitted files, for real devices and at real sizes.

use std::fs;
use std::process::Command;

use rhocast_algebra::DType::{self, Bf16, F16, F32, F64};
use rhocast_algebra::{BUILTINS, Bindings};
use rhocast_device::Compiler;
use rhocast_device::gpu::{Compilation, Nvrtc};
use rhocast_emit::grid::Dialect::{self, Cuda, Hip};
use rhocast_machine::{GpuShape, Machine};
use rhocast_testkit::{dnf, skip};

use crate::case::{self, Case, check_all};
use crate::host::quiet_output;

/// The built-in kernels that are made of matrix products.
const PRODUCTS: [&str; 5] = ["matmul", "bmm", "conv", "attention", "causal"];
/// What NVIDIA's driver keeps of each block's shared memory, from sm_80 on.
const RESERVED_SHARED_BYTES: i64 = 1024;

fn gpu(name: &str) -> GpuShape {
    Machine::builtin(name).unwrap().gpu().unwrap()
}

/// Sizes of a built-in kernel that fill the device.
pub fn large_sizes(name: &str) -> &'static [(&'static str, i64)] {
    match name {
        "dot" | "triad" => &[("N", 1 << 28)],
        "matmul" => &[("M", 4096), ("N", 4096), ("K", 4096)],
        "bmm" => &[("B", 256)],
        "conv" => &[("H", 224), ("W", 224)],
        "attention" | "causal" => &[("H", 32), ("N", 4096), ("D", 128)],
        "decode" => &[("H", 32), ("G", 8), ("T", 1 << 20)],
        _ => &[("M", 16_384), ("N", 4096)],
    }
}

fn large(name: &str, dtype: DType, shape: &GpuShape, dialect: Dialect) -> Case {
    Case::new(
        &format!("{name} {dtype}"),
        dnf(name, dtype, large_sizes(name)),
        shape,
        dialect,
        dtype.bytes() == 2,
    )
}

fn everything(shape: &GpuShape, dialect: Dialect, seed: u64) -> Vec<Case> {
    let builtins = BUILTINS.iter().map(|(name, _)| large(name, F32, shape, dialect));
    let narrow = PRODUCTS.iter().chain(&["decode", "softmax"]).map(|name| (name, F16));
    let others = narrow.chain([(&"matmul", Bf16), (&"matmul", F64), (&"layernorm", F64)]);
    let examples = rhocast_testkit::examples().into_iter().map(|name| {
        let dnf = case::example(&name).dnf(&Bindings::default()).unwrap();
        Case::new(&name, dnf, shape, dialect, false)
    });
    builtins
        .chain(others.map(|(name, dtype)| large(name, dtype, shape, dialect)))
        .chain(examples)
        .chain(case::generated(seed, 10, dialect, Some(shape)))
        .collect()
}

fn nvrtc() -> Option<&'static Nvrtc> {
    Nvrtc::find().inspect_err(|_| skip("NVRTC")).ok()
}

fn within_budgets(case: &Case, shape: &GpuShape, compiled: &Compilation) -> Result<(), String> {
    let resources = rhocast_testkit::ptxas::resources(&compiled.log);
    assert_eq!(resources.len(), case.grid.launches.len());
    for (number, launch) in case.grid.launches.iter().enumerate() {
        let suffix = format!("_launch{number}");
        let used = resources.iter().find(|used| used.name.ends_with(&suffix)).unwrap();
        let shared = case.grid.shared_bytes(launch) + used.shared_bytes as i64;
        let fits = used.spill_bytes + used.stack_bytes == 0
            && used.registers as i64 <= launch.registers
            && shared <= shape.block_shared
            && (shared + RESERVED_SHARED_BYTES) * launch.resident <= shape.core_shared;
        if !fits {
            let (registers, resident) = (launch.registers, launch.resident);
            return Err(format!("{used:?}, for {resident} × {shared} B and {registers} registers"));
        }
    }
    if compiled.log.contains("warning") { Err(compiled.log.clone()) } else { Ok(()) }
}

fn check_nvidia(machine: &str, architecture: &str, seed: u64) {
    let (Some(nvrtc), shape) = (nvrtc(), gpu(machine)) else { return };
    check_all(&everything(&shape, Cuda, seed), |case| {
        let compiled =
            nvrtc.compile(&case.source(), architecture).map_err(|why| why.to_string())?;
        within_budgets(case, &shape, &compiled)
    });
}

#[test]
fn sm_80_has_no_spills_and_keeps_to_the_budgets() {
    check_nvidia("a100", "sm_80", 1_400_000);
}

#[test]
fn sm_90_has_no_spills_and_keeps_to_the_budgets() {
    check_nvidia("h100", "sm_90", 1_500_000);
}

#[test]
fn what_is_derived_for_older_devices_compiles_for_them() {
    let (Some(nvrtc), shape) = (nvrtc(), gpu("v100")) else { return };
    // NVRTC 13 has no sm_70.
    let oldest = if nvrtc.version().0 < 13 { "sm_70" } else { "sm_75" };
    for (name, dtype, architecture) in [("matmul", F16, oldest), ("softmax", Bf16, "sm_75")] {
        nvrtc.compile(&large(name, dtype, &shape, Cuda).source(), architecture).unwrap();
    }
}

#[test]
fn gfx908_has_no_spills() {
    let Ok(clang) = Compiler::first_of(&["clang-19", "clang"]) else { return skip("clang") };
    let folder = tempfile::tempdir().unwrap();
    check_all(&everything(&gpu("mi100"), Hip, 1_600_000), |case| {
        let file = folder.path().join("kernel.hip");
        fs::write(&file, case.source()).unwrap();
        let mut command = Command::new(clang.command());
        command.args(["--offload-arch=gfx908", "--cuda-device-only", "-nogpuinc", "-nogpulib"]);
        let assembly = quiet_output(command.args(["-O2", "-S", "-o", "-"]).arg(file))?;
        let assembly = String::from_utf8(assembly).unwrap();
        let keys = [".vgpr_spill_count:", ".private_segment_fixed_size:"];
        let counts: Vec<&str> =
            assembly.lines().filter(|line| keys.iter().any(|key| line.contains(key))).collect();
        assert_eq!(counts.len(), keys.len() * case.grid.launches.len());
        if counts.iter().all(|line| line.ends_with(" 0")) { Ok(()) } else { Err(counts.concat()) }
    });
}
