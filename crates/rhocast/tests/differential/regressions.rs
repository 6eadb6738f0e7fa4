//! The cases that register packing is known to get wrong. Each has a reference of its own, in plain
//! loops, and runs in every realization on a tiny machine and on a real one.

use fastrand::Rng;
use rhocast_algebra::dnf::Run;
use rhocast_algebra::{Bindings, Kernel};
use rhocast_derive::{Options, Realization, derive};
use rhocast_device::{Arg, ArrayParameter, Cache, Compiler, Signature};
use rhocast_onf::Onf;
use rhocast_testkit::shapes;

use crate::call::Call;
use crate::compiled::Toolchain;
use crate::{interpreted, machine_code};

/// Rows, columns and terms. Each is prime, so that every loop has a tail.
const M: usize = 13;
const N: usize = 19;
const K: usize = 37;
const OPERANDS: &str = "A: f32[M,K], B: f32[K,N]";

fn random(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| (rng.f64() * 2.0 - 1.0) as f32).collect()
}

/// A, B and the old C.
fn operands() -> [Vec<f32>; 3] {
    [random(M * K, 1), random(K * N, 2), random(M * N, 3)]
}

fn table([rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    (0..rows * columns).map(|at| element(at / columns, at % columns)).collect()
}

/// A serial sum of products, as FMAs.
fn dot(terms: impl Iterator<Item = usize>, factors: impl Fn(usize) -> (f32, f32)) -> f32 {
    terms.map(factors).fold(0.0, |sum, (a, b)| a.mul_add(b, sum))
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|x| f64::from(*x)).collect()
}

fn call(text: &str, [m, n, k]: [usize; 3], inputs: &[&[f32]]) -> Call {
    let bindings = Bindings::of([("M", m as i64), ("N", n as i64), ("K", k as i64)]);
    let dnf = Kernel::parse("case", text).and_then(|kernel| kernel.dnf(&bindings)).unwrap();
    Call::new(dnf, inputs.iter().map(|input| widen(input)).collect(), Vec::new())
}

/// The ONFs of a call. The last is the derived one for a real machine.
fn realizations(call: &Call) -> Vec<Onf> {
    let scalar = Realization::Scalar { order: Vec::new() };
    let mut onfs = Vec::new();
    for shape in [shapes::tiny(), shapes::avx2()] {
        for realization in [scalar.clone(), Realization::SingleRow, Realization::Derived] {
            let options = Options { threads: shape.cores, realization };
            onfs.push(derive(&call.dnf, &shape, &options).unwrap().onf);
        }
    }
    onfs
}

/// Requires `reference` as the last array from the evaluator and from the interpreter.
fn check_interpreted(call: &Call, reference: &[f32]) -> Vec<Onf> {
    assert_eq!(call.expected.last(), Some(&widen(reference)));
    let onfs = realizations(call);
    onfs.iter().for_each(|onf| interpreted(call, onf).unwrap());
    onfs
}

/// Requires it from compiled code too.
fn check(text: &str, inputs: &[&[f32]], reference: &[f32]) {
    let call = call(text, [M, N, K], inputs);
    let onfs = check_interpreted(&call, reference);
    onfs.iter().for_each(|onf| machine_code::run(onf, &call).unwrap());
    if let Some(toolchain) = Toolchain::find("cc", &[]) {
        call.compare("cc", &toolchain.run(&onfs[onfs.len() - 1], &call).unwrap()).unwrap();
    }
}

fn defining(value: &str) -> String {
    format!("kernel case({OPERANDS}) -> C: f32[M,N] {{\n C[i,j] = {value}\n}}")
}

fn updating(statement: &str) -> String {
    format!("kernel case({OPERANDS}, C: inout f32[M,N]) {{\n {statement}\n}}")
}

/// C + A·B.
fn updated(a: &[f32], b: &[f32], c: &[f32]) -> Vec<f32> {
    table([M, N], |i, j| c[i * N + j] + dot(0..K, |k| (a[i * K + k], b[k * N + j])))
}

