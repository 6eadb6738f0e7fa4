//! rhocast's own machine code: without a compiler, as assembly, and under a system's rules.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::sandbox::{Ran, Sandbox};

const AVX512: &str = "--set isa=avx512 --set vector.width=64B --set vector.registers=32";

fn cc(sandbox: &Sandbox, arguments: &str) {
    let ran = Command::new("cc").args(arguments.split(' ')).current_dir(sandbox.path("")).output();
    let ran = Ran::from(ran.unwrap());
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}

#[test]
fn kernels_run_without_a_compiler() {
    let sandbox = Sandbox::new().with("CC", "").with("PATH", "");
    let run = sandbox.json("run causal N=70");
    assert!(run["verified"]["ok"] == true && run["units"]["fma"]["reached"] == true, "{run}");
    assert_eq!(sandbox.json("doctor")["ready"], true);
    assert_eq!(sandbox.json("compare dot N=99 --b=scalar --rounds 2")["b"]["verified"]["ok"], true);
    sandbox.text("split matmul M=64 --on local:2 --threads 1 -o plan.json");
    (0..2).for_each(|share| drop(sandbox.text(&format!("work plan.json --share {share}"))));
    assert!(sandbox.text("merge plan.json").contains("verified"));
    sandbox.fails("run dot --target c", 3, &["C compiler"]);
    sandbox.text("split matmul M=64 --on local --target c -o c.json");
    sandbox.fails("work c.json", 3, &["C compiler"]);
    sandbox.with("RHOCAST_TARGET", "gcc").fails("run dot", 2, &["RHOCAST_TARGET", "c or asm"]);
}

#[test]
fn a_lever_is_raced_against_the_same_compiler() {
    let found = Sandbox::new().json("compare dot N=99 --b=--lever=fast-math --rounds 2");
    assert!(found["a"]["flags"].is_array() && found["b"]["flags"].is_array(), "{found}");
}

#[test]
fn the_assembly_is_a_function_that_c_can_call() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", "kernel k(x: f32[37], n: 0..=37) -> y: f32[37] {\n y[i] = where(i < n, 2 * x[i] + 0.5, 0)\n}");
    sandbox.text("emit k.moa --target asm -o k.s");
    let heading = String::from_utf8(sandbox.read("k.s")).unwrap();
    for line in [
        "# Workers in each phase: 1\n",
        "# Arrays: x: f32[37], y: f32[37]\n",
        "# Integers: n in 0..=37\n",
    ] {
        assert!(heading.contains(line), "{heading}");
    }
    sandbox.write(
        "main.c",
        "void rhocast_phase(int, int, void *const *, const long long *, char *);
        int main(void) {
          float x[37], y[37];
          void *arrays[] = {x, y};
          long long n = 30;
          for (int i = 0; i < 37; i++) x[i] = i;
          rhocast_phase(0, 0, arrays, &n, 0);
          for (int i = 0; i < 37; i++) if (y[i] != (i < n ? 2 * i + 0.5f : 0)) return 1;
          return 0;
        }",
    );
    cc(&sandbox, "main.c k.s -o main");
    assert!(Command::new(sandbox.path("main")).status().unwrap().success());
}

#[test]
fn reach_finds_the_same_in_the_assembly_and_in_what_the_assembler_makes_of_it() {
    let sandbox = Sandbox::new();
    let kernels = [
        "causal",
        "transpose --dtype bf16",
        "layernorm M=4096 N=4099 --dtype f16",
        "conv --dtype f64",
    ];
    for (kernel, machine) in kernels.iter().flat_map(|kernel| [(kernel, ""), (kernel, AVX512)]) {
        sandbox.text(&format!("emit {kernel} {machine} --target asm -o k.s"));
        cc(&sandbox, "-shared k.s -o k.so");
        let [text, binary] =
            ["k.s", "k.so"].map(|file| sandbox.json(&format!("reach {file} --function rc_")));
        assert_eq!(text["units"], binary["units"], "{kernel} {machine}");
        let is_wide = String::from_utf8(sandbox.read("k.s")).unwrap().contains("%zmm");
        assert_eq!(is_wide, machine == AVX512);
    }
}

