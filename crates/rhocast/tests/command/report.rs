//! `report`, `doctor` and `completions`.

use serde_json::json;

use crate::sandbox::Sandbox;

fn page(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[track_caller]
fn assert_has(page: &str, words: &[&str]) {
    for words in words {
        assert!(page.contains(words), "no {words:?}");
    }
}

#[test]
fn a_report_on_two_gpus_leads_with_the_faster_and_has_every_section() {
    let sandbox = Sandbox::unprobed();
    let answer = sandbox
        .json("report decode T=4Ki..64Ki:x2 --machine v100 --machine h100 -o r.html --plots plots");
    let alone = sandbox.text("predict decode T=64Ki --machine h100");
    let time = alone.split(" predicted").next().unwrap();
    let lead = format!("On h100, the fastest of 2 machines, a call is predicted to take {time}");
    assert!(answer["headline"].as_str().unwrap().starts_with(&lead), "{answer}");
    let page = page(&sandbox, "r.html");
    assert_has(&page, &[&lead, "ceiling", "Roofline on v100", "h100, T=8192: ", "Where the time"]);
    assert_has(
        &page,
        &["Units present", "DNF", "ONF: the loops for v100", "occupancy", "published"],
    );
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href="));
    assert!(!page.contains("mark measured"), "nothing was measured");
    let names = ["roofline-v100", "roofline-h100", "time", "speed", "parts-v100", "parts-h100"];
    assert_eq!(answer["plots"], json!(names.map(|name| format!("plots/{name}.svg"))));
    assert!(page.contains(&self::page(&sandbox, "plots/time.svg")));
}

#[test]
fn on_this_machine_a_report_runs_the_kernel_unless_it_is_told_not_to() {
    let sandbox = Sandbox::new();
    sandbox.text("report triad N=4096 --sweep N=4096..4096 -o run.html");
    assert_has(&page(&sandbox, "run.html"), &["It took ", "mark measured", "the model is off by"]);
    for option in ["--no-run", "--set cache.L1.size=16KiB"] {
        sandbox.text(&format!("report triad N=4096 {option} -o not.html"));
        let page = page(&sandbox, "not.html");
        assert!(!page.contains("It took ") && page.contains("N=32768: "), "{option}");
    }
}

#[test]
fn kernels_with_no_size_no_arithmetic_or_no_room_have_reports() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel copy(x: f32[8]) -> y: f32[8] { y[i] = x[i] }");
    sandbox.text("report k.moa --no-run -o r.html");
    assert_has(&page(&sandbox, "r.html"), &["does no arithmetic"]);
    assert!(sandbox.text("report triad N=1e15 -o r.html").contains("does not fit"));
}

#[test]
fn a_saved_comparison_is_drawn_however_it_was_saved_and_its_text_stays_text() {
    let sandbox = Sandbox::new();
    let mut saved = sandbox.json("compare dot N=512 --b --realization=scalar --rounds 4");
    saved["b"]["options"] = "<script>alert(1)</script>".into();
    let text = format!("\u{feff}Racing\n{saved:#}\nwarning: noisy\n").replace('\n', "\r\n");
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        sandbox.write("saved.JSON", bytes);
        assert!(sandbox.text("report saved.JSON -o r.html").contains("over 4 rounds"));
        let page = page(&sandbox, "r.html");
        assert_has(&page, &["&lt;script&gt;alert", "B in round 3: "]);
        assert!(!page.contains("<script"));
    }
}

#[test]
fn a_saved_validation_is_drawn_with_a_dot_for_each_case() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "kernel,sizes,time_s\ndot,N=1000,1e-6\ntriad,N=1e6,2e-3\n");
    let mut saved = sandbox.json("validate --measurements t.csv");
    saved["rows"][0]["family"] = "</svg><b>&\u{1}".into();
    sandbox.write("v.json", saved.to_string());
    assert!(sandbox.text("report v.json -o r.html --plots .").starts_with("Over 2 cases"));
    let plot = page(&sandbox, "predicted.svg");
    assert_eq!(plot.matches(" predicted, ").count(), 2);
    assert_has(&plot, &["2.00 ms measured", "&lt;/svg&gt;&lt;b&gt;&amp; "]);

    saved["rows"][1]["predicted_s"] = "soon".into();
    sandbox.write("v.json", saved.to_string());
    sandbox.fails("report v.json -o r.html", 2, &["v.json", "rows[1].predicted_s"]);
}

#[test]
fn a_plan_has_a_bar_for_each_device_and_a_merge_adds_what_was_measured() {
    let sandbox = Sandbox::new();
    sandbox.text("split triad N=1e6 --on local:2 --threads 1 -o plan.json");
    assert!(sandbox.text("report plan.json -o r.html --plots .").starts_with("In 2 shares"));
    let bars =
        |class| page(&sandbox, "times.svg").matches(&format!("{class} c0\"><title>")).count();
    assert_eq!((bars("modelled"), bars("measured")), (2, 0));
    for share in 0..2 {
        sandbox.text(&format!("work plan.json --share {share}"));
    }
    sandbox.write("merged.json", sandbox.json("merge plan.json").to_string());
    assert!(sandbox.text("report merged.json -o r.html --plots .").contains("measured"));
    assert_eq!((bars("modelled"), bars("measured")), (2, 2));

    sandbox.write(
        "many.json",
        sandbox.json("split triad N=1e11 --on h100:50 --on a100:9").to_string(),
    );
    sandbox.text("report many.json -o r.html");
    assert_has(&page(&sandbox, "r.html"), &["h100, the slowest of 50", "a100, the slowest of 9"]);
}

#[test]
fn a_report_refuses_what_it_cannot_draw_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    for (name, text) in [("r.html", "old"), ("cut.json", "\n{\"rows\": [1,"), ("other.json", "{}")]
    {
        sandbox.write(name, text);
    }
    sandbox.fails("report cut.json -o r.html", 2, &["cut.json", "line 2"]);
    sandbox.fails("report other.json -o r.html", 2, &["no answer of validate"]);
    sandbox.fails("report other.json -o ./other.json", 2, &["would replace"]);
    sandbox.fails("report other.json N=3 -o r.html", 2, &["no kernel"]);
    sandbox.fails("report matmul --sweep Q -o r.html", 2, &["no size `Q`", "M, K and N"]);
    sandbox.fails("report matmul M=1..4 N=1..4 -o r.html", 2, &["one size"]);
    assert_eq!(sandbox.read("r.html"), b"old");
}

#[test]
fn doctor_says_what_is_missing_and_how_to_get_it() {
    let found = Sandbox::new().json("doctor");
    assert_eq!((&found["ready"], &found["compilers"][0]["found"]), (&json!(true), &json!(true)));
    let ran = Sandbox::new().through("/nowhere/cc").run("doctor");
    assert_eq!(ran.status, Some(3));
    assert_has(&ran.stdout, &["Kernels cannot run on cpu", "missing", "/nowhere/cc"]);
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::unprobed().run(&format!("completions {shell}")).stdout;
        assert_has(&script, &["predict", "ceiling"]);
    }
}
