//! The kernels in `examples/`. A new file there is tested without a change here.

use std::fs;
use std::path::Path;

use rhocast_testkit::{EXAMPLES, examples};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// Sizes above this shrink to just above it: more than a vector, and no multiple of one.
const SMALL: u64 = 32;

fn names() -> Vec<String> {
    examples().into_iter().map(|name| name + ".moa").collect()
}

/// `NAME=VALUE` for each entry of a JSON object, with its value changed.
fn assignments(values: &Value, change: impl Fn(u64, u64) -> u64) -> String {
    let entries = values.as_object().unwrap().iter().zip(0..);
    let word = |((name, value), at): ((&String, &Value), u64)| {
        format!(" {name}={}", change(value.as_u64().unwrap(), at))
    };
    entries.map(word).collect()
}

#[test]
fn every_example_verifies_at_small_sizes() {
    let sandbox = Sandbox::new();
    for name in names() {
        sandbox.write(&name, fs::read(Path::new(EXAMPLES).join(&name)).unwrap());
        let defaults = sandbox.json(&format!("predict {name}"));
        let sizes =
            assignments(
                &defaults["sizes"],
                |size, at| {
                    if size <= SMALL { size } else { SMALL + 1 + 2 * at }
                },
            );
        let greatest = sandbox.json(&format!("predict {name}{sizes}"));
        let integers = assignments(&greatest["integers"], |greatest, _| greatest / 2);

        let line = format!("run {name}{sizes}{integers} --out results.safetensors");
        let json = sandbox.json(&line);
        assert_eq!(json["verified"]["ok"], true, "{line}");
        assert!(!json["warnings"].to_string().contains("any value"), "{line}: {json}");
        let file = sandbox.read("results.safetensors");
        for (result, view) in safetensors::SafeTensors::deserialize(&file).unwrap().iter() {
            assert!(is_finite(view.dtype(), view.data()), "{line}: {result} is not finite");
        }
    }
}

#[test]
fn a_program_whose_updates_are_all_empty_verifies() {
    let json = Sandbox::new().json(&format!("run {EXAMPLES}/programs/jacobi.moa N=2"));
    assert_eq!(json["verified"]["ok"], true);
}

fn is_finite(dtype: safetensors::Dtype, data: &[u8]) -> bool {
    match dtype {
        safetensors::Dtype::F32 => {
            data.as_chunks().0.iter().all(|x| f32::from_le_bytes(*x).is_finite())
        }
        safetensors::Dtype::F64 => {
            data.as_chunks().0.iter().all(|x| f64::from_le_bytes(*x).is_finite())
        }
        other => panic!("no example has had a result in {other:?} so far"),
    }
}

#[test]
fn the_table_lists_every_example() {
    let table = fs::read_to_string(Path::new(EXAMPLES).join("README.md")).unwrap();
    let all = [examples(), rhocast_testkit::programs()].concat();
    for name in &all {
        assert!(table.contains(&format!("]({name}.moa)")), "{name}");
    }
    assert_eq!(table.matches(".moa)").count(), all.len());
}
