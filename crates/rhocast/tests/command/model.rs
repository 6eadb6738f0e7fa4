//! The model's side of the commands: reuse, the roofline, ceilings, sweeps and validation.

use serde_json::{Value, json};

use crate::sandbox::{MACHINE, Sandbox};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn reuse(order: &str) -> Value {
    let line = format!("explain matmul --dtype f64 --order {order} --set cache.L2.size=3MiB");
    Sandbox::new().json(&line)["reuse"].clone()
}

#[test]
fn explain_gives_the_reuse_distances_of_a_product() {
    let [a, b, c] = [0, 1, 2];
    let ijk = reuse("i,j,k");
    assert_eq!(ijk["arrays"][c]["temporal"]["lines"], 3.0);
    assert_eq!(ijk["arrays"][a]["temporal"]["formula"], "9n/8 + 1");
    assert_eq!(ijk["arrays"][b]["spatial"]["outgrows"]["L1"], 456);
    let ranges = ijk["ranges"]["L1"].as_array().unwrap();
    let intensities: Vec<&Value> = ranges.iter().map(|range| &range["flops_per_byte"]).collect();
    assert_eq!(intensities, ["n/12", "1/4", "1/36"]);
    assert_eq!(ranges[2]["bytes"], json!({"A": "8n³", "B": "64n³", "C": "8n²"}));

    let outgrows = json!({"L1": 2048, "L2": 196_608});
    let row = json!({"lines": 129.0, "formula": "n/4 + 1", "outgrows": outgrows});
    assert_eq!(reuse("i,k,j")["arrays"][c]["temporal"], row);
}

#[test]
fn the_roofline_places_a_kernel_by_its_traffic() {
    let json = Sandbox::new().json("explain dot N=1e8");
    let (roofline, memory) = (&json["roofline"], &json["roofline"]["roofs"][1]);
    let near = |value: &Value, wanted: f64| (number(value) / wanted - 1.0).abs() < 0.01;
    assert!(near(&roofline["peak"], 192e9) && near(&memory["ridge"], 9.6), "{roofline}");
    assert!(near(&memory["intensity"], 0.25) && near(&roofline["attainable"], 5e9), "{roofline}");

    // The roof of a product is the peak, so the gain is its scalar loops' time over flops / peak.
    let (sandbox, product) = (Sandbox::new(), "matmul M=512 N=512 K=512");
    let scalar = sandbox.json(&format!("predict {product} --realization scalar"));
    let gain = number(&scalar["predicted"]["time_s"]) / (2.0 * 512f64.powi(3) / 192e9);
    let roofline = &sandbox.json(&format!("explain {product}"))["roofline"];
    assert!(gain > 2.0 && near(&roofline["gain_over_scalar"], gain), "{gain}: {roofline}");
}

#[test]
fn a_ceiling_fits_and_the_next_size_does_not() {
    let sandbox = Sandbox::new();
    for (kernel, name) in [("decode", "T"), ("stencil", "M"), ("ik,kj->ij j=9 k=999", "i")] {
        let json = sandbox.json(&format!("predict {kernel} --ceiling {name}"));
        assert_eq!(json["sizes"][name], json["ceiling"]);
        let next = format!("predict {kernel} {name}={}", json["ceiling"].as_i64().unwrap() + 1);
        assert!(
            json["predicted"]["fits"] == true && sandbox.json(&next)["predicted"]["fits"] == false
        );
    }
    let ceiling = |line: &str| sandbox.json(&format!("predict {line}"))["ceiling"].clone();
    assert_eq!(ceiling("triad N=5 --ceiling N --set memory.reservation=25%"), 3 << 27);
    assert_eq!(ceiling("triad --ceiling N --set memory.capacity=unknown"), Value::Null);
    assert_eq!(ceiling("matmul K=1e9 --ceiling M"), 0);
    assert_eq!(ceiling("decode G=8 --ceiling H").as_i64().unwrap() % 8, 0);
    sandbox.fails("predict triad --ceiling M", 2, &["no size `M`", "its sizes are N"]);
}

#[test]
fn a_sweep_shows_the_cliff_at_a_power_of_two() {
    let sandbox = Sandbox::new();
    let line = "predict matmul M=104..136:8 N=104..136:8 K=104..136:8 --order i,j,k --dtype f64";
    let json = sandbox.json(line);
    let rows = json["rows"].as_array().unwrap();
    let cliffs: Vec<_> = rows.iter().filter(|row| row["cliff"].is_string()).collect();
    assert!(matches!(cliffs[..], [row] if row["sizes"]["M"] == 128), "{cliffs:?}");
    assert_eq!(sandbox.text(line).matches("cliff").count(), 1);
    let csv = sandbox.text(&format!("{line} --csv"));
    assert!(csv.starts_with("M,N,K,threads,flops,time_s,") && csv.lines().count() == 6, "{csv}");

    sandbox.fails("predict matmul M=8..64 N=8..9", 2, &["in step"]);
    sandbox.fails("predict matmul M=64..8", 2, &["M=64..8", "does not rise"]);
    sandbox.fails("predict matmul X=1..8", 2, &["X"]);
    sandbox.fails("run matmul M=8..64", 2, &["only `predict`"]);
}

