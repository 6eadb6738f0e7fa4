//! The built-in kernels, and the examples and limits in the language reference.

use rhocast_algebra::eval::evaluate;
use rhocast_algebra::{BUILTINS, Bindings, builtin, limits};

use crate::{compile, counting_inputs};

const REFERENCE: &str = include_str!("../../../../docs/language.md");

#[test]
fn every_example_compiles() {
    let examples: Vec<&str> =
        REFERENCE.split("```moa").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        compile(example, &Bindings::default()).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn the_stated_limits_are_the_real_ones() {
    let table = REFERENCE.split("## Limits").nth(1).unwrap();
    let last_cells = table.lines().filter_map(|row| row.rsplit('|').nth(1));
    let stated: Vec<usize> =
        last_cells.filter_map(|n| n.trim().replace(',', "").parse().ok()).collect();
    use limits::*;
    let real = [SOURCE_BYTES, STATEMENTS, PARAMETERS, NAME_LENGTH, NESTING, CHAIN, NODES];
    assert_eq!(stated, [&real[..], &[RANK, INDEX_ATOMS, LOOPS, CALLS]].concat());
}

#[test]
fn builtins_are_listed_and_run_at_any_sizes() {
    for (name, text) in BUILTINS {
        assert!(REFERENCE.contains(&format!("`{name}`")), "{name}");
        assert_eq!(compile(text, &Bindings::default()).unwrap().name, *name);
        let kernel = builtin(name).unwrap();
        // A stencil needs its borders.
        for length in (0..4).filter(|length| *name != "stencil" || *length >= 2) {
            let sizes = kernel.signature().sizes.iter().map(|(size, _)| (size.as_str(), length));
            let dnf = compile(text, &Bindings::of(sizes)).unwrap_or_else(|error| panic!("{error}"));
            let arrays = evaluate(&dnf, &counting_inputs(&dnf), &[]);
            assert!(arrays.concat().iter().all(|x| x.is_finite()), "{name} at {length}");
        }
    }
}
