//! The commands on a file of C or Fortran.

use std::fs;
use std::path::Path;

use rhocast_testkit::EXAMPLES;
use serde_json::json;

use super::has_fortran;
use crate::sandbox::{Sandbox, npy, npy32};

const SCALE: &str = "void scale(int m, int n, float alpha, const float *a, float *b) {\n\
    for (int i = 0; i < m; i++)\n  for (int j = 1; j < n; j++)\n    b[i * n + j] = alpha * a[i * n + j - 1];\n}\n";
const SHIFT: &str = "subroutine shift(M, N, A, B)\nreal A(M, 0:N-1), B(M, N)\ndo j = 1, N\n  do i = 1, M\n\
    B(i, j) = A(i, j - 1) + 10 * i\n  end do\nend do\nend\n";

fn with(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox
}

fn example(name: &str) -> String {
    fs::read_to_string(Path::new(EXAMPLES).join("loops").join(name)).unwrap()
}

fn has_shape(sandbox: &Sandbox, file: &str, shape: &str) -> bool {
    String::from_utf8_lossy(&sandbox.read(file))
        .contains(&format!("'fortran_order': False, 'shape': {shape}"))
}

#[test]
fn run_checks_the_original_and_races_it() {
    let sandbox = with(&[("gemm.c", &example("gemm.c"))]);
    let page = sandbox
        .text("run gemm.c m=9 n=10 l=11 alpha=1.5")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for words in [
        "Yours takes",
        "the roofline allows",
        "-O3 -march=native`",
        "terms of C (line 6); --keep-order",
        "C, A and B are taken not to overlap",
        "the same results",
    ] {
        assert!(page.contains(words), "no {words:?} in {page}");
    }
}

#[test]
fn an_original_with_other_results_fails_the_run_and_one_that_does_not_build_is_a_warning() {
    let text = "void f(int n, double *x) {\n#ifdef __OPTIMIZE__\nOTHER\n#endif\nfor (int i = 0; i < n; i++) x[i] *= 2;\n}\n";
    let sandbox = with(&[("f.c", text)]);
    let ran = sandbox.run("run f.c n=5 -D OTHER=x[3]+=1e-9; --out x.npy");
    assert!(
        ran.status == Some(1)
            && ran.stderr.contains("x[3] is")
            && ran.stderr.contains("the original gives"),
        "{}",
        ran.stderr
    );
    assert_eq!(sandbox.listing(), ["f.c"]);
    for (fault, words) in [("nonsense", "nonsense"), ("__builtin_trap();", "signal")] {
        let run = sandbox.json(&format!("run f.c n=5 -D OTHER={fault}"));
        assert!(run["original"].is_null() && run["warnings"].to_string().contains(words), "{run}");
    }
}

#[test]
fn only_run_executes_the_source_and_a_file_without_macros_needs_no_compiler() {
    let mark = "int creat(const char *, int);\n__attribute__((constructor)) void mark(void) { creat(MARK, 0600); }\n";
    let sandbox = with(&[("plain.c", SCALE)]);
    sandbox.write("marks.c", format!("#define MARK {:?}\n{mark}{SCALE}", sandbox.path("ran")));
    for command in ["predict", "explain", "emit", "reach", "run --no-original"] {
        sandbox.text(&format!("{command} marks.c m=4 n=9"));
    }
    assert_eq!(sandbox.listing(), ["marks.c", "plain.c"]);
    assert_eq!(sandbox.json("run marks.c m=4 n=9")["original"]["ok"], true);
    assert_eq!(sandbox.listing(), ["marks.c", "plain.c", "ran"]);
    let bare = sandbox.with("PATH", "").with("CC", "");
    bare.text("explain plain.c m=4 n=9");
    bare.fails("predict marks.c m=4 n=9", 3, &["marks.c needs a preprocessor"]);
}

