//! Tiles whose rows come from distant parts of a streamed operand.

use fastrand::Rng;
use rhocast_derive::derive;

use crate::case::{for_each, is_usual_run};

use crate::writer::Source;
use crate::{interpreted, machine_code};

const KERNELS: [&str; 5] = [
    "kernel plain(W: f32[M,K], x: f32[K]) -> y: f32[M] { y[i] = sum(k: W[i,k] * x[k]) }",
    "kernel added(W: f64[M,K], x: f64[K], y: inout f64[M]) { y[i] += i * max(k: W[i,k] - x[k]) }",
    "kernel gated(W: bf16[M,K], x: bf16[K], g: bf16[M]) -> y: bf16[M] {
       y[i] = tanh(g[i]) * sum(k: W[i,k] * x[k])
     }",
    "kernel pair(W: f32[3,M,K], X: f32[2,K]) -> Y: f32[2,M,3] {
       Y[b,i,h] = exp(sum(k: W[h,i,k] * X[b,k]) / K)
     }",
    "kernel shifted(W: f32[M,K], x: f32[K], g: f32[M]) -> y: f32[M] {
       y[i] = sum(k: W[i,k] * x[k]) + (g[i-2] else 0)
     }",
];

fn streams(rng: &mut Rng, _: i64) -> Source {
    let sizes = vec![("M".into(), rng.i64(5..70)), ("K".into(), rng.i64(130..300))];
    Source { text: KERNELS[rng.usize(..KERNELS.len())].into(), sizes }
}

#[test]
fn spaced_rows_give_the_bits_of_the_dnf() {
    let mut uses = 0;
    for_each(streams, 3_500_000, 150, |case| {
        let call = case.call();
        let derivation =
            derive(&call.dnf, &case.shape, &case.options).map_err(|it| it.to_string())?;
        uses += usize::from(derivation.reasons.iter().any(|reason| reason.rule == "spaced rows"));
        interpreted(&call, &derivation.onf)
    });
    assert!(uses >= 15 || !is_usual_run(), "{uses}");
}

#[test]
fn spaced_rows_run_to_the_bits_of_the_dnf() {
    machine_code::run_each(streams, 3_600_000, 60);
}