/// The derived code of a call, loaded as the product loads it.
fn loaded(call: &Call) -> rhocast_device::Kernel {
    let options = Options { threads: 3, realization: Realization::Derived };
    let onf = derive(&call.dnf, &shapes::tiny(), &options).unwrap().onf;
    let arrays = onf.buffers[..call.arrays().len()].iter().map(|buffer| ArrayParameter {
        name: buffer.name.clone(),
        bytes: buffer.bytes() as usize,
        align: buffer.dtype.bytes() as usize,
        written: buffer.name == "C",
    });
    let signature = Signature {
        arrays: arrays.collect(),
        phases: onf.phases.iter().map(|phase| phase.workers as usize).collect(),
        scratch_bytes: onf.scratch().total as usize,
        ..Signature::default()
    };
    let (home, source) =
        (tempfile::tempdir().unwrap(), rhocast_emit::c::module(&onf, Default::default()));
    let library = Cache::under(home.path()).load(&Compiler::find().unwrap(), &source).unwrap();
    rhocast_device::Kernel::new(library, signature).unwrap()
}

#[test]
fn nonzero_c() {
    let [a, b, c] = operands();
    check(&updating("C[i,j] += sum(k: A[i,k] * B[k,j])"), &[&a, &b, &c], &updated(&a, &b, &c));
}

#[test]
fn repeated_calls() {
    let [a, b, mut c] = operands();
    let text = updating("C[i,j] += sum(k: A[i,k] * B[k,j])");
    let kernel = loaded(&call(&text, [M, N, K], &[&a, &b, &c]));
    for _ in 0..3 {
        let reference = updated(&a, &b, &c);
        kernel.launch(&mut [Arg::read(&a), Arg::read(&b), Arg::write(&mut c)], &[]).unwrap();
        assert_eq!(c, reference);
    }
}

#[test]
fn transposed_operands() {
    let [a, b, _] = operands();
    for (a_turned, b_turned) in [(true, false), (false, true), (true, true)] {
        let [a_shape, a_at] = if a_turned { ["K,M", "k,i"] } else { ["M,K", "i,k"] };
        let [b_shape, b_at] = if b_turned { ["N,K", "j,k"] } else { ["K,N", "k,j"] };
        let text = format!(
            "kernel case(A: f32[{a_shape}], B: f32[{b_shape}]) -> C: f32[M,N] {{
               C[i,j] = sum(k: A[{a_at}] * B[{b_at}])
             }}"
        );
        let left = |i, k| a[if a_turned { k * M + i } else { i * K + k }];
        let right = |k, j| b[if b_turned { j * K + k } else { k * N + j }];
        check(&text, &[&a, &b], &table([M, N], |i, j| dot(0..K, |k| (left(i, k), right(k, j)))));
    }
}

#[test]
fn row_and_column_tails() {
    let text = defining("sum[serial](k: A[i,k] * B[k,j])");
    for (m, n) in (1..=13).flat_map(|m| (1..=35).map(move |n| (m, n))) {
        let (a, b) = (random(m * 3, 1), random(3 * n, 2));
        let reference = table([m, n], |i, j| dot(0..3, |k| (a[i * 3 + k], b[k * n + j])));
        check_interpreted(&call(&text, [m, n, 3], &[&a, &b]), &reference);
    }
}

#[test]
fn cancellation_exposes_the_order_of_the_sum() {
    // From the left, 2²⁵ swallows every 1 until it is cancelled, and the 6 after that remain.
    let big = 2f32.powi(25);
    let a = table([M, K], |_, k| {
        if k == 0 {
            big
        } else if k == K - 7 {
            -big
        } else {
            1.0
        }
    });
    check(&defining("sum(k: A[i,k] * B[k,j])"), &[&a, &[1.0; K * N]], &[6.0; M * N]);
}

#[test]
fn ranges_that_start_above_zero() {
    let [a, b, c] = operands();
    let text = updating(
        "C[i,j] = where(i >= 2, where(j >= 3, sum(k in 5..K: A[i,k] * B[k,j]), C[i,j]), C[i,j])",
    );
    let product = |i, j| dot(5..K, |k| (a[i * K + k], b[k * N + j]));
    let reference =
        table([M, N], |i, j| if i >= 2 && j >= 3 { product(i, j) } else { c[i * N + j] });
    check(&text, &[&a, &b, &c], &reference);
}