#[test]
fn a_pointer_takes_a_flat_file_a_matrix_or_more_than_it_needs() {
    let (sandbox, values) = (with(&[("scale.c", SCALE)]), [1., 2., 3., 4., 5., 6., 7.]);
    for (shape, count, sizes) in [("(2, 3)", 6, ""), ("(6,)", 6, "m=2 n=3"), ("(7,)", 7, "m=2 n=3")]
    {
        sandbox.write("a.npy", npy32(shape, &values[..count]));
        let given = if count == 7 { "--in b=a.npy" } else { "" };
        let page = sandbox.text(&format!(
            "run scale.c {sizes} alpha=-2 --in a=a.npy {given} --out b=b.npy --no-original"
        ));
        let kept = |at: usize| if count == 7 { values[at].into() } else { 0.0 };
        assert_eq!(sandbox.floats("b.npy"), [kept(0), -2., -4., kept(3), -8., -10., 7.][..count]);
        assert!(has_shape(&sandbox, "b.npy", shape), "{shape}");
        assert_eq!(page.contains("b starts as zeros"), given.is_empty(), "{page}");
    }
    sandbox.fails("run scale.c m=3 n=3 alpha=1 --in a=a.npy", 2, &["scale.c:4:", "out of range"]);
    sandbox.fails("run scale.c m=2 n=3 --in a=a.npy --out b=b.npy", 2, &["no file gives alpha"]);
    sandbox.fails("predict scale.c m=2.5 n=3", 2, &["m=2.5"]);
    sandbox.fails("predict scale.c m=2", 2, &["scale.c:1:", "n=1000"]);
}

#[test]
fn a_file_has_the_declared_shape_of_a_fortran_array_in_either_order() {
    let sandbox = with(&[("shift.f90", SHIFT)]);
    sandbox.write("rows.npy", npy32("(2, 3)", &[1., 2., 3., 4., 5., 6.]));
    sandbox.write(
        "columns.npy",
        npy(1, "<f4", true, "(2, 3)", bytemuck::cast_slice(&[1f32, 4., 2., 5., 3., 6.])),
    );
    for (file, more) in [
        ("rows", "m=2 --no-original"),
        ("columns", if has_fortran() { "N=3" } else { "--no-original" }),
    ] {
        let run = sandbox.json(&format!("run shift.f90 --in a={file}.npy --out b=b.npy {more}"));
        assert_eq!(run["sizes"], json!({"N": 3, "M": 2}));
        assert!(more.contains("--no") || run["original"]["error"] == 0.0, "{run}");
        assert_eq!(sandbox.floats("b.npy"), [11., 12., 13., 24., 25., 26.]);
        assert!(has_shape(&sandbox, "b.npy", "(2, 3)"));
    }
    sandbox.fails("predict shift.f90 m=3 --in a=rows.npy", 2, &["two values", "declared shape"]);
}

#[test]
fn a_plan_of_a_function_runs_without_its_source() {
    let sandbox = with(&[("scale.c", SCALE), ("shift.f90", SHIFT)]);
    sandbox.write("a.npy", npy32("(2, 3)", &[1., 2., 3., 4., 5., 6.]));
    let plan =
        sandbox.json("split scale.c alpha=-2 --in a=a.npy --in b=a.npy --on local:2 -o plan.json");
    fs::remove_file(sandbox.path("scale.c")).unwrap();
    for share in plan["shares"].as_array().unwrap() {
        sandbox.text(&format!("work plan.json --share {}", share["share"]));
    }
    sandbox.text("merge plan.json --out b=b.npy");
    assert_eq!(sandbox.floats("b.npy"), [1., -2., -4., 4., -8., -10.]);

    sandbox.fails(
        "split shift.f90 m=2 n=3 --on local:2",
        2,
        &["several dimensions", "--target moa"],
    );
    sandbox.write("row.f90", "subroutine row(n, a, x)\nreal x(n)\nx = a * x\nend\n");
    sandbox.text("split row.f90 n=99 --on local:2");
}

#[test]
fn a_size_may_stay_open_in_the_emitted_kernel_and_those_given_are_checked() {
    let sandbox = with(&[("scale.c", SCALE)]);
    let text = sandbox.text("emit scale.c n=3 alpha=2 --target moa");
    assert!(text.contains("n = 3") && !text.contains("m =") && !text.contains("alpha:"), "{text}");
    for (sizes, words) in [("n=3 n=4", "conflicts"), ("n=-3", "negative"), ("k=3", "`k`")] {
        sandbox.fails(&format!("emit scale.c {sizes} --target moa"), 2, &[words]);
    }
}

