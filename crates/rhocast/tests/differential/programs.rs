//! Whole programs: those of `programs.moa` and of `examples/` at generated sizes, and generated ones with
//! every type. Some of their subscripts are out of range, and must then fail alike everywhere.

use std::collections::BTreeMap;

use fastrand::Rng;
use rhocast_algebra::DType;
use rhocast_codegen::Isa;
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::Cache;
use rhocast_onf::{SCRATCH_ALIGN, Stmt};
use rhocast_testkit::shapes;

use crate::call::Call;
use crate::case::{Case, for_each, is_usual_run};
use crate::program_writer::{generated, texts, written};
use crate::writer::Source;
use crate::{SANITIZERS, compiled, fields, interpreted, machine_code};

fn in_the_interpreter(case: &Case) -> Result<(), String> {
    let call = case.call();
    interpreted(&call, &case.onf(&call.dnf)?)
}

#[test]
fn written_programs_are_interpreted_to_the_bits_of_the_dnf() {
    let (mut rules, mut failures) = (BTreeMap::<&str, usize>::new(), 0);
    for_each(written, 2_000_000, 1000, |case| {
        let call = case.call();
        let derivation =
            derive(&call.dnf, &case.shape, &case.options).map_err(|error| error.to_string())?;
        derivation.reasons.iter().for_each(|reason| *rules.entry(reason.rule).or_default() += 1);
        failures += usize::from(call.failure.is_some());
        interpreted(&call, &derivation.onf)
    });
    let wanted = [
        "scan",
        "ragged rows",
        "old values",
        "double buffering",
        "skewed rows",
        "joined loops",
        "contraction",
        "staging",
    ];
    assert_reached(&rules, &wanted);
    assert!(!is_usual_run() || failures >= 20, "{failures} failures");
}

fn assert_reached(rules: &BTreeMap<&str, usize>, wanted: &[&str]) {
    let is_reached = |rule| rules.get(rule).is_some_and(|count| *count >= 5);
    assert!(!is_usual_run() || wanted.iter().all(is_reached), "{rules:?}");
}

/// A stencil or a factorization that outgrows caches of 1 and 16 KiB.
fn large(rng: &mut Rng, _: i64) -> Source {
    let names = [
        "jacobi",
        "fdtd",
        "wave",
        "two_grids",
        "two_fields",
        "rod",
        "lu",
        "cholesky",
        "right_looking",
        "two_factors",
        "many_sides",
    ];
    let name = rng.choice(names).unwrap();
    let text = texts().into_iter().find(|text| text.contains(&format!("kernel {name}("))).unwrap();
    let mut source = fields::sized(&text, rng, 1000);
    for (size, value) in &mut source.sizes {
        *value = match &**size {
            "T" | "STEPS" => rng.i64(7..20),
            "K" => rng.i64(1..4),
            _ if name == "rod" => rng.i64(5000..6000),
            _ => rng.i64(48..90),
        };
    }
    source
}

#[test]
fn blocked_steps_give_the_bits_of_the_dnf() {
    let mut rules = BTreeMap::<&str, usize>::new();
    for_each(large, 3_000_000, 60, |case| {
        let (mut case, call) = (case.clone(), case.call());
        let cache = |size| Cache { size, ways: 4, line: 64, shared_by: 1 };
        case.shape.caches = vec![cache(1 << 10), cache(1 << 14), cache(1 << 17)];
        let derivation =
            derive(&call.dnf, &case.shape, &case.options).map_err(|error| error.to_string())?;
        derivation.reasons.iter().for_each(|reason| *rules.entry(reason.rule).or_default() += 1);
        interpreted(&call, &derivation.onf)?;
        Isa::of_host().map_or(Ok(()), |_| machine_code::run(&derivation.onf, &call))
    });
    assert_reached(&rules, &["temporal blocking", "delayed updates", "delayed rows"]);
}

