//! A suggested spelling can be pasted in. It gives the same results but for rounding, and is much faster.

use rhocast_algebra::eval::evaluate;
use rhocast_algebra::{Bindings, Kernel};

use crate::predicted;

/// The arguments and results, the statements that stay, and the one that is replaced.
const COSTLY: &[[&str; 3]] = &[
    [
        "(A: f64[40,41], B: f64[41,42], C: f64[42,43]) -> D: f64[40,43]",
        "",
        "D[i,l] = sum(j, k: A[i,j] * B[j,k] * C[k,l])",
    ],
    ["(A: f64[100,110], B: f64[110,120]) -> y: f64[]", "", "y = sum(i, j, k: A[i,k] * B[k,j])"],
    [
        "(A: f64[100,110], B: f64[110,120], x: f64[120]) -> y: f64[100]",
        "let C[i,j] = sum(k: A[i,k] * B[k,j])",
        "y[i] = sum(j: C[i,j] * x[j])",
    ],
    ["(x: f64[1500]) -> y: f64[1500]", "", "y[i] = sum(j <= i: x[j])"],
    ["(x: f64[1500]) -> y: f64[1500]", "", "y[i] = sum(j < i: x[j] * x[j]) / 2"],
    ["(x: f64[8,500]) -> y: f64[8,500]", "", "y[b,i] = max(j in i..500: x[b,j])"],
];

fn results(text: &str) -> Vec<f64> {
    let dnf = Kernel::parse("spelled", text).unwrap().dnf(&Bindings::default()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let given = dnf.arrays.iter().filter(|array| array.role == rhocast_algebra::dnf::Role::Input);
    let inputs: Vec<Vec<f64>> =
        given.map(|array| (0..array.elements()).map(|_| rng.f64()).collect()).collect();
    evaluate(&dnf, &inputs, &[]).pop().unwrap()
}

#[test]
fn a_cheaper_spelling_gives_the_same_results_sooner() {
    for [signature, kept, costly] in COSTLY {
        let kernel = |last: &str| format!("kernel k{signature} {{\n{kept}\n{last}\n}}");
        let before = predicted(&kernel(costly), &[]);
        let advice = before.advice.first().unwrap_or_else(|| panic!("no advice for {costly}"));
        let respelled = kernel(&advice.spelling.join("\n"));
        let after = predicted(&respelled, &[]);
        assert!(after.time_s < before.time_s / 2.0, "{respelled}");
        assert!(after.advice.iter().all(|advice| advice.spelling.is_empty()), "{respelled}");
        let is_close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-9 * a.abs();
        assert!(
            results(&kernel(costly)).into_iter().zip(results(&respelled)).all(is_close),
            "{respelled}"
        );
    }
}
