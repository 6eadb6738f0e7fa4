//! An emitted file needs nothing but a C compiler, and is used as its first comment says.

use std::fs;
use std::path::Path;
use std::process::Command;

use rhocast_algebra::{DType, Dnf};
use rhocast_derive::{Options, Realization, derive};
use rhocast_emit::c::{self, Isa, standalone};
use rhocast_onf::Onf;
use rhocast_testkit::{dnf, shapes};

use crate::{compiler, derived, output};

pub fn plain_loops(dnf: &Dnf) -> Onf {
    let options = Options { threads: 1, realization: Realization::Scalar { order: Vec::new() } };
    derive(dnf, &shapes::avx2(), &options).unwrap().onf
}

/// Compiles `source` in `folder` by the command in its first comment, with no warning allowed.
fn build(cc: &str, source: &str, folder: &Path, name: &str) {
    let advice = source.lines().find_map(|line| line.strip_prefix(" *   cc ")).unwrap();
    fs::write(folder.join(format!("{name}.c")), source).unwrap();
    let flags = advice.split(' ').map(|flag| flag.replace("FILE", name));
    output(Command::new(cc).args(flags).args(["-Wall", "-Wextra", "-Werror"]).current_dir(folder));
}

/// The exit status and the output of the main program in `source`.
fn run(cc: &str, source: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    build(cc, source, folder.path(), "main");
    let ran = Command::new(folder.path().join("a.out")).output().unwrap();
    (ran.status.code(), String::from_utf8(ran.stdout).unwrap())
}

#[test]
fn main_programs_build_without_warnings_and_verify() {
    let cases = [
        dnf("causal", DType::F32, &[("H", 2), ("N", 37), ("D", 9)]),
        dnf("layernorm", DType::Bf16, &[("M", 5), ("N", 77)]),
        dnf("transpose", DType::F16, &[("M", 35), ("N", 77)]),
        dnf("dot", DType::F64, &[("N", 1_000_003)]),
    ];
    for cc in ["gcc", "clang"].into_iter().filter_map(compiler) {
        for (dnf, shape) in cases.iter().zip(shapes::real().iter().cycle()) {
            let source = standalone(
                &derived(dnf, shape),
                Isa::of(None, shape.vector_bytes),
                "",
                Some(&plain_loops(dnf)),
            );
            let (status, said) = run(cc.command(), &source);
            assert!(status == Some(0) && said.starts_with("verified"), "{said}\n{dnf}");
        }
    }
}

#[test]
fn a_main_program_exits_1_on_a_wrong_result() {
    let Some(cc) = compiler("cc") else { return };
    let scaled = |last: &str| {
        let body = format!("y[i] = x[i] * where(i < 98, 2, {last})");
        dnf(&format!("kernel k(x: f32[99]) -> y: f32[99] {{\n{body}\n}}"), DType::F32, &[])
    };
    let (kernel, reference) = (scaled("2.000001"), scaled("2"));
    let source = standalone(
        &derived(&kernel, &shapes::avx2()),
        Isa::Avx2,
        "",
        Some(&plain_loops(&reference)),
    );
    let (status, said) = run(cc.command(), &source);
    assert!(status == Some(1) && said.starts_with("wrong: element 98 of y"), "{said}");
}

#[test]
fn a_main_program_takes_inputs_that_show_an_error_or_verifies_nothing() {
    let Some(cc) = compiler("cc") else { return };
    let kernel = |value: &str| {
        dnf(&format!("kernel k(x: f32[99]) -> y: f32[] {{\ny = {value}\n}}"), DType::F32, &[])
    };
    let outcome = |value, reference| {
        let (onf, plain) =
            (derived(&kernel(value), &shapes::avx2()), plain_loops(&kernel(reference)));
        run(cc.command(), &standalone(&onf, Isa::Avx2, "", Some(&plain)))
    };
    // On signed inputs, both are NaN.
    assert_eq!(outcome("2 * sum(i: log(x[i]))", "sum(i: log(x[i]))").0, Some(1));
    let (status, said) = outcome("sum(i: log(x[i] - 2))", "sum(i: log(x[i] - 2))");
    assert!(status == Some(0) && said.starts_with("not verified"), "{said}");
}

#[test]
fn two_files_link_into_one_program_whatever_their_names() {
    let Some(cc) = compiler("cc") else { return };
    let prefix = "kernel exit(int: f32[40], errno: 0..=40) -> NULL: f32[] {
        NULL = sum(for < errno: int[for])
    }";
    let double = "kernel free(rc_int: f32[40], linux: inout f32[40]) {
        linux[worker] += 2 * rc_int[worker]
    }";
    let caller = "
        int rhocast_exit(const float *x, float *sum, long long count);
        int rhocast_free(const float *x, float *y);
        int main(void) {
          float x[40], y[40], sum;
          for (int i = 0; i < 40; i++) x[i] = i, y[i] = 1;
          if (rhocast_free(x, y)) return 1;
          for (int count = 0; count <= 40; count++)
            if (rhocast_exit(y, &sum, count) || sum != count * count) return 2;
          return rhocast_exit(y, &sum, 41) == -2 ? 0 : 3;
        }";
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("prefix", prefix), ("double", double)] {
        let onf = derived(&dnf(text, DType::F32, &[]), &shapes::avx2());
        let heading = "*/ #error a heading is only text ??/\n/* \\";
        build(cc.command(), &standalone(&onf, Isa::Avx2, heading, None), folder.path(), name);
    }
    fs::write(folder.path().join("caller.c"), caller).unwrap();
    let link = ["caller.c", "prefix.o", "double.o", "-pthread", "-lm"];
    output(Command::new(cc.command()).args(link).current_dir(folder.path()));
    output(&mut Command::new(folder.path().join("a.out")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_context_and_a_team_give_the_bits_of_a_plain_call_with_no_thread_or_memory_of_their_own() {
    let Some(cc) = compiler("gcc") else { return };
    // One has phases that follow each other. The other jumps, and has a check that can fail.
    let centre = "kernel centre(x: f64[200000]) -> y: f64[200000] {
        y = x - sum(i: x[i]) / 200000
    }";
    let relax = "kernel relax(at: i32[], u: inout f64[200000], steps: 0..=9) {
        for t < 9 while t < steps {
            u[i in 1..199999] = (u[i-1] + u[i+1]) / 2 + u[at + t]
        }
    }";
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("centre", centre), ("relax", relax)] {
        let onf = derived(&dnf(text, DType::F64, &[]), &shapes::avx2());
        assert!(onf.workers() > 1 && onf.status.is_some() == (name == "relax"), "{onf}");
        build(cc.command(), &standalone(&onf, Isa::Avx2, "", None), folder.path(), name);
        fs::write(folder.path().join(format!("{name}.h")), c::header(&onf, "*/ #error")).unwrap();
    }
    fs::write(folder.path().join("repeated.c"), include_str!("repeated.c")).unwrap();
    let link = "-Wall -Wextra -Werror -fopenmp repeated.c centre.o relax.o -pthread -lm \
                -Wl,--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=pthread_create";
    output(Command::new(cc.command()).args(link.split(' ')).current_dir(folder.path()));
    output(&mut Command::new(folder.path().join("a.out")));
}
