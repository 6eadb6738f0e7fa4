//! The cases in `tests/cases/*.moa`. A new one needs no Rust.
//!
//! | A line that starts with | |
//! |---|---|
//! | `#---` | starts a case, and gives its title |
//! | `#:` | gives `NAME=VALUE`s |
//! | `#= y:` | has the elements of the result `y`, when each input is 1, 2, 3, … |
//! | `#>` | is a line of the error, or of the DNF unless that is a program's; `RHOCAST_BLESS=1` rewrites these |
//!
//! A case must fail exactly if its file's name starts with `bad`.

use std::fs;
use std::path::{Path, PathBuf};

use rhocast_algebra::eval::evaluate_checked;
use rhocast_algebra::{Bindings, DType, Instance, Kernel};

use crate::{counting_inputs, invariants};

pub fn files() -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The cases of a file, as they stand there.
fn sections(file: &str) -> Vec<String> {
    let file = format!("\n{}", file.replace("\r\n", "\n"));
    file.split("\n#---").skip(1).map(|case| format!("#---{}\n", case.trim_end())).collect()
}

/// The cases of a file, each without its `#>` lines.
pub fn split(file: &str) -> Vec<String> {
    let text =
        |case: &String| case.split_inclusive('\n').filter(|l| !l.starts_with("#>")).collect();
    sections(file).iter().map(text).collect()
}

pub fn bindings(case: &str) -> Bindings {
    let given =
        case.lines().filter_map(|line| line.strip_prefix("#:")).flat_map(str::split_whitespace);
    let pairs = given.map(|pair| pair.split_once('=').unwrap());
    Bindings::of(pairs.map(|(name, value)| (name, value.parse().unwrap())))
}

/// What the check that fails at run time says, if one does.
fn check_values(case: &str, Instance { dnf, integers, .. }: &Instance) -> Option<String> {
    invariants::check(dnf);
    let integers: Vec<i64> = integers.iter().map(|value| value.expect(case)).collect();
    let (arrays, failure) = evaluate_checked(dnf, &counting_inputs(dnf), &integers);
    for line in case.lines().filter_map(|line| line.strip_prefix("#= ")) {
        let (name, values) = line.split_once(':').unwrap();
        let expected: Vec<f64> = values.split_whitespace().map(|x| x.parse().unwrap()).collect();
        let at = dnf.arrays.iter().position(|array| array.name == name).unwrap();
        let value = |x: &f64| {
            if dnf.arrays[at].dtype.is_integer() { DType::of_slot(*x) as f64 } else { *x }
        };
        assert_eq!(arrays[at].iter().map(value).collect::<Vec<_>>(), expected, "{case}{dnf}");
    }
    failure.map(|failure| dnf.describe_fault(failure.check, failure.position, failure.value))
}

/// The case with the `#>` lines that it should have.
fn run(case: &str, bad: bool) -> String {
    let outcome = Kernel::parse("case.moa", case).and_then(|kernel| kernel.bind(&bindings(case)));
    let printed = match outcome {
        Ok(instance) => {
            assert!(!bad, "this should be refused:\n{case}");
            let dnf = &instance.dnf;
            let shown = dnf.stages.iter().filter(|_| !dnf.is_program());
            check_values(case, &instance)
                .unwrap_or_else(|| shown.map(|stage| dnf.show_stage(stage) + "\n").collect())
        }
        Err(error) => {
            assert!(bad && error.hint().is_some(), "{case}{error}");
            error.to_string()
        }
    };
    printed.lines().fold(case.to_owned(), |text, line| format!("{text}#> {line}\n"))
}

#[test]
fn each_case_gives_what_it_says() {
    for (path, file) in files() {
        let bad = path.file_name().unwrap().to_string_lossy().starts_with("bad");
        let cases: Vec<String> = split(&file).iter().map(|case| run(case, bad)).collect();
        if std::env::var_os("RHOCAST_BLESS").is_some() {
            fs::write(&path, cases.join("\n")).unwrap();
            continue;
        }
        for (found, expected) in cases.iter().zip(sections(&file)) {
            assert!(
                *found == expected,
                "in {}, expected\n{expected}\nfound\n{found}",
                path.display()
            );
        }
    }
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let outcome = |text: &str, bindings: &Bindings| {
        let dnf = Kernel::parse("case.moa", text).and_then(|kernel| kernel.dnf(bindings));
        dnf.map_err(|error| (error.message().to_owned(), error.position()))
    };
    for case in files().iter().flat_map(|(_, file)| split(file)) {
        let bindings = bindings(&case);
        for saved in [
            format!("\u{feff}{}", case.replace('\n', "\r\n")),
            case.replace('\n', "\r"),
            case.replace(' ', "\t").trim_end().to_owned(),
            case.replace(' ', "\u{a0}").replacen("#---", "# ψ, größe, 行列 (", 1),
        ] {
            assert_eq!(outcome(&saved, &bindings), outcome(&case, &bindings), "{saved:?}");
        }
    }
}
