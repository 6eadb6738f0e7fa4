//! Writes random loop nests in C and in Fortran. Subscripts are near their counters, so that steps often
//! depend on each other, and the arrays are wide enough for all of them.

use fastrand::Rng;

/// Counters are from 0 to 8, and subscripts from −`MARGIN` to `EXTENT − MARGIN − 1`.
const MARGIN: i64 = 12;
pub const EXTENT: i64 = 44;
const COUNTERS: [&str; 4] = ["i", "j", "k", "l"];

pub struct Writer {
    rng: Rng,
    is_fortran: bool,
    /// Whether C's matrices are behind plain pointers.
    is_flat: bool,
    /// Whether its bodies are short, and so more often parallel.
    is_small: bool,
    /// The loops around the statement at hand.
    depth: usize,
    text: String,
}

impl Writer {
    /// The function `nest`, with the sizes `n`, `m` and `e`.
    pub fn nest(seed: u64, is_fortran: bool) -> String {
        let mut rng = Rng::with_seed(seed);
        let mut writer = Writer {
            is_flat: rng.bool(),
            is_small: rng.bool(),
            rng,
            is_fortran,
            depth: 0,
            text: String::new(),
        };
        for _ in 0..writer.rng.usize(1..=2) {
            writer.repeat();
        }
        let (body, matrix) = (writer.text, |name| {
            if writer.is_flat { format!("*{name}") } else { format!("{name}[e][e]") }
        });
        match is_fortran {
            true => format!(
                "subroutine nest(n, m, e, a, b, u, v, c, p, r)\nimplicit none\ninteger :: n, m, e, i, j, k, l, x, z\n\
                 real(8), dimension(-{MARGIN}:e-{0}, -{MARGIN}:e-{0}) :: a, b\nreal(8), dimension(-{MARGIN}:e-{0}) :: u, v, w\n\
                 integer :: c(-{MARGIN}:e-{0}), p(-{MARGIN}:e-{0})\nreal(8) :: r, s, t\n\
                 s = r\nt = 1\nx = 0\nw = v\n{body}r = s + x\nend subroutine\n",
                MARGIN + 1
            ),
            false => format!(
                "double nest(int n, int m, int e, double {}, double {}, double u[e], double v[e], int c[e], const int p[e]) {{\n\
                 double s = 0.5, t = 1, w[e];\nint i, j, k, l, x = 0;\nfor (i = 0; i < e; i++) w[i] = v[i];\n{body}return s + x;\n}}\n",
                matrix("a"),
                matrix("b")
            ),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn either(&self, c: String, fortran: String) -> String {
        if self.is_fortran { fortran } else { c }
    }

    fn line(&mut self, c: String, fortran: String) {
        self.text += &(self.either(c, fortran) + "\n");
    }

    fn counter(&mut self) -> &'static str {
        self.pick(&COUNTERS[..self.depth])
    }

    fn subscript(&mut self) -> String {
        let (i, j, near) = (
            self.counter(),
            self.counter(),
            self.pick(&["", "", "", "", " + 1", " - 1", " + 2", " - 2"]),
        );
        match self.rng.u8(..24) {
            0 => format!("{}", self.rng.u8(..3)),
            1 => format!("n - {i}{near}"),
            2 => format!("2 * {i}{near}"),
            3 => format!("{i} + {j}"),
            4 => format!("{i} - {j}{near}"),
            5 => self.pick(&["({i} - 3) / 2", "{i} / 2", "m"]).replace("{i}", i),
            6 => self.either(format!("({i} + 1) % (n + 1)"), format!("mod({i} - 2, 3)")),
            _ => format!("{i}{near}"),
        }
    }

    fn at(&self, name: &str, subscripts: &[String]) -> String {
        let shifted: Vec<String> =
            subscripts.iter().map(|it| format!("({it} + {MARGIN})")).collect();
        match &shifted[..] {
            _ if self.is_fortran => format!("{name}({})", subscripts.join(", ")),
            [row, column] if self.is_flat => format!("{name}[{row} * e + {column}]"),
            _ => format!("{name}[{}]", shifted.join("][")),
        }
    }

    fn element(&mut self) -> String {
        let (first, second) = (self.subscript(), self.subscript());
        match self.pick(&["a", "a", "a", "b", "u", "u", "v", "w", "p"]) {
            name @ ("a" | "b") => self.at(name, &[first, second]),
            "p" => self.either(
                format!("v[{0}]", self.at("p", std::slice::from_ref(&first))),
                format!("v(p({first}))"),
            ),
            name => self.at(name, &[first]),
        }
    }

    fn value(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.rng.u8(..12) {
                0 => self.pick(&["s", "t", "t"]).into(),
                1 => self.either("0.25".into(), "0.25d0".into()),
                _ => self.element(),
            };
        }
        let (a, b) = (self.value(depth - 1), self.rng.u8(..depth));
        let b = self.value(b);
        match self.rng.u8(..10) {
            0 => format!("({a} * {b})"),
            1 => {
                let test = self.test();
                self.either(format!("({test} ? {a} : {b})"), format!("merge({a}, {b}, {test})"))
            }
            2 => format!("({a} + {})", self.counter()),
            3..6 => format!("({a} - {b})"),
            _ => format!("({a} + {b}) / 2"),
        }
    }

    fn test(&mut self) -> String {
        let (i, j, unequal) =
            (self.counter(), self.counter(), if self.is_fortran { "/=" } else { "!=" });
        match self.rng.u8(..8) {
            0 => format!("{i} {} {j} + 1", self.pick(&["<", ">=", "==", unequal])),
            1 => format!(
                "{i} {} {}",
                self.pick(&[">", "==", unequal]),
                self.pick(&["0", "2", "m - 1"])
            ),
            2 => self.either(format!("({i} + {j}) % 2 == 0"), format!("mod({i}, 2) == 1")),
            3 => format!(
                "({}) {} ({})",
                self.test(),
                self.pick(if self.is_fortran { &[".and.", ".or."] } else { &["&&", "||"] }),
                self.test()
            ),
            4 => "m > 3".into(),
            _ => format!("{} > {}", self.element(), self.element()),
        }
    }

