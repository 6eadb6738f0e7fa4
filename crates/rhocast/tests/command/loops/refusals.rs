//! What is not read is refused, with its line and the reason.

use std::fs;
use std::path::Path;

use rhocast::{Kernel, Options};
use rhocast_testkit::EXAMPLES;
use rhocast_testkit::fuzz::fuzz;

fn outcome(folder: &Path, name: &str, text: &str) -> Result<(), String> {
    fs::write(folder.join(name), text).unwrap();
    let kernel = Kernel::from_file(folder.join(name)).map_err(|error| error.to_string())?;
    let options = kernel.sizes().fold(Options::new(), |options, size| options.size(size, 8));
    kernel.bind(&options).map(drop).map_err(|error| error.to_string())
}

/// Each statement is on line 3, between a head and a tail.
fn check(name: &str, [head, tail]: [&str; 2], cases: &[(&str, &str)]) {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(outcome(folder.path(), name, &format!("{head}\n\n{tail}")), Ok(()));
    for (statement, reason) in cases {
        let message = outcome(folder.path(), name, &format!("{head}\n{statement}\n{tail}"))
            .expect_err(statement);
        let shown: String = statement.chars().take(40).collect();
        assert!(
            [&format!("{name}:3: "), *reason, &shown].iter().all(|part| message.contains(part)),
            "{statement}: {message}"
        );
    }
}

#[test]
fn in_c() {
    let head = "struct cell { double t; }; int spin(int n) { return n; } double other(double);\n\
                void f(int n, double a[n], double b[n], unsigned long k[n], double M[n][n]) { int i;";
    let deep = format!("a[0] = {}1{};", "(".repeat(300), ")".repeat(300));
    let cases = [
        ("for (i = 0; i < n; i++) a[i + 1] = 0;", "a"),
        ("for (i = 0; i < n; i++) { a[i] = 0; if (b[i] > 0) i++; }", "steps is not known"),
        ("for (i = 0; i < n; i++) n -= a[i] > 0;", "steps is not known"),
        ("for (i = 1; i < n; i *= 2) a[i] = 0;", "steps is not known"),
        ("for (i = 0; i > -n; i++) a[i] = 0;", "steps is not known"),
        ("for (unsigned u = n - 1; u >= 0; u--) a[u] = 0;", "steps is not known"),
        ("for (double x = 0; x < 1; x += 0.1) a[0] += x;", "steps is not known"),
        ("while (a[0] > 1) a[0] /= 2;", "steps is not known"),
        ("for (i = 0; spin(i) < n; i++) a[i] = 0;", "anew in each step"),
        ("do a[0] /= 2; while (a[0] > 1);", "`do … while` is not read"),
        ("goto end; end: ;", "`goto` is not read"),
        ("switch (n) { case 1: a[0] = 1; }", "`switch` is not read"),
        ("a[0] = other(a[1]);", "the call of `other` is not read"),
        ("a[0] = fmod(a[1], 0.1);", "the call of `fmod` is not read"),
        ("printf(\"%f\", a[0]);", "the call of `printf` is not read"),
        ("f(n, a, b, k, M);", "recursive"),
        ("double *t = a; a = b; b = t;", "is made to point into `b`"),
        ("a[0] = ((float *)b)[0];", "another type"),
        ("double *p = 0; if (n > 3) p = a; if (p) p[0] = 1;", "may be null"),
        ("a[0] = a - b;", "a pointer is used as a number"),
        ("double (*rows)[n + 1] = M; a[0] = rows[1][0];", "rows of another length"),
        ("struct cell c; c.t = 1;", "a struct is not read"),
        ("long double wide = a[0];", "this type is not read"),
        ("static double total; total += a[0];", "keeps its value"),
        ("k[0] = k[1] * 6364136223846793005UL >> 33;", "may wrap around"),
        ("a[0] = SCALE;", "-D SCALE=VALUE"),
        ("a[0] = 1 +* ;", "cannot be parsed"),
        (&deep, "limits"),
    ];
    check("f.c", [head, "b[0] = 1; for (i = 0; i < n; i++) b[i] += 1; }"], &cases);
}

#[test]
fn in_fortran() {
    let head = "subroutine f(n, a, b)\nreal :: a(n), b(n, *), once = 1, shared; real(16) :: wide; common /all/ shared";
    let cases = [
        ("do i = 1, n; a(i - 1) = 0; end do", "a"),
        ("do i = 1, n; i = i + 1; end do", "changes its counter"),
        ("do; a(1) = a(1) / 2; if (a(1) < 1) exit; end do", "steps is not known"),
        ("go to 10; a(1) = 0; 10 continue", "this jump is not read"),
        ("a(1) = once", "keeps its value"),
        ("a(1) = shared", "common block"),
        ("print *, a", "no input or output"),
        ("call other(a)", "the call of `other` is not read"),
        ("a = mod(a, 0.1)", "`mod` is not read with these arguments"),
        ("a = sum(b, 2)", "needs an upper bound"),
        ("a(1) = a", "an array is assigned to a scalar"),
        ("a(1) = b(1)", "has 2 dimensions"),
        ("a = a ** -a * 2", "compilers differ"),
        ("a(1) = = 2", "cannot be parsed"),
    ];
    check("f.f90", [head, "a(1) = 2\nend"], &cases);
}

#[test]
fn no_mutant_of_an_example_panics() {
    let mut paths: Vec<_> = fs::read_dir(Path::new(EXAMPLES).join("loops"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    paths.sort();
    paths.extend(["features.f", "features.f90"].map(|name| Path::new(super::FOLDER).join(name)));
    let plain = |path| {
        fs::read_to_string(path)
            .unwrap()
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let (texts, folder) = (Vec::from_iter(paths.iter().map(plain)), tempfile::tempdir().unwrap());
    fuzz(
        &texts,
        "i j n + * / < <= ++ -- += & if else for do end break continue exit :: 2 1.5 sum size",
        400,
        |at, text| {
            if !text.contains('#') {
                let _ =
                    outcome(folder.path(), paths[at].file_name().unwrap().to_str().unwrap(), text);
            }
        },
    );
}
