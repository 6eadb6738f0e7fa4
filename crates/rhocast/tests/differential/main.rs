//! Generated kernels on generated machines: the DNF's evaluator, the ONF's interpreter and the compiled
//! code must agree in every bit. Most machines are tiny, so that every tail and block occurs at small
//! sizes. Sizes and machines are also drawn for the examples and for `fields.moa`. Inputs have full
//! significands, code is compiled by gcc and by clang, and it must run clean under ASan and UBSan.
//! `RHOCAST_TEST_SEED` and `RHOCAST_TEST_CASES` replace each test's first seed and its number of cases,
//! as in `RHOCAST_TEST_SEED=1000000 RHOCAST_TEST_CASES=50000 cargo test -p rhocast --test differential
//! interpreter`. A failure prints the kernel with its sizes shrunk, the machine, and the seed that
//! repeats it.

mod builtins;
mod call;
mod case;
mod compiled;
mod coverage;
mod emulated;
mod fields;
mod functions;
mod grids;
mod kernels;
mod machine_code;
mod masked;
mod needs;
mod program_writer;
mod programs;
mod regressions;
mod shares;
mod spaced;
mod spills;
mod writer;

use fastrand::Rng;

use rhocast_algebra::oracle::Latitude;
use rhocast_derive::Realization;
use rhocast_onf::{Onf, interpret_checked};

use call::Call;
use case::{Case, Kernels, for_each, is_usual_run};
use compiled::Toolchain;
use coverage::Coverage;

const SANITIZERS: &[&str] = &["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"];

fn interpreted(call: &Call, onf: &Onf) -> Result<(), String> {
    let found = interpret_checked(onf, &call.flat_inputs(), &call.integers)
        .map_err(|fault| fault.to_string())?;
    call.compare("the interpreter", &call.outcome("the interpreter", found)?)
}

fn compiled(kernels: Kernels, first: u64, count: u64, compiler: &str, flags: &[&str]) {
    let Some(toolchain) = Toolchain::find(compiler, flags) else { return };
    for_each(kernels, first, count, |case| {
        let call = case.call();
        let onf = case.onf(&call.dnf)?;
        interpreted(&call, &onf)?;
        call.compare(compiler, &toolchain.run(&onf, &call)?)
    });
}

#[test]
fn the_interpreter_gives_the_bits_of_the_dnf() {
    let mut coverage = Coverage::default();
    for_each(kernels::generate, 0, 3000, |case| {
        let call = case.call();
        let onf = case.onf(&call.dnf)?;
        coverage.add(&call, &onf);
        interpreted(&call, &onf)
    });
    if is_usual_run() {
        coverage.require(20);
    }
}

#[test]
fn kernels_from_many_fields_are_interpreted_to_the_bits_of_the_dnf() {
    for_each(fields::generate, 800_000, 1000, |case| {
        let call = case.call();
        interpreted(&call, &case.onf(&call.dnf)?)
    });
}

#[test]
fn kernels_from_many_fields_are_compiled_to_the_bits_of_the_dnf() {
    compiled(fields::generate, 900_000, 20, "cc", &[]);
}

#[test]
fn gcc_gives_the_bits_of_the_dnf() {
    compiled(kernels::generate, 100_000, 60, "gcc", &[]);
}

#[test]
fn clang_gives_the_bits_of_the_dnf() {
    compiled(kernels::generate, 200_000, 50, "clang", &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_portable_fallbacks_give_the_bits_of_the_dnf() {
    compiled(kernels::generate, 300_000, 20, "gcc", &["-mno-avx", "-mno-sse3"]);
}

#[test]
fn generated_code_is_clean_under_the_sanitizers() {
    compiled(kernels::generate, 400_000, 15, "gcc", SANITIZERS);
    compiled(kernels::generate, 450_000, 10, "clang", SANITIZERS);
}

#[test]
fn a_loop_order_is_refused_or_gives_the_bits_of_the_dnf() {
    let mut accepted = 0;
    for_each(kernels::generate, 500_000, 400, |case| {
        let (call, mut rng) = (case.call(), Rng::with_seed(case.seed));
        let Some(stage) = rng.choice(&call.dnf.stages) else { return Ok(()) };
        let folded = stage.fold.iter().flat_map(|fold| &fold.axes).map(|axis| &axis.var);
        let mut order: Vec<String> =
            stage.axes.iter().chain(folded).map(|var| call.dnf.vars[*var].name.clone()).collect();
        rng.shuffle(&mut order);
        let mut case = case.clone();
        case.options.realization = Realization::Scalar { order: order.clone() };
        let Ok(onf) = case.onf(&call.dnf) else { return Ok(()) };
        accepted += 1;
        interpreted(&call, &onf).map_err(|why| format!("in the order {order:?}, {why}"))
    });
    assert!(accepted >= 200 || !is_usual_run(), "only {accepted} orders are accepted");
}

#[test]
fn the_oracle_accepts_the_bits_of_the_dnf() {
    let (mut cases, mut verified) = (0, [0, 0]);
    for_each(kernels::generate, 600_000, 1000, |case| {
        let call = case.call();
        cases += 1;
        [Latitude::Bits, Latitude::Rounding].into_iter().zip(&mut verified).try_for_each(
            |(latitude, count)| {
                let verdict = call.verdict(latitude);
                *count += usize::from(verdict.verified() == Some(true));
                verdict
                    .first_mismatch
                    .map_or(Ok(()), |mismatch| Err(format!("{latitude:?}: {mismatch}")))
            },
        )
    });
    let is_most = verified.iter().all(|count| 4 * count > 3 * cases);
    assert!(is_most || !is_usual_run(), "{verified:?} of {cases} are verified");
}

#[test]
fn renaming_everything_leaves_the_code_the_same() {
    for_each(kernels::generate, 700_000, 400, |case| {
        let mut renamed = case.clone();
        renamed.source.text = rename(&case.source.text);
        renamed.source.sizes.iter_mut().for_each(|(name, _)| *name = rename(name));
        let [before, after] = [case, &renamed].map(nameless_code);
        if before? == after? { Ok(()) } else { Err(format!("the code differs for\n{renamed}")) }
    });
}

/// Gives every array, index and size a new name, so that their alphabetical order is reversed.
fn rename(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(|piece| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_name = match word.as_bytes() {
            [b'a'..=b'z'] | [b'A'..=b'Z', ..] | [b't', b'0'..=b'9', ..] => true,
            _ => ["past", "generated"].contains(&word),
        };
        let mirrored: String = word.bytes().map(|byte| (255 - byte).to_string()).collect();
        if is_name { format!("n{mirrored}{}", &piece[word.len()..]) } else { piece.into() }
    });
    words.collect()
}

fn nameless_code(case: &Case) -> Result<String, String> {
    let mut onf = case.onf(&case.dnf())?;
    let mut vars = rhocast_algebra::Vars::default();
    for info in (0..onf.vars.len() as u32).map(|var| &onf.vars[rhocast_algebra::Var(var)]) {
        vars.add("v", info.min, info.max);
    }
    (onf.name, onf.vars) = ("kernel".into(), vars);
    onf.buffers.iter_mut().for_each(|buffer| buffer.name = "b".into());
    let listing = onf.to_string();
    Ok(listing.lines().filter(|line| !line.trim_start().starts_with('#')).collect())
}
