//! What the listings of all forms of the ONF share: names, expressions and lines.

use std::collections::HashMap;
use std::fmt::{self, Formatter};

use indexmap::IndexSet;
use rhocast_algebra::expr::{Binary, IntOp, Unary};
use rhocast_algebra::{DType, Expr, Index, Var, Vars};

use crate::form::{Access, Buffer, BufferId};

/// A name stands for one thing wherever it is visible. One used outside its scope starts with `?`.
pub struct Page<'a, 'f> {
    out: &'a mut Formatter<'f>,
    compute: DType,
    table: &'a Vars,
    vars: Vec<String>,
    buffers: Vec<String>,
    /// The names that are visible, innermost last. A scope ends by cutting them back.
    pub visible: IndexSet<String>,
    /// How many buffers of the heading wanted each name. They stay visible, so as many numbers are taken.
    in_heading: HashMap<String, usize>,
}

/// Where the heading shows a buffer.
pub enum Place {
    /// Among the arguments, as one that is written or not.
    Argument(bool),
    /// Under them, in this scratch and at this byte.
    Scratch(&'static str, i64),
}

impl<'a, 'f> Page<'a, 'f> {
    pub fn new<S>(
        out: &'a mut Formatter<'f>,
        compute: DType,
        table: &'a Vars,
        buffers: &[Buffer<S>],
    ) -> Self {
        let vars = (0..table.len()).map(|var| format!("?{var}")).collect();
        let buffers = buffers.iter().map(|buffer| format!("?{}", buffer.name)).collect();
        Page {
            out,
            compute,
            table,
            vars,
            buffers,
            visible: IndexSet::new(),
            in_heading: HashMap::new(),
        }
    }

    /// Prints the kernel's signature and its scratch. A buffer with no `place` is declared later.
    pub fn heading<S>(
        &mut self,
        name: &str,
        integers: &[Var],
        buffers: &[Buffer<S>],
        place: fn(&S) -> Option<Place>,
    ) -> fmt::Result {
        let (mut arguments, mut scratch) = (Vec::new(), Vec::new());
        for (id, buffer) in (0..).map(BufferId).zip(buffers) {
            match place(&buffer.space) {
                Some(Place::Argument(written)) => arguments.push(self.declare(id, buffer, written)),
                Some(Place::Scratch(space, offset)) => scratch
                    .push(format!("{space} {} at byte {offset}", self.declare(id, buffer, false))),
                None => continue,
            }
            *self.in_heading.entry(buffer.name.clone()).or_default() += 1;
        }
        for (var, info) in integers.iter().map(|var| (*var, &self.table[*var])) {
            arguments.push(format!("{}: {}..={}", self.bind(var), info.min, info.max));
        }
        self.line(0, &format!("{name}({})", arguments.join(", ")))?;
        scratch.iter().try_for_each(|line| self.line(1, line))
    }

    /// Gives a buffer its name.
    pub fn name(&mut self, id: BufferId, wanted: &str) -> String {
        self.buffers[id.0 as usize] = self.fresh(wanted);
        self.buffers[id.0 as usize].clone()
    }

    /// The same, and gives its declaration.
    pub fn declare<S>(&mut self, id: BufferId, buffer: &Buffer<S>, written: bool) -> String {
        let (name, out) = (self.name(id, &buffer.name), if written { "out " } else { "" });
        format!("{name}: {out}{}[{}]", buffer.dtype, buffer.len)
    }

    /// What follows a counter's name.
    pub fn range(&self, start: &Index, stop: &Index) -> String {
        match start.as_constant() {
            Some(0) => format!("< {}", self.index(stop)),
            _ => format!("in {}..{}", self.index(start), self.index(stop)),
        }
    }

