//! The kernels that every dialect is tried on.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use half::{bf16, f16};
use rhocast_algebra::relax::relax;
use rhocast_algebra::{BUILTINS, Bindings, DType, Dnf, Kernel, builtin};
use rhocast_derive::{GpuOptions, Pins, Realization, derive_for_gpu};
use rhocast_emit::grid::{Dialect, Export, standalone};
use rhocast_machine::{Features, GpuShape};
use rhocast_onf::grid::{Grid, Statement, Stmt};
use rhocast_testkit::{EXAMPLES, dnf, orders, shapes};

use crate::call::Call;
use crate::{fields, kernels, program_writer};

/// The most terms in the largest stage of a generated kernel.
const POINTS: i64 = 30_000;
/// Sizes of the examples above this shrink to just above it: more than a warp, and no multiple of one.
pub const SMALL: i64 = 32;

/// A kernel at some sizes, derived for some GPU.
#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub dnf: Dnf,
    pub grid: Grid,
    pub dialect: Dialect,
    seed: u64,
}

impl Case {
    /// The shape loses the features that the dialect lacks.
    pub fn new(
        name: &str,
        mut dnf: Dnf,
        shape: &GpuShape,
        dialect: Dialect,
        relaxed: bool,
    ) -> Case {
        let features = match dialect {
            Dialect::Cuda => shape.features,
            _ => Features::default(),
        };
        let shuffle = shape.features.shuffle && shape.lanes <= dialect.shuffle_lanes();
        let shape = GpuShape { features: Features { shuffle, ..features }, ..*shape };
        let block_shared = if dialect.is_offload() { 0 } else { shape.block_shared };
        let shape = GpuShape { block_shared, ..shape };
        if relaxed {
            relax(&mut dnf);
        }
        let options = GpuOptions {
            realization: Realization::Derived,
            relaxed,
            pins: Pins::default(),
            compiler: None,
        };
        let grid = derive_for_gpu(&dnf, &shape, &options).unwrap().grid;
        Case { name: format!("{name}, in {dialect} for {shape:?}"), dnf, grid, dialect, seed: 0 }
    }

    pub fn has(&self, test: impl Fn(&Stmt) -> bool) -> bool {
        let mut found = false;
        for launch in &self.grid.launches {
            Stmt::visit(&launch.body, &mut |stmt| found |= test(stmt));
        }
        found
    }

    /// Whether its code may give other bits than the DNF's.
    fn is_loose(&self) -> bool {
        let approximate = self.grid.launches.iter().any(|launch| launch.approximate);
        self.has(|stmt| matches!(stmt, Stmt::Mma { .. }))
            || (approximate && self.dialect != Dialect::OpenCl)
    }

    pub fn call(&self) -> Call {
        let make = if self.is_loose() { Call::tame } else { Call::generate };
        make(self.dnf.clone(), self.seed)
    }

    /// Its file, with no main program.
    pub fn source(&self) -> String {
        let export = Export {
            dialect: self.dialect,
            heading: "",
            architecture: None,
            lanes: 32,
            checks: &self.dnf.checks,
            reference: None,
        };
        standalone(&self.grid, export).unwrap()
    }

    /// Holds results to the bits of the DNF, or else to the oracle's bounds.
    pub fn judge(&self, call: Call, found: Vec<Vec<f64>>) -> Result<(), String> {
        if !self.is_loose() || call.failure.is_some() {
            return call.compare("the device", &found);
        }
        let verdict = call.within_bounds(self.grid.factors.unwrap_or(DType::F32), found)?;
        assert_eq!(verdict.verified(), Some(true), "{:?} in {}", verdict.doubts, self.name);
        Ok(())
    }
}

/// Checks every case, and panics with those that fail.
#[track_caller]
pub fn check_all(cases: &[Case], check: impl Fn(&Case) -> Result<(), String>) {
    assert!(!cases.is_empty());
    let fault = |case: &Case| check(case).err().map(|why| format!("{}\n{why}", case.name));
    let faults: Vec<String> = cases.iter().filter_map(fault).collect();
    assert!(
        faults.is_empty(),
        "{} of {} fail:\n{}",
        faults.len(),
        cases.len(),
        faults.join("\n\n")
    );
}

/// A GPU with so few cores that small problems get the tiles of large ones.
pub fn small_gpu(dialect: Dialect) -> GpuShape {
    let lanes = if dialect == Dialect::Hip { 64 } else { 32 };
    // Oclgrind's device has the least shared memory that OpenCL allows.
    let block_shared = if dialect == Dialect::Cuda { 163 << 10 } else { 32 << 10 };
    GpuShape { cores: 1, lanes, block_shared, ..shapes::gpu() }
}