#[test]
fn the_emitted_kernel_is_the_one_that_runs() {
    let sandbox = with(&[("lu.c", &example("doolittle.c"))]);
    for (source, sizes) in [("lu.c", "n=40"), ("ij,jk,k->i", "i=5 j=6 k=7")] {
        sandbox.text(&format!("emit {source} {sizes} --target moa -o k.moa"));
        assert_eq!(
            sandbox.json("explain k.moa")["onf"],
            sandbox.json(&format!("explain {source} {sizes}"))["onf"]
        );
    }
    assert!(
        sandbox.text("emit lu.c --target moa").contains("kernel doolittle(A: inout f64[n, n]) {")
    );
    assert!(!sandbox.text("emit lu.c --target moa --keep-order").contains("sum("));
    sandbox.fails("emit lu.c --target moa -o lu.c", 2, &["would replace the input"]);
    sandbox.fails("predict matmul --keep-order", 2, &["C or Fortran"]);
}

#[test]
fn explain_tells_the_fate_of_each_loop_and_the_traffic_as_written() {
    let walk = "void walk(int n, double a[restrict n][n], double s[restrict n]) {\nfor (int j = 0; j < n; j++)\n\
        for (int i = 0; i < n; i++) s[j] += a[i][j];\nfor (int k = 1; k < n; k++) s[k] += s[k - 1];\n}\n";
    let sandbox = with(&[("walk.c", walk)]);
    let answer = sandbox.json("explain walk.c n=4000");
    let fates = answer["source"]["loops"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["line"], it["counter"], it["becomes"]]));
    assert_eq!(
        json!(Vec::from_iter(fates)),
        json!([[2, "j", ["free"]], [3, "i", ["reduction"]], [4, "k", ["for"]]])
    );
    assert_eq!(
        (&answer["source"]["reordered"], &answer["source"]["assumed_disjoint"]),
        (&json!(["s (line 3)"]), &json!([]))
    );
    // Down a column, each element brings a line of 64 bytes into L1, and is used again 4000 lines later.
    let near = |value: &serde_json::Value, expected: f64| {
        (value.as_f64().unwrap() / expected - 1.0).abs() < 0.1
    };
    assert!(
        near(&answer["as_written"]["traffic_bytes"]["L1"], 64.0 * 16e6),
        "{}",
        answer["as_written"]
    );
    assert!(
        near(&answer["as_written"]["reuse"]["arrays"][0]["spatial"]["lines"], 4000.0),
        "{}",
        answer["as_written"]
    );
    assert!(near(&answer["breakdown"]["arrays"][0]["traffic_bytes"]["L1"], 8.0 * 16e6));
}

#[test]
fn explain_says_why_a_source_moves_more_than_it_needs() {
    let nest = |loops: &str, body: &str| {
        let loops: String =
            loops.chars().map(|i| format!("for (int {i} = 0; {i} < n; {i}++)\n")).collect();
        format!(
            "void f(int n, double a[n][n], double b[n][n], double c[n][n]) {{\n{loops}{body};\n}}\n"
        )
    };
    for (text, words) in [
        (
            nest("ji", "c[i][j] = a[i][j] + b[j][i]"),
            "does not follow the order of a and c in memory",
        ),
        (nest("ikj", "c[i][j] += a[i][k] * b[k][j]"), "Lines of b leave a cache"),
        (nest("ij", "c[i][j] = a[i][j] + b[i][j]"), "keeps c out of the caches"),
        (nest("ij", "c[i][j] += a[i][j] + b[i][j]"), "saves little traffic"),
    ] {
        let page = with(&[("f.c", &text)]).text("explain f.c n=1000 --threads 1");
        assert!(page.contains(words), "{page}");
    }
}

#[test]
fn a_suite_with_headers_and_a_main_program_gives_its_kernel_and_its_sizes() {
    let suite = "#include <stdio.h>\n#include <suite.h>\n\
        static void show(int n, double *x) { for (int i = 0; i < n; i++) printf(\"%f\", x[i]); }\n\
        static void fill(int n, double *x) { for (int i = 0; i < n; i++) x[i] = i; }\n\
        static void kernel(int n, double VECTOR(x)) {\n#pragma scop\nfor (int i = 0; i < n; i++) x[i] *= 2;\n#pragma endscop\n}\n\
        int main(void) { int n = N; double x[N]; fill(n, x); kernel(n, x); show(n, x); }\n";
    let sandbox = with(&[("suite.c", suite)]);
    fs::create_dir(sandbox.path("include")).unwrap();
    sandbox
        .write("include/suite.h", "#ifndef N\n#define N 500\n#endif\n#define VECTOR(x) x[N + 0]\n");
    sandbox.fails("predict suite.c", 2, &["suite.c:2:", "suite.h", "give -I", "/include"]);
    assert_eq!(sandbox.json("predict suite.c -I include")["sizes"], json!({"n": 500}));
    assert_eq!(sandbox.json("predict suite.c -I include -D N=70")["flops"], 70);
    assert_eq!(sandbox.json("predict suite.c -I include --function fill")["kernel"], "fill");
    sandbox.fails("predict suite.c -I include n=501", 2, &["suite.c:7:", "out of range"]);
    sandbox.fails("predict suite.c -I include --function show", 2, &["suite.c:3:", "printf"]);
    sandbox.fails(
        "predict suite.c -I include --function other",
        2,
        &["show, fill, kernel and main"],
    );
    sandbox.fails("emit suite.c -I include --header -o include/suite.h", 2, &["suite.h"]);
}

