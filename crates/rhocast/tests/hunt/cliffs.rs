//! Ordinary spellings whose text states far more work, or more memory, than their results need.

use crate::{excess, predicted};

const SCORES: &str =
    "kernel k(A: f32[N,64], B: f32[N,64]) -> y: f32[N] {\nlet S[i,j] = sum(d: A[i,d] * B[j,d])\n";

#[test]
fn only_the_elements_that_are_read_are_counted_and_computed() {
    let diagonal = predicted(&format!("{SCORES}y[i] = S[i,i] }}"), &[("N", 50_000)]);
    let rows = "kernel k(A: f32[100000,512], B: f32[512,512]) -> y: f32[100,512] {
      let S[i,j] = sum(d: A[i,d] * B[d,j])
      y[i,j] = S[1000*i,j]
    }";
    for (prediction, terms) in [(diagonal, 50_000 * 64), (predicted(rows, &[]), 100 * 512 * 512)] {
        assert_eq!(prediction.flops, 2 * terms);
        assert!(excess(&prediction) < 3.0, "{prediction:?}");
    }
}

#[test]
fn a_step_of_decoding_costs_what_the_tokens_so_far_do() {
    let text = include_str!("../../../../examples/decode_step.moa");
    let [short, long] = [128, 81_920].map(|room| predicted(text, &[("T", room), ("past", 100)]));
    // Only the joins of partial sums differ.
    assert!(long.flops < short.flops + short.flops / 100, "{} and {}", short.flops, long.flops);
    assert!(long.time_s < 2.0 * short.time_s, "{} and {}", short.time_s, long.time_s);
}

#[test]
fn a_guard_costs_what_the_same_range_does() {
    let filter = "kernel k(x: f32[N], w: f32[101]) -> y: f32[N+100] { y[i] = ";
    let window = "kernel k(x: f32[N]) -> y: f32[N] { y[i] = ";
    for (head, guarded, ranged) in [
        (filter, "sum(k: x[k] * (w[i-k] else 0))", "sum(k: w[k] * (x[i-k] else 0))"),
        (
            window,
            "sum(j: where(j <= i, where(j > i-16, x[j], 0), 0))",
            "sum(j in max(i-15,0)..=i: x[j])",
        ),
        (
            window,
            "max(j: where(abs(i - j) < 9, x[j], -inf))",
            "max(j in max(i-8,0)..min(i+9,N): x[j])",
        ),
    ] {
        for size in [50_000, 500_000] {
            let [guarded_s, ranged_s] = [guarded, ranged]
                .map(|fold| predicted(&format!("{head}{fold} }}"), &[("N", size)]).time_s);
            assert!(guarded_s < 2.0 * ranged_s, "{guarded}: {guarded_s} and {ranged_s}");
        }
    }
}

#[test]
fn a_temporary_that_is_reduced_both_ways_is_never_stored_whole() {
    for result in ["log(sum(j: exp(S[i,j]))) - S[i,i]", "sum(j: exp(S[i,j])) + sum(j: exp(S[j,i]))"]
    {
        let prediction = predicted(&format!("{SCORES}y[i] = {result} }}"), &[("N", 50_000)]);
        let inputs = 2 * 50_000 * 64 * 4;
        assert!(prediction.memory_bytes < 3 * inputs, "{result}: {}", prediction.memory_bytes);
    }
}

#[test]
fn a_matrix_that_two_folds_read_is_streamed_once() {
    let text =
        "kernel k(A: f64[5500,5500], u: f64[5500], v: f64[5500]) -> x: f64[5500], y: f64[5500] {
      x[i] = sum(j: A[i,j] * u[j])
      y[j] = sum(i: v[i] * A[i,j])
    }";
    let from_memory = predicted(text, &[]).traffic_bytes[2];
    assert!(from_memory < 1.2 * 8.0 * 5500.0 * 5500.0, "{from_memory}");
}

#[test]
fn joined_and_rotated_arrays_cost_nothing_inside() {
    let text = "kernel k(A: f32[2000,1500], B: f32[1500,2000]) -> r: f32[1500] {
      let T = cat(rotate(5, A), take(8, transpose(B)))
      r = reduce(+, T * T)
    }";
    assert!(excess(&predicted(text, &[])) < 2.0);
}

#[test]
fn a_kernel_that_is_far_off_is_told_which_stage_and_why() {
    let text =
        "kernel k(A: f32[4000,4000], p: i32[4000]) -> y: f32[4000,4000] { y[i,j] = A[p[j],p[i]] }";
    let prediction = predicted(text, &[]);
    let [advice] = &prediction.advice[..] else { panic!("{:?}", prediction.advice) };
    assert_eq!(advice.stage, "y");
    assert!(
        advice.message.contains("elements of A are loaded one at a time"),
        "{}",
        advice.message
    );
    assert_eq!(predicted("matmul", &[]).advice, []);
}

#[test]
fn the_lower_bound_counts_a_squared_term_once_and_lets_adders_work_beside_fmas() {
    let least = |term: &str| {
        let head = "kernel k(A: f32[500,64], B: f32[500,64]) -> S: f32[500,500]";
        let prediction = predicted(&format!("{head} {{ S[i,j] = sum(d: {term}) }}"), &[]);
        assert!(prediction.time_s >= prediction.least_s.unwrap(), "{term}: {prediction:?}");
        prediction.least_s.unwrap()
    };
    assert_eq!(least("(A[i,d] - B[j,d]) * (A[i,d] - B[j,d])"), least("A[i,d] * B[j,d]"));
}

#[test]
fn the_lower_bound_has_no_step_where_the_arrays_outgrow_a_cache() {
    let least = |mib: i64| {
        let text = "kernel k(x: f32[N]) -> y: f32[] { y = sum(i: x[i]) }";
        predicted(text, &[("N", mib << 18)]).least_s.unwrap()
    };
    assert!(least(34) < 1.15 * least(31) && least(3400) > 100.0 * least(34));
}
