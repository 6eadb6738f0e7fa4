//! Kernels in the styles that people write: a few steps on a matrix, each spelled in one of its usual ways.

use fastrand::Rng;

/// A kernel that is being written. Its last array is `name[rows, columns]`.
pub struct Draft {
    rng: Rng,
    /// Whether sizes are a few hundred elements, or up to millions.
    is_small: bool,
    name: String,
    rows: i64,
    columns: i64,
    inputs: Vec<String>,
    lines: Vec<String>,
    /// The style of each step.
    pub styles: Vec<&'static str>,
}

type Style = (&'static str, fn(&mut Draft) -> Option<()>);

/// In a template, `@` is the last array, `M` and `N` are its sizes, and `$` is a name of the step's own.
const STEPS: &[Style] = &[
    ("function", |d| {
        d.map(&[
            "tanh(@[i,j])",
            "max(@[i,j], 0)",
            "@[i,j] / (1 + exp(-@[i,j]))",
            "where(@[i,j] > 0, @[i,j], 0.125 * @[i,j])",
            "sqrt(abs(@[i,j]))",
        ])
    }),
    ("broadcast", |d| {
        d.with("$r: f32[M], $c: f32[N]").map(&[
            "@[i,j] * $r[i]",
            "@[i,j] + $c[j]",
            "(@[i,j] - $c[j]) * $r[i]",
        ])
    }),
    ("residual", |d| d.with("$x: f32[M,N]").map(&["@[i,j] + $x[i,j]", "@[i,j] * $x[i,j]"])),
    ("transposed operand", |d| d.with("$x: f32[N,M]").map(&["@[i,j] + $x[j,i]"])),
    ("transpose", |d| d.step((d.columns, d.rows), &["@[j,i]"])),
    ("reverse", |d| d.map(&["@[M-1-i,j]", "@[i,N-1-j]"])),
    ("rotate", |d| d.map(&["@[(i+5)%M,j]", "@[i,(j+3)%N]", "@[(i+M/2)%M,(j+N/2)%N]"])),
    ("cat of rows", |d| {
        d.with("$x: f32[M,N]");
        d.step((2 * d.rows, d.columns), &["where(i < M, @[i,j], $x[i-M,j])"])
    }),
    ("cat of columns", |d| {
        d.with("$x: f32[M,N]");
        d.step((d.rows, 2 * d.columns), &["where(j < N, @[i,j], $x[i,j-N])", "@[i,j] else 0"])
    }),
    ("border", |d| {
        d.map(&[
        "(@[i-1,j] else 0) + (@[i+1,j] else 0) + (@[i,j-1] else 0) + (@[i,j+1] else 0) - 4 * @[i,j]",
        "where(i > 0 and i < M-1 and j > 0 and j < N-1, @[i-1,j] + @[i+1,j] + @[i,j-1] + @[i,j+1], @[i,j])",
        "@[min(i+1,M-1),j] - @[max(i-1,0),j] + @[i,min(j+1,N-1)] - @[i,max(j-1,0)]",
        "@[(i+1)%M,j] + @[(i-1)%M,j] + @[i,(j+1)%N] + @[i,(j-1)%N]",
    ])
    }),
    ("triangle", |d| d.map(&["where(j <= i, @[i,j], 0)", "where(abs(i - j) < 20, @[i,j], 0)"])),
    ("slice", |d| d.step(((d.rows + 7) / 8, d.columns), &["@[i,j]", "@[8*i,j]", "@[M-1-i,j]"])),
    ("every other column", |d| {
        d.step((d.rows, (d.columns + 1) / 2), &["@[i,2*j]", "max(@[i,2*j], @[i,2*j+1] else 0)"])
    }),
    ("repeat", |d| d.step((2 * d.rows, 2 * d.columns), &["@[i/2,j/2]", "@[i%M,j%N]"])),
    ("pool", |d| {
        d.step(
            ((d.rows + 1) / 2, (d.columns + 1) / 2),
            &[
                "max(r < 2, s < 2: @[2*i+r,2*j+s] else -inf)",
                "sum(r < 2, s < 2: @[2*i+r,2*j+s] else 0)",
            ],
        )
    }),
    ("filter along rows", |d| {
        d.with("$w: f32[21]")
            .map(&["sum(k: $w[k] * (@[i,j+k-10] else 0))", "sum(k < N: @[i,k] * ($w[j-k] else 0))"])
    }),
    ("filter along columns", |d| {
        d.with("$w: f32[21]")
            .map(&["sum(k: $w[k] * (@[i+k-10,j] else 0))", "sum(k < M: @[k,j] * ($w[i-k] else 0))"])
    }),
    ("window along rows", |d| {
        d.map(&[
            "sum(k in max(j-15,0)..=j: @[i,k])",
            "max(k < N: where(abs(k - j) <= 4, @[i,k], -inf))",
            "sum(k < N: where(k <= j and k > j-30, @[i,k], 0))",
        ])
    }),
    ("window along columns", |d| {
        d.map(&["sum(k in max(i-15,0)..=i: @[k,j])", "sum(k < M: @[k,j] * (abs(k - i) < 8))"])
    }),
    ("box", |d| {
        d.map(&[
            "sum(r in max(i-2,0)..min(i+3,M), s in max(j-2,0)..min(j+3,N): @[r,s])",
            "sum(r < 3, s < 3: @[min(max(i+r-1,0),M-1), min(max(j+s-1,0),N-1)])",
        ])
    }),
    ("normalize rows", |d| {
        d.map(&[
            "@[i,j] / sqrt(sum(k: @[i,k] * @[i,k]) + 1)",
            "exp(@[i,j] - max(k: @[i,k]))",
            "@[i,j] - sum(k: @[i,k]) / N",
        ])
    }),
    ("normalize columns", |d| {
        d.map(&["@[i,j] / sqrt(sum(k: @[k,j] * @[k,j]) + 1)", "@[i,j] - min(k: @[k,j])"])
    }),
    ("normalize all", |d| {
        d.map(&[
            "@[i,j] / (1 + max(r, s: abs(@[r,s])))",
            "@[i,j] - sum(r: @[r,j]) - sum(s: @[i,s])",
        ])
    }),
    ("product", |d| {
        let width = d.side(&[3, 16, 64, 200]);
        d.with(&format!("$w: f32[N,{width}], $t: f32[{width},N]"));
        d.step((d.rows, width), &["sum(k: @[i,k] * $w[k,j])", "sum(k: @[i,k] * $t[j,k])"])
    }),
    ("Gram matrix", |d| {
        d.step(
            (d.columns, d.columns),
            &["sum(k: @[k,i] * @[k,j])", "where(j <= i, sum(k: @[k,i] * @[k,j]), 0)"],
        )
    }),
    ("pairs", |d| {
        d.with("$x: f32[M,N]");
        d.step(
            (d.rows, d.rows),
            &[
                "sum(k: @[i,k] * $x[j,k])",
                "sum(k: abs(@[i,k] - $x[j,k]))",
                "min(k: @[i,k] + $x[j,k])",
            ],
        )
    }),
    ("masked product", |d| {
        d.with("$v: f32[N,16]");
        d.step(
            (d.rows, 16),
            &[
                "sum(k: where(k <= i, @[i,k], 0) * $v[k,j])",
                "sum(k: exp(where(k <= past, @[i,k], -inf)) * $v[k,j])",
                "sum(k: where(k <= i and k > i-40, @[i,k] * $v[k,j], 0))",
            ],
        )
    }),
];

/// A style, the results, and the statements that give them.
const ENDS: &[(&str, &str, &str)] = &[
    ("matrix", "Y: f32[M,N]", "Y[i,j] = @[i,j]"),
    ("matrix", "Y: f32[M,N]", "Y = @"),
    ("row sums", "y: f32[M]", "y[i] = sum(j: @[i,j] * @[i,j])"),
    ("column sums", "y: f32[N]", "y = reduce(+, @)"),
    ("both sums", "y: f32[M], z: f32[N]", "y[i] = sum(j: @[i,j])\nz[j] = max(i: @[i,j])"),
    ("total", "y: f32[]", "y = sum(i, j: @[i,j])"),
    (
        "moments",
        "y: f32[], z: f32[], w: f32[]",
        "y = sum(i, j: @[i,j])\nz = sum(i, j: @[i,j] * @[i,j])\nw = min(i, j: @[i,j])",
    ),
    ("diagonal", "y: f32[min(M,N)]", "y[i] = @[i,i]"),
    ("sums and diagonal", "y: f32[min(M,N)]", "y[i] = sum(j < N: @[i,j]) - @[i,i]"),
    ("last row", "y: f32[N]", "y[j] = @[M-1,j]"),
    ("row at run time", "y: f32[N]", "y[j] = @[min(past,M-1),j]"),
    ("rows so far", "y: f32[N]", "y[j] = sum(i < M: where(i <= past, @[i,j], 0))"),
    ("lower sums", "y: f32[M]", "y[i] = sum(j < N: where(j <= i, @[i,j], 0))"),
    ("segments", "y: f32[(M+7)/8]", "y[b] = sum(i < M, j < N: where(i / 8 == b, @[i,j], 0))"),
    ("residues", "y: f32[4]", "y[b] = sum(j < N, i < M: where(i % 4 == b, @[i,j], 0))"),
];

/// No array has more elements than this, but for a `let` that no result needs whole.
const MOST_ELEMENTS: i64 = 1 << 25;

impl Draft {
    /// The text of a kernel, with the run-time integer `past`, and the styles of its steps.
    pub fn kernel(seed: u64, is_small: bool) -> (String, Vec<&'static str>) {
        let (inputs, lines, styles) = Default::default();
        let mut d = Draft {
            rng: Rng::with_seed(seed),
            is_small,
            name: "X".into(),
            rows: 0,
            columns: 0,
            inputs,
            lines,
            styles,
        };
        let sides = [8, 30, 64, 100, 257, 1000, 1024, 3000, 4096, 20_000, 100_000];
        while !(if is_small { 1..2500 } else { 200_000..MOST_ELEMENTS / 2 })
            .contains(&(d.rows * d.columns))
        {
            (d.rows, d.columns) = (d.side(&sides), d.side(&sides));
        }
        d.with("X: f32[M,N]");
        let steps = d.rng.usize(1..=3);
        while d.styles.len() < steps {
            let ((style, write), inputs) = (STEPS[d.rng.usize(..STEPS.len())], d.inputs.len());
            match write(&mut d) {
                Some(()) => d.styles.push(style),
                None => d.inputs.truncate(inputs),
            }
        }
        let (style, results, statements) = ENDS[d.rng.usize(..ENDS.len())];
        d.styles.push(style);
        let (inputs, lines) = (d.inputs.join(", "), d.lines.join("\n"));
        let text = format!(
            "kernel hunted({inputs}, past: 0..=5000) -> {} {{\n{lines}\n{}\n}}",
            d.filled(results),
            d.filled(statements)
        );
        (text, d.styles)
    }

    fn side(&mut self, large: &[i64]) -> i64 {
        if self.is_small { self.rng.i64(1..90) } else { large[self.rng.usize(..large.len())] }
    }

    fn filled(&self, template: &str) -> String {
        let sized =
            template.replace('M', &self.rows.to_string()).replace('N', &self.columns.to_string());
        sized.replace('@', &self.name).replace('$', &format!("p{}", self.styles.len()))
    }

    fn with(&mut self, inputs: &str) -> &mut Draft {
        self.inputs.push(self.filled(inputs));
        self
    }

    fn map(&mut self, spellings: &[&str]) -> Option<()> {
        self.step((self.rows, self.columns), spellings)
    }

    /// Adds a `let` of this shape in one of its spellings, unless it would be too large.
    fn step(&mut self, (rows, columns): (i64, i64), spellings: &[&str]) -> Option<()> {
        (rows * columns <= if self.is_small { 8000 } else { MOST_ELEMENTS }).then_some(())?;
        let spelling = spellings[self.rng.usize(..spellings.len())];
        let name = format!("t{}", self.styles.len());
        self.lines
            .push(format!("let {name}[i < {rows}, j < {columns}] = {}", self.filled(spelling)));
        (self.name, self.rows, self.columns) = (name, rows, columns);
        Some(())
    }
}
