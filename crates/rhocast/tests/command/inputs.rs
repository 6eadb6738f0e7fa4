//! Inputs that are missing, or that a cast would ruin.

use rhocast_ensemble::format::plan::Plan;

use crate::sandbox::{Sandbox, npy, npy32};

const SUM: &str = "kernel k(a: f32[N], b: f32[N], c: inout f32[N]) {\n  c[i] += a[i] + b[i]\n}";

#[test]
fn nothing_is_written_from_some_of_the_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", SUM);
    sandbox.write("x.npy", npy32("(2,)", &[1., 2.]));
    for writer in ["run k.moa --out c.npy", "split k.moa --on local -o plan.json"] {
        sandbox.fails(&format!("{writer} --in b=x.npy"), 2, &["no file gives a and c"]);
        sandbox.fails(&format!("{writer} --in x.npy --in x.npy"), 2, &["no file gives c,"]);
    }
    sandbox.text("run k.moa --in x.npy");
    sandbox.text("split k.moa --on local --in x.npy");
    assert_eq!(sandbox.listing(), ["k.moa", "x.npy"]);
}

#[test]
fn a_plan_that_was_saved_with_some_generated_inputs_still_merges() {
    let sandbox = Sandbox::new();
    sandbox.write("ones.npy", npy32("(64,)", &[1.; 64]));
    sandbox.text("split i,i->i i=64 --on local -o plan.json");
    sandbox.text("split i,i->i --in ones.npy --in ones.npy --on local -o files.json");
    let read = |name| Plan::read(str::from_utf8(&sandbox.read(name)).unwrap()).unwrap();
    let (mut plan, files) = (read("plan.json"), read("files.json"));
    plan.problem.inputs[1].file.clone_from(&files.problem.inputs[1].file);
    plan.shares[0].slices.insert("B".into(), files.shares[0].slices["B"].clone());
    sandbox.write("plan.json", plan.to_json());
    sandbox.text("pack plan.json -o parcel");
    sandbox.text("work parcel/plan.json");
    sandbox.text("merge parcel/plan.json --out product.npy");
    sandbox.text("run i->i i=64 --out generated.npy");
    assert_eq!(sandbox.read("product.npy"), sandbox.read("generated.npy"));
}

#[test]
fn split_needs_each_run_time_integer() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[N], n: 0..=N) -> s: f32[] {\n s = sum(i < n: x[i])\n}");
    for command in ["run", "split --on local", "split --on local -o plan.json"] {
        sandbox.fails(&format!("{command} k.moa N=8"), 2, &["`n` has no value", "n=0 to n=8"]);
    }
    assert_eq!(sandbox.json("split k.moa N=8 n=3 --on local")["sizes"]["n"], 3);
}

#[test]
fn a_cast_never_makes_a_finite_value_infinite() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(X: f16[M,N]) -> Y: f16[M,N] {\n  Y[i,j] = X[i,j]\n}");
    let with = |value: f32| {
        let mut values = vec![1f32; 400 * 3];
        values[399 * 3 + 1] = value;
        npy32("(400, 3)", &values)
    };
    // The first rounds to the largest f16.
    for (value, bits) in [(65519., 0x7bff), (f32::NEG_INFINITY, 0xfc00u16)] {
        sandbox.write("x.npy", with(value));
        sandbox.text("run k.moa --in x.npy --cast --out y.npy");
        assert_eq!(sandbox.read("y.npy")[128 + 2 * (399 * 3 + 1)..][..2], bits.to_ne_bytes());
    }
    sandbox.text("split k.moa --in x.npy --cast --on local:2 --threads 1 --axis i -o plan.json");
    sandbox.write("x.npy", with(-65520.));
    for line in [
        "run k.moa --in x.npy --cast --out z.npy",
        "compare k.moa --in x.npy --cast --b=--threads=1",
        "split k.moa --in x.npy --cast --on local -o other.json",
        "work plan.json --share 1",
        "pack plan.json -o parcel",
    ] {
        sandbox.fails(line, 2, &["x.npy: X[399, 1] is -65520.0, which f16 would make infinite"]);
    }
    assert!(!sandbox.path("z.npy").exists() && !sandbox.path("other.json").exists());

    let by_columns = [0., 0., 1e300, 0., 0., 0f64].map(f64::to_be_bytes);
    sandbox.write("wide.npy", npy(1, ">f8", true, "(2, 3)", by_columns.as_flattened()));
    for command in ["run", "split --on local -o other.json"] {
        let line = format!("{command} k.moa --dtype f32 --in wide.npy --cast");
        sandbox.fails(&line, 2, &["wide.npy: X[0, 1] is 1e300, which f32"]);
    }
    sandbox.write("x.npy", with(f32::MAX));
    sandbox.fails("run k.moa --dtype bf16 --in x.npy --cast", 2, &["3.4028235e38, which bf16"]);
}
