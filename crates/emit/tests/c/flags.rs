//! A file for x86-64 under other flags than those of its first comment, and on other processors.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rhocast_algebra::DType::{self, Bf16, F16, F32, F64};
use rhocast_emit::c::{Isa, standalone};
use rhocast_testkit::{dnf, shapes, skip};
use tempfile::TempDir;

use crate::standalone::plain_loops;
use crate::{compiler, derived, output};

/// What CMake's Release mode gives.
const RELEASE: &str = "-O3 -DNDEBUG";

fn source(kernel: &str, dtype: DType, isa: Isa, main: bool) -> String {
    let shape = if isa == Isa::Avx512 { shapes::avx512() } else { shapes::avx2() };
    let dnf = dnf(kernel, dtype, &[("M", 24), ("N", 131)]);
    standalone(&derived(&dnf, &shape), isa, "", main.then(|| plain_loops(&dnf)).as_ref())
}

/// The folder of the file `out`, and what the compiler said.
fn build(cc: &str, source: &str, flags: &str) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.c"), source).unwrap();
    let mut command = Command::new(cc);
    command.args(["k.c", "-o", "out", "-pthread", "-Wall", "-Wextra", "-Werror"]);
    let ran = command.args(flags.split(' ')).current_dir(&folder).output().unwrap();
    let said = String::from_utf8(ran.stderr).unwrap();
    assert!(ran.status.success(), "{command:?}\n{said}");
    (folder, said)
}

/// The exit status and all the words of `out` on one of QEMU's processors.
fn run_on(cpu: &str, folder: &TempDir) -> Option<(Option<i32>, String)> {
    let mut qemu = Command::new("qemu-x86_64");
    let ran = qemu.args(["-cpu", cpu]).arg(folder.path().join("out")).output();
    let ran = ran.inspect_err(|_| skip("qemu-x86_64")).ok()?;
    Some((ran.status.code(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap()))
}

#[test]
fn with_no_flag_for_them_the_code_has_its_machines_instructions() {
    if Command::new("objdump").arg("--version").output().is_err() {
        return skip("objdump");
    }
    for cc in ["gcc", "clang"].into_iter().filter_map(compiler) {
        for (isa, register) in [(Isa::Avx2, "%ymm"), (Isa::Avx512, "%zmm")] {
            for flags in [RELEASE, "-O2 -mavx2", "-O2 -march=nocona"] {
                let source = source("layernorm", F16, isa, false);
                let (folder, said) = build(cc.command(), &source, &format!("{flags} -c"));
                let code =
                    output(Command::new("objdump").args(["-dr", "out"]).current_dir(&folder));
                let wide = code.lines().filter(|line| line.contains(register));
                let names: BTreeSet<_> = wide.flat_map(str::split_whitespace).collect();
                let has = |start: &str| names.iter().any(|name| name.starts_with(start));
                assert!(has("vfmadd") && has("vcvtph2ps") && has("vcvtps2ph"), "{isa:?} {flags}");
                assert!(!code.contains("fmaf") && said.is_empty(), "{isa:?} {flags}: {said}");
            }
        }
    }
}

#[test]
fn such_a_program_verifies_itself_or_says_what_the_processor_lacks() {
    for cc in ["gcc", "clang"].into_iter().filter_map(compiler) {
        for (kernel, dtype) in [("softmax", F32), ("layernorm", Bf16), ("gemv", F64)] {
            let source = source(kernel, dtype, Isa::Avx2, true);
            let (folder, _) = build(cc.command(), &source, &format!("{RELEASE} -lm"));
            let Some((status, said)) = run_on("Haswell", &folder) else { return };
            assert!(status == Some(0) && said.starts_with("verified"), "{kernel}: {said}");
            for cpu in ["qemu64", "SandyBridge", "Haswell,-fma"] {
                let (status, said) = run_on(cpu, &folder).unwrap();
                assert!(status == Some(3) && said.contains("lacks AVX2 with FMA"), "{cpu}: {said}");
            }
        }
    }
}

#[test]
fn the_entry_point_writes_nothing_on_a_processor_that_lacks_them() {
    let Some(cc) = compiler("cc") else { return };
    let caller = "int main(void) {
          static float a[24 * 131], x[131], y[24] = {7};
          return rhocast_gemv(a, x, y) != -3 || y[0] != 7;
        }";
    let (folder, _) =
        build(cc.command(), &(source("gemv", F32, Isa::Avx512, false) + caller), RELEASE);
    let Some((status, said)) = run_on("Haswell", &folder) else { return };
    assert_eq!(status, Some(0), "{said}");
}

#[test]
fn flags_that_describe_a_lesser_processor_are_obeyed_with_a_message() {
    let source = source("gemv", F32, Isa::Avx512, true);
    for cc in ["gcc", "clang"].into_iter().filter_map(compiler) {
        for (flags, cpu, message) in [
            ("-O2 -march=haswell", "Haswell", Some("is derived for AVX-512")),
            ("-O2 -march=nehalem", "Nehalem", Some("is derived for AVX-512")),
            ("-O0 -mavx2 -mfma", "Haswell", Some("without optimization")),
            ("-O2 -DRHOCAST_PORTABLE", "qemu64", None),
        ] {
            let (folder, said) = build(cc.command(), &source, &format!("{flags} -lm"));
            assert_eq!(said.contains(message.unwrap_or("slower")), message.is_some(), "{said}");
            let Some((status, said)) = run_on(cpu, &folder) else { return };
            assert!(status == Some(0) && said.starts_with("verified"), "{flags}: {said}");
        }
    }
}
