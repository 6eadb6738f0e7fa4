//! What each command says when all is well.

use serde_json::{Value, json};

use crate::sandbox::{MACHINE, Sandbox, npy32};

#[test]
fn run_reports_every_fixed_field() {
    let json = Sandbox::new().json("run matmul M=20 N=30 K=40");
    let (predicted, measured) = (&json["predicted"], &json["measured"]);
    let number = |value: &Value| value.as_f64().unwrap();
    assert_eq!(json["flops"], 2 * 20 * 30 * 40);
    let times = ["time_low_s", "time_s", "time_high_s"].map(|key| number(&predicted[key]));
    assert!(times[0] > 0.0 && times.is_sorted(), "{predicted}");
    assert!(number(&predicted["memory_bytes"]) >= 4.0 * (800.0 + 1200.0 + 600.0));
    assert!(predicted["fits"] == true && predicted["bound"].is_string());
    assert!(predicted["traffic_bytes"]["L2"].is_number());
    assert_eq!(predicted["traffic_bytes"].get("L3"), Some(&Value::Null));
    for unknown in ["power_w", "energy_j"] {
        assert_eq!([predicted.get(unknown), measured.get(unknown)], [Some(&Value::Null); 2]);
    }
    let mut samples: Vec<f64> =
        measured["samples_s"].as_array().unwrap().iter().map(number).collect();
    let time = number(&measured["time_s"]);
    samples.sort_by(f64::total_cmp);
    let median = (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0;
    assert!((time / median - 1.0).abs() < 1e-9, "{measured}");
    assert!((number(&json["prediction_error"]) - (times[1] - time) / time).abs() < 1e-9);
    assert!(json["verified"]["ok"] == true && json["verified"]["checked"] == 600);
    assert!(json["warnings"].is_array() && json["setup"]["cached"] == false);
}

#[test]
fn every_realization_and_thread_count_writes_the_same_bits() {
    let sandbox = Sandbox::new();
    let result = |options: &str| {
        let text = sandbox.text(&format!("run matmul M=67 N=90 K=300 --out c.npy {options}"));
        let headline = text.lines().next().unwrap();
        assert!(["measured", "predicted", "FLOP/s"].iter().all(|word| headline.contains(word)));
        sandbox.read("c.npy")
    };
    let derived = result("--threads 1");
    for options in ["--threads 3 --numerics relaxed", "--realization single-row", "--order i,k,j"] {
        assert!(result(options) == derived, "{options}");
    }
    assert!(result("--threads 1 --seed 1") != derived);
}

#[test]
fn sizes_stand_anywhere_and_are_read_as_people_type_them() {
    let json = Sandbox::new().json("predict M=1_000 --threads 1 matmul N=1e3 --dtype f64 K=4Ki");
    assert_eq!(json["sizes"], json!({"M": 1000, "N": 1000, "K": 4096}));
    assert_eq!((&json["threads"], &json["arrays"][2]["dtype"]), (&json!(1), &json!("f64")));
}

#[test]
fn einsums_need_no_arrow_and_may_start_with_one() {
    let sandbox = Sandbox::new();
    let shape =
        |line| sandbox.json(line)["arrays"].as_array().unwrap().last().unwrap()["shape"].clone();
    assert_eq!(shape("predict ik,kj->ij i=2 j=3 k=4"), json!([2, 3]));
    assert_eq!(shape("predict cbaab a=2 b=3 c=4"), json!([4]));
    assert_eq!(shape("predict ->"), json!([]));
    sandbox.fails("predict ij i=2", 2, &["`j`", "einsum"]);
    // This could be a wish for a kernel that is not there.
    sandbox.write("x.npy", npy32("(1, 1, 1, 1)", &[1.]));
    assert!(sandbox.run("run relu --in x.npy").stderr.contains("was read as an einsum"));
}

#[test]
fn a_run_time_integer_is_given_like_a_size_and_compiled_once() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[N], n: 0..=N) -> y: f32[] {\n y = sum(i < n: x[i])\n}");
    sandbox.write("x.npy", npy32("(4,)", &[1., 2., 4., 8.]));
    for (n, sum, cached) in [(3, 7.0, false), (2, 3.0, true)] {
        let json = sandbox.json(&format!("run k.moa n={n} --target c --in x.npy --out y.npy"));
        assert_eq!((&json["flops"], &json["setup"]["cached"]), (&json!(n), &json!(cached)));
        assert_eq!(sandbox.read("y.npy"), npy32("()", &[sum]));
    }
    sandbox.fails("run k.moa N=4", 2, &["`n`", "n=0 to n=4"]);
    sandbox.fails("run k.moa N=4 n=5", 2, &["n=5", "0..=4"]);
    let time =
        |n| sandbox.json(&format!("predict k.moa N=1e6 {n}"))["predicted"]["time_s"].as_f64();
    assert!(time("n=1e3").unwrap() * 10.0 < time("n=1e6").unwrap());
    assert_eq!(time(""), time("n=1e6"));
}

