//! What the oldest Triton that a module takes does otherwise than the newest.

use rhocast_algebra::DType::{self, F32, F64};
use rhocast_derive::TileScale;
use rhocast_emit::grid::Dialect::Cuda;
use rhocast_testkit::dnf;

use super::{Module, OLDEST, USUAL, drive, interpret_in};
use crate::call::Call;
use crate::case::small_gpu;

fn module(text: &str, dtype: DType) -> Module {
    let text = text.replace('T', dtype.name());
    Module::new(&text, &dnf(&text, dtype, &[]), &small_gpu(Cuda), false, TileScale::Derived)
}

#[test]
fn zeros_keep_their_signs_and_an_fma_rounds_once() {
    let signs = "kernel k(x: T[4]) -> y: T[4], z: T[4], s: T[4] {
        y[i] = -x[i]
        z[i] = where(x[i] < 1, -0.0, x[i])
        s[i] = -0.0
    }";
    let sums = "kernel k(a: T[5,300], x: T[300], n: 0..=300) -> y: T[5], z: T[5] {
        y[i] = sum(j < n: a[i,j] * x[j])
        z[i] = exp(a[i,0])
    }";
    let runs = |dtype| {
        let signs = module(signs, dtype);
        let call = Call::new(signs.dnf.clone(), vec![vec![0.0, -0.0, 2.0, -3.0]], Vec::new());
        assert!(call.expected[1..].iter().all(|result| result[0].is_sign_negative()));
        let sums = module(sums, dtype);
        let inputs = Call::tame(sums.dnf.clone(), 1).inputs;
        let long = Call::new(sums.dnf.clone(), inputs, vec![299]);
        [(signs, call), (sums, long)]
    };
    for triton in [&OLDEST, &USUAL] {
        interpret_in(triton, [F32, F64].into_iter().flat_map(runs).collect());
    }
}

#[test]
fn the_compiled_code_has_those_signs_and_that_fma_too() {
    // Each has the ways in which PTX may spell what it needs.
    let cases = [
        ("y[i] = -x[i]", "xor.b32 neg.f32"),
        ("y[i] = where(x[i] < 1, -0.0, x[i])", "0f80000000 -2147483648"),
        ("y[i] = sum(j: x[i] * x[j])", "fma.rn.f32"),
    ];
    let modules = cases
        .map(|(body, _)| module(&format!("kernel k(x: T[64]) -> y: T[64] {{\n{body}\n}}"), F32));
    let inputs: Vec<_> = modules.iter().map(|module| (module, Vec::new())).collect();
    for triton in [&OLDEST, &USUAL] {
        drive(triton, "sm_80", &inputs, |at, listing| {
            let listing = String::from_utf8(listing?).unwrap();
            let is_right = cases[at].1.split(' ').any(|word| listing.contains(word));
            if is_right { Ok(()) } else { Err(listing) }
        });
    }
}
