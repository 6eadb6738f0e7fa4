//! The x86-64 instructions of the inner loops. Nothing is run, so the host need not have them.

use std::fs;
use std::process::Command;

use rhocast_algebra::DType::{self, Bf16, F16, F32, F64};
use rhocast_device::Compiler;
use rhocast_machine::Shape;
use rhocast_testkit::{dnf, shapes};

use crate::{compiler, derived, output};

/// A shape, the flags for a host that has it, and the name of its vector registers.
struct Host {
    shape: fn() -> Shape,
    flags: &'static str,
    register: &'static str,
}

const AVX2: Host =
    Host { shape: shapes::avx2, flags: "-mavx2 -mfma -mf16c -mtune=haswell", register: "%ymm" };
const AVX512: Host = Host {
    shape: shapes::avx512,
    flags: "-mavx2 -mfma -mf16c -mavx512f -mavx512vl -mavx512bw -mavx512dq \
            -mtune=skylake-avx512 -mprefer-vector-width=512",
    register: "%zmm",
};

/// The instructions of each loop that holds no other.
fn inner_loops(cc: &Compiler, host: &Host, kernel: &str, dtype: DType) -> Vec<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let mut words = kernel.split(' ');
    let name = words.next().unwrap();
    let sizes =
        words.map(|word| word.split_once('=').map(|(n, v)| (n, v.parse().unwrap())).unwrap());
    let onf = derived(&dnf(name, dtype, &sizes.collect::<Vec<_>>()), &(host.shape)());
    fs::write(folder.path().join("k.c"), rhocast_emit::c::module(&onf, Default::default()))
        .unwrap();
    let pinned = cc.flags().into_iter().filter(|flag| !flag.starts_with("-m"));
    let mut build = Command::new(cc.command());
    // With a frame pointer, %rbp can point at nothing but the stack.
    build.args(pinned).args(host.flags.split(' ')).args([
        "-fno-omit-frame-pointer",
        "-fPIC",
        "-c",
        "k.c",
    ]);
    output(build.current_dir(folder.path()));
    let mut objdump = Command::new("objdump");
    let listing = output(objdump.args(["-d", "--no-show-raw-insn"]).arg(folder.path().join("k.o")));

    let address = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    let instruction =
        |line| str::split_once(line, ":\t").and_then(|(at, text)| Some((address(at)?, text)));
    let code: Vec<(u64, &str)> = listing.lines().filter_map(instruction).collect();
    let back_edge = |(at, text): &(u64, &str)| {
        let target = address(text.strip_prefix('j')?.split_whitespace().nth(1)?)?;
        (target <= *at).then_some(target..=*at)
    };
    let body = |range: std::ops::RangeInclusive<u64>| {
        let inside = code.iter().filter(|(at, _)| range.contains(at));
        inside.map(|(_, text)| text.to_string()).collect::<Vec<_>>()
    };
    let is_straight = |body: &Vec<String>| {
        !body.iter().any(|text| text.starts_with("jmp") || text.starts_with("ret"))
    };
    let edges: Vec<_> = code.iter().filter_map(back_edge).collect();
    let is_inner = |edge: &&std::ops::RangeInclusive<u64>| {
        !edges.iter().any(|other| other.end() != edge.end() && edge.contains(other.end()))
    };
    edges.iter().filter(is_inner).cloned().map(body).filter(is_straight).collect()
}

fn is_fma(text: &str, host: &Host) -> bool {
    text.starts_with("vfmadd") && text.contains(host.register)
}

fn is_spill(text: &str) -> bool {
    text.contains("mm") && (text.contains("(%rsp)") || text.contains("(%rbp)"))
}

fn check(cc: &str, host: &Host) {
    let Some(cc) = compiler(cc) else { return };
    if Command::new("objdump").arg("--version").output().is_err() {
        return rhocast_testkit::skip("objdump");
    }
    let cases = [
        ("matmul", F32),
        ("matmul", F64),
        ("matmul", Bf16),
        ("gemv", F16),
        ("gemv", Bf16),
        ("dot", F32),
        ("conv", F32),
        ("causal", F32),
        ("causal N=2048 T=512 D=128", F32),
        ("decode", F32),
        ("softmax", F32),
    ];
    let mut faults = Vec::new();
    for (kernel, dtype) in cases {
        let mut loops = inner_loops(&cc, host, kernel, dtype);
        loops.retain(|body| body.iter().any(|text| is_fma(text, host)));
        assert!(!loops.is_empty(), "{kernel} in {dtype} has no loop of {} FMAs", host.register);
        for body in loops {
            let bad: Vec<_> =
                body.iter().filter(|text| is_spill(text) || text.starts_with("call")).collect();
            // Several `exp`s in step, with their constants, want more than sixteen registers.
            let has_exp = body.iter().any(|text| text.starts_with("vmin"));
            let allowed =
                if has_exp && (host.shape)().registers <= 16 { body.len() / 12 } else { 0 };
            if bad.len() > allowed {
                faults.push(format!("{kernel} in {dtype}, in a loop of {}: {bad:?}", body.len()));
            }
        }
    }
    assert!(faults.is_empty(), "these loops spill or call:\n{}", faults.join("\n"));
}

#[test]
fn gcc_keeps_inner_loops_in_ymm_registers() {
    check("gcc", &AVX2);
}

#[test]
fn gcc_keeps_inner_loops_in_zmm_registers() {
    check("gcc", &AVX512);
}

#[test]
fn clang_keeps_inner_loops_in_ymm_registers() {
    check("clang", &AVX2);
}

#[test]
fn clang_keeps_inner_loops_in_zmm_registers() {
    check("clang", &AVX512);
}
