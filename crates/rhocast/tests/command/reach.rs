//! `reach` on files and on kernels, and the model's agreement with it.

use std::io::Write;
use std::process::Stdio;

use rhocast_device::gpu::Nvrtc;
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../reach/tests/reach/samples");
const PRODUCT: &str = "matmul M=64 N=64 K=64";

/// Such as `vector fma`.
fn reached(answer: &Value) -> String {
    let is_reached = |unit: &&str| answer["units"][unit]["reached"].as_bool().unwrap();
    ["vector", "fma", "matrix"].into_iter().filter(is_reached).collect::<Vec<_>>().join(" ")
}

fn words(answer: &Value, unit: &str) -> String {
    format!("{} {}", answer["units"][unit]["why"], answer["units"][unit]["fix"])
}

fn has_nvrtc() -> bool {
    Nvrtc::find().inspect_err(|_| rhocast_testkit::skip("NVRTC")).is_ok()
}

#[test]
fn require_fails_unless_the_unit_is_known_to_be_reached() {
    let (sandbox, file) = (Sandbox::unprobed(), format!("{SAMPLES}/zstd.fatbin"));
    let page = sandbox.text(&format!("reach {file} --require matrix,fma"));
    assert!(page.contains("does not prove that it runs") && page.contains("axpy(float*"), "{page}");
    let cases = [
        ("--function axpy", "it is not reached"),
        ("--machine v100", "none of the code runs"),
        ("--machine b200", "is unknown"),
    ];
    for (option, cause) in cases {
        let ran = sandbox.run(&format!("reach {file} {option} --require matrix --json"));
        assert!(ran.status == Some(1) && ran.stderr.contains(cause), "{ran:?}");
        assert!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["units"].is_object());
    }
    assert!(!sandbox.local_machine().exists(), "a file needs no probe");
}

#[test]
fn a_machine_that_no_architecture_matches_gets_a_warning() {
    let (sandbox, file) = (Sandbox::unprobed(), format!("{SAMPLES}/lz4.fatbin"));
    let fits = sandbox.json(&format!("reach {file} --machine h100"));
    assert_eq!(fits["architectures"], json!(["compute_75", "sm_80", "sm_90a"]));
    assert_eq!(
        (&fits["warnings"], &fits["instructions"]["opcodes"]),
        (&json!([]), &json!({"HMMA": 1}))
    );
    for (machine, isa) in [("v100", "sm_70"), ("mi100", "gfx908")] {
        let ran = sandbox.run(&format!("reach {file} --machine {machine}"));
        let warning = format!("warning: no architecture matches {machine}, which is {isa}");
        assert!(ran.status == Some(0) && ran.stderr.contains(&warning), "{ran:?}");
    }
}

#[test]
fn code_that_is_too_wide_for_the_machine_meets_no_requirement() {
    let sandbox = Sandbox::new();
    sandbox.write("k.s", "dot:\n vfmadd231ps %zmm2, %zmm1, %zmm0\n vaddps %ymm1, %ymm0, %ymm0\n");
    let line = |isa| format!("reach k.s --machine local --set isa={isa} --require vector");
    assert!(sandbox.text(&line("avx512")).contains("reached, 100.0%, in vectors of 512 bits"));
    assert_eq!(sandbox.json(&line("avx512"))["units"]["vector"]["width_bits"], 512);
    let ran = sandbox.run(&(line("avx2") + " --json"));
    assert!(ran.status == Some(1) && ran.stderr.contains("`dot` needs AVX-512"), "{ran:?}");
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["runs_on_machine"], false);
    let own = sandbox.run(&format!("reach {PRODUCT} --set units=vector --require fma"));
    assert!(own.status == Some(1) && own.stderr.contains("the fma unit is required"), "{own:?}");
}

