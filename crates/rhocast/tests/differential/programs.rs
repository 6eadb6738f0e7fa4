//! Whole programs: those of `programs.moa` and of `examples/` at generated sizes, and generated ones with
//! every type. Some of their subscripts are out of range, and must then fail alike everywhere.

use std::collections::BTreeMap;

use fastrand::Rng;
use rhocast_algebra::DType;
use rhocast_codegen::Isa;
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::Cache;
use rhocast_onf::{SCRATCH_ALIGN, Stmt};
use rhocast_testkit::shapes;

use crate::call::Call;
use crate::case::{Case, for_each, is_usual_run};
use crate::writer::Source;
use crate::{SANITIZERS, compiled, fields, interpreted, machine_code};

const INTEGERS: [&str; 5] = ["i64", "i32", "i8", "u8", "bool"];
const REALS: [&str; 5] = ["f32", "f32", "f64", "f16", "f8"];

fn texts() -> Vec<String> {
    let mut texts: Vec<String> =
        include_str!("programs.moa").split("\n\n").skip(1).map(String::from).collect();
    texts.extend(rhocast_testkit::programs().into_iter().map(|name| fields::example(&name)));
    texts
}

pub fn written(rng: &mut Rng, points: i64) -> Source {
    let text = rng.choice(texts()).unwrap();
    fields::sized(&text, rng, 4 * points)
}

/// Writes expressions over the arrays of [`generated`].
struct Writer<'r> {
    rng: &'r mut Rng,
    /// The indices in scope, and the arrays that may be read.
    indices: Vec<&'static str>,
    integers: Vec<&'static str>,
    reals: Vec<&'static str>,
}

impl Writer<'_> {
    fn pick(&mut self, all: &[&'static str]) -> &'static str {
        all[self.rng.usize(..all.len())]
    }

    fn read(&mut self, arrays: &[&'static str]) -> String {
        let array = self.pick(arrays);
        let column = self.pick(&self.indices.clone()[1..]);
        match self.rng.u8(..12) {
            0 => format!("({array}[i-1, {column}] else 1)"),
            1 => format!("({array}[i, {column}+1] else 0)"),
            2 => format!("{array}[0, {column}]"),
            3 => format!("{array}[i, N-1]"),
            4 => format!("({array}[i, {}] else 2)", self.integer(1)),
            5 => format!("{array}[({}) % M, {column}]", self.integer(1)),
            _ => format!("{array}[i, {column}]"),
        }
    }

    fn fold(
        &mut self,
        ops: &[&'static str],
        term: fn(&mut Self, u32) -> String,
        depth: u32,
    ) -> String {
        if self.indices.contains(&"k") {
            return term(self, depth);
        }
        self.indices.push("k");
        let text = format!(
            "{}(k {}: {})",
            self.pick(ops),
            self.pick(&["< N", "< N", "<= j"]),
            term(self, depth)
        );
        self.indices.pop();
        text
    }

    fn condition(&mut self, depth: u32) -> String {
        let relation = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
        match self.rng.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => format!(
                "{} {relation} {}",
                self.integer(depth / 2),
                self.read(&self.integers.clone())
            ),
            1 => format!("{} {relation} {}", self.real(depth / 2), self.read(&self.reals.clone())),
            2 => format!("i {relation} j"),
            3 => format!("not ({})", self.condition(depth - 1)),
            _ => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.pick(&["and", "or"]),
                self.condition(depth - 1)
            ),
        }
    }

    fn integer(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 4 } else { 14 }) {
            0 => self
                .pick(&["0", "1", "3", "-1", "-7", "31", "64", "2147483647", "6364136223846793005"])
                .into(),
            1 => self.pick(&self.indices.clone()).into(),
            2 | 3 => self.read(&self.integers.clone()),
            4 => format!("int({})", self.real(depth - 1)),
            5 => format!("({})", self.condition(depth - 1)),
            6 => format!(
                "where({}, {}, {})",
                self.condition(depth - 1),
                self.integer(depth - 1),
                self.integer(depth - 1)
            ),
            7 => format!(
                "{}({}, {})",
                self.pick(&["max", "min"]),
                self.integer(depth - 1),
                self.integer(depth - 1)
            ),
            8 => format!("{}({})", self.pick(&["abs", "-"]), self.integer(depth - 1)),
            9 => {
                self.fold(&["sum", "sum", "max", "min", "prod", "argmax"], Self::integer, depth - 1)
            }
            _ => {
                let op = self.pick(&["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>"]);
                format!("(int({}) {op} {})", self.integer(depth - 1), self.integer(depth - 1))
            }
        }
    }

    fn real(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 2 } else { 9 }) {
            0 | 1 => self.read(&self.reals.clone()),
            2 => format!(
                "({} * {})",
                self.integer(depth - 1),
                self.pick(&["0.5", "1.0e30", "100.5"])
            ),
            3 => format!(
                "where({}, {}, {})",
                self.condition(depth - 1),
                self.real(depth - 1),
                self.integer(depth - 1)
            ),
            4 => format!("{}({})", self.pick(&["floor", "sin", "abs"]), self.real(depth - 1)),
            5 => self.fold(&["sum", "max"], Self::real, depth - 1),
            6 => format!(
                "abs(complex({}, {}) * complex(0.5, j))",
                self.real(depth - 1),
                self.integer(0)
            ),
            _ => format!(
                "({} {} {})",
                self.real(depth - 1),
                self.pick(&["+", "-", "*", "/"]),
                self.real(depth - 1)
            ),
        }
    }

    fn assignment(&mut self, in_loop: bool) -> String {
        let is_integer = self.rng.bool();
        let slices = [
            "i,j",
            "i,j",
            "i in 1..M, j",
            "i, j < N-1",
            "i, j <= min(i, N-1)",
            "i in min(t, M)..M, j in min(t, N)..N",
        ];
        let slice = self.pick(&slices[..slices.len() - usize::from(!in_loop)]);
        let depth = self.rng.u32(1..4);
        let value = if is_integer { self.integer(depth) } else { self.real(depth) };
        format!(
            "{}[{slice}] {} {value}\n",
            if is_integer { "P" } else { "X" },
            self.pick(&["=", "=", "+="])
        )
    }
}