    /// `expr`, in parentheses if it binds less tightly than `context`.
    pub fn expr(&self, expr: &Expr<Access>, context: u8) -> String {
        let whole = |operand: &Expr<Access>| self.expr(operand, 0);
        let call = |name: &str| {
            format!("{name}({})", expr.operands().iter().map(whole).collect::<Vec<_>>().join(", "))
        };
        let infix = |sign: &str, binds: u8, [a, b]: &[Expr<Access>; 2]| {
            let text = format!("{} {sign} {}", self.expr(a, binds), self.expr(b, binds + 1));
            if binds < context { format!("({text})") } else { text }
        };
        match expr {
            Expr::Const(number) => format!("{number:?}").trim_end_matches(".0").into(),
            Expr::Index(index) => format!("{}({})", self.compute, self.index(index)),
            Expr::Read(access) => self.access(access),
            Expr::Acc => "?acc".into(),
            Expr::Int(dtype, index) => index
                .as_constant()
                .map_or_else(|| format!("{dtype}({})", self.index(index)), |n| n.to_string()),
            Expr::Unary(Unary::Convert(_, to), _) => call(to.name()),
            Expr::Binary(Binary::Int(_, op), x) => match op {
                IntOp::Max | IntOp::Min | IntOp::Nibble => call(op.spelling()),
                IntOp::Add | IntOp::Sub => infix(op.spelling(), 1, x),
                IntOp::Mul | IntOp::Div | IntOp::Mod => infix(op.spelling(), 2, x),
                _ => format!("({} {} {})", self.expr(&x[0], 3), op.spelling(), self.expr(&x[1], 3)),
            },
            Expr::Unary(Unary::Neg, a) => format!("-{}", self.expr(a, 3)),
            Expr::Unary(Unary::Abs, _) => call("abs"),
            Expr::Unary(Unary::Sqrt, _) => call("sqrt"),
            Expr::Unary(Unary::Math(function), _) => call(function.name()),
            Expr::Binary(Binary::Add | Binary::WideAdd, x) => infix("+", 1, x),
            Expr::Binary(Binary::Sub, x) => infix("-", 1, x),
            Expr::Binary(Binary::Mul, x) => infix("*", 2, x),
            Expr::Binary(Binary::Div, x) => infix("/", 2, x),
            Expr::Binary(Binary::Max, _) => call("max"),
            Expr::Binary(Binary::Min, _) => call("min"),
            Expr::Binary(Binary::Math(function), _) => call(function.name()),
            Expr::Fma(_) => call("fma"),
            Expr::Select(op, operands) => {
                let [a, b, x, y] = operands.each_ref().map(whole);
                format!("where({a}{}{b}, {x}, {y})", op.infix())
            }
            Expr::Guard(all, x) => {
                format!("where({}, {}, {})", self.condition(all), whole(&x[0]), whole(&x[1]))
            }
        }
    }

    /// That no index is negative, with each term on the side where it is positive.
    pub fn condition(&self, all: &[Index]) -> String {
        let comparisons = all.iter().map(|index| {
            let terms = index.terms().iter().filter(|(_, k)| *k > 0);
            let greater = terms.fold(Index::from(index.constant().max(0)), |sum, (atom, k)| {
                sum + Index::from(atom.clone()) * *k
            });
            format!("{} <= {}", self.index(&(greater.clone() - index)), self.index(&greater))
        });
        if all.is_empty() { "true".into() } else { comparisons.collect::<Vec<_>>().join(" and ") }
    }

    pub fn access(&self, access: &Access) -> String {
        format!("{}[{}]", self.buffers[access.buffer.0 as usize], self.index(&access.offset))
    }

    pub fn index(&self, index: &Index) -> String {
        index.show_with(&|var| self.vars[var.0 as usize].clone(), &|array| {
            self.buffers[array as usize].clone()
        })
    }

    pub fn bind(&mut self, var: Var) -> String {
        let name = self.fresh(&self.table[var].name);
        self.vars[var.0 as usize] = name.clone();
        name
    }

    /// Names a variable that no statement binds, where it is first seen.
    pub fn name_once(&mut self, var: Var) {
        if self.vars[var.0 as usize].starts_with('?') {
            self.bind(var);
        }
    }

    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        let mut number = self.in_heading.get(wanted).copied().unwrap_or(1);
        while !self.visible.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }

    pub fn line(&mut self, depth: usize, text: &str) -> fmt::Result {
        writeln!(self.out, "{:indent$}{text}", "", indent = 2 * depth)
    }
}