#[test]
fn a_module_is_found_beside_the_source_and_a_main_program_gives_sizes() {
    let text = "module work\nuse kinds\nprivate\ncontains\nsubroutine halve(n, x)\nreal(wp) :: x(n)\nx = x / 2\nend subroutine\nend module\n\
        program main\nuse work\ninteger, parameter :: long = 3 * 7\nreal(8) :: x(long)\ncall halve(long, x)\nend program\n";
    let sandbox = with(&[("work.f90", text)]);
    sandbox.fails("predict work.f90", 2, &["work.f90:6:", "`wp` may be from the module `kinds`"]);
    sandbox
        .write("precision.f90", "module kinds\ninteger, parameter :: wp = kind(1d0)\nend module\n");
    let answer = sandbox.json(if has_fortran() { "run work.f90" } else { "predict work.f90" });
    assert_eq!(
        (&answer["arrays"][0]["dtype"], &answer["sizes"]),
        (&json!("f64"), &json!({"n": 21}))
    );
    assert!(!has_fortran() || answer["original"]["ok"] == true, "{answer}");
    assert_eq!(sandbox.listing(), ["precision.f90", "work.f90"]);
}

#[test]
fn the_sums_of_intrinsics_are_reordered_too() {
    let text = "subroutine f(n, x, s, k)\nreal x(n)\ns = sum(x)\nk = count(x > 0)\nend\n";
    let sandbox = with(&[("f.f90", text)]);
    assert_eq!(sandbox.json("predict f.f90 n=99")["source"]["reordered"], json!(["s (line 3)"]));
    assert_eq!(sandbox.json("predict f.f90 n=99 --keep-order")["source"]["reordered"], json!([]));
    assert_eq!(
        sandbox.text("emit f.f90 --target moa --keep-order").matches("sum[serial]").count(),
        1
    );
}

#[test]
fn the_headers_of_the_system_give_their_types_and_no_trouble() {
    let text = "#include <pthread.h>\n#include <signal.h>\n#include <stdint.h>\n#ifdef __x86_64__\n#include <immintrin.h>\n#endif\n\
        struct worker { pthread_t thread; sigset_t signals; };\n\
        void f(int64_t n, uint8_t *x) { _Pragma(\"omp simd\") for (int64_t i = 0; i < n; i++) x[i]++; }\n";
    assert_eq!(with(&[("f.c", text)]).json("predict f.c n=9")["arrays"][0]["dtype"], "u8");
}

#[test]
fn a_divisor_that_is_not_positive_is_refused_and_not_misread() {
    let sandbox = with(&[(
        "f.c",
        "void f(int n, int d, int x[n]) {\nfor (int i = 0; i < n; i++) x[i] = (x[i] - i) / d;\n}\n",
    )]);
    sandbox.text("predict f.c n=5 d=2");
    sandbox.fails("predict f.c n=5 d=-2", 2, &["f.c:2:", "the divisor is -2"]);
}

#[test]
fn neither_many_tails_nor_an_update_in_place_is_predicted_below_its_lower_bound() {
    let scale = "void scale(int n, double u[n][n]) {\n\
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) u[i][j] *= 2;\n}\n";
    let sandbox = with(&[("two.c", &example("two_products.c")), ("scale.c", scale)]);
    for file in ["two.c", "scale.c"] {
        for n in [200, 300, 500, 800, 1100] {
            let predicted = &sandbox.json(&format!("predict {file} n={n}"))["predicted"];
            let [time, least] = ["time_s", "least_s"].map(|key| predicted[key].as_f64().unwrap());
            assert!(time >= least, "{file} n={n}: {time} against {least}");
        }
    }
}
