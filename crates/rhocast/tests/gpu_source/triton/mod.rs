//! The emitted Triton: run in its interpreter, and compiled for real devices.
//!
//! The sweeps run in a short form. `RHOCAST_TEST_CASES=40` runs every example at both sizes and
//! every built-in kernel for both GPUs, and `RHOCAST_TEST_SEED` gives other inputs and kernels.

mod files;
mod versions;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rhocast_algebra::DType::{Bf16, F16, F32, F64};

use rhocast_algebra::{BUILTINS, DType, Dnf, builtin};
use rhocast_derive::{GpuOptions, Pins, Realization, TileScale, derive_for_gpu};
use rhocast_emit::grid::Dialect::Cuda;
use rhocast_emit::triton::{Export, standalone};
use rhocast_machine::{GpuShape, Machine};
use rhocast_onf::tiled::Tiled;
use rhocast_testkit::{dnf, skip};

use crate::call::{Call, Stored};
use crate::case::{self, Case, SMALL};
use crate::host::{quiet_output, stored, unstored};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu_source/triton");
/// Where `scripts/install-toolchains` puts each Triton.
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target");

/// Where Python looks for modules, for the usual Triton and for the oldest that a module takes.
/// `TRITON_FOLDER` names the usual one's folder under `target`: `triton` (3.9) or `triton-3.6`. Where
/// `$PYTHON` has no PyTorch, a stand-in provides its tensors.
static USUAL: LazyLock<Option<String>> =
    LazyLock::new(|| modules(&std::env::var("TRITON_FOLDER").unwrap_or("triton".into())));
static OLDEST: LazyLock<Option<String>> = LazyLock::new(|| {
    Path::new(INSTALLED).join("triton-3.6").exists().then(|| modules("triton-3.6"))?
});

/// The path for one folder, if Python then has Triton. A stand-in serves if it has no PyTorch.
fn modules(folder: &str) -> Option<String> {
    let folder = Path::new(INSTALLED).join(folder).display().to_string();
    let has = |module: &str| {
        let test = format!("import importlib.util as it; assert it.find_spec({module:?})");
        quiet_output(python_with(&folder).args(["-c", &test])).is_ok()
    };
    let path = if has("torch") { folder.clone() } else { format!("{folder}:{HERE}/stand_in") };
    has("triton").then_some(path)
}

fn python_with(modules: &str) -> Command {
    let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    command
        .env("PYTHONPATH", modules)
        .env("PYTHONPYCACHEPREFIX", env!("CARGO_TARGET_TMPDIR"))
        .env("OMP_NUM_THREADS", "1");
    command
}

fn python(triton: &Option<String>) -> Option<Command> {
    if triton.is_none() {
        skip("Triton");
    }
    triton.as_deref().map(python_with)
}

/// A kernel at some sizes, as tiles for some GPU.
struct Module {
    name: String,
    dnf: Dnf,
    tiled: Tiled,
    shape: GpuShape,
}

impl Module {
    fn new(name: &str, dnf: &Dnf, shape: &GpuShape, relaxed: bool, scale: TileScale) -> Module {
        let options = GpuOptions {
            realization: Realization::Derived,
            relaxed,
            pins: Pins::default(),
            compiler: Some(scale),
        };
        let tiled = derive_for_gpu(dnf, shape, &options).unwrap().tiled;
        Module { name: name.into(), dnf: dnf.clone(), tiled, shape: *shape }
    }

    fn of(case: &Case, relaxed: bool) -> Module {
        Module::new(&case.name, &case.dnf, &case::small_gpu(Cuda), relaxed, TileScale::Derived)
    }

    fn source(&self) -> String {
        let (dnf, shape, takes_cap) = (&self.dnf, &self.shape, self.shape.lanes == 32);
        standalone(
            &self.tiled,
            Export { heading: "", dnf, shape, takes_cap, rivals: &[], reference: None },
        )
    }

    /// Products of tiles get inputs that the oracle can bound.
    fn with_call(self, seed: u64) -> (Module, Call) {
        let make = if self.tiled.factors.is_some() { Call::tame } else { Call::generate };
        let call = make(self.dnf.clone(), seed);
        (self, call)
    }