    fn assign(&mut self, target: &str, value: &str) {
        self.line(format!("{target} = {value};"), format!("{target} = {value}"));
    }

    fn statement(&mut self) {
        let (target, depth) = (self.element(), self.rng.u8(..3));
        let (value, total) =
            (self.value(depth), if self.rng.u8(..3) == 0 { "s".into() } else { target.clone() });
        match self.rng.u8(..23) {
            0..6 if self.depth < 3 => self.repeat(),
            6..9 => {
                let sign = self.pick(&["+", "+", "-"]);
                self.line(
                    format!("{total} {sign}= {value};"),
                    format!("{total} = {total} {sign} {value}"),
                )
            }
            9 => {
                let (sign, name) = self.pick(&[(">", "max"), ("<", "min")]);
                self.line(
                    format!("if ({value} {sign} {total}) {total} = {value};"),
                    format!("{total} = {name}({total}, {value})"),
                )
            }
            10 | 11 => {
                self.assign("t", &value);
                self.statement();
                self.assign(&target, &format!("t + {total} / 4"));
            }
            12 | 13 => {
                let test = self.test();
                self.line(format!("if ({test}) {{"), format!("if ({test}) then"));
                self.statements();
                if self.rng.bool() {
                    self.line("} else {".into(), "else".into());
                    self.statements();
                }
                self.line("}".into(), "end if".into());
            }
            14 => {
                let (test, (c, fortran)) = (
                    self.test(),
                    self.pick(&[("continue", "cycle"), ("continue", "cycle"), ("break", "exit")]),
                );
                self.line(format!("if ({test}) {c};"), format!("if ({test}) {fortran}"));
            }
            15 => {
                let subscripts = [self.subscript(), self.subscript()];
                let [to, from] = subscripts.map(|it| self.at("c", &[it]));
                let target = if self.rng.bool() { "x".into() } else { to };
                self.assign(&target, &format!("{target} + ({from} - 4) / 3"));
            }
            16 if self.depth < 3 => {
                self.assign("t", "0");
                self.around(|this| {
                    let term = this.value(1);
                    this.assign("t", &format!("t + {term}"))
                });
                self.assign(&target, "t");
            }
            17 if self.depth < 3 => {
                let own = COUNTERS[self.depth];
                let (work, head) = (
                    self.at("w", &[own.into()]),
                    [
                        format!("for ({own} = 0; {own} < n; {own}++)"),
                        format!("do {own} = 0, n - 1"),
                    ],
                );
                self.depth += 1;
                for (target, value) in [(work.clone(), self.value(1)), (self.element(), work)] {
                    self.line(
                        format!("{} {target} = {value};", head[0]),
                        format!("{}\n{target} = {value}\nend do", head[1]),
                    );
                }
                self.depth -= 1;
            }
            18 | 19 if self.is_fortran => self.sections(),
            _ => self.assign(&target, &value),
        }
    }

    /// A statement in Fortran's array syntax, whose sections overlap.
    fn sections(&mut self) {
        let last = self.pick(&["n", "m", COUNTERS[self.depth - 1]]);
        let mut section = || {
            let (first, other) = (self.rng.i8(-1..2), self.subscript());
            let range = match self.rng.u8(..6) {
                0 => format!("{last} + ({first}):{first}:-1"),
                1 => format!("{first}:2 * {last} + ({first}):2"),
                _ => format!("{first}:{last} + ({first})"),
            };
            self.pick(&["u(@)", "u(@)", "w(@)", "a(@, #)", "a(#, @)"])
                .replace('@', &range)
                .replace('#', &other)
        };
        let [x, y, z] = [section(), section(), section()];
        self.text += &match self.rng.u8(..6) {
            0 => format!("where ({y} > {z}) {x} = {z} / 2\n"),
            1 => format!("{x} = {y} - sum({z}) / 8\n"),
            2 => format!("{x} = cshift({y}, 1) - eoshift({z}, -1)\n"),
            3 => format!("forall (z = 0:{last}) u(z) = u({last} - z) - a(z, z)\n"),
            _ => format!("{x} = ({y} - {z}) / 2\n"),
        };
    }

    fn statements(&mut self) {
        (0..self.pick(if self.is_small { &[1, 1, 1, 1, 2] } else { &[1, 1, 2, 2, 3] }))
            .for_each(|_| self.statement());
    }

    fn repeat(&mut self) {
        self.around(Writer::statements)
    }

    fn around(&mut self, body: impl FnOnce(&mut Writer)) {
        let (own, outer) =
            (COUNTERS[self.depth], if self.depth == 0 { "2" } else { self.counter() });
        let (first, last) = (
            self.pick(&["0", "0", "0", "1", outer]),
            self.pick(&["n - 1", "n - 1", "m", "n", outer]),
        );
        match self.pick(&[1, 1, 1, 1, 1, 2, 3, -1, -1, -2]) {
            step @ 1.. => self.line(
                format!("for ({own} = {first}; {own} <= {last}; {own} += {step}) {{"),
                format!("do {own} = {first}, {last}, {step}"),
            ),
            step => self.line(
                format!("for ({own} = {last}; {own} > {first} - 1; {own} -= {}) {{", -step),
                format!("do {own} = {last}, {first}, {step}"),
            ),
        }
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line("}".into(), "end do".into());
    }
}
