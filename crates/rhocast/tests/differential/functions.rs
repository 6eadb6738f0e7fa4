//! The functions with two arguments, a rare branch or no spelling: every back end must give the
//! evaluator's bits, whichever lanes of a vector hold the large and the special arguments.

use fastrand::Rng;
use rhocast_algebra::expr::Unary;
use rhocast_algebra::math::Function;
use rhocast_algebra::oracle::Latitude;
use rhocast_algebra::{Bindings, DType, Dnf, Expr, Kernel};
use rhocast_testkit::shapes;

use crate::builtins::derived;
use crate::call::Call;
use crate::case::for_each;
use crate::compiled::Toolchain;
use crate::writer::Source;
use crate::{interpreted, machine_code};

const TYPES: [DType; 2] = [DType::F32, DType::F64];
/// Values of `Y[i,j]`: calls in a tile, in a fold, after one, under a guard and outside the lanes' loop.
const USES: [&str; 9] = [
    "sin(A[i,j])",
    "cos(A[i,j]) * sin(A[i,j]) - floor(B[i,j])",
    "atan2(A[i,j], B[i,j])",
    "pow(A[i,j], B[i,j]) + pow(A[i,j], 2) + pow(2, floor(B[i,j]))",
    "sum(k: A[i,k] * cos(B[i,k] * A[0,j]))",
    "sin(sum(k: A[k,j] * B[k,0] * A[i,0]))",
    "max(k: atan2(sin(A[i,k]), B[i,j]))",
    "where(j <= i, cos(A[i,j]), where(A[i,j] < 0, floor(B[i,j]), 0))",
    "sin(A[i,0]) * B[i,j] + cos(A[0,0]) + sin(i * 100000 + j)",
];

fn source(dtype: DType, body: &str, [m, n]: [i64; 2]) -> Source {
    let text = format!(
        "kernel k(A: {dtype}[M,N], B: {dtype}[M,N]) -> Y: {dtype}[M,N] {{ Y[i,j] = {body} }}"
    );
    Source { text, sizes: vec![("M".into(), m), ("N".into(), n)] }
}

fn generate(rng: &mut Rng, _points: i64) -> Source {
    let (dtype, body) = (TYPES[rng.usize(..2)], USES[rng.usize(..USES.len())]);
    source(dtype, body, [rng.i64(1..12), rng.i64(1..70)])
}

/// A call in which about one argument in `rarity` is an integer, a special value or any bits at all.
fn call(dnf: Dnf, rarity: u32, seed: u64) -> Call {
    let (mut rng, dtype) = (Rng::with_seed(seed), dnf.compute);
    let specials = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let mut element = || match rng.u32(..3 * rarity) {
        0 => rng.i8(..).into(),
        1 => specials[rng.usize(..specials.len())],
        2 if dtype == DType::F32 => f32::from_bits(rng.u32(..)).into(),
        2 => f64::from_bits(rng.u64(..)),
        _ => dtype.round(rng.f64() * 16.0 - 8.0),
    };
    let mut input = || (0..dnf.arrays[0].elements()).map(|_| element()).collect();
    let inputs = vec![input(), input()];
    Call::new(dnf, inputs, Vec::new())
}

/// On vectors of each size.
fn check_compiled(call: &Call, toolchains: &[Toolchain]) {
    for shape in shapes::real() {
        let onf = derived(&call.dnf, &shape, 1);
        for toolchain in toolchains {
            let checked = toolchain.run(&onf, call).and_then(|found| call.compare("C", &found));
            checked.unwrap_or_else(|why| panic!("{why}\n{onf}"));
        }
    }
}

fn toolchains() -> Vec<Toolchain> {
    let portable: &[&str] =
        if cfg!(target_arch = "x86_64") { &["-mno-avx", "-mno-sse3"] } else { &[] };
    [Toolchain::find("gcc", &[]), Toolchain::find("clang", &[]), Toolchain::find("gcc", portable)]
        .into_iter()
        .flatten()
        .collect()
}

#[test]
fn machine_code_gives_the_bits_of_the_dnf() {
    for_each(generate, 1_500_000, 200, |case| {
        let call = call(case.dnf(), [1, 8, 100][case.seed as usize % 3], case.seed);
        let onf = case.onf(&call.dnf)?;
        interpreted(&call, &onf)?;
        machine_code::run(&onf, &call)?;
        machine_code::interpret(&onf, &call, case.seed % 37)
    });
}

#[test]
fn c_gives_the_bits_of_the_dnf() {
    let body = "where(i < 3, sin(A[i,j]), where(i < 6, floor(A[i,j]), \
                where(i < 9, atan2(A[i,j], B[i,j]), pow(A[i,j], B[i,j]))))";
    let toolchains = toolchains();
    for (dtype, body) in TYPES.into_iter().flat_map(|t| [(t, body), (t, "cos(A[i,j])")]) {
        check_compiled(&call(source(dtype, body, [12, 67]).dnf().unwrap(), 4, 1), &toolchains);
    }
}

#[test]
fn the_oracle_accepts_the_bits_of_the_dnf() {
    for_each(generate, 1_600_000, 200, |case| {
        let call = call(case.dnf(), 100, case.seed);
        [Latitude::Bits, Latitude::Rounding].into_iter().try_for_each(|latitude| {
            let mismatch = call.verdict(latitude).first_mismatch;
            mismatch.map_or(Ok(()), |mismatch| Err(format!("{latitude:?}: {mismatch}")))
        })
    });
}

#[test]
fn the_casts_of_f8_give_the_bits_of_the_dnf() {
    let toolchains = toolchains();
    for dtype in TYPES {
        let text = format!(
            "kernel k(A: {dtype}[256], B: {dtype}[256]) -> Y: {dtype}[256], Z: {dtype}[256] {{
               Y[i] = exp(A[i] * B[i])
               Z[i] = log(i)
             }}"
        );
        let mut dnf = Kernel::parse("case", &text).unwrap().dnf(&Bindings::default()).unwrap();
        for expr in dnf.stages.iter_mut().flat_map(|stage| stage.exprs_mut()) {
            expr.rewrite(&mut |node| {
                if let Expr::Unary(Unary::Math(function), _) = node {
                    *function =
                        if *function == Function::Exp { Function::ToF8 } else { Function::FromF8 };
                }
            });
        }
        let call = call(dnf, 2, 1);
        machine_code::check_everywhere(&call);
        check_compiled(&call, &toolchains);
    }
}
