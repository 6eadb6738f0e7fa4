//! Sources that need no compiler: what they become, or why they are refused.

use std::fs;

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

#[test]
fn an_array_and_the_array_in_its_subscript_both_get_their_rows() {
    let text = "void f(int n, int m, const int *p, double *a) {\n\
        for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < m; k++)\n\
        a[p[i * n + j] * m + k] += 1; }";
    assert_has("f.c", text, "a[p[i, j], k");
}

#[test]
fn an_unsigned_phase_wraps_around() {
    let text = "void f(int n, double y[n]) { unsigned s = 0;\n\
        for (int i = 0; i < n; i++) { y[i] = s; s += 2654435769u; } }";
    assert_has("f.c", text, "& 4294967295");
}

#[test]
fn a_comment_may_end_on_the_line_of_a_pragma() {
    let text = "void f(double x[1], double y[1]) {\n/*\n#pragma omp simd */\nx[0] = 1;\n/* next */\ny[0] = 2; }";
    assert_has("f.c", text, "x[0] = 1");
}

#[test]
fn a_mask_may_be_a_logical_scalar() {
    let text = "subroutine f(n, a, s, on)\nreal a(n); logical on\ns = sum(a, mask=on)\nend\n";
    assert_has("f.f90", text, "on != 0");
}

#[test]
fn the_value_of_an_intrinsic_is_taken_before_a_call_changes_its_argument() {
    let text = "subroutine f(n, a)\nreal a(n)\ncall g(n, cshift(a, 1), a)\nend\n\
        subroutine g(n, old, a)\nreal old(n), a(n)\ndo i = 1, n\na(i) = old(i)\nend do\nend\n";
    let kernel = read("f.f90", text).unwrap();
    assert!(!kernel.contains("for i"), "{kernel}");
}

#[test]
fn an_external_function_hides_an_intrinsic_inside_constructs_too() {
    let text = "subroutine f(n, x)\nreal x(n)\nexternal erf\nassociate (y => x)\ny(1) = erf(y(2))\n\
        end associate\nend\nfunction erf(v)\nerf = v + 7\nend\n";
    assert_has("f.f90", text, "+ 7");
}

#[test]
fn a_pointer_whose_value_depends_on_an_earlier_step_is_refused() {
    let text = |body: &str| {
        format!(
            "void *malloc(unsigned long); static const double table[3] = {{1, 2, 3}};\n\
             void f(int n, double y[n], double b[n]) {{ {body} }}"
        )
    };
    for (body, reason) in [
        (
            "double *p = b; for (int i = 0; i < n; i++) { if (p) y[i] += p[i]; if (y[i] > 0) p = 0; }",
            "`p` may become null",
        ),
        (
            "double *first; for (int t = 0; t < 3; t++) { double *c = malloc(8); *c = t; if (t == 0) first = c; } y[0] = *first;",
            "`first` keeps memory",
        ),
        ("static const double *p = table; y[0] = *p++;", "`p` is static"),
    ] {
        assert_refused("f.c", &text(body), reason);
    }
    let own = "for (int i = 0; i < n; i++) { double *p = b; if (p) y[i] += p[i]; p = 0; }";
    assert_has("f.c", &text(own), "y[i] += b[i]");
}

#[test]
fn an_internal_procedure_sets_an_implicit_variable_of_its_host() {
    let text = "subroutine f(n, x)\nreal x(n)\ncall g\nx = s\ncontains\nsubroutine g\ns = 2\nend subroutine\nend\n";
    let kernel = read("f.f90", text).unwrap();
    assert!(kernel.contains("= 2"), "{kernel}");
}
