//! What the listings of both kinds of ONF share: names, expressions and lines.

use std::collections::HashSet;
use std::fmt::{self, Formatter};

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::{DType, Expr, Index, Var, Vars};

use crate::form::{Access, BufferId};

/// A name stands for one thing wherever it is visible. One used outside its scope starts with `?`.
pub struct Page<'a, 'f> {
    out: &'a mut Formatter<'f>,
    compute: DType,
    table: &'a Vars,
    vars: Vec<String>,
    buffers: Vec<String>,
    taken: HashSet<String>,
}

impl<'a, 'f> Page<'a, 'f> {
    pub fn new<'n>(
        out: &'a mut Formatter<'f>,
        compute: DType,
        table: &'a Vars,
        buffers: impl Iterator<Item = &'n String>,
    ) -> Self {
        let vars = (0..table.len()).map(|var| format!("?{var}")).collect();
        let buffers = buffers.map(|name| format!("?{name}")).collect();
        Page { out, compute, table, vars, buffers, taken: HashSet::new() }
    }

    /// Gives a buffer its name.
    pub fn name(&mut self, id: BufferId, wanted: &str) -> String {
        let name = self.fresh(wanted);
        self.buffers[id.0 as usize] = name.clone();
        name
    }

    /// Ends the scope of a name.
    pub fn release(&mut self, name: &str) {
        self.taken.remove(name);
    }

    /// Names a run-time integer, and shows its range.
    pub fn integer(&mut self, var: Var) -> String {
        let info = &self.table[var];
        format!("{}: {}..={}", self.bind(var), info.min, info.max)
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
            Expr::Unary(Unary::Neg, a) => format!("-{}", self.expr(a, 3)),
            Expr::Unary(Unary::Abs, _) => call("abs"),
            Expr::Unary(Unary::Sqrt, _) => call("sqrt"),
            Expr::Unary(Unary::Math(function), _) => call(function.name()),
            Expr::Binary(Binary::Add, x) => infix("+", 1, x),
            Expr::Binary(Binary::Sub, x) => infix("-", 1, x),
            Expr::Binary(Binary::Mul, x) => infix("*", 2, x),
            Expr::Binary(Binary::Div, x) => infix("/", 2, x),
            Expr::Binary(Binary::Max, _) => call("max"),
            Expr::Binary(Binary::Min, _) => call("min"),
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
        index.show(&|var| self.vars[var.0 as usize].clone())
    }

    pub fn bind(&mut self, var: Var) -> String {
        let name = self.fresh(&self.table[var].name);
        self.vars[var.0 as usize] = name.clone();
        name
    }

    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        let mut number = 1;
        while !self.taken.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }

    pub fn line(&mut self, depth: usize, text: &str) -> fmt::Result {
        writeln!(self.out, "{:indent$}{text}", "", indent = 2 * depth)
    }
}