#[test]
fn the_code_does_not_grow_with_the_steps() {
    let shape = shapes::generate(&mut Rng::with_seed(1));
    for (name, steps) in [
        ("jacobi", "STEPS"),
        ("fdtd", "STEPS"),
        ("gauss_seidel", "STEPS"),
        ("mandelbrot", "MOST"),
        ("conjugate_gradients", "MOST"),
        ("decoder", "L"),
        ("cumsum", "N"),
    ] {
        let statements = |count: i64| {
            let dnf =
                rhocast_testkit::dnf(&format!("programs/{name}"), DType::F32, &[(steps, count)]);
            let (onf, mut statements) = (
                derive(&dnf, &shape, &Options { threads: 2, realization: Realization::Derived })
                    .unwrap()
                    .onf,
                0,
            );
            onf.phases.iter().for_each(|phase| Stmt::visit(&phase.body, &mut |_| statements += 1));
            statements
        };
        assert_eq!(statements(1 << 12), statements(1 << 24), "{name}");
    }
}

#[test]
fn an_append_touches_only_its_row() {
    let text = texts().into_iter().find(|text| text.starts_with("kernel append(")).unwrap();
    let dnf = rhocast_testkit::dnf(&text, DType::F16, &[("G", 3), ("T", 1 << 30), ("D", 16)]);
    let options = Options { threads: 1, realization: Realization::Scalar { order: Vec::new() } };
    for options in [Options { realization: Realization::Derived, ..options.clone() }, options] {
        let onf = derive(&dnf, &shapes::generate(&mut Rng::with_seed(1)), &options).unwrap().onf;
        assert!(onf.scratch().total <= SCRATCH_ALIGN);
        Stmt::visit(&onf.phases[0].body, &mut |it| {
            if let Stmt::For { var, .. } = it {
                assert!(onf.vars.extent(*var) <= 3 * 16, "{onf}");
            }
        });
    }
}

#[test]
fn wide_integers_go_past_the_caches_on_every_instruction_set() {
    let dnf =
        rhocast_testkit::dnf("kernel f(x: f32[1]) -> y: i64[5002] { y[i] = 64 }", DType::F32, &[]);
    let (mut shape, call) = (shapes::generate(&mut Rng::with_seed(1)), Call::generate(dnf, 1));
    (shape.vector_bytes, shape.registers, shape.caches) = (
        64,
        32,
        [1 << 10, 1 << 12, 1 << 14]
            .map(|size| Cache { size, ways: 2, line: 64, shared_by: 1 })
            .into(),
    );
    let onf = derive(&call.dnf, &shape, &Options { threads: 1, realization: Realization::Derived })
        .unwrap()
        .onf;
    assert!(onf.to_string().contains("past the caches"), "{onf}");
    machine_code::interpret(&onf, &call, 0).unwrap();
}

#[test]
fn generated_programs_are_interpreted_to_the_bits_of_the_dnf() {
    for_each(generated, 2_100_000, 400, in_the_interpreter);
}

#[test]
fn programs_run_to_the_bits_of_the_dnf_between_guard_pages() {
    machine_code::run_each(written, 2_200_000, 400);
    machine_code::run_each(generated, 2_300_000, 200);
}

#[test]
fn the_machine_code_of_programs_is_interpreted_to_the_bits_of_the_dnf() {
    machine_code::interpret_each(written, 2_400_000, 100);
    machine_code::interpret_each(generated, 2_500_000, 100);
}

#[test]
fn programs_are_compiled_to_the_bits_of_the_dnf() {
    compiled(written, 2_600_000, 25, "gcc", &[]);
    compiled(generated, 2_700_000, 8, "clang", &[]);
}

#[test]
fn programs_are_clean_under_the_sanitizers() {
    compiled(written, 2_800_000, 10, "gcc", SANITIZERS);
    compiled(generated, 2_900_000, 4, "gcc", SANITIZERS);
}