#[test]
fn a_profile_on_standard_input_leaves_unknown_what_it_lacks() {
    let profile = "  k (1, 1, 1)x(32, 1, 1), Context 1, Stream 7, Device 0, CC 8.0\n\
                   sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active  %  25.00\n";
    let sandbox = Sandbox::unprobed();
    let mut command = sandbox.command("reach - --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(profile.as_bytes()).unwrap();
    let answer: Value =
        serde_json::from_str(&Ran::from(child.wait_with_output().unwrap()).stdout).unwrap();
    let fields = |unit: &str| {
        json!(["reached", "degree", "evidence"].map(|key| &answer["units"][unit][key]))
    };
    assert_eq!(
        [fields("matrix"), fields("fma")],
        [json!([true, 0.25, "profiler"]), json!([null, null, null])]
    );
}

#[test]
fn a_missing_disassembler_is_named_with_its_source() {
    let sandbox = Sandbox::unprobed().with("PATH", "");
    sandbox.fails(&format!("reach {SAMPLES}/pvc.zebin"), 3, &["needs iga64", "libigc-tools"]);
    if !std::path::Path::new("/opt/rocm").exists() {
        sandbox.fails(&format!("reach {SAMPLES}/plain.bundle"), 3, &["needs llvm-objdump", "llvm"]);
    }
    assert_eq!(
        reached(&sandbox.json(&format!("reach {SAMPLES}/zstd.fatbin"))),
        "vector fma matrix"
    );
}

#[test]
fn bad_input_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("k.s", "vaddps %ymm0, %ymm1, %ymm2\n");
    let cases = [
        ("missing.so", "missing.so: no such file"),
        (".", "folder"),
        ("/dev/zero", "device"),
        ("k.s N=3", "sizes are for a kernel"),
        ("k.s --dtype f16", "--dtype is for a kernel"),
        ("k.s --require tensor", "vector, fma and matrix"),
        ("k.s --function gemm", "matches `gemm`"),
        ("matmul --function gemm", "this is a kernel"),
        ("matmull", "matmul"),
    ];
    for (line, cause) in cases {
        sandbox.fails(&format!("reach {line}"), 2, &[cause]);
    }
}

#[test]
fn a_kernel_says_why_a_unit_is_not_reached_and_what_would_reach_it() {
    let sandbox = Sandbox::new();
    let amx = sandbox.json(&format!("reach {PRODUCT} --set units=vector,fma,matrix"));
    assert_eq!(
        (&*reached(&amx), &amx["units"]["fma"]["evidence"]),
        ("vector fma", &json!("disassembly"))
    );
    assert!(words(&amx, "matrix").contains("AMX"));

    let scalar = sandbox.json(&format!("run {PRODUCT} --order i,k,j"));
    assert_eq!(reached(&scalar), "fma");
    assert_eq!(scalar["units"]["vector"]["fix"], "--realization derived");
    assert!(sandbox.text(&format!("run {PRODUCT}")).contains("vector 100.0% and fma 100.0%"));

    sandbox.write("serial", "kernel k(x: f32[999]) -> s: f32[] {\n s = sum[serial](i: x[i])\n}");
    let serial = sandbox.json("reach serial");
    assert!(words(&serial, "vector").contains("[serial]"));
    assert!(words(&serial, "fma").contains("no sum of products"));
}

#[test]
fn the_degree_follows_the_trips_and_not_the_length_of_the_code() {
    let sandbox = Sandbox::new();
    // Each element has K FMAs, and then one addition.
    let body = "C[i,j] = sum(k: A[i,k] * B[k,j]) + b[j]";
    sandbox.write(
        "k.moa",
        format!("kernel k(A: f32[M,K], B: f32[K,N], b: f32[N]) -> C: f32[M,N] {{\n{body}\n}}"),
    );
    for terms in [3.0, 99.0] {
        let answer = sandbox.json(&format!("reach k.moa M=48 N=64 K={terms}"));
        let degree = answer["units"]["fma"]["degree"].as_f64().unwrap();
        assert!((degree - terms / (terms + 1.0)).abs() < 1e-3, "{degree} for {terms}");
    }
}

#[test]
fn the_compiled_code_decides_and_not_the_source() {
    if !cfg!(target_arch = "x86_64") {
        return rhocast_testkit::skip("an x86-64 host");
    }
    // This compiler has the last word on the instruction sets, so each FMA becomes a call.
    let sandbox = Sandbox::new().through("sh without-fma");
    sandbox.write("without-fma", "exec cc \"$@\" -mno-fma -mno-avx512f -lm\n");
    let answer = sandbox.json(&format!("reach {PRODUCT}"));
    assert_eq!(answer["units"]["fma"]["reached"], false);
    assert!(words(&answer, "fma").contains("the compiler made other instructions"));
}

/// Whether the prediction doubles when these fields say that a unit is far slower.
fn is_priced(sandbox: &Sandbox, problem: &str, slower: &str) -> bool {
    let time =
        |more| sandbox.json(&format!("predict {problem} {more}"))["predicted"]["time_s"].as_f64();
    time(slower).unwrap() > 2.0 * time("").unwrap()
}