/// A built-in kernel, at sizes that leave a tail in every tile. If they are `aligned`, rows start at
/// multiples of 16 bytes, so accesses are wide.
pub fn builtin_case(name: &str, dtype: DType, aligned: bool, dialect: Dialect) -> Case {
    let size = |size: &str| match (name, size) {
        ("dot" | "triad", _) => [20_011, 20_008],
        ("conv", "C" | "O") => [19, 24],
        ("conv", _) => [9, 8],
        ("bmm", "B") | (_, "H") => [2, 2],
        (_, "B" | "G") => [1, 1],
        ("decode", "T") => [601, 600],
        (_, "D") => [19, 32],
        (_, "K") => [45, 72],
        (_, "M") => [67, 72],
        (_, "T") => [83, 88],
        ("attention" | "causal", _) => [69, 72],
        _ => [141, 136],
    }[usize::from(aligned)];
    let kernel = builtin(name).unwrap();
    let sizes: Vec<_> = kernel.signature().sizes.iter().map(|(n, _)| (&**n, size(n))).collect();
    let (title, dnf) = (format!("{name} {dtype} {sizes:?}"), dnf(name, dtype, &sizes));
    Case::new(&title, dnf, &small_gpu(dialect), dialect, dtype.bytes() == 2)
}

/// Every built-in kernel, in each of some types with aligned rows or not.
pub fn builtins(forms: &[(DType, bool)], dialect: Dialect) -> Vec<Case> {
    let each = |(name, _): &(&'static str, _)| {
        forms.iter().map(|(dtype, aligned)| builtin_case(name, *dtype, *aligned, dialect)).collect()
    };
    BUILTINS.iter().flat_map::<Vec<_>, _>(each).collect()
}

pub fn example(name: &str) -> Kernel {
    let text = fs::read_to_string(Path::new(EXAMPLES).join(name).with_extension("moa"));
    Kernel::parse(name, &text.unwrap()).unwrap()
}

/// An example whose sizes from `least` up shrink to that, or to just above it.
pub fn example_case(name: &str, least: i64, dialect: Dialect) -> Case {
    let kernel = example(name);
    let defaults = kernel.bind(&Bindings::default()).unwrap().sizes;
    let shrunk = defaults
        .into_iter()
        .zip(0..)
        .map(|(size, at)| (size.name, if size.value < least { size.value } else { least + at }));
    let bindings = Bindings { values: shrunk.collect(), ..Bindings::default() };
    let title = format!("{name} {:?}", bindings.values);
    Case::new(&title, kernel.dnf(&bindings).unwrap(), &small_gpu(dialect), dialect, false)
}

/// Every example, at small sizes.
pub fn examples(dialect: Dialect) -> Vec<Case> {
    rhocast_testkit::examples().iter().map(|name| example_case(name, SMALL + 1, dialect)).collect()
}

/// A test's first seed, unless `RHOCAST_TEST_SEED` replaces it.
pub fn first_seed(usual: u64) -> u64 {
    setting("RHOCAST_TEST_SEED").unwrap_or(usual)
}

/// A test's number of cases, unless `RHOCAST_TEST_CASES` replaces it.
pub fn count(usual: usize) -> usize {
    setting("RHOCAST_TEST_CASES").map_or(usual, |count| count as usize)
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a whole number")))
}

/// Generated kernels, on one GPU or else on generated ones. `RHOCAST_TEST_SEED` replaces `first`,
/// and `RHOCAST_TEST_CASES` replaces `count`.
pub fn generated(first: u64, count: u64, dialect: Dialect, gpu: Option<&GpuShape>) -> Vec<Case> {
    let first = first_seed(first);
    let case = |seed: u64| {
        let mut rng = Rng::with_seed(seed);
        let family = if seed.is_multiple_of(4) { fields::generate } else { kernels::generate };
        let (source, mut shape) = (family(&mut rng, POINTS), shapes::generate_gpu(&mut rng));
        shape.block_shared = shape.block_shared.min(small_gpu(dialect).block_shared);
        let title = format!("seed {seed}: {:?}\n{}", source.sizes, source.text);
        let mut dnf = source.dnf().unwrap();
        orders::shorten(&mut dnf, seed);
        let case = Case::new(&title, dnf, gpu.unwrap_or(&shape), dialect, false);
        Case { seed, ..case }
    };
    (first..first + setting("RHOCAST_TEST_CASES").unwrap_or(count)).map(case).collect()
}

/// Whole programs, written and generated by turns, on a small GPU or else on generated ones.
pub fn programs(first: u64, usual: usize, dialect: Dialect) -> Vec<Case> {
    let case = |seed: u64| {
        let mut rng = Rng::with_seed(seed);
        let family = if seed.is_multiple_of(3) {
            program_writer::generated
        } else {
            program_writer::written
        };
        let (source, mut shape) = (family(&mut rng, POINTS / 16), shapes::generate_gpu(&mut rng));
        shape.block_shared = shape.block_shared.min(small_gpu(dialect).block_shared);
        let (title, shape) = (
            format!("seed {seed}: {:?}\n{}", source.sizes, source.text),
            if rng.bool() { shape } else { small_gpu(dialect) },
        );
        Case { seed, ..Case::new(&title, source.dnf().unwrap(), &shape, dialect, false) }
    };
    (first_seed(first)..).take(count(usual)).map(case).collect()
}