#[test]
fn a_seed_draws_the_same_cases_and_their_table_reads_back() {
    let sandbox = Sandbox::new();
    let line = "validate --seed 3 --cases 4 --rounds 2 --longest 1e-4 -o times.csv";
    let column = |json: &Value, name: &str| -> Vec<Value> {
        json["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
    };
    let (first, second) = (sandbox.json(line), sandbox.json(line));
    assert_eq!(column(&first, "arguments"), column(&second, "arguments"));
    assert!(first["cases"] == 4 && first["reference"].is_array() && first["noise"].is_number());
    let read = sandbox.with("CC", "none").json("validate --measurements times.csv");
    for name in ["arguments", "predicted_s", "measured_s"] {
        assert_eq!(column(&read, name), column(&second, name));
    }
}

#[test]
fn terms_are_timed_at_several_levels_and_change_no_machine() {
    if rhocast_codegen::Isa::of_host().is_none() {
        return rhocast_testkit::skip("an x86-64 CPU with AVX2");
    }
    let (sandbox, line) = (Sandbox::new(), "validate --terms --seed 3 --cases 4 --rounds 1");
    let json = sandbox.json(&format!("{line} --longest 2e-3"));
    let nests = json["nests"].as_array().unwrap();
    for level in ["L2", "memory"] {
        assert!(nests.iter().any(|nest| nest["level"] == level), "{json}");
    }
    for nest in nests {
        let [term, level] = ["term", "level"].map(|key| nest[key].as_str().unwrap());
        let alike = nests.iter().filter(|other| other["term"] == term && other["level"] == level);
        let errors: Vec<f64> =
            alike.map(|it| number(&it["predicted_s"]) / number(&it["measured_s"]) - 1.0).collect();
        let cell = &json["terms"][term][level];
        assert_eq!(cell["nests"], errors.len());
        assert!((number(&cell["signed_error"]) - rhocast_measure::median(&errors)).abs() < 1e-9);
    }
    assert_eq!(sandbox.read(sandbox.local_machine().to_str().unwrap()), MACHINE.as_bytes());
    sandbox.fails(&format!("{line} --machine h100"), 3, &["machine code"]);
}

#[test]
fn a_table_gives_errors_as_fractions_and_its_faults_have_a_place() {
    let sandbox = Sandbox::new();
    let time = number(&sandbox.json("predict dot N=1e6 --dtype f64")["predicted"]["time_s"]);
    let rows = [1.25, 2.0, 0.5].map(|times| format!("local,dot,f64,N=1e6,{},50\n", time * times));
    sandbox.write("t.csv", format!("machine,kernel,dtype,sizes,time_s,power_w\n{}", rows.concat()));
    let json = sandbox.json("validate --measurements t.csv");
    let errors =
        [&json["median_error"], &json["p90_error"]].map(|error| (100.0 * number(error)).round());
    assert_eq!((errors, &json["rows"][0]["measured_w"]), ([50.0, 90.0], &json!(50.0)));

    for (table, words) in [
        ("kernel\ndot\n", "no column `time_s`"),
        ("kernel,time_s\n", "no rows"),
        ("kernel,time_s,N\ndot,1,8\ndot,-1,8\n", "t.csv:3: time_s"),
        ("kernel,time_s,sizes\ndot,1,X=3\n", "t.csv:2"),
        ("kernel,time_s\ndot\n", "line 2 has 1 cell"),
    ] {
        sandbox.write("t.csv", table);
        sandbox.fails("validate --measurements t.csv", 2, &[words]);
    }
    sandbox.fails("validate --cases 0", 2, &["cases"]);
}

#[cfg(target_os = "linux")]
#[test]
fn bracketing_stays_inside_its_limit() {
    let sandbox = Sandbox::unprobed();
    sandbox.fails("probe --reservation --limit much", 2, &["--limit much"]);
    let ran = sandbox.run("probe --reservation --limit 32MiB --json");
    let memory = &serde_json::from_str::<Value>(&ran.stdout).unwrap()["memory"];
    assert_eq!(memory["largest_pass"], json!({"value": 32 << 20, "source": "measured"}));
    assert!(memory["reservation"]["value"].is_null() && ran.stderr.contains("stays unknown"));
}
