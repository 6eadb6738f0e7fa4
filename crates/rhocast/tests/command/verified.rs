//! "Verified" means that a wrong result would have been caught, in every command that says it.

use serde_json::Value;

use crate::sandbox::{Sandbox, npy32};

/// A sandbox whose C compiler first edits the source by a script of `sed`, and fails if that changes nothing.
fn miscompiling(sandbox: Sandbox, script: &str) -> Sandbox {
    let edit =
        format!("sed -E -i.intact '{script}' \"$a\"; ! cmp -s \"$a\" \"$a.intact\" || exit 9");
    sandbox
        .write("cc.sh", format!("for a; do case $a in *.c) {edit};; esac; done\nexec cc \"$@\"\n"));
    let compiler = format!("sh {}", sandbox.path("cc.sh").display());
    sandbox.through(compiler)
}

/// Twelve layers of attention and a product. Only layer 5 has the factor 0.15625.
fn network() -> Sandbox {
    let layer = |l: usize| {
        let (next, scale) = (l + 1, if l == 5 { 0.15625 } else { 0.125 });
        format!(
            "let r{l}[i] = 1 / sqrt(sum(k: h{l}[i,k] * h{l}[i,k]) / 16 + 1e-5)
             let n{l}[i,k] = h{l}[i,k] * r{l}[i]
             let s{l}[i,t] = sum(d: n{l}[i,d] * n{l}[t,d]) / 4
             let m{l}[i] = max(t <= i: s{l}[i,t])
             let p{l}[i,t] = exp(s{l}[i,t] - m{l}[i])
             let o{l}[i,e] = sum(t <= i: p{l}[i,t] * n{l}[t,e]) / sum(t <= i: p{l}[i,t])
             let h{next}[i,j] = h{l}[i,j] + sum(k: o{l}[i,k] * W[{l},k,j]) * {scale}\n"
        )
    };
    let (sandbox, body) = (Sandbox::new(), (0..12).map(layer).collect::<String>());
    let head = "kernel net(X: f32[16,16], W: f32[12,16,16]) -> Y: f32[16,16]";
    sandbox.write("net.moa", format!("{head} {{\nlet h0 = X\n{body}Y = h12\n}}"));
    sandbox
}

#[test]
fn one_percent_in_one_of_twelve_layers_exits_1() {
    let (line, sandbox) = ("net.moa --realization scalar --threads 1", network());
    let verified = &sandbox.json(&format!("run {line}"))["verified"];
    assert!(verified["ok"] == true && verified["checked"] == 256, "{verified}");
    let sandbox = miscompiling(network(), r"s/0\.15625/0.1578125/g");
    sandbox.text(&format!("split {line} --on local -o plan.json"));
    for command in [
        format!("run {line}"),
        "work plan.json".into(),
        format!("compare {line} --b=--lever=fast-math --rounds 2"),
    ] {
        let ran = sandbox.run(&command);
        assert!(ran.status == Some(1) && ran.stderr.contains("wrong result"), "{command}: {ran:?}");
    }
}

#[test]
fn a_join_that_is_compiled_is_checked() {
    let sandbox = Sandbox::new();
    let body = "y[i] = sum(k: A[k,i]) * 0.15625";
    sandbox.write("k.moa", format!("kernel k(A: f32[16,1500000]) -> y: f32[1500000] {{ {body} }}"));
    sandbox.text("split k.moa --on local:2 --threads 1 --axis k -o plan.json");
    for share in 0..2 {
        assert_eq!(
            sandbox.json(&format!("work plan.json --share {share}"))["verified"]["ok"],
            true
        );
    }
    let sandbox = miscompiling(sandbox, r"s/0\.15625/0.1578125/g");
    sandbox.fails("merge plan.json --out y.npy", 1, &["wrong result in the join"]);
    assert!(!sandbox.path("y.npy").exists());
}

#[test]
fn a_check_that_could_not_have_failed_is_null_in_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[N]) -> y: f32[N] { y[i] = sqrt(x[i] - 2) }");
    sandbox.text("split k.moa N=100 --on local -o plan.json");
    for line in ["run k.moa N=100", "work plan.json", "merge plan.json --out y.npy"] {
        let ran = sandbox.run(line);
        assert!(ran.stdout.lines().next().unwrap().ends_with(", not verified"), "{ran:?}");
        assert!(ran.status == Some(0) && ran.stderr.contains("infinite or NaN"), "{ran:?}");
        assert_eq!(sandbox.json(line)["verified"].get("ok"), Some(&Value::Null), "{line}");
    }
    let compared = sandbox.json("compare k.moa N=100 --b=--realization=scalar --rounds 2");
    assert_eq!(
        ["a", "b"].map(|side| compared[side]["verified"].get("ok")),
        [Some(&Value::Null); 2]
    );
}

#[test]
fn a_result_that_rounding_has_ruined_is_not_verified() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[]) -> y: f32[] { y = sum[serial](i < 30_000_000: x) }");
    sandbox.write("one.npy", npy32("()", &[1.0]));
    let answer = sandbox.json("run k.moa --in one.npy");
    assert_eq!(answer["verified"].get("ok"), Some(&Value::Null));
    assert!(answer["warnings"].to_string().contains("move y by 44.1%"), "{answer}");
}
