//! `compare`. Nothing here depends on which side is faster.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// The exit status and the JSON of a comparison in two rounds. `sides` may have spaces.
fn compare(sandbox: &Sandbox, line: &str, sides: &[&str]) -> (Option<i32>, Value) {
    let line = format!("compare --json --rounds 2 {line}");
    let ran = sandbox.command(&line).args(sides).output().unwrap();
    (ran.status.code(), serde_json::from_slice(&ran.stdout).unwrap())
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

/// A sandbox whose C compiler first edits the source with a `sed` script, if it has `marker`.
fn tampering(marker: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let edit = format!("grep -q '{marker}' \"$word\" && sed -i.old '{script}' \"$word\"");
    let text =
        format!("#!/bin/sh\nfor word; do case $word in *.c) {edit};; esac; done\nexec cc \"$@\"\n");
    sandbox.write("cc.sh", text);
    fs::set_permissions(sandbox.path("cc.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = sandbox.path("cc.sh").display().to_string();
    sandbox.through(path)
}

#[test]
fn the_json_holds_every_sample_the_hashes_and_the_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[N]) -> y: f32[N] {\n y = x * x\n}");
    let (status, found) = compare(&sandbox, "k.moa N=99", &["--b=--realization scalar --target c"]);
    assert_eq!(status, Some(0), "{found}");
    let rounds = found["rounds"].as_array().unwrap();
    assert_eq!([&rounds[0]["a_first"], &rounds[1]["a_first"]], [true, false]);
    let mut epsilons = Vec::new();
    for round in rounds {
        let [a, b] = ["a_samples_s", "b_samples_s"].map(|side| numbers(&round[side]));
        assert_eq!((a.len(), b.len()), (7, 7));
        epsilons.push(rhocast_measure::median(&b) / rhocast_measure::median(&a) - 1.0);
    }
    let near = |field: &str, value: f64| (found[field].as_f64().unwrap() - value).abs() < 1e-9;
    assert!(near("epsilon", (epsilons[0] + epsilons[1]) / 2.0), "{found}");
    assert!(near("epsilon_low", epsilons[0].min(epsilons[1])), "{found}");
    assert!(near("epsilon_high", epsilons[0].max(epsilons[1])), "{found}");
    assert_eq!(
        (&found["bits_changed"], &found["b"]["verified"]["ok"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(found["b"]["realization"], "scalar");

    let hashes = found["hashes"].as_array().unwrap();
    let kinds: Vec<&Value> = hashes.iter().map(|file| &file["kind"]).collect();
    assert_eq!(kinds, ["source", "binary", "source", "source", "binary"]);
    assert!(
        hashes.iter().all(|file| file["before"].is_string() && file["before"] == file["after"])
    );
    assert_ne!(hashes[1]["before"], hashes[4]["before"]);
    assert!(found["environment"]["compiler_version"].is_string());
}

#[test]
fn two_precisions_have_no_bits_in_common() {
    let (status, found) = compare(&Sandbox::new(), "dot N=99 --a=f32 --b=f64", &[]);
    assert_eq!((status, &found["bits_changed"]), (Some(0), &Value::Null));
    assert_eq!(found["b"]["verified"]["ok"], true);
}

#[test]
fn a_wrong_side_fails_the_comparison() {
    let sandbox = tampering("rc_load", "s/ \\* / + /");
    let (status, found) = compare(&sandbox, "triad N=640 --a=scalar", &[]);
    let verified = ["a", "b"].map(|side| &found[side]["verified"]["ok"]);
    assert_eq!((status, verified), (Some(1), [&json!(true), &json!(false)]));
    assert_eq!(found["bits_changed"], true);
}

#[test]
fn schedules_and_the_vectorizer_keep_the_bits() {
    let sandbox = Sandbox::new();
    for lever in ["dynamic", "guided", "auto-vectorize"] {
        let line = format!("causal H=3 N=130 D=24 --threads 2 --set cores=2 --b={lever}");
        let (status, found) = compare(&sandbox, &line, &[]);
        assert_eq!((status, &found["bits_changed"]), (Some(0), &json!(false)), "{lever}");
        assert_eq!((&found["b"]["threads"], &found["b"]["levers"]), (&json!(2), &json!([lever])));
        let source = fs::read_to_string(found["hashes"][2]["file"].as_str().unwrap()).unwrap();
        assert_eq!(source.contains("compare_and_swap"), lever != "auto-vectorize");
    }
}

#[test]
fn fast_math_is_seen_to_change_the_bits() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[N]) -> y: f32[N] {\n y = x / 3\n}");
    let (status, found) = compare(&sandbox, "k.moa N=999 --b=fast-math", &[]);
    assert_eq!(found["bits_changed"], true, "{status:?} {found}");
}

#[test]
fn omp_simd_marks_only_the_loops_where_it_is_legal() {
    let sandbox = Sandbox::new();
    let marks = |line: &str| {
        let (status, found) = compare(&sandbox, &format!("{line} --b=omp-simd"), &[]);
        assert_eq!(status, Some(0), "{found}");
        let source = fs::read_to_string(found["hashes"][2]["file"].as_str().unwrap()).unwrap();
        let marks = source.lines().filter_map(|line| line.trim().strip_prefix("#pragma omp "));
        (marks.collect::<Vec<_>>().join("; "), found["warnings"].to_string())
    };
    assert_eq!(marks("matmul M=20 N=20 K=20 --realization scalar").0, "simd reduction(+:acc0)");
    assert!(marks("dot N=999 --realization scalar").0.contains("simd safelen(32)"));
    let (none, warnings) = marks("dot N=4096");
    assert!(none.is_empty() && warnings.contains("nothing to act on"), "{none} {warnings}");
}

#[test]
fn commands_are_checked_for_their_output_and_their_files() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "abc");
    let (status, found) = compare(&sandbox, "", &["--a=cat data", "--b=printf abc"]);
    assert_eq!((status, &found["bits_changed"]), (Some(0), &json!(false)));
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!([&found["a"]["output_sha256"], &found["hashes"][1]["after"]], [abc; 2]);

    let (_, found) = compare(&sandbox, "", &["--a=echo 1", "--b=echo 2 >> data"]);
    let warnings = found["warnings"].to_string();
    assert!(
        warnings.contains("different things") && warnings.contains("data changed"),
        "{warnings}"
    );
}