#[test]
fn assembly_is_refused_where_it_cannot_serve() {
    let sandbox = Sandbox::new();
    sandbox.fails("emit dot --target asm --main", 2, &["no program", "--target c"]);
    sandbox.fails("emit dot --target asm --set isa=neon", 2, &["x86-64", "neon"]);
    sandbox.fails("emit dot --target asm --machine a100", 2, &["`asm` is for CPUs", "cuda"]);
}

#[test]
fn explain_counts_each_use_of_the_stack_in_a_loop() {
    // All the products wait for the sum that each is divided by, and sixteen registers cannot hold them.
    let terms: Vec<String> = (0..24).map(|at| format!("(x[{at},i] * x[{},i])", at + 1)).collect();
    let (sum, product) = (terms.join(" + "), terms.join(" * "));
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.moa",
        format!("kernel k(x: f32[25,800]) -> y: f32[800] {{\n y[i] = ({sum}) / ({product})\n}}"),
    );
    let code = &sandbox.json("explain k.moa")["code"];
    let inner = &code["loops"][0];
    let lines = inner["assembly"].as_array().unwrap().iter().filter_map(Value::as_str);
    let uses: Vec<&str> = lines.filter(|line| line.contains("(%rsp)")).collect();
    let stores = uses.iter().filter(|line| line.ends_with("(%rsp)")).count();
    assert!(stores >= 8, "{inner}");
    assert_eq!(
        [&inner["spills"]["stores"], &inner["spills"]["reloads"]],
        [stores, uses.len() - stores]
    );

    let page = sandbox.text("explain matmul");
    assert!(
        page.contains("The busiest is the loop over k in C") && page.contains("vfmadd231ps"),
        "{page}"
    );
    assert_eq!(sandbox.json("explain matmul --target c")["code"], Value::Null);
}

#[test]
fn profilers_get_the_names_only_on_request() {
    for (value, wanted) in [("1", true), ("0", false)] {
        let sandbox = Sandbox::new().with("RHOCAST_PERF_MAP", value);
        let mut child = sandbox.command("run dot N=99").stdout(Stdio::null()).spawn().unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        assert!(child.wait().unwrap().success());
        assert_eq!(fs::exists(&path).unwrap(), wanted);
        let Ok(map) = fs::read_to_string(&path) else { continue };
        fs::remove_file(path).unwrap();
        let rows: Vec<Vec<&str>> = map.lines().map(|line| line.splitn(3, ' ').collect()).collect();
        let [start, size] = [0, 1].map(|at| u64::from_str_radix(rows[0][at], 16).unwrap());
        assert_eq!([rows[0][2], rows[1][2]], ["dot N=99 rhocast_phase", "dot N=99 rc_phase0"]);
        assert_eq!(rows[1][0], format!("{:x}", start + size));
    }
}

/// Runs a command as systemd's `MemoryDenyWriteExecute` does: no page may become executable.
const WITHOUT_NEW_CODE: &str = "
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {6, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 9;
  return execv(words[1], words + 1);
}";

#[test]
fn a_system_that_forbids_new_code_is_told_of_the_c_path() {
    let sandbox = Sandbox::new();
    sandbox.write("strict.c", WITHOUT_NEW_CODE);
    cc(&sandbox, "strict.c -o strict");
    let run = |line: &str, target: &str| {
        let mut strict = Command::new(sandbox.path("strict"));
        strict.arg(env!("CARGO_BIN_EXE_rhocast")).args(line.split(' '));
        Ran::from(
            strict
                .env("RHOCAST_HOME", sandbox.path("home"))
                .env("RHOCAST_TARGET", target)
                .output()
                .unwrap(),
        )
    };
    for line in ["run dot N=99", "doctor"] {
        let ran = run(line, "");
        assert!(ran.status == Some(3) && ran.stderr.contains("--target c"), "{ran:?}");
    }
    for ran in [run("run dot N=99 --target c", ""), run("run dot N=99", "c")] {
        assert!(ran.status == Some(0) && ran.stdout.contains("verified"), "{ran:?}");
    }
}
