//! Loop nests in C and Fortran, against their compiled selves.

mod files;
mod refusals;
mod writer;

use std::path::Path;
use std::{fs, thread};

use rhocast_core::derivation::Problem;
use rhocast_core::options::Settings;
use rhocast_core::run::Call;
use rhocast_core::{Kernel, Original, Result};
use rhocast_testkit::{EXAMPLES, skip};
use writer::{EXTENT, Writer};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/loops");

pub fn has_fortran() -> bool {
    rhocast_device::locate("gfortran").is_some() || (skip("gfortran"), false).1
}

/// The check of `run` without its timing. `words` are sizes, `-D` and `--keep-order`.
fn compare(path: &Path, function: Option<&str>, words: &str) -> Result<(Kernel, Original)> {
    let mut settings = Settings {
        function: function.map(String::from),
        machine: Some(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machine.toml").into()),
        ..Settings::default()
    };
    for word in words.replace("-D ", "-D").split_whitespace() {
        match (word.strip_prefix("-D"), word.split_once('=')) {
            (Some(define), _) => settings.define.push(define.into()),
            (_, Some((name, value))) => settings.sizes.push((name.into(), value.parse().unwrap())),
            _ => settings.keep_order = true,
        }
    }
    let options = settings.options(&())?;
    let problem = Problem::new(Kernel::open(path.to_str().unwrap(), &options)?, options, &[])?;
    let compiled = problem.derive()?.compile()?;
    let mut call = Call::of_files(&compiled, &[], 1)?;
    call.first_call()?;
    let original = call.check_original(problem.kernel.origin().unwrap())?;
    Ok((problem.kernel, original))
}

/// Fails with all the cases whose check gives a complaint. The compilers take most of the time.
fn check_all<T: Sync>(cases: &[T], check: impl Fn(&T) -> Option<String> + Sync) {
    let complaints: Vec<String> = thread::scope(|scope| {
        let halves = cases
            .chunks(cases.len().div_ceil(2))
            .map(|half| scope.spawn(|| Vec::from_iter(half.iter().filter_map(&check))));
        Vec::from_iter(halves).into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    assert!(
        complaints.is_empty(),
        "{} of {} fail:\n{}",
        complaints.len(),
        cases.len(),
        complaints.join("\n\n")
    );
}

/// Why a comparison is no agreement to within `most`.
fn disagreement(compared: &Result<(Kernel, Original)>, most: f64) -> Option<String> {
    match compared {
        Ok((_, original)) if original.ok == Some(true) && original.error <= most => None,
        Ok((kernel, original)) => Some(format!("{original:?}\n{}", kernel.0.text())),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn the_thirty_examples_agree_with_their_sources() {
    let table = fs::read_to_string(Path::new(EXAMPLES).join("../benchmarks/loops.txt")).unwrap();
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    let mut cases: Vec<(&str, &str)> =
        rows.map(|row| (row.split(' ').next().unwrap(), row.split('|').nth(1).unwrap())).collect();
    let in_c = cases.iter().filter(|(name, _)| name.ends_with(".c")).count();
    assert_eq!(
        (in_c, cases.len(), fs::read_dir(Path::new(EXAMPLES).join("loops")).unwrap().count()),
        (20, 30, 30)
    );
    cases.truncate(if has_fortran() { 30 } else { in_c });
    check_all(&cases, |(name, words)| {
        let compared = compare(&Path::new(EXAMPLES).join("loops").join(name), None, words);
        let has_single = compared
            .as_ref()
            .is_ok_and(|(kernel, _)| kernel.origin().unwrap().translation.has_single);
        disagreement(&compared, if has_single { 1e-5 } else { 1e-13 })
            .map(|why| format!("{name}: {why}"))
    });
}

#[test]
fn each_feature_of_both_languages_agrees_with_the_compiler() {
    let files = if has_fortran() {
        &["features.c", "features.f90", "features.f"][..]
    } else {
        &["features.c"]
    };
    let mut cases = Vec::new();
    for path in files.iter().map(|file| Path::new(FOLDER).join(file)) {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.lines().filter_map(|line| {
            ["//> ", "!> ", "C> "].iter().find_map(|mark| line.strip_prefix(mark))
        });
        cases.extend(lines.map(|line| (path.clone(), line.to_owned() + " ")));
    }
    assert!(cases.len() > 12);
    check_all(&cases, |(path, line)| {
        let (function, words) = line.split_once(' ').unwrap();
        disagreement(&compare(path, Some(function), words), 1e-14)
            .map(|why| format!("{function}: {why}"))
    });
}

/// Every third nest keeps the order of its sums, and must then give the compiler's bits.
#[test]
fn generated_nests_agree_with_the_compiler() {
    let number = |name, usual| std::env::var(name).map_or(usual, |it: String| it.parse().unwrap());
    let (first, count): (u64, u64) =
        (number("RHOCAST_TEST_SEED", 0), number("RHOCAST_TEST_CASES", 60));
    let (folder, has_fortran, fates) =
        (tempfile::tempdir().unwrap(), has_fortran(), std::sync::Mutex::new(Vec::new()));
    check_all(&Vec::from_iter(first..first + count), |seed| {
        let (is_fortran, keeps_order) = (has_fortran && seed % 5 < 2, seed % 3 == 0);
        let (path, text) = (
            folder.path().join(format!("{seed}.{}", if is_fortran { "f90" } else { "c" })),
            Writer::nest(*seed, is_fortran),
        );
        fs::write(&path, &text).unwrap();
        let words = format!(
            "n={} m={} e={EXTENT} {}",
            8 - seed % 7,
            (seed / 2 + 5) % 9,
            if keeps_order { "--keep-order" } else { "" }
        );
        let compared = compare(&path, None, &words);
        let loops =
            compared.iter().flat_map(|(kernel, _)| &kernel.origin().unwrap().translation.loops);
        fates.lock().unwrap().extend(loops.flat_map(|it| it.becomes.clone()));
        let is_exact = keeps_order && !text.contains("sum(");
        disagreement(&compared, if is_exact { 0.0 } else { 1e-10 })
            .map(|why| format!("seed {seed}, {words}:\n{text}\n{why}"))
    });
    for fate in ["free", "reduction", "for"] {
        let found = fates.lock().unwrap().iter().filter(|it| **it == fate).count();
        assert!(found as u64 >= count / 8, "only {found} loops became {fate}");
    }
}