#[test]
fn a_program_that_changes_meanwhile_fails_the_comparison() {
    let sandbox = Sandbox::new();
    sandbox.write("grows", "#!/bin/sh\necho >> grows\n");
    fs::set_permissions(sandbox.path("grows"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(compare(&sandbox, "--a=true --b=./grows", &[]).0, Some(1));
}

#[test]
fn a_sweep_skips_the_illegal_and_records_a_crash_as_a_limit() {
    // Only the pack of 3 by 1 has three accumulators and no more.
    let sandbox = tampering("acc1, acc2;", "s/acc1, acc2;/& __builtin_trap();/");
    let line = "matmul M=48 N=64 K=32 --threads 1 --sweep pack=2x2,3x1,9x9";
    let statuses = || {
        let (status, found) = compare(&sandbox, line, &[]);
        assert_eq!(
            (status, &found["sweep"]["fastest_other"]),
            (Some(0), &json!("pack=2x2")),
            "{found}"
        );
        let points = found["sweep"]["points"].as_array().unwrap().iter();
        points.map(|point| format!("{} {}", point["status"], point["reason"])).collect::<Vec<_>>()
    };
    let before = sandbox.text("emit matmul M=48 N=64 K=32");
    let first = statuses();
    assert!(first[0].contains("timed") && first[1].contains("crashed\" \"signal"), "{first:?}");
    assert!(first[2].contains("skipped") && first[2].contains("91 registers"), "{first:?}");
    assert!(sandbox.text("machine local limits").contains("f32 derived: pack=3x1"));
    assert!(statuses()[1].contains("among this machine's limits"));
    sandbox.fails("run matmul M=48 N=64 K=32 --pin pack=3x1", 2, &["limits"]);
    sandbox.text("predict matmul M=48 N=64 K=32 --dtype f64 --pin pack=3x1");
    assert_eq!(sandbox.text("emit matmul M=48 N=64 K=32"), before);
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    for (line, status, word) in [
        ("compare", 2, "both --a and --b"),
        ("compare dot", 2, "what to compare"),
        ("compare dot --b=--turbo", 2, "--b: unexpected argument"),
        ("compare dot --a=--lever=turbo", 2, "not a lever"),
        ("compare dot --b=Q=1", 2, "Q"),
        ("compare dot --b=f64 --rounds 3", 2, "even"),
        ("compare dot --sweep colour", 2, "cannot be pinned"),
        ("compare dot --sweep pack=4", 2, "rows by vectors"),
        ("compare dot N=1e13 --b=f64", 1, "does not fit"),
        ("compare --a=true --b=./absent", 2, "--b: `./absent` failed"),
        ("compare --a=false --b=true", 1, "--a: `false` failed"),
    ] {
        sandbox.fails(line, status, &[word]);
    }
}

#[test]
fn commands_that_time_themselves_are_taken_at_their_word() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "verified to 0.004 of the greatest element; 2e-05 s a call on a device\n");
    sandbox.write("b", "9 s a call, cold\n1.8e-05 s a call\n");
    sandbox.write("none", "nan s a call\n");
    let json = sandbox.json("compare --self-timed --a=cat<a --b=cat<b");
    assert!((json["epsilon"].as_f64().unwrap() + 0.1).abs() < 1e-9, "{json}");
    assert_eq!(
        (json["a"]["time_s"].as_f64(), json["rounds"][1]["a_first"].as_bool()),
        (Some(2e-5), Some(false))
    );
    sandbox.fails("compare --self-timed --a=cat<a --b=cat<none", 2, &["--b", "prints no time"]);
    sandbox.fails("compare dot --self-timed --b=scalar", 2, &["with no KERNEL"]);
}