#[test]
fn the_model_of_a_cpu_prices_the_units_that_are_reached() {
    let sandbox = Sandbox::new();
    let rates = "--set scalar.fmas=2 --set scalar.adds=2 --set scalar.ops=3 --set core.adds=2";
    let slower = [
        ("vector", "--set peak.f32=10MFLOP/s --set core.adds=0.001"),
        ("fma", "--set peak.f32=10MFLOP/s --set scalar.fmas=0.001"),
    ];
    // None has a plain product, which takes the FMA's ports without being one.
    for kernel in [PRODUCT, "gemv M=64 N=256", "ij->j i=64 j=256", "transpose M=64 N=64"] {
        for realization in ["derived", "scalar"] {
            let problem = format!("{kernel} --realization {realization} --threads 1 {rates}");
            let units = reached(&sandbox.json(&format!("reach {problem}")));
            for (unit, fields) in slower {
                assert_eq!(
                    is_priced(&sandbox, &problem, fields),
                    units.contains(unit),
                    "{unit}: {problem}"
                );
            }
        }
    }
}

#[test]
fn tensor_cores_are_reached_and_priced_only_by_relaxed_products_of_16_bits() {
    if !has_nvrtc() {
        return;
    }
    let (sandbox, problem) = (Sandbox::unprobed(), "matmul --machine h100");
    let cases = [
        ("--dtype f16 --numerics relaxed", None),
        ("--dtype f16 --numerics exact", Some("--numerics relaxed")),
        ("--dtype f32", Some("--dtype f16")),
    ];
    for (options, fix) in cases {
        let problem = format!("{problem} {options}");
        let answer = sandbox.json(&format!("reach {problem}"));
        let (matrix, counts) = (&answer["units"]["matrix"], &answer["instructions"]);
        assert_eq!((&matrix["evidence"], matrix["fix"].as_str()), (&json!("disassembly"), fix));
        assert_eq!(is_priced(&sandbox, &problem, "--set peak.f16=1GFLOP/s"), fix.is_none());
        if fix.is_none() {
            assert!(matrix["reached"] == true && counts["opcodes"]["HMMA"].as_u64() > Some(0));
            assert!(words(&answer, "fma").contains("the matrix unit does that work"));
        } else {
            assert_eq!((&*reached(&answer), &counts["opcodes"]), ("vector fma", &json!({})));
        }
    }
}

#[test]
fn what_a_vendors_library_reaches_is_unknown_whatever_the_model_assumes() {
    let (sandbox, line) =
        (Sandbox::unprobed(), "reach matmul --machine h100 --realization library");
    for (dtype, assumed) in [("f16", "that it uses it"), ("f32", "that it does not use it")] {
        let answer = sandbox.json(&format!("{line} --dtype {dtype}"));
        let matrix = &answer["units"]["matrix"];
        assert!(matrix["reached"].is_null() && matrix["evidence"].is_null());
        assert!(words(&answer, "matrix").contains(assumed), "{answer}");
    }
    assert_eq!(sandbox.run(&format!("{line} --dtype f16 --require matrix")).status, Some(1));
}

#[test]
fn a_matrix_unit_that_is_not_targeted_has_its_reason() {
    let sandbox = Sandbox::unprobed();
    let amd = sandbox.json("reach matmul --machine mi100 --dtype f16");
    assert_eq!(
        (&*reached(&amd), &amd["units"]["matrix"]["evidence"]),
        ("vector fma", &json!("construction"))
    );
    assert!(words(&amd, "matrix").contains("MFMA"));
    let portable = sandbox.json("reach matmul --machine h100 --dtype f16 --target openmp");
    assert!(words(&portable, "matrix").contains("OpenMP has no way"), "{portable}");
    if has_nvrtc() {
        let turing = sandbox.json(&format!("reach {PRODUCT} --machine t4 --dtype f16"));
        assert_eq!((&*reached(&turing), &turing["architectures"]), ("matrix", &json!(["sm_75"])));
        let without = sandbox
            .json(&format!("reach {PRODUCT} --machine t4 --dtype f16 --set gpu.features=shuffle"));
        assert!(reached(&without) == "vector fma" && words(&without, "matrix").contains("sm_75"));
    }
}
