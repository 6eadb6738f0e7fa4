//! Computing only what is needed changes no result: narrowed ranges, dropped elements, one pass for two
//! folds, recomputation and symmetry.

#[path = "../hunt/styles.rs"]
mod styles;

use std::collections::BTreeMap;

use fastrand::Rng;
use rhocast_algebra::{Bindings, Kernel};
use rhocast_derive::derive;

use crate::call::Call;
use crate::case::{Case, Kernels, for_each, is_usual_run};
use crate::writer::Source;
use crate::{SANITIZERS, compiled, interpreted, kernels};

pub fn drafts(rng: &mut Rng, _: i64) -> Source {
    Source { text: styles::Draft::kernel(rng.u64(..), true).0, sizes: Vec::new() }
}

/// Most sizes are long enough for chunks of rows, or for mirroring.
pub fn passes(rng: &mut Rng, _: i64) -> Source {
    let texts: Vec<&str> = include_str!("passes.moa").split("\n\n").skip(1).collect();
    let text = rng.choice(texts).unwrap().to_string();
    let draw = |(name, _): &(String, _)| {
        let range = match name.as_str() {
            "M" => 200..900,
            "N" => 1..80,
            "S" => 60..70,
            "K" => 125..135,
            _ => 1..12,
        };
        (name.clone(), rng.i64(range))
    };
    let sizes =
        Kernel::parse("passes", &text).unwrap().signature().sizes.iter().map(draw).collect();
    Source { text, sizes }
}

/// Whether the kernel has changed. In f64 and on finite inputs, its results must be the same but for rounding.
fn is_pruned(case: &Case) -> Result<bool, String> {
    let text = ["bf16", "f16", "f32"]
        .iter()
        .fold(case.source.text.clone(), |text, dtype| text.replace(dtype, "f64"));
    let bindings = Bindings { values: case.source.sizes.clone(), ..Bindings::default() };
    let kernel = Kernel::parse("generated", &text).unwrap();
    let [written, pruned] =
        [kernel.bind_as_written(&bindings), kernel.bind(&bindings)].map(|it| it.unwrap().dnf);
    if written.to_string() == pruned.to_string() {
        return Ok(false);
    }
    let written = Call::tame(written, case.seed);
    let pruned = Call::new(pruned, written.inputs.clone(), written.integers.clone());
    for ((array, all), needed) in
        written.arrays().iter().zip(&written.expected).zip(&pruned.expected)
    {
        let scale = all.iter().filter(|x| x.is_finite()).fold(1.0, |most, x| x.abs().max(most));
        // A masked infinity gives NaN only where its term is computed.
        let differs =
            |(a, b): &(&f64, &f64)| !(a.is_nan() || a == b || (*a - *b).abs() <= 1e-6 * scale);
        if let Some((a, b)) = all.iter().zip(needed).find(differs) {
            return Err(format!("{} has {b}, not {a}, in\n{}", array.name, pruned.dnf));
        }
    }
    Ok(true)
}

#[test]
fn pruning_keeps_every_result() {
    for (kernels, least) in [(drafts as Kernels, 60), (kernels::generate, 3)] {
        let mut changed = 0;
        for_each(kernels, 3_000_000, 300, |case| {
            is_pruned(case).map(|is| changed += usize::from(is))
        });
        assert!(changed >= least || !is_usual_run(), "only {changed} kernels are pruned");
    }
}

#[test]
fn kernels_in_many_styles_are_interpreted_to_the_bits_of_the_dnf() {
    for_each(drafts, 3_100_000, 400, |case| {
        let call = case.call();
        interpreted(&call, &case.onf(&call.dnf)?)
    });
}

#[test]
fn arrays_that_are_read_two_ways_give_the_bits_of_the_dnf() {
    let mut uses = BTreeMap::from(["one pass", "recompute", "symmetry"].map(|rule| (rule, 0)));
    for_each(passes, 3_200_000, 180, |case| {
        let call = case.call();
        let Ok(derivation) = derive(&call.dnf, &case.shape, &case.options) else {
            return Err("it is refused".into());
        };
        for reason in &derivation.reasons {
            uses.entry(reason.rule).and_modify(|count| *count += 1);
        }
        interpreted(&call, &derivation.onf)
    });
    assert!(uses.values().all(|count| *count >= 5) || !is_usual_run(), "{uses:?}");
}

#[test]
fn what_is_left_out_is_clean_under_the_sanitizers() {
    compiled(drafts, 3_300_000, 10, "gcc", SANITIZERS);
    compiled(passes, 3_400_000, 10, "gcc", SANITIZERS);
}
