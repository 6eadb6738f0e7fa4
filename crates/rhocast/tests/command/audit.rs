//! `audit` as a command, and on all that rhocast emits. Its verdicts are tested in its own crate.

use std::fs::File;

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox};

const SCRIPT: &str = "FLAGS='-march=znver4 -Ofast'\ngcc -fopenmp $FLAGS -c a.c\n";

fn project() -> Sandbox {
    let sandbox = Sandbox::unprobed();
    sandbox.write("build it.sh", SCRIPT);
    sandbox.write("a.c", "#pragma omp simd // rhocast: allow(omp-simd) integers only\n");
    sandbox
}

fn json(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn findings_read_like_diagnostics_and_end_in_a_summary() {
    let ran = project().run("audit .");
    assert_eq!(ran.status, Some(1));
    for part in [
        "build it.sh:1: error: excluded: -Ofast [fast-math]\n    used   build it.sh:2\n",
        "build it.sh:1: warning: conditional: -march=znver4 [isa]\n",
        "fails  test 1 (a quantity of the hardware) and test 2 (determinism), by our verdict\n",
        "fix    Add -ffp-contract=off",
    ] {
        assert!(ran.stdout.contains(part), "no {part:?} in\n{}", ran.stdout);
    }
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100));
    assert!(ran.stdout.lines().last().unwrap().starts_with("excluded: 1 excluded, 1 conditional"));
}

#[test]
fn what_changes_results_comes_first() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("a.c", "#pragma unroll\ndouble s;\n#pragma omp parallel reduction(+:s)\n");
    sandbox.write("b.sh", "gcc -mfma -c b.c\ngcc -ffast-math -c c.c\n");
    let page = sandbox.run("audit .").stdout;
    let heads = page.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let heads: Vec<_> = heads.map(|line| line.split(": ").next().unwrap()).collect();
    let results = ["These can change results:", "b.sh:2", "a.c:3"];
    let others = ["These can change the rounding:", "b.sh:1", "The other findings:", "a.c:1"];
    assert_eq!(heads[..7], [&results[..], &others[..]].concat(), "{page}");
    assert_eq!(json(&sandbox.run("audit . --json"))["findings"][0]["changes"], "results");
}

#[test]
fn what_is_unresolved_on_many_lines_is_shown_once() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("b.sh", "gcc $CFLAGS -c a.c\n".repeat(3));
    let page = sandbox.run("audit b.sh").stdout;
    assert_eq!(page.matches("$CFLAGS").count(), 1);
    assert!(page.contains("on 2 later lines") && page.contains("3 unresolved"), "{page}");
}

#[test]
fn macros_are_set_as_a_compiler_sets_them() {
    let sandbox = Sandbox::unprobed();
    sandbox.write("a.c", "#if LANES\n#pragma omp simd\n#endif\n");
    for (options, status) in [
        ("", 1),
        ("-DLANES", 1),
        ("-D LANES=0", 0),
        ("-DLANES -U LANES", 0),
        ("-ULANES -DLANES=2", 1),
    ] {
        assert_eq!(sandbox.run(&format!("audit {options} a.c")).status, Some(status), "{options}");
    }
    sandbox.fails("audit a.c -D2X", 2, &["-D2X", "NAME=VALUE"]);
    sandbox.fails("audit a.c -UX=1", 2, &["-UX=1", "NAME alone"]);
}

