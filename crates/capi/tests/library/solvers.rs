//! The example solvers, built with CMake.

use std::path::{Path, PathBuf};

use crate::installed::{ROOT, command, folder, has, output};

fn built(language: &str, name: &str) -> PathBuf {
    let source = format!("{ROOT}/examples/solvers/{language}");
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", folder().join("prefix").display());
    output(command("cmake").args(["-S", &source, "-B", language, &prefix]));
    output(command("cmake").args(["--build", language]));
    folder().join(language).join(name)
}

/// The solver's error, once its times have been found to be there.
fn error(solver: &Path, sizes: &str) -> f64 {
    let said = output(command(solver).args(sizes.split(' ')));
    let number = |label: &str| -> f64 {
        let rest = said.lines().find_map(|line| line.strip_prefix(label));
        rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).expect(&said)
    };
    assert!(number("predicted:") > 0.0 && number("measured:") >= 0.0, "{said}");
    number("error:")
}

/// Both schemes are of second order, so half the spacing leaves a quarter of the error.
#[track_caller]
fn converges(solver: &Path, coarse: &str, fine: &str) {
    let (coarse, fine) = (error(solver, coarse), error(solver, fine));
    assert!(fine < 1e-3 && (3.9..4.1).contains(&(coarse / fine)), "{coarse} and {fine}");
    let ran = command(solver).args(["12", "x"]).output().unwrap();
    assert!(ran.status.code() == Some(2) && ran.stderr.starts_with(b"usage: "), "{ran:?}");
}

#[test]
fn the_solver_in_c_converges_to_the_known_solution() {
    if has(&["cmake", "make", "cc"]) {
        converges(&built("c", "poisson"), "39 24", "79 49");
    }
}

#[test]
fn the_solver_in_fortran_converges_to_the_known_solution() {
    if has(&["cmake", "make", "gfortran"]) {
        converges(&built("fortran", "heat"), "39 23 51", "79 47 204");
    }
}