    /// Holds results to the bits of the DNF, or with products of tiles to the oracle's bounds.
    fn judge(&self, call: Call, found: Vec<Vec<f64>>) -> Result<(), String> {
        let Some(dtype) = self.tiled.factors.filter(|_| call.failure.is_none()) else {
            return call.compare("Triton", &found);
        };
        call.within_bounds(dtype, found).map(drop)
    }
}

/// Gives all the modules, each with its input, to one run of the driver, and checks what each leaves.
#[track_caller]
fn drive(
    triton: &Option<String>,
    mode: &str,
    modules: &[(&Module, Vec<u8>)],
    mut check: impl FnMut(usize, Result<Vec<u8>, String>) -> Result<(), String>,
) {
    let (Some(mut python), folder) = (python(triton), tempfile::tempdir().unwrap()) else { return };
    let file = |at: usize, kind: &str| folder.path().join(format!("m{at}.{kind}"));
    python.arg(Path::new(HERE).join("driver.py")).arg(mode).env("TRITON_CACHE_DIR", folder.path());
    for (at, (module, input)) in modules.iter().enumerate() {
        fs::write(file(at, "py"), module.source()).unwrap();
        fs::write(file(at, "in"), input).unwrap();
        python.arg(file(at, "py"));
    }
    quiet_output(&mut python).unwrap();
    let faults = modules.iter().enumerate().filter_map(|(at, (module, _))| {
        let output =
            fs::read(file(at, "out")).map_err(|_| fs::read_to_string(file(at, "err")).unwrap());
        check(at, output).err().map(|why| format!("{}\n{why}", module.name))
    });
    let faults: Vec<String> = faults.collect();
    assert!(
        faults.is_empty(),
        "{} of {} fail:\n{}",
        faults.len(),
        modules.len(),
        faults.join("\n\n")
    );
}

#[track_caller]
fn interpret(runs: Vec<(Module, Call)>) {
    interpret_in(&USUAL, runs);
}

#[track_caller]
fn interpret_in(triton: &Option<String>, runs: Vec<(Module, Call)>) {
    let (modules, calls): (Vec<Module>, Vec<Call>) = runs.into_iter().unzip();
    let input = |call: &Call| {
        let integers: String = call.integers.iter().map(|value| format!("{value} ")).collect();
        (integers + "\n")
            .bytes()
            .chain(stored(call).iter().flat_map(Stored::bytes).copied())
            .collect()
    };
    let inputs: Vec<_> = modules.iter().zip(calls.iter().map(input)).collect();
    let mut calls = calls.into_iter().enumerate();
    drive(triton, "run", &inputs, |at, bytes| {
        let (_, call) = calls.find(|(own, _)| *own == at).unwrap();
        let found = unstored(&call, bytes)?;
        modules[at].judge(call, found)
    });
}

fn runs(cases: &[Case], relaxed: bool) -> Vec<(Module, Call)> {
    let run = |(seed, case): (u64, &Case)| Module::of(case, relaxed).with_call(seed);
    (0..).zip(cases).map(run).collect()
}

/// The interpreter takes a millisecond for each step of a fold, so these sizes are small.
#[test]
fn built_in_kernels_give_the_bits_of_the_dnf() {
    let run = |(seed, (name, _)): (u64, &(&str, _))| {
        let size = |size: &str| match (*name, size) {
            ("dot" | "triad", _) => 9001,
            ("conv", "C") | (_, "B" | "H") => 2,
            (_, "G") => 1,
            ("conv", _) | (_, "D" | "K") => 11,
            (_, "M") => 13,
            ("attention" | "causal", "N") => 19,
            (_, "T") => 37,
            _ => 141,
        };
        let kernel = builtin(name).unwrap();
        let sizes: Vec<_> = kernel.signature().sizes.iter().map(|(n, _)| (&**n, size(n))).collect();
        let (dnf, shape) = (dnf(name, F32, &sizes), case::small_gpu(Cuda));
        let module = Module::new(name, &dnf, &shape, false, TileScale::Derived);
        assert_eq!(module.tiled.factors, None);
        module.with_call(seed)
    };
    interpret((0..).zip(BUILTINS).map(run).collect());
}