#[test]
fn json_has_the_verdict_and_the_findings() {
    let ran = project().run("audit . --json");
    let report = json(&ran);
    assert_eq!((ran.status, &report["verdict"]), (Some(1), &json!("excluded")));
    let findings = report["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["directive"] == "-Ofast").unwrap();
    assert_eq!((&finding["file"], &finding["line"]), (&json!("build it.sh"), &json!(1)));
    assert!(finding["why"].is_string() && finding["fix"].is_string());
}

#[test]
fn sarif_has_levels_places_and_suppressions() {
    let sandbox = project();
    sandbox.write("build it.sh", "gcc -fopenmp -Ofast -c a.c");
    let log = json(&sandbox.run("audit . --sarif"));
    let run = &log["runs"][0];
    let [fast, waived] = &run["results"].as_array().unwrap()[..] else { panic!("{log:#}") };
    assert_eq!(waived["suppressions"][0]["justification"], "integers only");
    assert_eq!((&fast["ruleId"], &fast["level"]), (&json!("fast-math"), &json!("error")));
    let place = json!({"artifactLocation": {"uri": "build%20it.sh"}, "region": {"startLine": 1}});
    assert_eq!(fast["locations"][0]["physicalLocation"], place);
    assert_eq!(run["tool"]["driver"]["rules"][0]["id"], "fast-math");
}

#[test]
fn a_log_is_read_from_standard_input() {
    let sandbox = Sandbox::unprobed();
    let piped = |line, log: &str| -> Ran {
        sandbox.write("log", log);
        sandbox
            .command(line)
            .stdin(File::open(sandbox.path("log")).unwrap())
            .output()
            .unwrap()
            .into()
    };
    let ran = piped("audit --json", "make: Entering directory '/a'\ngcc -mfma -c a.c\n");
    let finding = &json(&ran)["findings"][0];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("<stdin>"), &json!(2)));
    assert_eq!(ran.status, Some(1));
    assert_eq!(piped("audit -", "gcc -mfma -ffp-contract=off -c a.c").status, Some(0));
    assert_eq!(piped("audit -", "make: Nothing to be done for 'all'.").status, Some(1));
    assert_eq!(piped("audit -", "").status, Some(2));
}

#[test]
fn bad_input_is_refused_and_an_idle_waiver_is_named() {
    let sandbox = project();
    sandbox.fails("audit b.c", 2, &["b.c", "no such file"]);
    sandbox.fails("audit a.c --compiler tcc", 2, &["tcc", "gcc, clang"]);
    sandbox.write("b.c", "// rhocast: allow(omp-smid)\n#pragma omp simd\n");
    assert!(sandbox.run("audit b.c").stderr.contains("b.c:1: the waiver names `omp-smid`"));
}

#[test]
fn the_rules_say_whose_they_are() {
    let sandbox = Sandbox::unprobed();
    let table = sandbox.json("audit --rules");
    let rule =
        |id| table["rules"].as_array().unwrap().iter().find(|rule| rule["id"] == id).unwrap();
    assert_eq!(
        (&rule("omp-simd")["whose"], &rule("tuning")["whose"]),
        (&json!("paper"), &json!("ours"))
    );
    assert!(
        sandbox.text("audit --rules").contains("acc-kernels: excluded, by the paper's verdict")
    );
}

/// The message on a wrong target lists them all, so that a new one cannot be left out here.
fn targets(sandbox: &Sandbox) -> Vec<String> {
    let message = sandbox.run("emit dot --target none").stderr;
    let list = message.split_once("there are").unwrap().1.lines().next().unwrap();
    let words = list.split([' ', ',', '`']).filter(|word| !["", "and"].contains(word));
    let targets: Vec<String> = words.map(String::from).collect();
    assert!(targets.contains(&"c".into()) && targets.contains(&"cuda".into()), "{message}");
    targets
}

#[test]
fn all_that_is_emitted_is_admissible() {
    let sandbox = Sandbox::new();
    let kernels = ["matmul", "matmul --dtype f16 --main", "causal --main", "layernorm", "dot"];
    // Assembly has no directives, and leaves nothing to a compiler.
    for target in targets(&sandbox).into_iter().filter(|target| target != "asm") {
        let name = match &*target {
            "triton" => "k.py",
            "cuda" => "k.cu",
            _ => "k.c",
        };
        for kernel in kernels {
            sandbox.text(&format!("emit {kernel} --target {target} -o {name}"));
            let ran = sandbox.run(&format!("audit {name} --strict"));
            assert_eq!(ran.status, Some(0), "{kernel} in {target}\n{}", ran.stdout);
        }
        // So is the command that the file tells its reader to compile it with.
        let source = String::from_utf8(sandbox.read(name)).unwrap();
        let heading =
            source.lines().take_while(|line| !line.contains("*/") || line.contains(" -O"));
        for command in heading.filter(|line| name != "k.py" && line.contains(" -O")) {
            sandbox.write("build.log", command.trim_matches([' ', '*', '/']));
            let ran = sandbox.run("audit build.log --compiler gcc");
            assert_eq!(ran.status, Some(0), "{command}\n{}", ran.stdout);
        }
    }
}
