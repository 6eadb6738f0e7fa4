//! The texts of whole programs: those that are written down, at generated sizes, and generated ones.

use fastrand::Rng;

use crate::fields;
use crate::writer::Source;

const INTEGERS: [&str; 5] = ["i64", "i32", "i8", "u8", "bool"];
const REALS: [&str; 5] = ["f32", "f32", "f64", "f16", "f8"];

pub fn texts() -> Vec<String> {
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

pub fn generated(rng: &mut Rng, _: i64) -> Source {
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