#[test]
fn built_in_kernels_in_products_of_tiles_are_within_the_bounds_of_the_oracle() {
    let products = ["matmul", "bmm", "conv", "attention", "causal", "decode"];
    let mut cases = products.map(|name| case::builtin_case(name, F16, false, Cuda)).to_vec();
    for (name, dtype) in [("matmul", Bf16), ("causal", Bf16), ("conv", F32), ("causal", F32)] {
        cases.push(case::builtin_case(name, dtype, true, Cuda));
    }
    let runs = runs(&cases, true);
    let products = runs.iter().filter(|(module, _)| module.tiled.factors.is_some());
    assert!(products.count() >= 9);
    interpret(runs);
}

#[test]
fn masked_infinities_and_nans_reach_no_result() {
    let run = |call: Call| {
        let (dnf, shape) = (&call.dnf, case::small_gpu(Cuda));
        let module = Module::new(&dnf.name, dnf, &shape, true, TileScale::Derived);
        assert!(module.tiled.factors.is_some(), "{}", dnf.name);
        (module, call)
    };
    interpret([F16, F32].into_iter().flat_map(crate::masked::calls).map(run).collect());
}

#[test]
fn products_of_tiles_in_f32_go_in_runs() {
    let dnf = dnf("matmul", F32, &[("M", 32), ("N", 64), ("K", 2048)]);
    let module = Module::new("matmul", &dnf, &case::small_gpu(Cuda), true, TileScale::Derived);
    let listing = module.tiled.to_string();
    assert!(listing.contains("total") && listing.contains("dot("), "{listing}");
    interpret(vec![module.with_call(1)]);
}

/// Generated kernels, and as many again that are made of products of 16 bits, under every scale.
fn generated() -> Vec<Module> {
    let mut cases = case::generated(1_900_016, 6, Cuda, None);
    let any = cases.len();
    cases.extend(case::generated_products(2_000_000, 2 * any as u64, &case::small_gpu(Cuda)));
    cases.extend(case::fused(5_800_000, 4, &case::small_gpu(Cuda)));
    let scales = [TileScale::Derived, TileScale::Half, TileScale::Double].into_iter().cycle();
    let module = |((at, case), scale): ((usize, &Case), _)| {
        let shape = GpuShape { cores: [1, 3, 1, 2, 1][at % 5], ..case::small_gpu(Cuda) };
        Module::new(&case.name, &case.dnf, &shape, at >= any || at % 2 == 1, scale)
    };
    cases.iter().enumerate().zip(scales).map(module).collect()
}

#[test]
fn generated_kernels_are_right() {
    interpret((0..).zip(generated()).map(|(seed, module)| module.with_call(seed)).collect());
}

#[test]
fn generated_kernels_compile() {
    let modules = generated();
    let inputs: Vec<_> = modules.iter().map(|module| (module, Vec::new())).collect();
    drive(&USUAL, "sm_90", &inputs, |_, listing| listing.map(drop));
}

#[test]
fn programs_give_the_bits_of_the_dnf_and_compile() {
    let runs = runs(&[case::steered(Cuda), case::programs(5_900_000, 6, Cuda)].concat(), false);
    let inputs: Vec<_> = runs.iter().map(|(module, _)| (module, Vec::new())).collect();
    drive(&USUAL, "sm_90", &inputs, |_, listing| listing.map(drop));
    interpret(runs);
}

/// The examples that take the interpreter from seconds to minutes when their sizes exceed a warp.
const SLOW: &str = "attention_backward batchnorm heat3d kronecker lattice_boltzmann maxpool \
    rmsnorm_rope sliding_window transformer_block wave3d";
/// The size that they start at in the short form: enough for a stencil to have an interior.
const TINY: i64 = 9;

