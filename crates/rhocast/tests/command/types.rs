//! Integers, booleans, complex numbers, f8 and i4 in files, and subscripts that are data.

use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::ensemble::TWO;
use crate::files::safetensors;
use crate::sandbox::{Sandbox, npy, npy32};

pub const GATHER: &str = "kernel embed(E: f32[V,D], ids: i32[T]) -> Y: f32[T,D] {
  Y[t,d] = E[ids[t], d]
}";
const CSR: &str =
    "kernel csr(start: i32[M+1], column: i32[Z], value: f32[Z], x: f32[N]) -> y: f32[M] {
  y[i] = sum(p in start[i]..start[i+1]: value[p] * x[column[p]])
}";
pub const JACOBI: &str = "kernel jacobi(U: inout f64[N,N]) {
  for t < STEPS {
    U[i in 1..N-1, j in 1..N-1] = (U[i-1,j] + U[i+1,j] + U[i,j-1] + U[i,j+1]) / 4
  }
}";
/// Every row is a problem of its own.
const ROWS: &str = "kernel rows(z: c128[M,N], w: i4[M,N], s: f8[M], on: bool[M], n: i64[M]) -> y: c128[M], m: i64[M] {
  m[i] = n[i]
  for t < 3 {
    m[i] = where(on[i], m[i] * 1000003 + t, m[i])
  }
  y[i] = sum(j: z[i,j] * w[i,j]) * s[i] + (m[i] & 7)
}";

fn with(kernel: &str) -> Sandbox {
    let sandbox = crate::split::sandbox();
    sandbox.write("k.moa", kernel);
    sandbox
}

fn copier(from: &str, to: &str) -> Sandbox {
    with(&format!("kernel copy(x: {from}[N]) -> y: {to}[N] {{ y[i] = x[i] }}"))
}

pub fn vector<T: bytemuck::Pod>(descr: &str, values: &[T]) -> Vec<u8> {
    npy(1, descr, false, &format!("({},)", values.len()), bytemuck::cast_slice(values))
}

#[test]
fn each_type_is_written_as_it_was_read() {
    for (name, file) in [
        ("i64", vector("<i8", &[i64::MAX, i64::MIN + 1, (1 << 53) + 1])),
        ("i32", vector("<i4", &[i32::MIN, 7])),
        ("i8", vector("|i1", &[-128i8, 127])),
        ("u8", vector("|u1", &[255u8, 0])),
        ("f8", vector("|u1", &[0x7eu8, 0x81])),
        ("bool", vector("|b1", &[1u8, 0])),
        ("c64", vector("<c8", &[[1f32, -2.]])),
        ("c128", vector("<c16", &[[0.1f64, 0.2], [3., 4.]])),
    ] {
        let sandbox = copier(name, name);
        sandbox.write("x.npy", &file);
        let ran = sandbox.json("run k.moa --in x.npy --out y.npy");
        assert_eq!(
            (&ran["arrays"][1]["dtype"], &ran["verified"]["ok"]),
            (&json!(name), &json!(true))
        );
        assert_eq!(sandbox.read("y.npy"), file, "{name}");
    }
}

#[test]
fn each_half_of_a_complex_number_has_its_own_byte_order() {
    let sandbox = copier("c64", "c128");
    sandbox.write("x.npy", vector(">c8", &[[1f32, -2.].map(f32::to_be_bytes)]));
    sandbox.text("run k.moa --in x.npy --out y.npy");
    assert_eq!(sandbox.read("y.npy"), vector("<c16", &[[1f64, -2.]]));
    sandbox.fails("run k.moa N=1 --out y.safetensors", 2, &["cannot hold c128", ".npy"]);
}

#[test]
fn f8_has_its_name_in_safetensors_and_i4_is_bytes() {
    let sandbox = copier("i4", "f8");
    sandbox.write("x.safetensors", safetensors(&[("x", Dtype::U8, &[1], &[0xe1])]));
    sandbox.text("run k.moa --in x.safetensors --out y.safetensors");
    let file = sandbox.read("y.safetensors");
    let file = SafeTensors::deserialize(&file).unwrap();
    let y = file.tensor("y").unwrap();
    assert_eq!((y.dtype(), y.data()), (Dtype::F8_E4M3, &[0x38, 0xc0][..]));
    sandbox.write("x.npy", vector("|i1", &[1i8, -2]));
    sandbox.fails("run k.moa --in x.npy --cast", 2, &["x.npy", "two to a byte"]);
}

#[test]
fn a_conversion_never_changes_an_integer() {
    let sandbox = copier("i32", "i32");
    sandbox.write("x.npy", vector("<i8", &[-5i64, 6]));
    sandbox.text("run k.moa --in x.npy --out y.npy");
    assert_eq!(sandbox.read("y.npy"), vector("<i4", &[-5, 6]));
    sandbox.write("x.npy", vector("<i8", &[0, 1i64 << 32]));
    sandbox.fails(
        "run k.moa --in x.npy",
        2,
        &["x.npy", "x[1] is 4294967296, which i32 cannot hold"],
    );
    sandbox.write("x.npy", npy32("(2,)", &[1., 2.5]));
    sandbox.fails("run k.moa --in x.npy", 2, &["holds f32, but `x` is i32", "--cast"]);
    sandbox.fails("run k.moa --in x.npy --cast", 2, &["x[1] is 2.5, which i32 cannot hold"]);
    sandbox.write("x.npy", vector("<u2", &[1u16]));
    sandbox.fails("run k.moa --in x.npy", 2, &["another width", "astype('int64')"]);
    sandbox.fails("run dot --dtype i32", 2, &["not an element type for real arrays"]);
    assert_eq!(sandbox.json("run ik,kj i=5 j=6 k=7 --dtype i32")["verified"]["ok"], true);
}

