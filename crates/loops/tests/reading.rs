//! Sources that need no compiler: what they become, or why they are refused.

use std::fs;
use std::time::Instant;

use rhocast_loops::{Error, Fit, Function, Language, Reading};

/// The kernel's text, or the refusal.
fn read(name: &str, text: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    let reading = Reading { function: Some("f".into()), ..Reading::default() };
    let function = Function::read(&path, Language::of(&path).unwrap(), &reading);
    match function.and_then(|function| function.translate(&Fit::default())) {
        Ok(translation) => Ok(translation.text),
        Err(Error::Input(message) | Error::Environment(message)) => Err(message),
    }
}

#[track_caller]
fn assert_has(name: &str, text: &str, words: &str) {
    let kernel = read(name, text).unwrap();
    assert!(kernel.contains(words), "{kernel}");
}

#[track_caller]
fn assert_refused(name: &str, text: &str, words: &str) {
    let message = read(name, text).unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_time_is_linear_in_the_number_of_nests() {
    let nest = "{ double w[n * n]; for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) w[i * n + j] = x[j];\n\
        if (x[0] > 1) for (int i = 0; i < n; i++) { double t = w[i * n] * 3; x[i] = t * t; } }\n";
    let seconds_per_nest = |count: usize| {
        let start = Instant::now();
        read("f.c", &format!("void f(int n, double x[n]) {{\n{}}}\n", nest.repeat(count))).unwrap();
        start.elapsed().as_secs_f64() / count as f64
    };
    // Other tests can only slow a run down, and a short one may escape them.
    let few = [(); 3].map(|()| seconds_per_nest(20)).into_iter().fold(0.0, f64::max);
    let many = seconds_per_nest(500);
    assert!(many < 4.0 * few, "{many} s for each of many, and {few} s for each of few");
}

#[test]
fn a_copy_of_a_pointer_may_be_null_if_the_pointer_may() {
    let text = |assignment: &str| {
        format!(
            "void add(int n, double *y, double *b) {{ for (int i = 0; i < n; i++) if (b) y[i] += b[i]; }}\n\
             void f(int n, int on, double y[n], double b[n]) {{ double *p = 0; {assignment} add(n, y, p); }}"
        )
    };
    assert_refused("f.c", &text("if (on) p = b;"), "`b` may be null");
    assert_refused("f.c", &text("if (on) p = b; p = (double *)p;"), "`b` may be null");
    assert_has("f.c", &text("p = b;"), "y[i] += b[i]");
}

#[test]
fn the_test_of_a_loop_may_not_change_a_variable_of_the_file() {
    let text = "double calls; int limit(int n) { calls += 1; return n; }\n\
        void f(int n, double x[n]) { for (int i = 0; i < limit(n); i++) x[i] = 1; }";
    assert_refused("f.c", text, "anew in each step");
}

#[test]
fn extents_whose_product_overflows_do_no_harm() {
    assert_has(
        "f.c",
        "void f(double x[1]) { double a[1][1L << 32][1L << 32]; x[0] = 1; }",
        "x[0] = 1",
    );
}

#[test]
fn fortran_that_would_be_misread_is_refused() {
    let others = "pure function g(v)\nreal, intent(in) :: v\ng = v * v - 1\nend\n\
        subroutine tail(n, x)\nreal x(n)\ncall clear(n - 1, x(2))\nend\n\
        subroutine clear(n, x)\nreal x(n)\nx = 0\nend\n\
        subroutine twice(n, v, x)\nreal, value :: v(n)\nreal x(n)\nx = 2 * v\nend\n";
    let text = |statement: &str| {
        format!("subroutine f(n, a, x)\nreal a(n, n), x(n)\n{statement}\nend\n{others}")
    };
    for (statement, reason) in [
        ("forall (i = 1:n, g(x(i)) > 0) x(i) = 0", "index of a `forall`"),
        ("x = [(g(a(i, i)), i = 1, n)]", "implied `do`"),
        ("call tail(n, a(1, :))", "section with gaps"),
        ("call tail(n, x(n:1:-1))", "section with gaps"),
        ("call twice(n, a(:, 1), x)", "passed by value"),
        ("enum, bind(c)\nenumerator :: left = 3\nend enum\nx = left", "`left` is an enumerator"),
    ] {
        assert_refused("f.f90", &text(statement), reason);
    }
    assert_has("f.f90", &text("call tail(n, a(:, 1))"), "a[0, i in 1..n] = 0");
}