/// Every example, exact and relaxed. Further cases are the slow ones at the sizes of the others.
#[test]
fn examples_are_right() {
    let names = rhocast_testkit::examples();
    let is_slow = |name: &str| SLOW.split(' ').any(|slow| slow == name);
    let short = names.iter().map(|name| (&**name, if is_slow(name) { TINY } else { SMALL + 1 }));
    let all = short.chain(SLOW.split(' ').map(|name| (name, SMALL + 1)));
    let both = |((name, least), seed)| {
        let case = case::example_case(name, least, Cuda);
        [false, true].map(|relaxed| Module::of(&case, relaxed).with_call(seed))
    };
    interpret(
        all.take(case::count(names.len())).zip(case::first_seed(0)..).flat_map(both).collect(),
    );
}

#[test]
fn conversions_round_once_to_even() {
    let conversions = case::conversions(Cuda).into_iter().skip(2);
    interpret(conversions.map(|(case, call)| (Module::of(&case, false), call)).collect());
}

/// Compiles kernels for a built-in machine. Those with products of tiles must hold `instruction`.
fn compile(machine: &str, architecture: &str, instruction: &str, kernels: &[(&str, DType)]) {
    let machine = Machine::builtin(machine).unwrap();
    let shape = rhocast_emit::for_triton(machine.gpu().unwrap(), machine);
    let module = |(name, dtype): &(&str, DType)| {
        let dnf = dnf(name, *dtype, crate::compiled::large_sizes(name));
        Module::new(
            &format!("{name} {dtype}"),
            &dnf,
            &shape,
            dtype.bytes() == 2,
            TileScale::Derived,
        )
    };
    let modules: Vec<Module> = kernels.iter().map(module).collect();
    let inputs: Vec<_> = modules.iter().map(|module| (module, Vec::new())).collect();
    drive(&USUAL, architecture, &inputs, |at, listing| {
        let listing = String::from_utf8(listing?).unwrap();
        let shared = listing.lines().filter_map(|line| line.strip_prefix("shared ")?.parse().ok());
        let (shared, is_product): (i64, _) = (shared.max().unwrap(), kernels[at].1.bytes() == 2);
        let spills = listing
            .lines()
            .find(|line| line.contains(".vgpr_spill_count:") && !line.ends_with(" 0"));
        match (listing.contains(instruction), spills) {
            (reached, None) if reached == is_product && shared <= shape.block_shared => Ok(()),
            found => {
                Err(format!("{instruction} and spills: {found:?}; {shared} B of shared memory"))
            }
        }
    });
}

#[test]
fn products_and_attention_of_f16_reach_wgmma_on_sm_90() {
    let kernels = [("matmul", F16), ("conv", Bf16), ("causal", F16), ("layernorm", F64)];
    compile("h100", "sm_90", "wgmma.mma_async", &kernels);
}

#[test]
fn products_and_attention_of_f16_reach_mfma_on_gfx908() {
    compile("mi100", "gfx908", "v_mfma", &[("matmul", F16), ("attention", F16), ("softmax", F32)]);
}

/// Each kernel for one of two GPUs, by turns. Further cases are each for the other GPU.
#[test]
fn all_built_in_kernels_compile() {
    let all = BUILTINS.iter().map(|(name, _)| (*name, F32));
    let products =
        ["matmul", "bmm", "conv", "attention", "causal", "decode"].map(|name| (name, F16));
    let kernels: Vec<_> = all.chain(products).collect();
    let gpus = [("a100", "sm_80", "mma.sync"), ("mi100", "gfx908", "v_mfma")];
    let mut chosen = [Vec::new(), Vec::new()];
    for at in 0..case::count(kernels.len()).min(2 * kernels.len()) {
        let (pass, kernel) = (at / kernels.len(), at % kernels.len());
        chosen[(case::first_seed(0) as usize % 2 + pass + kernel) % 2].push(kernels[kernel]);
    }
    for ((machine, architecture, instruction), kernels) in gpus.into_iter().zip(chosen) {
        compile(machine, architecture, instruction, &kernels);
    }
}