#[test]
fn a_subscript_out_of_range_is_bad_input() {
    let sandbox = with(GATHER);
    sandbox.write("e.npy", npy32("(2, 1)", &[1., 2.]));
    sandbox.write("ids.npy", vector("<i4", &[1, 0, 2]));
    sandbox.fails("run k.moa --in e.npy --in ids.npy --out y.npy", 2, &["ids", "is 2 at t = 2"]);
    assert!(!sandbox.path("y.npy").exists());
}

#[test]
fn generated_inputs_pass_every_check() {
    for (kernel, sizes) in [(GATHER, "V=3 D=5 T=99"), (CSR, "M=40 N=7 Z=333"), (ROWS, "M=33 N=10")]
    {
        let ran = with(kernel).json(&format!("run k.moa {sizes} --seed 5"));
        assert_eq!(ran["verified"]["ok"], true, "{kernel}");
        assert_eq!(ran["verified"]["reference"], "definition");
    }
}

#[test]
fn a_solver_gets_a_matrix_that_it_can_factor() {
    let sandbox = with(include_str!("../../../../examples/programs/cholesky.moa"));
    let ran = sandbox.json("run k.moa N=60 --dtype f32 --out l.npy");
    assert_eq!(ran["verified"]["ok"], true);
    assert!(sandbox.floats("l.npy").iter().all(|element| element.is_finite()));
}

#[test]
fn a_prediction_says_what_it_assumed_and_what_it_read() {
    let sandbox = with(CSR);
    sandbox.write("start.npy", vector("<i8", &[2i64, 5, 9]));
    let guessed = "the bounds in start rise evenly from 0 to 90";
    assert_eq!(sandbox.json("predict k.moa M=2 N=7 Z=90")["predicted"]["assumed"][0], guessed);
    for command in ["predict", "explain", "run"] {
        let text = sandbox.text(&format!("{command} k.moa M=2 N=7 Z=90 --in start.npy"));
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains("from 2 to 9") && text.contains("start were read"), "{text}");
    }
    assert_eq!(sandbox.json("predict dot")["predicted"]["assumed"], json!([]));
}

#[test]
fn a_long_program_is_verified_against_its_plain_loops() {
    let ran = with(JACOBI).json("run k.moa N=256 STEPS=3000");
    let verified = ["ok", "reference", "checked", "error"].map(|key| &ran["verified"][key]);
    assert_eq!(verified, [&json!(true), &json!("scalar"), &json!(256 * 256), &Value::Null]);
}

#[test]
fn every_command_takes_a_program_for_a_gpu() {
    let sandbox = with(JACOBI);
    for command in [
        "predict --machine h100",
        "predict --machine h100 --realization library",
        "explain --machine a100",
        "emit --target cuda",
        "emit --target triton",
        "reach --machine h100",
        "report --machine h100 -o page.html",
    ] {
        let (command, options) = command.split_once(' ').unwrap();
        let ran = sandbox.run(&format!("{command} k.moa N=640 STEPS=5 {options}"));
        assert_eq!(ran.status, Some(0), "{command} {options}: {ran:?}");
    }
    for realization in ["derived", "library"] {
        let time_s = |steps| {
            let line = format!(
                "predict k.moa N=4096 STEPS={steps} --machine h100 --realization {realization}"
            );
            sandbox.json(&line)["predicted"]["time_s"].as_f64().unwrap()
        };
        assert!((9.9..10.1).contains(&(time_s(100) / time_s(10))), "{realization}");
    }
}

#[test]
fn shares_of_any_type_merge_to_a_single_run() {
    let sandbox = with(ROWS);
    let plan = sandbox.json(&format!("split k.moa M=40000 N=6 {TWO} -o plan.json"));
    assert_eq!(plan["shares"].as_array().unwrap().len(), 2);
    (0..2).for_each(|share| drop(sandbox.text(&format!("work plan.json --share {share}"))));
    sandbox.text("merge plan.json --out y.npy --out m.npy");
    sandbox.text("run k.moa M=40000 N=6 --out y1.npy --out m1.npy");
    assert!(sandbox.read("y.npy") == sandbox.read("y1.npy"));
    assert!(sandbox.read("m.npy") == sandbox.read("m1.npy"));
}

#[test]
fn slices_of_c128_can_be_packed() {
    let sandbox = copier("c128", "c128");
    let x = vector("<c16", &Vec::from_iter((0..50_000).map(|at| [f64::from(at), -1.])));
    sandbox.write("x.npy", &x);
    sandbox.text(&format!("split k.moa --in x.npy {TWO} -o plan.json"));
    sandbox.text("pack plan.json --share 0,1 -o parcel");
    std::fs::remove_file(sandbox.path("x.npy")).unwrap();
    (0..2).for_each(|share| drop(sandbox.text(&format!("work parcel/plan.json --share {share}"))));
    sandbox.text("merge parcel/plan.json --out y.npy");
    assert!(sandbox.read("y.npy") == x);
}

#[test]
fn a_program_whose_steps_mix_every_axis_says_why_it_is_not_split() {
    let sandbox = with(JACOBI);
    let ran = sandbox.run(&format!("split k.moa N=64 STEPS=5 {TWO}"));
    assert!(ran.status == Some(0) && ran.stderr.contains("jacobi cannot be split"), "{ran:?}");
    sandbox.fails(
        &format!("split k.moa N=64 STEPS=5 {TWO} --axis i"),
        2,
        &["cannot be split", "U"],
    );
}