#[test]
fn bounds_that_depend_on_the_element() {
    let [a, b, _] = operands();
    let reference = table([M, N], |i, j| dot(j..3 * i, |k| (a[i * K + k], b[k * N + j])));
    check(&defining("sum[serial](k in j..3*i: A[i,k] * B[k,j])"), &[&a, &b], &reference);
}

#[test]
fn conditional_terms() {
    let [a, b, _] = operands();
    // These terms are choices and not products, so each is rounded before it is added.
    let sum = |i, j, counts: &dyn Fn(usize) -> bool| {
        (0..K).filter(|k| counts(*k)).fold(0.0, |sum, k| a[i * K + k] * b[k * N + j] + sum)
    };
    let by_value = table([M, N], |i, j| sum(i, j, &|k| a[i * K + k] > b[k * N + j]));
    check(&defining("sum(k: where(A[i,k] > B[k,j], A[i,k] * B[k,j], 0))"), &[&a, &b], &by_value);
    let by_index = table([M, N], |i, j| sum(i, j, &|k| (i + j + k) % 3 != 0));
    check(&defining("sum(k: where((i+j+k)%3 != 0, A[i,k] * B[k,j], 0))"), &[&a, &b], &by_index);
}

#[test]
fn an_updated_array_that_a_later_result_reads_by_a_window() {
    let text = "kernel case(X: f32[M,N], U: inout f32[M,N]) -> Y: f32[M,N] {
        U[i,j] = 0.5 * U[i,j] - tanh(X[i,j])
        Y[i,j] = U[i,j] + (U[i,j-1] else 0)
    }";
    let bindings = Bindings::of([("M", 2), ("N", 2000)]);
    let dnf = Kernel::parse("case", text).unwrap().dnf(&bindings).unwrap();
    let call = Call::generate(dnf, 1);
    realizations(&call).iter().for_each(|onf| interpreted(&call, onf).unwrap());
}

#[test]
fn runs_of_runs_of_a_lone_updated_result() {
    let text = "kernel case(x: f16[N], s: inout f16[]) {\n s[] += sum(i: x[i])\n}";
    let mut dnf = Kernel::parse("case", text).unwrap().dnf(&Bindings::of([("N", 7)])).unwrap();
    let runs = [2, 4].map(|steps| Run { axis: 0, steps, origin: 0 });
    dnf.stages[0].fold.as_mut().unwrap().order.runs = runs.into();
    let call = Call::generate(dnf, 1);
    realizations(&call).iter().for_each(|onf| interpreted(&call, onf).unwrap());
}

#[test]
fn subtraction_in_place_of_addition() {
    let [a, b, c] = operands();
    let reference =
        table([M, N], |i, j| c[i * N + j] - dot(0..K, |k| (a[i * K + k], b[k * N + j])));
    check(&updating("C[i,j] = C[i,j] - sum(k: A[i,k] * B[k,j])"), &[&a, &b, &c], &reference);
}

#[test]
#[allow(unsafe_code, reason = "only foreign callers can pass arrays that overlap")]
fn output_that_aliases_an_input() {
    // In the text, the right side sees the old values.
    let (a, b, c) = (random(M * K, 1), random(K * N, 2), random(M * N, 3));
    let reference = table([M, N], |i, j| dot(0..N, |k| (c[i * N + k], b[k % K * N + j])));
    check(&updating("C[i,j] = sum(k < N: C[i,k] * B[k % K, j])"), &[&a, &b, &c], &reference);

    // A launch refuses it, before anything is stored.
    let (mut a, b) = (random(N * N, 1), random(N * N, 2));
    let kernel = loaded(&call(&defining("sum(k: A[i,k] * B[k,j])"), [N; 3], &[&a, &b]));
    let (address, bytes) = (a.as_mut_ptr().cast(), size_of_val(&a[..]));
    // SAFETY: `a` is valid for reads and writes, and is not used until the launch has returned.
    let [input, output] =
        [false, true].map(|writes| unsafe { Arg::from_raw(address, bytes, writes) });
    let refused = kernel.launch(&mut [input, Arg::read(&b), output], &[]);
    assert!(refused.unwrap_err().to_string().contains("overlaps A"));
    assert_eq!(a, random(N * N, 1));
}
