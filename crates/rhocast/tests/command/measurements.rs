//! Tables of timings: `validate --measurements` and `probe --from`.

use serde_json::Value;

use crate::sandbox::Sandbox;

const CLEAN: &str = "\
machine,kernel,dtype,sizes,launch,time_s,power_w
h200,matmul,bf16,M=4096 N=4096 K=4096,graph,0.0002,650.5
t4,softmax,f32,M=512 N=2048,eager,0.00007,
";
/// A card that has the shape of an A100, and other rates.
const TRUTH: [(&str, &str, f64); 3] = [
    ("memory.efficiency", "0.6", 0.6),
    ("library.matrix", "0.55", 0.55),
    ("launch.graph", "9us", 9e-6),
];

fn column(json: &Value, name: &str) -> Vec<Value> {
    json["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn each_row_is_predicted_as_the_library_on_its_own_machine() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("t.csv", CLEAN);
    let json = sandbox.json("validate --measurements t.csv");
    let alone = sandbox
        .json("predict softmax M=512 N=2048 --machine t4 --launch eager --realization library");
    assert_eq!(json["rows"][1]["predicted_s"], alone["predicted"]["time_s"]);
    assert_eq!(json["rows"][1]["predicted_w"], alone["predicted"]["power_w"]);
    assert_eq!(column(&json, "measured_w"), [650.5.into(), Value::Null]);
    assert!(sandbox.text("validate --measurements t.csv").contains("own GPU code"));
    let unused = sandbox.json("validate --measurements t.csv --machine l4");
    assert!(unused["warnings"][0].as_str().unwrap().contains("no row is about `l4`"));
}

#[test]
fn a_table_reads_the_same_as_people_save_it() {
    let sandbox = Sandbox::unprobed();
    let read = |text: &str| {
        sandbox.write("t.csv", text);
        let json = sandbox.json("validate --measurements t.csv");
        let measured = column(&json, "measured_s").into_iter();
        let measured: Vec<_> = measured.map(|s| (s.as_f64().unwrap() * 1e9).round()).collect();
        (column(&json, "predicted_s"), measured, column(&json, "measured_w"))
    };
    let clean = read(CLEAN);
    for saved in [
        format!("\u{feff}Timings of May\r\n\r\n{},,,\r\n", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace("power_w\n", "power_w\n,,,,,[s],[W]\n") + "Total,,,,,0.00027,\n",
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").to_uppercase(),
        "Kernel,M,N,K,Time (us),Power (W),Machine,Launch,DType\n\
         matmul,\"4,096\",4096,4096,200,650.5 W,H200,graph,bfloat16\n\
         softmax,512,2048,,70,N/A,T4,eager,float32\n"
            .into(),
        "MACHINE;KERNEL;DTYPE;LAUNCH;m;n;k;TIME_NS;POWER_W\n\
         h200;matmul;bf16;graph;4.096;4096;4 096;200.000;650,5\n\
         t4;softmax;f32;eager;512;2.048;-;70.000,0;\n\
         Grand total;;;;;;;270.000;\n"
            .into(),
        CLEAN.to_lowercase(),
    ] {
        assert_eq!(read(&saved), clean, "{saved}");
    }
}

#[test]
fn a_fault_in_a_table_is_named_with_its_line() {
    let sandbox = Sandbox::unprobed();
    for (right, wrong, words) in [
        ("0.00007", "-1", "positive"),
        ("eager", "lazy", "`lazy`"),
        ("t4,", "t5,", "t5"),
        ("N=2048", "Q=2048", "`Q`"),
        ("N=2048", "", "does not give N"),
        ("M=512 N=2048", "", "does not give M and N"),
    ] {
        sandbox.write("t.csv", CLEAN.replace(right, wrong));
        sandbox.fails("validate --measurements t.csv", 2, &["t.csv:3", words]);
    }
    sandbox.write("t.csv", CLEAN);
    sandbox.fails("probe --from t.csv --machine l4 -o m.toml", 2, &["`l4`", "h200"]);
    assert_eq!(sandbox.listing(), ["t.csv"]);
}

#[test]
fn a_size_is_never_a_default_and_a_number_is_never_a_guess() {
    let sandbox = Sandbox::unprobed();
    sandbox.write(
        "k.moa",
        "kernel k(x: f32[N], n: 0..=N) -> y: f32[] {\n y[] = sum(i < n: x[i])\n}\n",
    );
    for (table, words) in [
        ("kernel,time_s\ndot,1", "does not give N"),
        ("kernel,M,N,time_s\ngemv,64,,1", "does not give N"),
        ("kernel,sizes,time_s\ndecode,B=1 H=8 T=64 D=64,1", "does not give G"),
        ("kernel,N,time_s\nk.moa,64,1", "does not give n"),
        ("kernel,sizes,N,time_s\ndot,N=64,65,1", "two values for N"),
        ("kernel;N;time_us\ndot;64;9.125", "time_us: `9.125` is ambiguous"),
        ("kernel,N,time_us\ndot,64,\"9,125\"", "time_us: `9,125` is ambiguous"),
    ] {
        sandbox.write("t.csv", table);
        sandbox.fails("validate --measurements t.csv --machine t4", 2, &["t.csv:2", words]);
    }
}

#[test]
fn a_table_that_the_first_release_wrote_has_the_sizes_that_it_ran_with() {
    let sandbox = Sandbox::unprobed();
    let header =
        "kernel,sizes,dtype,threads,realization,order,time_s,power_w,predicted_s,machine,launch";
    sandbox.write("t.csv", format!("{header}\ndecode,T=300 D=40,,1,derived,,1e-4,,1e-4,,\n"));
    sandbox.json("validate --measurements t.csv --machine t4 -o again.csv");
    let again = String::from_utf8(sandbox.read("again.csv")).unwrap();
    assert!(again.contains("decode,T=300 D=40 B=1 H=8 G=8,"), "{again}");
}

/// Writes the times that the model gives for [`TRUTH`], with every twentieth three times too long.
fn write_timings(sandbox: &Sandbox, name: &str, rows: std::ops::Range<usize>) {
    let size = |at: usize| [8, 96, 512, 1536, 4096, 7168, 16384][at % 7];
    let case = |at: usize| format!("M={} N={} K={}", size(at), size(at / 7 + at), size(at / 3));
    let table = |time: &dyn Fn(usize) -> f64| {
        let row = |at| format!("a100-80gb,matmul,bf16,graph,{},{}\n", case(at), time(at));
        let rows: String = rows.clone().map(row).collect();
        sandbox.write(name, format!("machine,kernel,dtype,launch,sizes,time_s\n{rows}"));
    };
    table(&|_| 1.0);
    let changes = TRUTH.map(|(path, value, _)| format!(" --set {path}={value}")).concat();
    let times = sandbox.json(&format!("validate --measurements {name}{changes}"));
    let time = |at: usize| times["rows"][at - rows.start]["predicted_s"].as_f64().unwrap();
    table(&|at| time(at) * if at % 20 == 19 { 3.0 } else { 1.0 });
}

#[test]
fn a_fit_finds_the_rates_behind_a_table_and_predicts_other_rows() {
    let sandbox = Sandbox::unprobed();
    write_timings(&sandbox, "seen.csv", 0..100);
    write_timings(&sandbox, "unseen.csv", 100..140);
    let fit = sandbox.json("probe --from seen.csv --machine a100-80gb -o mine.toml --credit Ada");
    assert!(fit["fitted"].as_array().unwrap().len() <= 16);
    for (path, _, value) in TRUTH {
        let field = sandbox.json(&format!("machine mine.toml {path}"));
        assert_eq!(field["source"], "fitted");
        assert!((field["value"].as_f64().unwrap() / value - 1.0).abs() < 0.08, "{path}: {field}");
    }
    assert!(String::from_utf8(sandbox.read("mine.toml")).unwrap().contains("100 timings by Ada"));
    // Nothing in the table tells these.
    for path in ["launch.eager", "library.setup"] {
        assert_eq!(sandbox.json(&format!("machine mine.toml {path}"))["value"], Value::Null);
    }
    let error = |options: &str| {
        let json = sandbox.json(&format!("validate --measurements unseen.csv {options}"));
        json["median_error"].as_f64().unwrap()
    };
    assert!(error("") > 0.2 && error("--machine mine.toml") < 0.03);
}

#[test]
fn a_short_table_leaves_the_rest_of_its_base_as_it_was() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("t.csv", "kernel,sizes,time_s\ntriad,N=1e9,0.008\ndot,N=1e9,0.004\n");
    sandbox.json("probe --from t.csv --machine h100 -o h100.toml --set launch.stream=4us");
    let field = |path: &str| sandbox.json(&format!("machine h100.toml {path}"));
    assert_eq!(field("launch.stream")["source"], "declared");
    let rate = 3350e9 * field("memory.efficiency")["value"].as_f64().unwrap();
    assert!((rate / 2e12 - 1.0).abs() < 0.1, "{rate}");
    let [before, after] = ["h100", "h100.toml"].map(|machine| {
        let line = "predict matmul M=4096 N=4096 K=4096 --realization library --launch graph";
        sandbox.json(&format!("{line} --machine {machine}"))["predicted"]["time_s"]
            .as_f64()
            .unwrap()
    });
    assert!((after / before - 1.0).abs() < 0.02, "{before}, {after}");
}

#[test]
fn a_fit_keeps_what_the_user_wrote_in_the_file_that_it_replaces() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("t.csv", "kernel,sizes,time_s\ntriad,N=1e9,0.008\ndot,N=1e9,0.004\n");
    let ours = "version = 1\n# Rack 7\nlimits = [\"too wide\"]\nlaunch = { stream = \"4 us\", graph = \"1 us\" }\n";
    sandbox.write("mine.toml", ours);
    sandbox.json("probe --from t.csv --machine h100 -o mine.toml --set launch.graph=2us");
    let json = sandbox.json("machine mine.toml");
    assert_eq!(
        [&json["launch"]["stream"]["value"], &json["launch"]["graph"]["value"]],
        [4e-6, 2e-6]
    );
    assert_eq!(
        (&json["limits"]["value"][0], &json["cores"]["value"]),
        (&"too wide".into(), &132.into())
    );
    assert!(String::from_utf8(sandbox.read("mine.toml")).unwrap().contains("# Rack 7\n"));
}

#[test]
fn a_fit_holds_for_the_changes_that_came_before_it_and_not_for_later_ones() {
    let sandbox = Sandbox::unprobed();
    write_timings(&sandbox, "t.csv", 0..60);
    sandbox.json("probe --from t.csv --machine a100-80gb -o mine.toml --set cores=100");
    let is_fitted = |options: &str| {
        let line = format!("predict matmul --realization library --machine mine.toml {options}");
        sandbox.json(&line)["predicted"]["basis"].as_str().unwrap().contains("fitted")
    };
    assert_eq!(["", "--set cores=108"].map(is_fitted), [true, false]);
}