#[test]
fn a_changed_field_changes_the_prediction() {
    let sandbox = Sandbox::new();
    let time = |line| sandbox.json(line)["predicted"]["time_s"].as_f64().unwrap();
    let slow = time("predict dot N=1e8 --set memory.bandwidth=1GB/s");
    assert!((0.7..1.0).contains(&slow) && time("predict dot N=1e8") < slow / 5.0, "{slow}");
}

#[test]
fn explain_shows_both_forms_and_every_reason() {
    let sandbox = Sandbox::new();
    let line = "explain ab,bc,cd->ad a=50 b=60 c=70 d=2";
    let (text, json) = (sandbox.text(line), sandbox.json(line));
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let reasons = json["reasons"].as_array().unwrap();
    let contractions = json["contractions"].as_array().unwrap();
    assert!(!reasons.is_empty() && contractions.len() == 2, "{json}");
    let reasons = reasons.iter().flat_map(|reason| [&reason["decision"], &reason["because"]]);
    for part in reasons.chain(contractions).chain([&json["dnf"], &json["onf"]]) {
        assert!(words(&text).contains(&words(part.as_str().unwrap())), "{part}\n{text}");
    }
}

#[test]
fn machine_lists_shows_and_selects() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("machine")["machines"][0]["name"], "local");
    let declared = |value| json!({"value": value, "source": "declared"});
    assert_eq!(sandbox.json("machine local cache.L1.size"), declared(32768));
    assert_eq!(sandbox.json("machine local cache.L1")["ways"], declared(8));
    assert_eq!(sandbox.json("machine local power"), json!({"value": null, "source": null}));
    assert_eq!(sandbox.json("machine local --set cores=64")["cores"], declared(64));
    assert!(sandbox.text("machine local cache.L2.size").starts_with("512 KiB"));
    sandbox.fails("machine cores", 2, &["rhocast machine local cores"]);
}

#[test]
fn files_read_the_same_however_an_editor_saved_them() {
    let sandbox = Sandbox::new();
    let kernel = "# naïve\nsize N = 9\nkernel k(x: f32[N]) -> y: f32[N] {\n  y[i] = 2 * x[i]\n}\n";
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.trim().replace('\n', "\r\n").replace("  ", "\t")).into(),
        |text| text.chars().map(|latin1| latin1 as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let answers = encodings.map(|encode| {
        sandbox.write("k.MOA", encode(kernel));
        sandbox.write("m.toml", encode(MACHINE));
        sandbox.json("explain k.MOA --machine m.toml")
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
}

#[test]
fn text_fits_in_100_columns_and_help_has_examples() {
    let sandbox = Sandbox::new();
    let helps =
        ["", "run", "predict", "explain", "emit", "validate", "probe", "machine"].map(|command| {
            let help = sandbox.text(&format!("{command} --help"));
            assert!(help.contains(&format!("Examples:\n  rhocast {command}")), "{help}");
            help
        });
    let answers = ["run causal N=9 T=9", "predict conv", "explain matmul", "machine local"];
    for text in helps.into_iter().chain(answers.map(|line| sandbox.text(line))) {
        assert_eq!(text.lines().find(|line| line.chars().count() > 100), None);
    }
}