fn generated(rng: &mut Rng, _: i64) -> Source {
    let sizes =
        [("M", 12), ("N", 40), ("T", 6)].map(|(name, most)| (name.to_string(), rng.i64(1..=most)));
    let mut it =
        Writer { rng, indices: vec!["i", "j"], integers: vec!["A", "B"], reals: vec!["U", "V"] };
    let [a, b, p, q] = [(); 4].map(|()| it.pick(&INTEGERS));
    let [u, v, x] = [(); 3].map(|()| it.pick(&REALS));
    let mut body = format!("Q[i,j] = {}\n", it.integer(3));
    it.integers.extend(["P", "Q"]);
    it.reals.push("X");
    body += "P[0,0] = 1\nX[0,0] = 1\n";
    for _ in 0..it.rng.u8(..3) {
        body += &match it.rng.u8(..4) {
            0 => format!("for t < T {{\n{}{}}}\n", it.assignment(true), it.assignment(true)),
            1 => {
                format!("for t < T while max(i, j: X[i,j]) < 2 + t {{\n{}}}\n", it.assignment(true))
            }
            _ => it.assignment(false),
        };
    }
    let text = format!(
        "kernel generated(A: {a}[M,N], B: {b}[M,N], U: {u}[M,N], V: {v}[M,N], P: inout {p}[M,N], X: inout {x}[M,N], unused: u8[T])\n\
         -> Q: {q}[M,N] {{\n{body}}}\n"
    );
    Source { text, sizes: sizes.into() }
}

fn in_the_interpreter(case: &Case) -> Result<(), String> {
    let call = case.call();
    interpreted(&call, &case.onf(&call.dnf)?)
}

#[test]
fn written_programs_are_interpreted_to_the_bits_of_the_dnf() {
    let (mut rules, mut failures) = (BTreeMap::<&str, usize>::new(), 0);
    for_each(written, 2_000_000, 1000, |case| {
        let call = case.call();
        let derivation =
            derive(&call.dnf, &case.shape, &case.options).map_err(|error| error.to_string())?;
        derivation.reasons.iter().for_each(|reason| *rules.entry(reason.rule).or_default() += 1);
        failures += usize::from(call.failure.is_some());
        interpreted(&call, &derivation.onf)
    });
    let wanted = [
        "scan",
        "ragged rows",
        "old values",
        "double buffering",
        "skewed rows",
        "joined loops",
        "contraction",
        "staging",
    ];
    assert_reached(&rules, &wanted);
    assert!(!is_usual_run() || failures >= 20, "{failures} failures");
}

fn assert_reached(rules: &BTreeMap<&str, usize>, wanted: &[&str]) {
    let is_reached = |rule| rules.get(rule).is_some_and(|count| *count >= 5);
    assert!(!is_usual_run() || wanted.iter().all(is_reached), "{rules:?}");
}

/// A stencil or a factorization that outgrows caches of 1 and 16 KiB.
fn large(rng: &mut Rng, _: i64) -> Source {
    let names = [
        "jacobi",
        "fdtd",
        "wave",
        "two_grids",
        "two_fields",
        "rod",
        "lu",
        "cholesky",
        "right_looking",
        "two_factors",
        "many_sides",
    ];
    let name = rng.choice(names).unwrap();
    let text = texts().into_iter().find(|text| text.contains(&format!("kernel {name}("))).unwrap();
    let mut source = fields::sized(&text, rng, 1000);
    for (size, value) in &mut source.sizes {
        *value = match &**size {
            "T" | "STEPS" => rng.i64(7..20),
            "K" => rng.i64(1..4),
            _ if name == "rod" => rng.i64(5000..6000),
            _ => rng.i64(48..90),
        };
    }
    source
}