/// A program whose steps the host takes, one whose end it waits for, and a gather that fails before a later launch.
pub fn steered(dialect: Dialect) -> Vec<Case> {
    let texts = [
        "kernel steps(x: inout f32[33001]) { for s < 2 { for t < 1 + s { x[i] = (x[i+1] else t) + s } } }",
        "kernel halves(x: inout f32[33001]) -> n: i32[] { n = 0\nfor t < 9 while max(i: abs(x[i])) > 0.3 { x[i] = 0.5 * x[i]\nn += 1 } }",
        "kernel far(x: f32[9,3700], at: u8[9]) -> y: f32[9,3700] { y[i,j] = x[at[i] % 2 + 2 * i, j] }",
    ];
    let cases = texts.map(|text| {
        Case::new(text, dnf(text, DType::F32, &[]), &small_gpu(dialect), dialect, false)
    });
    assert!(
        cases[..2].iter().all(|case| case.grid.counters() > 0) && cases[2].call().failure.is_some()
    );
    cases.into()
}

/// Fused kernels in 16 bits, so many that reach the matrix unit.
pub fn fused(first: u64, usual: usize, gpu: &GpuShape) -> Vec<Case> {
    let case = |seed: u64| {
        let source = fields::fused(&mut Rng::with_seed(seed), POINTS);
        let title = format!("seed {seed}: {:?}\n{}", source.sizes, source.text);
        Case { seed, ..Case::new(&title, source.dnf().unwrap(), gpu, Dialect::Cuda, true) }
    };
    let uses_unit = |case: &Case| case.has(|stmt| matches!(stmt, Stmt::Mma { .. }));
    (first_seed(first)..).map(case).filter(uses_unit).take(count(usual)).collect()
}

/// Generated contractions and attentions in 16 bits, those of `count` that reach the matrix unit.
pub fn generated_products(first: u64, count: u64, gpu: &GpuShape) -> Vec<Case> {
    let case = |seed: u64| {
        let source = kernels::products(&mut Rng::with_seed(seed), POINTS);
        let dtype = [DType::F16, DType::Bf16][seed as usize % 2];
        let title = format!("seed {seed}: {dtype} {:?}\n{}", source.sizes, source.text);
        let bindings = Bindings { values: source.sizes, dtype: Some(dtype), ..Bindings::default() };
        let dnf = Kernel::parse("generated", &source.text).unwrap().dnf(&bindings).unwrap();
        Case { seed, ..Case::new(&title, dnf, gpu, Dialect::Cuda, true) }
    };
    (first..first + count).map(case).filter(|case| case.grid.factors.is_some()).collect()
}

/// Calls that convert between all the types, one element at a time and several at once. Their inputs
/// span every exponent, and lie on ties or as near to them as their type allows.
pub fn conversions(dialect: Dialect) -> Vec<(Case, Call)> {
    let call = |(wide, count): (DType, i64)| {
        let text = format!(
            "kernel convert(h: f16[N], b: bf16[N], x: {wide}[N], y: {wide}[N]) \
             -> H: {wide}[N], B: {wide}[N], X: f16[N], Y: bf16[N], Z: f32[N] {{
               H[i] = h[i]\nB[i] = b[i]\nX[i] = x[i]\nY[i] = y[i]\nZ[i] = y[i]\n}}"
        );
        let dnf = Kernel::parse("convert", &text).unwrap().dnf(&Bindings::of([("N", count)]));
        let case = Case::new(&text, dnf.unwrap(), &small_gpu(dialect), dialect, false);
        let decoders: [fn(u16) -> f64; 2] =
            [|bits| f16::from_bits(bits).to_f64(), |bits| bf16::from_bits(bits).to_f64()];
        // One code in 16, even and odd by turns: zeros, infinities and the greatest finite ones too.
        let codes = || (0..count as u16).map(|at| at.wrapping_mul(16) | [0, 15][at as usize % 2]);
        let values = decoders.map(|decode| codes().map(decode).collect());
        let ties = decoders.map(|decode| {
            let nudges = [1.0, 1.0 + wide.epsilon(), 1.0 - wide.epsilon()].into_iter().cycle();
            let tie = |code: u16| match decode(code.wrapping_add(1)) {
                next if next.is_finite() => (decode(code) + next) / 2.0,
                _ => 1.5 * decode(code) - 0.5 * decode(code.wrapping_sub(1)),
            };
            codes().zip(nudges).map(|(code, nudge)| wide.round(tie(code) * nudge)).collect()
        });
        let call = Call::new(case.dnf.clone(), [values, ties].concat(), Vec::new());
        (case, call)
    };
    [(DType::F32, 12_288), (DType::F64, 12_288), (DType::F32, 12_289), (DType::F64, 12_289)]
        .map(call)
        .into()
}
