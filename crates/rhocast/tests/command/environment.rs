//! The compiler, the home folder, memory, and other processes.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::sandbox::{Ran, Sandbox};

/// Wraps the generated function in one that spoils the first element of the third array.
const DAMAGING_CC: &str = r#"
for word; do case $word in *.c) source=$word;; esac; done
{
  echo '#define rhocast_phase intact'
  cat "$source"
  echo '#undef rhocast_phase
  __attribute__((visibility("default")))
  void rhocast_phase(int p, int w, void *const *arrays, const void *integers, char *scratch) {
    intact(p, w, arrays, integers, scratch);
    ((float *)arrays[2])[0] += 0.01f;
  }'
} > "$source.new"
mv "$source.new" "$source"
exec cc "$@"
"#;

#[test]
fn a_wrong_result_exits_1_and_spares_the_output() {
    let sandbox = Sandbox::new();
    sandbox.write("cc.sh", DAMAGING_CC);
    sandbox.write("c.npy", "precious");
    let compiler = format!("sh {}", sandbox.path("cc.sh").display());
    let sandbox = sandbox.through(compiler);
    let ran = sandbox.run("run matmul M=9 N=10 K=11 --out c.npy --json");
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(ran.stderr.contains("wrong result: C[0, 0]"), "{ran:?}");
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        (&json["verified"]["ok"], &json["measured"]["time_s"]),
        (&false.into(), &Value::Null)
    );
    assert_eq!(sandbox.read("c.npy"), b"precious");
    assert_eq!(sandbox.listing(), ["c.npy", "cc.sh"]);
}

#[test]
fn without_a_compiler_a_run_through_c_exits_3_before_it_probes() {
    let sandbox = Sandbox::unprobed().with("CC", "").with("PATH", "");
    sandbox.fails("run dot --target c", 3, &["C compiler", "apt install gcc"]);
    let sandbox = sandbox.with("CC", "no-such-compiler");
    sandbox.fails("run dot --target c", 3, &["no-such-compiler", "gcc"]);
    assert!(!sandbox.local_machine().exists());
}

#[test]
fn what_runs_nothing_needs_no_compiler() {
    let sandbox = Sandbox::new().with("CC", "no-such-compiler").with("PATH", "");
    for command in ["predict", "explain", "emit"] {
        assert!(sandbox.text(&format!("{command} causal")).contains("causal"));
    }
}

#[test]
fn a_run_that_cannot_fit_is_refused_and_its_prediction_is_an_answer() {
    Sandbox::unprobed().fails("run matmul M=1e7 N=1e7 K=1e7", 1, &["does not fit", "PiB"]);
    let sandbox = Sandbox::new();
    sandbox.fails("run dot N=1Mi --set memory.capacity=1MiB", 1, &["does not fit", "1.00 MiB"]);
    let predicted = &sandbox.json("predict matmul M=1e7 N=1e7 K=1e7")["predicted"];
    assert_eq!(predicted["fits"], false);
    assert!(predicted["time_s"].as_f64().unwrap() > 1e9, "{predicted}");
}

#[test]
fn eight_processes_share_an_empty_cache() {
    let sandbox = Sandbox::new();
    let line = "run matmul M=17 N=19 K=23 --target c";
    let start = |at| {
        let mut command = sandbox.command(&format!("{line} --out {at}.npy"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let children: Vec<_> = (0..8).map(start).collect();
    for (at, child) in children.into_iter().enumerate() {
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.status, Some(0), "{ran:?}");
        assert_eq!(sandbox.read(&format!("{at}.npy")), sandbox.read("0.npy"));
    }
    assert_eq!(sandbox.json(line)["setup"]["cached"], true);
}

#[test]
fn the_first_run_probes_and_the_next_does_not() {
    let sandbox = Sandbox::unprobed();
    assert!(sandbox.text("machine").contains("first use"));
    let first = sandbox.run("run dot N=1000 --json");
    assert_eq!(first.status, Some(0), "{first:?}");
    assert_eq!(serde_json::from_str::<Value>(&first.stdout).unwrap()["verified"]["ok"], true);
    assert_eq!(first.stderr.matches("Measuring").count(), 1);
    assert!(!first.stderr.contains(['\r', '\x1b']), "{first:?}");
    assert_eq!(sandbox.run("predict dot").stderr, "");
    assert_eq!(sandbox.json("machine local memory.bandwidth")["source"], "measured");
    sandbox.fails("probe -o absent/m.toml", 2, &["absent/m.toml"]);
}

#[test]
fn emitted_source_stands_alone() {
    let sandbox = Sandbox::new();
    let cc = |arguments: &str| {
        let mut cc = Command::new("cc");
        cc.args(arguments.split(' ')).current_dir(sandbox.path(""));
        let ran = Ran::from(cc.output().unwrap());
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    };
    sandbox.write("kernel.c", sandbox.text("emit softmax M=5 N=37 --target c"));
    cc("-c kernel.c");
    assert_eq!(sandbox.text("emit matmul M=13 N=37 K=9 --target c --main -o main.c"), "");
    cc("-O2 main.c -o main -lm -pthread");
    let ran = Ran::from(Command::new(sandbox.path("main")).output().unwrap());
    assert_eq!(ran.status, Some(0), "{ran:?}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    drop(reader);
    let ran = Ran::from(sandbox.command("explain causal").stdout(writer).output().unwrap());
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let coloured = |sandbox: &Sandbox| sandbox.text("predict dot").contains('\x1b');
    assert!(!coloured(&Sandbox::new()));
    let forced = Sandbox::new().with("CLICOLOR_FORCE", "1");
    assert!(coloured(&forced));
    assert!(!coloured(&forced.with("NO_COLOR", "1")));
}