#[test]
fn blocked_steps_give_the_bits_of_the_dnf() {
    let mut rules = BTreeMap::<&str, usize>::new();
    for_each(large, 3_000_000, 60, |case| {
        let (mut case, call) = (case.clone(), case.call());
        let cache = |size| Cache { size, ways: 4, line: 64, shared_by: 1 };
        case.shape.caches = vec![cache(1 << 10), cache(1 << 14), cache(1 << 17)];
        let derivation =
            derive(&call.dnf, &case.shape, &case.options).map_err(|error| error.to_string())?;
        derivation.reasons.iter().for_each(|reason| *rules.entry(reason.rule).or_default() += 1);
        interpreted(&call, &derivation.onf)?;
        Isa::of_host().map_or(Ok(()), |_| machine_code::run(&derivation.onf, &call))
    });
    assert_reached(&rules, &["temporal blocking", "delayed updates", "delayed rows"]);
}

#[test]
fn the_code_does_not_grow_with_the_steps() {
    let shape = shapes::generate(&mut Rng::with_seed(1));
    for (name, steps) in [
        ("jacobi", "STEPS"),
        ("fdtd", "STEPS"),
        ("gauss_seidel", "STEPS"),
        ("mandelbrot", "MOST"),
        ("conjugate_gradients", "MOST"),
        ("decoder", "L"),
        ("cumsum", "N"),
    ] {
        let statements = |count: i64| {
            let dnf =
                rhocast_testkit::dnf(&format!("programs/{name}"), DType::F32, &[(steps, count)]);
            let (onf, mut statements) = (
                derive(&dnf, &shape, &Options { threads: 2, realization: Realization::Derived })
                    .unwrap()
                    .onf,
                0,
            );
            onf.phases.iter().for_each(|phase| Stmt::visit(&phase.body, &mut |_| statements += 1));
            statements
        };
        assert_eq!(statements(1 << 12), statements(1 << 24), "{name}");
    }
}

#[test]
fn an_append_touches_only_its_row() {
    let text = texts().into_iter().find(|text| text.starts_with("kernel append(")).unwrap();
    let dnf = rhocast_testkit::dnf(&text, DType::F16, &[("G", 3), ("T", 1 << 30), ("D", 16)]);
    let options = Options { threads: 1, realization: Realization::Scalar { order: Vec::new() } };
    for options in [Options { realization: Realization::Derived, ..options.clone() }, options] {
        let onf = derive(&dnf, &shapes::generate(&mut Rng::with_seed(1)), &options).unwrap().onf;
        assert!(onf.scratch().total <= SCRATCH_ALIGN);
        Stmt::visit(&onf.phases[0].body, &mut |it| {
            if let Stmt::For { var, .. } = it {
                assert!(onf.vars.extent(*var) <= 3 * 16, "{onf}");
            }
        });
    }
}

#[test]
fn wide_integers_go_past_the_caches_on_every_instruction_set() {
    let dnf =
        rhocast_testkit::dnf("kernel f(x: f32[1]) -> y: i64[5002] { y[i] = 64 }", DType::F32, &[]);
    let (mut shape, call) = (shapes::generate(&mut Rng::with_seed(1)), Call::generate(dnf, 1));
    (shape.vector_bytes, shape.registers, shape.caches) = (
        64,
        32,
        [1 << 10, 1 << 12, 1 << 14]
            .map(|size| Cache { size, ways: 2, line: 64, shared_by: 1 })
            .into(),
    );
    let onf = derive(&call.dnf, &shape, &Options { threads: 1, realization: Realization::Derived })
        .unwrap()
        .onf;
    assert!(onf.to_string().contains("past the caches"), "{onf}");
    machine_code::interpret(&onf, &call, 0).unwrap();
}

#[test]
fn generated_programs_are_interpreted_to_the_bits_of_the_dnf() {
    for_each(generated, 2_100_000, 400, in_the_interpreter);
}

#[test]
fn programs_run_to_the_bits_of_the_dnf_between_guard_pages() {
    machine_code::run_each(written, 2_200_000, 400);
    machine_code::run_each(generated, 2_300_000, 200);
}

#[test]
fn the_machine_code_of_programs_is_interpreted_to_the_bits_of_the_dnf() {
    machine_code::interpret_each(written, 2_400_000, 100);
    machine_code::interpret_each(generated, 2_500_000, 100);
}

#[test]
fn programs_are_compiled_to_the_bits_of_the_dnf() {
    compiled(written, 2_600_000, 25, "gcc", &[]);
    compiled(generated, 2_700_000, 8, "clang", &[]);
}

#[test]
fn programs_are_clean_under_the_sanitizers() {
    compiled(written, 2_800_000, 10, "gcc", SANITIZERS);
    compiled(generated, 2_900_000, 4, "gcc", SANITIZERS);
}
