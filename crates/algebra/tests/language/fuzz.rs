//! Mutated kernels and einsum strings give a sound DNF or an error, and never a panic.

use fastrand::Rng;
use rhocast_algebra::eval::evaluate_checked;
use rhocast_algebra::{Bindings, Dnf, Kernel};
use rhocast_testkit::fuzz::seeds;

use crate::{cases, counting_inputs, invariants, pick};

const FRAGMENTS: &str = "( ) [ ] { } , : .. ..= ... -> = += < <= == != + - * / % # \n \0 é 0 1 2 -1 1.5 1e9 \
    4Ki 2147483648 4611686018427387903 9223372036854775807 99999999999999999999 i j k x y A N let else in \
    inout size f16 sum max min where psi iota reshape take cat inner omega reduce serial [] [1,0] inf \
    for while var and or not // & | ^ << >> -= *= /= i32 u8 bool c64 i4 f8 int argmax complex real pow kernel f";

/// `text` with a few of its tokens dropped, copied or replaced.
fn mutate(rng: &mut Rng, text: &str) -> String {
    let fragments: Vec<&str> = FRAGMENTS.split(' ').collect();
    let mut tokens: Vec<&str> = Vec::new();
    for piece in text.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let (word, mark) = piece.split_at(piece.find(|c: char| !c.is_alphanumeric()).unwrap_or(0));
        tokens.extend([word, mark].into_iter().filter(|token| !token.is_empty()));
    }
    for _ in 0..rng.usize(1..3) {
        let (at, fragment, copy) =
            (rng.usize(..tokens.len()), pick(rng, &fragments), pick(rng, &tokens));
        let class = |token: &str| token.chars().next().map(|c| (c.is_alphabetic(), c.is_numeric()));
        let alike = tokens.iter().chain(&fragments).filter(|t| class(t) == class(tokens[at]));
        let alike: Vec<&str> = alike.copied().collect();
        match rng.u8(..8) {
            0 => tokens[at] = "",
            1 => tokens.insert(at, fragment),
            2 => tokens.insert(at, copy),
            _ => tokens[at] = pick(rng, &alike),
        }
    }
    tokens.concat()
}

/// Whether the kernel was accepted. If it is small, it runs at both ends of its integers.
fn survives(kernel: Result<Kernel, rhocast_algebra::Error>, bindings: &Bindings) -> bool {
    let dnf: Dnf = match kernel.and_then(|kernel| kernel.dnf(bindings)) {
        Ok(dnf) => dnf,
        Err(error) => {
            let shown = error.to_string();
            assert!(
                error.hint().is_some() && (error.position().is_none() || shown.contains('^')),
                "{shown}"
            );
            return false;
        }
    };
    invariants::check(&dnf);
    let short = (0..dnf.vars.len() as u32).all(|v| dnf.vars.extent(rhocast_algebra::Var(v)) < 100);
    if dnf.flops() < 10_000 && short && dnf.arrays.iter().all(|array| array.elements() < 10_000) {
        let ends = dnf.integers.iter().map(|var| (dnf.vars[*var].min, dnf.vars[*var].max));
        let (least, most): (Vec<i64>, Vec<i64>) = ends.unzip();
        evaluate_checked(&dnf, &counting_inputs(&dnf), &least);
        evaluate_checked(&dnf, &counting_inputs(&dnf), &most);
    }
    true
}

#[test]
fn mutated_kernels() {
    let cases: Vec<String> =
        cases::files().iter().flat_map(|(_, file)| cases::split(file)).collect();
    let mut accepted = 0;
    for seed in seeds(30_000) {
        let rng = &mut Rng::with_seed(seed);
        let case = &cases[rng.usize(..cases.len())];
        let code: Vec<&str> = case.lines().filter(|line| !line.starts_with('#')).collect();
        let text = mutate(rng, &(code.join("\n") + "\n"));
        let run = || survives(Kernel::parse("fuzz.moa", &text), &cases::bindings(case));
        accepted += usize::from(std::panic::catch_unwind(run).expect(&text));
    }
    assert!(accepted > 500, "only {accepted} mutants were kernels");
}

#[test]
fn mutated_einsum_strings() {
    let mut accepted = 0;
    for seed in seeds(5000) {
        let rng = &mut Rng::with_seed(seed);
        let original = pick(rng, &["i k,k j->i j", "...i i, j...->j...", "i,j,,k"]);
        let kernel = Kernel::einsum(&mutate(rng, original));
        let sizes = kernel.iter().flat_map(|kernel| &kernel.signature().sizes);
        let bindings =
            Bindings::of(sizes.map(|(name, _)| (&**name, pick(rng, &[0, 1, 2, 3, 1 << 40]))));
        accepted += usize::from(survives(kernel, &bindings));
    }
    assert!(accepted > 500, "only {accepted} mutants were einsums");
}
